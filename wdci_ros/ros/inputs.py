"""Subscriptions that match their publishers' QoS, and exist only while there are subscribers."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from wdci_ros.camera.topics import COMPRESSED, get_info_topic, strip_transport
from wdci_ros.ros.parameters import Parameters
from wdci_ros.ros.spinning import CameraCallbackGroup

RELIABILITIES = {
    "reliable": ReliabilityPolicy.RELIABLE,
    "best_effort": ReliabilityPolicy.BEST_EFFORT,
}
_MIN_PACKET_DEPTH = 30  # a dropped video packet costs every frame up to the next key frame
_VIDEO_TRANSPORTS = (
    ("ffmpeg_image_transport_msgs", "FFMPEGPacket", "/ffmpeg"),
    ("foxglove_msgs", "CompressedVideo", "/foxglove"),
)


class Input:
    """Humble has no BEST_AVAILABLE or matched events, so a timer calls `update_subscription`.

    It reads the first of its `choices`, each a topic and a type, that someone publishes.
    """

    def __init__(
        self,
        node: Node,
        choices: Sequence[tuple[str, type]],
        callback: Callable[[Any], None],
        parameters: Parameters,
    ) -> None:
        (self.topic, self.kind), self._choices, self.received = choices[0], choices, 0
        self.publishers: list[Any] = []
        self.qos: QoSProfile | None = None
        self._node, self._callback, self._depth = node, callback, parameters.queue_size
        self._reliability = (
            None if self.kind is CameraInfo else RELIABILITIES.get(parameters.input_reliability)
        )
        self._subscription: Any = None
        self._received_before = 0

    @property
    def is_incompatible(self) -> bool:
        return self._reliability == ReliabilityPolicy.RELIABLE and not self._list_publishers(
            "reliability", self._reliability
        )

    def update_subscription(self, requested: bool) -> None:
        is_flowing, self._received_before = self.received > self._received_before, self.received
        if (
            requested
            and is_flowing
            and self._node.count_publishers(self.topic) == len(self.publishers)
        ):
            return  # asking for their QoS is slow
        source, self.publishers = (self.topic, self.kind), []
        for topic, kind in self._choices:
            result = self._node.get_publishers_info_by_topic(topic)
            if matching_publishers := [
                publisher
                for publisher in result
                if publisher.topic_type.endswith(f"/{kind.__name__}")
            ]:
                self.topic, self.kind, self.publishers = topic, kind, matching_publishers
                break
        # With no publisher the last choice stands, so that a restarted camera loses no frames.
        qos = (self._match_qos() if self.publishers else self.qos) if requested else None
        if qos == self.qos and source == (self.topic, self.kind):
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self.qos, self._subscription = qos, None
        if qos is not None:
            self._subscription = self._node.create_subscription(
                self.kind, self.topic, self._receive, qos, callback_group=CameraCallbackGroup()
            )

    def _receive(self, message: Any) -> None:
        self.received += 1
        self._callback(message)

    def _list_publishers(self, policy: str, value: Any) -> bool:
        return all(getattr(publisher.qos_profile, policy) == value for publisher in self.publishers)

    def _match_qos(self) -> QoSProfile:
        is_reliable = self._list_publishers("reliability", ReliabilityPolicy.RELIABLE)
        # A latched image would be stale; a latched calibration is the only one there will be.
        is_latched = self.kind is CameraInfo and self._list_publishers(
            "durability", DurabilityPolicy.TRANSIENT_LOCAL
        )
        return QoSProfile(
            depth=self._depth
            if self.kind in (Image, CameraInfo)
            else max(self._depth, _MIN_PACKET_DEPTH),
            reliability=self._reliability
            or RELIABILITIES["reliable" if is_reliable else "best_effort"],
            durability=DurabilityPolicy.TRANSIENT_LOCAL
            if is_latched
            else DurabilityPolicy.VOLATILE,
        )


def create_image_inputs(
    node: Node, parameters: Parameters, callback: Callable[[int, Any], None]
) -> list[Input]:
    combined_topic, inputs = parameters.side_by_side_topic, []
    for side, name in enumerate([combined_topic] if combined_topic else parameters.camera_topics):
        topic = node.resolve_topic_name(name)
        choices: list[tuple[str, type]] = [(topic, Image), (topic, CompressedImage)]
        if parameters.image_transport == "compressed" or topic.endswith(COMPRESSED):
            choices[0] = topic.removesuffix(COMPRESSED) + COMPRESSED, CompressedImage
        for suffix, video_type in _import_video_types():
            names = dict.fromkeys([topic, strip_transport(topic) + suffix])
            choices += [(name, video_type) for name in names]
        inputs.append(Input(node, choices, partial(callback, side), parameters))
    return inputs


@cache
def _import_video_types() -> list[tuple[str, type]]:
    """Those whose packages are installed, each with its transport's suffix."""
    return [
        (suffix, getattr(import_module(f"{package}.msg"), name))
        for package, name, suffix in _VIDEO_TRANSPORTS
        if find_spec(package)
    ]


def create_info_inputs(
    node: Node, parameters: Parameters, callback: Callable[[int, Any], None]
) -> list[Input]:
    return [
        Input(
            node,
            [(resolve_info_topic(node, name), CameraInfo)],
            partial(callback, side),
            parameters,
        )
        for side, name in enumerate(parameters.camera_topics)
    ]


def resolve_info_topic(node: Node, image_name: str) -> str:
    """Follows a remapped image, as image_transport does, unless it is itself remapped."""
    name = get_info_topic(image_name)
    remapped: str = node.resolve_topic_name(name)
    if remapped != node.resolve_topic_name(name, only_expand=True):
        return remapped
    return get_info_topic(node.resolve_topic_name(image_name))
