"""Opening a project folder, and reading and writing what it holds."""

import json
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from filelock import FileLock, Timeout

from annotate.project import samples as sample_table
from annotate.project.checksums import CheckedFolder, Checksum
from annotate.project.database import DATABASE_NAME, Database, address, is_writable
from annotate.project.migrations import PROJECT_VERSION, backup_of, create_database, migrate, upgrade
from annotate.project.records import ImportedDataset, Recording, Run, Sample
from annotate.settings import Settings, parse_settings
from ncars_tools.errors import ProjectError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from annotate.project.pieces import EventPieces, FramePieces
    from annotate.scene import Scene
    from ncars_tools.datasets import Dataset
    from ncars_tools.events import Events

SETTINGS_NAME = "settings.toml"
IMPORTED_FILE = "samples.h5"

Stage = Literal["started", "stored", "done", "removed"]


class Entry(NamedTuple):
    """A recording that the project has met, whatever became of it. One that is only `started` has no `recording`."""

    name: str
    source: str
    fingerprint: str
    stamp: str
    stage: Stage
    recording: Recording | None = None


@dataclass
class _Contents:
    """What was read of one revision of the project."""

    revision: int
    settings: Settings
    entries: dict[str, Entry]
    imports: dict[str, ImportedDataset]
    scenes: dict[str, "Scene"] = field(default_factory=dict)
    datasets: dict[str, "Dataset"] = field(default_factory=dict)


