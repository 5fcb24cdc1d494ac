"""A camera process, the node and a listener, all on this machine."""

import multiprocessing
import os
import signal
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from stereo_msgs.msg import DisparityImage

from wdci_ros.camera.codec import decode
from wdci_ros.camera.synchronizer import StereoSynchronizer
from wdci_ros.camera.topics import COMPRESSED, DISPARITY_TOPIC, SIDES, get_output_topic, get_stamp
from wdci_ros.errors import WdciError
from wdci_ros.frames import StereoMessages
from wdci_ros.ros import messages
from wdci_ros.ros.processes import NodeProcess
from wdci_ros.ros.spinning import CameraCallbackGroup, Spinner
from wdci_ros.ros.transport import get_loopback_environment
from wdci_ros.runtime.allocator import keep_freed_memory

Source = Callable[[], Iterable[StereoMessages]]  # must pickle, since another process calls it
_DEPTH = 10
_DISCOVERY_SECONDS = 0.5
_TIMEOUT_SECONDS = 30.0


@dataclass
class Measurement:
    """Times are `time.monotonic`, which all processes share, by stamp."""

    startup: float = 0.0
    peak_memory: int = 0
    sent: dict[int, float] = field(default_factory=dict)
    received: dict[int, float] = field(default_factory=dict)
    enhancer_seconds: dict[float, float] = field(
        default_factory=dict
    )  # by the time of the node's report

    @property
    def latencies(self) -> list[float]:
        return [arrival - self.sent[stamp] for stamp, arrival in self.received.items()]

    @property
    def added_latencies(self) -> list[float]:
        """Latency minus the enhancer's time, per diagnostics report, since CPU speed varies."""
        periods = defaultdict(list)
        reports = list(self.enhancer_seconds)
        for arrival, latency in zip(self.received.values(), self.latencies, strict=True):
            periods[bisect(reports, arrival)].append(latency)
        return [
            median(periods[index]) - seconds
            for index, seconds in enumerate(self.enhancer_seconds.values())
            if index in periods
        ]

    @property
    def delivered_share(self) -> float:
        return len(self.received) / len(self.sent)

    @property
    def rate(self) -> float:
        times = list(self.received.values())
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0.0


def measure_loopback(
    source: Source,
    rate: float | None,
    parameters: Mapping[str, Any],
    on_pair: Callable[[int, Any, Any], None],
    on_disparity: Callable[[Any], None] | None = None,
) -> Measurement:
    """Plays the source through the node at `rate`, or else at the rate of its stamps."""
    os.environ.update(get_loopback_environment())
    first = next(iter(source())).images[0]
    pixels, encoding = decode(first)
    expected = {
        "expected_width": pixels.shape[1],
        "expected_height": pixels.shape[0],
        "expected_encoding": encoding,
        "expected_depth": on_disparity is not None,
    }
    transport = {"image_transport": "compressed" if hasattr(first, "format") else "raw"}
    result, start_time = Measurement(), time.monotonic()
    with NodeProcess({**expected, **transport, **parameters}) as node:
        node.wait_until_ready()
        result.startup = time.monotonic() - start_time
        _receive_outputs(source, rate, node, result, on_pair, on_disparity)
        result.peak_memory = node.get_memory_usage()
        if not result.received:
            raise WdciError(f"nothing came back from the node: {node.log.strip().splitlines()[-1]}")
    return result


def _receive_outputs(
    source: Source,
    rate: float | None,
    node: NodeProcess,
    result: Measurement,
    on_pair: Callable[[int, Any, Any], None],
    on_disparity: Callable[[Any], None] | None,
) -> None:
    synchronizer: StereoSynchronizer[Any] = StereoSynchronizer(_DEPTH, tolerance=0)

    def on_image(side: int, message: Any) -> None:
        for stamp, left, right in synchronizer.add(side, get_stamp(message), message):
            result.received[stamp] = time.monotonic()
            on_pair(stamp, left, right)

    def on_diagnostics(report: DiagnosticArray) -> None:
        for pair in (pair for status in report.status for pair in status.values):
            if pair.key == "enhancer_ms":
                result.enhancer_seconds[time.monotonic()] = float(pair.value) / 1000

    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    listener = rclpy.create_node("wdci_listener", context=context)
    spinner = Spinner(listener)
    subscribe = partial(
        listener.create_subscription, qos_profile=_DEPTH, callback_group=CameraCallbackGroup()
    )
    for index, side in enumerate(SIDES):
        subscribe(Image, get_output_topic(side), partial(on_image, index))
    subscribe(DiagnosticArray, "/diagnostics", on_diagnostics)
    if on_disparity:
        subscribe(DisparityImage, DISPARITY_TOPIC, on_disparity)
    parent_end, child_end = multiprocessing.Pipe()
    camera = multiprocessing.get_context("spawn").Process(
        target=_publish_source, args=(source, rate, child_end), daemon=True
    )
    camera.start()
    try:
        while not parent_end.poll():
            node.check_running()
            if not camera.is_alive():
                raise WdciError("the camera process ended early")
            spinner.spin_one_period()
        result.sent = parent_end.recv()
        deadline = time.monotonic() + _TIMEOUT_SECONDS / 3
        while (
            result.sent and max(result.sent) not in result.received and time.monotonic() < deadline
        ):
            spinner.spin_one_period()
    finally:
        parent_end.send("stop")
        camera.join(_TIMEOUT_SECONDS)
        listener.destroy_node()
        rclpy.shutdown(context=context)


def _publish_source(source: Source, rate: float | None, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent says when to stop
    keep_freed_memory()  # as a camera's driver keeps its buffers
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("wdci_camera")
    infos = [node.create_publisher(CameraInfo, f"{side}/camera_info", _DEPTH) for side in SIDES]
    images: list[Any] = []
    sent: dict[int, float] = {}
    for index, stereo_messages in enumerate(source()):
        if not images:
            kind, suffix = (
                (CompressedImage, COMPRESSED)
                if hasattr(stereo_messages.images[0], "format")
                else (Image, "")
            )
            images = [
                node.create_publisher(kind, f"{side}/image_rect{suffix}", _DEPTH) for side in SIDES
            ]
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            while (
                not all(p.get_subscription_count() for p in images) and time.monotonic() < deadline
            ):
                time.sleep(0.02)
            start, first_stamp = time.monotonic() + _DISCOVERY_SECONDS, stereo_messages.stamp
        due_time = start + (index / rate if rate else (stereo_messages.stamp - first_stamp) / 1e9)
        if parent.poll(max(due_time - time.monotonic(), 0)):
            break
        headers = [
            messages.create_header(stereo_messages.stamp, f"{side}_camera") for side in SIDES
        ]
        frames = list(map(messages.create_image_message, stereo_messages.images, headers))
        for publisher, calibration, header in zip(
            infos, stereo_messages.calibrations, headers, strict=True
        ):
            if calibration is not None:
                publisher.publish(messages.create_info_message(calibration, header))
        sent[stereo_messages.stamp] = time.monotonic()
        for publisher, frame in zip(images, frames, strict=True):
            publisher.publish(frame)
    else:
        parent.send(sent)
        parent.recv()
    node.destroy_node()
    rclpy.shutdown()
