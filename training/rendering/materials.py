"""Surfaces: patterns from a seed, and parts of photographs."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image
from wdci_training.rendering.world import Material
from wdci_training.synthesis.cameras import log_uniform, to_linear

SIDE = 256  # of every texture
Photographs = Sequence[Callable[[], Image]]  # each gives 8-bit RGB when it is needed
_ROWS, _COLUMNS = np.mgrid[:SIDE, :SIDE]


def generate_clouds(rng: Generator, roughness: float = 1.0) -> Image:
    """Tileable noise with unit variance. Photographs have a `roughness` near 1."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)) + 2 / SIDE
    spectrum = np.fft.rfft2(rng.standard_normal((SIDE, SIDE))) * frequency ** (roughness - 2)
    noise = np.fft.irfft2(spectrum)
    return np.asarray((noise - noise.mean()) / noise.std(), np.float32)


class Palette:
    """Draws materials."""

    def __init__(self, rng: Generator, photographs: Photographs = ()) -> None:
        self.rng, self._photographs = rng, photographs

    def draw_colour(self, darkest: float = 0.08) -> Image:
        vividness = self.rng.choice([0.06, 0.25, 0.8], p=[0.5, 0.38, 0.12])
        warmth, green = self.rng.normal([0.4, 0], [1, 0.35])  # green and magenta surfaces are rare
        tint = np.exp(vividness * np.array([warmth, green, -warmth]))
        return np.asarray(log_uniform(self.rng, darkest, 0.8) * tint / tint.max(), np.float32)

    def draw_plain(self, colour: Image | None = None) -> Material:
        stain_contrast = 0.0 if self.rng.random() < 0.5 else log_uniform(self.rng, 0.003, 0.03)
        return self._create_material(np.ones((SIDE, SIDE)), 1.0, stain_contrast, colour)

    def draw_dark_cloth(self) -> Material:
        return self.draw_plain(self.draw_colour() * self.rng.uniform(0.04, 0.15))._replace(
            gloss=0.0
        )

    def draw_emissive(self, colour: Image, glow: float) -> Material:
        return Material(np.broadcast_to(colour, (SIDE, SIDE, 3)), 1.0, glow=glow)

    def draw_rough(self) -> Material:
        noise = generate_clouds(self.rng, self.rng.uniform(0.5, 1.3))
        if self.rng.random() < 0.3:  # patches, as of stone or leaves
            noise = np.tanh(4 * noise) + 0.4 * generate_clouds(self.rng)
        pattern = np.exp(log_uniform(self.rng, 0.1, 0.7) * noise)
        return self._create_material(pattern, log_uniform(self.rng, 0.8, 4), 0.15)

    def draw_tiles(self, size: float | None = None, is_brick_pattern: bool = False) -> Material:
        """`size` is a tile's width in metres."""
        rng, period = self.rng, int(self.rng.choice([16, 32]))
        row_period = period // 2 if is_brick_pattern else period
        rows, columns = (
            _ROWS,
            (_COLUMNS + is_brick_pattern * (_ROWS // row_period % 2) * period // 2) % SIDE,
        )
        joint = int(rng.integers(1, 2 + period // 8))
        is_joint = (rows % row_period < joint) | (columns % period < joint)
        variation = rng.uniform(0.03, 0.25) if is_brick_pattern else rng.choice([0, 0, 0.02, 0.08])
        shades = np.exp(rng.normal(0, variation, (SIDE, SIDE)))[
            rows // row_period, columns // period
        ]
        pattern = np.where(is_joint, rng.choice([0.15, 0.3, 0.5, 1.8]), shades)
        size = size or log_uniform(rng, 0.06, 0.5)
        return self._create_material(pattern, size * SIDE / period, log_uniform(rng, 0.01, 0.15))

    def draw_bricks(self, size: float | None = None) -> Material:
        return self.draw_tiles(size or self.rng.uniform(0.15, 0.3), is_brick_pattern=True)

    def draw_slats(self, size: float | None = None) -> Material:
        """Corrugated metal, blinds or planks."""
        wave = np.tanh(self.rng.uniform(1, 5) * np.sin(2 * np.pi * _COLUMNS / 16))
        size = size or log_uniform(self.rng, 0.05, 0.3)
        pattern = np.exp(self.rng.uniform(0.1, 0.7) * wave)
        return self._create_material(pattern, size * SIDE / 16, log_uniform(self.rng, 0.01, 0.2))

    def draw_lettering(self) -> Material:
        """Packaging, posters and signs."""
        rng, page = self.rng, np.full((SIDE, SIDE, 3), 255 * self.draw_colour(0.3), np.uint8)
        for _ in range(rng.integers(15, 50)):
            text_colour, corner = (
                (255 * self.draw_colour(0.02)).tolist(),
                rng.integers(-20, SIDE, 2),
            )
            if rng.random() < 0.4:
                opposite_corner = corner + rng.integers(4, 70, 2)
                cv2.rectangle(
                    page, corner.tolist(), opposite_corner.tolist(), text_colour, cv2.FILLED
                )
            else:
                for index in range(rng.integers(2, 7)):  # a word of made-up letters
                    strokes = (
                        corner + np.array([14 * index, 0]) + 5 * rng.integers(0, [3, 4], (4, 2))
                    )
                    cv2.polylines(
                        page, [strokes.astype(np.int32)], False, text_colour, 2, cv2.LINE_AA
                    )
        return Material(page.astype(np.float32) / 255, log_uniform(rng, 0.6, 2.5), 0.08)

    def draw_photograph(self) -> Material:
        if not self._photographs:
            return self.draw_lettering() if self.rng.random() < 0.4 else self.draw_rough()
        image = self._photographs[int(self.rng.integers(len(self._photographs)))]()
        side = int(min(self.rng.uniform(1, 1.6) * SIDE, *image.shape[:2]))
        top, start = (self.rng.integers(length - side + 1) for length in image.shape[:2])
        part = to_linear(np.ascontiguousarray(image[top : top + side, start : start + side]))
        texture = cv2.resize(part, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        return Material(texture, log_uniform(self.rng, 0.8, 3.5), 0.08)

    def draw_any(self) -> Material:
        kinds: list[Callable[[], Material]] = [
            *(self.draw_photograph, self.draw_rough, self.draw_plain, self.draw_lettering),
            *(self.draw_tiles, self.draw_bricks, self.draw_slats),
        ]
        return kinds[self.rng.choice(7, p=[0.33, 0.25, 0.17, 0.1, 0.06, 0.05, 0.04])]()

    def _create_material(
        self, pattern: Image, metres: float, stain_contrast: float, colour: Image | None = None
    ) -> Material:
        texture = np.minimum(
            pattern[..., None] * (self.draw_colour() if colour is None else colour), 1
        )
        gloss = self.rng.uniform(0, 0.25) if self.rng.random() < 0.3 else 0.0
        return Material(texture.astype(np.float32), metres, stain_contrast, gloss)
