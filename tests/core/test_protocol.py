import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncars_tools import Protocol
from ncars_tools.errors import SettingsError
from ncars_tools.protocol import RuleError

SENSOR = (304, 240)


def fitted(box):
    try:
        return Protocol().fit(box, SENSOR)
    except RuleError as error:
        return error.rule


@pytest.mark.parametrize(
    ("box", "crop"),
    [
        ((10, 20, 70, 60), (10, 20, 70, 60)),
        ((100, 100, 220, 145), (100, 92, 220, 152)),  # side-on: grown on its short side
        ((100, 100, 226, 170), (103, 100, 223, 170)),  # a few pixels too wide: trimmed
        ((0, 200, 120, 240), (0, 180, 120, 240)),  # grown inwards at the border
        ((-20, 50, 28, 80), (0, 50, 30, 80)),
        ((100, 100, 130, 180), (95, 100, 135, 180)),
        ((0, 0, 20, 40), "too small"),
        ((0, 0, 150, 80), "too large"),
        ((0, 0, 120, 25), "wrong shape"),
        ((400, 0, 450, 50), "too small"),
    ],
)
def test_fitting_a_box(box, crop):
    assert fitted(box) == crop


@given(st.floats(-50, 330), st.floats(-50, 260), st.floats(20, 140), st.floats(20, 120))
def test_a_fitted_box_keeps_the_rules_and_fits_as_it_is(x, y, width, height):
    crop = fitted((x, y, x + width, y + height))
    if not isinstance(crop, str):
        x0, y0, x1, y1 = crop
        assert x0 >= 0 and y0 >= 0 and x1 <= 304 and y1 <= 240
        assert 30 <= x1 - x0 <= 120 and 25 <= y1 - y0 <= 100 and 0.5 <= (x1 - x0) / (y1 - y0) <= 2
        assert Protocol().fit(crop, SENSOR) == crop


def test_the_event_count_is_a_rule():
    assert [Protocol().violation(60, 40, count) for count in (499, 500)] == ["too few events", None]


def test_limits_that_cross_are_refused():
    with pytest.raises(SettingsError, match="min_width"):
        Protocol(min_width=130)
