"""The node in a process of its own, for demos, benchmarks and tests."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wdci_ros.errors import WdciError
from wdci_ros.runtime.memory import get_memory_usage


class NodeProcess:
    """It inherits this process's ROS settings, so set the loopback ones first."""

    def __init__(
        self,
        parameters: Mapping[str, Any],
        arguments: Sequence[str] = (),
        prefix: Sequence[str] = (),
    ) -> None:
        self._directory = tempfile.TemporaryDirectory()
        self._log, file = (Path(self._directory.name) / name for name in ("log", "parameters.yaml"))
        file.write_text(json.dumps({"/**": {"ros__parameters": {"enabled": True, **parameters}}}))
        command = [
            *prefix,
            sys.executable,
            "-m",
            "wdci_ros",
            "node",
            "--ros-args",
            "--params-file",
            str(file),
            *arguments,
        ]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def get_memory_usage(self, field: str = "VmHWM") -> int:
        return get_memory_usage(self.process.pid, field)

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise WdciError(f"the node ended: {''.join(self.log.strip().splitlines()[-1:])}")

    def wait_until_ready(self) -> None:
        while "ready:" not in self.log:
            self.check_running()
            time.sleep(0.02)

    def stop(self) -> int:
        """As Ctrl-C would. Gives the exit code."""
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()

    def __enter__(self) -> "NodeProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._directory.cleanup()
