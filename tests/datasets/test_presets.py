"""Except for N-MNIST, these files are made from the datasets' published descriptions."""

import struct

import h5py
import numpy as np
import pytest

from ncars_tools import Dataset
from ncars_tools.datasets.writing import convert
from ncars_tools.errors import DatasetError
from tests.datasets.made import contents, write

BIN = bytes([3, 4, 0x80, 0, 7])
AEDAT2 = b"#!AER-DAT2.0\r\n# made for a test\r\n" + struct.pack(">4I", 0x0102, 10, 0x0304, 20)
GESTURES = "class,startTime_usec,endTime_usec\r\n1,100,200\r\n11,250,400\r\n"


def aedat3(times):
    events = b"".join(struct.pack("<Ii", 5 << 17 | 6 << 2 | 3, t) for t in times)
    packet = struct.pack("<2h6i", 1, 1, 8, 4, 0, len(times), len(times), len(times))
    return b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n" + packet + events


def gesture_files(*users):
    names = [f"DvsGesture/user{user:02d}_led" for user in users]
    recording = aedat3([50, 100, 199, 200, 300])
    return {f"{name}.aedat": recording for name in names} | {f"{name}_labels.csv": GESTURES for name in names}


@pytest.mark.parametrize(
    ("pattern", "content", "classes", "preset", "test_size"),
    [
        ("Caltech101/{0}/image_{1:04d}.bin", BIN, ["ant", "yin_yang"], "ncaltech101", 20),
        ("grabbed_data{0}/scale4/mnist_{0}_scale04_{1:04d}.aedat", AEDAT2, ["0", "7"], "mnist-dvs", 6),
        ("{0}/cifar10_{0}_{1}.aedat", AEDAT2, ["airplane", "truck"], "cifar10-dvs", 6),
    ],
)
def test_a_dataset_with_no_split_gets_its_presets(tmp_path, pattern, content, classes, preset, test_size):
    files = {pattern.format(name, number): content for name in classes for number in range(30)}
    if preset == "mnist-dvs":
        files |= {name.replace("scale4", "scale16").replace("scale04", "scale16"): b"" for name in files}
    if preset == "ncaltech101":
        files["Caltech101_annotations/ant/annotation_0001.bin"] = b""
    test = Dataset(write(tmp_path, files), "test")
    assert (test.preset, test.classes, len(test), len(Dataset(tmp_path))) == (
        preset,
        classes,
        test_size,
        60 - test_size,
    )
    assert np.bincount(test.labels).tolist() == [test_size // 2] * 2
    assert len(test[0][0]) == (1 if content is BIN else 2)


def test_gestures_are_cut_from_their_recordings_and_split_by_person(tmp_path):
    train = Dataset(write(tmp_path, gesture_files(1, 23, 24)))
    assert (train.preset, train.canvas_wh, len(train.classes)) == ("dvs-gesture", (128, 128), 11)
    assert (train.labels.tolist(), train.groups.tolist()) == ([0, 10, 0, 10], [0, 0, 1, 1])
    for _ in range(2):
        assert [events["t"].tolist() for events in train.load()[:2]] == [[0, 99], [50]]
    write(tmp_path, {"DvsGesture/trials_to_train.txt": "user24_led.aedat\r\n"})
    write(tmp_path, {"DvsGesture/trials_to_test.txt": "user01_led.aedat\n"})
    assert Dataset(tmp_path, "test").paths == ["DvsGesture/user01_led.aedat/0", "DvsGesture/user01_led.aedat/1"]
    assert len(Dataset(tmp_path, None)) == 4


def test_gestures_as_tonic_offers_them(tmp_path):
    for name in ("ibmGestureTrain/user01_led/10", "ibmGestureTrain/user01_lab/2", "ibmGestureTest/user24_led/0"):
        (tmp_path / name).parent.mkdir(parents=True)
        np.save(tmp_path / name, np.array([[5, 6, 1, 0], [7, 8, 0, 12.0]]))
    train = Dataset(tmp_path)
    assert (train.preset, train.labels.tolist(), train.groups.tolist()) == ("dvs-gesture", [2, 10], [0, 0])
    assert train[0][0].tolist() == [(0, 5, 6, 1), (12_000, 7, 8, 0)]
    assert Dataset(tmp_path / "ibmGestureTest", "test").labels.tolist() == [0]


def test_cifar_is_turned_upright(tmp_path):
    """The address 0x0102 has x 1 and y 1, and 0x0304 has x 2 and y 3. The picture's row is 127 - x."""
    events, _ = Dataset(write(tmp_path, {"frog/cifar10_frog_0.aedat": AEDAT2}), None)[0]
    assert events[["x", "y"]].tolist() == [(126, 126), (124, 125)]


def test_a_wrong_gesture_table_is_named(tmp_path):
    write(tmp_path, gesture_files(1) | {"DvsGesture/user01_led_labels.csv": GESTURES.replace("11,", "12,")})
    with pytest.raises(DatasetError, match=r"user01_led_labels\.csv must have a class from 1 to 11"):
        Dataset(tmp_path)


def test_shd_times_are_widened_before_they_are_scaled(tmp_path):
    (tmp_path / "shd").mkdir()
    for split in ("train", "test"):
        with h5py.File(tmp_path / f"shd/shd_{split}.h5", "w") as file:
            times = file.create_dataset("spikes/times", (2,), h5py.vlen_dtype(np.float16))
            units = file.create_dataset("spikes/units", (2,), h5py.vlen_dtype(np.uint16))
            times[0], units[0] = [0.75, 0.125], [699, 3]
            file["labels"], file["extra/speaker"] = np.array([19, 2], np.uint16), [4, 5]
    for path in (tmp_path / "shd", tmp_path / "shd/shd_train.h5"):
        test = Dataset(path, "test")
        assert (test.preset, test.canvas_wh, test.labels.tolist()) == ("shd", (700, 1), [19, 2])
        assert [events.tolist() for events in test.load()] == [[(125_000, 3, 0, 1), (750_000, 699, 0, 1)], []]
    convert(tmp_path / "shd", tmp_path / "dat", "ncars")
    assert contents(tmp_path / "dat") == contents(tmp_path / "shd")
    assert (Dataset(tmp_path / "dat").preset, Dataset(tmp_path / "dat").labels.tolist()) == ("shd", [2, 19])


def test_real_nmnist(real_data):
    train, test = (Dataset(real_data / "nmnist_small", split) for split in ("train", "test"))
    assert (len(train), len(test), train.preset, train.classes) == (1000, 100, "nmnist", list("0123456789"))
    assert max(max(events["x"].max(), events["y"].max()) for events in test.load()) == 33
