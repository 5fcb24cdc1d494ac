"""The renderer's truth is exact, and its cameras do what real ones do."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from wdci_ros.evaluation import depth
from wdci_ros.files.images import read_image
from wdci_training.synthesis.cameras import to_srgb
from wdci_training.synthesis.sensor import AutoGain, FixedPattern, Sensor

pytest.importorskip("embreex", reason="Embree has no build for this machine")
from wdci_training.rendering.clip_renderer import ClipRenderer
from wdci_training.rendering.scene_generators import SCENE_GENERATORS

SIZE = (192, 128)
PIXELS = np.dstack(np.meshgrid(*map(np.arange, SIZE))).astype(np.float32)


def compute_warp_error(view, other, flow_vectors, hidden):
    """Levelled, and without the shading, since lamps flicker and move between frames."""
    view, other = (
        to_srgb(light / np.median(light.mean(2)[light.any(2)]) / 6) for light in (view, other)
    )
    warped = cv2.remap(other, *cv2.split(PIXELS + flow_vectors), cv2.INTER_LINEAR)
    gap = (warped - view) * ~hidden[..., None]
    return float(np.abs(cv2.blur(gap, (3, 3)) - cv2.blur(gap, (9, 9))).mean(2)[~hidden].mean())


@pytest.mark.parametrize("seed", range(len(SCENE_GENERATORS)))
def test_disparity_and_flow_warp_one_view_onto_the_other(seed):
    first, second = ClipRenderer("validation", seed, SIZE, frames=2, widening=2)
    occluded, flow, flow_occluded = first.truth
    stereo_flow = np.dstack([-first.disparity[0], 0 * first.disparity[0]])
    for other, flow_vectors, hidden in (
        (first.light[1], stereo_flow, occluded),
        (second.light[0], flow, flow_occluded),
    ):
        offsets = np.float32([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        exact, *offset_errors = (
            compute_warp_error(first.light[0], other, flow_vectors + residual, hidden)
            for residual in offsets
        )
        assert exact < 0.02 and exact < min(offset_errors) and hidden.mean() < 0.4
    reprojected = depth.sample_at_match(first.disparity[1], -first.disparity[0])
    is_consistent = np.abs(reprojected - first.disparity[0]) < 0.5
    assert is_consistent[~occluded].mean() > 0.9 and is_consistent[occluded].mean() < 0.5


def test_poses_and_disparity_give_the_flow_of_a_still_scene():
    simulate_frame = ClipRenderer(
        "validation", list(SCENE_GENERATORS).index("plain"), SIZE, frames=2
    )
    (first, second), camera = simulate_frame, simulate_frame.camera
    distance = camera.focal * camera.baseline / first.disparity[0, ..., None]
    points = np.dstack(
        [(PIXELS - camera.centre) / camera.focal * distance, distance, 0 * distance + 1]
    )
    moved = points @ (np.linalg.inv(second.pose) @ first.pose).T
    flow = camera.focal * moved[..., :2] / moved[..., 2:3] + camera.centre - PIXELS
    assert np.abs(flow - first.truth.flow).max() < 0.01 < np.abs(flow).mean()


def test_a_clip_is_deterministic_and_has_light_above_white():
    def render_light(split):
        return next(
            iter(ClipRenderer(split, list(SCENE_GENERATORS).index("street"), SIZE, frames=1))
        ).light

    assert (
        np.array_equal(render_light("test"), render_light("test"))
        and render_light("test").max() > 10
    )
    assert len({render_light(split).tobytes() for split in ("train", "validation", "test")}) == 3


def test_rendered_clips_are_scored_by_kind_and_replaced_only_if_asked(wdci, tmp_path):
    command = ["render", "test", "-o", tmp_path, "--clips", "2", "--size", "192x128"]
    wdci(*command, "--frames", "3")
    assert "--overwrite" in wdci(*command, fails=True)
    (tmp_path / "000-room" / "notes.txt").touch()
    wdci(*command, "--frames", "2", "--overwrite")
    assert (
        len(list(tmp_path.glob("000-room/low/left/*"))) == 2
        and (tmp_path / "000-room" / "notes.txt").exists()
    )
    rendered_pair = next(iter(ClipRenderer("test", 0, SIZE, frames=2)))
    disparity, flow = (
        read_image(tmp_path / "000-room" / name / "000000.png") for name in ("disparity", "flow")
    )
    assert np.abs(disparity / 256 - rendered_pair.disparity[0]).max() < 0.01
    assert np.abs((flow[..., :2] - 2.0**15) / 64 - rendered_pair.truth.flow).max() < 0.01
    output = wdci(
        "eval", tmp_path, "-o", tmp_path / "report", "--runtime", "eager", "--device", "cpu"
    )
    assert all(fragment in output for fragment in ("Next:", "corridor", "bm_too_near"))
    summary = json.loads((tmp_path / "report" / "000-room" / "report.json").read_text())["summary"]
    assert {"own_bad", "turn_error", "spoiled"} <= summary["wdci-live"].keys()


def test_training_learns_from_rendered_scenes_alone(wdci, tmp_path):
    changes = [
        "augmentation={}",
        "meter_batch=2",
        "cameras={robot: 1}",
        "rendered={clips: 4, size: [96, 160]}",
        "frames=2",
        "batch=2",
        "crop=[32,128]",
        "steps=40",
        "validate_every=1",
        "validation_share=0.25",
        "optimizer.warmup_steps=2",
        "optimizer.rate=3e-3",
        "average=0",
    ]
    output = wdci("train", "wdci-live", "-o", tmp_path, "--device", "cpu", "--set", *changes)
    scores = [
        float(line.split("rendered/ssim ")[1].split()[0])
        for line in output.splitlines()
        if "rendered/ssim" in line
    ]
    assert "4 rendered" in output and np.mean(scores[-5:]) > scores[0] + 0.05


FLAT = np.full((2, 200, 200, 1), 0.2, np.float32)


def test_behind_auto_gain_a_night_frame_is_bright_and_noisy():
    loop, rng = AutoGain(Sensor(stops=6, gain=1)), np.random.default_rng(0)
    frames = [loop.simulate_frame(FLAT, rng)[0] for _ in range(25)]
    assert frames[0].mean() < 0.12 and frames[-1].mean() == pytest.approx(0.43, abs=0.03)
    assert frames[-1].std() > 5 * Sensor(stops=0)(FLAT[0], rng).std()


def test_the_fixed_pattern_is_constant_and_differs_between_the_views():
    sensor, rng = (
        Sensor(
            8, gamma=1, output_bits=16, pedestal=0.02, pattern=FixedPattern(1, 1.5, 0.5, 0.01, 1e-3)
        ),
        np.random.default_rng(0),
    )
    first, repeated, other = (
        np.mean([sensor.for_view(view)(FLAT[0], rng) for _ in range(16)], 0).ravel()
        for view in (0, 0, 1)
    )
    assert np.corrcoef(first, repeated)[0, 1] > 0.8 > 0.2 > abs(np.corrcoef(first, other)[0, 1])
    assert (first > first.mean() + 6 * first.std()).sum() > 10


def test_a_linear_sensor_keeps_its_noise_below_black_and_its_bits_in_the_word():
    sensor, rng = (
        Sensor(gamma=1, output_bits=12, is_lsb_aligned=True, pedestal=1 / 16),
        np.random.default_rng(0),
    )
    tokens = 65535 * sensor(0 * FLAT[0], rng)
    assert tokens.mean() == pytest.approx(256, abs=0.5) and tokens.min() < 252
    assert np.abs(tokens - np.rint(tokens)).max() < 1e-3
    assert round(65535 * float(replace(sensor, stops=0)(9 * FLAT[0], rng).max())) == 4095
