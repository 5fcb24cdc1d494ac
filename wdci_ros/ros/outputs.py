"""The publishers of the images and of the depth."""

from collections.abc import Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from stereo_msgs.msg import DisparityImage

from wdci_ros.camera.depth_output import DepthOutput
from wdci_ros.camera.topics import (
    COMPRESSED,
    DEPTH_TOPICS,
    DISPARITY_TOPIC,
    SIDES,
    get_output_topic,
)
from wdci_ros.pipeline import Output
from wdci_ros.ros import messages
from wdci_ros.ros.frames import StaticFrames
from wdci_ros.ros.inputs import RELIABILITIES, resolve_info_topic
from wdci_ros.ros.parameters import Parameters


class Outputs:
    def __init__(self, node: Node, parameters: Parameters) -> None:
        # History is keep-last, so a subscriber that stops reading never holds `publish` up.
        qos = QoSProfile(
            depth=parameters.queue_size, reliability=RELIABILITIES[parameters.output_reliability]
        )
        kind, suffix = (
            (Image, "") if parameters.output_transport == "raw" else (CompressedImage, COMPRESSED)
        )
        names = [get_output_topic(side) for side in SIDES[: len(parameters.camera_topics)]]
        self.topics = [node.resolve_topic_name(name) + suffix for name in names]
        self._images = [node.create_publisher(kind, topic, qos) for topic in self.topics]
        self._infos = [
            node.create_publisher(CameraInfo, resolve_info_topic(node, name), qos) for name in names
        ]
        self._depths = [node.create_publisher(Image, name, qos) for name in DEPTH_TOPICS]
        depth_info = resolve_info_topic(node, DEPTH_TOPICS[0])
        self._depth_info = node.create_publisher(CameraInfo, depth_info, qos)
        self._node, self._disparity_topic = node, node.resolve_topic_name(DISPARITY_TOPIC)
        self._disparity = node.create_publisher(DisparityImage, DISPARITY_TOPIC, qos)
        self._frames = StaticFrames(node)
        self.topics += map(node.resolve_topic_name, DEPTH_TOPICS)

    @property
    def has_subscribers(self) -> bool:
        return _has_subscribers(*self._images, *self._infos) or self.has_depth_subscribers

    @property
    def has_depth_subscribers(self) -> bool:
        return _has_subscribers(*self._depths, self._depth_info) or self._is_disparity_requested

    @property
    def _is_disparity_requested(self) -> bool:
        """A stereo_image_proc behind this node uses the same topic, and then has it alone."""
        return (
            _has_subscribers(self._disparity)
            and self._node.count_publishers(self._disparity_topic) == 1
        )

    def publish(
        self, result: Output, stamp: int, image_frames: Sequence[str], info_frames: Sequence[str]
    ) -> None:
        # Images first, since subscribers take longest over them.
        for publisher, image, frame in zip(self._images, result.images, image_frames, strict=False):
            publisher.publish(
                messages.create_image_message(image, messages.create_header(stamp, frame))
            )
        for publisher, calibration, frame in zip(
            self._infos, result.calibrations, info_frames, strict=False
        ):
            if calibration is not None:
                publisher.publish(
                    messages.create_info_message(calibration, messages.create_header(stamp, frame))
                )
        if result.depth:
            self._publish_depth(result.depth, stamp, image_frames[0] or info_frames[0])

    def _publish_depth(self, depth: DepthOutput, stamp: int, camera_frame: str) -> None:
        self._frames.publish_transform(depth.get_transform(camera_frame), stamp)
        header = messages.create_header(stamp, depth.get_frame_id(camera_frame))
        encoders = depth.encode_depth, depth.encode_confidence
        for publisher, encode in zip(self._depths, encoders, strict=True):
            if _has_subscribers(publisher):
                publisher.publish(messages.create_image_message(encode(), header))
        self._depth_info.publish(messages.create_info_message(depth.camera, header))
        if self._is_disparity_requested:
            self._disparity.publish(messages.create_disparity_message(depth, header))


def _has_subscribers(*publishers: Any) -> bool:
    return any(publisher.get_subscription_count() for publisher in publishers)
