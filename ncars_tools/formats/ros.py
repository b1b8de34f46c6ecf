"""ROS 1 and ROS 2 bags and MCAP, with the events of `dvs_msgs` or `event_camera_msgs`, and images as frames.

rosbags and mcap read the containers. The few messages are unpacked here, since a general reader makes an object of
every event, and since many ROS 2 bags do not define their messages.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ncars_tools.errors import FormatError
from ncars_tools.events import concatenate
from ncars_tools.formats.aedat3 import polarity_events
from ncars_tools.streams.sensor import checked_size
from ncars_tools.streams.source import DAMAGED, Block, Columns, FileBytes, Frames, Packets, Size, Source
from ncars_tools.streams.units import to_microseconds

# Messages with a list of events, and those with a buffer of encoded ones.
_LISTS = tuple(
    f"{package}/msg/EventArray" for package in ("dvs_msgs", "dv_ros_msgs", "dv_ros2_msgs", "prophesee_event_msgs")
)
_BUFFERS = ("event_camera_msgs/msg/EventPacket", "event_array_msgs/msg/EventArray")
_IMAGE, _COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_CHANNELS = {"mono": 1, "bayer": 1, "8uc1": 1, "16uc1": 1, "rgba": 4, "bgra": 4, "rgb": 3, "bgr": 3, "8uc3": 3}
_NOT_PICTURES = ("render", "event", "depth", "disparity", "flow", "surface", "mask")

_FIELDS = {"names": ["x", "y", "s", "ns", "p"], "formats": ["<u2", "<u2", "<u4", "<u4", "u1"]}
_ROS1_EVENT = np.dtype(_FIELDS)  # type: ignore[call-overload]
_ROS2_EVENT = np.dtype(_FIELDS | {"offsets": [0, 2, 6, 10, 14], "itemsize": 16})  # type: ignore[call-overload]


class _Message:
    """Reads the fields of a message in turn, from after its standard header. ROS 2 aligns each to its size."""

    def __init__(self, data: bytes, is_ros2: bool) -> None:
        # ROS 1 begins with a sequence number, and ROS 2 with a word that gives the byte order.
        self.data, self.is_ros2, self.at = data, is_ros2, 4
        self.stamp_us = self.number("<I") * 10**6 + (self.number("<I") + 500) // 1000
        self.text()

    def number(self, code: str) -> int:
        size = struct.calcsize(code)
        self.at += size + (-(self.at - 4) % size if self.is_ros2 else 0)
        return struct.unpack_from(code, self.data, self.at - size)[0]

    def buffer(self) -> NDArray[np.uint8]:
        size = self.number("<I")
        self.at += size
        return np.frombuffer(self.data, np.uint8, size, self.at - size)

    def text(self) -> str:
        return self.buffer().tobytes().rstrip(b"\0").decode("latin-1")

    def size(self) -> Size:
        height, width = self.number("<I"), self.number("<I")
        return width, height


class _Bag:
    """A ROS 1 bag, or a ROS 2 bag or one of its SQLite files."""

    _LIBRARY = "rosbags"

    def __init__(self, path: Path) -> None:
        self.path, self.is_ros2 = path, path.is_dir() or path.suffix.lower() in (".mcap", ".db3")
        self.types: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        with self._explained(), self._reader() as reader:
            for topic, kind, count in self._topics(reader):
                if count:
                    self.types[topic] = "/msg/".join((kind.partition("/")[0], kind.rpartition("/")[2]))
                    self._counts[topic] += count

    def messages(self, topic: str) -> Iterator[tuple[_Message, float]]:
        with self._explained(), self._reader() as reader:
            for number, data in enumerate(self._data(reader, topic), 1):
                yield _Message(data, self.is_ros2), min(number / self._counts[topic], 1)

    def first(self, topic: str) -> _Message:
        return next(self.messages(topic))[0]

    def _reader(self) -> Any:
        from rosbags import rosbag1, rosbag2

        return (rosbag2 if self.is_ros2 else rosbag1).Reader(self.path)

    def _topics(self, reader: Any) -> Iterator[tuple[str, str, int]]:
        return ((each.topic, each.msgtype, each.msgcount) for each in reader.connections)

    def _data(self, reader: Any, topic: str) -> Iterator[bytes]:
        return (data for _, _, data in reader.messages([each for each in reader.connections if each.topic == topic]))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ImportError:
            raise FormatError(
                f"{self.path}: this format needs {self._LIBRARY}. Install it: pip install {self._LIBRARY}"
            ) from None
        except Exception as error:  # each container and each compression has errors of its own
            mend = "`ros2 bag reindex` or `mcap recover`" if self.is_ros2 else "`rosbag reindex`"
            raise FormatError(
                f"{self.path} cannot be read as a ROS bag ({error or type(error).__name__}). If its recorder was "
                f"killed, mend it with {mend}."
            ) from None


class _Mcap(_Bag):
    """An MCAP file by itself, whose messages may be those of ROS 1. rosbags reads only those of ROS 2."""

    _LIBRARY = "mcap"

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        from mcap.reader import make_reader

        with self.path.open("rb") as stream:
            yield make_reader(stream)

    def _topics(self, reader: Any) -> Iterator[tuple[str, str, int]]:
        if not (summary := reader.get_summary()) or not summary.statistics:
            raise ValueError("it has no index")
        channels = [channel for channel in summary.channels.values() if channel.message_encoding in ("ros1", "cdr")]
        self.is_ros2 = all(channel.message_encoding == "cdr" for channel in channels)
        counts = summary.statistics.channel_message_counts
        return ((each.topic, summary.schemas[each.schema_id].name, counts.get(each.id, 0)) for each in channels)

    def _data(self, reader: Any, topic: str) -> Iterator[bytes]:
        return (message.data for _, _, message in reader.iter_messages([topic]))


def open_source(file: FileBytes) -> Source:
    """`file` is a bag, or the metadata.yaml in the folder of a ROS 2 bag."""
    folder = file.path.parent if file.path.name == "metadata.yaml" else None
    bag = _Mcap(file.path) if file.head.startswith(b"\x89MCAP") else _Bag(folder or file.path)
    cameras = sorted(topic for topic, kind in bag.types.items() if kind in _LISTS + _BUFFERS)
    cameras = [topic for topic in cameras if "trigger" not in topic] or cameras
    if not cameras:
        found = ", ".join(sorted(set(bag.types.values()))) or "no messages"
        raise FormatError(f"{bag.path} has no events of dvs_msgs or event_camera_msgs. It holds {found}.")
    topic = cameras[file.choose_camera(cameras)]
    first = bag.first(topic)
    size = first.size()
    sensor_wh = checked_size(*size, bag.path) if any(size) else None
    events = _events(bag, topic)
    frames = None
    if pictures := _picture_topic(bag, topic, cameras, sensor_wh, file):
        frames = _frames(bag, pictures, _ros_clock_offset_us(bag, topic, events))
    paths = sorted(folder.iterdir()) if folder else ()
    files = tuple(path for path in paths if path.suffix in (".mcap", ".db3", ".zstd")) or (bag.path,)
    name = folder.resolve().name if folder else bag.path.stem
    return Source(f"ROS {1 + bag.is_ros2} bag", name, files, events, sensor_wh, frames=frames, folder=folder)


def _events(bag: _Bag, topic: str) -> Packets:
    def buffers() -> Iterator[tuple[int, str, NDArray[np.uint8], float]]:
        for message, progress in bag.messages(topic):
            message.size()
            message.number("<Q")  # its number in the sequence
            base, encoding = message.number("<Q"), message.text()
            message.number("B")  # the byte order
            yield base, encoding, message.buffer(), progress

    def lists(dropped: Counter[str]) -> Iterator[tuple[Columns, float]]:
        for message, progress in bag.messages(topic):
            try:
                yield _listed_events(message), progress
            except (struct.error, ValueError):
                dropped[DAMAGED] += 1

    def evt3(_: Counter[str]) -> Iterator[Block]:
        from ncars_tools.formats.evt import decode

        return decode((data[: len(data) // 2 * 2].view("<u2"), progress) for _, _, data, progress in buffers())

    def others(_: Counter[str]) -> Iterator[tuple[Columns, float]]:
        return ((_DECODERS[encoding](data, base), progress) for base, _, data, progress in buffers())

    if bag.types[topic] in _LISTS:
        return lists
    if (encoding := next(buffers())[1]) != "evt3" and encoding not in _DECODERS:
        raise FormatError(
            f"{bag.path}: the events of {topic} are encoded as {encoding!r}, which is not read. Convert them to "
            "dvs_msgs with event_camera_legacy_tools."
        )
    return evt3 if encoding == "evt3" else others


def _listed_events(message: _Message) -> Columns:
    message.size()
    count, data, at = message.number("<I"), message.data, message.at
    if message.is_ros2 and count:
        # Alignment puts two bytes before the time of every event but the first. With those, all are alike.
        data, at = b"".join((data[at : at + 4], b"\0\0", data[at + 4 :], b"\0")), 0
    stored = np.frombuffer(data, _ROS2_EVENT if message.is_ros2 else _ROS1_EVENT, count, at)
    t = stored["s"].astype(np.int64) * 10**6 + (stored["ns"] + 500) // 1000
    return Columns(t, stored["x"], stored["y"], stored["p"] > 0)


def _mono(data: NDArray[np.uint8], base_ns: int) -> Columns:
    stored = np.frombuffer(data, [("ns", "<u4"), ("x", "<u2"), ("y", "<u2")], len(data) // 8)
    t = to_microseconds(stored["ns"].astype(np.int64) + base_ns, "ns")
    return Columns(t, stored["x"], stored["y"] & 0x7FFF, stored["y"] > 0x7FFF)


def _libcaer(data: NDArray[np.uint8], base_ns: int) -> Columns:
    columns = polarity_events(data, (base_ns + 500) // 1000)
    wraps = np.cumsum(np.diff(columns.t, prepend=columns.t[:1]) < -(1 << 30))
    return columns._replace(t=columns.t + (wraps << 31))


def _libcaer_compressed(data: NDArray[np.uint8], base_us: int) -> Columns:
    """This is EVT 3.0 with other numbers for the kinds of word, with x and y exchanged, and with a clock of its own."""
    from ncars_tools.formats import evt

    kinds = np.full(16, 15, np.uint16)
    kinds[:7] = evt.TIME_HIGH, evt.TIME_LOW, evt.ADDRESS_Y, evt.ADDRESS_X, evt.VECTOR_X, evt.VECTOR_8, evt.VECTOR_12
    stored = np.frombuffer(data, "<u2", len(data) // 2)
    zero = np.array([evt.TIME_HIGH, evt.TIME_LOW], np.uint16) << 12
    words = np.concatenate([zero, kinds[stored >> 12] << 12 | stored & 0xFFF])
    events = concatenate(block.events for block in evt.decode([(words, 0)]))
    return Columns(events["t"] + base_us, events["y"], events["x"], events["p"])


_DECODERS = {"mono": _mono, "libcaer": _libcaer, "libcaer_cmp": _libcaer_compressed}


def _ros_clock_offset_us(bag: _Bag, topic: str, events: Packets) -> int:
    """How far the clock that stamps the images is ahead of the events'. Encoded events may have the sensor's own."""
    packets = (packet.events["t"] if isinstance(packet, Block) else packet[0].t for packet in events(Counter()))
    first_us = next((int(t[0]) for t in packets if len(t)), 0)
    stamp_us = bag.first(topic).stamp_us
    return stamp_us - first_us if stamp_us and abs(stamp_us - first_us) > 10**7 else 0


def _picture_topic(bag: _Bag, topic: str, cameras: list[str], sensor_wh: Size | None, file: FileBytes) -> str | None:
    """The topic with the camera's own frames: of the sensor's size, and nearer by name to it than to any other."""

    def nearness(images: str, camera: str) -> int:
        return sum(f"{images}/".startswith(f"{parent}/") for parent in PurePosixPath(camera).parents)

    topics = [
        name
        for name, kind in bag.types.items()
        if kind in (_IMAGE, _COMPRESSED_IMAGE)
        and not any(word in name.lower().removeprefix(topic.lower().rpartition("/")[0]) for word in _NOT_PICTURES)
        and nearness(name, topic) == max(nearness(name, camera) for camera in cameras)
    ]
    for name in sorted(topics, key=lambda name: (-nearness(name, topic), bag.types[name] != _IMAGE, name)):
        pixels = _pixels(bag.first(name), bag.types[name])
        if pixels is not None and pixels.shape[1::-1] == sensor_wh:
            if name.rpartition("/")[0] != topic.rpartition("/")[0]:
                file.notes.append(f"{name} has the sensor's size, and is taken for its frames. --frames gives others.")
            return name
    if topics:
        file.notes.append(
            f"{topics[0]} is of another camera. To use it, save it as a video and give that with --frames."
        )
    return None


def _frames(bag: _Bag, topic: str, offset_us: int) -> Frames:
    def frames() -> Iterator[tuple[int, NDArray[Any]]]:
        shape = None
        for message, _ in bag.messages(topic):
            pixels = _pixels(message, bag.types[topic])
            if pixels is not None and pixels.shape == (shape := shape or pixels.shape):
                yield message.stamp_us - offset_us, pixels

    return frames


def _pixels(message: _Message, kind: str) -> NDArray[Any] | None:
    """The picture in a message, unless it is damaged or of an encoding that is no picture."""
    try:
        if kind == _COMPRESSED_IMAGE:
            import cv2

            _, data = message.text(), message.buffer()
            return cv2.imdecode(data, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH) if len(data) else None
        (width, height), encoding, is_big_endian = message.size(), message.text().lower(), message.number("B")
        line_bytes, data = message.number("<I"), message.buffer()
        channels = next((count for start, count in _CHANNELS.items() if encoding.startswith(start)), None)
        if channels is None:
            return None
        dtype = np.dtype("u1" if "16" not in encoding else ">u2" if is_big_endian else "<u2")
        lines = data.reshape(height, line_bytes)[:, : width * channels * dtype.itemsize]
        pixels = np.ascontiguousarray(lines).view(dtype).reshape(height, width, channels)
        return pixels[..., 2::-1] if encoding.startswith("rgb") else pixels
    except (struct.error, ValueError):
        return None
