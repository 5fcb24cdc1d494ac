"""Checks a compiled runner against eager PyTorch, on a synthetic dark clip."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera.images import Image
from wdci_ros.errors import EnhancementError
from wdci_ros.runtime.inference_module import InputSpec, Runner, State, run_step

_MIN_PSNR = 38.0  # int8 gives about 50 dB
_DISPARITY_TOLERANCE = 2.0  # pixels
_MAX_DEPTH_DISAGREEMENT = 0.1


class ProbeResult(NamedTuple):
    image: Image
    is_finite: bool
    maps: dict[str, Image]


def run_probe(runner: Runner, spec: InputSpec) -> ProbeResult:
    """A textured wall, in two frames if there is a state to carry."""
    rng, shape = np.random.default_rng(0), (spec.height, spec.width + 12, spec.channels)
    knots = rng.uniform(4, 40, (spec.height // 8 + 2, spec.width // 8 + 2, spec.channels))
    wall, state = cv2.resize(knots.astype(np.float32), shape[1::-1]).reshape(shape), State()
    for index in (0, 1):
        views = [wall[:, start:][:, : spec.width] for start in (index, index + 9)[: spec.views]]
        dark = [
            _add_noise(view, rng).astype(f"uint{spec.bits}") << (spec.bits - 8) for view in views
        ]
        outputs, state = run_step(runner, spec, dark, 0.9 * index, 1.0, state)
        if not state or not spec.is_video:
            break
    image = outputs["enhanced"].view(dark[0].dtype).astype(np.float32) / 2**spec.bits
    is_finite = all(np.isfinite(output).all() for output in outputs.values())
    return ProbeResult(image, is_finite, {name: outputs[name] for name in spec.maps})


def _add_noise(view: Image, rng: np.random.Generator) -> Image:
    """Gaussian shot noise, since a Poisson sample would delay the start by a second."""
    return np.asarray((view + np.sqrt(view) * rng.standard_normal(view.shape, np.float32)).clip(0))


def check_agreement(actual: ProbeResult, expected: ProbeResult) -> None:
    if not expected.is_finite:  # the weights are at fault, and the first pair will report that
        return
    if not actual.is_finite:
        raise EnhancementError("it gives values that are not finite")
    psnr = -10 * math.log10(float(np.square(actual.image - expected.image).mean()) + 1e-10)
    if psnr < _MIN_PSNR:
        raise EnhancementError(f"it agrees with PyTorch to only {psnr:.0f} dB")
    if actual.maps and (share := _compare_depth(actual, expected)) > _MAX_DEPTH_DISAGREEMENT:
        raise EnhancementError(f"its depth differs from PyTorch's on {share:.0%} of the image")


def _compare_depth(actual: ProbeResult, expected: ProbeResult) -> float:
    """The mean change of the confidence, all of which counts where the disparities differ."""
    confidence, expected_confidence = actual.maps["confidence"], expected.maps["confidence"]
    is_close = np.abs(actual.maps["disparity"] - expected.maps["disparity"]) <= _DISPARITY_TOLERANCE
    shared = np.minimum(confidence, expected_confidence) * is_close
    return float((np.maximum(confidence, expected_confidence) - shared).mean())
