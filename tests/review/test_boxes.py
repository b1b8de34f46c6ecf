from dataclasses import replace

import pytest

from annotate.project.flags import TOUCHED
from annotate.project.log import Decision, Refusal, append_action
from annotate.review.desk import Desk, Verdict
from annotate.settings import Sampling
from ncars_tools.protocol import Protocol
from tests.project.drawn import change_settings
from tests.review.projects import as_proposed, log_length, outcome_of, sample_at


@pytest.fixture
def background(project):
    return sample_at(project, 400_000, "background")


def test_a_moved_background_is_fitted_and_cropped_again_from_the_recording(project, desk, background):
    desk.save_box("a", background.sample_id, (160, 130, 284, 175), "background")
    moved = outcome_of(project, background.sample_id)
    assert (moved.sample.xyxy, moved.box, moved.state) == ((162, 122, 282, 182), "moved", "accepted")
    window = project.events(project.recording("north"), 350_000, 450_000)
    inside = (window["x"] >= 162) & (window["x"] < 282) & (window["y"] >= 122) & (window["y"] < 182)
    assert moved.sample.events == inside.sum() == len(project.sample_events(moved.sample))


def test_a_verdict_counts_only_for_the_crop_that_was_seen(project, desk, background):
    name, stamp = background.sample_id, desk.stamp(background.sample_id)
    desk.save_box("a", name, (160, 120, 240, 180), "background")
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide("b", [Verdict(name, None, stamp=stamp)])
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.save_box("b", name, (170, 120, 250, 180), "background", stamp=stamp)
    desk.decide("b", [Verdict(name, None)])
    desk.step("a", "undo")
    assert outcome_of(project, name).state == "unreviewed"


def test_drawn_boxes_of_any_size_are_kept_as_drawn_each_as_an_object_of_its_own(desk, background):
    boxes = [[10, 10, 138, 59], [250, 20, 262, 50]]
    actions = [desk.save_box("a", background.sample_id, box, "cars", 400_000) for box in boxes]
    drawn = [desk.object(f"north#{desk.objects.edited_by(action)[0].number}") for action in actions]
    assert [each.boxes["xyxy"][each.boxes["key"]].tolist() for each in drawn] == [[box] for box in boxes]
    assert drawn[0].number != drawn[1].number


@pytest.mark.parametrize("standing", ["unreviewed", "accepted", "in the audit"])
def test_a_background_under_a_drawn_car_can_never_be_accepted(project, desk, background, standing):
    name = background.sample_id
    if standing == "accepted":
        desk.decide("b", as_proposed(desk, [name]))
    beside = sample_at(project, 400_000, "cars").sample_id
    if standing == "in the audit":
        desk.decide("a", as_proposed(desk, [beside]))
        desk.start_audit("b", 51)
    desk.save_box("a", beside, background.xyxy, "cars", new_at_us=400_000)
    for shown in ("unreviewed", "blind"):
        with pytest.raises(Refusal, match="Nothing was saved"):
            desk.decide("b", [Verdict(name, "background", shown)])
    assert (outcome_of(project, name), name in desk.ledger.withheld()) == (None, False)


def test_a_background_that_a_project_of_version_1_sent_back_needs_an_answer(project, desk, background, client):
    append_action(project, "a", "decide", "", [Decision.about(background, "reopen", None)])
    [tile] = client.post("api/page", json={"reviewer": "a", "size": 1}).json()["tiles"]
    assert (tile["id"], tile["flags"], tile["needs"]) == (background.sample_id, [TOUCHED], "answer")
    assert background.sample_id not in desk.auditable()


@pytest.mark.parametrize(
    ("xyxy", "label", "at_us", "message"),
    [
        ((0, 0, 10, 12), "background", None, "10 . 12 px this box is too small"),
        ((0, 0, 200, 90), "background", None, "too large"),
        ((0, 0, 120, 26), "background", None, "wrong shape"),
        ((0, 0, 30, 25), "background", None, "a sample needs 500"),
        ((0, 190, 70, 240), "background", None, "masked region"),
        ((0, 0, 70, 60), "bus", None, "no label 'bus'"),
        ((171, 130, 231, 170), "background", 400_000, "already has a sample"),
        ((60, 100, 130, 150), "background", 500_000, "clear of every object"),
        ((0, 0, 70, 60), "cars", 0, "within the recording"),
        ((0, 0, 70, 60), "cars", 4_000_000, "within the recording"),
    ],
)
def test_a_box_that_breaks_a_rule_is_refused(project, background, xyxy, label, at_us, message):
    change_settings(project, replace(project.settings, sampling=Sampling(masks=((0, 220, 304, 240),))))
    with pytest.raises(Refusal, match=message):
        Desk(project).save_box("a", background.sample_id, xyxy, label, at_us)
    assert log_length(project) == 0


def test_the_rules_are_those_that_the_project_has_now(project, desk, background):
    change_settings(project, replace(project.settings, protocol=Protocol(max_width=250, max_ratio=3)))
    desk.save_box("a", background.sample_id, (0, 0, 200, 90), "background")
    assert desk.outcome(background.sample_id).sample.xyxy == (0, 0, 200, 90)
