import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from support import SMALL, create_camera, darken, get_dark_pair, write_euroc_files

from wdci_ros.camera.codec import encode
from wdci_ros.errors import WdciError
from wdci_ros.files.calibrations import read_rig
from wdci_ros.frames import StereoMessages
from wdci_ros.pipeline import Pipeline
from wdci_ros.settings import PipelineSettings

ROS_FILE = """image_width: 160
image_height: 96
camera_name: left
camera_matrix: {rows: 3, cols: 3, data: [160, 0, 80, 0, 160, 48, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0e0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [160, 0, 80, TX, 0, 160, 48, 0, 0, 0, 1, 0]}
"""


def draw_spot(x, y):
    rows, columns = np.indices(SMALL[::-1])
    return np.uint8(255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 12))


def find_centre(image):
    moments = cv2.moments(image)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def project(calibration, point):
    x, y, w = calibration.projection @ [*point, 1]
    return np.array([x, y]) / w


def preprocess_views(images, calibrations, **settings):
    return Pipeline(PipelineSettings(**settings)).preprocess_messages(
        StereoMessages(0, tuple(encode(i, "mono8") for i in images), calibrations)
    )


@given(st.floats(0.3, 1), st.floats(-0.3, 0.5), st.floats(-0.3, 0.3))
def test_scaled_camera_info_projects_points_consistently(scale, x, y):
    point, rig = (x, y, 2.0), (create_camera(0), create_camera(1))
    scaled = preprocess_views(
        [draw_spot(*project(side_camera, point)) for side_camera in rig], rig, scale=scale
    )
    for image, calibration in zip(scaled.images, scaled.calibrations, strict=True):
        assert image.shape == (calibration.height, calibration.width)
        assert find_centre(image) == pytest.approx(project(calibration, point), abs=0.06)


@pytest.mark.parametrize("model", ["radial-tangential", "equidistant"])
def test_rectified_views_share_rows_and_give_the_true_distance(tmp_path, model):
    paths = write_euroc_files(tmp_path)
    for path in paths:
        path.write_text(path.read_text().replace("radial-tangential", model))
    rig, point, images = read_rig(paths), np.array([[[0.3, 0.15, 1.5]]]), []
    for side, side_camera in enumerate(rig):
        rotation, projection_rows = (
            np.array([0, 0, -0.02 * side]),
            cv2.fisheye if model == "equidistant" else cv2,
        )
        observed = projection_rows.projectPoints(
            point - [0.11 * side, 0, 0],
            rotation,
            np.zeros(3),
            side_camera.camera,
            np.array(side_camera.d),
        )
        images.append(draw_spot(*observed[0].ravel()))
    rectified = preprocess_views(images, rig, rectify=True)
    left, right = map(find_centre, rectified.images)
    assert left[1] == pytest.approx(right[1], abs=0.1)
    assert -rectified.calibrations[1].p[3] / (left[0] - right[0]) == pytest.approx(1.5, rel=0.015)


def test_binning_and_a_region_are_folded_in():
    full = replace(
        create_camera(1, (640, 480)), binning_x=2, binning_y=2, roi=(100, 40, 192, 320, False)
    )
    delivered = full.as_delivered()
    assert (delivered.width, delivered.height) == SMALL
    assert project(delivered, (0, 0, 2)) == pytest.approx(
        (project(full, (0, 0, 2)) - [100, 40] + 0.5) / 2 - 0.5
    )


