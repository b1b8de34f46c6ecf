"""Telling whether a recording is new, one seen before, or one that has changed since."""

import logging
from collections.abc import Collection, Iterable
from itertools import chain, count
from pathlib import Path

import xxhash

from annotate.project.store import Entry
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress
from ncars_tools.streams.event_file import EventFile

logger = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 20
_PART_BYTES = 1 << 25  # fingerprints are stored in projects, and depend on this


def identify(source: EventFile, known: Collection[Entry], other_names: Iterable[str]) -> Entry:
    """The entry of a recording, as its file is now. Recordings are told apart by content, not by name."""
    place = str(source.path.resolve())
    # Reading 50 GB takes minutes, so files that were not touched since the last run are not read again.
    facts = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in _files(source.files)]
    stamp = xxhash.xxh3_64_hexdigest(ascii(facts).encode())
    fingerprint = next((each.fingerprint for each in known if each.stamp == stamp), None) or fingerprint_of(
        source.files
    )

    old = next((each for each in known if each.fingerprint == fingerprint), None)
    old = old or next((each for each in known if each.source == place), None)
    if old is None:
        name = _free_name(source, {*other_names, *(each.name for each in known)})
        return Entry(name, place, fingerprint, stamp, "started")
    if old.source != place and old.stage != "removed":
        logger.info("%s is the recording that the project already has as %s.", source.path, old.name)
    return old._replace(source=place, fingerprint=fingerprint, stamp=stamp)


def _free_name(source: EventFile, taken: set[str]) -> str:
    """Names become file names in exports, so they must differ in more than case."""
    name, folder = (text.encode(errors="replace").decode() for text in (source.name, source.path.resolve().parent.name))
    choices = chain([name, f"{folder}_{name}"], (f"{folder}_{name}_{number}" for number in count(2)))
    free = next(each for each in choices if each.casefold() not in map(str.casefold, taken))
    if free != name:
        logger.info("The project has another recording named %s, so %s is called %s.", name, source.path, free)
    return free


def _files(paths: Iterable[Path]) -> list[Path]:
    return [
        file for path in paths for file in (sorted(path.glob("[!.]*.*")) if path.is_dir() else [path]) if file.is_file()
    ]


def fingerprint_of(paths: Iterable[Path]) -> str:
    """A hash of the content of files, and of the files in folders."""
    parts = [(path, start) for path in _files(paths) for start in range(0, path.stat().st_size, _PART_BYTES)]
    digests = progress(ordered_map(_digest_part, parts), "Checking", total=len(parts), unit="part", delay=1)
    return xxhash.xxh3_128_hexdigest(b"".join(digests))


def _digest_part(part: tuple[Path, int]) -> bytes:
    path, start = part
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(_PART_BYTES // _BLOCK_BYTES):
            digest.update(file.read(_BLOCK_BYTES))
    return digest.digest()
