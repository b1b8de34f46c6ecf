"""A dataset that appears whole or not at all, and replaces nothing but an untouched earlier one, on request."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ncars_tools.atomic import sync_folder
from ncars_tools.datasets.catalog import DESCRIPTION_FILE, HDF5_FILE, Description
from ncars_tools.datasets.manifest import MANIFEST_FILE
from ncars_tools.datasets.tree import is_litter
from ncars_tools.errors import DatasetError
from ncars_tools.progress import progress

CHECKSUMS_FILE = "SHA256SUMS"
CARD_FILE, SHEET_FILE = "README.md", "contact_sheet.png"


class Output:
    """The hidden folder in which a dataset is put together. Threads may write to it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.digests: dict[str, str] = {}
        self._made: set[str] = set()
        self.make_folder("")

    def make_folder(self, name: str) -> None:
        if name not in self._made:
            (self.folder / name).mkdir(parents=True, exist_ok=True)
            self._made.add(name)

    def write(self, name: str, content: bytes) -> None:
        self.make_folder(name.rpartition("/")[0])
        # Exclusive: where the file system ignores case, two names may be one file.
        with open(f"{self.folder}/{name}", "xb") as file:  # noqa: PTH123 (a Path costs as much as the write)
            file.write(content)
        self.digests[name] = hashlib.sha256(content).hexdigest()

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """A path for a library to write to."""
        self.make_folder(name.rpartition("/")[0])
        yield self.folder / name
        self.digests[name] = _digest(self.folder / name)


@contextmanager
def staged_output(
    out: Path, single_file: bool = False, replace: bool = False, before_renaming: Callable[[], None] = lambda: None
) -> Iterator[Output]:
    """Yield an `Output` that becomes `out`, with checksums, if the block succeeds.

    Args:
        out: where the dataset goes.
        single_file: the output's HDF5 file becomes `out`, and takes the other files in.
        replace: an earlier dataset at `out` gives way even to one with other contents.
        before_renaming: called once nothing speaks against the dataset, just before it appears.
    """
    out = out.expanduser().resolve()
    if out.is_mount() or Path.cwd().is_relative_to(out):
        raise DatasetError(f"{out} is the current folder or a whole disk. Name a new folder inside it.")
    try:
        with _work_folder(out) as work:
            _refuse_foreign_files(out, single_file)
            before = _snapshot(out)
            yield (output := Output(work / "new"))
            finished = _pack_single_file(output) if single_file else _add_checksums(output)
            if before and not replace and (difference := _difference(out, finished)):
                raise DatasetError(
                    f"{out} holds an earlier dataset, and this one differs ({difference}). Name a new "
                    "place to keep both, or add --replace."
                )
            if _snapshot(out) != before:
                raise DatasetError(f"{out} was changed while its replacement was being written. Run the command again.")
            before_renaming()
            if out.is_dir():
                out.rename(work / "old")
            finished.replace(out)
            sync_folder(out.parent)
    except OSError as error:
        raise DatasetError(
            f"{out} could not be written: {error}. Nothing was changed. "
            "Check the path, its permissions and the free space, then run the command again."
        ) from None


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """A folder beside `out`, held by one run at a time. What a killed run left in it is dealt with first."""
    work = out.with_name(f".{out.name}.partial")
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise DatasetError(f"Another command is writing {out}. Wait for it to end, or name another place.") from None
    try:
        _clear(work, out)
        yield work
    finally:
        _clear(work, out)
        lock.release()
        shutil.rmtree(work, ignore_errors=True)


def _clear(work: Path, out: Path) -> None:
    if (work / "old").exists():
        # Stopped between the two renames, the earlier dataset goes back. Otherwise it gives up its name before it is
        # deleted, so that half of it is never taken for the whole.
        (work / "old").rename(work / "spent" if out.exists() else out)
    for name in ("new", "spent"):
        shutil.rmtree(work / name, ignore_errors=True)


def _identity(dataset: Path) -> str:
    return _digest(dataset / CHECKSUMS_FILE if dataset.is_dir() else dataset)


