"""Raw images come out raw, with the full gain; the rectified rig is true; one camera works."""

from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rclpy.qos import DurabilityPolicy, QoSProfile
from recordings import read_bag
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from support import SMALL, create_camera, simulate_views, write_euroc_files, write_pairs

from wdci_ros.camera import lenses
from wdci_ros.camera.calibration import Calibration, to_floats, to_quaternion
from wdci_ros.camera.codec import decode, encode
from wdci_ros.camera.epipolar import EpipolarRemap
from wdci_ros.camera.images import to_grey
from wdci_ros.camera.rectifier import rectify
from wdci_ros.evaluation import depth
from wdci_ros.evaluation.fidelity import levelled_psnr
from wdci_ros.files.bags.records import deserialize
from wdci_ros.files.calibrations import read_rig, read_rig_file
from wdci_ros.files.images import read_image
from wdci_ros.frames import StereoMessages
from wdci_ros.pipeline import Pipeline
from wdci_ros.ros import messages
from wdci_ros.settings import PipelineSettings
from wdci_training.synthesis.sensor import Sensor

SIZE, NIGHT = (370, 250), Sensor(stops=5, full_well=4000)
LENSES = {
    "pinhole": {"d": (-0.25, 0.06, 2e-4, 0.0, 0.0)},
    "fisheye": {"d": (0.01, -0.02, 0.0, 0.0), "distortion_model": "equidistant"},
}


def create_raw_rig(lens, rotations=((0.01, -0.02, 0.015), (-0.015, 0.01, -0.01))):
    """Its rectified views are those of `support.camera`."""
    return tuple(
        replace(
            create_camera(side, SIZE),
            k=(405.0, 0, 184 + 3 * side, 0, 403, 124 + 4 * side, 0, 0, 1),
            r=to_floats(Rotation.from_rotvec(rotation).as_matrix()),
            **LENSES[lens],
        )
        for side, rotation in enumerate(rotations)
    )


def simulate_raw_view(rig, views):
    """By OpenCV alone."""
    pixels = np.dstack(np.meshgrid(*map(np.arange, SIZE))).reshape(-1, 1, 2).astype(np.float32)
    for view_camera, view in zip(rig, views, strict=True):
        library = cv2.fisheye if view_camera.distortion_model == "equidistant" else cv2
        lens = view_camera.camera, np.array(view_camera.d)
        locations = library.undistortPoints(
            pixels, *lens, R=view_camera.rotation, P=view_camera.projection[:, :3]
        )
        maps = locations.reshape(*SIZE[::-1], 2)
        yield cv2.remap(view, maps, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


@pytest.fixture(scope="module")
def grey(daylight):
    return [to_grey(view) for view in daylight[:2]]


def run_pipeline(pipeline, stream, views, rig, is_named_raw=False):
    images = tuple(encode(view, "mono8") for view in views)
    output = pipeline(StereoMessages(0, images, rig, is_named_raw), stream)
    return [decode(image)[0] for image in output.images], output


@settings(max_examples=10)
@given(st.sampled_from(list(LENSES)), st.lists(st.floats(-0.04, 0.04), min_size=6, max_size=6))
def test_the_epipolar_remap_aligns_rows_and_is_invertible(lens, rotations):
    rig, point = create_raw_rig(lens, np.reshape(rotations, (2, 3))), np.array([0.3, -0.1, 1.6])
    locations = [
        lenses.project_rays(view_camera, point - [0.1 * side, 0, 0])
        for side, view_camera in enumerate(rig)
    ]
    rows, columns = np.indices(SIZE[::-1])
    spots = [
        np.uint16(6e4 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 14)) for x, y in locations
    ]

    def find_centre(image):
        return np.array([np.average(axis, weights=image) for axis in (columns, rows)])

    remap = EpipolarRemap(rig)
    left, right = warped = remap.warp(spots)
    assert find_centre(left)[1] == pytest.approx(find_centre(right)[1], abs=0.05)
    for view, location in zip(remap.unwarp(warped, spots), locations, strict=True):
        assert find_centre(view) == pytest.approx(location, abs=0.08)  # cubic sampling is no finer


