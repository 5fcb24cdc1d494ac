"""Copy training data into a small directory, for scripts/gpu_train.sh."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wdci_ros.cli import options as shared
from wdci_ros.errors import WdciError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, nargs="+", metavar="DIRECTORY")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new directory")
    parser.add_argument("--megabytes", type=shared.parse_positive, default=29.0, help="default 29")


def run(options: Namespace) -> None:
    from wdci_ros.files.outputs import atomic_write
    from wdci_training.data.pack import write_pack
    from wdci_training.data.scenes import find_scenes

    if options.output.exists():
        raise WdciError(f"{options.output} exists; choose a new directory")
    scenes, _ = find_scenes(options.data)
    with atomic_write(options.output) as partial:
        scene_count, quality = write_pack(scenes, partial, int(options.megabytes * 1e6))
    print(f"{scene_count} of {len(scenes)} scenes written to {options.output} at quality {quality}")
