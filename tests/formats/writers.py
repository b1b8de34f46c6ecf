"""Each format written the slow and literal way, from its specification, as the readers' oracle."""

import struct
from itertools import groupby

import cramjam
import h5py
import numpy as np
import scipy.io

from ncars_tools.events import concatenate, make_events

NO_EVENTS = concatenate([])
_OUTPUTS = {"EVTS": "events", "FRME": "frames", "IMUS": "imu"}


def random_events(count, seed=0, size_wh=(304, 240), start_us=0, step_us=40):
    rng = np.random.default_rng(seed)
    t = start_us + rng.integers(0, step_us, count).cumsum()
    return make_events(t, *(rng.integers(0, top, count) for top in (*size_wh, 2)))


def bursts(count, seed=0, size_wh=(304, 240), start_us=0):
    """Events as a sensor reads them out: some of one row at a time, from left to right."""
    rng = np.random.default_rng(seed)
    rows = random_events(count, seed, (size_wh[0] - 40, size_wh[1]), start_us, step_us=3)
    row = np.cumsum(rng.random(count) < 0.4)
    place = np.minimum(np.arange(count) - row.searchsorted(row), 19)
    events = rows[row.clip(max=count - 1)]
    events["x"] += 2 * place
    return events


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


def write_aedat2(path, events, chip="DVS128", frames=(), named=True, rolling=False):
    """`frames` are times and images of 10 bits. Each is read 1 ms before and after its time."""
    header = f"# AEChip: ch.unizh.ini.jaer.chip.retina.{chip}" if named else "# Timestamps tick is 1 us"
    records = []
    for t, x, y, p in events.tolist():
        if chip == "DVS128":
            records.append(((127 - y) << 8 | (127 - x) << 1 | 1 - p, t))
        elif chip == "DVS640":
            records.append(((479 - y) << 11 | (639 - x) << 1 | p, t))
        else:
            records.append(((259 - y) << 22 | (345 - x) << 12 | p << 11, t))
            records.append((1 << 31 | 3 << 10 | 77 << 12, t))  # the inertial unit
    records = [np.array(records, np.int64).reshape(-1, 2)]
    for t, image in frames:
        x, y = np.indices((346, 260))  # column by column
        pixels, times = 1 << 31 | (259 - y) << 22 | (345 - x) << 12, t + rolling * 50 * (x - 172)
        records.append(np.stack([pixels | 1000, times - 1000], axis=-1).reshape(-1, 2))
        records.append(np.stack([pixels | 1 << 10 | 1000 - image.T, times + 1000], axis=-1).reshape(-1, 2))
    records = np.concatenate(records)
    records = records[records[:, 1].argsort(kind="stable")] % 2**32
    path.write_bytes(f"#!AER-DAT2.0\r\n{header}\r\n".encode() + records.astype(">u4").tobytes())
    return path


def caer_packets(events, frames=(), packet_events=50):
    """The header and the body of each of libcaer's packets."""
    for t, image in frames:
        body = struct.pack("<9i", 3, t - 2000, t + 9000, t - 1000, t + 1000, *image.shape[::-1], 0, 0)
        body += (image.astype("<u2") << 8).tobytes()
        yield struct.pack("<hh6i", 2, 1, len(body), 8, 0, 1, 1, 1), body
    for overflow in np.unique(events["t"] >> 31).tolist():
        rows = events[events["t"] >> 31 == overflow].tolist()
        for packet in (rows[i : i + packet_events] for i in range(0, len(rows), packet_events)):
            yield struct.pack("<hh6i", 3, 1, 36, 4, overflow, 1, 1, 1), bytes(36)  # the inertial unit
            body = bytes(8)  # an event that a filter marked as not valid
            body += b"".join(struct.pack("<Ii", x << 17 | y << 2 | p << 1 | 1, t % 2**31) for t, x, y, p in packet)
            yield struct.pack("<hh6i", 1, 1, 8, 4, overflow, len(packet) + 1, len(packet) + 1, len(packet)), body


def write_aedat3(path, events, frames=()):
    header = f"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: {'DAVIS346B' if frames else 'DVS128'}\r\n#!END-HEADER\r\n"
    path.write_bytes(header.encode() + b"".join(map(b"".join, caer_packets(events, frames))))
    return path


