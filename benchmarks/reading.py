"""Reading DAT, against faery and expelliarmus where they are installed.

python -m benchmarks.reading [--events 50000000] [--samples FOLDER_OF_NCARS]
"""

import argparse
import tempfile
import time
import tracemalloc
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ncars_tools import open_events, read_events
from ncars_tools.events import make_events
from ncars_tools.formats.dat import dat_writer

BLOCK = 1_000_000


def write_recording(path, count, jitter_us=0):
    rng = np.random.default_rng(0)
    t = np.sort(rng.integers(0, 2_000_000, BLOCK)) + rng.integers(0, jitter_us + 1, BLOCK)
    events = make_events(t, *(rng.integers(0, top, BLOCK) for top in (304, 240, 2)))
    with dat_writer(path, (304, 240)) as write:
        for _ in range(count // BLOCK):
            write(events)
            events["t"] += 2_000_000


def readers(path):
    """For each reader, a function that reads the whole file and one that streams it. Both return the count."""
    found = {"ncars-tools": (lambda: len(read_events(path)), lambda: sum(map(len, open_events(path).events())))}
    if find_spec("faery"):
        import faery

        def packets():
            return faery.dat.Decoder(path, None, None)

        found["faery"] = lambda: len(np.concatenate(list(packets()))), lambda: sum(map(len, packets()))
    if find_spec("expelliarmus"):
        from expelliarmus import Wizard

        found["expelliarmus"] = (
            lambda: len(Wizard("dat").read(path)),
            lambda: sum(map(len, Wizard("dat", path, chunk_size=1 << 16).read_chunk())),
        )
    return found


def rate(read, count, repeats=5):
    """The best of a few runs, in items a second."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        assert read() == count
        seconds.append(time.perf_counter() - start)
    return count / min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50 * BLOCK)
    parser.add_argument("--samples", type=Path, help="also time reading each DAT file under this folder")
    arguments = parser.parse_args()
    count = max(arguments.events // BLOCK, 1) * BLOCK

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "drive_td.dat"
        write_recording(path, count)
        read_whole, stream = readers(path)["ncars-tools"]
        print(f"first read in this process, which loads numba: {count / rate(read_whole, count, 1):.2f} s")
        rates = {name: np.array([rate(read, count) for read in reads]) / 1e6 for name, reads in readers(path).items()}
        print(f"{count:,} events, in M events/s (and how many times as fast ncars-tools is)")
        for name, (whole, streamed) in rates.items():
            lead = rates["ncars-tools"] / rates[name]
            print(f"{name:<14} whole {whole:5.0f} ({lead[0]:.1f})  streamed {streamed:5.0f} ({lead[1]:.1f})")

        tracemalloc.start()
        stream()
        print(f"peak memory while streaming: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
        write_recording(path, count, jitter_us=10)
        print(f"streamed, when every chunk needs sorting: {rate(stream, count, 1) / 1e6:.0f} M events/s")

    if arguments.samples:
        paths = sorted(arguments.samples.rglob("*.dat"))
        files_a_second = rate(lambda: len([len(read_events(path)) for path in paths]), len(paths), 2)
        print(f"{len(paths):,} small files: {files_a_second:,.0f} a second")


if __name__ == "__main__":
    main()
