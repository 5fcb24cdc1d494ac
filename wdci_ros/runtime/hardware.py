"""Detection of CPU and GPU capabilities."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch

from wdci_ros.errors import WdciError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise WdciError(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        result = f"torch {torch.__version__} finds {torch.cuda.device_count()} CUDA devices"
        raise WdciError(f"device {name} was asked for, but {result}")
    return device


def has_bf16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return "avx512_bf16" in _read_cpu_flags()


def get_int8_weight_limit() -> int:
    """0 if there is no fast int8. Without VNNI, x86 adds products in pairs, in only 16 bits."""
    flags = _read_cpu_flags()
    return 127 if {"avx512_vnni", "avx_vnni"} & flags else 63 if "avx2" in flags else 0


def has_triton() -> bool:
    """What `torch.compile` needs on a GPU. JetPack lacks it."""
    return find_spec("triton") is not None and any(map(shutil.which, ("gcc", "clang")))


@contextmanager
def without_denormals() -> Iterator[None]:
    """A confident softmax has gradients so small that a CPU takes its slow path for them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return (
        f"{_read_cpu_info('model name') or platform.machine()}, {torch.get_num_threads()} threads"
    )


def _read_cpu_flags() -> set[str]:
    """Of those that oneDNN will use, which its variable can hold to an older CPU's."""
    flags, maximum = (
        set(_read_cpu_info("flags").split()),
        os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper(),
    )
    return flags & {"avx2"} if maximum in ("AVX2", "AVX512_CORE") else flags


def _read_cpu_info(key: str) -> str:
    path = Path("/proc/cpuinfo")
    result = re.search(rf"^{key}\s*: (.*)$", path.read_text() if path.exists() else "", re.M)
    return result.group(1) if result else ""