def write_ddd(path, events, frames=()):
    packets = list(caer_packets(events, frames))
    with h5py.File(path, "w") as file:
        table = file.create_dataset("dvs/data", (len(packets) + 20, 3), h5py.vlen_dtype(np.uint8))
        for row, packet in enumerate(packets):
            table[row] = [np.frombuffer(part, np.uint8) for part in (b"1500000000000000", *packet)]
    return path


def _vectors(events, pixels):
    """Runs of events that share a time, a row and a polarity, and go right within a group of `pixels` columns."""
    vectors = []
    for t, x, y, p in events.tolist():
        place, bit = [t, x - x % pixels, y, p], 1 << x % pixels
        if not vectors or vectors[-1][:4] != place or vectors[-1][4] >= bit:
            vectors.append([*place, 0])
        vectors[-1][4] |= bit
    return vectors


def evt3_words(events):
    words, high, low, row = [], None, None, None
    for t, x, y, p, mask in _vectors(events, 32):
        words += [8 << 12 | t >> 12 & 4095] * (t >> 12 != high) + [6 << 12 | t & 4095] * (t != low) + [y] * (y != row)
        high, low, row = t >> 12, t, y
        if mask.bit_count() == 1:
            words.append(2 << 12 | p << 11 | x + mask.bit_length() - 1)
        else:
            words += [3 << 12 | p << 11 | x, 4 << 12 | mask & 4095, 4 << 12 | mask >> 12 & 4095, 5 << 12 | mask >> 24]
    return np.array(words, "<u2")


def write_evt(path, events, version="2.0", lines="% geometry 304x240\n"):
    words, high = [], None
    for t, x, y, p, mask in _vectors(events, 32 if version == "2.1" else 1) if version != "3.0" else ():
        words += [(0, 8 << 28 | t >> 6 & 2**28 - 1)] * (t >> 6 != high) + [
            (mask, p << 28 | (t & 63) << 22 | x << 11 | y)
        ]
        high = t >> 6
    words = np.array(words, "<u4").reshape(-1, 2)
    body = evt3_words(events) if version == "3.0" else words[:, 1] if version == "2.0" else words
    body = body[:, ::-1] if "legacy" in lines else body
    path.write_bytes(f"% evt {version}\n{lines}% end\n".encode() + body.tobytes())
    return path


def ecf_chunk(events, coding):
    """`coding` is 2 to pack y, x and p, 1 to pack x and p, and 0 for runs and masks."""

    def runs(values, pack, longest):
        for value, run in groupby(values):
            length = len(list(run))
            yield pack(value, min(length, longest)) + (struct.pack("<H", length) if length >= longest else b"")

    def packed(values, bits, code):
        values = [*values, 0, 0, 0]
        for a, b, c, d in zip(*[iter(values)] * 4, strict=False):
            one, two = 2**bits, 4**bits
            yield struct.pack(code, a * one + b % one, b // one * two + c % two, c // two * two * one + d)

    t, x, y, p = (events[field].tolist() for field in "txyp")
    parts, now = [struct.pack("<IQ", len(t) << 2 | coding, t[0])], t[0]
    for time, run in groupby(t):
        step, now = time - now, time
        if step >= 15:
            parts.append(bytes(0xF0 | int(digit, 16) for digit in f"{step:x}"[::-1]))
        parts += runs([step * (step < 15) for _ in run], lambda step, length: bytes([step << 4 | length]), 15)
    if coding == 2:
        return b"".join([*parts, *packed([c << 12 | r << 1 | s for c, r, s in zip(y, x, p, strict=True)], 8, "<3I")])
    parts += runs(y, lambda row, length: struct.pack("<H", row << 5 | length), 31)
    if coding == 1:
        return b"".join([*parts, *packed([column << 1 | sign for column, sign in zip(x, p, strict=True)], 4, "<3H")])
    words, last = [], None
    for column in x:
        if words and last < column <= (words[-1] >> 5) + 5:
            words[-1] |= 32 >> column - (words[-1] >> 5)
        else:
            words.append(column << 5)
        last = column
    parts.append(np.array(words, "<u2").tobytes())
    return b"".join([*parts, *runs(p, lambda sign, length: bytes([sign << 7 | length]), 127)])


def write_metavision_hdf5(path, events, size_wh=(304, 240), chunk_events=1024, codings=(0, 1, 2)):
    record = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)
    options = {"chunks": (chunk_events,), "maxshape": (None,), "compression": 0x8ECF, "allow_unknown_filter": True}
    with h5py.File(path, "w") as file:
        file.attrs["geometry"] = "{}x{}".format(*size_wh)
        stored = file.create_dataset("CD/events", (len(events),), record, **options)
        for number, start in enumerate(range(0, len(events), chunk_events)):
            chunk = ecf_chunk(events[start : start + chunk_events], codings[number % len(codings)])
            stored.id.write_direct_chunk((start,), chunk)
    return path


