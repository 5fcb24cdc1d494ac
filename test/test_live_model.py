"""What makes the default weights useful, and safe to leave on, on a scene new to them."""

import cv2
import numpy as np
import pytest
from skimage.data import stereo_motorcycle
from support import darken, for_both_live_models

from wdci_ros import Enhancer
from wdci_ros.camera.images import to_grey
from wdci_ros.evaluation import depth
from wdci_ros.evaluation.fidelity import levelled_psnr, psnr
from wdci_training.synthesis import darkening

REFERENCE = {"device": "cpu", "runtime": "eager", "precision": "fp32"}


@pytest.fixture(scope="module")
def single_view_enhancer():
    return Enhancer(cross_view=False, **REFERENCE)


@pytest.fixture(scope="module")
def dark(daylight):
    return darken(*daylight[:2])


def compute_errors(views, truth):
    disparity_count = depth.round_disparity_count(np.nanmax(truth))
    return depth.compute_errors(depth.run_sgbm(*views, disparity_count), truth, disparity_count)


@pytest.mark.parametrize("kind", ["colour", "mono", "720p"])
def test_cross_view_fusion_improves_depth_including_at_edges(eager, single_view_enhancer, kind):
    *views, truth = stereo_motorcycle()
    truth = np.where(np.isfinite(truth), truth, np.nan)
    if kind == "720p":
        views = [cv2.resize(view, (1280, 720), interpolation=cv2.INTER_CUBIC) for view in views]
        truth = cv2.resize(truth, (1280, 720), interpolation=cv2.INTER_NEAREST_EXACT) * 1280 / 741
    views = [to_grey(view) for view in views] if kind == "mono" else views
    dark = darken(*views, stops=6)
    enhanced = eager(*dark)
    before, after, clean = (compute_errors(pair, truth) for pair in (dark, enhanced, views))
    # Sharing more would close over half of the gap, but then plain obstacles get wrong depth.
    assert after["bad"] - clean["bad"] < 0.57 * (before["bad"] - clean["bad"])
    assert (
        after["bad_edges"] <= before["bad_edges"]
        and after["bad"] < compute_errors(single_view_enhancer(*dark), truth)["bad"] - 3
    )
    assert levelled_psnr(enhanced[0], views[0]) > 22


@pytest.mark.parametrize("rectified", [False, True])
def test_depth_improves_for_a_colour_camera_that_publishes_grey(eager, rectified):
    *views, truth = stereo_motorcycle()
    truth, dark = np.where(np.isfinite(truth), truth, np.nan), darken(*views, stops=6)
    if rectified:
        shift = np.array([[1, 0, 0.3], [0, 1, 0.3]])
        dark = [cv2.warpAffine(view, shift, truth.shape[::-1]) for view in dark]
    colour_errors, grey_errors = (
        compute_errors(eager(*pair), truth) for pair in (dark, map(to_grey, dark))
    )
    assert grey_errors["bad"] < colour_errors["bad"] + 3


def test_thin_objects_keep_the_depth_that_they_had_in_faint_noise(eager):
    *views, truth = stereo_motorcycle()
    rng, truth = np.random.default_rng(1), np.where(np.isfinite(truth), truth, np.nan)
    dark = darkening.draw_paper_degradation(rng, "").degrade_pair(*views, rng)
    assert (
        compute_errors(eager(*dark), truth)["bad_thin"] <= compute_errors(dark, truth)["bad_thin"]
    )


@for_both_live_models
def test_daylight_passes_through(eager, daylight):
    assert min(map(psnr, eager(*daylight[:2]), daylight[:2])) > 35


@pytest.mark.parametrize("level", [0, 255])
@for_both_live_models
def test_black_and_white_frames_stay_uniform(eager, level):
    frame = np.full((240, 320, 3), level, np.uint8)
    assert np.abs(eager(frame, frame)[0].astype(int) - level).max() <= 20


def count_faults(right):
    return {
        "covered": 0 * right,
        "unrectified": np.roll(right, 9, axis=0),
        "unrelated": right[::-1, ::-1],
        "other exposure": right // 2,
        "too near": np.roll(right, -150, axis=1),
    }


@pytest.mark.parametrize("fault", [*count_faults(np.zeros((1, 1))), "swapped"])
@for_both_live_models
def test_a_useless_other_view_leaves_single_view_quality(eager, daylight, fault):
    single_view_enhancer = Enhancer(eager._engine.settings.model, cross_view=False, **REFERENCE)
    left, right = (
        daylight[1::-1] if fault == "swapped" else (daylight[0], count_faults(daylight[1])[fault])
    )
    dark = darken(left, np.ascontiguousarray(right))
    paired_psnr, single = (
        levelled_psnr(enhancer(*dark)[0], left) for enhancer in (eager, single_view_enhancer)
    )
    assert paired_psnr > single - 0.2 and paired_psnr > 21


