"""Enhancing gives no more wrong depth than the dark input or daylight, behind any camera."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support import create_engine, darken, for_both_live_models, simulate_views

from wdci_ros import Enhancer
from wdci_ros.camera.images import to_8_bits, to_grey
from wdci_ros.evaluation import depth
from wdci_ros.evaluation.fidelity import levelled_psnr, psnr
from wdci_ros.nets.live.exposure_estimator import sample_patches
from wdci_ros.nets.live.rules import detect_clean_daylight
from wdci_ros.ros.failsafe import FailsafeStream
from wdci_ros.runtime.inference_module import InputSpec
from wdci_training.rendering.materials import generate_clouds
from wdci_training.synthesis.sensor import Sensor

REGRESSION_MARGIN = 2.0  # points of wrong depth
NIGHT = Sensor(stops=6, full_well=5000)
ROWS, COLUMNS = np.mgrid[:224, :448]


def compose_obstacle_scene(front, mask, near, wall, far):
    """Both views of something in front of a wall, and the left one's disparities."""
    left = np.where(mask, front, wall)
    right = np.where(np.roll(mask, -near, 1), np.roll(front, -near, 1), np.roll(wall, -far, 1))
    views = [
        cv2.GaussianBlur(view.clip(0, 255).astype(np.uint8), (0, 0), 0.7) for view in (left, right)
    ]
    return views, np.where(mask, near, far).astype(np.float32)


def create_scene(kind, rng):
    rough, faint = (cv2.resize(generate_clouds(rng, 0.6), (448, 448))[:224] for _ in range(2))
    if kind == "tiles":
        period = rng.choice([14, 16, 28])
        tiles = 140 + 7 * faint - 60 * ((COLUMNS % period < 3) | (ROWS % period < 3))
        return compose_obstacle_scene(tiles, ROWS >= 0, int(rng.integers(20, 50)), tiles, 0)
    if kind == "plain obstacle":
        box = (abs(COLUMNS - 250) < 90) & (abs(ROWS - 112) < 85)
        return compose_obstacle_scene(
            0 * rough + rng.uniform(100, 160), box, 35, 120 + 28 * rough, 9
        )
    return compose_obstacle_scene(
        120 + 28 * rough, ROWS > 130, int(rng.integers(18, 40)), 0 * rough, 0
    )


@pytest.mark.parametrize(("stops", "frames"), [(4, 1), (7, 1), (6, 5)])
@pytest.mark.parametrize("kind", ["tiles", "plain obstacle", "black sky"])
@for_both_live_models
def test_no_more_depth_is_too_far_or_too_near(eager, kind, stops, frames):
    rng, shares = np.random.default_rng(0), []
    for seed in range(4):
        views, truth = create_scene(kind, rng)
        day, dark = (
            simulate_views(views, replace(NIGHT, stops=stop_count), seed)
            for stop_count in (0, stops)
        )
        stream = eager.stream()
        for time in range(1, frames):
            stream(*simulate_views(views, replace(NIGHT, stops=stops), seed + 10 * time), time / 30)
        scores = [
            depth.compute_errors(matcher(*pair, 64), truth, 64)
            for pair in (day, dark, stream(*dark, frames / 30))
            for matcher in (depth.run_sgbm, depth.run_stereo_bm)
        ]
        shares.append([[score["too_far"], score["too_near"]] for score in scores])
    day, dark, enhanced = np.mean(shares, 0).reshape(3, -1)
    assert (enhanced <= np.maximum(day, dark) + REGRESSION_MARGIN).all(), (day, dark, enhanced)


@pytest.fixture(scope="module")
def grey(daylight):
    return [to_grey(view) for view in daylight[:2]]


@pytest.mark.parametrize(
    "changes",
    [
        {"gain": 5.7},
        {"digital_gain": 6.0},
        {"pedestal": 16 / 255},
        {"gamma": 1.0, "output_bits": 12, "converter_bits": 14},
        {"gamma": 1.0, "output_bits": 14, "converter_bits": 14, "is_lsb_aligned": True},
    ],
)
@for_both_live_models
def test_other_camera_models_score_close_to_the_default_one(eager, grey, changes):
    plain, other = (
        to_8_bits(eager(*simulate_views(grey, sensor))[0])
        for sensor in (NIGHT, replace(NIGHT, **changes))
    )
    assert other.mean() > 70 and levelled_psnr(other, grey[0]) > levelled_psnr(plain, grey[0]) - 2


