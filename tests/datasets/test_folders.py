import io
import json
import os
import zipfile

import numpy as np
import pytest

from ncars_tools import Dataset, NcarsError
from ncars_tools.datasets.writing import convert
from ncars_tools.errors import DatasetError
from ncars_tools.formats.dat import encode_dat
from tests.datasets.made import contents, random_events, release_contents, release_files, write

LITTER = {
    ".DS_Store": b"\0",
    "n-cars_train/cars/._obj_000004_td.dat": b"\0\5",
    "__MACOSX/n-cars_train/cars/obj_000004_td.dat": b"\0\5",
    "n-cars_test/cars/Thumbs.db": b"\0",
    "README.md": b"words",
}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def split_archives():
    files = release_files("{0}/{1}/{2}")
    return {f"n-cars_{s}.zip": zipped({k: v for k, v in files.items() if k.startswith(s)}) for s in ("train", "test")}


def class_files(counts, folder=""):
    return {f"{folder}{name}/{i}.dat": encode_dat(random_events(i)) for name, n in counts.items() for i in range(n)}


@pytest.mark.parametrize(
    "nesting",
    [
        "{0}/{1}/{2}",
        "n-cars_{0}/{1}/{2}",
        "n-cars_{0}/{0}/{1}/{2}",
        "a/b/n-cars_{0}/{1}/{2}",
        "{1}/{0}/{2}",
        "{0} (1)/{0}/{1}/{2}",
    ],
)
@pytest.mark.parametrize("case", [str, str.upper])
def test_every_nesting_of_the_release_reads_alike(tmp_path, nesting, case):
    root = write(tmp_path / "data", {case(name): data for name, data in release_files(nesting).items()} | LITTER)
    assert contents(root) == release_contents()
    assert Dataset(root).classes == ["background", "cars"]


def test_a_dataset_is_a_sequence_of_events_and_labels(release):
    train, test = Dataset(release), Dataset(str(release), "test")
    assert (len(train), len(test), train.preset, train.canvas_wh) == (20, 8, "ncars", (120, 100))
    assert test.labels.tolist() == [0] * 4 + [1] * 4
    assert test.paths[-1] == "n-cars_test/cars/obj_000003_td.dat"
    events, label = test[np.int64(-1)]
    assert (events.tobytes(), label) == (random_events([3, 4], 53).tobytes(), 1)
    assert [events.tobytes() for events in test.load()] == [events.tobytes() for events, _ in test]
    assert not set(train.groups) & set(test.groups)
    with pytest.raises(IndexError):
        test[8]


def test_zipped_releases_read_like_the_folder(tmp_path):
    half_unpacked = split_archives() | {k: v for k, v in release_files().items() if "train" in k}
    write(tmp_path, {"flat.zip": zipped(release_files() | LITTER), "nested.ZIP": zipped(split_archives())})
    write(tmp_path / "two", split_archives())
    write(tmp_path / "half", half_unpacked)
    write(tmp_path / "download", {"Prophesee_Dataset_n_cars.zip": zipped(split_archives())})
    write(tmp_path / "both", release_files() | split_archives() | {"load_atis_data.m.zip": b"not opened"})
    for name in ("flat.zip", "nested.ZIP", "two", "half", "download", "both"):
        assert contents(tmp_path / name) == release_contents(), name


def test_one_splits_folder_is_all_of_that_split(release, tmp_path):
    assert (len(Dataset(release / "n-cars_test", "test")), len(Dataset(release / "n-cars_test"))) == (8, 0)
    merely_named = write(tmp_path / "other" / "test", class_files({"a": 5, "b": 5}))
    assert len(Dataset(merely_named)) == 8


def test_a_folder_of_classes_gets_a_fixed_split_by_runs_of_files(tmp_path):
    root = write(tmp_path / "data", class_files({"train": 100, "bus": 50, "background": 50}, "wrapper/"))
    everything = Dataset(root, None)
    assert everything.classes == ["background", "bus", "train"]
    assert everything.groups[:6].tolist() == [0, 0, 1, 1, 2, 2]
    assert everything.paths[9:11] == ["wrapper/background/9.dat", "wrapper/background/10.dat"]
    test = Dataset(root, "test")
    assert np.bincount(test.labels).tolist() == [10, 10, 20]
    assert not set(test.groups) & set(Dataset(root).groups)
    assert test.paths == Dataset(root.rename(tmp_path / "moved"), "test").paths


