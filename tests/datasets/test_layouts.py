import csv
import io
import pickle
import shutil
from itertools import permutations

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncars_tools import Dataset, NcarsError
from ncars_tools.datasets.layouts.text_events import decode_text, encode_text
from ncars_tools.datasets.manifest import decode_rows, encode_table
from ncars_tools.datasets.writing import convert
from ncars_tools.errors import DatasetError, FormatError
from ncars_tools.events import EVENT_DTYPE, make_events
from ncars_tools.formats.dat import encode_dat
from tests.datasets.made import contents, files_of, random_events, release_contents, release_files, write

coordinates = st.integers(0, 32767)
event_arrays = st.lists(st.tuples(st.integers(-(2**40), 2**51), coordinates, coordinates, st.integers(0, 1))).map(
    lambda rows: np.array(sorted(rows), EVENT_DTYPE)
)


@pytest.mark.parametrize("formats", list(permutations(["hdf5", "text"])))
def test_the_release_comes_back_byte_for_byte(ncars, release, tmp_path, formats):
    source = release
    for format in (*formats, "ncars"):
        assert "28 samples" in ncars("convert", source, tmp_path / format, "--format", format)
        source = tmp_path / format
        assert contents(source) == release_contents()
        assert (Dataset(source).preset, Dataset(source).canvas_wh) == ("ncars", (120, 100))
    assert {name: data for name, data in files_of(source).items() if name.endswith(".dat")} == release_files()


def test_other_files_are_numbered_within_each_class_test_first(tmp_path):
    names = ["train/cat/a.dat", "train/dog/a.dat", "test/cat/z.dat"]
    write(tmp_path / "pets", dict.fromkeys(names, encode_dat(random_events(0))))
    convert(tmp_path / "pets", tmp_path / "out", "ncars")
    assert {row["source"]: row["path"] for row in Dataset(tmp_path / "out", None).rows} == {
        "test/cat/z.dat": "n-cars_test/cat/obj_000000_td.dat",
        "train/cat/a.dat": "n-cars_train/cat/obj_000001_td.dat",
        "train/dog/a.dat": "n-cars_train/dog/obj_000000_td.dat",
    }


def test_times_that_dat_cannot_hold_start_again_from_zero(tmp_path):
    unix_us = 1_700_000_000_000_000
    write(tmp_path / "in/train/s0", {"events.txt": f"1 2 {unix_us} 1\n3 4 {unix_us + 5} 0\n", "is_car.txt": "1"})
    convert(tmp_path / "in", tmp_path / "out", "ncars")
    assert Dataset(tmp_path / "out")[0][0]["t"].tolist() == [0, 5]
    assert Dataset(tmp_path / "out").rows[0]["first_event_us"] == str(unix_us)


def test_hdf5_is_plain_to_h5py_and_holds_samples_of_any_size(tmp_path):
    samples = [random_events(count, count) for count in (0, 1, 2047, 300_000, 0, 2049)]
    write(tmp_path / "in/train/cars", {f"{i}.dat": encode_dat(events) for i, events in enumerate(samples)})
    convert(tmp_path / "in", tmp_path / "one.h5", "hdf5")
    assert [events.tobytes() for events in Dataset(tmp_path / "one.h5").load()] == [s.tobytes() for s in samples]
    with h5py.File(tmp_path / "one.h5") as file:
        assert np.array_equal(file["events"][file["offsets"][5] : file["offsets"][6]], samples[5])
        assert (file["labels"][5], file["samples/split"][5]) == (1, b"train")


def test_damaged_hdf5_never_gives_other_events(release, tmp_path):
    convert(release, tmp_path / "whole.h5", "hdf5")
    whole = (tmp_path / "whole.h5").read_bytes()
    with h5py.File(tmp_path / "whole.h5") as file:
        middle = file["events"].id.get_chunk_info(0).byte_offset + 500
    write(tmp_path, {"cut.h5": whole[:-100], "flipped.h5": whole[:middle] + b"\xaa\x55" + whole[middle + 2 :]})
    with h5py.File(shutil.copy(tmp_path / "whole.h5", tmp_path / "absurd.h5"), "r+") as file:
        file["offsets"][-1] = 2**60
    for name in ("cut.h5", "flipped.h5", "absurd.h5"):
        with pytest.raises(DatasetError, match=f"{name} is damaged"):
            Dataset(tmp_path / name, None).load()


def test_text_is_what_the_public_loaders_expect(release, tmp_path):
    convert(release, tmp_path / "a", "text")
    convert(release, tmp_path / "b", "text", time_unit="us", loader="aegnn")
    assert [len(list((tmp_path / "a" / name).iterdir())) for name in ("train", "val", "test")] == [16, 4, 8]
    assert [len(list((tmp_path / "b" / name).iterdir())) for name in ("training", "validation", "test")] == [16, 4, 8]
    events = Dataset(release, "test")[-1][0]
    for name, per_second in (("a", 1e6), ("b", 1)):
        table = np.loadtxt(tmp_path / name / "test/sequence_27/events.txt")
        assert np.array_equal(table.T, [events["x"], events["y"], events["t"] / per_second, events["p"]])
        assert (tmp_path / name / "test/sequence_27/is_car.txt").read_text() == "1"
    shutil.move(shutil.make_archive(tmp_path / "download", "zip", tmp_path / "a"), tmp_path / "a")
    assert len(Dataset(tmp_path / "a", None)) == 28
    assert len(Dataset(tmp_path / "a/test", "test")) == 8
    assert not set(Dataset(tmp_path / "a").groups) & set(Dataset(tmp_path / "a", "validation").groups)


