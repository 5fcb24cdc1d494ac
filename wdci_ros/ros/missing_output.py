"""Diagnoses why the node publishes nothing."""

from collections.abc import Sequence
from typing import Any

from rclpy.node import Node

from wdci_ros.camera.synchronizer import StereoSynchronizer
from wdci_ros.camera.topics import IMAGE_TYPES, VIDEO_TYPES
from wdci_ros.ros.inputs import Input
from wdci_ros.ros.outputs import Outputs


def diagnose_missing_output(
    node: Node,
    inputs: Sequence[Input],
    arrival_counts: Sequence[int],
    outputs: Outputs,
    synchronizer: StereoSynchronizer[Any],
    refusal: str,
) -> str | None:
    """`arrival_counts` are each input's frames since the last output. None means no subscribers."""
    if missing_topics := [source.topic for source in inputs if not source.publishers]:
        return _describe_missing_publisher(
            node, missing_topics, len(missing_topics) < len(inputs), outputs
        )
    if refused := [source.topic for source in inputs if source.is_incompatible]:
        return f"QoS mismatch: {refused[0]} is best effort. Set input_reliability to auto."
    if not outputs.has_subscribers:
        return None
    if silent_topics := [
        source.topic for source, count in zip(inputs, arrival_counts, strict=True) if not count
    ]:
        scope = "one side only: " if any(arrival_counts) else ""
        return (
            f"{scope}{' and '.join(silent_topics)} has a publisher, but no frames arrive. "
            "If the camera is running, its frames are being lost: "
            "give it the DDS profile that `wdci doctor` names."
        )
    if refusal:
        return f"every pair is refused: {refusal}"
    if synchronizer.skew is not None and abs(synchronizer.skew) > synchronizer.tolerance:
        return (
            f"the stamps are too far apart: "
            f"right minus left is {synchronizer.skew / 1e6:.1f} ms, and "
            f"{synchronizer.tolerance / 1e6:.1f} ms is allowed. Synchronise the cameras, or raise "
            "approximate_sync_tolerance_seconds."
        )
    return "frames arrive, but partners are too far behind each other. Raise queue_size."


def _describe_missing_publisher(
    node: Node, missing_topics: list[str], is_one_side: bool, outputs: Outputs
) -> str:
    for topic, types in node.get_topic_names_and_types():
        if topic.startswith(tuple(missing_topics)) and any(
            kind.endswith(VIDEO_TYPES) for kind in types
        ):
            return (
                f"{topic} carries video. Name that topic as the input, and install the package of "
                f"its type, {types[0]}."
            )
    existing = [
        topic
        for topic, types in node.get_topic_names_and_types()
        if set(types) & set(IMAGE_TYPES)
        and topic not in outputs.topics
        and node.count_publishers(topic)
    ]
    result = f"The image topics are: {', '.join(existing)}. Set left_topic and right_topic."
    no_topics_text = "There are no image topics. Start the camera, and check ROS_DOMAIN_ID."
    scope = "one side only: " if is_one_side else ""
    hint = result if existing else no_topics_text
    return f"{scope}no publisher on {' or '.join(missing_topics)}. {hint}"
