from collections import Counter

import numpy as np
import pytest

from annotate.objects.editor import ObjectEditor
from annotate.objects.reviewed import ObjectVerdict, Shown, read_scene
from annotate.project import Project
from annotate.project.decisions import outcomes
from annotate.project.log import Decision, Refusal, append_action
from annotate.scene import MOVER_NAME, Role, make_objects
from ncars_tools.boxes import intersections, iou
from tests.objects.street import CAR, FAINT, GHOST, INSTANTS, TRUCK, given_rows, label_street, true_box

NAME = "street"


def shown(number):
    return Shown(NAME, number)


def of_track(project, number):
    return [each for each in outcomes(project) if each.sample.track == number]


def judge_samples(project, samples, label):
    append_action(project, "ann", "decide", "", [Decision.about(each, "opinion", label) for each in samples])


def as_stored(project):
    """The objects, read afresh."""
    scene = read_scene(Project(project.folder), project.recording(NAME))
    return [(each.number, each.state, each.name, each.boxes.tobytes()) for each in scene.objects()], scene.complete_us


def test_accepting_an_object_accepts_its_samples_and_records_which_were_seen(project, editor):
    before = project.samples()
    first = project.samples(track=CAR)[0].sample_id
    editor.judge("ann", [ObjectVerdict(shown(CAR), seen=(first,))])
    assert editor.scene(NAME).object(CAR).state == "accepted"
    assert project.samples() == before
    assert {(each.state, each.seen == (each.sample.sample_id == first)) for each in of_track(project, CAR)} == {
        ("accepted", True)
    }
    editor.step("ann", "undo")
    assert editor.scene(NAME).object(CAR).state == "unjudged"
    assert {each.state for each in outcomes(project)} == {"unreviewed"}


@pytest.mark.parametrize("verdict", [{"reason": "not an object"}, {"reason": "cannot tell"}, {"name": "truck"}])
def test_what_is_no_car_loses_even_its_accepted_samples_until_that_is_undone(project, editor, verdict):
    ghosts, cars = project.samples(track=GHOST), project.samples(track=CAR)
    judge_samples(project, ghosts[:1], "cars")
    editor.judge("bob", [ObjectVerdict(shown(GHOST), **verdict)])
    assert ghosts and not of_track(project, GHOST)
    assert project.samples(label="cars") == cars
    assert len(project.samples(label="background")) == len(cars)
    editor.step("bob", "undo")
    assert {each.sample.sample_id: each.state for each in of_track(project, GHOST)} == {
        each.sample_id: "accepted" if each is ghosts[0] else "unreviewed" for each in ghosts
    }


def test_a_promoted_object_gives_samples(project, editor):
    assert editor.scene(NAME).object(FAINT).doubtful and not of_track(project, FAINT)
    editor.judge("ann", [ObjectVerdict(shown(FAINT))])
    assert Counter(each.state for each in of_track(project, FAINT)).keys() == {"accepted"}
    assert len(project.samples(label="background")) == len(project.samples(label="cars"))


def test_a_key_frame_moves_its_neighbours_and_no_other_key_frame(project, editor):
    editor.correct("ann", shown(CAR), 1_000_000, true_box(0, 1_000_000))
    editor.correct("ann", shown(CAR), 1_400_000, true_box(0, 1_400_000) + np.array([0, 0, 0, 8]))
    boxes = editor.scene(NAME).object(CAR).boxes
    assert boxes["t_us"][boxes["key"]].tolist() == [1_000_000, 1_400_000]
    assert boxes["xyxy"][8:14, 3].tolist() == [50, 50, 52, 54, 56, 58]
    assert boxes["xyxy"][:, 0].tolist() == [true_box(0, t)[0] for t in INSTANTS]
    assert max(each.sample.size_wh[1] for each in of_track(project, CAR)) >= 46


