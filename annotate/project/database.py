"""The project's SQLite file: connections, transactions, and errors that a user can act on."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

from ncars_tools.errors import ProjectError

DATABASE_NAME = "project.sqlite"

_BUSY_TIMEOUT_S = 60
_DAMAGED = "Restore that file from a copy; the other files of the project can stay as they are."


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK) and os.access(folder / DATABASE_NAME, os.W_OK)


def address(path: PurePath, options: str) -> str:
    """SQLite's name for the file at an absolute path. It refuses a host, so a Windows share goes into the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri()) + f"?{options}"


class Database:
    """A database that any number of threads and processes may use at once.

    It keeps SQLite's rollback journal, not its write-ahead log. So whatever was committed is in the one file, which
    can be copied, read from a read-only folder, and kept on a network file system.
    """

    def __init__(self, path: Path, writable: bool = True) -> None:
        self.path, self.writable = path, writable
        self._local = threading.local()

    @property
    def db(self) -> sqlite3.Connection:
        """This thread's connection. Outside `transaction`, each statement commits on its own."""
        if not hasattr(self._local, "db"):
            name = address(self.path.absolute(), "mode=rw" if self.writable else "mode=ro")
            db = sqlite3.connect(name, timeout=_BUSY_TIMEOUT_S, isolation_level=None, uri=True)
            db.execute("PRAGMA synchronous = EXTRA")
            self._local.db = db
        return self._local.db

    def query(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """All rows of a query. They are read at once, since an open cursor would keep every writer waiting."""
        with self._explained("read"):
            return self.db.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Write all or nothing; it is on disk when the block ends. An inner block joins the outer one."""
        self.require_writable()
        with self._explained("written"):
            if self.db.in_transaction:
                yield self.db
                return
            with self.db as db:
                db.execute("BEGIN IMMEDIATE")
                yield db

    def require_writable(self) -> None:
        if not self.writable:
            raise ProjectError(
                "The project is read-only, so nothing can be saved in it. "
                "Copy its folder to a place where you may write, and work on the copy."
            )

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise ProjectError(
                f"{self.path} could not be {verb}: {error}. Earlier work is safe; check the permissions and the free "
                "space, and try again."
            ) from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:  # a broken constraint or a wrong statement is our own fault
                raise
            raise ProjectError(f"{self.path} is damaged: {error}. {_DAMAGED}") from None
