"""A reviewed project changes its rules, its classes and its recordings, and keeps what people decided."""

import logging
import random
from dataclasses import replace

import pytest

from annotate import Drive, Project, Settings, label, outcomes, remove
from annotate.project.decisions import read_ledger
from annotate.project.splits import Assignment, load_assignments, save_assignments
from annotate.review.desk import Desk, Verdict
from annotate.settings import Sampling
from ncars_tools import NcarsError, Protocol, read_events
from ncars_tools.boxes import intersections, iou
from ncars_tools.errors import ProjectError
from tests.export.projects import decide
from tests.formats.writers import write_dat, write_es

DENSE = Sampling(dense=True)


def redo(project, **settings):
    label([], project.folder, settings=Settings(**{"sampling": DENSE} | settings), redo=True)


def by_id(project):
    return {each.sample.sample_id: each for each in outcomes(project)}


def state_of(project):
    return project.settings, project.recordings(), outcomes(project), (project.folder / "settings.toml").read_text()


def test_accepted_samples_stay_as_they_are_and_the_classes_stay_balanced(labelled, caplog):
    caplog.set_level(logging.INFO, "annotate")
    accepted = labelled.samples()[::3]
    decide(labelled, accepted)
    surplus = len(labelled.samples(label="cars")) - len(labelled.samples(label="background"))
    redo(labelled, sampling=replace(DENSE, seed=7))
    now = by_id(labelled)
    assert [(now[each.sample_id].sample.crop, now[each.sample_id].seen) for each in accepted] == [
        (each.crop, True) for each in accepted
    ]
    assert abs(len(labelled.samples(label="cars")) - len(labelled.samples(label="background")) - surplus) <= 2
    assert f"{len(accepted)} stay as they are, 0 changed a little" in caplog.text


@pytest.mark.parametrize(("verdict", "state"), [("cars", "accepted"), (None, "rejected")])
def test_a_crop_that_changes_a_little_keeps_its_verdict_as_not_seen(labelled, verdict, state):
    car = max(labelled.samples(label="cars"), key=lambda each: each.size_wh[0])
    decide(labelled, [car], verdict)
    redo(labelled, protocol=Protocol(max_width=car.size_wh[0] - 2))
    [heir] = [each for each in outcomes(labelled) if each.state != "unreviewed"]
    assert (heir.state, heir.seen, heir.verdicts) == (state, False, (("first", verdict),))
    assert (heir.sample.box_us, heir.sample.size_wh[0]) == (car.box_us, car.size_wh[0] - 2)

    redo(labelled)
    [back] = [each for each in outcomes(labelled) if each.state != "unreviewed"]
    assert (back.sample, back.state, back.seen) == (car, state, True)


def test_a_dispute_is_still_one_after_a_small_change(labelled):
    car = max(labelled.samples(label="cars"), key=lambda each: each.size_wh[0])
    decide(labelled, [car], "cars")
    decide(labelled, [car], None, reviewer="second")
    redo(labelled, protocol=Protocol(max_width=car.size_wh[0] - 2))
    assert [each.state for each in outcomes(labelled) if each.verdicts] == ["disputed"]


def test_a_longer_window_sends_the_accepted_back_to_the_queue_but_not_the_rejected(labelled):
    first, *_, last = [each for each in labelled.samples(label="cars") if 300_000 < each.box_us < 1_800_000]
    decide(labelled, [first], "cars")
    decide(labelled, [last], None)
    redo(labelled, protocol=Protocol(window_us=200_000))
    judged = [each for each in outcomes(labelled) if each.verdicts]
    assert judged and {each.state for each in judged} == {"rejected"}
    assert all(abs(each.sample.box_us - last.box_us) <= 100_000 for each in judged)
    assert {each.end_us - each.start_us for each in labelled.samples()} == {200_000}


def test_more_samples_of_a_wholly_rejected_object_are_rejected_too(drives, tmp_path):
    labelled = label([drives["east"]], tmp_path)
    tracks = [each.track for each in labelled.samples(recording="east", label="cars")]
    track = max(tracks, key=tracks.count)
    decide(labelled, rejected := labelled.samples(recording="east", track=track), None)
    redo(labelled)
    own = [each for each in outcomes(labelled) if (each.sample.recording, each.sample.track) == ("east", track)]
    assert len(own) > len(rejected) and {each.state for each in own} == {"rejected"}