def test_a_box_drawn_once_is_followed_on_events_and_clears_the_backgrounds_under_it(project, editor):
    editor.draw("ann", NAME, 2_000_000, [100, 100, 103, 104], "bus")  # far below a crop's size
    background = project.samples(label="background")[5]
    judge_samples(project, [background], "background")
    editor.draw("ann", NAME, background.box_us, background.xyxy, "truck")
    assert background not in project.samples()
    editor.step("ann", "undo")
    assert background in project.samples()

    [drawn] = editor.edited_by(editor.draw("ann", NAME, 2_000_000, true_box(2, 2_000_000), "cars"))
    found = editor.scene(NAME).object(drawn.number)
    assert found.drawn and len(found.boxes) >= len(INSTANTS) - 1
    assert min(iou(xyxy, true_box(2, t)).item() for t, xyxy in found.boxes[["t_us", "xyxy"]].tolist()) > 0.6
    assert len(of_track(project, drawn.number)) > 5
    assert not any(
        intersections(s.xyxy, true_box(2, s.box_us)).item() > 400 for s in project.samples(label="background")
    )


def test_split_shorten_and_join(editor):
    _, later = editor.edited_by(editor.split("ann", shown(CAR), 2_000_000))
    editor.shorten("ann", later, first_us=2_500_000)
    scene = editor.scene(NAME)
    assert [scene.object(n).shown["t_us"][[0, -1]].tolist() for n in (CAR, later.number)] == [
        [100_000, 1_900_000],
        [2_500_000, 3_900_000],
    ]
    editor.join("ann", shown(CAR), shown(later.number))
    scene = editor.scene(NAME)
    assert scene.object(later.number) is None
    assert scene.object(CAR).shown["xyxy"].tolist() == [true_box(0, t).tolist() for t in INSTANTS]


def test_complete_stretches_join_up_and_accept_their_objects(editor):
    editor.mark_complete("ann", NAME, 2_000_000, 3_000_000)
    editor.mark_complete("ann", NAME, 1_500_000, 2_000_000)
    editor.mark_complete("ann", NAME, 2_200_000, 2_400_000, complete=False)
    scene = editor.scene(NAME)
    assert scene.complete_us == [(1_500_000, 2_200_000), (2_400_000, 3_000_000)]
    assert [each.number for each in scene.objects() if each.state == "accepted"] == [CAR]


def test_verdicts_on_all_of_its_samples_judge_an_object(project):
    judge_samples(project, project.samples(track=GHOST), None)
    judge_samples(project, project.samples(track=CAR)[1:], "cars")

    def states():
        return [each.state for each in read_scene(project, project.recording(NAME), outcomes(project)).objects()]

    assert states() == ["unjudged", "rejected", "unjudged", "unjudged"]
    judge_samples(project, project.samples(track=CAR)[:1], None)
    assert states() == ["accepted", "rejected", "unjudged", "unjudged"]


def test_nothing_is_saved_over_a_change_that_the_reviewer_has_not_seen(project, editor):
    stale = Shown(NAME, CAR, editor.scene(NAME).object(CAR).stamp)
    ObjectEditor(Project(project.folder)).judge("ann", [ObjectVerdict(stale)], request="once")
    assert editor.judge("ann", [ObjectVerdict(stale)], request="once").id == 1
    with pytest.raises(Refusal, match="has changed since"):
        editor.delete("bob", stale)
    editor.split("bob", shown(CAR), 2_000_000)
    with pytest.raises(Refusal, match="Someone has changed"):
        editor.step("ann", "undo")


def test_every_edit_can_be_undone_and_redone(project, editor):
    edits = [
        lambda: editor.delete("ann", shown(GHOST)),
        lambda: editor.judge("ann", [ObjectVerdict(shown(TRUCK), "cars"), ObjectVerdict(shown(FAINT))]),
        lambda: editor.correct("ann", shown(FAINT), 500_000, true_box(1, 500_000)),
        lambda: editor.draw("ann", NAME, 2_000_000, true_box(2, 2_000_000), "cars"),
        lambda: editor.split("ann", shown(CAR), 2_000_000),
        lambda: editor.mark_complete("ann", NAME, 0, 4_000_000),
    ]

    def state():
        return as_stored(project), set(outcomes(project))

    states = [state()] + [edit() and state() for edit in edits]
    for kind, expected in (("undo", states[-2::-1]), ("redo", states[1:])):
        for each in expected:
            editor.step("ann", kind)
            assert state() == each


