import sqlite3
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotate.project import Project
from annotate.project.checksums import CheckedFolder
from annotate.project.database import address
from annotate.project.pieces import PIECE_US, EventPieces, FramePieces
from ncars_tools.errors import ProjectError
from ncars_tools.events import make_events, time_slice
from tests.project.drawn import drawn_frame, drawn_project

INSTANTS = st.integers(-PIECE_US, 3 * PIECE_US) | st.integers(-3, 6).map(lambda n: n * PIECE_US // 2)


@given(st.lists(INSTANTS).map(sorted), INSTANTS, INSTANTS, st.sampled_from([0, 10**15]))
def test_any_window_comes_back_from_the_pieces(tmp_path_factory, times, start_us, end_us, clock_us):
    rng = np.random.default_rng(len(times))
    events = make_events(
        np.add(times, clock_us, dtype=int, casting="unsafe"), *rng.integers(0, (8192, 8192, 2), (len(times), 3)).T
    )
    pieces = EventPieces(CheckedFolder(tmp_path_factory.mktemp("pieces")))
    for number in np.unique(events["t"] // PIECE_US).tolist():
        pieces.write(number, np.array_split(time_slice(events, number * PIECE_US, (number + 1) * PIECE_US), 2))
    start_us, end_us = start_us + clock_us, end_us + clock_us
    assert pieces.events(start_us, end_us).tolist() == [row for row in events.tolist() if start_us <= row[0] < end_us]


def test_an_unchanged_frame_takes_no_room(tmp_path):
    first = drawn_frame(0)
    pieces = FramePieces(CheckedFolder(tmp_path), (304, 240))
    pieces.write(0, [first, replace(first, t_us=100_000, changed=False), drawn_frame(200_000)])
    assert (tmp_path / "000000.h5").read_bytes().count(first.jpeg) == 1
    assert pieces.nearest(140_000).jpeg == first.jpeg != pieces.nearest(160_000).jpeg
    assert pieces.nearest(260_000) is None


def test_a_lost_piece_is_not_taken_for_silence(tmp_path):
    project = drawn_project(tmp_path, ["north"])
    (tmp_path / "events/north/000001.h5").unlink()
    with pytest.raises(ProjectError, match=r"000001\.h5 is missing"):
        project.sample_events(project.samples()[-1])


def test_what_is_no_project_or_a_newer_one_is_refused(tmp_path):
    with pytest.raises(ProjectError, match="is not a project"):
        Project(tmp_path)
    Project.open_or_create(tmp_path / "newer").db.execute("PRAGMA user_version = 3")
    with pytest.raises(ProjectError, match="newer ncars-tools"):
        Project(tmp_path / "newer")
    (tmp_path / "project.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(ProjectError, match="is damaged"):
        Project(tmp_path)


def test_a_windows_share_is_no_host_to_sqlite():
    assert address(PureWindowsPath("//lab/data/p 1"), "mode=ro") == "file:////lab/data/p%201?mode=ro"
    assert address(PureWindowsPath("C:/p"), "mode=ro") == "file:///C:/p?mode=ro"


def test_a_failed_transaction_writes_nothing(tmp_path):
    project = drawn_project(tmp_path, ["north"])
    samples = project.samples()
    with pytest.raises(sqlite3.IntegrityError):
        project.add_samples([replace(samples[0], sample_id="new"), replace(samples[0], label=None)])
    assert project.samples() == samples