def test_a_fisheye_of_over_180_degrees_is_enhanced_out_to_its_rim(eager, grey):
    lens = {"k": (112.0, 0, 185, 0, 112, 125, 0, 0, 1), "d": (0.0,) * 4}
    rig = tuple(replace(raw_camera, **lens) for raw_camera in create_raw_rig("fisheye"))
    result = eager.stream(True)(*simulate_views(grey, NIGHT), 0.0, rig)
    levels = cv2.resize(result.left, (6, 4), interpolation=cv2.INTER_AREA)
    assert (levels > 0.5 * cv2.resize(grey[0], (6, 4), interpolation=cv2.INTER_AREA)).all()
    assert np.isfinite(result.maps["disparity"]).all()


@pytest.mark.parametrize("lens", LENSES)
def test_raw_images_get_the_gain_of_rectified_ones_and_rectified_depth(eager, grey, daylight, lens):
    rig, truth = create_raw_rig(lens), daylight[2]
    day = list(simulate_raw_view(rig, grey))
    dark, pipeline = simulate_views(day, NIGHT), Pipeline(PipelineSettings())
    raw, output = run_pipeline(pipeline, eager.stream(True), dark, rig)
    rectified_output, raw_output = run_pipeline(
        Pipeline(PipelineSettings(rectify=True)), eager.stream(True), dark, rig
    )
    assert output.calibrations == rig and levelled_psnr(raw[0], day[0]) > 23
    assert [str(diagnostic) for diagnostic in pipeline.diagnostics] == [
        "the images are raw, and come out so, as they show"
    ]

    rectified_outputs = [
        rectify(view, view_camera)[0] for view, view_camera in zip(raw, rig, strict=True)
    ]
    result, requested = (
        depth.compute_errors(depth.run_sgbm(*v, 32), truth, 32)
        for v in (rectified_outputs, rectified_output)
    )
    assert result["bad"] < requested["bad"] + 3

    assert raw_output.calibrations[0].r == rig[0].r and not any(raw_output.calibrations[0].d)
    for depth_output in (output.depth, raw_output.depth):
        assert (
            depth_output.camera == create_camera(0, SIZE)
            and depth_output.get_frame_id("cam") == "cam_rect"
        )
        pose = Rotation.from_quat(depth_output.get_transform("cam").quaternion).as_matrix()
        assert pose @ rig[0].rotation == pytest.approx(np.eye(3))
        disparity = 37 / np.frombuffer(depth_output.encode_depth().data, "<f4").reshape(SIZE[::-1])
        errors = depth.compute_errors(disparity, truth, 32)
        assert (
            errors["wrong"] < requested["wrong"]
            and errors["bad"] < 55
            and abs(errors["bias"]) < 0.3
        )


def test_raw_daylight_is_unchanged(eager, grey):
    rig = create_raw_rig("pinhole")
    day = list(simulate_raw_view(rig, grey))
    assert np.array_equal(eager.stream()(*day, 0.0, rig), day)


@pytest.mark.parametrize(
    ("images", "name", "setting", "expected_text"),
    [
        ("rectified", "raw", "auto", "are rectified, as they show"),
        ("raw", "rect", "auto", "are raw, and come out so, as they show"),
        ("blank", "raw", "auto", "are raw, and come out so, by their name"),
        ("blank", "rect", "auto", "are rectified, by their name"),
        ("blank", "rect", "raw", "are raw, and come out so, as set"),
        ("raw", "raw", "rectified", "set input_geometry to auto"),
    ],
)
def test_raw_or_rectified_input_is_detected_and_reported(
    grey, images, name, setting, expected_text
):
    rig = create_raw_rig("pinhole")
    views = {"rectified": grey, "raw": list(simulate_raw_view(rig, grey))}.get(images)
    dark = simulate_views(views, NIGHT) if views else [0 * view for view in grey]
    pipeline = Pipeline(PipelineSettings(input_geometry=setting))
    result = pipeline.preprocess_arrays(tuple(dark), "", StereoMessages(0, (), rig, name == "raw"))
    assert expected_text in " ".join(map(str, pipeline.diagnostics))
    assert result.status.is_raw == ("come out" in expected_text)
    assert result.status.shares == (not result.faults) == (setting != "rectified")