def test_a_class_may_be_called_train_inside_the_splits(tmp_path):
    root = write(tmp_path, {**class_files({"train": 2, "bus": 1}, "train/"), **class_files({"train": 1}, "test/")})
    assert (Dataset(root).classes, Dataset(root, None).labels.tolist()) == (["bus", "train"], [0, 1, 1, 1])


def test_cars_are_label_one_even_alone(tmp_path):
    assert set(Dataset(write(tmp_path, class_files({"cars": 3})), None).labels) == {1}


def test_validation_serves_as_test_only_where_there_is_none(tmp_path):
    root = write(tmp_path, class_files({"a": 3, "b": 3}, "train/") | class_files({"a": 2}, "val/"))
    assert len(Dataset(root, "test")) == 2
    write(root, class_files({"b": 1}, "testing/"))
    assert [len(Dataset(root, split)) for split in ("train", "val", "validation", "test")] == [6, 2, 2, 1]


@pytest.mark.parametrize(("start", "delimiter", "end"), [("", ",", "\n"), ("\ufeff", ";", "\r\n"), ("", "\t", "\r")])
def test_groups_come_from_the_manifest_however_a_spreadsheet_saved_it(release, start, delimiter, end):
    lines = [("path", "group"), *((name, f'"{name[-12]}, drive"') for name in release_files() if "train" in name)]
    write(release, {"samples.csv": start + end.join(map(delimiter.join, lines)) + end})
    assert len(set(Dataset(release).groups)) == 1
    assert len(set(Dataset(release, "test").groups)) == 8


@pytest.mark.parametrize(
    "top",
    [
        "Path,Group,Track,My note",
        " path , group ,track,My note",
        "sep=,\npath,group,track,My note",
        "Samples,,\n\nPATH,GROUP,TRACK,My note",
    ],
)
def test_the_manifests_titles_are_found_as_people_leave_them(release, top):
    write(
        release,
        {"samples.csv": "\n".join([top, *(f"{name},one,7.0,fine" for name in release_files()), "", "28 samples"])},
    )
    assert {(row["group"], row["track"], row["My note"]) for row in Dataset(release, None).rows} == {
        ("one", "7", "fine")
    }


def test_a_manifest_that_cannot_serve_is_never_passed_over_in_silence(release, tmp_path, caplog):
    ours = convert(release, tmp_path / "ours", "ncars").path
    Dataset(write(release, {"samples.csv": "file,block\n"}))
    assert "has no columns path and group" in caplog.text
    for text, message in [
        (b"file,block\n", "no row with the titles path, group"),
        (b"path,label,group\na.dat,cars,\n", "line 2: a.dat has no group"),
        ("path,group\nAnhänger/1.dat,1\n".encode("cp1252"), "not UTF-8"),
    ]:
        with pytest.raises(NcarsError, match=message):
            Dataset(write(ours, {"samples.csv": text}))


@pytest.mark.parametrize(
    ("classes", "window_us", "preset"),
    [
        (["background", "Cars"], 100_000, "ncars"),
        (["background", "cars"], 300_000, None),
        (["left", "right"], 100_000, None),
    ],
)
def test_only_cars_in_the_usual_window_have_the_ncars_preset(tmp_path, classes, window_us, preset):
    stored = {"made_by": "ncars-tools", "version": 1, "classes": classes, "preset": "ncars", "canvas_wh": None}
    stored |= {"protocol": {"window_us": window_us}, "time_unit": None}
    files = class_files(dict.fromkeys(classes, 1), "n-cars_train/") | {"dataset.json": json.dumps(stored)}
    dataset = Dataset(write(tmp_path / "data", files))
    assert (dataset.preset, dataset.classes) == (preset, classes)
    convert(tmp_path / "data", tmp_path / "text", "text")
    assert sorted(path.read_text() for path in tmp_path.rglob("is_car.txt")) == ["0", "1"]


