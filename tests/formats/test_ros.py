"""Bags as rosbags serialises and writes them."""

import sys

import cv2
import mcap.writer
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ncars_tools import open_events, read_events
from ncars_tools.errors import FormatError
from tests.formats import writers

ROS_US = 1_700_000_000_000_000
EVENTS = writers.bursts(600, size_wh=(64, 48), start_us=ROS_US)
IMAGE = np.add.outer(np.arange(48), np.arange(64) * 3).astype(np.uint8)
DEFINITIONS = {
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity",
    "dvs_msgs/msg/EventArray": "std_msgs/Header header\nuint32 height\nuint32 width\ndvs_msgs/Event[] events",
    "event_camera_msgs/msg/EventPacket": "std_msgs/Header header\nuint32 height\nuint32 width\nuint64 seq\n"
    "uint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events",
}


class Bag:
    def __init__(self, kind):
        self.kind, self.messages = kind, []
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "bag" else Stores.ROS2_HUMBLE)
        for name, text in DEFINITIONS.items():
            self.store.register(get_types_from_msg(text, name))

    def time(self, t_us):
        return self.store.types["builtin_interfaces/msg/Time"](t_us // 10**6, t_us % 10**6 * 1000)

    def add(self, topic, kind, t_us, *fields):
        header = self.store.types["std_msgs/msg/Header"](*[0] * (self.kind == "bag"), self.time(t_us), "camera")
        self.messages.append((t_us, topic, self.store.types[kind](header, *fields)))

    def add_lists(self, topic, events):
        event = self.store.types["dvs_msgs/msg/Event"]
        for part in [*np.array_split(events, 3), events[:0]]:
            listed = [event(x, y, self.time(t), p) for t, x, y, p in part.tolist()]
            self.add(topic, "dvs_msgs/msg/EventArray", int(part["t"].max(initial=ROS_US)), 48, 64, listed)

    def add_buffer(self, t_us, base, encoding, array):
        fields = 48, 64, 0, base, encoding, False, array.view(np.uint8).ravel()
        self.add("/camera/events", "event_camera_msgs/msg/EventPacket", t_us, *fields)

    def add_image(self, topic, t_us, image, encoding="mono8"):
        fields = *image.shape[:2], encoding, 0, image.strides[0], image.view(np.uint8).ravel()
        self.add(topic, "sensor_msgs/msg/Image", t_us, *fields)

    def write(self, folder):
        path = folder / ("drive.bag" if self.kind == "bag" else "drive")
        storage = rosbag2.StoragePlugin.MCAP if self.kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        serialise = self.store.serialize_ros1 if self.kind == "bag" else self.store.serialize_cdr
        with (
            rosbag1.Writer(path)
            if self.kind == "bag"
            else rosbag2.Writer(path, version=8, storage_plugin=storage) as out
        ):
            kinds = {topic: message.__msgtype__ for _, topic, message in self.messages}
            connections = {
                topic: out.add_connection(topic, kind, typestore=self.store) for topic, kind in kinds.items()
            }
            for t_us, topic, message in sorted(self.messages, key=lambda each: each[0]):
                out.write(connections[topic], t_us * 1000, serialise(message, message.__msgtype__))
        return path


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_a_stereo_davis(tmp_path, kind):
    bag = Bag(kind)
    bag.add_lists("/davis/left/events", EVENTS)
    bag.add_lists("/davis/right/events", EVENTS[:50])
    bag.add_image("/davis/left/dvs_rendering", ROS_US, IMAGE * 0)
    bag.add_image("/davis/left/image_raw", ROS_US + 40, IMAGE)
    bag.add_image("/webcam/image_raw", ROS_US, IMAGE[:20])
    path = bag.write(tmp_path)
    for given in (path, *path.glob(f"*.{kind}")):
        file = open_events(given)
        assert (file.camera, file.sensor_wh, file.path) == ("/davis/left/events", (64, 48), given)
        assert_array_equal(file.read(), EVENTS)
        assert [(t_us, image.tolist()) for t_us, image in file.frames()] == [(ROS_US + 40, IMAGE.tolist())]
    right = open_events(path, camera="right")
    assert (len(right.read()), right.has_gray) == (50, False)


@pytest.mark.parametrize("encoding", ["mono16", "rgb8", "png"])
def test_images(tmp_path, encoding):
    bag = Bag("mcap")
    bag.add_lists("/dvs/events", EVENTS)
    if encoding == "png":
        bag.add(
            "/dvs/image/compressed", "sensor_msgs/msg/CompressedImage", ROS_US, "png", cv2.imencode(".png", IMAGE)[1]
        )
    else:
        red = np.dstack([IMAGE, IMAGE * 0, IMAGE * 0])
        bag.add_image("/dvs/image", ROS_US, IMAGE.astype("<u2") * 4 if encoding == "mono16" else red, encoding)
    _, image = next(open_events(bag.write(tmp_path)).frames())
    assert image == pytest.approx(IMAGE * (0.299 if encoding == "rgb8" else 1), abs=0.51)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
@pytest.mark.parametrize("encoding", ["mono", "libcaer", "libcaer_cmp"])
def test_encodings_on_the_clock_of_ros(tmp_path, kind, encoding):
    bag = Bag(kind)
    for part in np.array_split(EVENTS, 3):
        base_us = int(part["t"][0])
        t, x, y, p = part["t"] - base_us, *(part[field].astype(np.int64) for field in "xyp")
        if encoding == "mono":
            bag.add_buffer(base_us, base_us * 1000, encoding, t * 1000 | x << 32 | y << 48 | p << 63)
        elif encoding == "libcaer":
            bag.add_buffer(base_us, base_us * 1000, encoding, t << 32 | x << 17 | y << 2 | p << 1 | 1)
        else:
            words = np.stack([t >> 12, 1 << 12 | t & 4095, 2 << 12 | x, 3 << 12 | p << 11 | y], axis=1)
            bag.add_buffer(base_us, base_us, encoding, words.astype("<u2"))
    assert_array_equal(read_events(bag.write(tmp_path)), EVENTS)


def test_evt3_keeps_the_sensors_clock_and_images_move_onto_it(tmp_path):
    bag, events = Bag("db3"), writers.bursts(600, size_wh=(64, 48), start_us=7_000_000)
    for number, words in enumerate(np.array_split(writers.evt3_words(events), 5)):
        bag.add_buffer(ROS_US + number, 0, "evt3", words)
    bag.add_image("/camera/image_raw", ROS_US + 300, IMAGE)
    file = open_events(bag.write(tmp_path))
    assert_array_equal(file.read(), events)
    assert next(file.frames())[0] == events["t"][0] + 300


def test_mcap_with_the_messages_of_ros_1(tmp_path):
    bag = Bag("bag")
    bag.add_lists("/dvs/events", EVENTS)
    with (tmp_path / "a.mcap").open("wb") as file:
        out = mcap.writer.Writer(file)
        out.start("ros1")
        channel = out.register_channel(
            "/dvs/events", "ros1", out.register_schema("dvs_msgs/EventArray", "ros1msg", b"")
        )
        for t_us, _, message in bag.messages:
            out.add_message(channel, t_us * 1000, bytes(bag.store.serialize_ros1(message, message.__msgtype__)), 0)
        out.finish()
    assert_array_equal(read_events(tmp_path / "a.mcap"), EVENTS)


def test_refusals_give_the_remedy(tmp_path, monkeypatch):
    bag = Bag("bag")
    bag.add_image("/webcam/image_raw", ROS_US, IMAGE)
    path = bag.write(tmp_path)
    with pytest.raises(FormatError, match=r"no events.*sensor_msgs/msg/Image"):
        open_events(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(FormatError, match="rosbag reindex"):
        open_events(path)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(FormatError, match="pip install rosbags"):
        open_events(path)
