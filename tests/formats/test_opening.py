"""Names, headers and folders as users have them, and the times of a video's frames."""

import ast
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ncars_tools import open_events, read_events
from ncars_tools.errors import FormatError
from ncars_tools.events import make_events
from ncars_tools.formats.timestamps import read_timestamps
from ncars_tools.parallel import ordered_map
from tests.formats.writers import NO_EVENTS, dat_bytes, random_events, write_dat

EVENTS, CROSSINGS = random_events(3000, 1, (64, 48), step_us=400), random_events(500, 2)


@pytest.mark.parametrize(("td", "aps"), [("_td.dat", "_aps.dat"), ("_TD.DAT", "_APS.DAT"), ("_cd.dat", "_em.dat")])
def test_any_name_for_the_pair_opens_it(tmp_path, td, aps):
    folder = tmp_path / "Journée 1"
    folder.mkdir()
    for ending, events in ((td, EVENTS), (aps, CROSSINGS)):
        write_dat(folder / f"Rue Émile v1.2{ending}", events)
    for litter in (".DS_Store", f"._Rue Émile v1.2{td}", "Rue Émile v1.2_bbox.npy"):
        (folder / litter).write_bytes(b"\0\5\x16\7")
    for given in (folder / f"Rue Émile v1.2{td}", folder / f"Rue Émile v1.2{aps}", folder):
        file = open_events(str(given))
        assert (file.name, len(file.files)) == ("Rue Émile v1.2", 2)
        assert_array_equal(file.read(), EVENTS)


@pytest.mark.parametrize(
    "data",
    [
        dat_bytes(EVENTS, newline="\r\n", lines=["Width 64", "Height 48"]),
        dat_bytes(EVENTS, lines=["Path C:\\Données", "end"], kind=12),
        dat_bytes(EVENTS).replace(b"% Version 2\n", b""),
        dat_bytes(EVENTS, version=1).replace(b"% Version 1\n", b""),
    ],
    ids=["crlf", "accents", "new layout, no version", "old layout, no version"],
)
def test_headers(tmp_path, data):
    (tmp_path / "a.dat").write_bytes(data)
    assert_array_equal(read_events(tmp_path / "a.dat"), EVENTS)


