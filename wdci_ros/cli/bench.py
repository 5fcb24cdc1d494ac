"""Time the models through each interface, against eager fp32 in the same run."""

import json
import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from wdci_ros.cli import options as shared
from wdci_ros.cli.tables import print_table

_INTERFACES = ("python", "enhance", "bag", "node")
_SIZES = ((320, 240), (640, 480), (848, 480), (1242, 375), (1280, 720), (1920, 1080))
_COLUMNS = {
    "median_ms": "median ms",
    "p99_ms": "99% ms",
    "hz": "Hz",
    "speedup": "× eager",
    "agreement_db": "agree dB",
    "delivered_percent": "delivered %",
    "added_ms": "node adds ms",
    "peak_mb": "peak MB",
    "startup_s": "start s",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--models", "--model", nargs="+", default=["wdci-live"], metavar="MODEL")
    parser.add_argument(
        "--sizes", "--size", type=shared.parse_size, nargs="+", default=[(640, 480)], metavar="WxH"
    )
    parser.add_argument(
        "--all-sizes", dest="sizes", action="store_const", const=_SIZES, help="320x240 to 1920x1080"
    )
    parser.add_argument("--images", nargs="+", choices=("colour", "mono"), default=["colour"])
    parser.add_argument("--interfaces", nargs="+", choices=_INTERFACES, default=_INTERFACES)
    parser.add_argument(
        "--seconds", type=shared.parse_positive, default=3.0, help="for each measurement; default 3"
    )
    parser.add_argument("--json", type=Path, metavar="FILE")
    shared.add_overwrite(parser)
    shared.add_enhancer(parser, with_model=False)


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from wdci_ros.evaluation.speed.bench import run_benchmark
    from wdci_ros.files.outputs import atomic_write
    from wdci_ros.runtime.hardware import choose_device, describe_hardware

    if options.json:
        shared.validate_output_paths(options, options.json, is_own_output=_is_result)
    if "node" in options.interfaces and not find_spec("rclpy"):
        print("the node is not measured, since ROS is missing", file=sys.stderr)
        options.interfaces = [name for name in options.interfaces if name != "node"]
    hardware = describe_hardware(choose_device(getattr(options, "device", "auto")))
    cases = list(product(options.models, options.sizes, options.images))
    rows: list[dict[str, Any]] = []
    for model, size, image in tqdm(cases, unit="case", disable=None):
        settings = shared.parse_enhancer_settings(options, model=model)
        rows += run_benchmark(settings, size, image, options.interfaces, options.seconds)
    labels = ("model", "size", "image", "interface")
    print_table(
        [*labels, *_COLUMNS.values()],
        (
            [
                *(row[key] for key in labels),
                *(f"{row[key]:.1f}" if key in row else "" for key in _COLUMNS),
            ]
            for row in rows
        ),
    )
    for row in rows:
        if row["interface"] == "python":
            stages = ", ".join(f"{name} {ms:.2f}" for name, ms in row["stage_ms"].items())
            print(f"{row['ran_as']}, {row['size']} {row['image']}: {stages} ms")
    print(f"on {hardware}")
    if options.json:
        with atomic_write(options.json) as partial:
            partial.write_text(json.dumps({"hardware": hardware, "results": rows}, indent=1))


def _is_result(path: Path) -> bool:
    content = json.loads(path.read_bytes())
    return isinstance(content, dict) and content.keys() == {"hardware", "results"}
