"""How much memory a process uses."""

import re
from pathlib import Path


def get_memory_usage(process: int | str = "self", field: str = "VmHWM") -> int:
    """In bytes. VmHWM is the peak, and VmRSS is now."""
    result = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(result[1]) if result else 0