def _flatbuffer(identifier, fields):
    """A root table with its size before it. A field is a struct code and a number, or a count and its bytes."""
    table = 12 + -(-(4 + 2 * len(fields)) // 8) * 8 + 4
    vectors_at, slots, vectors = table + 8 + 8 * len(fields), b"", b""
    for place, (code, value) in enumerate(fields):
        if isinstance(value, bytes):
            vectors += bytes(-(len(vectors) + 4) % 8)
            slots += struct.pack("<I4x", vectors_at + len(vectors) - (table + 8 + 8 * place))
            vectors += struct.pack("<I", code) + value + b"\0"
        else:
            slots += struct.pack(code, value).ljust(8, b"\0")
    layout = struct.pack(f"<{2 + len(fields)}H", 4 + 2 * len(fields), 8 + len(slots), *range(8, 8 + len(slots), 8))
    data = struct.pack("<I4s", table - 4, identifier) + layout.ljust(table - 12, b"\0")
    data += struct.pack("<i4x", table - 12) + slots + vectors
    return struct.pack("<I", len(data)) + data


def write_aedat4(
    path, events, frames=(), size_wh=(346, 260), compression=1, second_camera=NO_EVENTS, packet_events=100, boxes=True
):
    """A file that was never closed, and so has no index. One of its streams is of a kind that we do not read."""
    streams = [
        ("EVTS", "DAVIS_1"),
        ("FRME", "DAVIS_1"),
        ("BBOX" if boxes else "IMUS", "DAVIS_1"),
        *[("EVTS", "DAVIS_2")] * bool(len(second_camera)),
    ]
    nodes = "".join(
        f'<node name="{number}" path="/outInfo/{number}/"><attr key="typeIdentifier" type="string">{kind}</attr>'
        f'<attr key="originalOutputName" type="string">{_OUTPUTS.get(kind, kind)}</attr>'
        f'<node name="info" path="/outInfo/{number}/info/"><attr key="sizeX" type="int">{size_wh[0]}</attr>'
        f'<attr key="sizeY" type="int">{size_wh[1]}</attr><attr key="source" type="string">{camera}</attr>'
        "</node></node>"
        for number, (kind, camera) in enumerate(streams)
    )
    description = f'<dv version="2.0"><node name="outInfo" path="/outInfo/">{nodes}</node></dv>'.encode()
    packets = [(2, _flatbuffer(b"BBOX", []))] * boxes
    for t, image in frames:
        times = [("<q", time) for time in (t - 1000, t - 2000, t + 9000, t - 1000, t + 1000)]
        place = [("<h", number) for number in (*image.shape[::-1], 0, 0)]
        pixels = image.nbytes, image.tobytes()
        packets.append((1, _flatbuffer(b"FRME", [*times, ("b", 2 * (image.itemsize == 2)), *place, pixels])))
    record = np.dtype([("t", "<i8"), ("x", "<i2"), ("y", "<i2"), ("p", "i1")], align=True)
    for stream, stored in ((3, second_camera), (0, events)):
        for start in range(0, len(stored), packet_events):
            packet = stored[start : start + packet_events].astype(record)
            packets.append((stream, _flatbuffer(b"EVTS", [(len(packet), packet.tobytes())])))
    compress = {0: bytes, 1: cramjam.lz4.compress, 3: cramjam.zstd.compress}[compression]
    with path.open("wb") as file:
        file.write(b"#!AER-DAT4.0\r\n")
        file.write(_flatbuffer(b"IOHE", [("<i", compression), ("<q", -1), (len(description), description)]))
        for stream, packet in packets:
            data = bytes(compress(packet))
            file.write(struct.pack("<ii", stream, len(data)) + data)
    return path


def write_npz(path, events):
    np.savez_compressed(path, **{field: events[field] for field in "xytp"})
    return path


def write_text(path, events):
    path.write_text("t,x,y,p\n" + "".join(f"{t},{x},{y},{p}\n" for t, x, y, p in events.tolist()))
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
