"""Reading each format, against the other Python packages for it that are installed, and the memory that it takes.

python -m benchmarks.reading [FORMAT...] [--events 10000000] [--memory] [--samples FOLDER_OF_NCARS]

The others are pandas, faery, expelliarmus, evt3, aedat, dv-processing and evlib. Rates are of reading a whole file
into memory; h5py and NumPy, which know nothing of events, also join their columns into one array. With
--memory, a fresh process streams each file instead, and its peak memory is shown.
"""

import argparse
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import polars as pl

from ncars_tools import read_events
from ncars_tools.events import make_events
from ncars_tools.formats.dat import dat_writer
from tests.formats import writers

BLOCK, BLOCK_US, SIZE_WH = 1 << 19, 1 << 18, (640, 480)  # a file repeats one block
EVENTS = writers.bursts(BLOCK, size_wh=SIZE_WH)
STREAM = """
import sys, ncars_tools
count = sum(map(len, ncars_tools.open_events(sys.argv[1]).events()))
print(count, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def blocks(count):
    for number in range(count):
        events = EVENTS.view("V13").copy().view(EVENTS.dtype)
        events["t"] += number * BLOCK_US
        yield events


def write_dat(path, count):
    with dat_writer(path, SIZE_WH) as write:
        for events in blocks(count):
            write(events)


def write_raw(path, count):
    version = path.stem[3] + "." + path.stem[4]
    name = "EVT" + version.replace(".", "").rstrip("0")
    header = f"% evt {version}\n% format {name};height=480;width=640\n% geometry 640x480\n% end\n".encode()
    body = writers.write_evt(path, EVENTS, version).read_bytes().partition(b"% end\n")[2]
    with path.open("wb") as file:
        file.write(header)
        for number in range(count):
            file.write(later(np.frombuffer(body, {"2.0": "<u4", "2.1": "<u8", "3.0": "<u2"}[version]), number))


def later(words, blocks):
    """The words of a RAW file, with their times some blocks later."""
    bits, words = 8 * words.itemsize, words.copy()
    is_high = words >> bits - 4 == 8
    if bits == 16:
        words[is_high] = 8 << 12 | words[is_high] + (blocks * BLOCK_US >> 12) % 4096 & 4095
    else:
        words[is_high] += blocks * BLOCK_US >> 6 << bits - 32
    return words


def write_text(path, count):
    with path.open("wb") as file:
        for number, events in enumerate(blocks(count)):
            table = pl.DataFrame({field: events[field].copy() for field in "txyp"})
            table = table.with_columns(pl.col("t") / 1e6) if "seconds" in path.name else table
            table.write_csv(file, include_header=not number, float_precision=6)


def write_aedat4(path, count):
    start = len(writers.write_aedat4(path, EVENTS[:0], size_wh=SIZE_WH, boxes=False).read_bytes())
    with path.open("ab") as file:
        for events in blocks(count):
            part = writers.write_aedat4(
                path.with_suffix(".part"), events, (), SIZE_WH, packet_events=20_000, boxes=False
            )
            file.write(part.read_bytes()[start:])


def write_aedat2(path, count):
    with path.open("wb") as file:
        file.write(b"#!AER-DAT2.0\r\n# AEChip: eu.seebetter.ini.chips.davis.Davis640\r\n")
        for events in blocks(count):
            t, x, y, p = (events[field].astype(np.int64) for field in "txyp")
            file.write(((479 - y << 22 | 639 - x << 12 | p << 11) << 32 | t).astype(">u8"))


def write_ecf(path, count):
    size = 16_384
    with h5py.File(writers.write_metavision_hdf5(path, EVENTS, SIZE_WH, size, codings=[0]), "a") as file:
        stored = file["CD/events"]
        chunks = {start: stored.id.read_direct_chunk((start,))[1] for start in range(0, BLOCK, size)}
        stored.resize((count * BLOCK,))
        for number in range(count):
            for start, chunk in chunks.items():
                first_us = struct.pack("<q", EVENTS["t"][start] + number * BLOCK_US)
                stored.id.write_direct_chunk((number * BLOCK + start,), chunk[:4] + first_us + chunk[12:])


def write_dsec(path, count):
    with h5py.File(path, "w") as file:
        file["t_offset"] = 0
        options = {"chunks": (1 << 16,), **hdf5plugin.Blosc("zstd", 1)}
        for field, dtype in zip("txyp", ("u4", "u2", "u2", "u1"), strict=True):
            stored = file.create_dataset(f"events/{field}", (count * BLOCK,), dtype, **options)
            for number, events in enumerate(blocks(count)):
                stored[number * BLOCK : (number + 1) * BLOCK] = events[field].astype(dtype)


def write_npz(path, count):
    with zipfile.ZipFile(path, "w") as archive:
        for field in "txyp":
            with archive.open(f"{field}.npy", "w", force_zip64=True) as file:
                header = {"descr": EVENTS.dtype[field].str, "fortran_order": False, "shape": (count * BLOCK,)}
                np.lib.format.write_array_header_1_0(file, header)
                for events in blocks(count):
                    file.write(events[field].tobytes())


def write_bag(path, count):
    from rosbags.rosbag1 import Writer

    from tests.formats.test_ros import Bag

    with Writer(path) as bag:
        connection = bag.add_connection("/dvs/events", "dvs_msgs/msg/EventArray", typestore=Bag("bag").store)
        for events in (part for block in blocks(count) for part in np.array_split(block, 8)):
            columns = events["x"], events["y"], events["t"] // 10**6, events["t"] % 10**6 * 1000, events["p"]
            records = np.rec.fromarrays(columns, "<u2,<u2,<u4,<u4,u1").tobytes()
            bag.write(
                connection, int(events["t"][-1]) * 1000, struct.pack("<7I", 0, 0, 0, 0, 480, 640, len(events)) + records
            )


def by_dv(dv, path):
    recording = dv.io.MonoCameraRecording(path)
    return len(np.concatenate([batch.numpy() for batch in iter(recording.getNextEventBatch, None)]))


def by_rosbags(_, path):
    from rosbags.highlevel import AnyReader

    with AnyReader([Path(path)]) as bag:
        return sum(len(bag.deserialize(data, each.msgtype).events) for each, _, data in bag.messages())


def by_h5py(_, path):
    with h5py.File(path) as file:
        return len(make_events(*(file[f"events/{field}"][()] for field in "txyp")))


def by_expelliarmus(encoding):
    return lambda library, path: len(library.Wizard(encoding).read(path))


# Each peer is a function of its library and a path, and returns how many events it read.
FAERY = {"faery": lambda faery, path: len(np.concatenate(list(faery.events_stream_from_file(path))))}
EVLIB = {"evlib": lambda evlib, path: len(evlib.load_events(path).collect())}
PANDAS = {"pandas": lambda pandas, path: len(pandas.read_csv(path))}
EVT3 = {"evt3": lambda evt3, path: len(evt3.decode_file(path).x)}
AEDAT = {"aedat": lambda aedat, path: len(np.concatenate([packet["events"] for packet in aedat.Decoder(path)]))}
FORMATS = {
    "drive.dat": (write_dat, {"expelliarmus": by_expelliarmus("dat"), **FAERY}),
    "evt20.raw": (write_raw, {"expelliarmus": by_expelliarmus("evt2"), **FAERY, **EVLIB}),
    "evt21.raw": (write_raw, EVLIB),
    "evt30.raw": (write_raw, {"expelliarmus": by_expelliarmus("evt3"), **EVT3, **FAERY, **EVLIB}),
    "drive.aedat4": (write_aedat4, {**AEDAT, "dv_processing": by_dv, **FAERY}),
    "drive.aedat": (write_aedat2, EVLIB),
    "ecf.hdf5": (write_ecf, EVLIB),
    "dsec.h5": (write_dsec, {"h5py": by_h5py, **EVLIB}),
    "drive.npz": (write_npz, {"numpy": lambda _, path: len(make_events(*np.load(path).values()))}),
    "drive.bag": (write_bag, {"rosbags": by_rosbags}),
    "whole.csv": (write_text, PANDAS),
    "seconds.csv": (write_text, PANDAS),
}


def rates(read, count, repeats=3):
    """The best of a few runs, in millions a second of processor time and a second by the clock."""
    seconds = []
    while len(seconds) < repeats and sum(processor for processor, _ in seconds[1:] or seconds[:1]) < 3:
        start = np.array([time.process_time(), time.perf_counter()])
        if (found := read()) != count:
            raise ValueError(f"{found:,} events of {count:,}")
        seconds.append([time.process_time(), time.perf_counter()] - start)
    return count / 1e6 / np.min(seconds, axis=0)


def compare(path, count, peers):
    read_events(path)  # loads what is compiled
    ours = rates(lambda: len(read_events(path)), count)
    print(f"{path.name:<13}{'ncars-tools':<15}{ours[0]:6.1f}{ours[1]:7.1f}")
    for name in filter(find_spec, peers):
        try:
            library = import_module(name)
            theirs = rates(lambda name=name, library=library: peers[name](library, str(path)), count)
        except Exception as error:
            print(f"{'':<13}{name:<15}fails: {str(error)[:70]!r}")
        else:
            lead = ours / theirs
            print(f"{'':<13}{name:<15}{theirs[0]:6.1f}{theirs[1]:7.1f}   our lead: {lead[0]:.1f}, {lead[1]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--memory", action="store_true", help="needs Linux")
    parser.add_argument("--samples", type=Path, help="also time reading each DAT file under this folder")
    arguments = parser.parse_args()
    count = -(-arguments.events // BLOCK)
    print(
        f"{count * BLOCK:,} events"
        + ("" if arguments.memory else "; millions a second of processor time, and by the clock")
    )
    for name in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            (write, peers), path = FORMATS[name], Path(folder) / name
            write(path, count)
            if arguments.memory:
                found, peak_kb = map(int, subprocess.check_output([sys.executable, "-c", STREAM, path]).split())
                print(f"{name:<13}{found:,} events streamed in {peak_kb / 1000:.0f} MB")
            else:
                compare(path, count * BLOCK, peers)
    if arguments.samples:
        paths = sorted(arguments.samples.rglob("*.dat"))
        rate = rates(lambda: len([len(read_events(path)) for path in paths]), len(paths))[0]
        print(f"{len(paths):,} small files: {rate * 1e6:,.0f} a second of processor time")


if __name__ == "__main__":
    main()
