import hashlib
import itertools
import signal

import h5py
import pytest

from ncars_tools.datasets.output import staged_output
from ncars_tools.datasets.writing import convert
from ncars_tools.errors import DatasetError
from ncars_tools.formats.dat import encode_dat
from tests.datasets.faults import in_child, room_for, signal_at
from tests.datasets.made import files_of, random_events, write

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")

OUTPUTS = [("out", "ncars"), ("out", "text"), ("out", "hdf5"), ("out.h5", "hdf5")]


@pytest.mark.parametrize(("name", "format"), OUTPUTS)
def test_writing_again_gives_the_same_bytes_and_leaves_nothing_else(release, tmp_path, name, format):
    out = tmp_path / "place" / name
    first = files_of(convert(release, out, format).path)
    assert files_of(convert(release, out, format).path) == first
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(("name", "format"), OUTPUTS)
def test_other_contents_replace_a_dataset_only_on_request(ncars, release, tmp_path, name, format):
    out = tmp_path / "place" / name
    before = files_of(convert(release, out, format).path)
    (release / "n-cars_test/cars/obj_000000_td.dat").unlink()
    assert "(1 removed). Name a new place" in ncars("convert", release, out, "--format", format, fails=True)
    assert files_of(out) == before
    assert "27 samples" in ncars("convert", release, out, "--format", format, "--replace")


def test_checksums_cover_every_file(release, tmp_path):
    files = files_of(convert(release, tmp_path / "out", "hdf5").path)
    lines = files.pop("SHA256SUMS").decode().splitlines()
    assert lines == [f"{hashlib.sha256(files[name]).hexdigest()}  {name}" for name in sorted(files)]


@pytest.mark.parametrize("name", ["notes.txt", "n-cars_test/cars/mine.dat", ".git/HEAD", "samples.csv"])
def test_a_users_file_inside_an_earlier_dataset_is_kept(release, tmp_path, name):
    out = write(convert(release, tmp_path / "out", "ncars").path, {name: "mine"})
    before = files_of(out)
    with pytest.raises(DatasetError, match=f"{name} was (added|changed)"):
        convert(release, out, "ncars")
    assert files_of(out) == before


def test_a_file_that_arrives_during_the_writing_is_kept(tmp_path):
    with pytest.raises(DatasetError, match="changed while"), staged_output(tmp_path / "out"):
        write(tmp_path / "out", {"late.txt": "mine"})
    assert files_of(tmp_path) == {"out/late.txt": b"mine"}


def test_what_others_wrote_is_never_replaced(release, tmp_path, monkeypatch):
    digest = hashlib.sha256(b"x").hexdigest()
    write(tmp_path, {"file": "x", "file.h5": "x", "theirs/a": "x", "theirs/SHA256SUMS": f"{digest}  a\n"})
    with h5py.File(convert(release, tmp_path / "added.h5", "hdf5").path, "r+") as file:
        file["my_features"] = [1]
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    before = files_of(tmp_path)
    for out in ("file", "file/below", "file.h5", "added.h5", "theirs", "here", release, release / "inside", tmp_path):
        with pytest.raises(DatasetError):
            convert(release, tmp_path / out, "hdf5")
    assert files_of(tmp_path) == before


def test_an_empty_folder_a_link_and_a_file_managers_litter_are_no_obstacle(release, tmp_path):
    write(tmp_path / "far", {".DS_Store": "x"})
    (tmp_path / "link").symlink_to(tmp_path / "far")
    convert(release, tmp_path / "link", "ncars")
    convert(release, tmp_path / "link", "hdf5", replace=True)
    assert set(files_of(tmp_path / "far")) == {"samples.h5", "samples.csv", "dataset.json", "SHA256SUMS"}


def test_a_second_writer_is_refused_and_harms_nothing(release, tmp_path):
    with staged_output(tmp_path / "out") as output:
        output.write("first", b"1")
        with pytest.raises(DatasetError, match="Another command"):
            convert(release, tmp_path / "out", "ncars")
    assert files_of(tmp_path / "out")["first"] == b"1"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stop_at_any_step_leaves_the_old_dataset_or_the_new(tmp_path, number):
    old, new = (write(tmp_path / name, {f"train/{name}/1.dat": encode_dat(random_events(0))}) for name in "ab")
    out = tmp_path / "place" / "out"
    new_files = files_of(convert(new, out, "ncars").path)
    for step in itertools.count():
        old_files = files_of(convert(old, out, "ncars", replace=True).path)
        assert list(out.parent.iterdir()) == [out]
        if (
            in_child(lambda: convert(new, out, "ncars", replace=True), signal_at(step, number, out.parent))
            == "finished"
        ):
            break
        if not out.exists():  # killed between two renames: even a run that fails puts the old one back
            assert number == signal.SIGKILL
            with pytest.raises(ZeroDivisionError), staged_output(out):
                raise ZeroDivisionError
        assert files_of(out) in (old_files, new_files)
    assert step > 20
    assert files_of(out) == new_files


@pytest.mark.parametrize(("name", "format"), OUTPUTS)
def test_a_full_disk_changes_nothing(release, tmp_path, name, format):
    out = tmp_path / "place" / name
    before = files_of(convert(release, out, format).path)
    largest = max(map(len, before.values()))
    for size in (0, largest // 3, largest - 1):
        assert in_child(lambda: convert(release, out, format), room_for(size)) == "refused"
        assert files_of(out) == before
        assert list(out.parent.iterdir()) == [out]
