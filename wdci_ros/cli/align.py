"""Measure a rig's misalignment in a bag, and write corrected calibration files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wdci_ros.cli import options as shared
from wdci_ros.errors import WdciError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="a bag with camera_info, or give --calibration")
    shared.add_output(parser, "a directory for left.yaml and right.yaml")
    shared.add_topics(parser)
    shared.add_calibration(parser)


def run(options: Namespace) -> None:
    import math

    from wdci_ros.camera.topics import SIDES
    from wdci_ros.files.bags.reading import open_recording
    from wdci_ros.files.calibrations.ros import write_ros
    from wdci_ros.offline.stereo import StereoReader

    paths = [options.output / f"{side}.yaml" for side in SIDES]
    shared.validate_output_paths(options, *paths)
    pipeline = shared.create_pipeline(options)
    with open_recording(options.input) as recording:
        reader = StereoReader(
            recording, options.left, options.right, side_by_side=options.side_by_side
        )
        for pair in reader.iterate_pairs():
            views = pipeline.preprocess_messages(pair.stereo_messages)
    rectifier = pipeline.aligner.rectifier
    if not (rig := views.rig):
        raise WdciError(
            str(views.faults[0])
            if views.faults
            else "give --calibration: the bag has no camera_info"
        )
    if not rectifier.error_pixels:
        raise WdciError(f"{options.input} has too little texture to measure the rows by")
    pitch, roll, scale = rectifier.estimate
    for path, camera in zip(paths, (rig[0], rectifier.estimate.apply_to(rig[1])), strict=True):
        write_ros(path, camera)
    print(
        f"rows are {rectifier.error_pixels:.2f} px apart: "
        f"pitch {math.degrees(pitch):+.3f} degrees, "
        f"roll {math.degrees(roll):+.3f} degrees, focal length {100 * scale:+.2f}%"
    )
    print(f"left.yaml and right.yaml written to {options.output}; yaw is not measured")
