"""Damage to a project is noticed and mended, and a project can be copied and read anywhere."""

import shutil
import sqlite3

import numpy as np
import pytest

from annotate import Project, import_dataset, label, outcomes
from annotate.export import export
from ncars_tools.errors import ProjectError
from tests.export.projects import decide


def all_events(project):
    return [project.sample_events(each).tolist() for each in project.samples()[::7]]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [flip_a_bit, lambda path: path.unlink()], ids=["flipped", "deleted"])
@pytest.mark.parametrize("folder", ["events_folder", "frames_folder"])
def test_a_damaged_piece_is_noticed_and_rebuilt(ncars, labelled, drives, harm, folder):
    decide(labelled, labelled.samples()[:9])
    before, east = (outcomes(labelled), all_events(labelled)), labelled.recording("east")
    frame = labelled.frame(east, 500_000)
    harm(labelled.folder / getattr(east.run, folder) / "000000.h5")
    assert "east: " in ncars("status", labelled.folder).partition("000000.h5 missing or damaged")[0]
    with pytest.raises(ProjectError, match="missing or damaged"):
        project = Project(labelled.folder)
        project.frame(east, 500_000), project.events(east, 0, 100_000)

    project = label([drives["east"]], labelled.folder)
    assert (outcomes(project), all_events(project)) == before
    assert np.array_equal(project.frame(east, 500_000), frame)
    assert "or damaged" not in ncars("status", labelled.folder)


def test_damaged_landmarks_are_found_again(labelled):
    [path] = (labelled.folder / labelled.recording("east").run.events_folder).glob("landmarks*")
    path.write_bytes(b"")
    assert label([], labelled.folder, redo=True, seed=1).is_whole(labelled.recording("east").run.events_folder)


def test_a_damaged_import_is_rebuilt_by_importing_it_again(ncars, labelled, tmp_path):
    export(labelled, tmp_path / "dataset", include_unreviewed=True)
    imported = import_dataset(tmp_path / "dataset", tmp_path / "p")
    before = all_events(Project(tmp_path / "p"))
    flip_a_bit(tmp_path / "p" / imported.folder / "samples.h5")
    assert "ncars import" in ncars("status", tmp_path / "p")
    import_dataset(tmp_path / "dataset", tmp_path / "p")
    assert all_events(Project(tmp_path / "p")) == before


def test_a_database_from_a_backup_never_pairs_a_drive_with_anothers_events(drives, tmp_path):
    Project.open_or_create(tmp_path / "p")
    shutil.copy(tmp_path / "p/project.sqlite", tmp_path)
    label([drives["east"]], tmp_path / "p")
    shutil.copy(tmp_path / "project.sqlite", tmp_path / "p")
    assert all_events(label([drives["west"]], tmp_path / "p")) == all_events(label([drives["west"]], tmp_path / "q"))


def test_the_database_is_whole_in_its_one_file_while_it_is_open(labelled, tmp_path):
    decide(labelled, labelled.samples()[:20])
    (tmp_path / "copy").mkdir()
    shutil.copy(labelled.folder / "project.sqlite", tmp_path / "copy")
    assert sum(each.seen for each in outcomes(Project(tmp_path / "copy"))) == 20


def test_a_read_only_project_can_be_read(ncars, labelled, read_only, tmp_path):
    decide(labelled, labelled.samples())
    with read_only(labelled.folder):
        assert "accepted" in ncars("status", labelled.folder)
        ncars("export", labelled.folder, tmp_path / "out")
        assert "read-only" in ncars("label", "--project", labelled.folder, fails=True)


@pytest.mark.parametrize("place", ["all", "a page"])
def test_a_damaged_database_is_named(ncars, labelled, place):
    path = labelled.folder / "project.sqlite"
    [(page, size)] = labelled.query(
        "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'samples'"
    )
    content = bytearray(path.read_bytes())
    content[(page - 1) * size : page * size] = bytes(size)
    path.write_bytes(b"" if place == "all" else content)
    assert "project.sqlite is damaged" in ncars("status", labelled.folder, fails=True)


def test_nothing_needs_a_newer_sqlite_than_3_34(drives, tmp_path, monkeypatch):
    statements = []

    class Old(sqlite3.Connection):
        serialize = deserialize = None

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.set_trace_callback(statements.append)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *arguments, **options: connect(*arguments, factory=Old, **options))
    project = label([drives["east"]], tmp_path / "p")
    decide(project, project.samples())
    export(project, tmp_path / "out")
    newer = ("RETURNING", "DROP COLUMN", " STRICT", "->>", "MATERIALIZED", "RIGHT JOIN", "FULL JOIN", "UNIXEPOCH")
    assert len(statements) > 100 and not [word for word in newer if word in "\n".join(statements).upper()]
