"""Each format written the slow and literal way, from its specification, as the readers' oracle."""

import struct

import h5py
import numpy as np
import scipy.io

from ncars_tools.events import concatenate, make_events

NO_EVENTS = concatenate([])


def random_events(count, seed=0, size_wh=(304, 240), start_us=0, step_us=40):
    rng = np.random.default_rng(seed)
    t = start_us + rng.integers(0, step_us, count).cumsum()
    return make_events(t, *(rng.integers(0, top, count) for top in (*size_wh, 2)))


def dat_bytes(events, version=2, lines=(), newline="\n", kind=0):
    t, x, y, p = (events[field].astype(np.int64) for field in "txyp")
    word = x + (y << 14) + (p << 28) if version == 2 else x + (y << 9) + (p << 17)
    records = np.stack([t % 2**32, word], axis=1).astype("<u4").tobytes()
    if version == 0:
        return records
    header = "".join(f"% {line}{newline}" for line in ("Data file containing events", f"Version {version}", *lines))
    return header.encode() + bytes([kind, 8]) + records


def write_dat(path, events, crossings=None, **options):
    path.write_bytes(dat_bytes(events, **options))
    if crossings is not None:
        path.with_name(path.name.replace("_td", "_aps")).write_bytes(dat_bytes(crossings, **options))
    return path


def _merged(events, crossings):
    """(t, x, y, p, is_crossing) in order of time."""
    both = [(*event, 0) for event in events.tolist()] + [(*crossing, 1) for crossing in crossings.tolist()]
    return sorted(both, key=lambda record: record[0])


def write_es(path, events, crossings=None, size_wh=(304, 240)):
    is_atis = crossings is not None
    data = bytearray(b"Event Stream\2\0\0" + struct.pack("<BHH", 1 + is_atis, *size_wh))
    now = 0
    for t, x, y, p, is_crossing in _merged(events, crossings if is_atis else NO_EVENTS):
        overflows, delta = divmod(t - now, 63 if is_atis else 127)
        if is_atis:
            data += b"\xff" * (overflows // 3) + bytes([0xFC + overflows % 3] if overflows % 3 else [])
        else:
            data += b"\xff" * overflows
        lead = delta << 2 | p << 1 | is_crossing if is_atis else delta << 1 | p
        data += struct.pack("<BHH", lead, x, (size_wh[1] - 1 - y) % 2**16)
        now = t
    path.write_bytes(data)
    return path


def write_val(path, events, crossings=NO_EVENTS, version=1):
    bits = 13 if version == 1 else 16

    def record(t, x, y, p, kind):
        if version == 2:
            return struct.pack("<BBHHH", p, kind, y, x, t)
        return bytes([t & 255, t >> 8 | (x >> 8) << 5 | (kind == 1) << 6 | p << 7, x & 255, y])

    data, overflows = bytearray(b"winv2\n" if version == 2 else b""), 0
    for t, *rest in _merged(events, crossings):
        data += record(0, 305, 240, 0, 2) * ((t >> bits) - overflows) + record(t % 2**bits, *rest)
        overflows = t >> bits
    path.write_bytes(data)
    return path


def _matlab_struct(events, origin, polarities):
    x, y, p = events["x"] + origin, events["y"] + origin, np.array(polarities)[events["p"]]
    return {name: column.astype(float) for name, column in {"x": x, "y": y, "ts": events["t"], "p": p}.items()}


def write_mat(path, events, crossings=NO_EVENTS, origin=1, polarities=(0, 1)):
    structs = {"TD": _matlab_struct(events, origin, polarities), "EM": _matlab_struct(crossings, origin, (0, 1))}
    scipy.io.savemat(path, structs)
    return path


def write_mat_73(path, events, crossings=NO_EVENTS):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, stream in (("TD", events), ("EM", crossings)):
            for field, column in _matlab_struct(stream, 1, (0, 1)).items():
                file[f"{name}/{field}"] = column[None]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return path


def write_nmnist(path, events):
    path.write_bytes(b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3, "big") for t, x, y, p in events.tolist()))
    return path


def write_aedat2(path, events, chip="DVS128"):
    data = bytearray(f"#!AER-DAT2.0\r\n# AEChip: ch.unizh.ini.jaer.chip.retina.{chip}\r\n".encode())
    for t, x, y, p in events.tolist():
        if chip == "DVS128":
            data += struct.pack(">II", (127 - y) << 8 | (127 - x) << 1 | 1 - p, t % 2**32)
        else:
            data += struct.pack(">II", (259 - y) << 22 | (345 - x) << 12 | p << 11, t % 2**32)
            data += struct.pack(">II", 1 << 31 | 77, t % 2**32)  # a pixel of a frame
    path.write_bytes(data)
    return path


def write_aedat3(path, events, packet_events=50):
    data = bytearray(b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n")
    for overflow in np.unique(events["t"] >> 31).tolist():
        rows = events[events["t"] >> 31 == overflow].tolist()
        for packet in (rows[i : i + packet_events] for i in range(0, len(rows), packet_events)):
            data += struct.pack("<hh6i", 3, 1, 36, 4, overflow, 1, 1, 1) + bytes(36)  # the inertial unit
            data += struct.pack("<hh6i", 1, 1, 8, 4, overflow, len(packet) + 1, len(packet) + 1, len(packet))
            data += bytes(8)  # an event that a filter marked as not valid
            data += b"".join(struct.pack("<Ii", x << 17 | y << 2 | p << 1 | 1, t % 2**31) for t, x, y, p in packet)
    path.write_bytes(data)
    return path


def write_evt(path, events, version=2, size="% geometry 304x240\n"):
    data = bytearray(f"% evt {version}.0\n{size}% end\n".encode())
    for t, x, y, p in events.tolist():
        if version == 2:
            data += struct.pack("<II", 8 << 28 | t >> 6, p << 28 | (t & 63) << 22 | x << 11 | y)
        else:
            data += struct.pack("<4H", 8 << 12 | t >> 12 & 4095, 6 << 12 | t & 4095, y, 2 << 12 | p << 11 | x)
    path.write_bytes(data)
    return path


def write_dsec(path, events):
    offset_us = events["t"][0] if len(events) else 0
    with h5py.File(path, "w") as file:
        file["t_offset"], file["events/t"] = offset_us, (events["t"] - offset_us).astype(np.uint32)
        for field in "xyp":
            file[f"events/{field}"] = events[field].astype(np.uint16)
    return path


def write_npy(path, events):
    np.save(path, events[["x", "y", "p", "t"]].astype([("x", "u2"), ("y", "i8"), ("p", "?"), ("t", ">u8")]))
    return path
