"""Runs a function in another process, for compilers that hold the GIL for seconds at a time."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from wdci_ros.errors import EnhancementError

_PR_SET_PDEATHSIG = 1  # linux/prctl.h
_NICENESS = 10  # a live stream goes first


def call_in_child_process(function: Callable[..., bytes], *arguments: Any) -> bytes:
    """The child is killed when its parent ends, however that happens."""
    child = subprocess.run(
        [sys.executable, "-m", __name__, str(os.getpid())],
        input=pickle.dumps((function, arguments)),
        capture_output=True,
    )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EnhancementError(f"{function.__name__} failed: {reason or child.returncode}")
    return child.stdout


def _serve_parent(parent_id: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_id:  # it ended before that call
        return
    os.nice(_NICENESS)
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # native libraries print to stdout too
        function, arguments = pickle.load(sys.stdin.buffer)
        output.write(function(*arguments))


if __name__ == "__main__":
    _serve_parent(int(sys.argv[1]))