class Project(Database):
    """An open project. It may be used from several threads, and by several processes at once.

    Args:
        folder: The folder that `label` or `import_dataset` made. One of an earlier release is upgraded, and one that
            is read-only can be read.
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        if not (self.folder / DATABASE_NAME).is_file():
            raise ProjectError(
                f"{self.folder} is not a project: it has no {DATABASE_NAME}. "
                "Make one with `ncars label` or `ncars import`."
            )
        super().__init__(self.folder / DATABASE_NAME, is_writable(self.folder))
        self._read: _Contents | None = None
        self._folders: dict[str, CheckedFolder] = {}
        self._frame_pieces: dict[CheckedFolder, FramePieces] = {}
        self._bring_up_to_date()

    @classmethod
    def open_or_create(cls, folder: str | PathLike[str]) -> "Project":
        """Open the project in `folder`, making it first if there is none."""
        path = Path(folder) / DATABASE_NAME
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(".lock")), Database(path)._explained("written"):
                if not path.exists():
                    create_database(path)
        return cls(folder)

    def _bring_up_to_date(self) -> None:
        with self._explained("read"):
            # Read without locks where none can be taken: version 1 kept a write-ahead log, which needs a new file.
            name = address(self.path.absolute(), "mode=rw" if self.writable else "immutable=1")
            with closing(sqlite3.connect(name, timeout=60, uri=True)) as db:
                [(version,)] = db.execute("PRAGMA user_version").fetchall()
            if version > PROJECT_VERSION:
                raise ProjectError(f"{self.folder} is a project of version {version}, which needs a newer ncars-tools.")
            if version < 1:
                raise sqlite3.DatabaseError("it is empty, or is the database of another program")
        if version == PROJECT_VERSION:
            return
        with self._explained("upgraded"):
            if self.writable:
                with FileLock(self.folder / ".lock"):
                    upgrade(self.path)
                return
            self._scratch = TemporaryDirectory()
            for file in self.folder.glob(f"{DATABASE_NAME}*"):
                shutil.copyfile(file, Path(self._scratch.name, file.name))
            self.path = Path(self._scratch.name, DATABASE_NAME)
            with closing(sqlite3.connect(self.path, isolation_level=None)) as db:
                migrate(db, self.folder)

    @contextmanager
    def before_upgrade(self, version: int) -> Iterator["Project"]:
        """The records as an earlier version left them, without bulk data. If their copy is gone, the project itself."""
        if not (backup := backup_of(self.folder / DATABASE_NAME, version)).is_file():
            yield self
            return
        with TemporaryDirectory() as folder:
            path = shutil.copyfile(backup, Path(folder, DATABASE_NAME))
            with Database(backup)._explained("read"), closing(sqlite3.connect(path, isolation_level=None)) as db:
                migrate(db, path.parent)
            with closing((earlier := Project(folder)).db):
                yield earlier

    @contextmanager
    def exclusive(self, action: str) -> Iterator[None]:
        """Hold the right to add and remove recordings. The system takes the lock back if the process dies."""
        self.require_writable()
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise ProjectError(
                f"Another `ncars label`, `import` or `remove` is running on {self.folder}. "
                f"Wait for it to end, then {action}."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def fact(self, key: str) -> Any:
        """A recorded value, or None. "detector" holds the `name` and `sha256` of the detector that was used last."""
        rows = self.query("SELECT value FROM facts WHERE key = ?", (key,))
        return json.loads(rows[0][0]) if rows else None

    def record(self, key: str, value: Any) -> None:
        with self.transaction() as db:
            db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))

    @property
    def revision(self) -> int:
        """A number that changes whenever the settings, the recordings or their runs do, in any process."""
        return self.fact("revision") or 0

    @contextmanager
    def _revising(self) -> Iterator[sqlite3.Connection]:
        with self.transaction() as db:
            yield db
            # Not a count: one that a failed transaction took back would be used again, for other contents.
            db.execute("INSERT OR REPLACE INTO facts VALUES ('revision', abs(random() / 2))")

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Within the block this thread keeps to the present revision, and so does not ask for it at every read."""
        outer = getattr(self._local, "steady", None)
        self._local.steady = self._contents()
        try:
            yield
        finally:
            self._local.steady = outer

    def _contents(self) -> _Contents:
        if steady := getattr(self._local, "steady", None):
            return steady
        revision, read = self.revision, self._read
        if read is None or read.revision != revision:
            table = self.fact("settings")
            rows = self.query(
                "SELECT name, source, fingerprint, stamp, stage, run, record "
                "FROM recordings LEFT JOIN runs ON run = runs.id ORDER BY recordings.rowid"
            )
            entries = {row[0]: Entry._make((*row[:5], row[5] and self._recording(row[1], *row[5:]))) for row in rows}
            records = (json.loads(row[0]) for row in self.query("SELECT record FROM imports WHERE NOT removed"))
            imports = {each["name"]: ImportedDataset(**each | {"classes": tuple(each["classes"])}) for each in records}
            settings = parse_settings(table, self.path) if table else Settings()
            read = self._read = _Contents(revision, settings, entries, imports)
        return read

    def _recording(self, source: str, run_id: int, text: str) -> Recording:
        record = json.loads(text)
        run = record["run"] | {"settings": parse_settings(record["run"]["settings"], self.path), "id": run_id}
        return Recording(**record | {"source": source, "run": Run(**run)})

    @property
    def settings(self) -> Settings:
        """The settings that the samples were made with, whatever settings.toml has been changed to since."""
        return self._contents().settings

    def settings_of(self, name: str) -> Settings:
        """The settings as they apply to one recording or imported dataset."""
        contents = self._contents()
        entry = contents.entries.get(name)
        return entry.recording.settings if entry and entry.recording else contents.settings

    def record_settings(self, settings: Settings) -> None:
        with self._revising():
            self.record("settings", settings.as_table())

    def entries(self) -> list[Entry]:
        """Every recording that the project has met, the unfinished and the removed ones too."""
        return list(self._contents().entries.values())

    def recordings(self) -> list[Recording]:
        """The recordings that have been labelled, in the order they were added, each with its current run."""
        return [each.recording for each in self.entries() if each.recording and each.stage == "done"]

    def unfinished(self) -> list[Entry]:
        """The recordings whose labelling was interrupted."""
        return [each for each in self.entries() if each.stage in ("started", "stored")]

    def recording(self, name: str) -> Recording:
        entry = self._contents().entries.get(name)
        if entry and entry.recording and entry.stage == "done":
            return entry.recording
        raise ProjectError(f"{self.folder} has no recording named {name!r}. It has: {', '.join(self.names())}.")

    def imports(self) -> dict[str, ImportedDataset]:
        """The imported datasets, by name."""
        return self._contents().imports

    def names(self) -> list[str]:
        """The names that a sample's `recording` can have: those of the recordings, then of the imported datasets."""
        return [*(each.name for each in self.recordings()), *self.imports()]

    def save_entry(self, entry: Entry) -> Entry:
        """Add or update an entry. A `recording` whose run has no id yet is saved as a new run."""
        recording = entry.recording
        with self._revising() as db:
            if recording and recording.run.id is None:
                record = asdict(recording)
                record["run"]["settings"] = recording.settings.as_table()
                run_id = db.execute("INSERT INTO runs (record) VALUES (?)", (json.dumps(record),)).lastrowid
                recording = replace(recording, run=replace(recording.run, id=run_id))
            db.execute(
                "INSERT INTO recordings VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (name) "
                "DO UPDATE SET source = ?2, fingerprint = ?3, stamp = ?4, stage = ?5, run = ?6",
                (*entry[:5], recording and recording.run.id),
            )
        return entry._replace(recording=recording)

    def has_had_other_events(self, recording: Recording) -> bool:
        """Whether an earlier run of this name read another file, or read it in another way than for another range."""

        def origin(fingerprint: str, reading: dict[str, Any]) -> tuple[str, dict[str, Any]]:
            return fingerprint, reading | {"range_us": None}

        now = origin(recording.fingerprint, recording.run.reading)
        return any(origin(*each) != now for each in self._readings_of(recording.name))

    def last_had_other_events(self, recording: Recording) -> bool:
        """Whether the latest run of this name read another file or another range, or read it in another way."""
        return self._readings_of(recording.name)[-1:] not in ([], [(recording.fingerprint, recording.run.reading)])

    def _readings_of(self, name: str) -> list[tuple[str, dict[str, Any]]]:
        records = (json.loads(record) for (record,) in self.query("SELECT record FROM runs ORDER BY id"))
        return [(each["fingerprint"], each["run"]["reading"]) for each in records if each["name"] == name]

    def forget_entry(self, name: str) -> None:
        """Drop a recording that was never finished."""
        with self._revising() as db:
            db.execute("DELETE FROM recordings WHERE name = ?", (name,))

    def removed_imports(self) -> dict[str, str]:
        """The fingerprint of each imported dataset that was removed, by its name."""
        rows = self.query("SELECT name, record FROM imports WHERE removed")
        return {name: json.loads(record)["fingerprint"] for name, record in rows}

    def save_import(self, dataset: ImportedDataset, removed: bool = False) -> None:
        with self._revising() as db:
            row = (dataset.name, json.dumps(asdict(dataset)), removed)
            db.execute(
                "INSERT INTO imports VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET record = ?2, removed = ?3",
                row,
            )

    def scene(self, name: str) -> "Scene":
        """The objects that a recording's current run found, before any correction. Do not change its arrays."""
        from annotate.scene import Scene

        scenes = self._contents().scenes
        if name not in scenes:
            [(content,)] = self.query("SELECT content FROM scenes WHERE recording = ?", (self.recording(name).name,))
            scenes[name] = Scene.from_bytes(content)
        return scenes[name]

    def save_scene(self, name: str, scene: "Scene") -> None:
        with self._revising() as db:
            db.execute("INSERT OR REPLACE INTO scenes VALUES (?, ?)", (name, scene.to_bytes()))

    def detected_pieces(self, key: str | None) -> set[int]:
        """The pieces for which the detector's answers are saved under a run's key."""
        return {number for (number,) in self.query("SELECT piece FROM detections WHERE key = ?", (key,))}

    def detections(self, key: str | None, piece: int) -> bytes:
        return self.query("SELECT boxes FROM detections WHERE key = ? AND piece = ?", (key, piece))[0][0]

    def save_detections(self, key: str | None, piece: int, content: bytes) -> None:
        with self.transaction() as db:
            db.execute("INSERT OR REPLACE INTO detections VALUES (?, ?, ?)", (key, piece, content))

    def samples(self, **filters: object) -> list[Sample]:
        """The current proposals, before review. `annotate.project.decisions.outcomes` gives them as review left them.

        Args:
            filters: Values that fields of `Sample` must have, as in `label="cars"` or `recording="drive"`.
        """
        return sample_table.proposals(self, filters)

    def add_samples(self, samples: Iterable[Sample], drawn: bool = False) -> None:
        sample_table.write_rows(self, (sample_table.SampleRow(sample, drawn=drawn) for sample in samples))

    def data_folder(self, name: str) -> CheckedFolder:
        """A folder of bulk data, by its path within the project. It has no checksums until it is written."""
        if name not in self._folders or not self._folders[name].checksums:
            rows = self.query("SELECT name, size, digest FROM files WHERE folder = ?", (name,))
            folder = self._folders.setdefault(name, CheckedFolder(self.folder / name))
            folder.checksums.update((row[0], Checksum(*row[1:])) for row in rows)
        return self._folders[name]

    def is_whole(self, name: str) -> bool:
        """Whether a folder of bulk data was written to its end, and every byte of it is still as it was."""
        entered = self.query("SELECT 1 FROM files WHERE folder = ? LIMIT 1", (name,))
        return bool(entered) and not self.data_folder(name).damaged()

    def save_checksums(self, name: str) -> None:
        """Record that a folder of bulk data is whole."""
        rows = [(name, file, *checksum) for file, checksum in self.data_folder(name).checksums.items()]
        with self.transaction() as db:
            db.execute("DELETE FROM files WHERE folder = ?", (name,))
            db.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", rows)

    def discard_folders(self, names: Iterable[str]) -> None:
        """Delete these folders of bulk data, except those that a recording or an imported dataset still needs."""
        runs = [each.recording.run for each in self.entries() if each.recording]
        needed = {each.folder for each in self.imports().values()}.union(*(run.folders for run in runs))
        for name in set(names) - needed:
            with self.transaction() as db:
                db.execute("DELETE FROM files WHERE folder = ?", (name,))
            self._folders.pop(name, None)
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def event_pieces(self, recording: Recording) -> "EventPieces":
        from annotate.project.pieces import EventPieces

        return EventPieces(self.data_folder(recording.run.events_folder))

    def frame_pieces(self, recording: Recording) -> "FramePieces":
        """A recording's frames. It has none if it came with boxes and without gray levels."""
        from annotate.project.pieces import FramePieces

        if recording.run.frames_folder is None:
            return FramePieces(CheckedFolder(self.folder), recording.sensor_wh)
        folder = self.data_folder(recording.run.frames_folder)
        if folder not in self._frame_pieces:
            self._frame_pieces[folder] = FramePieces(folder, recording.sensor_wh)
        return self._frame_pieces[folder]

    def events(self, recording: Recording, start_us: int, end_us: int) -> "Events":
        """A recording's change events in a half-open window, on the whole sensor."""
        return self.event_pieces(recording).events(start_us, end_us)

    def frame(self, recording: Recording, t_us: int) -> "NDArray[np.uint8] | None":
        """The gray frame nearest to `t_us`, or None if there is none within half a period."""
        stored = self.frame_pieces(recording).nearest(t_us)
        return stored.image() if stored else None

    def imported_file(self, name: str) -> Path:
        """The HDF5 dataset in which the project keeps the events of an imported dataset."""
        return self.data_folder(self.imports()[name].folder).checked(IMPORTED_FILE)

    def sample_events(self, sample: Sample, recording: Recording | None = None) -> "Events":
        """A sample's events, shifted to its box's corner. Their times stay on the source's clock.

        Args:
            sample: One of the project's samples.
            recording: The recording to cut it from, if that is not yet the current one of its name.
        """
        from ncars_tools.events import crop

        if sample.position is not None:
            from ncars_tools.datasets import Dataset

            datasets = self._contents().datasets
            if sample.recording not in datasets:
                datasets[sample.recording] = Dataset(self.imported_file(sample.recording), split=None)
            return datasets[sample.recording][sample.position][0]
        # Each thread keeps the window it read last: the samples of one instant tend to come together.
        recording = recording or self.recording(sample.recording)
        place = (recording.run.events_folder, sample.start_us, sample.end_us)
        if getattr(self._local, "place", None) != place:
            self._local.window, self._local.place = self.events(recording, sample.start_us, sample.end_us), place
        return crop(self._local.window, sample.xyxy)
