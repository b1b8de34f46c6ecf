import multiprocessing
import time

import pytest

from annotate.project.flags import DISAGREES
from annotate.review.desk import Desk, Verdict
from annotate.review.queue.pages import Selection
from tests.review.projects import add_copy, as_proposed, learn, outcome_of, sample_at, states


@pytest.mark.parametrize(
    ("label", "hints", "reason"),
    [
        ("cars", {"score": 0.55}, "low score"),
        ("cars", {"score_spread": 0.3}, "unsteady score"),
        ("cars", {"stale": 0.8}, "stale gray"),
        ("cars", {"events": 520}, "few events"),
        ("background", {"hot_share": 0.5}, "hot pixels"),
        ("background", {"vehicle_gap": 2}, "vehicle nearby"),
    ],
)
def test_a_hint_puts_a_sample_first_with_its_reason(project, desk, label, hints, reason):
    add_copy(project, sample_at(project, 400_000, label), "odd", **hints)
    assert desk.page("a", size=1).sample_ids == desk.page("a", Selection(reason=reason)).sample_ids == ["odd"]
    assert desk.reasons(["odd"]) == [(reason,)]


def test_the_classifier_puts_flipped_labels_first_and_drops_nothing(project):
    flipped = {sample_at(project, t_us, "background").sample_id for t_us in (400_000, 2_500_000)}
    project.db.executemany("UPDATE samples SET label = 'cars' WHERE sample_id = ?", [(each,) for each in flipped])
    desk = Desk(project)
    learn(desk)
    assert set(desk.page("a", size=2).sample_ids) == flipped
    assert states(project) == {"unreviewed": 52}
    desk.decide("a", [Verdict(each, None) for each in flipped])
    assert {outcome_of(project, each).flags for each in flipped} == {(DISAGREES,)}


@pytest.mark.parametrize(("telling", "idle"), [("stale", "hot_share"), ("hot_share", "stale")])
def test_the_order_learns_which_reason_finds_errors(project, desk, telling, idle):
    cars = project.samples(label="cars")[:12]
    ids = {
        hint: [add_copy(project, car, f"{hint}{n}", **{hint: 0.9}).sample_id for n, car in enumerate(cars)]
        for hint in (idle, telling)
    }
    desk.page("a")
    desk.decide("a", [*as_proposed(desk, ids[idle][:9]), *(Verdict(each, None) for each in ids[telling][:9])])
    learn(desk)
    assert set(desk.page("a", size=3).sample_ids) == set(ids[telling][9:])


def wait_for_note(desk, words):
    deadline = time.monotonic() + 120
    while words not in desk.ordering.note:
        assert time.monotonic() < deadline, desk.ordering.note
        time.sleep(0.05)


def test_learning_follows_the_decisions_and_the_review_outlives_it(project, desk, caplog):
    before = set(multiprocessing.active_children())
    with desk.ordering.learning():
        desk.decide("a", as_proposed(desk, desk.page("a", size=5).sample_ids))
        wait_for_note(desk, "learnt from 5 decisions")
        desk.decide("a", as_proposed(desk, desk.page("a", size=3).sample_ids))
        wait_for_note(desk, "learnt from 8 decisions")
        [learner] = set(multiprocessing.active_children()) - before
        learner.kill()
        wait_for_note(desk, "without further learning")
        desk.decide("a", as_proposed(desk, desk.page("a", size=2).sample_ids))
    assert states(project)["accepted"] == 10
    assert "the review goes on" in caplog.text


def test_a_damaged_piece_stops_the_learning_with_its_name(project, desk, caplog):
    (project.folder / "events/north/000000.h5").write_bytes(b"")
    with desk.ordering.learning():
        wait_for_note(desk, "without further learning")
    assert "000000.h5 is missing or damaged" in caplog.text
