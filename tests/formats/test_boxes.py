import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ncars_tools.errors import FormatError
from ncars_tools.formats.boxes import BOX_DTYPE, read_boxes, write_prophesee_boxes

BOXES = np.array([(100_000, (10.5, 20, 60, 50), "car", 1, -1), (200_000, (0, 5, 9, 40), "person", 1, -1)], BOX_DTYPE)
PLAIN = "t_us,type,x0,y0,x1,y1\n100000,Car,10.5,20,60,50\n200000,Pedestrian,0,5,9,40\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "boxes.csv").write_bytes(text.encode(encoding))
    return read_boxes(tmp_path / "boxes.csv")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
        "Drive 7,,,,,\n,,,,,\n" + PLAIN.replace("\n", ",,\n") + ",,,,,\n",
        PLAIN.replace(",", "\t").upper(),
        PLAIN.replace(",", " , "),
        PLAIN.replace("Car", "0.0").replace("Pedestrian", "Pedestrian.").replace("t_us", "Time (\u00b5s)"),
        PLAIN.replace("100000", '"100,000"').replace("200000", "2.00E+05"),
        PLAIN + "300000,Car,0,5,0,40\n",
        "Time (s),Class,x,y,Width,Height\n0.2,person,0,5,9,35\n0.1,Cars,10.5,20,49.5,30\n",
        "t,label,x1,y1,x2,y2\n100000,car,10.5,20,60,50\n200000,person,0,5,9,40\n",
        "100000 0 0 10.5 20 49.5 30 1\n200000 1 0 0 5 9 35 1\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert_array_equal(read(tmp_path, text), BOXES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("frame,x,y\n1,2,3\n", "no header row"),
        (PLAIN.replace("10.5", "10,5"), "line 2: it has more cells"),
        (PLAIN.replace("10.5", "#N/A"), "line 2: x0 must be a number"),
        (PLAIN.replace("200000", "1.63395E+15"), "line 3: a spreadsheet has rounded"),
        (PLAIN.replace("200000", "200.000"), "two ways"),
        (PLAIN.replace("200000", "0.2"), "name the column t_s"),
        (PLAIN.replace("60,50", "5,5"), "ends before it begins"),
        (PLAIN.replace("Car", ""), "no class"),
    ],
)
def test_unclear_csv_is_refused(tmp_path, text, cause):
    with pytest.raises(FormatError, match=cause):
        read(tmp_path, text)


def test_utf_16_is_refused_by_name(tmp_path):
    with pytest.raises(FormatError, match="CSV UTF-8"):
        read(tmp_path, PLAIN, "utf-16")


def test_the_old_spelling(tmp_path):
    fields = [("ts", "u8"), *((name, "f4") for name in "xywh"), ("class_id", "u1"), ("confidence", "f4")]
    rows = [(200_000, 0, 5, 9, 35, 1, 1, 0), (100_000, 10.5, 20, 49.5, 30, 0, 1, 0)]
    np.save(tmp_path / "a_bbox.npy", np.array(rows, [*fields, ("track_id", "u4")]))
    assert_array_equal(read_boxes(tmp_path / "a_bbox.npy"), BOXES)
    assert read_boxes(tmp_path / "a_bbox.npy", (1280, 720))["name"].tolist() == ["person", "motorcycle"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("boxes") / "a_bbox.npy"


corners = st.tuples(st.integers(0, 99), st.integers(0, 99), st.integers(100, 304), st.integers(100, 240))
names, scores = st.sampled_from(["car", "person"]), st.floats(0, 1, width=32)


@given(rows=st.lists(st.tuples(st.integers(0, 2**50), corners, names, scores, st.integers(-1, 2**31).filter(bool))))
def test_the_new_spelling_round_trip(path, rows):
    boxes = np.array(sorted(rows), BOX_DTYPE)
    write_prophesee_boxes(path, boxes)
    assert np.load(path).dtype.itemsize == 36
    assert_array_equal(read_boxes(path, classes="gen1"), boxes)


def test_an_array_that_is_not_boxes(path):
    np.save(path, np.zeros((3, 4)))
    with pytest.raises(FormatError, match="needs the numbers"):
        read_boxes(path)
