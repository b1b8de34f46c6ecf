"""Every reader against a file written from the format's specification."""

import re
from contextlib import suppress
from functools import partial

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ncars_tools import open_events, read_events
from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate, make_events
from ncars_tools.formats.dat import dat_writer, encode_dat
from ncars_tools.formats.ecf import decode_chunks
from ncars_tools.streams.opening import decode_events
from ncars_tools.streams.source import CHUNK
from tests.formats import writers
from tests.formats.writers import random_events

ATIS_WRITERS = {
    "v0_td.dat": partial(writers.write_dat, version=0),
    "v1_td.dat": partial(writers.write_dat, version=1),
    "v2_td.dat": writers.write_dat,
    "atis.es": writers.write_es,
    "v1.val": writers.write_val,
    "v2.val": partial(writers.write_val, version=2),
    "v5.mat": writers.write_mat,
    "v73.mat": writers.write_mat_73,
}
WRITERS = {
    **ATIS_WRITERS,
    "digit.bin": writers.write_nmnist,
    "dvs.aedat": writers.write_aedat2,
    "davis.aedat": partial(writers.write_aedat2, chip="Davis346B"),
    "v3.aedat": writers.write_aedat3,
    "evt2.raw": writers.write_evt,
    "evt3.raw": partial(writers.write_evt, version="3.0"),
    "evt21.raw": partial(writers.write_evt, version="2.1"),
    "legacy.raw": partial(writers.write_evt, version="2.1", lines="% endianness legacy\n% geometry 304x240\n"),
    "lz4.aedat4": writers.write_aedat4,
    "zstd.aedat4": partial(writers.write_aedat4, compression=3),
    "ecf.hdf5": partial(writers.write_metavision_hdf5, chunk_events=4),
    "ddd.hdf5": writers.write_ddd,
    "named.npz": writers.write_npz,
    "titled.csv": writers.write_text,
    "dvs640.aedat": partial(writers.write_aedat2, chip="DVS640"),
    "dsec.h5": writers.write_dsec,
    "fields.npy": writers.write_npy,
}
OUR_PARSERS = [name for name in WRITERS if name.endswith((".dat", ".es", ".val", ".bin", ".aedat", ".raw"))]