def test_edits_survive_a_redo_that_numbers_and_draws_the_objects_differently(project, editor, street_folder):
    editor.delete("ann", shown(GHOST))
    editor.judge("ann", [ObjectVerdict(shown(FAINT))])
    editor.draw("ann", NAME, 2_000_000, true_box(2, 2_000_000), "cars")
    rows = [(t, 20 - track, word, 0.9, box + 2) for t, track, word, _, box in given_rows() if track != FAINT]
    rows += [(t, 1, "car", 0.9, true_box(2, t) + 1) for t in INSTANTS[5:-5]]
    label_street(street_folder.parent, rows, project.folder, redo=True)

    found = {each.number: each for each in editor.scene(NAME).objects()}
    assert [(each.state, each.drawn) for each in found.values()] == [
        *[("unjudged", False)] * 2,
        *[("rejected", False), ("accepted", False), ("accepted", True)],
    ]
    sampled = {each.track for each in project.samples(label="cars")}
    assert sampled == {20 - CAR, *(number for number, each in found.items() if each.state == "accepted")}
    editor.step("ann", "undo")
    assert editor.scene(NAME).object(1).state == "unjudged" and project.samples(track=1)


def test_undo_brings_back_no_background_that_someone_else_has_drawn_on(project, editor):
    before = set(project.samples(label="background"))
    editor.delete("ann", shown(GHOST))
    drawn_on, *others = before - set(project.samples())
    editor.draw("bob", NAME, drawn_on.box_us, drawn_on.xyxy, "truck")
    editor.step("ann", "undo")
    assert drawn_on not in project.samples() and set(others) & set(project.samples())


def test_a_box_that_cannot_be_followed_stays_a_single_box(editor):
    [drawn] = editor.edited_by(editor.draw("ann", NAME, 2_000_000, [300, 100, 304, 240], "cars"))
    assert len(editor.scene(NAME).object(drawn.number).boxes) == 1


def test_marking_complete_leaves_an_object_that_its_samples_rejected(project, editor):
    judge_samples(project, project.samples(track=GHOST), None)
    editor.mark_complete("ann", NAME, 0, 4_000_000)
    assert {each.number: each.state for each in editor.objects_between(NAME, 0, 100_000)} == {
        CAR: "accepted",
        GHOST: "rejected",
        TRUCK: "accepted",
    }


def test_after_a_redo_samples_bear_their_objects_numbers_beside_movers(project, editor, street_folder, monkeypatch):
    boxes = {"t_us": INSTANTS, "xyxy": [true_box(2, t) for t in INSTANTS]}
    movers = make_objects(len(INSTANTS), name=MOVER_NAME, role=Role.MOVER, track=0, **boxes)
    monkeypatch.setattr("annotate.labelling.sampling.proposing.unexplained", lambda *_: movers)
    editor.split("ann", shown(CAR), 2_000_000)
    label_street(street_folder.parent, None, project.folder, redo=True, interval_us=500_000)
    scene = editor.scene(NAME)
    [mover] = [each for each in scene.objects() if each.name == MOVER_NAME]
    for sample in project.samples(label="cars"):
        boxes = scene.object(sample.track).shown
        assert iou(sample.xyxy, boxes["xyxy"][boxes["t_us"] == sample.box_us]).item() > 0.7
    with pytest.raises(Refusal, match="no class yet"):
        editor.judge("ann", [ObjectVerdict(shown(mover.number))])
    editor.judge("ann", [ObjectVerdict(shown(mover.number), "cars")])
    assert project.samples(track=mover.number)


def test_corrections_keep_the_classes_balanced_when_the_backgrounds_are_judged(project, editor):
    judge_samples(project, backgrounds := project.samples(label="background"), "background")
    for t_us in (1_000_000, 3_000_000):
        editor.correct("ann", shown(CAR), t_us, true_box(0, t_us) + np.array([2, 2, -2, -2]))
    assert set(project.samples(label="background")) == set(backgrounds)
    assert len(project.samples(label="cars")) == len(backgrounds)