def test_a_file_with_no_header_may_begin_with_a_percent_sign(tmp_path):
    events = random_events(100, start_us=0x0A412025, step_us=1)
    assert_array_equal(read_events(write_dat(tmp_path / "a.dat", events, version=0)), events)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.dat", dat_bytes(EVENTS, lines=["Width 2000000000", "Height 2000000000"]), "each side must be"),
        ("a.dat", dat_bytes(EVENTS, lines=["Width -3", "Height 240"]), "each side must be"),
        ("a.dat", dat_bytes(EVENTS).replace(b"Version 2", b"Version 3"), "version 3"),
        ("a.dat", dat_bytes(EVENTS, kind=14), "not camera events"),
        ("a.dat", dat_bytes(EVENTS)[:20], "cut short inside its header"),
        ("a.dat", b"<html>Please sign in to download this file</html>", "neither a DAT header"),
        ("a.dat", b"% evt 3.0\n\1\2\3\4", "RAW file"),
        ("a_aps.dat", dat_bytes(EVENTS), "a_td.dat"),
        ("a.es", b"Event Stream\2\0\0\2\xff\xff\xff\xff", "each side must be"),
        ("a.es", b"Event Stream\2\0\0\0abc", "no camera events"),
        ("a.es", b"Event Stream\1\0\0\1abcd", "version 1"),
        ("a.raw", b"% format EVT4;height=720;width=1280\n", "EVT 4.0.*metavision_file_to_hdf5"),
        ("a.raw", b"% evt 3.0\n% geometry 99999x99999\n", "each side must be"),
        ("a.aedat", b"#!AER-DAT1.0\r\n", "AEDAT 1.0"),
        ("a.aedat4", b"#!AER-DAT4.0\r\n\xff\xff\xff\x7f", "no whole AEDAT 4 header"),
        ("a.bin", b"# Event file for linux_aAER\n", "ATIS Linux"),
        ("a.mat", b"", "not a MATLAB file"),
        ("a.evs", b"1 2 3 4", "known format.*numpy.savez"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(FormatError, match=cause) as refusal:
        read_events(tmp_path / name)
    assert name in str(refusal.value)


def test_missing_and_ambiguous(tmp_path):
    with pytest.raises(FormatError, match="no such file"):
        open_events(tmp_path / "a_td.dat")
    with pytest.raises(FormatError, match="no event file"):
        open_events(tmp_path)
    write_dat(tmp_path / "a_td.dat", EVENTS)
    write_dat(tmp_path / "b_td.dat", NO_EVENTS)
    with pytest.raises(FormatError, match="2 event files"):
        open_events(tmp_path)


def test_a_dat_file_needs_no_heavy_library(tmp_path):
    path = write_dat(tmp_path / "a_td.dat", EVENTS, CROSSINGS)
    code = (
        f"import sys, ncars_tools.cli as c; c.main(['info', {str(path)!r}], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded
    assert not {"numba", "cv2", "h5py", "scipy", "torch"} & set(loaded)


@pytest.mark.parametrize(
    "text",
    [
        "1000000\n1040000\n1080000\n",
        "1.0\r\n1.04\r\n1.08\r\n\r\n",
        "1000\n1040\n1080",
        "1.000000000000000000e+09\n1.040000000000000000e+09\n1.080000000000000000e+09\n",
        "1.00 images/frame_0.png\n1.04 images/frame_1.png\n1.08 images/frame_2.png\n",
        "# timestamp filename\n1.00 a.png\n1.04 b.png\n1.08 c.png\n",
        "0,1000000\n1,1040000\n2,1080000\n",
        "\ufeffDrive 7;\n;\nFrame;Time (s)\n5;1\n7;1,04\n9;1,08\n",
        't_us\n"1,000,000"\n"1,040,000"\n"1,080,000"\n',
        "t_s\n1\n1,04\n1,08\n",
        "# frame times for dvs-video.avi\n# frame# time(s)\n0\t  1.000000\n1\t  1.040000\n2\t  1.080000\n",
        "# exposure_start_timestamp_us, exposure_end_timestamp_us\n999000, 1001000\n1039000, 1041000\n"
        "1070000, 1090000\n",
        "0 0.999 1.001\n1 1.039 1.041\n2 1.07 1.09\n",
        "timestamps\n1000000\n1040000\n1080000\n",
        "Time (ms)\n1000\n1040\n1080\n",
        "#timestamp [ns],filename\n1000000000,a.png\n1040000000,b.png\n1080000000,c.png\n",
    ],
)
def test_timestamp_files(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_timestamps(tmp_path / "t.csv") == [1_000_000, 1_040_000, 1_080_000]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t_us\n1.63395E+15\n1.63395E+15\n", "line 2: a spreadsheet has rounded"),
        ("1.0\n1.04\n1.02\n", "line 3: the time goes back"),
        ("10 70\n50 90\n", "which number is the time"),
        ("0\n0\n0\n", "unit"),
        ("frame\n0\n1\n2\n", "which number is the time"),
        ("t_us\n0\n#REF!\n9\n", "line 3"),
        ("t_us\n0\nN/A\n9\n", "line 3"),
        ("", "no times"),
    ],
)
def test_unclear_timestamp_files_are_refused(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(FormatError, match=cause):
        read_timestamps(tmp_path / "t.csv")


def test_npy_headers_are_parsed_one_at_a_time(tmp_path, monkeypatch):
    inside, most = [], []

    def slow_parse(text, parse=ast.literal_eval):
        inside.append(text)
        time.sleep(0.01)
        most.append(len(inside))
        inside.pop()
        return parse(text)

    np.save(tmp_path / "a.npy", make_events([1], [2], [3], [1]))
    monkeypatch.setattr(ast, "literal_eval", slow_parse)
    assert [len(each) for each in ordered_map(read_events, [tmp_path / "a.npy"] * 4, jobs=4)] == [1] * 4
    assert max(most) == 1
