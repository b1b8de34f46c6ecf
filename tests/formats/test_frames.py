"""Frames, sizes and several cameras inside a file."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from ncars_tools import NcarsError, open_events, read_events
from ncars_tools.streams.pictures import as_gray
from tests.formats import writers

EVENTS = writers.random_events(3000, size_wh=(346, 250), step_us=100)
OTHER = writers.random_events(2000, 1, size_wh=(346, 250), step_us=100)
IMAGE = (np.add.outer(np.arange(260) // 2, np.arange(346) // 4) + 20).astype(np.uint8)
FRAMES = [(25_000 + 50_000 * number, IMAGE + np.uint8(number)) for number in range(3)]
TIMES_US, STACK = map(np.array, zip(*FRAMES, strict=True))
TEN_BITS = [(t_us, image.astype(np.uint16) << 2) for t_us, image in FRAMES]


def table(events, order, unit=1):
    return np.stack([events[field] * (unit if field == "t" else 1) for field in order], axis=1)


def hdf5(path, datasets, **attributes):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attributes)
    return path


def mvsec(path):
    left = {"events": table(EVENTS, "xytp", 1e-6), "image_raw": STACK, "image_raw_ts": TIMES_US / 1e6}
    datasets = {f"davis/left/{name}": array for name, array in left.items()}
    return hdf5(path, datasets | {"davis/right/events": table(OTHER, "xytp", 1e-6)})


def ddd20_export(path):
    times = (TIMES_US[:, None] / 1e6).astype(np.float32)
    return hdf5(path, {"event": table(EVENTS, "txyp").astype(np.uint32), "frame": STACK, "frame_ts": times})


def v2e(path):
    events = table(EVENTS, "txyp")
    events[:, 3] = 2 * events[:, 3] - 1
    return hdf5(path, {"events": events.astype(np.uint32), "frame": STACK, "frame_ts": TIMES_US.astype(np.uint32)})


def event_utils(path):
    columns = {"xs": EVENTS["x"], "ys": EVENTS["y"], "ts": EVENTS["t"] / 1e6, "ps": EVENTS["p"] > 0}
    hdf5(path, {f"events/{name}": column for name, column in columns.items()}, sensor_resolution=(260, 346))
    with h5py.File(path, "a") as file:
        for number, (t_us, image) in enumerate(FRAMES):
            file.create_dataset(f"images/image{number:09d}", data=image[..., None]).attrs["timestamp"] = t_us / 1e6
    return path


def rpg(path):
    (path.parent / "images").mkdir()
    for t_us, image in FRAMES:
        Image.fromarray(image).save(path.parent / f"images/{t_us}.png")
    path.with_name("images.txt").write_text("".join(f"{t_us / 1e6:.9f} images/{t_us}.png\n" for t_us in TIMES_US))
    np.savetxt(path, table(EVENTS, "txyp", 1e-6), "%.9f %d %d %d")
    return path.parent


WRITERS = {
    "mvsec.hdf5": mvsec,
    "exported.hdf5": ddd20_export,
    "v2e.h5": v2e,
    "event_utils.h5": event_utils,
    "events.txt": rpg,
    "ddd17.hdf5": lambda path: writers.write_ddd(path, EVENTS, FRAMES),
    "global.aedat": lambda path: writers.write_aedat2(path, EVENTS, "Davis346B", TEN_BITS),
    "rolling.aedat": lambda path: writers.write_aedat2(path, EVENTS, "Davis", TEN_BITS, named=False, rolling=True),
    "v3.aedat": lambda path: writers.write_aedat3(path, EVENTS, FRAMES),
    "8_bits.aedat4": lambda path: writers.write_aedat4(path, EVENTS, FRAMES),
    "10_bits.aedat4": lambda path: writers.write_aedat4(path, EVENTS, TEN_BITS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_davis_recording_is_the_same_in_every_format(tmp_path, name):
    file = open_events(WRITERS[name](tmp_path / name))
    times_us, images = zip(*file.frames(), strict=True)
    assert (file.sensor_wh, file.size_is_inferred) == ((346, 260), False)
    assert times_us == pytest.approx(TIMES_US, abs=30 * name.startswith("rolling"))
    assert_array_equal(images, STACK)
    assert_array_equal(file.read(), EVENTS)


@pytest.mark.parametrize("factor", [1, 4, 16, 256, 1 / 255])
def test_any_depth_gives_the_same_gray(factor):
    stored = (IMAGE.astype(int) * factor).astype(np.uint16 if factor >= 1 else np.float32)
    assert_array_equal(next(as_gray([(0, stored)]))[1], IMAGE)


def test_the_size_in_rvts_files(tmp_path):
    datasets = {f"events/{field}": EVENTS[field] for field in "txyp"} | {"events/width": 640, "events/height": 360}
    assert open_events(hdf5(tmp_path / "a_td.dat.h5", datasets)).sensor_wh == (640, 360)


def test_frames_of_another_camera_are_left_out(tmp_path):
    file = open_events(
        hdf5(tmp_path / "a.h5", {"events": table(EVENTS, "txyp"), "frame": STACK[:, :99], "frame_ts": TIMES_US})
    )
    assert (file.has_gray, len(file.read())) == (False, len(EVENTS))
    assert "346 x 99" in file.notes[0]


@pytest.mark.parametrize(
    ("write", "names"),
    [
        (mvsec, ("davis/left", "right")),
        (lambda path: writers.write_aedat4(path, EVENTS, FRAMES, second_camera=OTHER), ("DAVIS_1", "_2")),
    ],
)
def test_several_cameras(ncars, tmp_path, write, names):
    path = write(tmp_path / "a.bin")
    assert f"{names[0]} is read" in ncars("info", path)
    assert "2,000" in ncars("info", path, "--camera", names[1])
    assert not open_events(path, camera=names[1]).has_gray
    assert_array_equal(read_events(path, camera=1), OTHER)
    with pytest.raises(NcarsError, match=f"must name one of {names[0]}"):
        open_events(path, camera="davis")