@for_both_live_models
def test_a_lit_sign_keeps_its_letters(eager, grey):
    dark, stripes = (
        simulate_views(grey, NIGHT),
        np.tile(np.repeat(np.uint8([160, 215]), 5), (50, 8)),
    )
    for view, start in zip(dark, (200, 190), strict=True):
        view[40:90, start : start + 80] = stripes
    sign = eager(*dark)[0][40:90, 200:280]
    assert sign[stripes > 200].mean() - sign[stripes < 200].mean() > 30


@for_both_live_models
def test_a_tunnels_exit_does_not_leave_its_inside_dark(eager, grey):
    light = np.where(np.arange(250) < 70, 60, 1).astype(np.float32)[:, None, None]
    assert (
        eager(*simulate_views(grey, NIGHT, light=light))[0][150:].mean()
        > 0.6 * grey[0][150:].mean()
    )


@for_both_live_models
def test_a_stream_cancels_mains_flicker(eager, grey):
    stream = eager.stream()
    means = [
        stream(*simulate_views(grey, NIGHT, n, 1 + 0.3 * np.sin(2.1 * n)), n / 30)[0].mean()
        for n in range(14)
    ]
    assert np.ptp(means[4:]) < 0.05 * np.mean(means)


@for_both_live_models
def test_a_passing_headlight_leaves_the_rest_steady(eager, grey):
    stream, means = eager.stream(), []
    for frame in range(22):
        lamp = cv2.circle(0 * grey[0], (25 * frame - 90, 50), 45, 255, cv2.FILLED)
        dark = [
            cv2.add(view, cv2.GaussianBlur(lamp, (0, 0), 12))
            for view in simulate_views(grey, NIGHT, frame)
        ]
        means.append(stream(*dark, frame / 30)[0][170:].mean())
    assert np.abs(np.diff(means)).max() < 4


@pytest.mark.parametrize("seed", range(3))
def test_only_what_is_both_bright_and_clean_passes_by_rule(grey, seed):
    # The rule takes dense texture for noise, and leaves such frames to the meter.
    scene = [cv2.GaussianBlur(view, (0, 0), 1.5) for view in grey]

    def is_passed_through(sensor, light=1):
        views = torch.tensor(np.stack(simulate_views(scene, sensor, seed, light)))[:, None] / 255
        return float(detect_clean_daylight(sample_patches(views)))

    exit_ahead = np.where(np.arange(250) < 85, 64, 1).astype(np.float32)[:, None, None]
    assert is_passed_through(replace(NIGHT, stops=0.5)) == 1
    assert (
        is_passed_through(replace(NIGHT, stops=3)) == is_passed_through(replace(NIGHT, gain=6)) == 0
    )
    assert is_passed_through(NIGHT, exit_ahead) == 0


def test_strength_overrides_the_networks_choice(daylight):
    dark, dimmed = darken(*daylight[:2]), [cv2.convertScaleAbs(v, alpha=0.85) for v in daylight[:2]]
    off, half, on = (
        Enhancer(strength=share, runtime="eager", precision="fp32") for share in (0, 0.5, 1)
    )
    assert np.array_equal(off(*dark), dark) and psnr(on(*dimmed)[0], dimmed[0]) < 35
    assert half(*dark)[0].mean() == pytest.approx((dark[0].mean() + on(*dark)[0].mean()) / 2, abs=1)


def test_brightness_transitions_smoothly_and_pass_through_is_detected(daylight):
    engine, dimmed = (
        create_engine(strength=0, runtime="eager"),
        [view // 2 for view in daylight[:2]],
    )
    stream = FailsafeStream(engine)
    means = [stream(*dimmed, 0.0)[0].mean()]
    engine.runners.get_runner(InputSpec.from_image(dimmed[0]))
    means += [stream(*dimmed, n / 30)[0].mean() for n in range(1, 40)]
    assert stream.plain_gain_count == 1 and means[0] > 1.8 * means[-1] == 1.8 * dimmed[0].mean()
    assert np.abs(np.diff(means)).max() < 4 and stream.is_passing_through
    stream = FailsafeStream(create_engine(strength=1, runtime="eager"))
    stream.engine.runners.get_runner(InputSpec.from_image(dimmed[0]))
    assert stream(*dimmed, 0.0) and not stream.is_passing_through