def event_arrays(longest_step_us=4000, largest=127):
    pixels = st.integers(0, largest)
    rows = st.lists(st.tuples(st.integers(0, longest_step_us), pixels, pixels, st.integers(0, 1)), max_size=15)
    columns = rows.map(lambda rows: np.array(rows, np.int64).reshape(-1, 4).T)
    return columns.map(lambda columns: make_events(columns[0].cumsum(), *columns[1:]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@pytest.mark.parametrize("name", WRITERS)
@given(events=event_arrays())
def test_what_was_written_is_read(folder, name, events):
    file = open_events(WRITERS[name](folder / name, events))
    assert_array_equal(file.read(), events)
    assert not file.dropped


@pytest.mark.parametrize("name", ATIS_WRITERS)
def test_an_atis_recording_is_the_same_in_every_format(tmp_path, name):
    events, crossings = random_events(3000, 1, step_us=400), random_events(5000, 2, step_us=300)
    file = open_events(ATIS_WRITERS[name](tmp_path / name, events, crossings))
    assert_array_equal(concatenate(file.events()), events)
    assert_array_equal(concatenate(file.crossings()), crossings)
    assert (file.sensor_wh, file.progress, file.dropped) == ((304, 240), 1, {})


@pytest.mark.parametrize("name", ["v2_td.dat", "atis.es", "v1.val", "dvs.aedat", "v3.aedat", "dsec.h5", "fields.npy"])
def test_a_file_of_several_chunks(tmp_path, name):
    events = random_events(CHUNK + 9000, size_wh=(128, 128))
    file = open_events(WRITERS[name](tmp_path / name, events))
    assert [len(chunk) for chunk in file.events()] == [CHUNK, 9000]
    assert file.read().tobytes() == events.tobytes()


@pytest.mark.parametrize("name", OUR_PARSERS)
def test_a_last_record_cut_short_is_counted(tmp_path, name):
    events = random_events(300, size_wh=(128, 128))
    path = WRITERS[name](tmp_path / name, events)
    path.write_bytes(path.read_bytes()[: -9 if name == "davis.aedat" else -1])
    file = open_events(path)
    assert_array_equal(file.read(), events[:-1])
    assert file.dropped == {"cut short": 1}


@pytest.mark.parametrize("name", ["v5.mat", "v73.mat", "dsec.h5", "fields.npy", "named.npz"])
def test_a_container_cut_short_is_refused(tmp_path, name):
    path = WRITERS[name](tmp_path / name, random_events(3000))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(FormatError, match="cut short"):
        read_events(path)


@pytest.mark.parametrize("name", [*ATIS_WRITERS, "dsec.h5", "fields.npy", "evt2.raw", "evt3.raw"])
def test_a_stray_coordinate_is_counted(tmp_path, name):
    events = random_events(3000)
    damaged = events.copy()
    damaged["x"][100] = 500
    file = open_events(WRITERS[name](tmp_path / name, damaged))
    assert_array_equal(file.read(), np.delete(events, 100))
    assert (file.dropped, file.sensor_wh) == ({"outside the sensor": 1}, (304, 240))


@pytest.mark.parametrize("name", [*OUR_PARSERS, "lz4.aedat4", "named.npz", "titled.csv"])
@given(damage=st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=8))
def test_a_damaged_file_is_refused_or_comes_out_clean(folder, name, damage):
    path = WRITERS[name](folder / f"damaged_{name}", random_events(60, size_wh=(128, 128)))
    data = bytearray(path.read_bytes())
    for place, value in damage:
        data[int(place * len(data))] = value
    path.write_bytes(data)
    with suppress(FormatError):
        file = open_events(path)
        events = file.read()
        assert (np.diff(events["t"]) >= 0).all()
        for axis, side in zip("xy", file.sensor_wh, strict=True):
            assert ((events[axis] >= 0) & (events[axis] < side)).all()


def test_event_stream_by_hand(tmp_path):
    body = "02 00 00 02 30 01 F0 00  16 FF 00 0C 00  FF FD  05 FC 00 00 00  FC FC FC FC FC  FB FC 00 00 00"
    (tmp_path / "a.es").write_bytes(b"Event Stream" + bytes.fromhex(body))
    file = open_events(tmp_path / "a.es")
    assert file.read().tolist() == [(5, 255, 239 - 12, 1)]
    assert concatenate(file.crossings()).tolist() == [(258, 252, 239, 0), (320, 252, 239, 1)]


def test_nmnist_overflow_marker():
    data = bytes([1, 2, 0x80, 0, 5, 0, 240, 0, 0, 0, 3, 4, 0, 0, 1])
    assert decode_events(data, "in/a zip.bin").tolist() == [(5, 1, 2, 1), (8193, 3, 4, 0)]


@pytest.mark.parametrize(("name", "start_us"), [("dvs.aedat", 2**32 - 5000), ("v3.aedat", 2**31 - 5000)])
def test_aedat_clocks_carry_over(tmp_path, name, start_us):
    events = random_events(1000, size_wh=(128, 128), start_us=start_us)
    assert_array_equal(read_events(WRITERS[name](tmp_path / name, events)), events)


@pytest.mark.parametrize("options", [{"origin": 0}, {"polarities": (-1, 1)}, {"polarities": (1, 2)}])
def test_matlab_conventions(tmp_path, options):
    events = random_events(3000)
    assert_array_equal(read_events(writers.write_mat(tmp_path / "a.mat", events, **options)), events)


@pytest.mark.parametrize("order", ["xytp", "txyp", "xypt"])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_four_plain_columns(tmp_path, order, unit):
    events = random_events(500, start_us=1_500_000_000_000_000)
    columns = {"t": events["t"] * unit, "x": events["x"], "y": events["y"], "p": events["p"] * 2 - 1}
    array = np.stack([columns[field] for field in order], axis=1)
    np.save(tmp_path / "a.npy", array)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["davis/left/events"] = array
    assert_array_equal(read_events(tmp_path / "a.npy"), events)
    assert_array_equal(read_events(tmp_path / "a.hdf5"), events)


def test_hdf5_that_claims_an_absurd_length(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for field in "txyp":
            file.create_dataset(field, (10**14,), "i8", chunks=(100,))[:100] = 1
    with pytest.raises(FormatError, match="far more than it can hold"):
        read_events(tmp_path / "a.h5")


def test_a_pickle_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"t": 1}]))
    with pytest.raises(FormatError, match="not a plain NumPy array"):
        read_events(tmp_path / "a.npy")


