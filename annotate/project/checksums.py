"""The checksums by which damage to a project's bulk data is noticed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import xxhash

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import ProjectError


class Checksum(NamedTuple):
    size: int
    digest: str


MISSING = Checksum(-1, "")


def checksum_of(path: Path) -> Checksum:
    with path.open("rb") as file:
        return Checksum(path.stat().st_size, hashlib.file_digest(file, xxhash.xxh3_64).hexdigest())


class CheckedFolder:
    """A folder of files that are each written once, with their `checksums` by name.

    A file is compared with its checksum the first time that it is read, and again whenever it has been touched.
    """

    def __init__(self, path: Path, checksums: Mapping[str, Checksum] | None = None) -> None:
        self.path = path
        self.checksums = dict(checksums or {})
        self._found_whole: dict[str, tuple[int, int]] = {}

    def write(self, name: str, content: bytes | memoryview) -> None:
        with atomic_file(self.path / name) as partial:
            partial.write_bytes(content)
        self.checksums[name] = Checksum(len(content), xxhash.xxh3_64_hexdigest(content))
        self._found_whole[name] = self._stamp(name)

    def checked(self, name: str) -> Path:
        """The path of a file that is whole."""
        if not self._is_whole(name, thorough=True):
            raise ProjectError(
                f"{self.path / name} is missing or damaged. To rebuild it, run the `ncars label` or `ncars import` "
                "command that added its recording again; `ncars status` names the recording."
            )
        return self.path / name

    def damaged(self, thorough: bool = True) -> list[str]:
        """The files that are missing or have another size. If `thorough`, also those with another content."""
        return [name for name in self.checksums if not self._is_whole(name, thorough)]

    def _is_whole(self, name: str, thorough: bool) -> bool:
        if name not in self.checksums or not (self.path / name).is_file():
            return False
        stamp = self._stamp(name)
        if stamp[0] != self.checksums[name].size:
            return False
        if thorough and self._found_whole.get(name) != stamp:
            if checksum_of(self.path / name) != self.checksums[name]:
                return False
            self._found_whole[name] = stamp
        return True

    def _stamp(self, name: str) -> tuple[int, int]:
        facts = (self.path / name).stat()
        return facts.st_size, facts.st_mtime_ns