def test_without_cross_view_only_the_exposure_is_shared(single_view_enhancer, dark):
    from wdci_ros.nets.live import exposure_estimator as meter

    changed = dark[1].copy()
    unsampled_rows = np.setdiff1d(np.arange(250), meter.get_patch_indices(256, meter.PATCH_GRID[0]))
    changed[unsampled_rows[:-8]] = 255
    assert np.array_equal(single_view_enhancer(dark[0], changed)[0], single_view_enhancer(*dark)[0])


def test_a_wider_range_finds_a_near_wall(eager):
    texture = cv2.resize(stereo_motorcycle()[0], (1000, 500))[100:356]
    dark, truth = (
        darken(texture[:, :768], texture[:, 200:968], stops=6),
        np.full((256, 768), 200, np.float32),
    )
    wide = Enhancer(max_disparity=256, **REFERENCE)
    assert (
        compute_errors(wide(*dark), truth)["bad"] < 0.6 * compute_errors(eager(*dark), truth)["bad"]
    )


@pytest.mark.parametrize("colour", [(255, 170, 50), (255, 40, 30), (40, 255, 150), (255, 255, 255)])
@for_both_live_models
def test_lamps_stay_bright_and_keep_their_colour(eager, dark, colour):
    lamp = cv2.GaussianBlur(
        cv2.circle(np.zeros_like(dark[0]), (180, 60), 7, colour, cv2.FILLED), (0, 0), 1.5
    )
    result = eager(cv2.add(dark[0], lamp), cv2.add(dark[1], np.roll(lamp, -10, axis=1)))[0][
        58:63, 178:183
    ].mean((0, 1))
    assert result.max() > 235
    assert result @ colour / np.linalg.norm(result) / np.linalg.norm(colour) > 0.97


@for_both_live_models
def test_projector_dots_survive(eager, daylight):
    dots = np.zeros(daylight[0].shape[:2], np.float32)
    dots.flat[np.random.default_rng(0).integers(dots.size, size=1000)] = 400
    dots = cv2.GaussianBlur(dots, (0, 0), 0.9)
    wall = cv2.convertScaleAbs(100 + dots)
    result = eager(*darken(wall, np.roll(wall, -10, axis=1)))[0]
    peaks, between = dots > 70, dots < 1
    assert result[peaks].mean() / result[between].mean() - 1 > 0.6 * (wall[peaks].mean() / 100 - 1)


def test_both_views_get_one_exposure(eager, daylight):
    left, right = eager(*darken(daylight[0], cv2.convertScaleAbs(daylight[0], alpha=0.8)))
    assert right.mean() / left.mean() == pytest.approx(0.8, abs=0.06)


def compute_levels(stream, pairs, start=0.0):
    return np.array(
        [stream(*pair, start + index / 30)[0].mean() for index, pair in enumerate(pairs)]
    )


def test_a_stream_flickers_less_than_single_frames(eager, daylight):
    pairs = [
        darken(*(np.roll(view, 3 * n, axis=1) for view in daylight[:2]), seed=n) for n in range(15)
    ]
    stream_variation, single = (
        compute_levels(eager.stream(), pairs),
        np.array([eager(*pair)[0].mean() for pair in pairs]),
    )
    assert np.abs(np.diff(stream_variation)).max() < 0.01 * stream_variation.mean()
    assert np.diff(stream_variation).std() < 0.6 * np.diff(single).std()


def test_a_stream_recovers_within_half_a_second_when_the_lights_go_on(eager, daylight, dark):
    result = compute_levels(eager.stream(), [dark] * 3 + [daylight[:2]] * 15)
    assert (
        result[-1] == pytest.approx(daylight[0].mean(), rel=0.02)
        and result.max() < 1.35 * daylight[0].mean()
    )


def test_dusk_is_smooth(eager, daylight):
    result = compute_levels(
        eager.stream(), [darken(*daylight[:2], stops=n / 20, seed=n) for n in range(60)]
    )
    assert np.abs(np.diff(np.log(result))).max() < 0.05 and result.min() > 0.6 * daylight[0].mean()


@pytest.mark.parametrize("jump", [-5.0, 0.0, 5.0])
def test_time_jumps_and_stills_reset_the_state(eager, daylight, dark, jump):
    other, expected, stream = darken(*daylight[:2], stops=4.8), eager(*dark)[0], eager.stream()
    stream(*other, 10.0)
    assert not np.array_equal(stream(*dark, 10.03)[0], expected)
    assert np.array_equal(stream(*dark, 10.03 + jump)[0], expected)
    assert np.array_equal(eager(*dark)[0], expected)


@for_both_live_models
def test_viewing_mode_is_cleaner_and_has_the_same_depth(eager, daylight):
    viewing = Enhancer(eager._engine.settings.model, output_mode="viewing", **REFERENCE)
    dark = darken(*daylight[:2], stops=6)
    clean, noisy_result = (enhancer.stream(depth=True)(*dark, 0.0) for enhancer in (viewing, eager))
    assert (
        levelled_psnr(clean.left, daylight[0]) > levelled_psnr(noisy_result.left, daylight[0]) + 0.1
    )
    assert np.array_equal(clean.disparity, noisy_result.disparity, equal_nan=True)
