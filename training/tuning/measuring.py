"""Fits a simulated camera to the noise statistics of a real one."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from scipy.optimize import approx_fprime, least_squares

from wdci_ros.camera.images import Image, get_max_value
from wdci_ros.errors import WdciError
from wdci_training.synthesis.cameras import decode_srgb_table
from wdci_training.synthesis.measured import MeasuredCamera
from wdci_training.tuning.burst_sampling import Burst
from wdci_training.tuning.sharpening import compute_sharpening_factor, measure_edge_profile
from wdci_training.tuning.statistics import (
    TILE,
    Stripes,
    Tiles,
    group_by_level,
    measure_stripes,
    measure_tiles,
)

_ROUNDS = 3
_BANDS, _BAND_TILES = 14, 16  # of the simulated grey scale
_MID_GREY = 0.17  # a well-exposed scene's mean light
_DEFAULT_READ_NOISE, _DEFAULT_GAMMA = 3.0, 2.2
_PRIOR_WEIGHT = 0.01  # equals a residual of 5% at each level
_GAINS = (0.02, 4.0)
_MAX_CHROMA = 1.5  # a higher gain indicates a colour matrix, not sharpening
_SIMULATION_SIZE = (384, 384)


def measure_camera(bursts: Sequence[Burst], gamma: float | None = None) -> MeasuredCamera:
    """`gamma` fixes the tone curve, which otherwise follows from how noise grows with the level."""
    white = np.float32(get_max_value(bursts[0]))
    steps = [
        (np.atleast_3d(first / white), np.atleast_3d(second / white))
        for burst in bursts
        for first, second in zip(burst[0], burst[1], strict=True)
    ]
    real, stripes = group_by_level(steps), measure_stripes(steps)
    if not len(real.level):
        raise WdciError("the frames show no noise: they are black, white or copies of each other")
    edges = measure_edge_profile([first.mean(2) for first, _ in steps])
    start = MeasuredCamera.model_validate(
        {"channels": steps[0][0].shape[2], "bits": 8 * bursts[0].itemsize, "stops": 0}
    )
    curves = [gamma] if gamma else [_DEFAULT_GAMMA, None, 1.0]
    fits = []
    for curve in curves:
        camera, is_free = _replace_fields(start, gamma=curve), not gamma and curve == _DEFAULT_GAMMA
        camera, fit_error = _fit_noise(camera, real, is_free)
        for _ in range(_ROUNDS):
            camera = _fit_stripes(_fit_filtering(camera, real, edges), real, steps[0][0], stripes)
            camera, fit_error = _fit_noise(camera, real, is_free)
        # In the dark, sRGB is linear too. Deep images mostly are, and 8-bit ones mostly are not.
        fits.append((fit_error + _PRIOR_WEIGHT * ((curve == 1) != (start.bits == 16)), camera))
    camera = min(fits, key=lambda fit: fit[0])[1]
    scale = _simulate_grey_scale(camera, real)
    light = np.median(
        [_compute_mean_light(_estimate_light(first, *scale)) for first, _ in steps[::4]]
    )
    camera = _replace_fields(camera, stops=np.log2(_MID_GREY / light))
    return MeasuredCamera(**{key: _round_values(value) for key, value in camera})


def _fit_noise(
    camera: MeasuredCamera, real: Tiles, frees_gamma: bool
) -> tuple[MeasuredCamera, float]:
    """Returns the fitted camera and its error. Weak priors resolve the ambiguous parameters."""
    noise_sigma, min_level = np.sqrt(real.variance), float(real.level[0])

    def create_candidate(values: Image) -> MeasuredCamera:
        electrons, read_noise, black, *gamma = values
        # In the mid-tones, whose noise is the best known, so that the unknowns are independent.
        changed = _replace_fields(
            camera,
            read_noise=np.exp(read_noise),
            black_level=(black - 1) * min_level,
            gamma=gamma[0] if gamma else camera.gamma,
        )
        return _replace_fields(
            changed, electrons_at_white=np.exp(electrons) / _to_light(changed, middle)
        )

    def compute_residuals(values: Image) -> Image:
        scale = _simulate_grey_scale(create_candidate(values), real)[1]
        level = np.maximum.accumulate(scale.level)
        variance, low = (np.interp(real.level, level, part) for part in (scale.variance, scale.low))
        priors = [
            0.03 * (values[1] - np.log(_DEFAULT_READ_NOISE)),
            0.04 * (values[2] - 1),
            *(0.15 * (values[3:] - _DEFAULT_GAMMA)),
            max(level[0] - min_level, 0) / noise_sigma[0],  # nothing can be darker than its black
        ]
        tails = (low - real.low)[:2] / (min_level - real.low[0] + noise_sigma[0])
        return np.concatenate([np.log(variance / real.variance) / 2, 0.3 * tails, priors])

    middle = float(np.median(real.level))
    limits = np.array([[-3, 14], [-1.5, 5], [1, 2], [1.3, 3]])[: 3 + frees_gamma].T
    # The cost has two minima: no black level, and one near the darkest level.
    black_levels = {
        round(1 + camera.black_level / min_level, 2),
        round(1 + real.low[0] / min_level, 2),
    }
    electrons = np.log(camera.electrons_at_white * _to_light(camera, middle))
    results = []
    for black in sorted(black_levels):
        initial_values = [electrons, np.log(camera.read_noise), black, camera.gamma or 0][
            : limits.shape[1]
        ]
        clipped_values = np.clip(initial_values, limits[0] + 0.02, limits[1] - 0.02)
        results.append(
            least_squares(
                compute_residuals,
                clipped_values,
                _compute_slopes(compute_residuals),
                limits,
                ftol=0.02,
                max_nfev=12,
            )
        )
    best = min(results, key=lambda result: result.cost)
    return create_candidate(best.x), float(best.cost)


def _compute_slopes(compute_residuals: Any) -> Any:
    """Finite differences, with steps that exceed the quantisation to grey levels."""
    return lambda values: approx_fprime(values, compute_residuals, 0.02)


def _fit_filtering(camera: MeasuredCamera, real: Tiles, edges: Image) -> MeasuredCamera:
    scale = _simulate_grey_scale(camera, real)[1]
    nearest = np.abs(scale.level - real.level[:, None]).argmin(1)
    simulated = scale.compute_mean(list(nearest[:, None])).compute_spectrum_shape
    ratios = np.sqrt((real.compute_spectrum_shape + 1e-6) / (simulated + 1e-6))
    luma, chroma = ratios * [camera.luma_gains, camera.chroma_gains]
    # A filter keeps plain areas as they are, so its gain comes to 1 as a parabola does.
    unit = luma[0] * (luma[0] / luma[1]) ** (1 / 3)
    unit /= compute_sharpening_factor(luma / unit, edges)
    chroma = (chroma / unit).clip(_GAINS[0], _MAX_CHROMA) if camera.channels == 3 else 1 + 0 * luma
    return _replace_fields(
        camera, luma_gains=tuple((luma / unit).clip(*_GAINS)), chroma_gains=tuple(chroma)
    )


def _fit_stripes(
    camera: MeasuredCamera, real: Tiles, frame: Image, requested: Stripes
) -> MeasuredCamera:
    """Behind a tone curve, stripes depend on the level, so the trial has the frame's levels."""
    trial_camera = (
        np.sqrt(camera.read_noise**2 + camera.column_noise**2 + camera.fixed_column_noise**2) / 2
    )
    striped = _replace_fields(
        camera, row_noise=trial_camera, column_noise=trial_camera, fixed_column_noise=0.0
    )
    scene = cv2.resize(
        _estimate_light(frame, *_simulate_grey_scale(camera, real)), _SIMULATION_SIZE
    )
    result = measure_stripes([_simulate_frames(striped, scene, seed) for seed in range(3)])
    variances = np.array(
        [requested.rows, requested.columns, max(requested.all_columns - requested.columns, 0)]
    )
    rows, columns, fixed = trial_camera * np.sqrt(
        variances / (np.array([result.rows, *[result.columns] * 2]) + 1e-14)
    )
    return _replace_fields(camera, row_noise=rows, column_noise=columns, fixed_column_noise=fixed)


