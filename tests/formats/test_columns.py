"""Events as text and as NumPy arrays, whose columns and unit of time have to be told."""

import gzip
import zipfile
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ncars_tools import Dataset, NcarsError, open_events, read_events
from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate
from ncars_tools.streams.source import CHUNK
from tests.formats.writers import random_events, write_dat

EVENTS = random_events(600, size_wh=(346, 260), start_us=100, step_us=400)


def lines(pattern, events=EVENTS):
    return "".join(
        pattern.format(i=i, t=t, s=t / 1e6, ms=t / 1e3, x=x, y=y, p=p, sign=2 * p - 1, on=bool(p)) + "\n"
        for i, (t, x, y, p) in enumerate(events.tolist())
    )


def opened(tmp_path, text, **options):
    (tmp_path / "a.csv").write_bytes(text.encode())
    return open_events(tmp_path / "a.csv", **options)


V2E = "#!events.txt\n# Format is time (float s), x, y, polarity (0=off, 1=on), signal/noise (1/0)\n# User name: a\n"
TEXTS = {
    "rpg": lines("{s:.9f} {x} {y} {p}"),
    "e2vid": "346 260\n" + lines("{s} {x} {y} {p}"),
    "v2e": V2E + lines("{s} {x} {y} {p} 1"),
    "metavision": lines("{x},{y},{p},{t}"),
    "dv": "timestamp,x,y,polarity\n" + lines("{t},{x},{y},{p}"),
    "pandas": ",x,y,ts,p\n" + lines("{i},{x},{y},{t},{on}"),
    "pandas, spaces": " y x t p\n" + lines("{i} {y} {x} {t} {p}"),
    "pandas, no names": ",0,1,2,3\n" + lines("{i},{x}.0,{y}.0,{t}.0,{sign}.0"),
    "savetxt": "# y x t p\n" + lines("{y:.18e},{x:.18e},{s:.18e},{sign:.18e}"),
    "aligned": lines("{t:9d} {x:4d}\t{y:4d} {sign:+d} "),
    "excel": "\ufeffsep=;\r\nDrive 7;;;\r\nTime (ms);X;Y;Polarity\r\n"
    + lines("{ms};{x};{y};{p}\r").replace(".", ",")
    + ";;;\r\n",
    "quoted": '"t_ns","x","y","p","note"\n' + lines('"{t}000","{x}","{y}","{p}","a, b"'),
    "thousands": "t (\u00b5s)\tx\ty\tp\n" + lines("{t:,}\t{x}\t{y}\t{p}"),
    "unknown titles": "y|x|Zeit|Vorzeichen\n" + lines("{y}|{x}|{t}|{p}"),
    "old mac": lines("{t}, {x}, {y}, {p}").replace("\n", "\r").rstrip(),
    "blank lines and comments": lines("{t} {x} {y} {p}\n").replace("\n\n", "\n# paused\n", 300),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("large", [False, True])
def test_text_as_tools_and_people_write_it(tmp_path, monkeypatch, name, large):
    if large:
        monkeypatch.setattr("ncars_tools.formats.text._POLARS_FROM_BYTES", 0)
        monkeypatch.setattr("ncars_tools.formats.text._TOP_BYTES", 3000)
        monkeypatch.setattr("ncars_tools.formats.text._BLOCK_BYTES", 2000)
    file = opened(tmp_path, TEXTS[name])
    assert_array_equal(file.read(), EVENTS)
    assert (file.dropped, file.size_is_inferred) == ({}, name != "e2vid")


@pytest.mark.parametrize("order", list(permutations("txyp")))
def test_every_order_of_untitled_columns(tmp_path, order):
    np.save(tmp_path / "a.npy", np.stack([EVENTS[field] for field in order], axis=1))
    assert_array_equal(read_events(tmp_path / "a.npy"), EVENTS)


def test_zipped_text(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("drive/calib.txt", "1 2 3 4")
        archive.writestr("drive/events.txt", TEXTS["e2vid"])
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(TEXTS["e2vid"].encode()))
    for name in ("a.zip", "a.txt.gz"):
        assert_array_equal(read_events(tmp_path / name), EVENTS)
        assert (open_events(tmp_path / name).name, open_events(tmp_path / name).sensor_wh) == ("a", (346, 260))


@pytest.mark.parametrize("cut", [3, 8])
def test_an_odd_line_and_a_cut_one_cost_only_themselves(tmp_path, cut):
    rows = TEXTS["metavision"].splitlines()
    rows[300] = "12,#N/A,1,60000"
    file = opened(tmp_path, "\n".join(rows)[:-cut])
    assert_array_equal(file.read(), np.delete(EVENTS, [300, 599]))
    assert file.dropped == {"unreadable line": 1, "cut short": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Read me first.\n", "not a table of events"),
        ("t,x,y,w,h\n1,2,3,4,5\n", "holds boxes"),
        (lines("{t} {x} {y} {x}"), "a rising time, two pixels and a polarity"),
        (lines("{t} {x} {y} {y} {p}"), "more than one order"),
        ("t_us,x,y,p\n" + lines("1.63395E+15,{x},{y},{p}"), "line 2: a spreadsheet has rounded"),
        ("t,x,y,p\n" + lines("{s},{x},{y},{p}").replace(".", ","), "more cells"),
        (lines("{t} {x} {y} {p}") + "a b c d\n" * 9, "line 601: cell 1 must be a number"),
    ],
    ids=lambda value: value[:12],
)
def test_unclear_text_is_refused(tmp_path, text, cause):
    with pytest.raises(FormatError, match=cause):
        opened(tmp_path, text).read()


