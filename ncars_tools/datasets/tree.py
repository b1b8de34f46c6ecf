"""The files under a folder or inside a zip archive, by relative name. Nothing is unpacked to disk for good."""

import io
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ncars_tools.datasets.catalog import PerProcess
from ncars_tools.errors import DatasetError

MAX_SAMPLE_BYTES = 500_000_000
_MAX_INNER_ARCHIVE_BYTES = 1_000_000_000  # N-CARS's larger one is a fifth of that
# Event files shrink to a third or so. An archive that claims far more holds something else, and could fill the memory.
_MAX_INFLATION = 100
_ANY_ARCHIVE_MAY_HOLD_BYTES = 100_000_000


def is_litter(name: str) -> bool:
    """Whether a file or folder is one that a file manager leaves about."""
    return name in (".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini") or name.startswith("._")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or is_litter(name)


class Tree:
    """`names` are sorted, with forward slashes. An opened archive counts as a folder named without its `.zip`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._members: dict[str, tuple[PerProcess[zipfile.ZipFile], str]] = {}
        self._room_bytes = _ANY_ARCHIVE_MAY_HOLD_BYTES
        if root.is_dir():
            self.names = sorted(_walk(str(root), "", ()))
        else:
            self._list(self._archive_on_disk(root), "")
            self.names = sorted(self._members)

    def open_archives(self, archives: list[str]) -> None:
        """Replace these zip files in `names` by what they hold."""
        for name in archives:
            if name in self._members:
                archive = PerProcess(_inner_archive, *self._members[name])
            else:
                archive = self._archive_on_disk(self.root / name)
            self._list(archive, name[: -len(".zip")] + "/")
        self.names = sorted({*self.names, *self._members} - set(archives))

    def is_packed(self, name: str) -> bool:
        return name in self._members

    def read(self, name: str) -> bytes:
        if name not in self._members:
            try:
                with open(f"{self.root}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slow)
                    if (size := os.fstat(file.fileno()).st_size) > MAX_SAMPLE_BYTES:
                        raise DatasetError(
                            f"{self.root / name} has {size:,} bytes, and a sample may have {MAX_SAMPLE_BYTES:,}. "
                            "If it is a recording, move it out of the dataset."
                        )
                    return file.readall()
            except OSError as error:
                raise DatasetError(f"{self.root / name} cannot be read: {error.strerror}. Restore it.") from None
        with self._unzipping(name):
            return _read_member(*self._members[name], MAX_SAMPLE_BYTES)

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        """The file as a path, for readers that need one."""
        if name not in self._members:
            yield self.root / name
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, Path(name).name)
            path.write_bytes(self.read(name))
            yield path

    def _archive_on_disk(self, path: Path) -> PerProcess[zipfile.ZipFile]:
        self._room_bytes += _MAX_INFLATION * path.stat().st_size
        return PerProcess(zipfile.ZipFile, path)

    def _list(self, archive: PerProcess[zipfile.ZipFile], prefix: str) -> None:
        with self._unzipping(prefix):
            members = archive.get().namelist()
            self._room_bytes -= (size := sum(member.file_size for member in archive.get().infolist()))
            if self._room_bytes < 0:
                raise OverflowError(f"it claims {size:,} bytes, over {_MAX_INFLATION} times what it takes on disk")
        for member in members:
            name = member.replace("\\", "/").removeprefix("./")
            if not name.endswith("/") and not any(map(_is_hidden, name.split("/"))):
                self._members[prefix + name] = archive, member

    @contextmanager
    def _unzipping(self, name: str) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, MemoryError) as error:
            remedy = "Download the archive again, or unpack it yourself and give the folder."
            raise DatasetError(f"{self.root / name} cannot be unzipped ({error}). {remedy}") from None


def _walk(folder: str, prefix: str, linked_from: tuple[Path, ...]) -> Iterator[str]:
    """Links are followed, since datasets are often put together from them, but not round in circles."""
    for entry in os.scandir(folder):
        if _is_hidden(entry.name):
            continue
        if not entry.is_dir():
            yield prefix + entry.name
        elif not entry.is_symlink():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", linked_from)
        else:
            trail, target = (*linked_from, Path(folder).resolve()), Path(entry.path).resolve()
            if not any(earlier.is_relative_to(target) for earlier in trail):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", trail)


def _read_member(archive: PerProcess[zipfile.ZipFile], member: str, most_bytes: int) -> bytes:
    size = archive.get().getinfo(member).file_size
    if size > most_bytes:
        raise OverflowError(f"{size:,} bytes are too many to hold in memory")
    with archive.get().open(member) as file:
        return file.read(size)


def _inner_archive(outer: PerProcess[zipfile.ZipFile], member: str) -> zipfile.ZipFile:
    # Held in memory: each seek in a compressed member would inflate it again from its start.
    return zipfile.ZipFile(io.BytesIO(_read_member(outer, member, _MAX_INNER_ARCHIVE_BYTES)))
