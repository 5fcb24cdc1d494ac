"""/diagnostics."""

import time
from collections import deque
from collections.abc import Mapping

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._timings: deque[tuple[float, float, float]] = deque(maxlen=1000)
        self._counts: Mapping[str, int] = {}
        self._reported = time.monotonic()

    def record(self, latency: float, computation: float, enhancer: float) -> None:
        """Seconds for one pair. Each is a part of the one before."""
        self._timings.append((latency, computation, enhancer))

    def publish(
        self,
        counts: Mapping[str, int],
        metadata: Mapping[str, object],
        error: str,
        warning: str,
        summary: str,
    ) -> None:
        """`counts` are totals, which are reported as rates since the last call."""
        now = time.monotonic()
        values = {
            f"{name}_hz": f"{(count - self._counts.get(name, 0)) / (now - self._reported):.1f}"
            for name, count in counts.items()
        }
        self._counts, self._reported = counts, now
        timings = 1000 * np.array([self._timings.popleft() for _ in range(len(self._timings))])
        if len(timings):
            values["latency_ms"], values["computation_ms"], values["enhancer_ms"] = (
                f"{ms:.1f}" for ms in np.median(timings, 0)
            )
            values["latency_max_ms"] = f"{timings[:, 0].max():.1f}"
        level = (
            DiagnosticStatus.ERROR
            if error
            else DiagnosticStatus.WARN
            if warning
            else DiagnosticStatus.OK
        )
        status = DiagnosticStatus(
            level=level,
            name=self._node.get_fully_qualified_name(),
            message=error or warning or summary,
            hardware_id=str(metadata["device"]),
            values=[
                KeyValue(key=key, value=str(value)) for key, value in {**values, **metadata}.items()
            ],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