@given(events=event_arrays(longest_step_us=600_000_000, largest=2**14 - 1))
def test_dat_round_trip_over_hours_and_all_coordinates(events):
    assert_array_equal(decode_events(encode_dat(events), "made.dat"), events)


def test_dat_bytes_by_hand():
    data = encode_dat(make_events([7], [25], [8], [1]))
    assert (len(data), data[91:]) == (101, bytes.fromhex("0008 07000000 19000210"))
    with pytest.raises(FormatError, match="x and y from 0"):
        encode_dat(make_events([7], [-1], [8], [1]))


def test_faery_reads_what_we_write(tmp_path):
    faery = pytest.importorskip("faery")
    events = random_events(5000)
    with dat_writer(tmp_path / "a_td.dat", (304, 240)) as write:
        write(events[:1000])
        write(events[1000:])
    theirs = np.concatenate(list(faery.events_stream_from_file(tmp_path / "a_td.dat")))
    assert_array_equal(make_events(theirs["t"], theirs["x"], theirs["y"], theirs["on"]), events)


@pytest.mark.parametrize("name", ["evt2.raw", "evt21.raw", "evt3.raw", "named.npz", "titled.csv"])
def test_dense_rows_over_several_chunks(tmp_path, name):
    events = writers.bursts(CHUNK + 9000)
    assert read_events(WRITERS[name](tmp_path / name, events)).tobytes() == events.tobytes()


@pytest.mark.parametrize("coding", [0, 1, 2])
def test_ecf_with_long_runs(tmp_path, coding):
    events = concatenate(
        [make_events([5] * 300, np.arange(300), [7] * 300, [1] * 300), writers.bursts(5000, start_us=9)]
    )
    assert_array_equal(read_events(writers.write_metavision_hdf5(tmp_path / "a.h5", events, codings=[coding])), events)


@given(coding=st.integers(0, 2), length=st.integers(4, 300), damage=st.binary(max_size=30))
def test_a_damaged_ecf_chunk_is_refused_or_has_its_count(coding, length, damage):
    with suppress(ValueError):
        assert len(decode_chunks([writers.ecf_chunk(writers.bursts(200), coding)[:length] + damage]).t) == 200


@pytest.mark.parametrize(("name", "wrap_us"), [("evt3.raw", 2**24), ("evt2.raw", 2**34)])
def test_raw_clocks_wrap(tmp_path, name, wrap_us):
    events = random_events(3000, start_us=wrap_us - 20_000)
    assert_array_equal(read_events(WRITERS[name](tmp_path / name, events)), events)


@pytest.mark.parametrize("wrong", [5, 3000])
def test_a_corrupt_time_word_of_evt3_is_no_wrap(tmp_path, wrong):
    events = random_events(3000, start_us=100 << 12)
    words = writers.evt3_words(events)
    words = np.insert(
        words, len(words) // 2, [8 << 12 | wrong, words[: len(words) // 2][words[: len(words) // 2] >> 12 == 8][-1]]
    )
    (tmp_path / "a.raw").write_bytes(b"% evt 3.0\n% end\n" + words.tobytes())
    found = read_events(tmp_path / "a.raw")
    assert len(found) >= 2999
    assert found[-1000:].tolist() == events[-1000:].tolist()


def test_aedat4_keeps_what_is_whole(tmp_path):
    events = random_events(1000)
    path = writers.write_aedat4(tmp_path / "a.aedat4", events)
    data = bytearray(path.read_bytes()[:-20])
    second_packet = [match.start() for match in re.finditer(rb"\x04\x22\x4d\x18", data)][2]  # LZ4's signature
    data[second_packet] = 0
    path.write_bytes(data)
    file = open_events(path)
    assert_array_equal(file.read(), concatenate([events[:100], events[200:900]]))
    assert (file.dropped, file.has_gray) == ({"cut short": 1, "damaged packet": 1}, False)


@pytest.mark.parametrize(("chip", "size_wh"), [("DVS128", (128, 128)), ("DVS640", (640, 480)), ("Davis", (346, 260))])
def test_aedat2_that_names_no_chip(tmp_path, chip, size_wh):
    events = random_events(2000, size_wh=size_wh)
    file = open_events(writers.write_aedat2(tmp_path / "a.aedat", events, chip, named=False))
    assert (file.sensor_wh, file.read().tolist()) == (size_wh, events.tolist())
