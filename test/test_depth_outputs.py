"""The network's own depth, through each interface."""

from dataclasses import replace

import numpy as np
import pytest
from recordings import read_bag
from sensor_msgs.msg import CameraInfo, Image
from skimage.data import stereo_motorcycle
from stereo_msgs.msg import DisparityImage
from support import SMALL, create_camera, create_engine, darken, write_pairs

from wdci_ros import Enhancer, WdciError
from wdci_ros.camera.calibration import Calibration, compute_depth
from wdci_ros.camera.codec import decode, encode
from wdci_ros.camera.depth_output import DepthFormat, DepthOutput
from wdci_ros.camera.topics import get_stamp
from wdci_ros.files.bags.records import deserialize
from wdci_ros.files.images import read_image

RIG = create_camera(0), create_camera(1)  # 160 px and 0.1 m, so the wall's 8 px are 2 m


@pytest.fixture(scope="module")
def wall(daylight):
    return [daylight[0][80:176, start : start + 160].copy() for start in (100, 108)]


def read_plane(message):
    assert (message.encoding, message.step) == ("32FC1", 4 * SMALL[0])
    return np.frombuffer(message.data, "<f4").reshape(SMALL[::-1])


def assert_is_the_wall(depth, confidence):
    assert np.nanmedian(depth) == pytest.approx(2, rel=0.03) and np.isnan(depth).mean() < 0.35
    assert confidence[np.isnan(depth)].max() <= 204 <= confidence[~np.isnan(depth)].min()


def test_confidence_is_calibrated_and_masks_wrong_disparities(eager):
    *views, truth = stereo_motorcycle()
    result = eager.stream(depth=True)(*darken(*views), 0.0)
    is_known = np.isfinite(truth) & (np.arange(truth.shape[1]) >= 64)
    is_right, confidence = (
        (np.abs(result.maps["disparity"] - truth) <= 2)[is_known],
        result.confidence[is_known],
    )
    for low, high in ((0, 0.5), (0.5, 0.8), (0.8, 1.01)):
        subset = (low <= confidence) & (confidence < high)
        assert is_right[subset].mean() == pytest.approx(confidence[subset].mean(), abs=0.12)
    is_valid_pixel = ~np.isnan(result.disparity[is_known])
    assert is_valid_pixel.mean() > 0.55 and is_right[is_valid_pixel].mean() > 0.9


def test_depth_follows_rep_118():
    result = compute_depth(np.float32([8, 0, np.nan]), RIG)
    assert result.dtype == np.float32 and np.array_equal(
        result, [2, np.inf, np.nan], equal_nan=True
    )


@pytest.mark.parametrize(
    ("encoding", "dtype", "expected"),
    [("32FC1", "<f4", [-np.inf, 2, np.inf, np.inf, np.nan]), ("16UC1", "<u2", [0, 2000, 0, 0, 0])],
)
def test_the_depth_limits_follow_rep_117(encoding, dtype, expected):
    disparity = np.float32([[32, 8, 1, 0, np.nan]])
    image = DepthOutput(
        disparity, disparity, RIG, None, DepthFormat(encoding, 1, 10)
    ).encode_depth()
    assert (image.encoding, image.step) == (encoding, image.data.nbytes)
    assert np.array_equal(image.data.view(dtype), expected, equal_nan=True)


def test_millimetres_do_not_wrap_around():
    disparity, rig = np.float32([[2, 3]]), (create_camera(0), create_camera(1, baseline=1))
    image = DepthOutput(disparity, disparity, rig, None, DepthFormat("16UC1")).encode_depth()
    assert image.data.view("<u2").tolist() == [0, 53333]


def test_disparity_leaves_out_the_principal_points_offset():
    right = replace(RIG[1], p=(*RIG[1].p[:2], RIG[1].p[2] - 3, *RIG[1].p[3:]))
    disparity = np.float32([[11, np.nan]])
    depth = DepthOutput(disparity, disparity, (RIG[0], right), None)
    image, fields = depth.encode_disparity()
    valid, invalid = image.data.view("<f4")
    assert fields["f"] * fields["t"] / valid == depth.encode_depth().data.view("<f4")[0] == 2
    assert invalid < fields["min_disparity"] == -3


def assert_has_the_walls_disparity(message):
    pixels = read_plane(message.image)
    is_valid = pixels >= message.min_disparity
    assert is_valid.mean() > 0.65 and set(pixels[~is_valid]) == {-1}
    assert message.f * message.t / np.median(pixels[is_valid]) == pytest.approx(2, rel=0.03)
    assert pixels.max() <= message.max_disparity and message.header == message.image.header
    assert (message.valid_window.width, message.valid_window.height) == SMALL


