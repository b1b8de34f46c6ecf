import sqlite3

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from annotate import remove
from annotate.project.decisions import outcomes
from annotate.project.log import Refusal
from annotate.project.samples import SampleRow, write_rows
from annotate.review.desk import Desk, Verdict
from annotate.review.queue.pages import Query
from annotate.review.summary import cohens_kappa, review_summary
from tests.review.projects import add_copy, as_proposed, log_length, outcome_of, sample_at, states


@pytest.fixture
def car(project):
    return sample_at(project, 400_000, "cars")


@pytest.mark.parametrize(
    ("said", "state", "label"),
    [
        ([], "unreviewed", "cars"),
        ([("a", "cars", "unreviewed")], "accepted", "cars"),
        ([("a", "background", "unreviewed")], "accepted", "background"),
        ([("a", None, "unreviewed")], "rejected", "cars"),
        ([("a", None, "unreviewed"), ("a", "cars", "rejected")], "accepted", "cars"),
        ([("a", "cars", "unreviewed"), ("b", "cars", "unreviewed")], "accepted", "cars"),
        ([("a", "background", "unreviewed"), ("b", None, "unreviewed")], "disputed", "cars"),
        ([("a", "cars", "unreviewed"), ("b", None, "accepted")], "disputed", "cars"),
        (
            [("a", "cars", "unreviewed"), ("b", None, "unreviewed"), ("c", "background", "disputed")],
            "accepted",
            "background",
        ),
    ],
)
def test_verdicts_give_the_outcome_and_leave_the_proposal(project, desk, car, said, state, label):
    for reviewer, verdict, shown in said:
        desk.decide(reviewer, [Verdict(car.sample_id, verdict, shown)])
    found = outcome_of(project, car.sample_id)
    assert (found.state, found.sample.label, found.relabelled, found.seen) == (
        state,
        label,
        label != "cars",
        bool(said),
    )
    assert car in project.samples()


def test_undo_and_redo_are_each_reviewers_own_and_survive_a_restart(project, desk):
    first, second, third = (sample.sample_id for sample in project.samples()[:3])
    desk.decide("a", [Verdict(first, None)])
    desk.decide("a", [Verdict(second, None)])
    desk.decide("b", [Verdict(third, None)])
    Desk(project).step("a", "undo")
    Desk(project).step("a", "undo")
    Desk(project).step("a", "redo")
    assert [each.state for each in outcomes(project)[:3]] == ["rejected", "unreviewed", "rejected"]
    desk.decide("a", [Verdict(first, "cars", "rejected")])
    with pytest.raises(Refusal, match="nothing to redo"):
        desk.step("a", "redo")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 5), st.sampled_from(["cars", None, "box", "track"]))))
def test_undoing_everything_restores_the_start_and_redoing_restores_the_end(project, desk, steps):
    start = outcomes(project)
    for reviewer, number, what in steps:
        sample = project.samples()[2 * number + (what == "box")]
        if what == "box":
            desk.save_box(reviewer, sample.sample_id, [*sample.xyxy[:2], sample.xyxy[2] + 9, 180], "background")
        else:
            verdict = Verdict(sample.sample_id, what and "cars", stamp=desk.stamp(sample.sample_id))
            desk.decide(reviewer, [verdict], whole_track=what == "track")
    end = outcomes(project)
    for kind, expected in (("undo", start), ("redo", end), ("undo", start)):
        for reviewer in sorted(step[0] for step in steps):
            desk.step(reviewer, kind)
        assert outcomes(project) == list(desk.ledger.outcomes.values()) == expected


def test_a_redo_cannot_hide_what_another_decided_in_between(project, desk, car):
    desk.decide("a", as_proposed(desk, [car.sample_id]))
    desk.step("a", "undo")
    desk.decide("b", [Verdict(sample_at(project, 100_000, "cars").sample_id, None)], whole_track=True)
    with pytest.raises(Refusal, match="cannot be redone"):
        desk.step("a", "redo")
    assert states(project)["rejected"] == 3


def test_a_request_sent_twice_counts_once(project, desk, car):
    desk.decide("a", [Verdict(car.sample_id, None)])
    assert len({desk.decide("a", [Verdict(car.sample_id, "cars")], request="1").id for _ in range(2)}) == 1
    for _ in range(2):
        Desk(project).step("a", "undo", request="2")
    assert (log_length(project), outcome_of(project, car.sample_id).state) == (3, "rejected")


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM decisions", "UPDATE decisions SET label = NULL", "UPDATE actions SET at = ''", "DELETE FROM samples"],
)
def test_nothing_that_was_decided_can_be_taken_out(project, desk, car, statement):
    desk.decide("a", [Verdict(car.sample_id, "cars")])
    with pytest.raises(sqlite3.IntegrityError):
        project.db.execute(statement)


@pytest.mark.parametrize("statement", ["DELETE FROM audit_samples", "UPDATE audit_samples SET draw = NULL"])
def test_an_audits_draw_cannot_be_changed(project, desk, statement):
    desk.start_audit("a", 5)
    with pytest.raises(sqlite3.IntegrityError):
        project.db.execute(statement)


def test_a_verdict_on_a_whole_track_reaches_every_sample_and_overrules_nobody_else(project, desk, car):
    early, late = (sample_at(project, t_us, "cars").sample_id for t_us in (100_000, 700_000))
    desk.decide("b", [Verdict(early, "cars")])
    action = desk.decide("a", [Verdict(car.sample_id, None)], whole_track=True)
    found = [outcome_of(project, each) for each in (early, car.sample_id, late)]
    assert [(each.state, each.seen) for each in found] == [("disputed", True), ("rejected", True), ("rejected", False)]
    assert (action.summary, states(project)["unreviewed"]) == ("2 rejected, 1 disputed", 49)
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide("b", [Verdict(late, "cars")])
    desk.decide("b", [Verdict(late, "cars", "rejected")])
    assert outcome_of(project, late).state == "accepted"


