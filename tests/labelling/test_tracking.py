from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from annotate.labelling.tracking.detected_scene import complete_hidden, on_reconstruction, sure_frames
from annotate.labelling.tracking.given_scene import given_scene
from annotate.labelling.tracking.linking import Step, track_objects
from annotate.labelling.tracking.motion import motions
from annotate.scene import Role, make_objects
from annotate.settings import Settings
from ncars_tools.boxes import as_boxes, iou
from ncars_tools.formats.boxes import BOX_DTYPE

SURE = 0.7
FRAMES = 20


def true_box(frame):
    return np.array([20 + 8 * frame, 100, 90 + 8 * frame, 150])


def follow(detections):
    """The tracks of a textured block that crosses a still, textured ground."""
    rng = np.random.default_rng(0)
    ground, paint = (
        cv2.resize(rng.integers(0, 256, (h // 8, w // 8), np.uint8), (w, h)) for w, h in ((304, 240), (70, 50))
    )
    images = [ground.copy() for _ in range(FRAMES)]
    for frame, image in enumerate(images):
        x0, y0, x1, y1 = true_box(frame)
        image[y0:y1, x0:x1] = paint
    steps = []
    for frame, motion in enumerate([None, *motions(images)]):
        rows = detections(frame)
        found = make_objects(len(rows))
        for place, row in enumerate(rows):
            found["xyxy"][place], found["score"][place], found["name"][place] = row
        found["role"][found["name"] == "boat"] = Role.HINT
        steps.append(Step(frame * 100_000, motion, found))
    return list(track_objects(steps, (304, 240), SURE / 2))


def test_a_track_covers_the_frames_before_between_and_after_its_detections():
    (track,) = follow(lambda frame: [(true_box(frame), 0.99, "car")] if frame in (6, 7, 8, 9, 13, 14, 15, 16) else [])
    assert track.objects["t_us"].tolist() == list(range(0, FRAMES * 100_000, 100_000))
    assert iou(track.objects["xyxy"], [true_box(frame) for frame in range(FRAMES)]).diagonal().min() > 0.8
    assert sure_frames(track, SURE).all()


def test_pooling_steadies_the_boxes_and_outvotes_a_wrong_word():
    jitter = np.random.default_rng(1).normal(0, 3, (FRAMES, 4))
    (track,) = follow(lambda frame: [(true_box(frame) + jitter[frame], 0.9, "truck" if frame % 4 == 0 else "car")])
    assert (
        np.abs(track.objects["xyxy"] - [true_box(frame) for frame in range(FRAMES)]).mean() < np.abs(jitter).mean() / 2
    )
    assert set(track.objects["name"]) == {"car"}


def test_a_lookalike_supports_a_track_but_makes_none():
    (track,) = follow(lambda frame: [(true_box(frame), 0.95, "car" if frame == 12 else "boat")])
    assert set(track.objects["name"]) == {"car"}
    assert sure_frames(track, SURE).tolist() == [True] * FRAMES
    assert not follow(lambda frame: [(true_box(frame), 0.95, "boat")])


def test_a_detection_counts_for_more_on_blank_ground_and_for_less_in_a_full_reconstruction():
    found = make_objects(3, score=[0.7, 0.7, 0.2], name=["car", "kite", "kite"], role=[Role.SURE, Role.HINT, Role.HINT])
    full = np.random.default_rng(0).integers(0, 256, (240, 304), np.uint8)
    blank = np.where(np.arange(304) < 60, full, np.uint8(128))
    assert (on_reconstruction(found, blank, 0.8)["score"] > 0.8).tolist() == [True, True]
    assert (on_reconstruction(found, full, 0.8)["score"] < 0.7).tolist() == [True, True]


def test_one_confident_detection_or_many_weak_ones_make_nothing_sure():
    tracks = follow(lambda frame: [(true_box(frame), 0.5, "car"), *[((200, 10, 260, 60), 1.0, "car")] * (frame == 9)])
    assert len(tracks) == 2
    assert not any(sure_frames(track, SURE).any() for track in tracks)


@pytest.mark.parametrize(
    ("neighbours", "whole"),
    [
        ([], (100, 100, 140, 140)),
        ([(135, 95, 220, 160)], (100, 100, 160, 140)),
        ([(20, 95, 105, 160)], (80, 100, 140, 140)),
        ([(135, 100, 220, 130)], (100, 100, 140, 140)),  # further away, so it hides nothing
        ([(135, 95, 220, 160), (20, 95, 105, 160)], (100, 100, 140, 140)),
    ],
)
def test_a_car_goes_on_behind_a_nearer_one(neighbours, whole):
    boxes = as_boxes([(100, 100, 140, 140), *neighbours])
    assert tuple(complete_hidden(boxes, np.arange(len(boxes)) == 0, 1.5)[0]) == whole


def test_given_boxes_without_tracks_are_linked_across_missed_ones():
    rows = [
        (frame * 100_000, (10 + 12 * frame, top, 50 + 12 * frame, top + 30), "car", 1, -1)
        for frame in range(20)
        for top in (20, 100)
        if top == 20 or frame not in (1, 6, 7, 8, 15)
    ]
    recording = SimpleNamespace(name="drive", start_us=0, end_us=2_000_000, sensor_wh=(304, 240))
    objects = given_scene(np.array(rows[2:], BOX_DTYPE), recording, Settings()).objects
    assert {(box[1], track) for box, track in objects[["xyxy", "track"]].tolist()} == {(20, 0), (100, 1)}
