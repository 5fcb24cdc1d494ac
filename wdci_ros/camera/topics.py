"""ROS's conventions for naming and stamping camera topics."""

import re
from collections.abc import Sequence
from typing import Any

SIDES = ("left", "right")
IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
VIDEO_TYPES = ("/CompressedVideo", "/FFMPEGPacket")  # the ends of their names
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
DEPTH_TOPICS = ("enhanced/depth/image_rect", "enhanced/depth/confidence")
DISPARITY_TOPIC, DISPARITY_TYPE = "enhanced/disparity", "stereo_msgs/msg/DisparityImage"
TF_TOPIC, TF_TYPE = "/tf_static", "tf2_msgs/msg/TFMessage"
COMPRESSED = "/compressed"
# What image_transport's plugins append to a topic, in the order of preference for reading.
TRANSPORT_SUFFIXES = (COMPRESSED, "/ffmpeg", "/foxglove", "/compressedDepth", "/zstd", "/theora")
_SIDE_WORDS = (
    ("left", "right"),
    ("cam0", "cam1"),
    ("infra1", "infra2"),
    ("Infrared_1", "Infrared_2"),
)


def strip_transport(topic: str) -> str:
    return next((topic[: -len(end)] for end in TRANSPORT_SUFFIXES if topic.endswith(end)), topic)


def has_frames(type_name: str) -> bool:
    return type_name in IMAGE_TYPES or type_name.endswith(VIDEO_TYPES)


def find_stereo_pairs(topics: Sequence[str]) -> list[tuple[str, str]]:
    """The topics whose names differ only in a word for the side."""
    return [
        (topic, partner)
        for topic in topics
        for side_token, other in _SIDE_WORDS
        if (partner := re.sub(rf"(?<![a-z]){side_token}(?![a-z0-9])", other, topic)) != topic
        and partner in topics
    ]


def get_info_topic(image_topic: str) -> str:
    directory, slash, _ = strip_transport(image_topic).rpartition("/")
    return f"{directory}{slash}camera_info"


def is_named_raw(image_topic: str) -> bool:
    return "raw" in image_topic and "rect" not in image_topic


def get_output_topic(side: str) -> str:
    return f"enhanced/{side}/image_rect"


def get_stamp(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)
