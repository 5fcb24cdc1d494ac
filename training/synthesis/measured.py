"""A user's own camera, as `wdci tune` measures it and a recipe stores it."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, PositiveFloat

from wdci_ros.files.schemas import StrictModel
from wdci_ros.nets.live.corrections import FREQUENCIES
from wdci_training.synthesis.cameras import Mosaic
from wdci_training.synthesis.filtering import EdgePreservingFilter, Filtering
from wdci_training.synthesis.sensor import FixedPattern, Sensor

Gains = Annotated[
    tuple[NonNegativeFloat, ...], Field(min_length=len(FREQUENCIES), max_length=len(FREQUENCIES))
]
# In stops. Other nights are darker or lighter than the measured one, and have another gain.
LIGHT_SPREAD, GAIN_SPREAD, DEFECT_SPREAD = 0.8, 0.3, 0.3
EDGE_SPARING_SHARE = 0.8  # noise does not reveal whether a denoiser preserves edges, and most do
MIN_PATTERN_NOISE = 0.2  # of the read noise; a moving camera's footage cannot tell the two apart


class MeasuredCamera(StrictModel):
    """Noise figures are in electrons."""

    channels: Literal[1, 3] = 3
    bits: Literal[8, 16] = 8
    stops: float = 5.0  # by which the frames are darker than daylight
    electrons_at_white: PositiveFloat = 6000.0
    read_noise: NonNegativeFloat = 3.0
    row_noise: NonNegativeFloat = 0.0
    column_noise: NonNegativeFloat = 0.0
    fixed_column_noise: NonNegativeFloat = 0.0
    black_level: Annotated[float, Field(ge=0, lt=1)] = 0.0
    gamma: PositiveFloat | None = None  # None is the sRGB curve
    luma_gains: Gains = Filtering().luma
    chroma_gains: Gains = Filtering().chroma

    def create_sensor(self, serial: int = 0, edge_threshold: float | None = None) -> Sensor:
        """With a threshold, its denoiser spares edges, as `EdgePreservingFilter` explains."""
        linear = Filtering(self.luma_gains, self.chroma_gains)
        filtering = EdgePreservingFilter(linear, edge_threshold) if edge_threshold else linear
        min_pattern = MIN_PATTERN_NOISE * self.read_noise
        return Sensor(
            self.stops,
            self.electrons_at_white,
            self.read_noise,
            self.row_noise,
            self.column_noise,
            converter_bits=16,
            gamma=self.gamma,
            output_bits=self.bits,
            pedestal=self.black_level,
            pattern=FixedPattern(serial, min_pattern, self.fixed_column_noise, 0.0, 0.0),
            filtering=None if linear == Filtering() else filtering,
        )

    def draw(self, rng: Generator) -> Sensor:
        """Samples a sensor with another exposure and gain, within the measurement error."""
        gain, columns, rows = (2 ** rng.normal(0, [GAIN_SPREAD, *[DEFECT_SPREAD] * 2])).tolist()
        power = rng.uniform(0.8, 1.15)
        changes = {
            "stops": max(self.stops + rng.normal(0, LIGHT_SPREAD), min(self.stops, 0)),
            "electrons_at_white": self.electrons_at_white * gain,
            "row_noise": self.row_noise * rows,
            "column_noise": self.column_noise * columns,
            "fixed_column_noise": self.fixed_column_noise * columns,
            "luma_gains": tuple(np.power(self.luma_gains, power).tolist()),
            "chroma_gains": tuple(np.power(self.chroma_gains, power).tolist()),
        }
        serial = int(rng.integers(2**31))
        threshold = rng.uniform(2.5, 6) if rng.random() < EDGE_SPARING_SHARE else None
        sensor = self.model_copy(update=changes).create_sensor(serial, threshold)
        return replace(sensor, mosaic=Mosaic.draw(rng))

    @property
    def has_typical_levels(self) -> bool:
        """Whether its level, tone curve and black level are within the training distribution."""
        is_known = self.gamma in (None, 1) or 1.9 < (self.gamma or 0) < 2.4
        return is_known and self.black_level < 0.07 and self.stops > 2.5

    @property
    def description(self) -> str:
        curve = {None: "sRGB", 1.0: "linear"}.get(self.gamma) or f"gamma {self.gamma:g}"
        gains = " ".join(f"{gain:.1f}" for gain in self.luma_gains)
        lines = {
            "tone curve": curve,
            "black level": f"{self.black_level * (2**self.bits - 1):.1f}",
            "light": f"{self.stops:.1f} stops under daylight's level",
            "electrons at white": f"{self.electrons_at_white:.0f}",
            "read noise": f"{self.read_noise:.1f} electrons",
            "row noise": f"{self.row_noise:.1f}",
            "column noise": f"{self.column_noise:.1f}, and {self.fixed_column_noise:.1f} fixed",
            "own filtering": f"gains of {gains}, from coarse to fine",
        }
        return "\n".join(f"  {name:20}{value}" for name, value in lines.items())
