import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncars_tools.boxes import intersections, iou
from ncars_tools.errors import FormatError
from ncars_tools.events import EventCursor, as_events, concatenate, crop, make_events, time_slice

EVENTS = make_events([0, 10, 10, 20], [4, 5, 9, 10], [2, 3, 6, 7], [1, 0, -1, 1])


def test_windows_and_boxes_are_half_open():
    assert time_slice(EVENTS, 10, 20).tolist() == [(10, 5, 3, 0), (10, 9, 6, 0)]
    assert crop(EVENTS, (5, 3, 10, 7)).tolist() == [(10, 0, 0, 0), (10, 4, 3, 0)]
    reordered = EVENTS[list("xytp")].astype([("x", "u1"), ("y", "u2"), ("t", "u4"), ("p", "?")])
    assert crop(reordered, (5, 3, 10, 7)).tolist() == [(10, 0, 0, 0), (10, 4, 3, 0)]
    assert EVENTS["x"].tolist() == [4, 5, 9, 10]


def test_any_field_order_and_width_is_taken():
    tonic_style = np.array([(4, 2, 2**40, True)], [("x", "u2"), ("y", "u1"), ("t", "u8"), ("p", "?")])
    assert as_events(tonic_style).tolist() == [(2**40, 4, 2, 1)]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 4)), "structured array"),
        (np.array([(0.5, 1, 1, 1)], [("t", "f8"), ("x", "i2"), ("y", "i2"), ("p", "i1")]), "seconds"),
        (np.array([(0, 70_000, 1, 1)], [(name, "i8") for name in "txyp"]), "pixel index"),
    ],
)
def test_other_arrays_are_refused(array, cause):
    with pytest.raises(FormatError, match=cause):
        as_events(array)


@given(*[st.lists(st.integers(0, 50)).map(sorted)] * 3)
def test_a_cursor_cuts_at_times_whatever_the_chunks(times, cuts, ends):
    events = make_events(times, np.arange(len(times)), 0, 0)
    cursor, start = EventCursor(np.split(events, cuts)), 0
    for end in [*ends, 51]:
        assert concatenate(cursor.until(end)).tolist() == [row for row in events.tolist() if start <= row[0] < end]
        start = end
    assert cursor.next_us is None


def test_box_overlaps():
    others = [(5, 0, 15, 10), (10, 0, 20, 10)]
    assert intersections((0, 0, 10, 10), others).tolist() == [[50, 0]]
    assert iou((0, 0, 10, 10), others)[0] == pytest.approx([1 / 3, 0])
    assert iou([], others).shape == (0, 2)
