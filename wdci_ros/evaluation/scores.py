"""The scores that a report shows."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Score(NamedTuple):
    key: str
    title: str
    better: Literal["higher", "lower", "nearer zero"]
    digits: int
    margin: float  # smaller changes are called slight

    def to_merit(self, value: float) -> float:
        return {"higher": value, "lower": -value, "nearer zero": -abs(value)}[self.better]

    def is_worse(
        self, scores: Mapping[str, float], other: Mapping[str, float], margin: float | None = None
    ) -> bool:
        if self.key not in scores or self.key not in other:
            return False
        loss = self.to_merit(other[self.key]) - self.to_merit(scores[self.key])
        return loss > (self.margin if margin is None else margin)

    def format_value(self, value: float | None) -> str:
        return "" if value is None else f"{value:.{self.digits}f}"


SCORES = (
    Score("psnr", "PSNR, dB", "higher", 2, 0.1),
    Score("psnr_left", "PSNR left", "higher", 2, 0.1),
    Score("psnr_right", "PSNR right", "higher", 2, 0.1),
    Score("levelled_psnr", "levelled PSNR, dB", "higher", 2, 0.1),
    Score("levelled_psnr_left", "levelled PSNR left", "higher", 2, 0.1),
    Score("levelled_psnr_right", "levelled PSNR right", "higher", 2, 0.1),
    Score("ssim", "SSIM", "higher", 3, 0.003),
    Score("ssim_left", "SSIM left", "higher", 3, 0.003),
    Score("ssim_right", "SSIM right", "higher", 3, 0.003),
    Score("bad", "depth bad, %", "lower", 1, 0.5),
    Score("wrong", "depth wrong, %", "lower", 1, 0.5),
    Score("too_far", "too far: missed obstacles, %", "lower", 1, 0.5),
    Score("too_near", "too near: phantoms, %", "lower", 1, 0.5),
    Score("spoiled", "right before, wrong after, %", "lower", 1, 2),
    Score("bm_bad", "StereoBM bad, %", "lower", 1, 0.5),
    Score("bm_wrong", "StereoBM wrong, %", "lower", 1, 0.5),
    Score("bm_too_far", "StereoBM too far, %", "lower", 1, 0.5),
    Score("bm_too_near", "StereoBM too near, %", "lower", 1, 0.5),
    Score("bm_spoiled", "StereoBM right before, wrong after, %", "lower", 1, 2),
    Score("own_bad", "the model's own depth, unmasked: bad, %", "lower", 1, 0.5),
    Score("own_answered", "the model's own depth: answered, %", "higher", 1, 0.5),
    Score("own_wrong", "the model's own depth: wrong, %", "lower", 1, 0.5),
    Score("marked", "obstacle cells marked, %", "higher", 1, 1),
    Score("false_obstacle", "frames with a false obstacle, %", "lower", 1, 2),
    Score("cell_flicker", "obstacle cells that flicker, %", "lower", 1, 1),
    Score("own_marked", "the model's own depth: obstacle cells marked, %", "higher", 1, 1),
    Score("own_false_obstacle", "the model's own depth: false obstacle, %", "lower", 1, 2),
    Score("own_cell_flicker", "the model's own depth: cells that flicker, %", "lower", 1, 1),
    Score("evident_bad", "bad where the input proves the depth, %", "lower", 1, 0.5),
    Score("bad_edges", "bad near edges, %", "lower", 1, 0.5),
    Score("bad_thin", "bad on thin objects, %", "lower", 1, 0.5),
    Score("bias", "signed disparity error, px", "nearer zero", 3, 0.05),
    Score("subpixel", "sub-pixel error, px", "lower", 3, 0.02),
    Score("step_error", "error of each frame's step, cm", "lower", 2, 0.02),
    Score("turn_error", "error of each frame's turn, degrees", "lower", 3, 0.005),
    Score("trajectory_error", "trajectory error, m", "lower", 3, 0.02),
    Score("tracked", "frames tracked, %", "higher", 0, 1),
    Score("tracks", "tracks", "higher", 0, 10),
    Score("density", "disparity density, %", "higher", 1, 0.5),
    Score("consistency", "left-right consistency, %", "higher", 1, 0.5),
    Score("flicker", "flicker, %", "lower", 2, 0.2),
    Score("brightness_gap", "brightness gap, %", "lower", 2, 0.5),
    Score("niqe", "NIQE", "lower", 2, 0.2),
)
CAVEAT = (
    "Density and consistency can rise while depth is wrong. "
    "The other depth scores cannot be raised by making the views agree."
)