def test_raw_images_without_a_calibration_are_not_fused(eager, grey):
    dark, pipeline = (
        simulate_views(simulate_raw_view(create_raw_rig("pinhole"), grey), NIGHT),
        Pipeline(PipelineSettings()),
    )
    result, output = run_pipeline(pipeline, eager.stream(True), dark, (None, None))
    assert np.array_equal(result, eager.stream()(*dark, 0.0, shares=False))
    assert not np.array_equal(result, eager(*dark))
    assert "there is no calibration" in str(*output.faults) and not output.depth


def test_the_node_and_bags_keep_camera_info_and_give_the_depths_frame(
    wdci, tmp_path, harness, grey
):
    cameras = create_raw_rig("pinhole")
    dark = simulate_views(simulate_raw_view(cameras, grey), NIGHT)
    harness.subscribe_outputs()
    harness.ros.create_subscription(
        Image, "enhanced/depth/image_rect", harness.received["depth"].append, 50
    )
    harness.open_camera()
    harness.open_infos()
    harness.start(runtime="eager", precision="fp32")

    def send():
        for publisher, view_camera in zip(harness.infos, cameras, strict=True):
            publisher.publish(
                messages.create_info_message(view_camera, messages.create_header(0, "cam"))
            )
        harness.send([encode(view, "mono8") for view in dark])

    harness.wait_until(
        lambda: harness.received["depth"] and "are raw" in harness.values.get("input_geometry", ""),
        send,
        0.5,
    )
    assert Calibration.from_message(harness.received["right info"][-1]) == cameras[1]
    assert harness.received["depth"][-1].header.frame_id == "left_frame_rect"
    if find_spec("tf2_msgs"):
        from tf2_msgs.msg import TFMessage

        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        harness.ros.create_subscription(
            TFMessage, "/tf_static", harness.received["tf"].append, latched
        )
        harness.wait_until(lambda: harness.received["tf"])
        assert harness.received["tf"][0].transforms[0].child_frame_id == "left_frame_rect"
    else:
        harness.wait_until(
            lambda: "--frame-id left_frame --child-frame-id left_frame_rect" in harness.node.log
        )

    small = [np.full((96, 160), 10, np.uint8)] * 2  # no features, so any calibration fits
    files = write_euroc_files(tmp_path)
    wdci(
        "pack", write_pairs(tmp_path / "in", [small]), "-o", tmp_path / "a", "--calibration", *files
    )
    arguments = "--depth", "--input-geometry", "raw", "--runtime", "eager"
    wdci("bag", tmp_path / "a", "-o", tmp_path / "b", *arguments)
    bag = {name: deserialize(records[0]) for name, records in read_bag(tmp_path / "b").items()}
    (rotation,), expected = (
        bag["/tf_static"].transforms,
        to_quaternion(read_rig(files)[0].rotation.T),
    )
    assert (rotation.header.frame_id, rotation.child_frame_id) == (
        "left_camera",
        "left_camera_rect",
    )
    assert [getattr(rotation.transform.rotation, axis) for axis in "xyzw"] == pytest.approx(
        expected
    )
    assert bag["/enhanced/depth/image_rect"].header.frame_id == "left_camera_rect"


