"""The past helps where it agrees with the present, and never hides it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_engine, for_both_live_models, simulate_views

from wdci_ros import EnhancementError, Enhancer
from wdci_ros.camera.images import to_grey
from wdci_ros.evaluation import depth
from wdci_ros.evaluation.fidelity import levelled_psnr, psnr
from wdci_ros.nets import weights
from wdci_ros.nets.live import flow, ops
from wdci_ros.ros.failsafe import FailsafeStream
from wdci_training.synthesis.sensor import FixedPattern, Sensor

NIGHT = Sensor(stops=7, full_well=5000)


@pytest.fixture(scope="module")
def scene(daylight):
    return [to_grey(view) for view in daylight[:2]]


def shift_views(views, shift_x, shift_y=0.0):
    shift = np.float32([[1, 0, shift_x], [0, 1, shift_y]])
    options = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REFLECT}
    return [cv2.warpAffine(view, shift, view.shape[::-1], **options) for view in views]


def run_pan(stream, scene, sensor=NIGHT, times=range(-8, 1), first_seed=100):
    """It ends on the scene itself, at time 0."""
    for seed, time in enumerate(times, first_seed):
        dark = simulate_views(shift_views(scene, 1.7 * time, -0.6 * time), sensor, seed)
        result = stream(*dark, time / 30)
    return result, dark


def compute_bad_share(views, truth):
    return depth.compute_errors(depth.run_sgbm(*views, 32), truth, 32)["bad"]


@pytest.mark.parametrize("levels", [flow.LEVELS, flow.RULE_LEVELS])
@settings(max_examples=15)
@given(st.floats(-14, 14), st.floats(-10, 10))
def test_the_flow_finds_a_shift(scene, levels, shift_x, shift_y):
    planes = (
        torch.tensor(np.array([scene[0], *shift_views(scene[:1], shift_x, shift_y)]))[:, None] / 255
    )
    current, previous = ops.average_pool(planes[..., :224, :352], flow.INPUT_STRIDE).chunk(2)
    actual = flow.FlowEstimator(levels)(current, previous, torch.zeros(1, 2, 14, 22))
    pixels = actual[0, :, 3:-3, 3:-3].permute(1, 2, 0) * torch.tensor([352 / 2, 224 / 2])
    assert (pixels - torch.tensor([shift_x, shift_y])).norm(dim=2).median() < 0.3


def test_warp_and_blur_match_their_definitions():
    plane = torch.rand(2, 1, 32, 64, generator=torch.Generator().manual_seed(0))
    motion = torch.tensor([4 / 32, -8 / 16])[:, None, None].expand(2, 2, 2, 4)
    torch.testing.assert_close(ops.warp(plane, motion)[..., 8:, :-4], plane[..., :-8, 4:])
    small = plane[..., :8, :16]
    torch.testing.assert_close(ops.warp(small, motion)[..., 2:, :-1], small[..., :-2, 1:])
    blurred = cv2.GaussianBlur(plane[0, 0].numpy(), (19, 19), 2)
    assert ops.blur(plane, 2)[0, 0, 9:-9, 9:-9] == pytest.approx(blurred[9:-9, 9:-9], abs=1e-4)


@pytest.mark.parametrize("times", [range(-8, 1), [-12, -11, -9, -8.5, -8, -5, -4, -2, -1.5, 0]])
@for_both_live_models
def test_a_pan_gets_cleaner_and_its_depth_better_also_with_dropped_frames(
    request, eager, scene, daylight, times
):
    gains = []
    for seed in (100, 200, 300):  # one draw of the noise moves the gain in depth by over a point
        video, dark = run_pan(eager.stream(), scene, times=times, first_seed=seed)
        still = eager(*dark)
        assert levelled_psnr(video[0], scene[0]) > levelled_psnr(still[0], scene[0]) + 0.7
        gains.append(compute_bad_share(still, daylight[2]) - compute_bad_share(video, daylight[2]))
    if eager._engine.settings.model == "wdci-live-open":
        assert np.mean(gains) > 0.5
        request.applymarker(pytest.mark.xfail(reason="it gains only 1 to 1.5 points", strict=True))
    assert np.mean(gains) > 2


def test_the_temporal_filter_can_be_disabled_and_stills_skip_it(eager, scene):
    stateless = Enhancer(runtime="eager", precision="fp32", memory=False)
    (off, dark), (on, _) = (run_pan(enhancer.stream(), scene) for enhancer in (stateless, eager))
    still = eager(*dark)[0].astype(np.float32)
    off, on = (cv2.Laplacian(output[0] - still, -1).std() for output in (off, on))
    assert off < 0.2 * on
    assert np.array_equal(eager.stream()(*dark, 0.0), eager(*dark))


@pytest.mark.parametrize("stops", [5, 8])
@for_both_live_models
def test_an_obstacle_is_in_the_image_and_the_depth_in_its_first_frame(eager, scene, stops):
    sensor, stream, location = (
        replace(NIGHT, stops=stops),
        eager.stream(True),
        np.s_[70:190, 190:300],
    )
    run_pan(stream, scene, sensor)
    face, with_object = scene[0][129:9:-1, 20:130], [view.copy() for view in scene]
    with_object[0][location], with_object[1][70:190, 140:250] = face, face
    dark = simulate_views(with_object, sensor)
    results = stream(*dark, 1 / 30), eager.stream(True)(*dark, 0.0)
    terms = np.column_stack([face.ravel(), scene[0][location].ravel(), np.ones(face.size)])
    weights = [
        np.linalg.lstsq(terms, result.left[location].ravel(), rcond=None)[0] for result in results
    ]
    video, still = (past / present for present, past, _ in weights)
    assert video < still + 0.08
    for find in (lambda result: result.disparity, lambda result: depth.run_sgbm(*result, 64)):
        video, still = (np.mean(find(result)[location] < 48) for result in results)
        assert video < still + 0.02


@pytest.mark.parametrize("side", [6, 24])
@for_both_live_models
def test_a_moving_object_is_preserved_without_ghosting(eager, scene, side):
    stream, errors = eager.stream(), []
    for time in range(12):
        views, start = [view.copy() for view in scene], 40 + 24 * time
        for view in views:
            view[215 : 215 + side, start : start + side] = 20
        dark = simulate_views(views, replace(NIGHT, stops=6), time)
        video, still = stream(*dark, time / 30)[0], eager(*dark)[0]
        gap = video[215 : 215 + side] - still[215 : 215 + side] * (video.mean() / still.mean())
        errors.append([gap[:, x : x + side].mean() for x in (start, start - 24)])
    contrast = scene[0][215 : 215 + side].mean() - 20
    assert np.abs(np.mean(errors[4:], 0)).max() < 0.08 * contrast


@pytest.mark.parametrize("event", ["cut", "fast turn", "lights on", "lights off", "gain step"])
@for_both_live_models
def test_sudden_changes_are_no_worse_than_stills(eager, scene, event):
    views, sensor = {
        "cut": ([view[::-1].copy() for view in scene], NIGHT),
        "fast turn": (shift_views(scene, 90, 20), NIGHT),
        "lights on": (scene, replace(NIGHT, stops=3)),
        "lights off": (scene, replace(NIGHT, stops=9)),
        "gain step": (scene, replace(NIGHT, gain=1)),
    }[event]
    stream, dark = eager.stream(), simulate_views(views, sensor)
    run_pan(stream, scene)
    video, still = (
        levelled_psnr(output[0], views[0]) for output in (stream(*dark, 0.03), eager(*dark))
    )
    assert video > still - 0.2


@pytest.mark.parametrize("speed", [0.2, 3.0])
@for_both_live_models
def test_fixed_pattern_noise_does_not_bias_or_delay_motion(eager, scene, speed):
    sensor, stream = replace(NIGHT, pattern=FixedPattern(1, 1.5, 0.6, 0.015, 3e-4)), eager.stream()
    lags = []
    for time in range(14):
        views = shift_views(scene, speed * (time - 7))
        result = stream(*simulate_views(views, sensor, time), time / 30)[0]
        pair = (np.float32(view[30:-30, 40:-40]) for view in (views[0], result))
        start = np.eye(2, 3, dtype=np.float32)
        lags.append(cv2.findTransformECC(*pair, start, cv2.MOTION_TRANSLATION)[1][0, 2])
    drift = np.polyfit(range(8), lags[6:], 1)[0]  # the signed error of each frame's motion
    assert abs(np.mean(lags[6:])) < 0.2 and abs(drift) < 0.02


@pytest.mark.parametrize(("precision", "frames"), [("auto", 10_000), ("fp16", 100)])
def test_a_long_still_scene_neither_diverges_nor_burns_in(enhancer, scene, precision, frames):
    """The memory's own arithmetic is float32 in both, and half precision is slow on a CPU."""
    half = {"device": "cpu", "runtime": "eager", "precision": "fp16"}
    enhancer = enhancer if precision == "auto" else Enhancer(**half)
    first, second = ([view[top : top + 64, 120:216] for view in scene] for top in (60, 150))
    simulated_frames, stream, scores = (
        [simulate_views(first, NIGHT, seed) for seed in range(50)],
        enhancer.stream(),
        [],
    )
    for time in range(frames):
        scores.append(levelled_psnr(stream(*simulated_frames[time % 50], time / 30)[0], first[0]))
    assert np.mean(scores[-25:]) > np.mean(scores[25:50]) - 0.1 > scores[0]
    dark = simulate_views(second, NIGHT)
    video, still = stream(*dark, frames / 30)[0], enhancer(*dark)[0]
    assert levelled_psnr(video, second[0]) > levelled_psnr(still, second[0]) - 0.5


