"""Opening a project folder, and reading and writing what it holds."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, fields, replace
from functools import cached_property
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from annotate.project.samples import ObjectBox, Recording, Sample
from annotate.settings import Settings, parse_settings
from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ProjectError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from annotate.project.pieces import Pieces
    from ncars_tools.datasets import Dataset
    from ncars_tools.events import Events

PROJECT_VERSION = 1
DATABASE_NAME = "project.sqlite"
SETTINGS_NAME = "settings.toml"

_BUSY_TIMEOUT_S = 60
_SAMPLE_FIELDS = [each.name for each in fields(Sample) if each.name != "xyxy"]
_SAMPLE_COLUMNS = ", ".join(f'"{name}"' for name in _SAMPLE_FIELDS) + ", x0, y0, x1, y1"
_XYXY_PLACE = [each.name for each in fields(Sample)].index("xyxy")


class Project:
    """An open project. It may be used from several threads, and by several processes at once."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        self._local = threading.local()
        self._pieces: dict[int | None, Pieces] = {}
        self._datasets: dict[str, Dataset] = {}
        if not (self.folder / DATABASE_NAME).is_file():
            raise ProjectError(
                f"{self.folder} is not a project: it has no {DATABASE_NAME}. "
                "Make one with `ncars label` or `ncars import`."
            )
        try:
            (version,) = self.db.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            raise ProjectError(
                f"{self.folder / DATABASE_NAME} cannot be opened: {error}. "
                "Check that the folder is writable, or restore the file from a copy."
            ) from None
        if version != PROJECT_VERSION:
            raise ProjectError(f"{self.folder} is a project of version {version}, which needs a newer ncars-tools.")

    @classmethod
    def open_or_create(cls, folder: str | PathLike[str]) -> "Project":
        """Open the project in `folder`, making it first if there is none."""
        path = Path(folder) / DATABASE_NAME
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(".lock")):
                if not path.exists():
                    _create_database(path)
        return cls(folder)

    @property
    def db(self) -> sqlite3.Connection:
        """This thread's connection. Outside `transaction`, each statement commits on its own."""
        if not hasattr(self._local, "db"):
            db = sqlite3.connect(self.folder / DATABASE_NAME, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            self._local.db = db
        return self._local.db

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Write all or nothing; it is on disk when the block ends. An inner block joins the outer one."""
        if self.db.in_transaction:
            yield self.db
            return
        try:
            with self.db as db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        except sqlite3.OperationalError as error:
            raise ProjectError(
                f"{self.folder} could not be written: {error}. Earlier work is safe; check the disk and try again."
            ) from None

    @contextmanager
    def exclusive(self, action: str) -> Iterator[None]:
        """Hold the right to add recordings. The system takes the lock back if the process dies."""
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise ProjectError(
                f"Another `ncars label` or `ncars import` is running on {self.folder}. "
                f"Wait for it to end, then {action}."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def fact(self, key: str) -> Any:
        """A recorded value, or None. "detector" holds the detector's `name` and `sha256`."""
        row = self.db.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def record(self, key: str, value: Any) -> None:
        with self.transaction() as db:
            db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))

    @cached_property
    def settings(self) -> Settings:
        """The settings that the samples were made with, whatever settings.toml has been changed to since."""
        table = self.fact("settings")
        return parse_settings(table, self.folder / DATABASE_NAME) if table else Settings()

    def record_settings(self, settings: Settings) -> None:
        self.record("settings", settings.as_table())
        self.settings = settings

    def recordings(self) -> list[Recording]:
        return self._recordings("ORDER BY id")

    def recording(self, name: str) -> Recording:
        for found in self._recordings("WHERE name = ?", name):
            return found
        known = ", ".join(each.name for each in self.recordings())
        raise ProjectError(f"{self.folder} has no recording named {name!r}. It has: {known}.")

    def _recordings(self, clause: str, *values: object) -> list[Recording]:
        cursor = self.db.execute(f"SELECT * FROM recordings {clause}", values)
        rows = (dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor)
        return [Recording(**row | {"details": json.loads(row["details"])}) for row in rows]

    def save_recording(self, recording: Recording) -> Recording:
        """Add a recording, or update the one with its `id`. Returns it with its `id`."""
        row = asdict(recording) | {"details": json.dumps(recording.details)}
        with self.transaction() as db:
            [(number,)] = db.execute(
                f"INSERT INTO recordings ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) ON CONFLICT (id) "
                f"DO UPDATE SET {', '.join(f'{key} = excluded.{key}' for key in row)} RETURNING id",
                tuple(row.values()),
            ).fetchall()
        return replace(recording, id=number)

    def data_folder(self, recording: Recording) -> Path:
        return self.folder / "recordings" / str(recording.id)

    def samples(self, clause: str = "1", *values: object) -> list[Sample]:
        """The proposals in the order they were added; optionally those for which an SQL condition holds."""
        rows = self.db.execute(f"SELECT {_SAMPLE_COLUMNS} FROM samples WHERE {clause} ORDER BY id", values)
        return [Sample(*row[:_XYXY_PLACE], row[-4:], *row[_XYXY_PLACE:-4]) for row in rows]  # type: ignore

    def add_samples(self, samples: Iterable[Sample]) -> None:
        rows = ((*(getattr(sample, name) for name in _SAMPLE_FIELDS), *map(int, sample.xyxy)) for sample in samples)
        marks = ", ".join("?" * (len(_SAMPLE_FIELDS) + 4))
        with self.transaction() as db:
            db.executemany(f"INSERT INTO samples ({_SAMPLE_COLUMNS}) VALUES ({marks})", rows)

    def objects(self, recording: Recording, box_us: int | None = None) -> list[ObjectBox]:
        """Every object box of a recording, or of one of its frames, in the order of time."""
        rows = self.db.execute(
            "SELECT box_us, track, name, label, sure, score, x0, y0, x1, y1 FROM objects "
            f"WHERE recording = ? {'' if box_us is None else 'AND box_us = ?'} ORDER BY box_us, track",
            (recording.name,) if box_us is None else (recording.name, box_us),
        )
        return [ObjectBox(row[0], row[1], row[2], row[3], bool(row[4]), row[5], row[6:]) for row in rows]

    def add_objects(self, recording: Recording, objects: Iterable[ObjectBox]) -> None:
        rows = ((recording.name, o.box_us, o.track, o.name, o.label, o.sure, o.score, *o.xyxy) for o in objects)
        with self.transaction() as db:
            db.executemany("INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def pieces(self, recording: Recording) -> "Pieces":
        """A drive's events and frames."""
        from annotate.project.pieces import Pieces

        if recording.id not in self._pieces:
            self._pieces[recording.id] = Pieces(self.data_folder(recording))
        return self._pieces[recording.id]

    def events(self, recording: Recording, start_us: int, end_us: int) -> "Events":
        """A drive's change events in a half-open window, on the whole sensor."""
        return self.pieces(recording).events(start_us, end_us)

    def frame(self, recording: Recording, t_us: int) -> "NDArray[np.uint8] | None":
        """The gray frame nearest to `t_us`, or None if there is none within half a period."""
        return self.pieces(recording).frame(t_us)

    def sample_events(self, sample: Sample) -> "Events":
        """A sample's events, shifted to its box's corner. Their times stay on the source's clock."""
        from ncars_tools.datasets import Dataset
        from ncars_tools.events import crop

        if sample.position is None:
            # Each thread keeps the window it read last: the samples of one instant tend to come together.
            # By id, since a recording that replaces another keeps the name.
            recording, end_us = self.recording(sample.recording), sample.start_us + self.settings.protocol.window_us
            if getattr(self._local, "place", None) != (place := (recording.id, sample.start_us)):
                self._local.window, self._local.place = self.events(recording, sample.start_us, end_us), place
            return crop(self._local.window, sample.xyxy)
        if sample.recording not in self._datasets:
            path = self.data_folder(self.recording(sample.recording)) / "samples.h5"
            self._datasets[sample.recording] = Dataset(path, split=None)
        return self._datasets[sample.recording][sample.position][0]


def _create_database(path: Path) -> None:
    scripts = sorted((files(__package__) / "migrations" / "1").iterdir(), key=lambda script: script.name)
    with closing(sqlite3.connect(":memory:")) as db, atomic_file(path) as partial:
        for script in scripts:
            db.executescript(script.read_text(encoding="utf-8"))
        db.execute(f"PRAGMA user_version = {PROJECT_VERSION}")
        partial.write_bytes(db.serialize())
