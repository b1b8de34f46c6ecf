import numpy as np
import pytest

from features.cnn.pictures import CHANNELS, HEIGHT, WIDTH, draw_picture
from features.learning.augmentation import Augmentation, augment
from ncars_tools.events import make_events
from tests.networks.made import scattered


def picture_of(events, frame_wh=(1, 1)):
    picture = np.zeros((HEIGHT, WIDTH, CHANNELS), np.float32)
    return draw_picture(events, frame_wh, np.eye(2, 3), picture), picture


def test_a_picture_by_hand():
    size, picture = picture_of(make_events([0, 0, 50, 99], [3, 3, 10, 63], [5, 5, 7, 47], [0, 0, 1, 1]))
    expected = np.zeros_like(picture)
    expected[5, 3, 0] = 2
    expected[7, 10, 5:7] = 0.5
    expected[47, 63, 6:8] = 0.03, 0.97
    assert size == (WIDTH, HEIGHT)
    np.testing.assert_allclose(picture**2, expected, atol=1e-4)


@pytest.mark.parametrize("x", [100, 101, 102, 103, 639])
def test_no_event_of_a_large_frame_is_stepped_over(x):
    size, picture = picture_of(make_events([0], [x], [x // 2], [1]), (640, 480))
    row, column, _ = np.unravel_index(picture.argmax(), picture.shape)
    assert size == (640, 480)
    assert (row, column) == pytest.approx((x / 20, x / 10), abs=1.5)


def test_the_default_augmentation_changes_nothing():
    events = scattered(np.random.default_rng(0), 300, (30, 20), 1000)
    np.testing.assert_array_equal(augment(events, Augmentation(), np.random.default_rng(0)), events)


def test_flips_give_exactly_the_eight_views():
    events, rng = make_events([0, 1, 10], [5, 6, 9], [2, 3, 4], [1, 1, 0]), np.random.default_rng(0)
    seen = {tuple(augment(events, Augmentation(mirror=True, reverse=True), rng).tolist()) for _ in range(100)}
    assert seen == {
        tuple(sorted(zip(t, x, [2, 3, 4], p, strict=True)))
        for t in ([0, 1, 10], [10, 9, 0])
        for x in ([5, 6, 9], [9, 8, 5])
        for p in ([1, 1, 0], [0, 0, 1])
    }


@pytest.mark.parametrize("canvas_wh", [(30, 20), (50, 1), (1, 1)])
def test_augmented_events_stay_valid(canvas_wh):
    rng, how = np.random.default_rng(0), Augmentation(True, True, 0.9, 0.9, 1.0, 1.0, 0.3, 0.2)
    for count in (0, 1, 2, *[200] * 30):
        changed = augment(scattered(rng, count, canvas_wh, 1000), how, rng)
        assert np.all(np.diff(changed["t"], prepend=0, append=1000) >= 0)
        assert np.all((changed["x"] >= 0) & (changed["y"] >= 0) & np.isin(changed["p"], (0, 1)))
        assert canvas_wh[1] > 1 or not changed["y"].any()
