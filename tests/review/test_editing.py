from dataclasses import replace

import pytest

from annotate.project.flags import TOUCHED
from annotate.project.log import Refusal
from annotate.review.desk import Desk, Verdict
from annotate.settings import Sampling
from ncars_tools.protocol import Protocol
from tests.project.drawn import change_settings
from tests.review.projects import as_proposed, log_length, outcome_of, sample_at, states


@pytest.fixture
def car(project):
    return sample_at(project, 400_000, "cars")


def test_a_moved_box_is_fitted_and_cropped_again_from_the_recording(project, desk, car):
    desk.save_box("a", car.sample_id, (10, 130, 134, 175), "cars")
    moved = outcome_of(project, car.sample_id)
    assert (moved.sample.xyxy, moved.box, moved.state) == ((12, 122, 132, 182), "moved", "accepted")
    window = project.events(project.recording("north"), 350_000, 450_000)
    inside = (window["x"] >= 12) & (window["x"] < 132) & (window["y"] >= 122) & (window["y"] < 182)
    assert moved.sample.events == inside.sum() == len(project.sample_events(moved.sample))


def test_a_verdict_counts_only_for_the_crop_that_was_seen(project, desk, car):
    desk.save_box("a", car.sample_id, (40, 120, 120, 180), "cars")
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide("b", [Verdict(car.sample_id, None, xyxy=car.xyxy)])
    desk.decide("b", [Verdict(car.sample_id, None)])
    desk.step("a", "undo")
    assert outcome_of(project, car.sample_id).state == "unreviewed"


def test_a_drawn_car_sends_the_backgrounds_it_touches_back_to_the_queue(project, desk, car):
    desk.decide("b", as_proposed(desk, list(desk.ledger.proposals)))
    action = desk.save_box("a", car.sample_id, (170, 130, 220, 170), "cars", new_at_us=200_000)
    drawn = outcome_of(project, action.decisions[0].sample_id)
    assert (drawn.box, drawn.state, drawn.sample.start_us, drawn.sample.group) == (
        "drawn",
        "accepted",
        150_000,
        car.group,
    )

    touched = {sample_at(project, t_us, "background").sample_id for t_us in (100_000, 400_000, 700_000)}
    assert set(desk.page("b").sample_ids) == touched
    assert all(TOUCHED in outcome_of(project, each).flags for each in touched)
    assert desk.auditable() == []

    desk.step("a", "undo")
    assert states(project) == {"accepted": 52}
    desk.save_box("a", car.sample_id, (170, 130, 220, 170), "cars", new_at_us=200_000)
    assert states(project) == {"accepted": 50, "unreviewed": 3}


@pytest.mark.parametrize(
    ("xyxy", "label", "at_us", "message"),
    [
        ((0, 0, 10, 10), "cars", None, "too small"),
        ((0, 0, 200, 90), "cars", None, "too large"),
        ((0, 0, 120, 26), "cars", None, "wrong shape"),
        ((0, 0, 30, 25), "cars", None, "a sample needs 500"),
        ((0, 190, 70, 240), "cars", None, "masked region"),
        ((0, 0, 70, 60), "bus", None, "no label 'bus'"),
        ((51, 130, 111, 170), "cars", 400_000, "already has a sample"),
        ((60, 100, 130, 150), "background", 500_000, "clear of every vehicle"),
        ((0, 0, 70, 60), "cars", 0, "within the recording"),
        ((0, 0, 70, 60), "cars", 4_000_000, "within the recording"),
    ],
)
def test_a_box_that_breaks_a_rule_is_refused(project, car, xyxy, label, at_us, message):
    change_settings(project, replace(project.settings, sampling=Sampling(masks=((0, 220, 304, 240),))))
    with pytest.raises(Refusal, match=message):
        Desk(project).save_box("a", car.sample_id, xyxy, label, at_us)
    assert log_length(project) == 0


def test_the_rules_are_the_projects_own(project, car):
    change_settings(project, replace(project.settings, protocol=Protocol(max_width=250, max_ratio=3)))
    assert Desk(project).crop(car.sample_id, (0, 100, 200, 190), "cars").xyxy == (0, 100, 200, 190)