def test_an_archive_that_would_fill_the_memory_is_refused_unopened(tmp_path, monkeypatch):
    monkeypatch.setattr("ncars_tools.datasets.tree._ANY_ARCHIVE_MAY_HOLD_BYTES", 100_000)
    write(tmp_path, {"d.zip": zipped({"n-cars_train.zip": zipped({"train/cars/1.dat": bytes(2_000_000)})})})
    with pytest.raises(DatasetError, match="claims 2,000,000 bytes, over 100 times"):
        Dataset(tmp_path / "d.zip")


def test_a_recording_among_the_samples_is_refused_unread(release):
    os.truncate(release / "n-cars_test/cars/obj_000000_td.dat", 1_500_000_000)
    with pytest.raises(DatasetError, match=r"obj_000000_td\.dat has 1,500,000,000 bytes"):
        Dataset(release, "test").load()


def test_stray_and_missing_files_are_counted(release, caplog):
    write(release, {"drive_td.dat": b"", "n-cars_train/x.dat": b"", "samples.csv": "path,group\ngone.dat,1\n"})
    assert contents(release) == release_contents()
    assert "left out 2 files" in caplog.text
    assert "lacks 1 files" in caplog.text


def test_links_are_followed_but_not_in_circles(release, tmp_path):
    root = tmp_path / "linked"
    root.mkdir()
    for split in ("train", "test"):
        (root / split).symlink_to(release / f"n-cars_{split}")
    (release / "n-cars_test" / "loop").symlink_to(root)
    assert contents(root) == release_contents()


def test_an_empty_or_cut_sample_still_reads(release, caplog):
    events = random_events(0)
    write(release / "n-cars_test/cars", {"obj_000002_td.dat": encode_dat(events[:0])})
    write(release / "n-cars_test/cars", {"obj_000003_td.dat": encode_dat(events)[:-3]})
    empty, cut = Dataset(release, "test").load()[-2:]
    assert (len(empty), cut.tobytes()) == (0, events[:-1].tobytes())
    assert "obj_000003_td.dat" in caplog.text


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ({}, "absent", "does not exist"),
        ({"d/notes.txt": "x"}, "d", "holds no event files"),
        ({"d/a_td.dat": "x"}, "d", "no folders of classes"),
        ({"a_td.dat": "x"}, "a_td.dat", "single file"),
        ({"d.zip": "x"}, "d.zip", "cannot be unzipped"),
        ({"d.h5": "x"}, "d.h5", "damaged"),
        ({"d/shd/shd_train.h5": "x"}, "d", "dataset inside it"),
        ({"d/project.sqlite": "x"}, "d", "ncars export"),
        ({"d/a/1.dat": "", "d/dataset.json": '{"made_by": "ncars-tools", "version": 2}'}, "d", "newer"),
        ({"d/a/1.dat": "", "d/dataset.json": '{"made_by": "ncars-tools"}'}, "d", "damaged"),
        ({"d/a/1.dat": "", "d/samples.csv": "path,group".encode("utf-16")}, "d", "UTF-8"),
    ],
)
def test_what_is_no_dataset_gets_a_message(tmp_path, files, given, message):
    with pytest.raises(DatasetError, match=message):
        Dataset(write(tmp_path, files) / given)


@pytest.mark.parametrize(("split", "message"), [("validation", "no validation split"), ("dev", "Choose from")])
def test_a_split_that_is_not_there_gets_a_message(release, split, message):
    with pytest.raises(DatasetError, match=message):
        Dataset(release, split)


def test_a_damaged_archive_reads_right_or_gets_a_message(tmp_path):
    whole, rng = zipped(release_files()), np.random.default_rng(0)
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole) * 3 // 4, len(whole))] = rng.integers(256)
        write(tmp_path, {"d.zip": bytes(damaged)})
        try:
            found = contents(tmp_path / "d.zip")
        except NcarsError:
            continue
        assert set(found) <= set(release_contents())


def test_the_real_release(real_data):
    train, test = (Dataset(real_data / "ncars_subset", split) for split in ("train", "test"))
    assert (np.bincount(train.labels).tolist(), np.bincount(test.labels).tolist()) == ([468, 497], [264, 275])
    assert train.preset == "ncars"
    assert len(set(train.groups)) == 50
