"""Reading videos and image folders, and summing events."""

import cv2
import numpy as np
import pytest
from PIL import Image

from ncars_tools import open_events
from ncars_tools.errors import FormatError
from ncars_tools.gray import frame_source
from ncars_tools.gray.camera.changes import EventSummer
from ncars_tools.gray.camera.footage import Footage
from ncars_tools.simulation.rig import write_video
from tests.formats.writers import random_events, write_dat

EVENTS = random_events(3000, 1, (64, 48), step_us=400)
TIMES_US = [100_000 * (i + 1) for i in range(12)]
KINDS = ["frames é", "ten bits", "a.avi"]


@pytest.fixture
def footage(tmp_path):
    (tmp_path / "frames é").mkdir()
    (tmp_path / "ten bits").mkdir()
    (tmp_path / "frames é" / "._frame1.png").write_bytes(b"\0")
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 25, (64, 48))
    for i in range(len(TIMES_US)):
        image = np.full((48, 64, 3), 20 * i, np.uint8)
        Image.fromarray(image).save(tmp_path / "frames é" / f"frame{i}.PNG")
        cv2.imwrite(str(tmp_path / "ten bits" / f"{i}.tif"), image[..., 0].astype(np.uint16) * 4)
        video.write(image)
    video.release()
    np.savetxt(tmp_path / "times.txt", TIMES_US, "%d")
    write_dat(tmp_path / "a.dat", EVENTS)
    return tmp_path


@pytest.mark.parametrize("kind", KINDS)
def test_frames_come_in_order_with_their_times(footage, kind):
    source = frame_source(open_events(footage / "a.dat"), footage / kind, footage / "times.txt")
    frames = list(source.frames())
    assert ([frame.taken_us for frame in frames], source.sensor_wh, source.kind) == (TIMES_US, (64, 48), "recorded")
    assert [frame.image.mean() for frame in frames] == pytest.approx(range(0, 240, 20), abs=3)


@pytest.mark.parametrize("kind", KINDS[::2])
@pytest.mark.parametrize(
    ("times", "cause"), [(TIMES_US[1:], "11 times, but .* 12 frames"), (np.add(TIMES_US, 60_000_000), "one clock")]
)
def test_times_that_do_not_belong_are_refused(footage, kind, times, cause):
    np.savetxt(footage / "times.txt", times, "%d")
    with pytest.raises(FormatError, match=cause):
        frame_source(open_events(footage / "a.dat"), footage / kind, footage / "times.txt").describe()


def test_what_is_no_video_is_refused(footage):
    for name, cause in (("a.dat", "not a video"), ("b.mp4", "no such video")):
        with pytest.raises(FormatError, match=cause):
            Footage([footage / name])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_any_frame_of_an_unsteady_video_can_be_reached(tmp_path, suffix):
    times_us = np.cumsum(np.random.default_rng(0).integers(10, 90, 100)) * 1000
    write_video(tmp_path / f"a{suffix}", ((int(t), np.full((32, 32), 2 * i, np.uint8)) for i, t in enumerate(times_us)))
    footage, numbers = Footage([tmp_path / f"a{suffix}"]), [3, 4, 59, 60, 97]
    assert footage.times_us == pytest.approx(times_us - times_us[0], abs=20)
    assert [image.mean() / 2 for image in footage.read(numbers)] == pytest.approx(numbers, abs=0.6)


def test_sums_equal_their_literal_definition_in_any_order_of_asking():
    summer = EventSummer(lambda: np.array_split(EVENTS, 7), (64, 48), 8, 10_000, 50_000)
    first_us, latest, expected = int(EVENTS["t"][0]), {}, np.zeros((6, 8))
    for t, x, y, p in EVENTS[EVENTS["t"] < first_us + 200_000].tolist():
        expected[y // 8, x // 8] += (t >= first_us + 20_000) * (1.5 * (2 * p - 1) - 0.5 * latest.get((x, y), 0))
        latest[x, y] = 2 * p - 1
    for start_us in (30_000, 400_000):
        summer.sums(first_us + start_us, first_us + start_us + 100_000)
        sums = summer.sums(first_us + 20_000, first_us + 200_000)
        assert np.array_equal(sums.between(first_us + 20_000, first_us + 200_000), expected)
