import numpy as np
import pytest
from scipy.stats import beta, chisquare, hypergeom

from annotate import remove
from annotate.project.decisions import outcomes
from annotate.project.log import Refusal
from annotate.review.audit import AuditReport, best_case, draw, errors_left
from annotate.review.desk import Desk, Verdict, VerdictOnObject
from annotate.review.queue.pages import Query
from annotate.review.summary import review_summary
from tests.review.projects import add_copy, as_proposed, states


@pytest.mark.parametrize(("population", "size"), [(1, 1), (10, 10), (40, 7), (200, 60), (1500, 100)])
def test_coverage_is_at_least_95_percent_for_every_number_of_errors(population, size):
    found, wrong = np.arange(size + 1), np.arange(population + 1)[:, None]
    fewest, most = np.array([errors_left(population, size, int(errors)) for errors in found]).T
    covered = (fewest <= wrong - found) & (wrong - found <= most)
    chance = np.exp(hypergeom.logpmf(found, population, wrong, size))
    assert (chance * covered).sum(axis=1).min() >= 0.95


def test_the_interval_is_no_wider_than_it_must_be():
    fewest, most = errors_left(10**6, 300, 6)
    assert (fewest / 1e6, most / 1e6) == pytest.approx((beta.ppf(0.025, 6, 295), beta.ppf(0.975, 7, 294)), abs=2e-5)
    assert errors_left(10, 9, 0) == (0, 1)


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.2])
def test_simulated_audits_cover_the_true_rate_and_are_unbiased(rate):
    population, size, runs = [f"s{number:04}" for number in range(2000)], 200, 1500
    wrong = set(population[: round(rate * len(population))])
    covered, rates = 0, []
    for seed in range(runs):
        errors = len(wrong.intersection(draw(population, size, seed)))
        report = AuditReport("", "", "finished", 2000, size, size, errors, errors_left(2000, size, errors))
        covered += report.interval[0] <= (len(wrong) - errors) / (2000 - size) <= report.interval[1]
        rates.append(report.rate)
    assert covered / runs >= 0.95
    assert abs(np.mean(rates) - rate) < 4 * np.std(rates) / runs**0.5


def test_every_sample_is_as_likely_to_be_drawn():
    drawn = [each for seed in range(2000) for each in draw(list("abcdefghij"), 3, seed)]
    assert chisquare(np.unique(drawn, return_counts=True)[1]).pvalue > 0.01


def test_an_audit_from_the_draw_to_accepting_the_rest(project, desk):
    looked_at = desk.page("a", size=12).sample_ids
    desk.decide("a", as_proposed(desk, looked_at))
    desk.start_audit("a", 10)
    drawn = desk.page("a", Query("audit", label="cars")).sample_ids
    assert len(drawn) == 10
    assert not {*drawn} & {*looked_at, *desk.page("a", size=96).sample_ids}

    with pytest.raises(Refusal, match="open already"):
        desk.start_audit("b", 5)
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide("b", as_proposed(desk, drawn))
    desk.decide("a", [Verdict(drawn[0], None, "blind"), *as_proposed(desk, drawn[1:9], "blind")])
    assert (desk.audits()[0].answered, desk.audits()[0].rate) == (9, None)
    with pytest.raises(Refusal, match="only after a finished audit"):
        desk.accept_rest("a")

    desk = Desk(project)
    desk.decide("b", as_proposed(desk, drawn[9:], "blind"))
    [report] = desk.audits()
    assert (report.population, report.size, report.errors, report.errors_left) == (40, 10, 1, (0, 15))

    add_copy(project, project.samples()[0], "later")
    desk.accept_rest("a")
    assert states(project) == {"accepted": 51, "rejected": 1, "unreviewed": 1}
    assert sum(outcome.seen for outcome in outcomes(project)) == 22
    assert review_summary(project).accepted_unseen == 30
    desk.step("a", "undo")
    assert states(project)["unreviewed"] == 31


def test_answers_can_be_undone_only_while_the_audit_is_open(desk):
    desk.start_audit("a", 4)
    drawn = desk.ledger.withheld()
    desk.decide("a", [Verdict(drawn[0], None, "blind")])
    desk.step("a", "undo")
    assert desk.ledger.withheld() == drawn
    desk.decide("a", as_proposed(desk, drawn, "blind"))
    with pytest.raises(Refusal, match="nothing to undo"):
        desk.step("a", "undo")
    desk.decide("a", [Verdict(drawn[0], None, "accepted")])
    assert desk.audits()[0].errors == 0