def _difference(old: Path, new: Path) -> str:
    """How the contents differ, in words. The card is no part of them, nor is a column that the list has gained."""
    from ncars_tools.datasets.changes import compare_rows, diff, listed_rows
    from ncars_tools.datasets.layouts import read_catalog

    if _identity(old) == _identity(new):
        return ""
    before, now = listed_rows(old), listed_rows(new)
    if summary := compare_rows(before, now).summary():
        return summary
    if len(before) != len(now) or not all(row.items() <= other.items() for row, other in zip(before, now, strict=True)):
        return "in what it lists about its samples"
    digests = [_checksums(path) for path in (old, new)]
    changed = {name for name, _ in digests[0].items() ^ digests[1].items()} - {CARD_FILE, SHEET_FILE, MANIFEST_FILE}
    # An HDF5 file holds the list too, so only its events can tell.
    if old.is_file() or (changed == {HDF5_FILE} and all(HDF5_FILE in each for each in digests)):
        is_alike = read_catalog(old).description == read_catalog(new).description
        return diff(old, new).summary() if is_alike else "in its classes or its rules"
    return f"in {min(changed)}" if changed else ""


def _add_checksums(output: Output) -> Path:
    lines = (f"{digest}  {name}\n" for name, digest in sorted(output.digests.items()))
    output.write(CHECKSUMS_FILE, "".join(lines).encode("utf-8", "surrogateescape"))
    return output.folder


def _pack_single_file(output: Output) -> Path:
    from ncars_tools.datasets.layouts.hdf5 import attach_files

    others = sorted(output.digests.keys() - {HDF5_FILE, MANIFEST_FILE, DESCRIPTION_FILE})
    attach_files(output.folder / HDF5_FILE, {name: (output.folder / name).read_bytes() for name in others})
    return output.folder / HDF5_FILE


def _refuse_foreign_files(out: Path, single_file: bool) -> None:
    if not out.exists():
        return
    if single_file:
        from ncars_tools.datasets.layouts.hdf5 import is_as_written

        if not is_as_written(out):
            raise DatasetError(f"{out} exists, and is not a dataset as ncars-tools wrote it. Name another file.")
        return
    if not out.is_dir():
        raise DatasetError(f"{out} is a file, but this format is a folder. Name another place.")
    names = sorted(_snapshot(out))
    written = _checksums(out)
    if names and not written:
        raise DatasetError(f"{out} holds files that ncars-tools did not write, such as {names[0]}. Name a new folder.")
    for name in progress(names, "Checking the earlier dataset", unit=" files"):
        if name != CHECKSUMS_FILE and (name not in written or _digest(out / name) != written[name]):
            raise DatasetError(
                f"{out / name} was {'changed' if name in written else 'added'} after that dataset was written, and "
                "would be lost. Move it elsewhere, or name a new folder."
            )


def _checksums(folder: Path) -> dict[str, str]:
    """The digests by name, if the folder is a dataset of ours."""
    description, checksums = folder / DESCRIPTION_FILE, folder / CHECKSUMS_FILE
    if not (description.is_file() and checksums.is_file()):
        return {}
    if not Description.from_json(description.read_bytes(), description):
        return {}
    return {line[66:]: line[:64] for line in checksums.read_text("utf-8", "surrogateescape").split("\n")}


def _snapshot(path: Path, prefix: str = "") -> dict[str, int]:
    """When each file under `path` was last changed. A link counts as a file."""
    if not path.is_dir():
        return {"": path.stat().st_mtime_ns} if path.exists() else {}
    found: dict[str, int] = {}
    for entry in os.scandir(path):
        if entry.is_dir(follow_symlinks=False):
            found |= _snapshot(Path(entry.path), f"{prefix}{entry.name}/")
        elif not is_litter(entry.name):
            found[prefix + entry.name] = entry.stat(follow_symlinks=False).st_mtime_ns
    return found


def _digest(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        digest = hashlib.sha256()
        while block := file.read(1 << 16):
            digest.update(block)
        return digest.hexdigest()