def test_a_mask_for_one_recording_leaves_the_other_alone(labelled):
    west, mask = labelled.recording("west"), (0, 0, 150, 240)
    decide(labelled, labelled.samples())
    redo(labelled, recordings={"east": {"sampling": {"masks": [mask]}}})
    assert labelled.recording("west") == west
    assert not intersections([each.xyxy for each in labelled.samples(recording="east")], mask).any()
    assert intersections([each.xyxy for each in labelled.samples(recording="west")], mask).any()


def test_a_class_has_rules_of_its_own(labelled):
    classes = {"cars": ("car",), "pedestrians": ("person", "pedestrian")}
    small = {"min_width": 4, "min_height": 10, "min_ratio": 0.2, "min_events": 30}
    cars = [each.crop for each in labelled.samples(label="cars")]
    redo(labelled, classes=classes, class_protocols={"pedestrians": small})
    assert min(each.size_wh[0] for each in labelled.samples(label="pedestrians")) < 30
    assert [each.crop for each in labelled.samples(label="cars")] == cars


def test_a_verdict_for_a_class_that_is_gone_returns_with_the_class(labelled):
    two = {"cars": ("car",), "vans": ("van",)}
    redo(labelled, classes=two)
    decide(labelled, [car := labelled.samples(label="cars")[0]], "vans")
    redo(labelled)
    [again] = [each for each in outcomes(labelled) if each.sample.crop == car.crop]
    assert (again.state, again.sample.label) == ("unreviewed", "cars")
    redo(labelled, classes=two)
    assert [each.sample.label for each in outcomes(labelled) if each.sample.crop == car.crop] == ["vans"]


def test_a_redo_that_fails_changes_nothing(labelled, drives):
    decide(labelled, labelled.samples()[:5])
    before = state_of(labelled)
    with pytest.raises(NcarsError, match="no events from"):
        label([drives["east"], replace(drives["west"], from_s=20)], labelled.folder, redo=True, dense=False)
    assert state_of(Project(labelled.folder)) == before


def test_verdicts_do_not_pass_to_another_drive_in_the_same_file(drives, tmp_path):
    path = write_dat(tmp_path / "a_td.dat", read_events(drives["east"].path))
    project = label([Drive(path, boxes=drives["east"].boxes)], tmp_path / "p", dense=True)
    decide(project, project.samples())
    write_dat(path, read_events(drives["east"].path)[::2])
    label([Drive(path, boxes=drives["east"].boxes)], tmp_path / "p", redo=True)
    assert {each.state for each in outcomes(project)} == {"unreviewed"}


def test_a_removed_recording_leaves_every_figure_and_can_come_back(ncars, labelled, drives):
    decide(labelled, labelled.samples(recording="west")[:4], None)
    before, folders = by_id(labelled), labelled.recording("west").run.folders
    assert "It has: east, west" in ncars("remove", labelled.folder, "north", fails=True)
    ncars("remove", labelled.folder, drives["west"].path)
    status = ncars("status", labelled.folder)
    assert "west" not in status and "rejected" not in status
    assert not any((labelled.folder / folder).exists() for folder in folders)
    label([drives["west"]], labelled.folder)
    assert by_id(labelled) == before


@pytest.mark.parametrize("to_s", [None, 1])
def test_a_removed_recording_comes_back_into_its_split_unless_its_events_differ(labelled, drives, to_s):
    save_assignments(labelled, {"west": Assignment("test")})
    remove(labelled, "west")
    label([replace(drives["west"], to_s=to_s)], labelled.folder)
    assert load_assignments(labelled) == ({} if to_s else {"west": Assignment("test")})


def test_the_only_copy_of_a_recording_is_not_deleted(drives, tmp_path):
    path = write_dat(tmp_path / "a_td.dat", read_events(drives["east"].path))
    project = label([Drive(path, boxes=drives["east"].boxes)], tmp_path / "p")
    path.unlink()
    remove(project, "a")
    assert not project.samples() and list(project.folder.glob("events/*/*.h5"))
    with pytest.raises(ProjectError, match="no recording named"):
        remove(project, "a")