@given(event_arrays, st.sampled_from(["s", "us"]))
def test_text_loses_nothing(events, unit):
    assert decode_text(encode_text(events, unit), unit, "events.txt").tobytes() == events.tobytes()


@pytest.mark.parametrize(
    "text",
    [
        "1 2 0.000005 0\n3 4 0.1 1\n",
        "\ufeff1,2,5,-1\r\n\r\n3,\t4,100000,+1",
        "3 4 100000 1\n1 2 5 0\n",
        "1.000000000000000000e+00 2.0 5.000000000000000409e-06 0e0\n3. 4 1.000000000000000056E-01 1\n",
        "1 2 5 0\n-7 4 6 1\n3 4 100000 1\n5 6",
    ],
)
def test_text_as_other_programs_write_it(text):
    assert decode_text(text.encode(), None, "f").tolist() == [(5, 1, 2, 0), (100_000, 3, 4, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x y t p\n1 2 3 1\n", "line 1"),
        ("1 2 3 1\n1 2 3\n1 2 3 1\n", "line 2"),
        ("1 2 3 1 0\n", "line 1"),
        ("1 2 3 1\n1 2 N/A 1\n", "line 2"),
        ("0.5 2 3 1\n", "columns must be x y t p"),
        ("1 2 1 300\n", "columns must be x y t p"),
    ],
)
def test_wrong_text_is_named(text, message):
    with pytest.raises(FormatError, match=message):
        decode_text(text.encode(), None, "f")


@given(st.text("0123456789 \n.e-+,", max_size=60))
def test_text_agrees_with_python_or_refuses(tail):
    try:
        events = decode_text(f"0 0 0 0\n{tail}\n".encode(), "us", "f")
    except NcarsError:
        return
    rows = [list(map(float, line.replace(",", " ").split())) for line in tail.split("\n")]
    assert set(events.tolist()) <= {(0, 0, 0, 0), *((round(r[2]), r[0], r[1], r[3] > 0) for r in rows if r)}


@pytest.mark.parametrize(("label", "message"), [({}, "has no is_car.txt"), ({"is_car.txt": "2"}, "from 0 to 1")])
def test_a_wrong_text_label_is_named(tmp_path, label, message):
    write(tmp_path / "train/sequence_0", {"events.txt": "", "is_car.txt": "1.0\n"})
    assert Dataset(tmp_path).labels.tolist() == [1]
    write(tmp_path / "train/sequence_1", {"events.txt": ""} | label)
    with pytest.raises(DatasetError, match=message):
        Dataset(tmp_path)


@given(st.text("=+-@'\t \",;1.aé", max_size=6))
def test_cells_stay_text_in_a_spreadsheet_and_come_back(cell):
    rows = [{"path": "p", "note": cell, "group": "1"}]
    data = encode_table(rows)
    shown = list(csv.reader(io.StringIO(data.decode())))[1][1]
    assert not shown.lstrip().startswith(tuple("=+-@")) or float(shown) <= 0
    assert decode_rows(data, "f")[0]["note"].strip() == cell.strip()


def mirror(events):
    events["x"] = 119 - events["x"]
    return events


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*multi-threaded")
@pytest.mark.parametrize("format", ["ncars", "hdf5", "text", "zip"])
def test_workers_read_what_the_parent_reads(release, tmp_path, format):
    from torch.utils.data import DataLoader

    if format == "zip":
        path = shutil.make_archive(tmp_path / "out", "zip", release)
    else:
        path = convert(release, tmp_path / "out", format).path
    expected = [(mirror(events).tobytes(), label) for events, label in Dataset(path, None)]
    dataset = Dataset(path, None, transform=mirror)
    dataset[0]  # opens the file before the fork
    forked = [item for batch in DataLoader(dataset, 4, num_workers=2, collate_fn=list) for item in batch]
    spawned = pickle.loads(pickle.dumps(dataset))
    for items in (forked, spawned):
        assert [(events.tobytes(), label) for events, label in items] == expected


def test_real_samples_take_half_the_room_in_hdf5_and_survive_text(real_data, tmp_path):
    source = real_data / "ncars_subset/n-cars_test"
    convert(source, tmp_path / "cars.h5", "hdf5")
    convert(tmp_path / "cars.h5", tmp_path / "text", "text")
    assert (tmp_path / "cars.h5").stat().st_size < sum(path.stat().st_size for path in source.rglob("*.dat")) / 2
    assert contents(tmp_path / "text") == contents(source)


def test_seconds_have_six_decimals():
    events = make_events([-5, 0, 1_500_000], [0, 10, 119], [7, 0, 99], [1, 0, 1])
    assert encode_text(events, "s") == b"0 7 -0.000005 1\n10 0 0.000000 0\n119 99 1.500000 1\n"
