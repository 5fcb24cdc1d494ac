"""What the stages of wdci-live pass on to each other, and to the losses."""

from typing import NamedTuple

from torch import Tensor

from wdci_ros.nets.base import Tensors
from wdci_ros.nets.live.black_level import BlackLevel
from wdci_ros.nets.live.exposure import Exposure
from wdci_ros.nets.live.matcher import Match
from wdci_ros.nets.live.temporal import TemporalFilterOutput, TemporalState


class FrontEndOutput(NamedTuple):
    """A pair after exposure and temporal filtering. Nothing later changes the state."""

    exposed: Tensor  # the current frame
    luma: Tensor  # temporally filtered
    exposure: Exposure
    black_level: BlackLevel
    temporal: TemporalFilterOutput | None

    def get_state(self) -> Tensors:
        history = zip(
            TemporalState._fields, self.temporal.state if self.temporal else (), strict=False
        )
        return {"exposure": self.exposure.to_vector(), **dict(history)}


class StereoOutput(NamedTuple):
    """For both views. All but the residuals have 1/4 size."""

    match: Match
    disparity: Tensor  # in pixels
    match_logit: Tensor  # that the other view shows the same point there
    confidence_logit: Tensor  # that the disparity is within 2 pixels, visible or not
    confidence_features: Tensor
    support: Tensor
    residual: Tensor | None = None  # the aligned other view's luma, minus this view's
    exposure_similarity: Tensor | None = None  # what the rules use instead of that


class DepthEstimate(NamedTuple):
    """For each pixel of the left view."""

    disparity: Tensor
    logit: Tensor  # uncalibrated, for the loss
    confidence: Tensor

    def get_maps(self) -> Tensors:
        return {"disparity": self.disparity[:, 0].clamp(min=0), "confidence": self.confidence[:, 0]}


class AuxiliaryOutputs(NamedTuple):
    """What the losses read."""

    front_end: FrontEndOutput
    restored: Tensor  # interleaved, before the blend with the input
    stereo: StereoOutput | None
    depth: DepthEstimate | None
