"""Every setting of wdci-live. A weight file stores them."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

CELL_SIZE = 4  # pixels per side of a matcher cell, and between two disparity bins


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class LiveConfig:
    # Layer sizes.
    widths: tuple[PositiveInt, PositiveInt, PositiveInt] = (16, 32, 48)  # at 1/2, 1/4 and 1/8 size
    meter_blocks: NonNegativeInt = 2
    disparity_bins: Annotated[int, Field(gt=0, multiple_of=2)] = 48
    matcher_width: PositiveInt = 64
    matcher_row_stride: Literal[1, 2] = 2  # rows of cells that share one disparity distribution
    matcher_context_blocks: NonNegativeInt = 1  # additional residual blocks at 1/32 size
    peak_sharpness: PositiveFloat = 16.0  # inverse temperature that selects the best bin
    has_temporal_filter: bool = True  # false if the filter's gate is untrained

    # Camera corrections, which `wdci tune` measures. See `CameraCorrections`.
    stripes: tuple[float, float] | None = None
    equaliser: tuple[float, ...] | None = None

    # Exposure.
    min_level: PositiveFloat = 0.002  # a darker frame is metered as if scaled to this mean
    keep_hue: float = 1.0  # 1 limits a pixel's gain by its brightest channel, 0 by its mean
    hold_highlights: bool = True  # compress highlights instead of clipping them
    output_gain: PositiveFloat = 1.0

    # The matching output. See `fusion`.
    trust_ramp: tuple[float, float] = (0.3, 0.7)  # match probabilities for no and for full fusion
    grain: NonNegativeFloat = 0.025  # amplitude limit of the residual noise, where white is 1

    # Calibration of the depth head's confidence: logit * confidence_scale + confidence_bias.
    confidence_scale: PositiveFloat = 1.0
    confidence_bias: float = 0.0

    # The hand-written rules of `rules`, for weights that were not trained on the hazards.
    uses_rules: bool = False
    share_limit: float = 0.045  # the most luma that a pixel may take from the other view
    blend_limit: float | None = 0.5  # the most disparity that it may take from a neighbouring cell
    evidence_ramp: tuple[float, float] | None = (-0.12, -0.02)  # of the block scores' margin
    doubt_ramp: tuple[float, float] = (0.8, 0.5)  # of the match probability, on a pattern
    passes_clean: bool = False  # whether a bright frame with little noise always passes unchanged

    @property
    def disparity_range(self) -> int:
        """The range that the matcher covers at full size, in pixels."""
        return CELL_SIZE * self.disparity_bins