def test_rejecting_a_track_takes_back_ones_own_acceptances_and_accepting_it_leaves_rejections(project, desk, car):
    early, late = (sample_at(project, t_us, "cars").sample_id for t_us in (100_000, 700_000))
    desk.decide("a", [Verdict(early, "cars"), Verdict(late, None)])
    desk.decide("a", [Verdict(car.sample_id, "cars")], whole_track=True)
    assert states(project) == {"accepted": 2, "rejected": 1, "unreviewed": 49}
    action = desk.decide("a", [Verdict(car.sample_id, None, "accepted")], whole_track=True)
    assert action.summary == "2 rejected (2 in place of an earlier verdict)"
    assert states(project) == {"rejected": 3, "unreviewed": 49}
    assert desk.page("a", Query("samples", recording="north", track=0)).ids == [early, car.sample_id, late]


@pytest.mark.parametrize("reviewer", ["a", "b"])
def test_a_verdict_on_a_sample_that_changed_since_it_was_shown_does_not_count(project, desk, car, reviewer):
    other = project.samples()[0].sample_id
    shown = [Verdict(each, "cars", stamp=desk.stamp(each)) for each in (car.sample_id, other)]
    desk.decide("a", [Verdict(car.sample_id, None, reason="cannot tell")])
    assert [each.sample_id for each in desk.decide(reviewer, shown).decisions] == [other]
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide(reviewer, shown)
    assert (outcome_of(project, car.sample_id).state, outcome_of(project, car.sample_id).reason) == (
        "rejected",
        "cannot tell",
    )
    assert "Rejected, by reason: 1 cannot tell" in review_summary(project).lines()


def test_a_second_opinion_learns_nothing_from_the_filter_and_counts_as_first_given(project, desk, car):
    desk.decide("a", [Verdict(car.sample_id, "background")])
    assert [desk.page("b", Query("second", label=each)).matching for each in ("cars", "background")] == [1, 0]
    assert desk.decide("b", [Verdict(car.sample_id, "cars")]).summary == "1 disputed"
    desk.step("b", "undo")
    desk.decide("b", [Verdict(car.sample_id, "background")])
    assert (review_summary(project).agreements[0].agreed, states(project)["accepted"]) == (0, 1)


def test_pages_stay_apart_when_a_spare_tab_closes_and_after_a_restart(project):
    desk = Desk(project, keep_pages=True)
    held = desk.page("a", size=12, tab="working").ids
    assert desk.page("a", size=12, tab="spare").ids == held
    desk.holds.leave("spare")
    for each in (Desk(project, keep_pages=True), desk):
        page = each.page("b", size=96)
        assert (page.elsewhere, set(page.ids) & set(held)) == (12, set())


def test_a_score_filter_over_the_whole_range_hides_nothing(desk):
    assert [desk.page("a", Query(min_score=low, max_score=1)).matching for low in (0, 0.5)] == [52, 26]


def test_reviewers_get_separate_pages_with_tracks_together(project, desk):
    first = desk.page("a", size=12).sample_ids
    ahead = desk.page("a", size=12, passed=first).sample_ids
    other = desk.page("b", size=48)
    assert (len({*first, *ahead, *other.sample_ids}), len(other.sample_ids), other.elsewhere) == (52, 28, 24)
    tracks = [(each.recording, each.track) for each in map(desk.ledger.proposals.get, other.sample_ids) if each.score]
    assert tracks == sorted(tracks, key=tracks.index)
    assert log_length(project) == 0


def test_samples_that_labelling_adds_or_withdraws_show_at_once(project, desk, car):
    add_copy(project, car, "new", stale=0.9)
    assert desk.page("a", size=1).sample_ids == ["new"]
    write_rows(project, [SampleRow(each, current=False) for each in project.samples(sample_id="new")])
    remove(project, "south")
    add_copy(project, car, "newer")
    assert desk.page("a", size=96).matching == 27
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide("a", [Verdict("new", None)])


def test_finished_work_is_leafed_through_once(project, desk):
    everything = [sample.sample_id for sample in project.samples()]
    desk.decide("a", as_proposed(desk, everything))
    seen, cursor = [], 0
    while (page := desk.page("a", Query("accepted"), 20, cursor=cursor)).sample_ids:
        seen, cursor = seen + page.sample_ids, page.cursor
    assert sorted(seen) == sorted(everything)


def test_kappa_of_a_textbook_table():
    assert cohens_kappa([("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15) == pytest.approx(
        0.4
    )
    assert cohens_kappa([("y", "y")] * 3) is None


def test_summary_counts_rejections_by_reason_and_only_independent_agreement(project, desk, car, ncars):
    add_copy(project, car, "faint", stale=0.9, events=510)
    ids = [sample.sample_id for sample in project.samples()[:5]]
    desk.decide("a", [*as_proposed(desk, ids), Verdict("faint", None), Verdict(project.samples()[9].sample_id, None)])
    desk.decide("b", [*as_proposed(desk, ids[:3]), Verdict(ids[3], "cars"), Verdict(ids[4], "cars", "accepted")])
    assert review_summary(project).lines() == [
        "Review: 4 accepted, 2 rejected, 1 disputed, 46 unreviewed",
        "Seen by a person: 7 of 53 (13.2%)",
        "Rejected, by flag: 1 not flagged, 1 stale gray, 1 few events",
        "Reviewers: a (7), b (5)",
        "Agreement: a and b agree on 3 of 4 (75.0%, kappa 0.50)",
    ]
    assert "a and b agree on 3 of 4" in ncars("status", project.folder)
