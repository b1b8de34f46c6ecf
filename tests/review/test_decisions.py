import sqlite3

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from annotate import remove
from annotate.project.decisions import outcomes
from annotate.project.log import Refusal
from annotate.project.samples import SampleRow, write_rows
from annotate.review.desk import Desk, Verdict
from annotate.review.queue.pages import Selection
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


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 5), st.sampled_from(["cars", None, "box", "track"]))))
def test_undoing_everything_restores_the_start_and_redoing_restores_the_end(project, desk, steps):
    start = outcomes(project)
    for reviewer, number, what in steps:
        sample = project.samples()[2 * number]
        if what == "box":
            desk.save_box(reviewer, sample.sample_id, [*sample.xyxy[:2], sample.xyxy[2] + 9, 180], "cars")
        else:
            desk.decide(reviewer, [Verdict(sample.sample_id, what and "cars")], whole_track=what == "track")
    end = outcomes(project)
    for kind, expected in (("undo", start), ("redo", end), ("undo", start)):
        for reviewer in sorted(step[0] for step in steps):
            desk.step(reviewer, kind)
        assert outcomes(project) == list(desk.ledger.outcomes.values()) == expected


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


def test_a_track_verdict_reaches_the_rest_as_unseen_and_overrules_nobody(project, desk, car):
    early, late = (sample_at(project, t_us, "cars").sample_id for t_us in (100_000, 700_000))
    desk.decide("b", [Verdict(early, "cars")])
    desk.decide("a", [Verdict(car.sample_id, None)], whole_track=True)
    found = [outcome_of(project, each) for each in (early, car.sample_id, late)]
    assert [(each.state, each.seen) for each in found] == [("accepted", True), ("rejected", True), ("rejected", False)]
    assert states(project)["unreviewed"] == 49
    desk.decide("b", [Verdict(late, "cars", "rejected")])
    assert outcome_of(project, late).state == "accepted"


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
    while (page := desk.page("a", Selection("accepted"), 20, cursor=cursor)).sample_ids:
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
        "Rejected, by reason flagged: 1 not flagged, 1 stale gray, 1 few events",
        "Reviewers: a (7), b (5)",
        "Agreement: a and b agree on 3 of 4 (75.0%, kappa 0.50)",
    ]
    assert "a and b agree on 3 of 4" in ncars("status", project.folder)
