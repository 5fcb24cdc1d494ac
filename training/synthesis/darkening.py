"""A camera and an illumination, which map daylight views to dark views and their targets."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.images import Image
from wdci_training.synthesis.cameras import (
    PAPER_RANGES,
    PaperCamera,
    to_extended_srgb,
    to_linear,
    to_srgb,
)
from wdci_training.synthesis.light import Lamps, LightField, Opening, Window
from wdci_training.synthesis.sensor import Sensor

_STREET_TINTS = np.array(
    [[1.4, 0.85, 0.3], [1.2, 0.95, 0.6], [1, 1, 1], [0.9, 1, 1.15]], np.float32
)


@dataclass(frozen=True)
class LowLightDegradation:
    camera: PaperCamera | Sensor
    uneven: LightField | None = None  # the target omits this light field
    pools: LightField | None = None  # the target keeps this one, and the tint
    tint: Image | None = None
    lamps: Lamps | None = None
    right_gain: float = 1.0
    opening: Opening | None = None
    past_white: bool = False  # whether the target keeps all that the sensor can see

    def __call__(
        self, clean: Image, window: Window, view: int, rng: Generator
    ) -> tuple[Image, Image]:
        """Maps one view (H, W, 1 or 3) to its dark image and its target, with white at 1."""
        scene = to_linear(clean)
        if view:
            scene *= self.right_gain
        if self.pools is not None:
            scene *= np.minimum(self.pools(window) / 3, 1.5)
        if self.tint is not None and clean.shape[2] == 3:
            scene = cv2.transform(scene, np.diag(self.tint))
        if self.opening is not None:
            scene *= self.opening(window)
        radiance = scene if self.uneven is None else scene * self.uneven(window)
        if not isinstance(self.camera, Sensor):
            return self.camera(radiance, rng), to_srgb(scene)
        if self.lamps is not None:
            gain, lamps = self.camera.saturation, self.lamps(window, view)[..., -clean.shape[2] :]
            radiance, scene = radiance + gain * lamps, scene + gain * np.minimum(lamps, 1)
        target = (
            to_extended_srgb(np.minimum(scene, max(self.camera.saturation, 1)))
            if self.past_white
            else to_srgb(scene if self.lamps is None else _keep_hue(scene))
        )
        return self.camera.for_view(view)(radiance, rng), target

    def degrade_pair(self, left: Image, right: Image, rng: Generator) -> tuple[Image, Image]:
        """Darkens two whole 8-bit views, grey or RGB, each with its own noise."""
        window = Window.from_size(*left.shape[:2])
        views = (
            self(np.atleast_3d(clean), window, view, rng)[0]
            for view, clean in enumerate((left, right))
        )
        dark_left, dark_right = (
            np.rint(view * 255).astype(np.uint8).reshape(left.shape) for view in views
        )
        return dark_left, dark_right


def _keep_hue(linear: Image) -> Image:
    peak = np.maximum.reduce([linear[..., channel] for channel in range(linear.shape[2])])
    return np.asarray(linear / np.maximum(peak, 1)[..., None])


def draw_light_field(rng: Generator, share: float) -> LightField | None:
    return LightField.draw(rng, rng.uniform(0.7, 3)) if rng.random() < share else None


def draw_paper_degradation(
    rng: Generator, name: str, uneven_share: float = 0.0
) -> LowLightDegradation:
    """Scenes whose name gives no source of the paper's take Holopix's or Flickr's ranges."""
    sources = [source for source in PAPER_RANGES if source in name.lower()] or ["holopix", "flickr"]
    return LowLightDegradation(
        PaperCamera.draw(rng, str(rng.choice(sources))), draw_light_field(rng, uneven_share)
    )


def vary_degradation(night: LowLightDegradation, rng: Generator) -> LowLightDegradation:
    """The paper's recipe leaves its demosaicing open, and with it how strong the noise looks."""
    assert isinstance(night.camera, PaperCamera)
    scale = 2 ** rng.uniform(-1, 0.7)
    camera = replace(
        night.camera,
        signal_noise=scale * night.camera.signal_noise,
        constant_noise=scale * night.camera.constant_noise,
        sharpness=rng.uniform(0, 1.5),
    )
    return replace(night, camera=camera)


def draw_sensor_degradation(
    rng: Generator, aspect: float, uneven_share: float
) -> LowLightDegradation:
    darkening = LowLightDegradation(Sensor.draw(rng), draw_light_field(rng, uneven_share))
    if rng.random() < 0.06:
        darkening = replace(darkening, right_gain=2 ** rng.uniform(-1, 0.5))
    return replace(darkening, lamps=Lamps.draw(rng, aspect)) if rng.random() < 0.1 else darkening


def draw_street_degradation(rng: Generator, aspect: float) -> LowLightDegradation:
    """Coloured patches of lamp light between deep shadows."""
    return LowLightDegradation(
        Sensor.draw(rng, stops=rng.uniform(1.5, 4)),
        pools=LightField.draw(rng, rng.uniform(5, 10), knots=(4, 9)),
        tint=_STREET_TINTS[rng.integers(len(_STREET_TINTS))],
        lamps=Lamps.draw(rng, aspect),
    )


def draw_robot_degradation(
    camera: Sensor, rng: Generator, aspect: float, uneven_share: float, is_photograph: bool
) -> LowLightDegradation:
    """Adds lamps and bright openings to photographs. Rendered scenes already have them."""
    if not is_photograph:
        return LowLightDegradation(camera, past_white=True)
    night, extra = (
        LowLightDegradation(camera, draw_light_field(rng, uneven_share), past_white=True),
        rng.random(),
    )
    if extra < 0.12:
        return replace(night, lamps=Lamps.draw(rng, aspect, largest=0.3, max_count=8))
    if extra < 0.22:
        edge = rng.uniform(0.08, 0.4) * rng.choice([1, 1, -1])
        return replace(night, opening=Opening(edge, camera.saturation ** rng.uniform(0.6, 1.05)))
    return night


def draw_daylight_degradation(rng: Generator) -> LowLightDegradation:
    """A well-exposed camera with little noise."""
    return LowLightDegradation(Sensor.draw_robot(rng).in_daylight())
