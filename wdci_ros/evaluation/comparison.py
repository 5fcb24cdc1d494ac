"""Models and baselines side by side on the same frames."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wdci_ros.camera.images import Image, to_8_bits
from wdci_ros.engine import InferenceEngine
from wdci_ros.evaluation import depth, niqe
from wdci_ros.evaluation.baselines import BASELINES, UNTOUCHED, apply_baseline
from wdci_ros.evaluation.obstacles import GroundTracker
from wdci_ros.evaluation.scores import CAVEAT, SCORES, Score
from wdci_ros.evaluation.scoring import DepthReference, Scorer
from wdci_ros.evaluation.sources import Frame
from wdci_ros.evaluation.verdict import REFERENCE, Summary, write_verdict
from wdci_ros.evaluation.visualisation import Example, Gallery
from wdci_ros.stream import Stream

_NO_TRUTH = "No true disparities were given, so depth is scored against SGBM on the reference."


@dataclass
class Comparison:
    models: Mapping[str, InferenceEngine]
    is_video: bool
    is_stereo: bool = True
    diagnostics: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    stamps: list[float] = field(default_factory=list)
    scorers: dict[str, Scorer] = field(default_factory=dict)
    true_positions: list[Image] = field(default_factory=list)
    gallery: Gallery = field(default_factory=Gallery)
    _ground_tracker: GroundTracker = field(default_factory=GroundTracker)

    def run(self, frames: Iterable[Frame]) -> None:
        streams = {
            name: Stream(model, model.has_depth and self.is_stereo, self.is_video)
            for name, model in self.models.items()
        }
        for frame in frames:
            outputs = {} if frame.reference is None else {REFERENCE: frame.reference}
            outputs |= {name: apply_baseline(name, frame.views) for name in BASELINES}
            results = {
                name: stream(
                    frame.views[0], frame.views[1] if self.is_stereo else None, frame.stamp / 1e9
                )
                for name, stream in streams.items()
            }
            outputs |= {name: tuple(map(to_8_bits, result)) for name, result in results.items()}
            depth_reference = self._create_depth_reference(frame, outputs[UNTOUCHED])
            self._score_outputs(outputs, frame, depth_reference)
            for name, result in results.items():
                if result.maps:
                    is_confident = ~np.isnan(result.disparity)
                    self.scorers[name].add_own_depth(
                        result.maps["disparity"], is_confident, depth_reference
                    )
            if self.gallery.should_keep(len(self.names)):
                displayed = {
                    name: (outputs[name][0], self.scorers[name].disparity)
                    for name in (UNTOUCHED, *self.models)
                }
                example = Example.create(
                    frame.name, displayed, depth_reference.truth, depth_reference.disparity_count
                )
                if (input_disparity := displayed[UNTOUCHED][1]) is not None:
                    model_values = {
                        name: result.disparity for name, result in results.items() if result.maps
                    }
                    example.add_own_depth(
                        {UNTOUCHED: input_disparity, **model_values},
                        depth_reference.disparity_count,
                        depth_reference.grid,
                    )
                self.gallery.add(example)
            self.names.append(frame.name)
            self.stamps.append(frame.stamp / 1e9)
            if frame.pose is not None:
                self.true_positions.append(frame.pose[:3, 3])
        if self.is_stereo:
            self.diagnostics.append(CAVEAT)
        if not niqe.is_available():
            self.diagnostics.append(niqe.MISSING)

    def get_summary(self) -> Summary:
        return {name: scorer.get_summary() for name, scorer in self.scorers.items()}

    def get_verdict(self) -> list[str]:
        frames = {name: scorer.frames for name, scorer in self.scorers.items()}
        return write_verdict(self.get_summary(), list(self.models), frames)

    def get_table(self) -> list[tuple[Score, list[float | None]]]:
        """One row per available score, with one value for each of `scorers`."""
        summaries = [scorer.get_summary() for scorer in self.scorers.values()]
        rows = [(score, [summary.get(score.key) for summary in summaries]) for score in SCORES]
        return [
            (score, values) for score, values in rows if any(value is not None for value in values)
        ]

    def list_regressions(self) -> list[str]:
        """Where a model did worse than the untouched images, on the whole or on some frames."""
        result, untouched = [], self.scorers[UNTOUCHED]
        for model in self.models:
            scorer = self.scorers[model]
            model_summary, baseline = scorer.get_summary(), untouched.get_summary()
            for score in SCORES:
                if score.key.endswith(("_left", "_right")):
                    continue
                frames = zip(self.names, scorer.frames, untouched.frames, strict=True)
                worse_frames = [
                    name
                    for name, model_values, plain_values in frames
                    if score.is_worse(model_values, plain_values)
                ]
                if score.is_worse(model_summary, baseline, 10**-score.digits / 2):
                    severity = (
                        "worse" if score.is_worse(model_summary, baseline) else "slightly worse"
                    )
                    change = " to ".join(
                        score.format_value(summary[score.key])
                        for summary in (baseline, model_summary)
                    )
                    result.append(f"{model} made this {severity}: {score.title}, from {change}.")
                elif worse_frames and score.key in ("psnr", "bad", "wrong", "tracks", "density"):
                    location = (
                        f"{len(worse_frames)} of {len(self.names)} frames, "
                        f"first on {worse_frames[0]}"
                    )
                    result.append(f"{model} made this worse on {location}: {score.title}.")
        return result

    def to_json(self) -> dict[str, Any]:
        return {
            "models": {
                name: enhancer.description._asdict() for name, enhancer in self.models.items()
            },
            "verdict": self.get_verdict(),
            "summary": self.get_summary(),
            "worse": self.list_regressions(),
            "notes": self.diagnostics,
            "frames": self.names,
            "per_frame": {name: scorer.frames for name, scorer in self.scorers.items()},
        }

    def _score_outputs(
        self, outputs: Mapping[str, tuple[Image, ...]], frame: Frame, reference: DepthReference
    ) -> None:
        """In parallel, since SGBM takes most of the time and uses one core."""
        for name in outputs:
            if name not in self.scorers:
                self.scorers[name] = Scorer(self.is_video, self.is_stereo)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as executor:
            futures = [
                executor.submit(self.scorers[name].add, views, frame, reference)
                for name, views in outputs.items()
            ]
        for future in futures:
            future.result()

    def _create_depth_reference(self, frame: Frame, untouched: tuple[Image, ...]) -> DepthReference:
        truth, disparity_count = (
            frame.disparity,
            depth.round_disparity_count(frame.views[0].shape[1] / 10),
        )
        if not self.is_stereo:
            return DepthReference(disparity_count)
        if truth is not None:
            disparity_count = depth.round_disparity_count(float(np.nan_to_num(truth).max()))
        elif frame.reference is not None:
            truth = depth.run_sgbm(frame.reference[0], frame.reference[1], disparity_count)
            if not self.names:
                self.diagnostics.append(_NO_TRUTH)
        left, right = untouched
        baseline = (
            depth.run_sgbm(left, right, disparity_count),
            depth.run_stereo_bm(left, right, disparity_count),
        )
        pseudo_truth = depth.compute_pseudo_truth(frame.views[0], frame.views[1], disparity_count)
        grid, camera = None, frame.right_camera
        if frame.disparity is not None and camera and camera.p[3] < 0:
            scored = np.where(np.arange(left.shape[1]) >= disparity_count, frame.disparity, np.nan)
            grid = self._ground_tracker.create_grid(scored, camera, frame.pose)
        return DepthReference(disparity_count, truth, pseudo_truth, baseline, grid)
