"""Copy a bag and add the enhanced images to it."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from wdci_ros.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, help="a rosbag2 directory, or a .mcap, .db3 or ROS 1 .bag file"
    )
    shared.add_output(parser, "the new rosbag2 directory")
    shared.add_topics(parser)
    shared.add_storage(parser)
    parser.add_argument(
        "--replace", action="store_true", help="put the enhanced images on the original topics"
    )
    parser.add_argument(
        "--depth", action="store_true", help="add /enhanced/depth and its confidence"
    )
    shared.add_pipeline(parser, with_output=True)
    shared.add_enhancer(parser)


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from wdci_ros.errors import WdciError
    from wdci_ros.files.bags.reading import open_recording
    from wdci_ros.files.bags.writing import create_bag
    from wdci_ros.offline.bags import BagEnhancer
    from wdci_ros.offline.stereo import StereoReader
    from wdci_ros.pipeline import Pipeline
    from wdci_ros.stream import Stream

    settings = shared.parse_pipeline_settings(options)
    is_converted = {"output_encoding", "output_transport"} & settings.model_fields_set
    pipeline = Pipeline(settings, preserve_encoding=options.replace and not is_converted)
    inputs = shared.list_input_paths(options)
    with (
        open_recording(options.input) as recording,
        create_bag(options.output, options.storage, options.overwrite, inputs) as writer,
    ):
        reader = StereoReader(
            recording, options.left, options.right, settings.tolerance, True, options.side_by_side
        )
        engine = shared.create_engine(options)
        copier = BagEnhancer(
            reader, pipeline, partial(Stream, engine, options.depth), options.replace, options.depth
        )
        with tqdm(total=recording.count, unit="message", disable=None) as bar:
            statistics = copier.copy(writer, bar.update)
        if options.depth and not statistics.depths:
            faults = [str(diagnostic) for diagnostic in pipeline.diagnostics if diagnostic.is_fault]
            requirement = "it needs camera_info or --calibration, and two cameras"
            raise WdciError(f"no depth: {faults[0] if faults else requirement}")
    shared.print_warnings([*recording.damage, *pipeline.diagnostics, *copier.diagnostics])
    if statistics.malformed_count:
        print(
            f"warning: {statistics.malformed_count} pairs could not be enhanced; "
            f"first: {statistics.first_fault}",
            file=sys.stderr,
        )
    source = " and ".join(reader.images)
    if len(reader.images) == 1 and not reader.side_by_side:
        print(f"{statistics.pairs} frames from one camera, {source}")
    else:
        print(f"{statistics.pairs} pairs from {source}, {statistics.unpaired} unpaired frames")
    print(f"written to {options.output} by {engine.description}")
