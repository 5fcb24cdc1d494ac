"""The errors that users are meant to read. Each message is one line and names the cause."""

import re

BAD_START = 2  # the node's exit code when a restart would not help


class WdciError(ValueError):
    """Bad input or a bad setting."""


class EnhancementError(RuntimeError):
    """The input was fine, but the network gave no usable result."""


def format_error(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """torch, OpenCV, OpenVINO and ONNX Runtime each have their own exception and message."""
    tokens = r"out of memory|insufficient memory|bad_alloc|(can.?t|cannot|failed to) allocate"
    return isinstance(error, MemoryError) or bool(re.search(tokens, str(error), re.I))