@pytest.mark.parametrize(
    ("calibration", "expected_text"),
    [
        (None, "needs camera_info"),
        (create_camera(0, (640, 480)), "calibration is for 640x480"),
        (replace(create_camera(0), k=(0.0,) * 9), "not calibrated"),
        (replace(create_camera(0), distortion_model="omni"), "'omni' is not supported"),
        (replace(create_camera(0), d=(0.1,) * 3), "3 coefficients"),
    ],
)
def test_rectifying_reports_missing_calibration_fields(calibration, expected_text):
    with pytest.raises(WdciError, match=expected_text):
        preprocess_views(get_dark_pair(), (calibration, calibration), rectify=True)


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_ros_and_kitti_files_parse_in_any_formatting(tmp_path, save):
    paths = [tmp_path / name for name in ("left.yaml", "right.yaml", "calib.txt")]
    rows = [f"P{n}: 1.6e2 0 80 {tx} 0 160 48 0 0 0 1 0" for n, tx in enumerate([0, -16, 4, -12])]
    texts = (
        ROS_FILE.replace("TX", "0"),
        ROS_FILE.replace("TX", "-16.0"),
        "\n".join([*rows, "Tr: 1 2 3", "", ""]),
    )
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(save(text))
    expected = create_camera(0), create_camera(1)
    assert (
        read_rig(paths[:2])
        == read_rig(paths[2:], SMALL)
        == read_rig(paths[2:], SMALL, colour=True)
        == expected
    )


def test_invalid_calibration_files_are_rejected(tmp_path):
    left, right = write_euroc_files(tmp_path)
    with pytest.raises(WdciError, match="give left, then right"):
        read_rig([right, left])
    left.write_text(ROS_FILE.replace("TX", "0").replace("camera_matrix", "camera_matirx"))
    with pytest.raises(WdciError, match=r"cam0\.yaml has no camera_matrix"):
        read_rig([left, left])


def write_camchain(path, model="radtan", **changes):
    lens = {
        "camera_model": "pinhole",
        "distortion_model": model,
        "distortion_coeffs": [-0.28, 0.07, 2e-4, 1.7e-5],
        "resolution": list(SMALL),
    }
    relative_pose = np.eye(4)
    relative_pose[:3, :3] = cv2.Rodrigues(np.array([0, 0, -0.02]))[0]
    relative_pose[:3, 3] = relative_pose[:3, :3] @ [-0.11, 0, 0]
    cameras = {
        "cam0": lens | {"intrinsics": [160, 160, 80, 48]},
        "cam1": lens
        | {"intrinsics": [160, 161, 82, 48], "T_cn_cnm1": relative_pose.tolist()}
        | changes,
    }
    YAML().dump(cameras, path)
    return path


def test_a_camchain_gives_the_rig_that_two_euroc_files_do_wherever_it_is_given(tmp_path):
    path, expected = (
        write_camchain(tmp_path / "camchain.yaml"),
        read_rig(write_euroc_files(tmp_path)),
    )
    for files in (
        {"left_calibration": str(path)},
        dict.fromkeys(["left_calibration", "right_calibration"], str(path)),
    ):
        result = preprocess_views(get_dark_pair(), (None, None), **files).calibrations
        for actual_camera, other in zip(result, expected, strict=True):
            assert actual_camera.p + actual_camera.r + actual_camera.d == pytest.approx(
                other.p + other.r + other.d, abs=1e-4
            )


def test_unsupported_formats_and_lenses_list_the_supported_ones(tmp_path):
    (tmp_path / "zed.conf").write_text("[LEFT_CAM_HD]\nfx=700\n")
    with pytest.raises(WdciError, match=r"zed\.conf is in no .*Kalibr.*KITTI.*ROS.*EuRoC"):
        read_rig([tmp_path / "zed.conf"])
    with pytest.raises(WdciError, match="cam1: camera_model must be pinhole, omni"):
        read_rig([write_camchain(tmp_path / "fov.yaml", camera_model="fov")])
    with pytest.raises(WdciError, match="baseline is zero"):
        read_rig([write_camchain(tmp_path / "zero.yaml", T_cn_cnm1=np.eye(4).tolist())])
    np.savetxt(tmp_path / "calib.txt", [create_camera(side).p for side in (0, 1)])
    with pytest.raises(WdciError, match="is not for images of 80x48"):
        read_rig([tmp_path / "calib.txt"], (80, 48))