@pytest.mark.parametrize("options", [(), ("--scale", "0.5", "--field-of-view", "50")])
def test_the_written_rig_projects_points_where_the_rectified_images_have_them(
    wdci, tmp_path, options
):
    files, body = write_euroc_files(tmp_path), np.eye(4)
    body[:3] = np.column_stack(
        [Rotation.from_rotvec([0.3, -1.2, 1.5]).as_matrix(), [0.02, -0.06, 0.01]]
    )
    poses, raw = [], read_rig(files)
    for file in files:
        values = YAML(typ="safe").load(file.read_text().replace("%YAML:1.0", ""))
        poses.append(body @ np.reshape(values["T_BS"]["data"], (4, 4)))
        YAML().dump(values | {"T_BS": {"data": poses[-1].ravel().tolist()}}, file)
    kinds = ("noise_density", "random_walk")
    noises = [f"{sensor}_{kind}" for sensor in ("gyroscope", "accelerometer") for kind in kinds]
    YAML().dump({"imu0": dict.fromkeys(noises, 2e-5) | {"update_rate": 200}}, tmp_path / "imu")
    wdci("rig", *files, "-o", tmp_path / "out", "--imu", tmp_path / "imu", *options)

    point, (rows, columns), spots = body @ [0.3, 0.15, 1.5, 1], np.indices(SMALL[::-1]), []
    for view_camera, pose in zip(raw, poses, strict=True):
        local = np.linalg.solve(pose, point)[:3]
        x, y = cv2.projectPoints(
            local, np.zeros(3), np.zeros(3), view_camera.camera, np.array(view_camera.d)
        )[0].ravel()
        spots.append(np.uint8(255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 12)))
    changes = {"scale": 0.5, "field_of_view": 50} if options else {}
    images = (
        Pipeline(PipelineSettings(rectify=True, **changes))
        .preprocess_arrays(tuple(spots), "", StereoMessages(0, (), raw))
        .images
    )
    observed = [[m["m10"] / m["m00"], m["m01"] / m["m00"]] for m in map(cv2.moments, images)]

    chain = YAML(typ="safe").load(tmp_path / "out/camchain.yaml")
    for view_camera, expected in zip(chain.values(), observed, strict=True):
        local, lens = view_camera["T_cam_imu"] @ point, np.array(view_camera["intrinsics"])
        assert lens[:2] * local[:2] / local[2] + lens[2:] == pytest.approx(expected, abs=0.1)
    assert read_rig_file([tmp_path / "out/camchain.yaml"]).size == images[0].shape[::-1]

    orb, chain = (
        cv2.FileStorage(str(tmp_path / "out" / name), cv2.FILE_STORAGE_READ)
        for name in ("orb_slam3.yaml", "camchain.yaml")
    )
    fx, cx, baseline, noise = (
        orb.getNode(name).real()
        for name in ("Camera1.fx", "Camera1.cx", "Stereo.b", "IMU.NoiseGyro")
    )
    x, _, z, _ = np.linalg.solve(orb.getNode("IMU.T_b_c1").mat(), point)
    assert fx * (x - np.array([0, baseline])) / z + cx == pytest.approx(
        np.array(observed)[:, 0], abs=0.1
    )
    assert noise == 2e-5 and chain.getNode("cam1").getNode("T_cam_imu").size() == 4


def test_one_camera_in_python_files_bags_and_the_node(wdci, tmp_path, harness, eager, grey):
    dark = [view[:96, :160] for view in simulate_views(grey, NIGHT)]
    expected, reference = eager(dark[0]).left, ("--runtime", "eager", "--precision", "fp32")
    both = eager.stream()(dark[0], dark[0].copy(), 0.0, shares=False)
    assert levelled_psnr(expected, both.left) > 25  # only a pair keeps a grain

    directory = write_pairs(tmp_path / "in", [dark])
    for source in (directory / "left", directory / "left/0.png"):
        wdci("enhance", source, "--single-view", "-o", tmp_path / "out", "--overwrite", *reference)
        assert np.array_equal(read_image(tmp_path / "out/left/0.png"), expected)
    wdci("pack", directory, "-o", tmp_path / "a")
    output = wdci(
        "bag", tmp_path / "a", "-o", tmp_path / "b", "--left", "/left/image_rect", *reference
    )
    bag = read_bag(tmp_path / "b")
    assert "one camera" in output and "/enhanced/right/image_rect" not in bag
    assert np.array_equal(decode(deserialize(bag["/enhanced/left/image_rect"][0]))[0], expected)

    harness.subscribe_outputs()
    harness.open_camera(["left/image_rect"])
    harness.start(
        right_topic="",
        runtime="openvino",
        precision="fp32",
        expected_encoding="mono8",
        expected_width=160,
        expected_height=96,
    )
    harness.wait_until(
        lambda: harness.received["left"],
        lambda: harness.send([encode(dark[0], "mono8")], stamp=harness.stamp + 2 * 10**9),
    )
    assert np.abs(decode(harness.received["left"][-1])[0].astype(int) - expected).max() <= 1
