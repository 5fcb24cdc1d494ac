"""A knocked rig is corrected within two seconds, and a good one is left alone."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stereo_msgs.msg import DisparityImage
from support import create_camera, simulate_views

from wdci_ros.camera.codec import encode
from wdci_ros.camera.depth_output import decode_disparity
from wdci_ros.camera.images import to_grey
from wdci_ros.camera.misalignment import Correction, Misalignment, fit_misalignment
from wdci_ros.camera.online_rectification import OnlineRectifier
from wdci_ros.camera.topics import INFO_TYPE, SIDES, get_stamp
from wdci_ros.files.bags.records import (
    Record,
    Topic,
    get_image_type,
    serialize_image,
    serialize_info,
)
from wdci_ros.files.bags.writing import create_bag
from wdci_ros.files.calibrations import read_rig
from wdci_ros.frames import StereoMessages
from wdci_ros.pipeline import Pipeline
from wdci_ros.ros.messages import create_header, create_info_message
from wdci_ros.settings import PipelineSettings
from wdci_training.synthesis.cameras import to_srgb
from wdci_training.synthesis.sensor import Sensor

SIZE, RATE = (640, 400), 10
RIG = create_camera(0, SIZE), create_camera(1, SIZE)
NIGHT = Sensor(stops=6, full_well=10_000)
PIXELS = np.dstack(np.meshgrid(*map(np.arange, SIZE))).astype(np.float32)
CENTRE = np.float32(SIZE) / 2


@cache
def load_scene():
    from skimage.data import stereo_motorcycle

    *views, disparity = stereo_motorcycle()
    return [to_grey(view) for view in views], disparity


def crop_pan(image, index):
    """A vertical pan."""
    top = 50 + round(40 * math.sin(index / 8))
    return image[top : top + SIZE[1], 50 : 50 + SIZE[0]]


def get_pan_frame(index):
    return [crop_pan(view, index) for view in load_scene()[0]]


def rotate_view(view, rows, degrees):
    """Turns the camera. Gives its image, and how far each pixel's row moves."""
    matrix = RIG[1].camera
    rotation = cv2.Rodrigues(np.array([-rows / SIZE[0], 0, math.radians(degrees)]))[0]
    homography = matrix @ rotation @ np.linalg.inv(matrix)
    moved = cv2.warpPerspective(view, homography, SIZE, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    return moved, (cv2.perspectiveTransform(PIXELS, homography) - PIXELS)[..., 1]


def compute_error(rectifier, row_shifts=0.0):
    """The RMS of the row errors that remain, in pixels."""
    rays = ((PIXELS - CENTRE) / SIZE[0]).reshape(-1, 2)
    applied = (rectifier.correction or Misalignment()).compute_row_errors(rays) * SIZE[0]
    return np.sqrt(np.mean((applied - np.ravel(row_shifts)) ** 2))


def create_stereo_messages(index, views):
    images = tuple(encode(view, "mono8") for view in simulate_views(views, NIGHT, index))
    return StereoMessages(10**9 + index * 10**9 // RATE, images, RIG)


@given(st.floats(-0.01, 0.01), st.floats(-0.01, 0.01), st.floats(-0.005, 0.005), st.integers(0, 99))
def test_the_fit_ignores_a_fifth_of_false_matches(pitch, roll, scale, seed):
    rng, expected = np.random.default_rng(seed), Misalignment(pitch, roll, scale)
    rays = rng.uniform(-0.5, 0.5, (100, 2))
    errors = expected.compute_row_errors(rays) + rng.normal(0, 0.1 / 640, 100)
    errors[:20] = rng.uniform(-0.02, 0.02, 20)
    fit = fit_misalignment(rays, errors, 640)
    assert fit.misalignment == pytest.approx(expected, abs=0.25 / 640)


@given(st.floats(-0.02, 0.02), st.integers(0, 99))
def test_a_yaw_does_not_bias_the_fit_of_matches_in_one_corner(yaw, seed):
    rays, expected = np.random.default_rng(seed).uniform(0, 0.5, (200, 2)), Misalignment(0.004)
    turned = np.column_stack([rays, np.ones(200)]) @ cv2.Rodrigues(np.array([0, yaw, 0.0]))[0]
    errors = expected.compute_row_errors(rays) + turned[:, 1] / turned[:, 2] - rays[:, 1]
    assert fit_misalignment(rays, errors, 640).misalignment == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize(("rows", "degrees"), [(8, 0.5), (-3, -0.5), (1.5, 0)])
def test_a_step_misalignment_is_corrected_within_two_seconds(rows, degrees):
    rectifier = OnlineRectifier()
    for index in range(3 * RATE):
        left, right = get_pan_frame(index)
        if index >= RATE:
            right, row_shifts = rotate_view(right, rows, degrees)
        rectifier.update(*simulate_views((left, right), NIGHT, index), RIG, index / RATE)
    assert compute_error(rectifier, row_shifts) < 0.25 and not rectifier.is_uncorrected


@pytest.mark.parametrize(("scale", "expected"), [(0.0, 0.0), (0.001, 0.0), (0.008, 0.008)])
def test_the_focal_length_is_corrected_only_if_the_rows_show_it_clearly(scale, expected):
    rectifier = OnlineRectifier()
    for index in range(RATE):
        left, right = get_pan_frame(index)
        right = Correction(RIG[1], Misalignment(0.005, 0, scale)).revert(right)
        rectifier.update(*simulate_views((left, right), NIGHT, index), RIG, index / RATE)
    assert rectifier.correction.scale == pytest.approx(expected, rel=0.15, abs=1e-9)


def draw_moving_object(index):
    views, patch = (
        [view.copy() for view in get_pan_frame(index)],
        load_scene()[0][0][150:330, 300:500],
    )
    for side, view in enumerate(views):
        top, start = 7 * index % 200, 60 + 11 * index % 340 - 55 * side
        view[top : top + 180, start : start + 200] = patch
    return views


def draw_tiles(index):
    x, y = PIXELS.transpose(2, 0, 1)
    waves = (np.sin((x + 3 * index + shift) / 2) * np.sin((y + index) / 1.5) for shift in (0, 17))
    return [np.uint8(130 + 80 * wave) for wave in waves]


def apply_rolling_shutter(views, index):
    offsets = math.sin(index / 3) * PIXELS[..., 1:] * np.float32([0.06, 0.03])
    return [cv2.remap(view, PIXELS + offsets, None, cv2.INTER_LINEAR) for view in views]


GOOD_RIG_SCENES = {
    "moving object": draw_moving_object,
    "repeating pattern": draw_tiles,
    "rolling shutter": lambda index: apply_rolling_shutter(get_pan_frame(index), index),
    "plain": lambda _: [np.full(SIZE[::-1], 120, np.uint8)] * 2,
    "black": lambda _: [np.zeros(SIZE[::-1], np.uint8)] * 2,
}


@pytest.mark.parametrize("scene", GOOD_RIG_SCENES)
def test_an_aligned_rig_is_not_corrected(scene):
    rectifier = OnlineRectifier()
    for index in range(120):  # two minutes, at one frame a second
        rectifier.update(*simulate_views(GOOD_RIG_SCENES[scene](index), NIGHT, index), RIG, index)
        assert compute_error(rectifier) < 0.1 and not rectifier.is_uncorrected, index


@cache
def render_clip(seed):
    pytest.importorskip("embreex", reason="Embree has no build for this machine")
    from wdci_training.rendering.clip_renderer import ClipRenderer

    pairs = ClipRenderer("validation", seed, SIZE, frames=20, rate=4, with_truth=False)
    return [[to_grey(np.uint8(255 * to_srgb(v.clip(0, 1)))) for v in p.light] for p in pairs]


@pytest.mark.parametrize(
    ("seed", "has_rolling_shutter"),
    [(3, False), (4, False), (5, False), (6, False), (0, True)],
    ids=["moving objects", "repeating pattern", "plain", "black sky", "rolling shutter"],
)
def test_an_aligned_rig_is_not_corrected_in_rendered_scenes(seed, has_rolling_shutter):
    clip, rectifier = render_clip(seed), OnlineRectifier()
    for index in range(120):  # a repeated clip cannot average a bias out
        views = clip[index % len(clip)]
        views = apply_rolling_shutter(views, index) if has_rolling_shutter else views
        rectifier.update(*simulate_views(views, NIGHT, index), RIG, index)
        assert compute_error(rectifier) < 0.1 and not rectifier.is_uncorrected, index


@pytest.mark.parametrize("distortion", [0.0, -0.3])
def test_restoring_a_corrected_view_gives_it_back(distortion):
    camera = replace(RIG[1], d=(distortion, 0.0, 0.0, 0.0, 0.0))
    view = cv2.blur(get_pan_frame(0)[1], (5, 5))
    correction = Correction(camera, Misalignment(0.01, 0.008, 0.002))
    corrected = correction.apply(view)
    restored, inner = correction.revert(corrected), np.s_[20:-20, 20:-20]
    assert cv2.absdiff(restored, view)[inner].mean() < 1 < 5 < cv2.absdiff(corrected, view).mean()
    colour = correction.apply(np.dstack([0 * view, view, 0 * view + 9]))
    assert np.abs(colour - np.dstack([0 * view, corrected, 0 * view + 9]).astype(int)).max() <= 1


def test_a_rendered_clip_is_corrected_only_after_a_step():
    clip = render_clip(0)
    rectifier = OnlineRectifier()
    for index in range(4 * RATE):
        left, right = clip[index % len(clip)]
        if index >= 2 * RATE:
            right, row_shifts = rotate_view(right, 8, 0.5)
        rectifier.update(*simulate_views((left, right), NIGHT, index), RIG, index / RATE)
        assert index >= 2 * RATE or compute_error(rectifier) < 0.1
    assert compute_error(rectifier, row_shifts) < 0.25


def test_depth_after_a_step_misalignment_matches_the_aligned_rig(enhancer):
    def measure_shares(rows, degrees):
        pipeline, stream = Pipeline(PipelineSettings()), enhancer.stream(depth=True)
        for index in range(3 * RATE):
            left, right = get_pan_frame(index)
            right = rotate_view(right, rows, degrees)[0] if index >= RATE else right
            result = pipeline(create_stereo_messages(index, (left, right)), stream).result
        truth = crop_pan(load_scene()[1], index)
        errors, is_known = np.abs(result.disparity - truth), np.isfinite(truth)
        is_in_both_views = is_known & (PIXELS[..., 1] < SIZE[1] - 12)
        shares = np.mean(errors[is_in_both_views] <= 2), np.mean(errors[is_known] > 2)
        return np.array(shares), pipeline.aligner.has_rig_moved

    (aligned, was_moved), (rotated, is_moved) = measure_shares(0, 0), measure_shares(8, 0.5)
    assert aligned[0] > 0.3 and rotated == pytest.approx(aligned, abs=0.02)
    assert is_moved and not was_moved


@pytest.mark.parametrize("is_dark", [True, False])
def test_a_corrected_stream_keeps_the_cameras_geometry(enhancer, is_dark):
    correction, (left, right) = Correction(RIG[1], Misalignment(0.01, 0.008)), get_pan_frame(0)
    daylight = left, correction.revert(right)
    views = simulate_views(daylight, NIGHT, 0) if is_dark else daylight
    result = enhancer.stream(depth=True)(*views, 0.0, RIG, True, correction)
    offset, _ = cv2.phaseCorrelate(np.float32(result.right), np.float32(daylight[1]))
    assert np.abs(offset).max() < 0.25 and result.estimate_valid_share() > 0.3


def test_a_misalignment_beyond_the_limit_gives_no_depth(enhancer):
    pipeline, stream = Pipeline(PipelineSettings()), enhancer.stream(depth=True)
    for index in range(2 * RATE):
        left, right = get_pan_frame(index)
        right = rotate_view(right, 11, 0)[0] if index >= RATE // 2 else right
        output = pipeline(create_stereo_messages(index, (left, right)), stream)
        assert index >= RATE // 2 or output.depth
    assert output.depth is None and "rows" in str(output.faults[0])


@pytest.mark.parametrize("rows", [3, -6, 30])
def test_depth_is_withheld_from_the_first_shifted_pair(enhancer, rows):
    """A shift of 30 rows is beyond the search for matches, so the geometry check must find it."""
    pipeline, stream = Pipeline(PipelineSettings()), enhancer.stream(depth=True)
    has_depth = []
    for index in range(9):
        left, right = get_pan_frame(index)
        right = rotate_view(right, rows, 0)[0] if index >= 5 else right
        has_depth.append(bool(pipeline(create_stereo_messages(index, (left, right)), stream).depth))
    assert has_depth[:6] == [True] * 5 + [False]
    assert has_depth[-1] == (abs(rows) < 8)


def test_align_writes_calibrations_that_need_no_correction(wdci, tmp_path):
    stereo_sequence = [
        create_stereo_messages(
            n, (get_pan_frame(n)[0], rotate_view(get_pan_frame(n)[1], 5, 0.3)[0])
        )
        for n in range(RATE)
    ]
    with create_bag(tmp_path / "in") as writer:
        for stamp, images, *_ in stereo_sequence:
            for side, image, calibration in zip(SIDES, images, RIG, strict=True):
                info = Topic(f"/{side}/camera_info", INFO_TYPE)
                writer.write(Record(info, stamp, serialize_info(calibration, stamp, side)))
                topic = Topic(f"/{side}/image_rect", get_image_type(image))
                writer.write(Record(topic, stamp, serialize_image(image, stamp, side)))
    assert "roll +0.3" in wdci("align", tmp_path / "in", "-o", tmp_path / "out").replace("29", "30")
    rig = read_rig([tmp_path / "out" / f"{side}.yaml" for side in SIDES])
    pipeline = Pipeline(PipelineSettings(rectify=True))
    for stereo_messages in stereo_sequence:
        views = pipeline.preprocess_messages(stereo_messages._replace(calibrations=rig))
    assert not views.faults and 0 < pipeline.aligner.rectifier.error_pixels < 0.25


def test_the_nodes_depth_recovers_from_a_step_misalignment(harness):
    harness.subscribe_outputs()
    disparities = []
    harness.ros.create_subscription(DisparityImage, "enhanced/disparity", disparities.append, 50)
    harness.open_camera()
    harness.open_infos()
    harness.start()
    views, truth = get_pan_frame(0), crop_pan(load_scene()[1], 0)
    is_known = np.isfinite(truth) & (PIXELS[..., 1] < SIZE[1] - 12)

    def send_pair(index, right=views[1]):
        for camera, publisher in zip(RIG, harness.infos, strict=True):
            publisher.publish(create_info_message(camera, create_header(0, "camera")))
        images = create_stereo_messages(index, (views[0], right)).images
        return harness.send_and_receive(images, stamp=harness.stamp + 10**9 // RATE)

    def measure_shares(right):
        for index in range(2 * RATE):
            send_pair(index, right)
        harness.wait_until(lambda: get_stamp(disparities[-1]) == harness.stamp)
        errors = np.abs(decode_disparity(disparities[-1]) - truth)[is_known]
        return np.mean(errors <= 2), np.mean(errors > 2)

    harness.send_until_output(create_stereo_messages(0, views).images)
    harness.wait_until(lambda: disparities, lambda: send_pair(0), 1)
    aligned, rotated = measure_shares(views[1]), measure_shares(rotate_view(views[1], 8, 0.5)[0])
    assert aligned[0] > 0.3 and rotated == pytest.approx(aligned, abs=0.02)


def test_the_node_reports_and_corrects_a_misalignment(harness):
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(enabled=False)
    harness.send_until_output(create_stereo_messages(0, get_pan_frame(0)).images)
    for index in range(5 * RATE):  # the rig's stamps advance at twice RATE
        left, right = get_pan_frame(index)
        right, row_shifts = rotate_view(right, 6, 0.4) if index >= RATE else (right, 0)
        images = create_stereo_messages(index, (left, right)).images
        outputs = harness.send_and_receive(images)
    assert bytes(outputs[1].data) == bytes(images[1].data)
    expected = np.sqrt(np.mean(row_shifts**2))
    harness.wait_until(
        lambda: abs(float(harness.values.get("misalignment_px", 0)) - expected) < 0.25
    )
    assert (
        "the rig has moved" in harness.status.message
        and harness.status.level == harness.status.WARN
    )