def _compute_mean_light(light: Image) -> float:
    """The mean light without the lamps, as the renderer's exposure computes it."""
    return max(float(np.minimum(light, 3 * np.median(light) + 0.3 * light.mean()).mean()), 1e-7)


def _estimate_light(frame: Image, lights: Image, scale: Tiles) -> Image:
    """On a coarse grid, by the grey scale, since noise changes the mean behind a tone curve."""
    coarse = cv2.resize(frame.mean(2), (16, 12), interpolation=cv2.INTER_AREA)
    return np.asarray(np.interp(coarse, np.maximum.accumulate(scale.level), lights), np.float32)


def _simulate_grey_scale(camera: MeasuredCamera, real: Tiles) -> tuple[Image, Tiles]:
    """Returns light levels that cover the real frames' range, and the camera's response."""
    max_light = min(3 * _to_light(camera, real.level[-1]), 1)
    lights = max_light * np.linspace(0, 1, _BANDS) ** 3
    # Each band has spare rows on both sides, which a filter blurs into the neighbours.
    scene = np.tile(lights.repeat(2 * TILE)[:, None], _BAND_TILES * TILE).astype(np.float32)
    inner = np.arange(len(scene)).reshape(-1, 2 * TILE)[:, TILE // 2 : -TILE // 2].ravel()
    tiles = measure_tiles(
        *(simulated_frame[inner] for simulated_frame in _simulate_frames(camera, scene))
    )
    return lights, tiles.compute_mean(list(np.arange(len(tiles.level)).reshape(_BANDS, -1)))


def _simulate_frames(camera: MeasuredCamera, scene: Image, seed: int = 0) -> tuple[Image, Image]:
    sensor, rng = camera.create_sensor(), np.random.default_rng(seed)
    light = scene[..., None].repeat(camera.channels, 2)
    return sensor(light, rng), sensor(light, rng)


def _to_light(camera: MeasuredCamera, level: float) -> float:
    """The light that gives `level` without noise."""
    signal_level = max(level - camera.black_level, 0.02 * level)
    return float(
        signal_level**camera.gamma if camera.gamma else decode_srgb_table(np.array(signal_level))
    )


def _replace_fields(camera: MeasuredCamera, **values: Any) -> MeasuredCamera:
    return camera.model_copy(update=values)


def _round_values(value: Any) -> Any:
    """Rounds, so that the same bag gives the same recipe on any machine."""
    if isinstance(value, tuple):
        return tuple(map(_round_values, value))
    return float(f"{value:.3g}") if isinstance(value, float | np.floating) else value
