import multiprocessing
import time

import pytest

from annotate.project.flags import DISAGREES
from annotate.review.desk import Desk, Verdict
from annotate.review.queue.learning import Ranker
from annotate.review.queue.pages import Query
from tests.review.projects import add_copy, as_proposed, learn, outcome_of, sample_at, states


@pytest.mark.parametrize(
    ("label", "measures", "flag"),
    [
        ("cars", {"score": 0.55}, "low score"),
        ("cars", {"score_spread": 0.3}, "unsteady score"),
        ("cars", {"stale": 0.8}, "stale gray"),
        ("cars", {"events": 520}, "few events"),
        ("cars", {"misfit": 0.9}, "box off its events"),
        ("background", {"hot_share": 0.5}, "hot pixels"),
        ("background", {"vehicle_gap": 2}, "vehicle nearby"),
    ],
)
def test_a_flag_puts_a_sample_first(project, desk, label, measures, flag):
    add_copy(project, sample_at(project, 400_000, label), "odd", **measures)
    assert desk.page("a", size=1).sample_ids == desk.page("a", Query(flag=flag)).sample_ids == ["odd"]
    assert desk.flags(["odd"]) == [(flag,)]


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
def test_the_order_learns_which_flag_finds_errors(project, desk, telling, idle):
    cars = project.samples(label="cars")[:12]
    ids = {
        measure: [add_copy(project, car, f"{measure}{n}", **{measure: 0.9}).sample_id for n, car in enumerate(cars)]
        for measure in (idle, telling)
    }
    desk.page("a")
    desk.decide("a", [*as_proposed(desk, ids[idle][:9]), *(Verdict(each, None) for each in ids[telling][:9])])
    learn(desk)
    assert set(desk.page("a", size=3).sample_ids) == set(ids[telling][9:])


def test_features_are_kept_for_the_next_review_and_only_new_crops_are_read(project, desk, monkeypatch):
    first = Ranker(desk.table).fit()
    read, sample_events = [], project.sample_events
    monkeypatch.setattr(project, "sample_events", lambda sample: read.append(sample.sample_id) or sample_events(sample))
    assert Ranker(Desk(project).table).fit().suspicion.tolist() == first.suspicion.tolist()
    add_copy(project, project.samples()[0], "moved", xyxy=(0, 0, 60, 40))
    Ranker(Desk(project).table).fit()
    assert set(read) == {project.samples()[0].sample_id, "moved"}  # the first is read to check what was kept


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