def test_a_title_in_another_encoding_is_not_misread(tmp_path):
    (tmp_path / "a.csv").write_bytes(TEXTS["thousands"].encode("cp1252"))
    with pytest.raises(FormatError, match="CSV UTF-8"):
        open_events(tmp_path / "a.csv")


def saved(tmp_path, events, t, p=None):
    np.savez(tmp_path / "a.npz", t=t, x=events["x"], y=events["y"], p=events["p"] if p is None else p)
    return tmp_path / "a.npz"


@pytest.mark.parametrize("start_us", [0, 1_700_000_000_000_000])
@pytest.mark.parametrize(("count", "step_us"), [(3000, 400), (200_000, 4)])
@pytest.mark.parametrize(("unit", "factor"), [("s", 1e-6), ("ms", 1e-3), ("us", 1), ("us", 1.0), ("ns", 1000)])
def test_the_unit_of_time_is_the_one_that_fits(tmp_path, start_us, count, step_us, unit, factor):
    events = random_events(count, size_wh=(346, 260), start_us=start_us, step_us=step_us)
    file = open_events(saved(tmp_path, events, events["t"] * factor))
    assert (file.time_unit, file.read().tobytes()) == (unit, events.tobytes())


def test_whole_milliseconds_of_a_busy_sensor(tmp_path):
    events = random_events(200_000, step_us=10)
    assert read_events(saved(tmp_path, events, events["t"] // 1000))["t"][-1] == events["t"][-1] // 1000 * 1000


def test_a_unit_that_the_data_cannot_settle_is_asked_for(ncars, tmp_path):
    events = random_events(200_000, size_wh=(640, 480), step_us=4000)
    path = saved(tmp_path, events, events["t"])
    assert "Say which with --time-unit" in ncars("info", path, fails=True)
    assert "(0.399 s), read as ns" in ncars("info", path, "--time-unit", "ns").replace("0.400", "0.399")
    assert_array_equal(read_events(path, time_unit="us"), events)
    with pytest.raises(NcarsError, match="states its own unit"):
        read_events(write_dat(tmp_path / "a.dat", EVENTS), time_unit="ms")


@pytest.mark.parametrize(
    ("darker", "brighter", "dtype"), [(255, 1, "u1"), (2**32 - 1, 1, "u4"), (0, 255, "u1"), (-1, 1, "f4")]
)
def test_polarities(tmp_path, darker, brighter, dtype):
    p = np.array([darker, brighter], dtype)[EVENTS["p"]]
    assert_array_equal(read_events(saved(tmp_path, EVENTS, EVENTS["t"], p)), EVENTS)


@pytest.mark.parametrize("layout", ["rows", "columns", "transposed", "fields", "unnamed"])
def test_one_long_array_in_npz(tmp_path, layout):
    events = random_events(CHUNK + 100)
    columns = np.stack([events[field] for field in "xytp"])
    arrays = {"rows": [columns.T.copy()], "columns": [columns], "transposed": [columns.T], "fields": [events]}
    np.savez(tmp_path / "a.npz", *arrays.get(layout, columns))
    assert read_events(tmp_path / "a.npz").tobytes() == events.tobytes()


def test_a_folder_of_numbered_parts(tmp_path):
    for number, part in enumerate([EVENTS[:0], *np.array_split(EVENTS, 12)]):
        np.savez(tmp_path / f"{number}.npz", x=part["x"], y=part["y"], t=part["t"] * 1000, p=part["p"])
    file = open_events(tmp_path)
    assert (file.path, file.name, len(file.files)) == (tmp_path, tmp_path.name, 13)
    assert_array_equal(concatenate(file.events()), EVENTS)
    (tmp_path / "1.npz").rename(tmp_path / "13.npz")
    with pytest.raises(FormatError, match=r"13\.npz begins before"):
        read_events(tmp_path)


def test_class_folders_share_the_unit_that_their_samples_show(ncars, tmp_path):
    samples = {f"{label}/{number}.csv": EVENTS for label in ("cars", "background") for number in range(3)}
    samples["cars/1.csv"] = EVENTS[:20]
    for name, events in samples.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(lines("{ms},{x},{y},{p}", events))
    (tmp_path / "in/cars/README.txt").write_text("Cars.")
    dataset = Dataset(tmp_path / "in", split=None)
    assert {path: events.tobytes() for path, (events, _) in zip(dataset.paths, dataset, strict=True)} == {
        name: events.tobytes() for name, events in samples.items()
    }
    ncars("convert", tmp_path / "in", tmp_path / "out.h5", "--format", "hdf5", "--time-unit", "us")
    assert max(events["t"][-1] for events, _ in Dataset(tmp_path / "out.h5", None)) == round(EVENTS["t"][-1] / 1000)


def test_a_tall_crop_is_not_taken_for_a_sensor_on_its_side(tmp_path):
    events = random_events(5000, 0, (100, 235))
    np.save(tmp_path / "a.npy", np.column_stack([events[field] for field in "xytp"]))
    assert read_events(tmp_path / "a.npy").tolist() == events.tolist()
