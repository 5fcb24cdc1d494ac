"""Publishes the static transform from the camera's frame to the rectified one."""

from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import Quaternion, Transform, TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from wdci_ros.camera.calibration import StaticTransform
from wdci_ros.camera.topics import TF_TOPIC
from wdci_ros.ros import messages


class StaticFrames:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._announced: StaticTransform | None = None
        self._publisher: Any = None

    def publish_transform(self, rotation_matrix: StaticTransform | None, stamp: int) -> None:
        if rotation_matrix is None or rotation_matrix == self._announced:
            return
        self._announced, message = rotation_matrix, create_transform_message(rotation_matrix, stamp)
        if not find_spec("tf2_msgs"):  # every distribution has it, but the pip builds of ROS do not
            rotation = " ".join(
                f"--q{a} {q:.8f}" for a, q in zip("xyzw", rotation_matrix.quaternion, strict=True)
            )
            self._node.get_logger().warning(
                "tf2_msgs is missing, so give the depth's frame to tf yourself: ros2 run tf2_ros "
                f"static_transform_publisher {rotation} --frame-id {rotation_matrix.parent} "
                f"--child-frame-id {rotation_matrix.child}"
            )
            return
        from tf2_msgs.msg import TFMessage

        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publisher = self._publisher or self._node.create_publisher(
            TFMessage, TF_TOPIC, latched
        )
        self._publisher.publish(TFMessage(transforms=[message]))


def create_transform_message(rotation_matrix: StaticTransform, stamp: int) -> TransformStamped:
    rotation = Quaternion(**dict(zip("xyzw", rotation_matrix.quaternion, strict=True)))
    return TransformStamped(
        header=messages.create_header(stamp, rotation_matrix.parent),
        child_frame_id=rotation_matrix.child,
        transform=Transform(rotation=rotation),
    )
