"""Bags in every format, written with rosbags alone."""

import shutil

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.convert.converter import LATCH
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support import SMALL, create_camera, get_dark_pair

from wdci_ros.camera.codec import encode, pack
from wdci_ros.camera.topics import IMAGE_TYPES, INFO_TYPE
from wdci_ros.files.bags.reading import open_recording

CUSTOM = "acme_msgs/msg/Wheel"
MODES = rosbag2.CompressionMode


def create_frames(count):
    return [
        [np.roll(view, 3 * index, axis=0) for view in get_dark_pair()] for index in range(count)
    ]


def record_bag(path, kind="sqlite3", compression=None, jpeg=False, count=6, first=0, lost=()):
    """Writes a bag with rosbags alone: a stereo camera, and a latched custom type."""
    is_ros1 = kind == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("std_msgs/Header header\nint32 ticks", CUSTOM))
    types, serialize = store.types, store.serialize_ros1 if is_ros1 else store.serialize_cdr
    if is_ros1:
        writer, latch = rosbag1.Writer(path), {"latching": 1}
        writer.chunk_threshold = 100_000
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
        latch = {"offered_qos_profiles": LATCH}
    if compression:
        writer.set_compression(
            *([compression] if is_ros1 else [compression, rosbag2.CompressionFormat.ZSTD])
        )
    connections = {}

    def write(topic, type_name, stamp, *fields, **options):
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, type_name, typestore=store, **options)
        time = types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
        message = types[type_name](
            types["std_msgs/msg/Header"](*[0] * is_ros1, time, topic.split("/")[1]), *fields
        )
        writer.write(connections[topic], stamp + 500, serialize(message, type_name))

    with writer:
        for index, views in list(enumerate(create_frames(count)))[first:]:
            stamp = 10**9 + index * 10**8
            write("/wheel", CUSTOM, stamp, index, **latch)
            for side, view in enumerate(views):
                if (index, side) not in lost:
                    image = pack(view, "bgr8", "jpeg") if jpeg else encode(view, "bgr8")
                    write(
                        f"/cam{side}/image_raw" + "/compressed" * jpeg,
                        IMAGE_TYPES[jpeg],
                        stamp + side * 1000,
                        *image,
                    )
            for side, camera in enumerate(map(create_camera, (0, 1))):
                matrices, region = (
                    map(np.array, (camera.d, camera.k, camera.r, camera.p)),
                    types["sensor_msgs/msg/RegionOfInterest"],
                )
                write(
                    f"/cam{side}/camera_info",
                    INFO_TYPE,
                    stamp + 2000,
                    *SMALL[::-1],
                    "plumb_bob",
                    *matrices,
                    0,
                    0,
                    region(*camera.roi),
                )
    return path


def read_bag(path):
    result = {}
    with open_recording(path) as recording:
        for record in recording:
            result.setdefault(record.topic.name, []).append(
                record._replace(data=bytes(record.data))
            )
    return result


def record_split_bag(path):
    """Two files under one metadata.yaml, as `ros2 bag record --max-bag-size` leaves them."""
    record_bag(path, count=3)
    shutil.move(next(record_bag(path.with_name("rest"), first=3).glob("*.db3")), path / "in_1.db3")
    metadata = path / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("  - in.db3\n", "  - in.db3\n  - in_1.db3\n"))
    return path


FORMATS = {
    "sqlite3": record_bag,
    "mcap": lambda path: record_bag(path, "mcap", MODES.STORAGE),
    "split": record_split_bag,
    "zstd files": lambda path: record_bag(path, "mcap", MODES.FILE),
    "zstd messages": lambda path: record_bag(path, "sqlite3", MODES.MESSAGE),
    "bare mcap": lambda path: next(record_bag(path, "mcap").glob("*.mcap")),
    "bare db3": lambda path: next(record_bag(path, "sqlite3", MODES.MESSAGE).glob("*.db3")),
    "ros1": lambda path: record_bag(path.with_suffix(".bag"), "ros1"),
    "ros1 lz4": lambda path: record_bag(
        path.with_suffix(".bag"), "ros1", rosbag1.Writer.CompressionFormat.LZ4
    ),
}
