"""Making a project's database, and bringing one of an earlier release up to date.

Migration `n` is the folder of SQL scripts `n`, which run in the order of their names, and perhaps a function for what
SQL cannot do. A new project goes through all of them, so that it cannot differ from an old one.
"""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from annotate.project.migrations.version_2 import convert_recordings
from ncars_tools.atomic import atomic_file

logger = logging.getLogger(__name__)

PROJECT_VERSION = 2

_FUNCTIONS: dict[int, Callable[[sqlite3.Connection, Path], None]] = {2: convert_recordings}


def create_database(path: Path) -> None:
    with atomic_file(path) as partial, closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrate(db, path.parent)
        _copy(db, partial)


def backup_of(path: Path, version: int) -> Path:
    return path.with_name(f"{path.stem}.version-{version}{path.suffix}")


def upgrade(path: Path) -> None:
    """Keep a copy of the database at `path`, then migrate it. A kill leaves it at a whole version, the old or a new."""
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
        if (version := _version(db)) == PROJECT_VERSION:
            return  # another process was first
        backup = backup_of(path, version)
        logger.info("Upgrading %s to version %d. The earlier database is kept as %s.", path, PROJECT_VERSION, backup)
        db.execute("PRAGMA journal_mode = DELETE").fetchall()
        with atomic_file(backup) as partial:
            _copy(db, partial)
        migrate(db, path.parent)


def migrate(db: sqlite3.Connection, folder: Path) -> None:
    """Run each migration that `db` lacks, in a transaction of its own. `folder` is the project's, and is only read."""
    for version in range(_version(db) + 1, PROJECT_VERSION + 1):
        scripts = sorted((files(__package__) / str(version)).iterdir(), key=lambda script: script.name)
        with db:
            db.executescript("\n".join(["BEGIN IMMEDIATE;", *(script.read_text("utf-8") for script in scripts)]))
            if version in _FUNCTIONS:
                _FUNCTIONS[version](db, folder)
            db.execute(f"PRAGMA user_version = {version}")


def _version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchall()[0][0]


def _copy(db: sqlite3.Connection, path: Path) -> None:
    path.unlink(missing_ok=True)  # what a killed run left
    with closing(sqlite3.connect(path)) as copy:
        copy.execute("PRAGMA journal_mode = OFF").fetchall()
        db.backup(copy)