@pytest.mark.parametrize("part", ["past_luma", "past_count", "past_flow", "exposure"])
def test_a_non_finite_state_fails_only_one_frame(eager, scene, part):
    stream, dark = eager.stream(), simulate_views(scene, NIGHT)
    stream(*dark, 0.0)
    stream._state[part] = stream._state[part] * float("nan")
    with pytest.raises(EnhancementError, match="not finite"):
        stream(*dark, 0.03)
    assert psnr(stream(*dark, 0.06)[0], eager(*dark)[0]) > 60


@torch.no_grad()
def test_the_gate_features_reach_the_encoder_only_with_a_history():
    torch.manual_seed(0)
    network, pixels = weights.load("wdci-live"), torch.rand(2, 64, 96, 3) / 20

    def run_two_frames():
        first = network(pixels, network.create_initial_state(pixels), torch.zeros(1))
        noisy = pixels + torch.randn(pixels.shape, generator=torch.manual_seed(1)) / 100
        return first.enhanced, network(noisy.clamp(min=0), first.state, torch.ones(1)).enhanced

    expected_still, expected_video = run_two_frames()
    network.history_input += 1
    still, video = run_two_frames()
    assert torch.equal(still, expected_still) and not torch.allclose(video, expected_video)


def test_a_change_of_size_or_model_resets_the_state(eager, scene):
    stream, dark = eager.stream(), simulate_views(scene, NIGHT)
    smaller = [view[:200, :300] for view in dark]
    stream(*dark, 0.0)
    assert np.array_equal(stream(*smaller, 0.03), eager(*smaller))
    stream = FailsafeStream(create_engine(runtime="eager", precision="fp32"))
    replacement = create_engine(runtime="eager", precision="fp32", memory=False)
    for engine in (stream.engine, replacement):
        engine.runners.get_runner(engine.get_input_spec(smaller))
    stream(*simulate_views([view[:200, :300] for view in scene], NIGHT, 1), 0.03)
    stream.requested_engine = replacement
    assert np.array_equal(stream(*smaller, 0.06), eager(*smaller))
