"""Calibration files as their tools write them, and calibrations checked against their use."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from ruamel.yaml import YAML
from support import SMALL, create_camera, get_dark_pair

from wdci_ros.camera import lenses
from wdci_ros.camera.codec import encode
from wdci_ros.errors import WdciError
from wdci_ros.files.calibrations import read_rig, read_rig_file
from wdci_ros.files.calibrations.common import ImageSource
from wdci_ros.frames import StereoMessages
from wdci_ros.pipeline import Pipeline
from wdci_ros.settings import PipelineSettings

SIZE, BASELINE = (640, 480), 0.12
MATRIX = np.array([[400.0, 0, 322], [0, 401, 238], [0, 0, 1]])
DISTORTION = np.array([[-0.2, 0.05, 0.001, -0.001, 0.0]])


def get_baseline(rig):
    return -rig[1].p[3] / rig[1].p[0]


def create_pose(x):
    return [[1, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


def create_kalibr_camera(**entries):
    return {
        "camera_model": "pinhole",
        "intrinsics": [400, 401, 322, 238],
        "distortion_model": "radtan",
        "distortion_coeffs": [0, 0, 0, 0],
        "resolution": list(SIZE),
        **entries,
    }


def write_yaml(path, content):
    YAML(typ="safe").dump(content, path)
    return path


def write_opencv(path, **matrices):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, matrix in matrices.items():
        storage.write(name, matrix)
    storage.release()
    return path


@pytest.fixture
def opencv_files(tmp_path):
    return [
        write_opencv(tmp_path / "in.yml", M1=MATRIX, D1=DISTORTION, M2=MATRIX, D2=DISTORTION),
        write_opencv(tmp_path / "ex.yml", R=np.eye(3), T=np.array([[-BASELINE], [0], [0]])),
    ]


def test_opencv_files_are_read_in_either_order_however_they_were_saved(opencv_files):
    expected = read_rig(opencv_files, SIZE)
    assert get_baseline(expected) == pytest.approx(BASELINE)
    assert np.array_equal(expected[0].camera, MATRIX) and expected[1].d == tuple(DISTORTION[0])
    for path in opencv_files:
        path.write_text(f"# rig 2\n\n{path.read_text()}\n", "utf-8-sig", newline="\r\n")
    assert read_rig(opencv_files[::-1], SIZE) == expected
    reformatted = (
        opencv_files[0].read_text("utf-8-sig").replace("\n   ", "\n\t").replace("s: ", "s:\xa0")
    )
    opencv_files[0].write_text(f"# für die Nacht\n{reformatted.replace(chr(160), ' ')}", "cp1252")
    assert read_rig(opencv_files, SIZE) == expected
    opencv_files[0].write_text(reformatted, "utf-8")
    assert read_rig(opencv_files, SIZE) == expected


def test_an_incomplete_or_mismatched_opencv_calibration_is_rejected(opencv_files):
    with pytest.raises(WdciError, match="half a calibration"):
        read_rig(opencv_files[:1], SIZE)
    with pytest.raises(WdciError, match="not for images of 1280x960"):
        read_rig(opencv_files, (1280, 960))


def project_omni(ray, xi):
    return ray[:2] / (ray[2] + xi)


def project_double_sphere(ray, xi, alpha):
    shifted = np.add(ray, [0, 0, xi])
    return ray[:2] / (alpha * np.linalg.norm(shifted) + (1 - alpha) * shifted[2])


@pytest.mark.parametrize(
    ("model", "shape", "project"),
    [("Omni", [0.9], project_omni), ("ds", [-0.2, 0.58], project_double_sphere)],
)
def test_omni_and_double_sphere_lenses_project_as_kalibr_does(tmp_path, model, shape, project):
    lens = {"camera_model": model, "intrinsics": [*shape, 300, 300, 320, 240]}
    chain = {
        "cam0": create_kalibr_camera(**lens),
        "cam1": create_kalibr_camera(**lens, T_cn_cnm1=create_pose(-BASELINE)),
    }
    left, _ = read_rig([write_yaml(tmp_path / "chain.yaml", chain)])
    for ray in np.array([[0.1, 0, 1], [0.5, -0.4, 1], [-1, 0.6, 1]]):
        expected = 300 * project(ray / np.linalg.norm(ray), *shape) + [320, 240]
        assert lenses.project_rays(left, ray[None, None]).ravel() == pytest.approx(
            expected, abs=0.05
        )


CHAIN_FORMS = {
    "rows": lambda x: {"T_cam_imu": create_pose(-x)},
    "flat": lambda x: {"T_cam_imu": np.ravel(create_pose(-x)).tolist()},
    "inverse": lambda x: {"T_imu_cam": create_pose(x)},
    "linked": lambda x: {"T_cn_cnm1": create_pose(-x)} if x else {},
}


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("file_format", CHAIN_FORMS)
def test_chains_as_vio_projects_store_them(tmp_path, file_format, is_nested):
    chain = {
        f"cam{n}": create_kalibr_camera(**CHAIN_FORMS[file_format](n * BASELINE)) for n in (0, 1)
    }
    path = write_yaml(
        tmp_path / "chain.yaml", {"/**": {"ros__parameters": chain}} if is_nested else chain
    )
    path.write_text(f"%YAML:1.0\n{path.read_text()}")
    assert get_baseline(read_rig([path])) == pytest.approx(BASELINE)


def test_the_topics_choose_among_three_cameras(tmp_path):
    links = {"/a/image": None, "/b/image": -0.03, "/c/image": -0.09}
    chain = {
        f"cam{n}": create_kalibr_camera(rostopic=topic, T_cn_cnm1=x and create_pose(x))
        for n, (topic, x) in enumerate(links.items())
    }
    file = read_rig_file([write_yaml(tmp_path / "chain.yaml", chain)])
    for topics, baseline in (("ac", 0.12), ("bc", 0.09)):
        source = ImageSource(SIZE, topics=tuple(f"/{name}/image/compressed" for name in topics))
        assert get_baseline(file.get_rig(source)) == pytest.approx(baseline)
    with pytest.raises(WdciError, match=r"cam2 \(/c/image\)"):
        file.get_rig(ImageSource(SIZE))


@pytest.mark.parametrize(
    ("entries", "text"),
    [
        ({"resolution": "vga"}, "cam0: resolution must be a width and a height"),
        ({"intrinsics": [1, 2]}, "intrinsics has 2 numbers and needs 4"),
        ({"camera_model": "kb"}, "camera_model must be pinhole, omni, ds or eucm"),
    ],
)
def test_an_invalid_entry_gives_a_readable_error(tmp_path, entries, text):
    with pytest.raises(WdciError, match=text):
        read_rig([write_yaml(tmp_path / "chain.yaml", {"cam0": create_kalibr_camera(**entries)})])


def test_kitti_raw_frames_get_the_unrectified_calibration(tmp_path):
    lines = []
    for n in (0, 1):
        projection = np.column_stack([MATRIX, [-400 * BASELINE * n, 0, 0]])
        entries = {"S": SIZE, "K": MATRIX, "D": DISTORTION, "R": np.eye(3)}
        entries |= {"T": [-BASELINE * n, 0, 0], "S_rect": (600, 440), "P_rect": projection}
        lines += [f"{k}_0{n}: {' '.join(map(str, np.ravel(v)))}" for k, v in entries.items()]
    (path := tmp_path / "calib_cam_to_cam.txt").write_text("\n".join(lines))
    raw, rectified = read_rig([path], SIZE), read_rig([path], (600, 440))
    assert raw[0].d == tuple(DISTORTION[0]) and rectified[0].is_rectified
    assert [get_baseline(raw), get_baseline(rectified)] == pytest.approx([BASELINE] * 2)


def with_shift(side, shift):
    projection = create_camera(side).p
    return replace(create_camera(side), p=(*projection[:3], shift, *projection[4:]))


def prepare_views(rig):
    images = tuple(encode(view, "rgb8") for view in get_dark_pair())
    return Pipeline(PipelineSettings()).preprocess_messages(StereoMessages(10**9, images, rig))


@pytest.mark.parametrize("shifts", [(0, -0.1), (16, 0), (-16, -16)])
def test_an_unambiguous_baseline_error_is_corrected(shifts):
    views = prepare_views(tuple(map(with_shift, (0, 1), shifts)))
    assert get_baseline(views.rig) == pytest.approx(0.1) and views.rig[0].p[3] == 0


@pytest.mark.parametrize(("shift", "text"), [(-SMALL[0] * 100, "millimetres"), (0, "of zero")])
def test_an_ambiguous_baseline_is_reported_and_gives_no_depth(shift, text):
    views = prepare_views((replace(create_camera(0), d=(0.0,) * 8), with_shift(1, shift)))
    assert views.rig is None and text in str(views.faults[0])