@pytest.mark.parametrize("how", ["shortened", "removed"])
def test_a_copy_gives_the_samples_that_the_original_no_longer_does(drives, tmp_path, how):
    east = drives["east"]
    copy = Drive(write_es(tmp_path / "copy.es", read_events(east.path)), boxes=east.boxes)
    project = label([east, copy], tmp_path / "p", dense=True)
    assert not project.samples(recording="copy")
    if how == "removed":
        remove(project, "east")
    else:
        label([replace(east, to_s=0.6)], project.folder, redo=True)
    instants = [each.box_us for each in project.samples(recording="copy")]
    assert max(instants) > 1_800_000 and (min(instants) >= 600_000) == (how == "shortened")


def test_an_open_review_follows_a_redo(labelled):
    desk = Desk(labelled)
    label([], labelled.folder, redo=True, masks=[[0, 0, 150, 240]])
    label([], labelled.folder, masks=[[0, 0, 150, 240]])
    shown = desk.page("first", size=1000).sample_ids
    assert sorted(shown) == sorted(each.sample_id for each in Project(labelled.folder).samples())
    assert desk.project.settings.sampling.masks == ((0, 0, 150, 240),)
    desk.decide("first", [Verdict(shown[0], None)])
    redo(labelled, protocol=Protocol(min_events=501))
    desk.step("first", "undo")
    assert {each.state for each in outcomes(labelled)} == {"unreviewed"}


def allowed(sample, settings):
    """The rules, written out for the model below."""
    (width, height), rules = sample.size_wh, settings.protocol
    masks = settings.recordings.get(sample.recording, {}).get("sampling", {}).get("masks", [])
    return (
        sample.label in settings.labels
        and rules.min_width <= width <= rules.max_width
        and height >= rules.min_height
        and sample.events >= rules.min_events
        and not intersections(sample.xyxy, masks).any()
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_verdict_that_still_applies_is_lost_in_any_order_of_steps(labelled, drives, seed):
    rng, settings, present = random.Random(seed), labelled.settings, set(drives)
    judged = {}  # the model: each sample that a person saw, with their label, and whether it is rejected

    def twins(sample, others):
        place = (sample.recording, sample.box_us)
        return [o for o in others if (o.recording, o.box_us) == place and iou(o.xyxy, sample.xyxy).item() >= 0.7]

    for _ in range(14):
        step = rng.choice(["review", "review", "limit", "class", "mask", "sampling", "threshold", "recording"])
        if step == "review":
            waiting = [each.sample for each in outcomes(labelled) if each.state == "unreviewed"]
            for sample in rng.sample(waiting, min(len(waiting), 12)):
                verdict = rng.choice([sample.label, sample.label, None, settings.labels[-1]])
                decide(labelled, [sample], verdict)
                judged[sample.sample_id] = replace(sample, label=verdict or sample.label), verdict is None
        elif step == "recording" and len(present) == 2:
            present.remove(name := rng.choice(sorted(drives)))
            remove(labelled, name)
        elif step == "recording":
            label([drives[name] for name in set(drives) - present], labelled.folder)
            present = set(drives)
        else:
            change = {
                "limit": {"protocol": Protocol(min_width=rng.choice([30, 40, 50]), max_width=rng.choice([70, 120]))},
                "class": {"classes": {"cars": ("car",)} | rng.choice([{}, {"vans": ("van",)}])},
                "mask": {"recordings": {"east": {"sampling": {"masks": rng.choice([[], [[0, 0, 120, 240]]])}}}},
                "sampling": {"sampling": Sampling(dense=rng.random() < 0.5, seed=rng.randrange(3))},
                "threshold": {"class_scores": {"cars": rng.choice([0.2, 1.0])}},
            }[step]
            settings = replace(settings, **change)
            label([], labelled.folder, settings=settings, redo=True)

        now = read_ledger(labelled).outcomes
        seen = [each.sample for each in now.values() if each.seen]
        waiting = [each.sample for each in now.values() if each.state == "unreviewed"]
        for sample_id, (sample, rejected) in judged.items():
            if sample.recording not in present or not allowed(sample, settings):
                assert sample_id not in now
            elif sample_id in now:
                assert (now[sample_id].sample.crop, now[sample_id].sample.label) == (sample.crop, sample.label)
                assert (now[sample_id].state, now[sample_id].seen) == ("rejected" if rejected else "accepted", True)
            else:
                assert twins(sample, seen), "only a later verdict on the same thing may take its place"
            if rejected and sample.label in settings.labels:
                assert not twins(sample, waiting)
        assert all(each.sample_id in judged for each in seen)
        assert all(allowed(each.sample, settings) and each.sample.recording in present for each in now.values())