def test_a_track_verdict_leaves_the_audits_samples_alone(desk):
    desk.start_audit("a", 30)
    drawn = desk.ledger.withheld()
    for sample_id in desk.page("a", size=96).sample_ids:
        desk.decide("a", [Verdict(sample_id, None, stamp=desk.stamp(sample_id))], whole_track=True)
    assert {desk.outcome(each).state for each in drawn} == {"unreviewed"}


def test_an_audit_speaks_for_samples_accepted_with_their_track_and_checks_the_label_they_were_given(project, desk):
    for sample_id in desk.page("a", size=96).sample_ids:
        if desk.outcome(sample_id).state == "unreviewed":
            desk.decide("a", [Verdict(sample_id, "background")], whole_track=True)
    unseen = [each.sample.sample_id for each in outcomes(project) if not each.seen]
    assert desk.auditable() == unseen
    assert {desk.ledger.proposals[each].label for each in unseen} == {"cars"}

    desk.start_audit("a", 4)
    drawn = desk.ledger.withheld()
    for view in ("unseen", "accepted"):
        assert not {*drawn} & {*desk.page("a", Query(view), size=96).sample_ids}
    desk.decide("a", [Verdict(drawn[0], "background", "blind"), *as_proposed(desk, drawn[1:], "blind")])
    [report] = desk.audits()
    assert (report.population, report.errors) == (len(unseen), 3)
    assert [desk.outcome(each).sample.label for each in drawn] == ["background", "cars", "cars", "cars"]


def test_an_abandoned_audit_stays_on_record_and_gives_no_estimate(project, desk):
    desk.start_audit("a", 10)
    first = desk.ledger.withheld()
    desk.abandon_audit("a")
    assert desk.rest() == []
    desk.start_audit("a", 10)
    assert desk.ledger.withheld() != first
    assert review_summary(project).lines()[-2:] == [
        "Audit 1: abandoned, 0 of 10 answered",
        "Audit 2: open, 0 of 10 answered",
    ]


def test_abandoning_an_audit_leaves_what_a_finished_one_earned(desk):
    desk.start_audit("a", 10)
    desk.decide("a", as_proposed(desk, desk.ledger.withheld(), "blind"))
    assert desk.audits()[0].line() == best_case(52, 10).line()
    desk.start_audit("a", 5)
    assert desk.rest() == []
    desk.abandon_audit("a")
    assert desk.accept_rest("a").summary == "42 accepted unseen"


def test_no_count_gives_away_an_open_audits_errors(project, desk, client):
    def counts():
        status = client.post("api/status", json={"reviewer": "b"}).json()
        del status["views"]["audit"]
        return status, review_summary(project).lines()[:-1]

    desk.start_audit("a", 10)
    before, drawn = counts(), desk.ledger.withheld()
    desk.decide("a", [Verdict(each, label, "blind") for each, label in zip(drawn, [None, "cars"] * 3, strict=False)])
    assert counts() == before
    for view in ("audit", "rejected", "second"):
        assert client.post("api/tiles", json={"reviewer": "a", "view": view, "ids": drawn[:6]}).json()["tiles"] == []
    desk.decide("a", as_proposed(desk, drawn[6:], "blind"))
    assert (counts()[0]["views"]["rejected"], review_summary(project).rejected) == (3, 3)


def test_an_audit_leaves_out_the_samples_of_a_removed_recording(project, desk):
    desk.start_audit("a", 20)
    south, north = (
        [e for e in desk.ledger.withheld() if desk.outcome(e).sample.recording == n] for n in ("south", "north")
    )
    desk.decide("a", [Verdict(south[0], None, "blind"), Verdict(north[0], None, "blind")])
    remove(project, "south")
    assert desk.page("a", Query("audit")).ids == north[1:]
    desk.decide("a", as_proposed(desk, north[1:], "blind"))
    [report] = review_summary(project).audits
    assert (report.state, report.population, report.size, report.errors) == ("finished", 26, len(north), 1)
    assert len(desk.rest()) == 26 - len(north)


def test_mending_the_error_that_an_audit_found_does_not_make_the_rest_look_clean(desk):
    desk.start_audit("a", 10)
    drawn = sorted((desk.outcome(each).sample for each in desk.ledger.withheld()), key=lambda each: each.track is None)
    desk.decide(
        "a", [Verdict(drawn[0].sample_id, None, "blind"), *as_proposed(desk, [e.sample_id for e in drawn[1:]], "blind")]
    )
    desk.decide_objects("a", [VerdictOnObject(f"{drawn[0].recording}#{drawn[0].track}", None)])
    assert drawn[0].sample_id not in desk.ledger.outcomes
    assert desk.audits()[0].errors == 1


@pytest.mark.parametrize("size", [0, -1, 53])
def test_an_impossible_size_is_refused(desk, size):
    with pytest.raises(Refusal, match="from 1 to 52"):
        desk.start_audit("a", size)
