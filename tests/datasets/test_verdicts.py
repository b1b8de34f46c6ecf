import pytest

from ncars_tools import Dataset, NcarsError
from ncars_tools.datasets.verdicts import Verdict, apply_verdicts, encode_verdicts, read_verdicts
from ncars_tools.datasets.writing import convert
from tests.datasets.made import release_files, write

CORRECTIONS = """\
Path;Verdict;Label;Reviewer
n-cars_test/background/obj_000000_td.dat;accepted;Cars;ann
n-cars_test/background/obj_000001_td.dat;Rejected;;ann
n-cars_test/cars/obj_000000_td.dat;accepted;cars;ann
n-cars_test/cars/obj_000001_td.dat;accepted;cars;ann
n-cars_test/cars/obj_000001_td.dat;accepted;background;bo
n-cars_train/cars/obj_000004_td.dat;rejected;;bo
"""


def test_verdicts_come_back_as_they_were_written(tmp_path):
    verdicts = [
        Verdict("cars", "=Zoë, B", "s01", "", "background", False, "drive", 100_000, (1, 2, 41, 32), 600, "drawn"),
        Verdict(None, "bo", path="a/b.dat"),
    ]
    write(tmp_path, {"v.csv": encode_verdicts(verdicts)})
    assert read_verdicts(tmp_path / "v.csv") == verdicts
    assert b"'=Zo" in (tmp_path / "v.csv").read_bytes()


@pytest.mark.parametrize("nesting", ["n-cars_{0}/{1}/{2}", "all/n-cars_{0}/{0}/{1}/{2}", "{1}/{0}/{2}"])
@pytest.mark.parametrize("converted", [False, True])
def test_corrections_apply_however_the_dataset_is_kept(tmp_path, nesting, converted):
    path = write(tmp_path / "data", release_files(nesting))
    test = Dataset(convert(path, tmp_path / "text", "text").path if converted else path, "test")
    found = apply_verdicts(test, write(tmp_path, {"v.csv": CORRECTIONS}) / "v.csv")
    assert found.labels.tolist() == [1, 0, 0, 0, 1, 1, 1, 1]
    assert found.kept.tolist() == [True, False, True, True, True, False, True, True]
    assert found.counts == {"confirmed": 1, "relabelled": 1, "rejected": 1, "disputed": 1}
    assert test.labels.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.dat,cars\n", "is no verdicts file"),
        ("path,verdict,label\na.dat,accepted,cars\n", "no verdict on any sample"),
        ("path,verdict,label\na.dat,maybe,cars\n", "line 2: the verdict must be"),
        ("path,verdict,label\na.dat,accepted,\n", "line 2: an accepted sample needs its label"),
        ("path,verdict,label,version\na.dat,rejected,,2\n", "newer"),
    ],
)
def test_what_cannot_be_applied_gets_a_message(release, tmp_path, text, message):
    with pytest.raises(NcarsError, match=message):
        apply_verdicts(Dataset(release), write(tmp_path, {"v.csv": text}) / "v.csv")
