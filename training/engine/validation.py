"""Scores on held-out scenes, darkened the same way at every call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from wdci_ros.camera.images import Image
from wdci_ros.evaluation import depth, fidelity
from wdci_ros.nets.base import Network
from wdci_training.data.clips import Clip, TrainingFrame
from wdci_training.recipe import Recipe
from wdci_training.synthesis import darkening
from wdci_training.synthesis.cameras import to_photograph
from wdci_training.synthesis.sensor import draw_validation_sensor

_MAX_SCENE_COUNT = 12  # for each camera


class ValidationCase(NamedTuple):
    camera: str
    dark: Image
    bright: Image
    disparity: Image | None  # exact if rendered, and otherwise SGBM's in daylight


def create_cases(clips: Sequence[Clip], recipe: Recipe, labelled: bool) -> Iterator[ValidationCase]:
    scenes = [clip[0] for clip in clips]
    rng = np.random.default_rng(0)
    stereo = [scene for scene in scenes if scene.is_stereo]
    for index, scene in enumerate(_sample_evenly(stereo)):
        views = scene.load(labelled)
        bright = _crop_centre(views.bright, recipe.validation_crop)
        truth = None
        if views.disparity is not None:
            truth = _crop_centre(views.disparity, recipe.validation_crop)[0].astype(np.float32)
        light = darkening.draw_light_field(rng, share=index % 2)
        degradations = {
            "paper": darkening.draw_paper_degradation(rng, scene.name),
            "sensor": darkening.LowLightDegradation(
                draw_validation_sensor(stops=4 + index % 3), light
            ),
        }
        for camera, night in degradations.items():
            if getattr(recipe.cameras, camera):
                yield ValidationCase(
                    camera, np.stack(night.degrade_pair(bright[0], bright[1], rng)), bright, truth
                )
    for scene in _sample_evenly(
        [scene for scene in scenes if scene.has_dark and recipe.cameras.real]
    ):
        views = scene.load(labelled)
        assert views.dark is not None
        dark, bright = (
            _crop_centre(array, recipe.validation_crop) for array in (views.dark, views.bright)
        )
        yield ValidationCase("real", dark, bright, None)


def create_rendered_cases(clips: Sequence[Clip]) -> Iterator[ValidationCase]:
    rng = np.random.default_rng(0)
    for index, clip in enumerate(clips):
        light, _, disparity = clip[0].load(labelled=True)
        assert disparity is not None
        light = light.astype(np.float32)
        night = draw_validation_sensor(stops=4 + index % 4)
        dark = np.rint(255 * np.stack([night(view, rng) for view in light])).astype(np.uint8)
        yield ValidationCase(
            "rendered", dark, to_photograph(light), disparity[0].astype(np.float32)
        )


def _sample_evenly(scenes: Sequence[TrainingFrame]) -> Sequence[TrainingFrame]:
    return scenes[:: -(-len(scenes) // _MAX_SCENE_COUNT) or 1]


def _crop_centre(views: Image, size: tuple[int, int]) -> Image:
    top, start = (
        max(side - crop_length, 0) // 2
        for side, crop_length in zip(views.shape[1:3], size, strict=True)
    )
    return np.ascontiguousarray(views[:, top : top + size[0], start : start + size[1]])


@torch.no_grad()
def validate(
    network: Network, held_out: Sequence[ValidationCase]
) -> tuple[dict[str, float], dict[str, Image]]:
    """Mean scores by `camera/score`, and a dark, enhanced and bright picture for each camera."""
    device = next(network.parameters()).device
    scores, images = defaultdict(list), {}
    for case in held_out:
        views = network.enhance_still(
            torch.tensor(case.dark, device=device).permute(0, 3, 1, 2) / 255
        )
        result = (
            (views.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
        )
        measured = {score.__name__: score(result[0], case.bright[0]) for score in fidelity.SCORES}
        if case.disparity is not None and not np.isnan(case.disparity).all():
            disparity_count = depth.round_disparity_count(
                float(np.nanpercentile(case.disparity, 99.5))
            )
            measured |= depth.compute_errors(
                depth.run_sgbm(result[0], result[1], disparity_count),
                case.disparity,
                disparity_count,
            )
        for name, value in measured.items():
            if not np.isnan(value):
                scores[f"{case.camera}/{name}"].append(value)
        images[case.camera] = np.hstack([case.dark[0].astype(np.uint8), result[0], case.bright[0]])
    return {name: float(np.mean(values)) for name, values in scores.items()}, images
