"""Render dark stereo clips with their true disparity, flow and poses."""

from argparse import ArgumentParser, Namespace

from wdci_ros.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("split", choices=("test", "validation", "train"), help="which seeds")
    shared.add_output(parser, "gets a directory for each clip")
    parser.add_argument(
        "--clips", type=shared.parse_count, default=27, metavar="N", help="default 27"
    )
    parser.add_argument(
        "--frames", type=shared.parse_count, default=12, metavar="N", help="default 12"
    )
    parser.add_argument("--size", type=shared.parse_size, default=(640, 480), metavar="WxH")
    parser.add_argument(
        "--rate", type=shared.parse_positive, metavar="HZ", help="default: 10 to 60"
    )
    parser.add_argument(
        "--stops", type=shared.parse_positive, help="of under-exposure; default: 4 to 8"
    )


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from wdci_ros.camera.images import check_size
    from wdci_ros.errors import WdciError
    from wdci_ros.files.outputs import atomic_write
    from wdci_training.rendering.clip_renderer import ClipRenderer, get_scene_kind
    from wdci_training.rendering.files import list_clip_files, write_clip

    check_size(*options.size)
    if min(options.size) < 16:
        raise WdciError("--size must be at least 16x16")
    directories = [
        options.output / f"{seed:03d}-{get_scene_kind(seed)}" for seed in range(options.clips)
    ]
    shared.validate_output_paths(
        options, *(file for directory in directories for file in list_clip_files(directory))
    )
    for seed, directory in enumerate(tqdm(directories, unit="clip", disable=None)):
        simulate_frame = ClipRenderer(
            options.split, seed, options.size, options.frames, options.rate
        )
        with atomic_write(directory, list_clip_files(directory)) as partial:
            write_clip(simulate_frame, partial, options.stops)
    print(f"{options.clips} clips written to {options.output}")
