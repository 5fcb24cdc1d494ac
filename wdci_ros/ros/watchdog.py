"""The node's counters, its diagnostics status, and its timeouts."""

import logging
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from rclpy.node import Node

from wdci_ros.camera.synchronizer import STUCK_STAMPS, StereoSynchronizer
from wdci_ros.errors import EnhancementError
from wdci_ros.pipeline import Output, Pipeline
from wdci_ros.ros import missing_output
from wdci_ros.ros.diagnostics import Diagnostics
from wdci_ros.ros.failsafe import FailsafeStream
from wdci_ros.ros.inputs import Input
from wdci_ros.ros.outputs import Outputs
from wdci_ros.ros.scene_monitor import SceneMonitor
from wdci_ros.ros.worker import LatestOnlyWorker
from wdci_ros.view_aligner import RIG_HAS_MOVED

_SILENCE_SECONDS = 5.0
_WARNING_SECONDS = 5.0
_COMPILE_TIMEOUT_SECONDS = 600.0


class MonitoredComponents(NamedTuple):
    images: Sequence[Input]
    synchronizer: StereoSynchronizer[Any]
    worker: LatestOnlyWorker[Any]
    stream: FailsafeStream
    outputs: Outputs


class LogForwarder(logging.Handler):
    """The package's own log goes where the node's does."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._log = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._log.warning(record.getMessage())


class Watchdog:
    def __init__(self, node: Node, watched: MonitoredComponents, timeout: float) -> None:
        self._node, self._components, self._timeout = node, watched, timeout
        self._diagnostics = Diagnostics(node)
        self.published_count = self.late_count = self.malformed_count = (
            self._logged_diagnostic_count
        ) = 0
        self._logged_failure_count = 0
        self._geometry, self._input_geometry = "", "taken for rectified"
        self._scene, self._misalignment = SceneMonitor(), 0.0
        self._latest: Output | None = None
        self._restart_silence_timer()

    def record_published(self, latency: float, computation: float, enhancer: float) -> None:
        self.published_count += 1
        self._restart_silence_timer()
        self._diagnostics.record(latency, computation, enhancer)

    def record_output(self, pipeline: Pipeline, output: Output) -> None:
        log, stream, diagnostics = (
            self._node.get_logger(),
            self._components.stream,
            pipeline.diagnostics,
        )
        self._latest, self._misalignment = output, pipeline.aligner.rectifier.error_pixels
        for diagnostic in diagnostics[self._logged_diagnostic_count :]:
            if diagnostic.is_informational:
                log.info(diagnostic.text)
                self._input_geometry = diagnostic.text
            else:
                log.warning(diagnostic.text)
        faults = [str(fault) for fault in output.faults]
        faults += [str(RIG_HAS_MOVED)] * pipeline.aligner.has_rig_moved
        left, right = output.calibrations
        if stream.is_depth_requested and not stream.enabled:
            faults.append("no depth: someone listens for it, but `enabled` is false")
        if stream.is_depth_requested and not (
            left and right and left != right and stream.engine.has_depth
        ):
            faults.append("no depth: it needs both camera_infos, and wdci-live with cross_view")
            log.warning(faults[-1], throttle_duration_sec=_WARNING_SECONDS, skip_first=True)
        self._logged_diagnostic_count, self._geometry = (
            len(diagnostics),
            "; ".join(dict.fromkeys(faults)),
        )

    def log_stream_faults(self) -> None:
        stream, log = self._components.stream, self._node.get_logger()
        if stream.rejection:
            log.error(stream.rejection, throttle_duration_sec=_WARNING_SECONDS)
        if stream.failure_count > self._logged_failure_count:
            self._logged_failure_count = stream.failure_count
            text = "the network failed, so pairs get a plain gain until it recovers"
            log.error(f"{text}: {stream.last_fault}", throttle_duration_sec=_WARNING_SECONDS)

    def record_refusal(self, reason: str) -> None:
        self.malformed_count, self._refusal = self.malformed_count + 1, reason
        self._node.get_logger().warning(
            f"dropped a pair: {reason}", throttle_duration_sec=_WARNING_SECONDS
        )

    def check(self) -> None:
        """Raises `EnhancementError` if the node should be restarted."""
        _, _, worker, stream, _ = self._components
        if not worker.is_alive:
            raise EnhancementError("the worker thread has died")
        if worker.busy_seconds > self._timeout or stream.compile_seconds > _COMPILE_TIMEOUT_SECONDS:
            raise EnhancementError(
                "the network hangs; if it is merely slow, raise fault_timeout_seconds"
            )
        if stream.failure_seconds > self._timeout:
            raise EnhancementError(
                f"the network has failed for {self._timeout:g} s: {stream.fault}"
            )
        if (
            time.monotonic() - self._silence_start_time >= _SILENCE_SECONDS
            and worker.busy_seconds <= 1
        ):
            self._explain_silence()
        self._publish()

    def _restart_silence_timer(self) -> None:
        self._silence_start_time = time.monotonic()
        self._counts = [source.received for source in self._components.images]
        self._refusal = self._silence = ""

    def _explain_silence(self) -> None:
        images, synchronizer, _, _, outputs = self._components
        arrival_counts = [
            image_input.received - count
            for image_input, count in zip(images, self._counts, strict=True)
        ]
        reason = missing_output.diagnose_missing_output(
            self._node, images, arrival_counts, outputs, synchronizer, self._refusal
        )
        self._restart_silence_timer()
        log = self._node.get_logger()
        if reason is None:
            log.info(f"idle until someone subscribes to {outputs.topics[0]}", once=True)
        else:
            self._silence = reason
            log.warning(f"no output for {_SILENCE_SECONDS:g} s: {reason}")

    def _publish(self) -> None:
        images, synchronizer, worker, stream, outputs = self._components
        output, self._latest = self._latest, None
        if output:
            self._scene.update(output)
        counts = {
            "left": images[0].received,
            "right": images[-1].received,
            "output": self.published_count,
        }
        metadata = {
            "published": self.published_count,
            "dropped_overload": worker.dropped_count,
            "dropped_unpaired": synchronizer.unpaired,
            "dropped_late": self.late_count,
            "dropped_malformed": self.malformed_count,
            "plain_gain_pairs": stream.plain_gain_count,
            "passing_through": stream.enabled and stream.is_passing_through,
            "input_geometry": self._input_geometry,
            "network_failures": stream.failure_count,
            "stamp_skew_ms": "unknown"
            if synchronizer.skew is None
            else f"{synchronizer.skew / 1e6:.3f}",
            "misalignment_px": f"{self._misalignment:.2f}",
            **self._scene.values,
            **stream.engine.description._asdict(),
        }
        summary = "passing through: the light is good" if stream.is_passing_through else "enhancing"
        if stream.engine.settings.strength == 0:
            summary = "passing through: strength is 0"
        summary = "passing through: the images are black" if stream.is_black else summary
        summary = summary if stream.enabled else "bypassed"
        if stream.compile_seconds:
            summary = "preparing"
        elif not outputs.has_subscribers:
            summary = "idle: nobody listens"
        if synchronizer.by_arrival:
            self._node.get_logger().warning(STUCK_STAMPS, once=True)
        warning = (
            self._silence
            or self._refusal
            or self._geometry
            or STUCK_STAMPS * synchronizer.by_arrival
            or self._scene.warning * outputs.has_subscribers
        )
        self._diagnostics.publish(counts, metadata, stream.fault, warning, summary)
