"""Stops glibc from handing buffers back to the kernel between frames."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # from malloc.h
_MAX_THRESHOLD = 32 * 2**20


def keep_freed_memory(keeps_large_blocks: bool = False) -> None:
    """Page faults on fresh buffers can double a frame's time.

    Eager networks make huge buffers for every frame, and gain from keeping those too, at the price
    of a higher peak. This affects the whole process, so commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MAX_THRESHOLD)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)  # other threads' arenas are always mapped afresh
        if keeps_large_blocks:
            libc.mallopt(_M_MMAP_MAX, 0)
