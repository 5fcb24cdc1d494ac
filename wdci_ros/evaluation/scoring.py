"""Scoring one method's output, frame by frame."""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera.images import Image
from wdci_ros.evaluation import depth, fidelity
from wdci_ros.evaluation.niqe import niqe
from wdci_ros.evaluation.obstacles import ObstacleGrid, ObstacleScorer
from wdci_ros.evaluation.sources import Frame
from wdci_ros.evaluation.tracking import Features, Odometry, count_tracks

_SHARED_MATCHER_SCORES = ("bad", "wrong", "too_far", "too_near")
_ROOT_MEAN_SQUARES = ("step_error", "turn_error", "trajectory_error", "flicker")


class DepthReference(NamedTuple):
    """The references against which each method's depth is scored on one frame."""

    disparity_count: int
    truth: Image | None = None
    pseudo_truth: Image | None = None
    baselines: tuple[Image, Image] | None = None  # SGBM's and StereoBM's, on the untouched images
    grid: ObstacleGrid | None = None


class Scorer:
    def __init__(self, is_video: bool, is_stereo: bool) -> None:
        self.frames: list[dict[str, float]] = []
        self.positions: list[Image] = []
        self.disparity: Image | None = None  # of the latest frame
        self._is_video, self._is_stereo = is_video, is_stereo
        self._odometry = Odometry()
        self._obstacles, self._own_obstacles = ObstacleScorer(), ObstacleScorer()
        self._features: Features | None = None
        self._levels: deque[float] = deque(maxlen=3)
        self._origin: Image | None = None
        self._last_pose: Image | None = None

    def add(self, views: tuple[Image, ...], frame: Frame, depth_reference: DepthReference) -> None:
        scores = {"niqe": niqe(views[0])}
        if frame.reference is not None and views is not frame.reference:
            scores |= self._score_fidelity(views, frame.reference)
        baseline = self.disparity
        if self._is_stereo:
            scores |= self._score_stereo(views, depth_reference)
        if depth_reference.grid and self.disparity is not None:
            scores |= self._obstacles.score_frame(self.disparity, depth_reference.grid)
        if self._is_video:
            scores |= self._score_motion(views[0], frame, baseline)
        self.frames.append({key: value for key, value in scores.items() if not math.isnan(value)})

    def add_own_depth(
        self, disparity: Image, is_confident: Image, depth_reference: DepthReference
    ) -> None:
        """A model's own disparities, for the latest frame."""
        disparity_count, truth, *_ = depth_reference
        if truth is not None and not np.isnan(truth[:, disparity_count:]).all():
            masked = depth.compute_errors(
                np.where(is_confident, disparity, np.nan), truth, disparity_count
            )
            scores = {
                "own_bad": depth.compute_errors(disparity, truth, disparity_count)["bad"],
                "own_answered": depth.compute_percentage(
                    is_confident[:, disparity_count:], ~np.isnan(truth[:, disparity_count:])
                ),
                "own_wrong": masked["wrong"],
            }
            if depth_reference.grid:
                published = np.where(is_confident, disparity, np.nan)
                obstacles = self._own_obstacles.score_frame(published, depth_reference.grid)
                scores |= {f"own_{key}": value for key, value in obstacles.items()}
            self.frames[-1] |= {
                key: value for key, value in scores.items() if not math.isnan(value)
            }

    def get_summary(self) -> dict[str, float]:
        values = defaultdict(list)
        for scores in self.frames:
            for key, value in scores.items():
                values[key].append(value)
        return {
            key: float(
                np.sqrt(np.mean(np.square(result)))
                if key in _ROOT_MEAN_SQUARES
                else np.mean(result)
            )
            for key, result in values.items()
        }

    def _score_fidelity(
        self, views: tuple[Image, ...], reference: tuple[Image, ...]
    ) -> dict[str, float]:
        scores = {}
        for score in fidelity.SCORES:
            left = score(views[0], reference[0])
            right = score(views[1], reference[1]) if self._is_stereo else left
            scores[score.__name__] = (left + right) / 2
            if self._is_stereo:
                scores |= {f"{score.__name__}_left": left, f"{score.__name__}_right": right}
        return scores

    def _score_stereo(
        self, views: tuple[Image, ...], depth_reference: DepthReference
    ) -> dict[str, float]:
        (left, right), (disparity_count, truth, pseudo_truth, baseline, _) = views, depth_reference
        self.disparity = result = depth.run_sgbm(left, right, disparity_count)
        reprojected = depth.sample_at_match(
            depth.run_sgbm_on_right(left, right, disparity_count), -result
        )
        # SGBM gives no disparity within `disparity_count` of either view's outer edge.
        is_valid = ~np.isnan(result)
        comparable = is_valid & (
            np.arange(result.shape[1]) - result < result.shape[1] - disparity_count
        )
        means = left.mean(), right.mean()
        scores = {
            "density": depth.compute_percentage(
                is_valid,
                np.broadcast_to(np.arange(result.shape[1]) >= disparity_count, result.shape),
            ),
            "consistency": depth.compute_percentage(np.abs(reprojected - result) <= 1, comparable),
            "brightness_gap": float(200 * abs(means[0] - means[1]) / max(sum(means), 1e-6)),
        }
        if pseudo_truth is not None:
            scores["evident_bad"] = depth.compute_errors(result, pseudo_truth, disparity_count)[
                "bad"
            ]
        if truth is None:
            return scores
        block_disparity = depth.run_stereo_bm(left, right, disparity_count)
        block_errors = depth.compute_errors(block_disparity, truth, disparity_count)
        scores |= {f"bm_{key}": block_errors[key] for key in _SHARED_MATCHER_SCORES}
        if baseline is not None:
            scores["spoiled"] = depth.compute_regression_rate(
                result, baseline[0], truth, disparity_count
            )
            scores["bm_spoiled"] = depth.compute_regression_rate(
                block_disparity, baseline[1], truth, disparity_count
            )
        return scores | depth.compute_errors(result, truth, disparity_count)

    def _score_motion(
        self, left: Image, frame: Frame, disparity_before: Image | None
    ) -> dict[str, float]:
        scores: dict[str, float] = {}
        self._levels.append(math.log(max(float(left.mean()), 0.01)))
        if (
            len(self._levels) == 3
        ):  # how far the middle frame lies off the line through its neighbours
            first, middle, last = self._levels
            scores["flicker"] = 100 * abs(middle - (first + last) / 2)
        features, self._features = self._features, Features.detect_strongest(left)
        if features is not None:
            scores["tracks"] = count_tracks(features, self._features)
        previous_pose, self._last_pose = self._last_pose, frame.pose
        if frame.right_camera is None or (frame.pose is None and self._origin is None):
            return scores
        self._origin = frame.pose if self._origin is None else self._origin
        is_tracked = self._odometry.advance(left, disparity_before, frame.right_camera)
        if is_tracked is not None:
            scores["tracked"] = 100.0 * is_tracked
        if frame.pose is None or self._origin is None:
            return scores
        if previous_pose is not None:
            residual = self._odometry.motion @ np.linalg.inv(previous_pose) @ frame.pose
            scores["step_error"] = 100 * float(np.linalg.norm(residual[:3, 3]))
            scores["turn_error"] = math.degrees(np.linalg.norm(cv2.Rodrigues(residual[:3, :3])[0]))
        self.positions.append((self._origin @ self._odometry.pose)[:3, 3])
        scores["trajectory_error"] = float(np.linalg.norm(self.positions[-1] - frame.pose[:3, 3]))
        return scores
