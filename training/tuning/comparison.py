"""Scores a model before and after tuning, as a stream, on held-out scenes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera.images import Image, get_max_value, to_8_bits, to_grey, to_rgb
from wdci_ros.enhancer import Enhancer
from wdci_ros.evaluation import depth, fidelity
from wdci_training.recipe import Rendered
from wdci_training.rendering.clip_renderer import ClipRenderer
from wdci_training.synthesis.cameras import to_photograph
from wdci_training.synthesis.measured import MeasuredCamera
from wdci_training.tuning.burst_sampling import Burst

Scores = dict[str, float]
_FRAMES, _RATE = 3, 30
_MAX_BURST_COUNT = 8
_EDGE_THRESHOLD = 4.0


class Measure(NamedTuple):
    title: str
    better: int  # 1 if more is better, and -1 if less is
    margin: float  # a smaller change counts as none


MEASURES = {
    "rendered/psnr": Measure("rendered: levelled PSNR, dB", 1, 0.2),
    "rendered/bad": Measure("rendered: bad depth, %", -1, 0.7),
    "rendered/wrong": Measure("rendered: wrong depth, %", -1, 1.0),
    "bag/bad": Measure("your bag: bad depth, %", -1, 1.0),
    "bag/wrong": Measure("your bag: wrong depth, %", -1, 1.0),
}


class ComparisonCase(NamedTuple):
    source: str
    frames: Burst
    disparity: Image | None
    bright: Image | None = None


def create_cases(
    camera: MeasuredCamera, bursts: Sequence[Burst], rendered: Rendered
) -> Iterator[ComparisonCase]:
    """A bag has no ground truth, so its cases use `depth.compute_pseudo_truth`."""
    rng, kind = np.random.default_rng(0), np.dtype(f"uint{camera.bits}")
    count = min(max(rendered.clips // 10, 1), 18)
    for seed in range(count):
        sensor, frames = camera.create_sensor(2 * seed, _EDGE_THRESHOLD), []
        for simulated_frame in ClipRenderer(
            "validation", seed, rendered.size[::-1], _FRAMES, with_truth=False
        ):
            light, disparity = simulated_frame.light.astype(np.float32), simulated_frame.disparity
            if camera.channels == 1:
                light = np.stack([to_grey(view)[..., None] for view in light])
            frames.append([sensor.for_view(view)(light[view], rng).squeeze() for view in (0, 1)])
        dark = np.rint(np.iinfo(kind).max * np.array(frames)).astype(kind)
        bright = to_photograph(light[0]).squeeze()
        yield ComparisonCase("rendered", dark, disparity[0].astype(np.float32), bright)
    for burst in bursts[:: -(-len(bursts) // _MAX_BURST_COUNT)]:
        disparity_count, views = depth.round_disparity_count(burst.shape[3] / 10), burst[-1]
        left, *others = map(_remove_stripes, views)
        yield ComparisonCase(
            "bag",
            burst,
            depth.compute_pseudo_truth(left, others[0], disparity_count) if others else None,
        )


def _remove_stripes(view: Image) -> Image:
    """A block matcher would take column noise for texture, and give a wrong pseudo-truth."""
    grey = to_grey(view).astype(np.float32)
    stripes = np.median(grey - cv2.GaussianBlur(grey, (25, 1), 6), axis=0)
    return np.asarray(np.rint(grey - stripes).clip(0, get_max_value(view)), view.dtype)


def score_model(
    model: str | Path, all_cases: Sequence[ComparisonCase], device: str
) -> tuple[Scores, Image]:
    """Also gives the last case's enhanced left view, in 8-bit RGB."""
    enhancer, actual = Enhancer(model, device=device, runtime="eager"), defaultdict(list)
    for source, frames, truth, bright in all_cases:
        stream = enhancer.stream()
        for number, views in enumerate(frames):
            result = stream(views[0], views[1] if len(views) == 2 else None, number / _RATE)
        left, right = map(to_8_bits, result)
        if bright is not None:
            actual[f"{source}/psnr"].append(fidelity.levelled_psnr(left, bright))
        if truth is not None and not np.isnan(truth).all():
            disparity_count = depth.round_disparity_count(float(np.nanpercentile(truth, 99.5)))
            errors = depth.compute_errors(
                depth.run_sgbm(left, right, disparity_count), truth, disparity_count
            )
            if not np.isnan(errors["bad"]):
                actual[f"{source}/bad"].append(errors["bad"])
                actual[f"{source}/wrong"].append(errors["too_far"] + errors["too_near"])
    return {key: float(np.mean(values)) for key, values in actual.items()}, to_rgb(left)


def describe_changes(before: Scores, after: Scores) -> dict[str, str]:
    """For each score, "better", "worse" or "same"."""
    result = {}
    for key, (_, better, margin) in MEASURES.items():
        if key in before:
            gain = better * (after[key] - before[key])
            result[key] = "better" if gain > margin else "worse" if gain < -margin else "same"
    return result


def is_better(before: Scores, after: Scores) -> bool:
    result = set(describe_changes(before, after).values())
    return "better" in result and "worse" not in result
