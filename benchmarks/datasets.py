"""Size and speed of the dataset layouts, beside the plain NumPy and h5py that one would write instead.

    python -m benchmarks.datasets DATASET WORK_FOLDER

DATASET is in the layout of the N-CARS release. Its samples go to hdf5, to text and back, and are compared.
"""

import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

from ncars_tools import Dataset
from ncars_tools.datasets.writing import convert
from ncars_tools.events import make_events

SHUFFLED = 10_000
SHUFFLED_PLAIN = 1_000


def timed(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def samples_per_second(read, total, count):
    order = np.random.default_rng(0).permutation(total)[:count].tolist()

    def read_all():
        for index in order:
            read(index)

    return len(order) / min(timed(read_all) for _ in range(2))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def plain_dat(path):
    with path.open("rb") as file:
        while file.peek(1).startswith(b"%"):
            file.readline()
        t, word = np.frombuffer(file.read()[2:], "<u4").reshape(-1, 2).T
    return make_events(t, word & 0x3FFF, word >> 14 & 0x3FFF, word >> 28)


def plain_text(path):
    x, y, t, p = np.loadtxt(path, ndmin=2).T
    return make_events(np.rint(t * 1e6), x, y, p)


def plain_hdf5(dataset, path):
    """A gzip-compressed group for each sample, the usual way to keep events in HDF5."""
    with h5py.File(path, "w") as file:
        for index in range(min(len(dataset), SHUFFLED_PLAIN)):
            events = dataset[index][0]
            for field in "txyp":
                file.create_dataset(f"{index}/{field}", data=events[field], compression="gzip")
    file = h5py.File(path)
    return lambda index: make_events(*(file[f"{index}/{field}"][:] for field in "txyp")), len(file)


def main(source, work):
    folders = {"source": source}
    seconds = {}
    for origin, layout in (("source", "hdf5"), ("hdf5", "text"), ("text", "ncars")):
        folders[layout] = work / layout
        seconds[layout] = timed(lambda: convert(folders[origin], folders[layout], layout))  # noqa: B023
    datasets = {name: Dataset(folder, None) for name, folder in folders.items()}
    original, back = datasets["source"], datasets["ncars"]
    same = all(a[1] == b[1] and a[0].tobytes() == b[0].tobytes() for a, b in zip(original, back, strict=True))
    print(f"{len(original):,} samples. After hdf5, text and back: {'the same' if same else 'DIFFERENT'}")

    plain = {
        "ncars": (lambda i: plain_dat(folders["ncars"] / back.paths[i]), len(back)),
        "hdf5": plain_hdf5(original, work / "plain.h5"),
        "text": (lambda i: plain_text(folders["text"] / datasets["text"].paths[i]), len(back)),
    }
    print("layout   size/DAT   convert s   shuffled samples/s   plain samples/s   ratio")
    for layout, (read, total) in plain.items():
        ours = samples_per_second(datasets[layout].__getitem__, len(back), SHUFFLED)
        theirs = samples_per_second(read, total, SHUFFLED if layout == "ncars" else SHUFFLED_PLAIN)
        size = size_of(folders[layout]) / size_of(source)
        print(f"{layout:6} {size:10.3f} {seconds[layout]:11.1f} {ours:20,.0f} {theirs:17,.0f} {ours / theirs:7.1f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(dir=sys.argv[2]) as folder:
        main(Path(sys.argv[1]), Path(folder))