def test_the_node_publishes_disparity_unless_another_node_does(harness, wall):
    messages = harness.received["disparity"]
    harness.ros.create_subscription(DisparityImage, "enhanced/disparity", messages.append, 50)
    harness.open_camera()
    harness.open_infos()
    harness.start(runtime="eager")
    night = [encode(view, "rgb8") for view in darken(*wall, stops=4)]
    harness.wait_until(lambda: messages, lambda: (harness.send_infos(), harness.send(night)))
    assert_has_the_walls_disparity(messages[-1])
    harness.ros.create_publisher(DisparityImage, "enhanced/disparity", 5)
    harness.wait_until(lambda: harness.status and "nobody listens" in harness.status.message)


def test_files_bags_and_exports_include_depth(wdci, tmp_path, wall):
    directory = write_pairs(tmp_path / "dark", [darken(*wall, stops=4)])
    wdci("export", "--size", "160x96", "--depth", "-o", tmp_path / "live.onnx")
    for model in ("wdci-live", tmp_path / "live.onnx"):
        wdci(
            "enhance",
            directory,
            "-o",
            tmp_path / "out",
            "--disparity",
            "--overwrite",
            "--model",
            model,
        )
        stored, confidence = (
            read_image(tmp_path / "out" / name / "0.png") for name in ("disparity", "confidence")
        )
        assert (stored.dtype, confidence.dtype) == (np.uint16, np.uint8)
        assert_is_the_wall(compute_depth(np.where(stored, stored / 256, np.nan), RIG), confidence)

    wdci("pack", directory, "-o", tmp_path / "plain")
    assert "needs camera_info" in wdci(
        "bag", tmp_path / "plain", "-o", tmp_path / "bag", "--depth", fails=True
    )
    np.savetxt(tmp_path / "calib.txt", [camera.p for camera in RIG])
    wdci(
        "bag",
        tmp_path / "plain",
        "-o",
        tmp_path / "bag",
        "--depth",
        "--calibration",
        tmp_path / "calib.txt",
    )
    depth, confidence, info = (
        deserialize(read_bag(tmp_path / "bag")[f"/enhanced/depth/{name}"][0])
        for name in ("image_rect", "confidence", "camera_info")
    )
    assert_is_the_wall(read_plane(depth), decode(confidence)[0])
    assert Calibration.from_message(info) == RIG[0] and get_stamp(info) == get_stamp(depth)
    assert_has_the_walls_disparity(
        deserialize(read_bag(tmp_path / "bag")["/enhanced/disparity"][0])
    )
    assert not create_engine(cross_view=False, runtime="eager").has_depth


def test_the_node_publishes_depth_for_dark_and_daylight_input(harness, wall):
    topics = {"image_rect": Image, "confidence": Image, "camera_info": CameraInfo}
    for name, kind in topics.items():
        harness.ros.create_subscription(
            kind, f"enhanced/depth/{name}", harness.received[name].append, 50
        )
    harness.open_camera()
    harness.start()

    def receive_depth(views):
        images, sent = [encode(view, "rgb8") for view in views], set()

        def find_common_stamps():
            return sent.intersection(*(map(get_stamp, harness.received[name]) for name in topics))

        harness.wait_until(
            find_common_stamps, lambda: (harness.send_infos(), sent.add(harness.send(images)))
        )
        stamp = max(find_common_stamps())
        return [next(m for m in harness.received[name] if get_stamp(m) == stamp) for name in topics]

    night = [encode(view, "rgb8") for view in darken(*wall, stops=4)]
    harness.wait_until(
        lambda: harness.status and "needs both camera_infos" in harness.status.message,
        lambda: harness.send(night),
    )
    harness.open_infos()
    for views in (darken(*wall, stops=4), wall):
        depth, confidence, info = receive_depth(views)
        assert_is_the_wall(read_plane(depth), decode(confidence)[0])
        assert depth.header == info.header and info.header.frame_id == "left_frame"
    day = [encode(view, "rgb8") for view in wall]
    harness.wait_until(
        lambda: "passing through" in harness.status.message, lambda: harness.send(day)
    )
    assert (
        harness.set_parameters(min_confidence=0.0).successful
        and not np.isnan(read_plane(receive_depth(wall)[0])).any()
    )


def test_an_export_gives_no_depth_for_views_that_share_no_rows(wdci, tmp_path, wall):
    wdci("export", "--size", "160x96", "--depth", "--no-memory", "-o", tmp_path / "live.onnx")
    stream, dark = Enhancer(tmp_path / "live.onnx").stream(depth=True), darken(*wall, stops=4)
    assert stream(*dark, 0.0).maps
    assert not stream(*dark, 0.1, shares=False).maps and not stream(dark[0], None, 0.2).maps


def test_a_calibration_of_another_size_is_scaled_or_rejected(eager, wall):
    dark, stream = darken(*wall, stops=4), eager.stream(depth=True)
    double_size_rig = [create_camera(side, (2 * SMALL[0], 2 * SMALL[1])) for side in (0, 1)]
    assert np.nanmedian(stream(*dark, 0.0, double_size_rig).depth) == pytest.approx(2, rel=0.03)
    with pytest.raises(WdciError, match="the calibration is for 320x400, but the image is 160x96"):
        stream(*dark, 0.1, [create_camera(side, (320, 400)) for side in (0, 1)])
