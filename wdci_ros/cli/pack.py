"""Convert directories of images, or video files, to a bag."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wdci_ros.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_views(parser)
    shared.add_layout(parser)
    shared.add_output(parser, "the new rosbag2 directory")
    shared.add_storage(parser)
    shared.add_calibration(parser)
    parser.add_argument(
        "--rate",
        type=shared.parse_positive,
        default=10.0,
        metavar="HZ",
        help="of images; default 10. EuRoC's names are stamps, and a video has its own",
    )
    parser.add_argument("--times", type=Path, metavar="FILE", help="one on each line, in any unit")


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from wdci_ros.files import times
    from wdci_ros.files.bags.writing import create_bag
    from wdci_ros.offline.packing import pack

    clip, pipeline = (
        shared.find_clip(options.left, options.right, options),
        shared.create_pipeline(options),
    )
    if options.times:
        stamps = times.read_times(options.times, clip.count_frames())
    else:
        stamps = (clip.pairs and times.parse_name_stamps(clip.pairs)) or times.create_even_stamps(
            len(clip.pairs), options.rate
        )
    frames = tqdm(
        clip.iterate_frames(stamps), total=len(clip.pairs) or None, unit="pair", disable=None
    )
    inputs = [*shared.list_input_paths(options), *clip.files]
    with create_bag(options.output, options.storage, options.overwrite, inputs) as writer:
        count, topics = pack((frame.stereo_messages for frame in frames), pipeline, writer)
    shared.print_warnings(pipeline.diagnostics)
    unit = "pairs" if len(topics) == 2 else "images"
    print(f"{count} {unit} on {' and '.join(topics)} written to {options.output}")
