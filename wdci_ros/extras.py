"""Which command installs a library that is missing."""

import json
import shlex
import sys
from importlib import metadata
from urllib.parse import unquote, urlparse

PIP_INSTALL = f"{shlex.quote(sys.executable)} -m pip install"
_EXTRAS = {
    "cpu": ("torch", "cv2", "openvino"),
    "eval": ("skimage", "matplotlib", "jinja2", "scipy"),
    "train": (
        "tensorboard",
        "embreex",
        "pytorch_wavelets",
        "pywt",
        "huggingface_hub",
        "pkg_resources",
        "pytorch_msssim",
    ),
    "onnx": ("onnxruntime",),
    "ros": ("rclpy", "sensor_msgs", "diagnostic_msgs", "rcl_interfaces"),
}


def format_install_hint(module: str) -> str | None:
    library = module.partition(".")[0]
    for extra, libraries in _EXTRAS.items():
        if library in libraries:
            setup_hint = "source your ROS 2 setup.bash or, without ROS, " if extra == "ros" else ""
            return (
                f"{library} is missing; {setup_hint}run: {PIP_INSTALL} {_find_requirement(extra)}"
            )
    return None


def _find_requirement(extra: str) -> str:
    """The requirement with this copy's origin URL, because the package is on no index."""
    try:
        origin = json.loads(metadata.distribution("wdci_ros").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if "vcs_info" in origin:
        address = origin["url"].replace("file:///", "file://localhost/")  # older pip wants a host
        return shlex.quote(f"wdci_ros[{extra}] @ git+{address}@{origin['vcs_info']['commit_id']}")
    url = urlparse(origin.get("url", "file:PATH/TO/wdci_ros"))
    if url.scheme != "file":
        return shlex.quote(f"wdci_ros[{extra}] @ {origin['url']}")
    editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
    return editable + shlex.quote(f"{unquote(url.path)}[{extra}]")
