import json

import pytest

from ncars_tools.datasets.changes import Change, compare_rows, diff
from ncars_tools.datasets.writing import convert
from ncars_tools.formats.dat import encode_dat
from tests.datasets.made import random_events, write


@pytest.mark.parametrize("format", ["ncars", "hdf5", "text"])
def test_a_layout_is_no_change(release, tmp_path, format):
    changes = diff(release, convert(release, tmp_path / "out", format).path)
    assert (changes.unchanged, changes.summary()) == (28, "")


def test_every_kind_of_change_is_told(ncars, release, tmp_path):
    old = convert(release, tmp_path / "old.h5", "hdf5").path
    train, test = release / "n-cars_train/cars", release / "n-cars_test/cars"
    (train / "obj_000004_td.dat").unlink()
    (train / "obj_000005_td.dat").rename(test / "obj_000005_td.dat")
    (train / "obj_000006_td.dat").rename(release / "n-cars_train/background/obj_000099_td.dat")
    write(train, {f"obj_0000{number}_td.dat": encode_dat(random_events(int(number))) for number in ("07", "50")})
    printed = ncars("diff", old, release, "--json", tmp_path / "changes.json")
    found = json.loads((tmp_path / "changes.json").read_text())
    assert found.pop("unchanged") == 24
    assert {kind: [each["path"][-9:-7] for each in found[kind]] for kind in found} == {
        "added": ["50"],
        "removed": ["04"],
        "relabelled": ["99"],
        "moved": ["05"],
        "recut": ["07"],
    }
    assert "1 moved\n  n-cars_test/cars/obj_000005_td.dat: train -> test" in printed


def test_a_reused_name_is_another_sample():
    old, new = ([{"sample_id": name, "path": "a.dat", "label": "cars", "split": "train"}] for name in ("s1", "s2"))
    changes = compare_rows(old, new)
    assert (changes.added, changes.removed) == ([Change("a.dat", now="cars")], [Change("a.dat", was="cars")])
