"""Check torch, CUDA, ROS, DDS and the weights, and say how to fix each."""

import os
import platform
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from wdci_ros.errors import WdciError, format_error
from wdci_ros.extras import format_install_hint
from wdci_ros.ros import transport

Finding = tuple[str, str]  # the status (ok, note or FAIL) and the message


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="check this weight file in place of the shipped ones")


def run(options: Namespace) -> int:
    checks: dict[str, Callable[[], Finding]] = {
        "torch": _check_torch,
        "CUDA": _check_cuda,
        "CPU": _check_cpu,
        "weights": lambda: _check_weights(options.model),
        "ROS": _check_ros,
        "DDS": _check_dds,
        "shm": _check_shared_memory,
    }
    verdicts = []
    for name, check in checks.items():
        try:
            verdict, tokens = check()
        except (ImportError, OSError, RuntimeError, WdciError) as error:
            hint = (
                format_install_hint(error.name or "")
                if isinstance(error, ModuleNotFoundError)
                else None
            )
            verdict, tokens = "FAIL", hint or format_error(error)
        print(f"{verdict:5}{name:8}{tokens}")
        verdicts.append(verdict)
    return int("FAIL" in verdicts)


def _check_torch() -> Finding:
    import cv2
    import numpy
    import torch

    versions = f"torch {torch.__version__}, numpy {numpy.__version__}, OpenCV {cv2.__version__}"
    try:
        torch.zeros(1).numpy()
    except RuntimeError:
        return "FAIL", f"{versions}: this torch was built for numpy 1. Run: pip install 'numpy<2'"
    return "ok", f"{versions}, Python {platform.python_version()}"


def describe_gpu_runtime() -> str:
    """The runtime that `auto` selects on a GPU, and why each faster one is unavailable."""
    from wdci_ros.runtime.models import explain_gpu_runtimes

    reasons = []
    for runtime, reason in (explain_gpu_runtimes() | {"graph": ""}).items():
        if not reason:
            break
        reasons.append(f" Not {runtime}: {reason}.")
    return f"The runtime will be {runtime}.{''.join(reasons)}"


def _check_cuda() -> Finding:
    import torch

    if torch.cuda.is_available():
        torch.ones(1, device="cuda").half().sum().item()
        gpu = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
        return "ok", f"{gpu}. {describe_gpu_runtime()}"
    if Path("/etc/nv_tegra_release").exists():
        return (
            "FAIL",
            "torch cannot use this Jetson's GPU. Install NVIDIA's torch for your JetPack.",
        )
    if shutil.which("nvidia-smi"):
        remedy = (
            "Update the driver, or pass the GPU into the container."
            if torch.version.cuda
            else "Install a CUDA build of torch."
        )
        return "note", f"an NVIDIA driver is installed, but torch finds no GPU. {remedy}"
    return "note", "no GPU, so the CPU will be used"


def _check_cpu() -> Finding:
    import torch

    from wdci_ros.runtime.backends.openvino import import_openvino
    from wdci_ros.runtime.hardware import describe_hardware, get_int8_weight_limit, has_bf16

    if torch.cuda.is_available():
        return "ok", "not needed"
    cpu, version = torch.device("cpu"), import_openvino().__version__.partition("-")[0]
    kinds = [
        name
        for name, is_supported in (("int8", get_int8_weight_limit()), ("bf16", has_bf16(cpu)))
        if is_supported
    ]
    if kinds:
        return "ok", f"{describe_hardware(cpu)}, {' and '.join(kinds)}, OpenVINO {version}"
    return "note", f"{describe_hardware(cpu)} has only fp32. If that is too slow, lower `scale`."


def _check_weights(model: str | None) -> Finding:
    from wdci_ros.nets import weights

    names = [model] if model else list(weights.SHIPPED)
    try:
        for name in names:
            weights.load(name)
    except WdciError as error:
        return "FAIL", f"{error}. Reinstall wdci_ros, or copy the file again."
    return "ok", ", ".join(names)


def _check_ros() -> Finding:
    for module in ("rclpy", "sensor_msgs.msg", "diagnostic_msgs.msg"):
        import_module(module)
    release, domain = os.environ.get("ROS_DISTRO", "wheels"), os.environ.get("ROS_DOMAIN_ID", 0)
    return "ok", f"{release}, {_get_middleware()}, domain {domain}"


def _get_middleware() -> str:
    return os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"


def _check_dds() -> Finding:
    if "cyclone" in _get_middleware():
        if os.environ.get("CYCLONEDDS_URI"):
            return "ok", f"Cyclone DDS with {os.environ['CYCLONEDDS_URI']}"
        remedy = f"export CYCLONEDDS_URI=file://{transport.CONFIG / 'cyclonedds_large_images.xml'}"
        return (
            "note",
            f"large frames need larger buffers: "
            f"sudo sysctl -w net.core.rmem_max=67108864; {remedy}",
        )
    if user_profile := transport.get_user_profile():
        if not Path(user_profile).is_file():
            variables = " or ".join(transport.PROFILE_VARIABLES)
            return "FAIL", f"{user_profile} does not exist. Correct or unset {variables}."
        return "ok", f"your profile {user_profile}"
    if not (settings := transport.get_profile_environment()):
        return "note", "Fast DDS's defaults, which lose large frames, since shared memory is short"
    exports = " ".join(f"{name}={value}" for name, value in settings.items())
    return (
        "note",
        f"the node sets its own profile. For the camera and consumers: export {exports}",
    )


def _check_shared_memory() -> Finding:
    free_memory = f"{transport.get_free_shared_memory() / 2**20:.0f} MB free in /dev/shm"
    if (profile := transport.select_profile()) and "large" in profile.name:
        return "ok", free_memory
    return (
        "note",
        f"only {free_memory}. Run `fastdds shm clean`, "
        "and give Docker --ipc=host or --shm-size=1g.",
    )