@pytest.mark.parametrize(("requested", "degrees"), [(0, 100), (120, 120), (60, 60)])
def test_a_wide_fisheye_gives_a_usable_view(requested, degrees):
    lens = replace(
        create_camera(0),
        k=(52, 0, 80, 0, 52, 48, 0, 0, 1),
        d=(0.0, 0.05, -0.05, 0.01),
        distortion_model="equidistant",
    )
    rig = [replace(lens, p=(2, 0, 400, -0.2 * side, 0, 2, 300, 0, 0, 0, 1, 0)) for side in (0, 1)]
    result = preprocess_views([draw_spot(80, 48)] * 2, rig, rectify=True, field_of_view=requested)
    focal, shift = result.calibrations[1].p[0], result.calibrations[1].p[3]
    assert np.degrees(2 * np.arctan(80 / focal)) == pytest.approx(degrees)
    assert shift / focal == pytest.approx(-0.1) and find_centre(result.images[0]) == pytest.approx(
        [79.5, 47.5], abs=0.1
    )


def shift_calibration(calibration, shift_x=0.0, shift_y=0.0):
    projection = np.column_stack([calibration.projection[:, :3], [shift_x, shift_y, 0]])
    return replace(calibration, p=tuple(projection.ravel()))


SIZE = (370, 250)
LEFT, RIGHT = create_camera(0, SIZE), create_camera(1, SIZE)
RAW = [replace(side_camera, d=(-0.1, 0, 0, 0, 0)) for side_camera in (LEFT, RIGHT)]


@pytest.mark.parametrize(
    ("rig", "arrange", "expected_text", "is_corrected"),
    [
        (
            [side_camera.resized(SIZE, (740, 500)) for side_camera in (LEFT, RIGHT)],
            "as is",
            "740x500.*scaled",
            True,
        ),
        (
            [replace(side_camera, width=0, height=0) for side_camera in (LEFT, RIGHT)],
            "as is",
            "fit the image",
            True,
        ),
        (
            [replace(side_camera, binning_x=2, binning_y=2) for side_camera in (LEFT, RIGHT)],
            "as is",
            "fit the image",
            True,
        ),
        (
            [create_camera(side, (640, 480)) for side in (0, 1)],
            "as is",
            "640x480.*no plain scaling",
            False,
        ),
        ([shift_calibration(LEFT, 37), LEFT], "as is", "in the left P", True),
        ([shift_calibration(LEFT, -37), LEFT], "as is", "wrong sign", True),
        ([LEFT, shift_calibration(LEFT, 37)], "as is", "wrong sign", True),
        ([LEFT, shift_calibration(LEFT, 37)], "blank", "swapped, or else", False),
        ([RIGHT, LEFT], "swapped", "are swapped", False),
        ([LEFT, RIGHT], "swapped", "are swapped", False),
        ([None, None], "swapped", "are swapped", False),
        ([LEFT, LEFT], "as is", "baseline of zero", False),
        ([LEFT, shift_calibration(LEFT, 0, -37)], "as is", "one above the other", False),
        ([LEFT, RIGHT], "slipped", "calibration is of rectified ones", False),
        (RAW, "slipped", "calibration is not theirs", False),
        ([None, None], "slipped", r"rows are [56]\.\d px apart", False),
    ],
)
def test_geometry_is_corrected_or_its_fault_is_reported(
    daylight, rig, arrange, expected_text, is_corrected
):
    left, right = darken(*daylight[:2], stops=4)
    images = {
        "as is": (left, right),
        "swapped": (right, left),
        "blank": (0 * left, 0 * left),
        "slipped": (left, np.roll(right, 6, 0)),
    }[arrange]
    pipeline = Pipeline(PipelineSettings())
    result = pipeline.preprocess_messages(
        StereoMessages(0, tuple(encode(image, "rgb8") for image in images), tuple(rig))
    )
    assert (
        re.search(expected_text, " ".join(map(str, pipeline.diagnostics)))
        and bool(result.faults) != is_corrected
    )
    if is_corrected:
        assert result.calibrations[0].p + result.calibrations[1].p == pytest.approx(
            LEFT.p + RIGHT.p
        )


def test_a_valid_rig_gets_no_diagnostic_and_a_vertical_one_is_detected(daylight):
    left, right = darken(*daylight[:2], stops=4)
    assert not preprocess_views((left, right), (LEFT, RIGHT)).faults
    (fault,) = preprocess_views((left.swapaxes(0, 1), right.swapaxes(0, 1)), (None, None)).faults
    assert "one above the other" in fault.text
