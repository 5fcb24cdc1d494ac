"""wdci-live's losses on disparity and confidence."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_ros.evaluation.depth import TOLERANCE
from wdci_ros.nets.live import ops
from wdci_ros.nets.live.config import CELL_SIZE
from wdci_ros.nets.live.outputs import DepthEstimate, StereoOutput

_MATCH_TOLERANCE = 1.5  # pixels, within which the views may be fused
_OCCLUDED_WEIGHT, _OUTSIDE_WEIGHT = 0.6, 0.15
_MISS_RAMP = (2.0, 7.0)  # pixels too far, for no and for the full `miss_weight`


def compute_depth_losses(
    stereo: StereoOutput,
    depth: DepthEstimate,
    truth: Tensor,
    miss_weight: Tensor,
    is_matchable: Tensor,
    cross_view: Tensor,
) -> dict[str, Tensor]:
    """`truth` is negative where unknown. No disparity is right in a pair that is not matchable."""
    count, _, _, width = truth.shape
    _, bin_count, row_count, _ = stereo.match.scores.shape
    is_labelled = (truth >= 0) * cross_view
    signs = 2.0 * (torch.arange(count, device=truth.device) >= count // 2) - 1
    match_x = torch.arange(width, device=truth.device) + signs[:, None, None, None] * truth
    is_inside = (match_x >= 0) & (match_x <= width - 1)
    is_visible = is_inside & (ops.warp_other_view(truth, truth, width) < truth + 1.5)
    weight = torch.where(is_visible, 1.0, torch.where(is_inside, _OCCLUDED_WEIGHT, _OUTSIDE_WEIGHT))
    weight = weight * is_labelled * is_matchable * (truth <= CELL_SIZE * (bin_count - 1))

    # Each pixel votes for its own disparity, so a thin obstacle gets a mode in its cell.
    label = _group_by_cell(truth / CELL_SIZE, row_count).clamp(0, bin_count - 1.001)
    log_probability = stereo.match.scores.log_softmax(1)
    lower, upper = (log_probability.gather(1, label.long() + step) for step in (0, 1))
    vote_weight = _group_by_cell(weight * (miss_weight / miss_weight.amin()).sqrt(), row_count)
    matching = -(lower.lerp(upper, label.frac()) * vote_weight).mean()

    cell_error = ops.upsample(stereo.disparity, CELL_SIZE) - truth
    left_truth, left_weight = truth.chunk(2)[0], weight.chunk(2)[0]
    pixel_error = depth.disparity - left_truth
    subpixel = ((2 * cell_error.abs()).log1p() * weight).mean()
    subpixel = subpixel + ((2 * pixel_error.abs()).log1p() * left_weight).mean()

    is_match = _compute_correctness(cell_error, _MATCH_TOLERANCE) * is_visible * is_matchable
    is_correct = _compute_correctness(pixel_error, TOLERANCE) * is_matchable.chunk(2)[0]
    # A fault of the whole pair is rare, so it is weighted as a missed obstacle is.
    fault_weight = torch.where(is_matchable, 1.0, miss_weight.amin())
    trust_weight = is_labelled * fault_weight * _compute_miss_cost(cell_error, miss_weight.sqrt())
    certainty_weight = (is_labelled * fault_weight).chunk(2)[0] * _compute_miss_cost(
        pixel_error, miss_weight.chunk(2)[0]
    )
    positive, total = (
        ops.average_pool(plane, CELL_SIZE) for plane in (is_match * trust_weight, trust_weight)
    )
    trust = total * F.softplus(stereo.match_logit) - positive * stereo.match_logit
    certainty = certainty_weight * (F.softplus(depth.logit) - is_correct * depth.logit)
    return {
        "matching": matching,
        "subpixel": subpixel,
        "trust": trust.mean(),
        "certainty": certainty.mean(),
    }


def _group_by_cell(plane: Tensor, row_count: int) -> Tensor:
    """(views, pixels of a cell, `row_count`, columns of cells)."""
    count, _, height, width = plane.shape
    cells = plane.reshape(count, row_count, height // row_count, width // CELL_SIZE, CELL_SIZE)
    return cells.permute(0, 2, 4, 1, 3).flatten(1, 2)


def _compute_correctness(error: Tensor, tolerance: float) -> Tensor:
    return torch.sigmoid(6 * (tolerance - error.detach().abs()))


def _compute_miss_cost(error: Tensor, miss_weight: Tensor) -> Tensor:
    """An unweighted probability would always favour the background, which has more pixels."""
    return 1 + (miss_weight - 1) * ops.ramp(-error.detach(), *_MISS_RAMP)
