"""The records common to all bag formats, and the serialisation of standard types."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import ReaderError
from rosbags.rosbag2.metadata import parse_qos
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from wdci_ros.camera.calibration import Calibration, StaticTransform
from wdci_ros.camera.codec import PackedImage, RawImage
from wdci_ros.camera.depth_output import DepthOutput
from wdci_ros.camera.topics import DISPARITY_TYPE, IMAGE_TYPES, INFO_TYPE, TF_TYPE, VIDEO_TYPES
from wdci_ros.errors import WdciError
from wdci_ros.files.bags.unpacking import unpack

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # CDR starts with a zero, so the two cannot be confused
# For bags that do not hold the definitions.
_VIDEO_FIELDS = {
    "CompressedVideo": "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\n"
    "string format",
    "FFMPEGPacket": "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\n"
    "uint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data",
}
_ZERO_DURATION = QosTime(0, 0)
LATCHED = (
    Qos(
        history=QosHistory.KEEP_LAST,
        depth=1,
        reliability=QosReliability.RELIABLE,
        durability=QosDurability.TRANSIENT_LOCAL,
        deadline=_ZERO_DURATION,
        lifespan=_ZERO_DURATION,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=_ZERO_DURATION,
        avoid_ros_namespace_conventions=False,
    ),
)


class Topic(NamedTuple):
    name: str
    type: str
    definition: str = ""  # Humble's bags have none
    digest: str = ""
    qos: tuple[Qos, ...] = ()


class Record(NamedTuple):
    topic: Topic
    time: int  # of recording, in nanoseconds
    data: bytes | memoryview  # CDR


class SkippedMessage(NamedTuple):
    """An unreadable message. Reading continues after it."""

    topic: str
    reason: str


MessageReader = Callable[
    [int, bytes], Record | SkippedMessage
]  # from a message's time and stored bytes


class Channel(NamedTuple):
    topic: Topic | None  # None if a ROS 2 bag cannot hold it
    read: MessageReader

    @classmethod
    def lost(cls, name: str, reason: str) -> "Channel":
        return cls(None, lambda *_: SkippedMessage(name, reason))

    @classmethod
    def create(cls, topic: Topic, serialization: str) -> "Channel":
        if serialization != "cdr":
            return cls.lost(topic.name, f"a ROS 2 bag cannot hold its {serialization} messages")

        def read(time: int, data: bytes) -> Record | SkippedMessage:
            # Without metadata.yaml, per-message compression must be detected from the data.
            try:
                return Record(
                    topic, time, unpack("zstd", data) if data[:4] == _ZSTD_MAGIC else data
                )
            except WdciError as error:
                return SkippedMessage(topic.name, str(error))

        return cls(topic, read)


class BagSplit(NamedTuple):
    """One file of a recording."""

    channels: Collection[Channel]
    length: int
    records: Callable[[], Iterator[Record | SkippedMessage]]


def parse_qos_profiles(text: Any) -> tuple[Qos, ...]:
    """Profiles that cannot be read are left out, so that a player uses its default."""
    try:
        return tuple(parse_qos(text))
    except (ReaderError, LookupError, TypeError, AttributeError):
        return ()


@cache
def get_standard_types() -> Any:
    return get_typestore(Stores.ROS2_JAZZY)


def _get_type_store(topic: Topic) -> Any:
    if not topic.type.endswith(VIDEO_TYPES):
        return get_standard_types()
    fields = topic.definition.partition("===")[0] if "uint8[]" in topic.definition else ""
    return _create_video_type_store(
        topic.type, fields or _VIDEO_FIELDS[topic.type.rpartition("/")[2]]
    )


@cache
def _create_video_type_store(type_name: str, fields: str) -> Any:
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(fields, type_name))
    return store


def deserialize(record: Record) -> Any:
    try:
        return _get_type_store(record.topic).deserialize_cdr(record.data, record.topic.type)
    except (SerdeError, TypesysError) as error:
        raise WdciError(f"{record.topic.name} has damaged messages") from error


def _create_header(stamp: int, frame_id: str) -> Any:
    types = get_standard_types().types
    return types["std_msgs/msg/Header"](
        types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9)), frame_id
    )


def get_image_type(image: RawImage | PackedImage) -> str:
    return IMAGE_TYPES[isinstance(image, PackedImage)]


def serialize_image(image: RawImage | PackedImage, stamp: int, frame_id: str) -> memoryview:
    kind = get_image_type(image)
    message = get_standard_types().types[kind](_create_header(stamp, frame_id), *image)
    return get_standard_types().serialize_cdr(message, kind)


def serialize_info(calibration: Calibration, stamp: int, frame_id: str) -> memoryview:
    types = get_standard_types().types
    fields = calibration.to_message_fields(types["sensor_msgs/msg/RegionOfInterest"])
    fields |= {name: np.array(fields[name], float) for name in "dkrp"}
    return get_standard_types().serialize_cdr(
        types[INFO_TYPE](header=_create_header(stamp, frame_id), **fields), INFO_TYPE
    )


def serialize_disparity(depth: DepthOutput, stamp: int, frame_id: str) -> memoryview:
    types, header, (image, fields) = (
        get_standard_types().types,
        _create_header(stamp, frame_id),
        depth.encode_disparity(),
    )
    message = types[DISPARITY_TYPE](
        header=header,
        image=types[IMAGE_TYPES[0]](header, *image),
        valid_window=types["sensor_msgs/msg/RegionOfInterest"](
            0, 0, image.height, image.width, False
        ),
        **fields,
    )
    return get_standard_types().serialize_cdr(message, DISPARITY_TYPE)


def serialize_transform(rotation_matrix: StaticTransform, stamp: int) -> memoryview:
    types = get_standard_types().types
    shift, rotation, pose, stamped = (
        types[f"geometry_msgs/msg/{name}"]
        for name in ("Vector3", "Quaternion", "Transform", "TransformStamped")
    )
    transform = pose(shift(0.0, 0.0, 0.0), rotation(*rotation_matrix.quaternion))
    message = types[TF_TYPE](
        [stamped(_create_header(stamp, rotation_matrix.parent), rotation_matrix.child, transform)]
    )
    return get_standard_types().serialize_cdr(message, TF_TYPE)
