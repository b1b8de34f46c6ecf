import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ncars_tools import open_events, read_events
from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate
from ncars_tools.formats.boxes import read_boxes
from ncars_tools.formats.dat import encode_dat
from tests.formats.writers import write_es, write_mat, write_val


@pytest.mark.parametrize(
    ("name", "count", "sensor_wh"),
    [
        ("sample_ncars.dat", 2009, (78, 42)),
        ("sample_nmnist.bin", 4325, (34, 34)),
        ("dvxplorer.aedat4", 111_954, (320, 240)),
        ("davis.aedat4", 117_667, (346, 260)),
        ("dvs.es", 473_225, (320, 240)),
        ("evt2_sample.raw", 539_481, (640, 480)),
        ("evt3_sample.raw", 219_596, (1280, 720)),
        ("evt3_sample.npy", 219_596, (1280, 720)),
        ("poker/cl_60.aedat", 3136, (128, 128)),
        ("poker/cl_60_td.dat", 3136, (304, 240)),
    ],
)
def test_counts(real_data, name, count, sensor_wh):
    file = open_events(real_data / "formats" / name)
    assert (len(file.read()), file.sensor_wh, file.dropped) == (count, sensor_wh, {})


def test_a_generic_stream_is_refused(real_data):
    with pytest.raises(FormatError, match="no camera events"):
        open_events(real_data / "formats/generic.es")


def test_evt3_equals_its_reference_but_for_that_decoders_false_overflows(real_data):
    ours, theirs = (read_events(real_data / f"formats/evt3_sample.{suffix}") for suffix in ("raw", "npy"))
    # The reference gains 4096 us whenever a TIME_LOW word steps back, which happens 11 times. The file's own
    # TIME_HIGH words run from 2861 to 2863, so it cannot last the reference's 54 ms.
    gained = np.r_[0, (np.diff(theirs["t"]) > 4096).cumsum()]
    for field in "xyp":
        assert_array_equal(ours[field], theirs[field])
    later_us = ours["t"] - (theirs["t"] - 4096 * gained)
    assert (later_us.min(), later_us.max()) == (0, 11)  # we hold the clock still during such a step back
    assert (gained[-1], ours["t"][0] >> 12, ours["t"][-1] >> 12) == (11, 2861, 2863)


def test_poker_is_the_same_as_aedat_and_as_dat(real_data):
    aedat, dat = (read_events(real_data / "formats/poker" / name) for name in ("cl_60.aedat", "cl_60_td.dat"))
    aedat["t"] -= aedat["t"][0]
    aedat["x"], aedat["y"] = 127 - aedat["x"], 127 - aedat["y"]  # the DAT file holds the addresses as they were stored
    assert_array_equal(aedat, dat)


def test_an_ncars_sample_is_written_back_byte_for_byte(real_data):
    path = real_data / "formats/sample_ncars.dat"
    assert encode_dat(read_events(path)) == path.read_bytes()


def test_davis_frames(real_data):
    file = open_events(real_data / "formats/davis.aedat4")
    times, images = zip(*file.frames(), strict=True)
    assert times == (1633953690978904, 1633953691018904, 1633953691058904)
    assert {image.shape for image in images} == {(260, 346)}


@pytest.mark.parametrize(("name", "write"), [("a.es", write_es), ("a.mat", write_mat), ("a.val", write_val)])
def test_passing_car_in_other_formats(real_data, tmp_path, name, write):
    pair = open_events(real_data / "atis/passing_car_td.dat")
    events, crossings = pair.read(), concatenate(pair.crossings())
    other = open_events(write(tmp_path / name, events, crossings))
    assert (len(events), len(crossings), other.sensor_wh) == (242_040, 442_382, (304, 240))
    assert other.read().tobytes() == events.tobytes()
    assert concatenate(other.crossings()).tobytes() == crossings.tobytes()


def test_kitti_boxes(real_data):
    boxes = read_boxes(real_data / "atis/street_a_truth.csv")
    assert (len(boxes), boxes[0]["t_us"], boxes[0]["name"]) == (392, 200_000, "car")
    assert boxes[0]["xyxy"].tolist() == [198.1, 113.9, 246.3, 153.2]
