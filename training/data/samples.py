"""Samples for the papers' networks. Each depends only on the seed and its index."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from wdci_ros.camera.images import Image, to_rgb
from wdci_ros.errors import WdciError
from wdci_training.data.clips import Clip
from wdci_training.data.crops import CropViews, crop_views, resample_frame
from wdci_training.recipe import Recipe
from wdci_training.synthesis import darkening
from wdci_training.synthesis.light import Window
from wdci_training.synthesis.recolouring import Recolouring
from wdci_training.synthesis.sensor import Sensor

Sample = dict[str, Image]
_LINEAR_LIGHT_CAMERAS = ("robot", "measured", "daylight")  # their light can exceed white


class Samples(Dataset[Sample]):
    """`dark` and `target` are (left and right, H, W, 3)."""

    def __init__(
        self, clips: Sequence[Clip], recipe: Recipe, rendered: Sequence[Clip] = ()
    ) -> None:
        self.recipe, self.shares, self.rendered = recipe, recipe.augmentation, rendered
        self.real = [clip for clip in clips if clip[0].has_dark]
        self.stereo = [clip for clip in clips if clip[0].is_stereo] or clips
        self._has_pairs = any(clip[0].is_stereo or clip[0].has_dark for clip in clips)
        weights = recipe.cameras.model_dump() | ({} if self.real else {"real": 0.0})
        if not any(weights.values()):
            raise WdciError("the recipe trains on real dark pairs only, and the data has none")
        self.cameras = list(weights)
        self.probabilities = np.array(list(weights.values())) / sum(weights.values())

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.recipe.seed, index])
        camera = str(rng.choice(self.cameras, p=self.probabilities))
        name, frame, crop, window = self._draw_crop(camera, rng)
        recolour = self._draw_recolouring(camera, rng)
        degradation = self._draw_degradation(camera, name, frame.bright, rng)

        def capture_view(view: int) -> tuple[Image, Image]:
            bright = recolour(crop.bright[view])
            if degradation is not None:
                return degradation(bright, window, view, rng)
            dark = bright if crop.dark is None else recolour(crop.dark[view])
            return dark.astype(np.float32) / 255, bright.astype(np.float32) / 255

        views = np.array([[to_rgb(image.squeeze()) for image in capture_view(v)] for v in (0, 1)])
        return {"dark": views[:, 0], "target": views[:, 1]}

    def _draw_crop(self, camera: str, rng: Generator) -> tuple[str, CropViews, CropViews, Window]:
        """Returns the scene's name, its views, their crop, and the crop's window."""
        clips = self.real if camera == "real" else self.stereo
        can_render = self.rendered and (camera in _LINEAR_LIGHT_CAMERAS or not self._has_pairs)
        if can_render and (not clips or rng.random() < self.recipe.rendered.share):
            clips = self.rendered
        clip = clips[int(rng.integers(len(clips)))]
        views = clip[int(rng.integers(len(clip)))].load(labelled=False)
        views = views if camera == "real" else views._replace(dark=None)
        views = resample_frame(views, self.recipe.crop, self.shares, rng)
        return clip[0].name, views, *crop_views(views, self.recipe.crop, self.shares, rng)

    def _draw_degradation(
        self, camera: str, name: str, views: Image, rng: Generator
    ) -> darkening.LowLightDegradation | None:
        aspect, is_photograph = views.shape[2] / views.shape[1], views.dtype == np.dtype(np.uint8)
        if camera in ("robot", "measured"):
            measured = self.recipe.measured if camera == "measured" else None
            sensor = measured.draw(rng) if measured else Sensor.draw_robot(rng)
            return darkening.draw_robot_degradation(
                sensor, rng, aspect, self.shares.uneven_sensor, is_photograph
            )
        if camera == "daylight" and not is_photograph:
            return darkening.draw_daylight_degradation(rng)
        if camera == "paper":
            degradation = darkening.draw_paper_degradation(rng, name, self.shares.uneven_paper)
            is_varied = self.shares.varied_paper and rng.random() < self.shares.varied_paper
            return darkening.vary_degradation(degradation, rng) if is_varied else degradation
        if camera == "sensor":
            return darkening.draw_sensor_degradation(rng, aspect, self.shares.uneven_sensor)
        return darkening.draw_street_degradation(rng, aspect) if camera == "street" else None

    def _draw_recolouring(self, camera: str, rng: Generator) -> Recolouring:
        """Real dark images keep their tones."""
        change, is_simulated = Recolouring(), camera != "real"
        if is_simulated and rng.random() < self.shares.recolour:
            change = change.with_shuffled_channels(rng)
        if is_simulated and self.shares.harsh and rng.random() < self.shares.harsh:
            change = change.with_higher_contrast(rng)
        if is_simulated and rng.random() < self.shares.blank:  # both lenses blinded or covered
            change = change.blank(255 * (camera == "daylight"))
        return change._replace(is_mono=rng.random() < self.shares.mono)
