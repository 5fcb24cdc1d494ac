"""Write the cameras that `rectify` gives, as a Kalibr camchain and as ORB-SLAM3 settings."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wdci_ros.cli import options as shared
from wdci_ros.errors import WdciError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "calibration",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="Kalibr's camchain.yaml, or two EuRoC or ROS files",
    )
    shared.add_output(parser, "gets camchain.yaml and orb_slam3.yaml")
    parser.add_argument(
        "--imu", type=Path, metavar="FILE", help="Kalibr's or EuRoC's, for its noise"
    )
    parser.add_argument(
        "--rate", type=shared.parse_positive, default=30, metavar="HZ", help="default 30"
    )
    shared.add_settings(parser, "as in the node", ("field_of_view", "scale"))


def run(options: Namespace) -> None:
    import numpy as np

    from wdci_ros.camera.calibration import to_rig
    from wdci_ros.camera.images import check_size
    from wdci_ros.files.outputs import atomic_write
    from wdci_ros.files.slam_settings import Imu, RectifiedRig

    pipeline = shared.create_pipeline(options, rectify=True)
    if not (file := pipeline.rig_file) or not file.size:
        raise WdciError(
            "the calibration must state the image size and one pair of cameras. KITTI's images "
            "are rectified already, so its calibration holds as it is"
        )
    # The pipeline itself says what it would publish.
    check_size(*file.size)
    views = pipeline.preprocess_arrays(
        (np.zeros(file.size[::-1], np.uint8), np.ones(file.size[::-1], np.uint8))
    )
    if views.faults or not (cameras := to_rig(views.calibrations)):
        raise WdciError(str(views.faults[0]))
    rig = RectifiedRig(cameras, file.left_on_body, file.time_shifts)
    imu = Imu.read(options.imu) if options.imu else None
    texts = {
        "camchain.yaml": rig.format_camchain(),
        "orb_slam3.yaml": rig.format_orb_slam3(options.rate, imu),
    }
    shared.validate_output_paths(options, *(options.output / name for name in texts))
    for name, text in texts.items():
        with atomic_write(options.output / name) as partial:
            partial.write_text(text)
    shared.print_warnings(pipeline.warnings)
    if file.left_on_body is None:
        print("the calibration has no T_cam_imu or T_BS, so these are for cameras without an IMU")
    elif not imu:
        print("for ORB-SLAM3's inertial mode, add --imu")
    print(f"{' and '.join(texts)} written to {options.output}")
