"""Illumination fields and lamps as functions of position, so that a crop can be lit alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image

_LAMP_COLOURS = np.array(  # sodium, tungsten, white, cold, and red, green and blue signals
    [
        [1, 0.45, 0.06],
        [1, 0.7, 0.35],
        [1, 1, 1],
        [0.75, 0.9, 1],
        [1, 0.04, 0.03],
        [0.05, 1, 0.45],
        [0.1, 0.25, 1],
    ],
    np.float32,
)


class Window(NamedTuple):
    """Where an image's rows and columns lie in its frame, each in 0..1."""

    rows: Image
    columns: Image

    @classmethod
    def from_size(cls, height: int, width: int) -> "Window":
        return cls(*((np.arange(side, dtype=np.float32) + 0.5) / side for side in (height, width)))


@dataclass(frozen=True)
class LightField:
    """A smooth random factor on the light."""

    stops: Image

    @classmethod
    def draw(cls, rng: Generator, depth: float, knots: tuple[int, int] = (2, 5)) -> "LightField":
        """`depth` is the distance in stops from the darkest knot to the brightest."""
        values = rng.random(rng.integers(*knots, size=2, endpoint=True).tolist())
        stops = depth * (values - values.mean()) / np.ptp(values)
        return cls(stops.astype(np.float32))

    def __call__(self, window: Window) -> Image:
        down, horizontal_term = (
            _compute_weights(*axis) for axis in zip(window, self.stops.shape, strict=True)
        )
        return np.asarray(np.exp2(down @ self.stops @ horizontal_term.T)[..., None])


@dataclass(frozen=True)
class Opening:
    """Daylight across the top or bottom of the frame, as at a tunnel's mouth."""

    edge: float  # negative for the bottom
    factor: float

    def __call__(self, window: Window) -> Image:
        is_lit = window.rows < self.edge if self.edge > 0 else window.rows > 1 + self.edge
        return np.where(is_lit, self.factor, 1).astype(np.float32)[:, None, None]


def _compute_weights(positions: Image, knots: int) -> Image:
    distance = positions[:, None] * (knots - 1) - np.arange(knots, dtype=np.float32)
    weights = np.exp(-2 * distance**2)
    return np.asarray(weights / weights.sum(1, keepdims=True))


@dataclass(frozen=True)
class Lamps:
    """Light sources with glare, in units of the camera's white level."""

    centres: Image  # (lamps, row and column)
    radii: Image
    disparities: Image
    colours: Image
    glare: Image

    @classmethod
    def draw(
        cls, rng: Generator, aspect: float, largest: float = 0.035, max_count: int = 24
    ) -> "Lamps":
        count = int(rng.integers(max_count // 8, max_count + 1))
        radius = np.exp(rng.uniform(np.log(0.004), np.log(largest), (count, 1)))
        colours = _LAMP_COLOURS[rng.integers(len(_LAMP_COLOURS), size=count)]
        fields = (
            rng.random((count, 2)),
            radius * rng.uniform(0.7, 1.4, (count, 2)) / [1, aspect],
            rng.uniform(0, 0.04, count),
            colours * np.exp(rng.uniform(np.log(0.3), np.log(8), (count, 1))),
            rng.uniform(0.003, 0.03, count),
        )
        return cls(*(field.astype(np.float32) for field in fields))

    def __call__(self, window: Window, view: int) -> Image:
        columns = self.centres[:, 1] - view * self.disparities
        down = ((window.rows[:, None] - self.centres[:, 0]) / self.radii[:, 0]) ** 2
        horizontal_term = ((window.columns[:, None] - columns) / self.radii[:, 1]) ** 2
        down = np.hstack([_compute_gaussian(down**1.5), self.glare * _compute_gaussian(down / 6)])
        horizontal_term = np.hstack(
            [_compute_gaussian(horizontal_term**1.5), _compute_gaussian(horizontal_term / 6)]
        )
        coloured = horizontal_term.T[..., None] * np.vstack([self.colours] * 2)[:, None]
        return np.asarray(down @ coloured.reshape(len(coloured), -1)).reshape(len(down), -1, 3)


def _compute_gaussian(exponent: Image) -> Image:
    return np.asarray(np.exp(-np.minimum(exponent, 20)))  # bounded, since denormals are slow
