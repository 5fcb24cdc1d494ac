"""Puts scenes, motion and cameras together into wdci-live's training batches."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wdci_ros.errors import WdciError
from wdci_ros.nets.live.exposure_estimator import sample_patches
from wdci_ros.nets.pixels import to_luma
from wdci_training.data.clips import TrainingFrame
from wdci_training.recipe import Recipe
from wdci_training.synthesis.cameras import to_photograph
from wdci_training.synthesis.device import hazards, motion, surfaces
from wdci_training.synthesis.device.cameras import draw_sensor
from wdci_training.synthesis.device.compositing import (
    UNKNOWN_DISPARITY,
    Canvas,
    PixelCoordinates,
    composite_layer,
    composite_layer_sparsely,
)
from wdci_training.synthesis.device.filtering import FilterKernels
from wdci_training.synthesis.device.optics import Optics, apply_optics, draw_optics
from wdci_training.synthesis.device.sampler import Sampler, gather_samples, index_fields, select
from wdci_training.synthesis.device.scene_pool import Crop, ScenePool, sample_crop
from wdci_training.synthesis.device.sensor import (
    CameraKinds,
    Sensor,
    encode_srgb,
    expose_sensor,
    process_image,
)
from wdci_training.synthesis.device.textures import Textures

Batch = dict[str, Tensor]
_STATE_DECAY = 0.9  # of a stream at 30 Hz
_MAX_TEXTURE_COUNT = 400
_MEAN_LIGHT = 0.2  # of a well-exposed frame
_RENDERED_SHARE_OF_METERING = 0.25


class BatchGenerator:
    """Each call draws a batch from torch's global generator.

    `dark` and `target` are (views, frames, 3, H, W), with the frames in `Timeline`'s order. The
    labels describe the last frame of each sample. The keys that begin with `meter_` hold further
    frames for the exposure estimator alone, which must see whole scenes to learn their brightness.
    """

    def __init__(
        self,
        recipe: Recipe,
        sample_count: int,
        frames: Sequence[TrainingFrame],
        rendered: Sequence[TrainingFrame],
        device: torch.device,
    ) -> None:
        self._recipe, self._shares, self._device = recipe, recipe.augmentation, device
        self._random = Sampler((sample_count,), device)
        self._camera_weights = recipe.cameras.model_dump()
        if not any(frame.has_dark for frame in frames):
            self._camera_weights["real"] = 0.0
        if not any(self._camera_weights.values()):
            raise WdciError("the recipe trains on real dark pairs only, and the data has none")
        self._filter_kernels = FilterKernels.create(recipe.measured, device)
        self._pool = ScenePool.create([*frames, *rendered], device)
        textures = frames[:: -(-len(frames) // _MAX_TEXTURE_COUNT) or 1]
        self._textures = Textures.create(
            [to_photograph(frame.load(labelled=True).bright[0]) for frame in textures], device
        )

        def accumulate_weights(rendered_share: float, needs_dark: bool = False) -> Tensor:
            weights = [
                *((1 - rendered_share) / len(frames) * (f.has_dark >= needs_dark) for f in frames),
                *(rendered_share / len(rendered) for _ in rendered),
            ]
            cumulative = np.cumsum(np.add(weights, 1e-12))
            return torch.tensor(cumulative / cumulative[-1], dtype=torch.float32, device=device)

        self._scene_distribution = accumulate_weights(recipe.rendered.share)
        self._meter_distribution = accumulate_weights(_RENDERED_SHARE_OF_METERING)
        self._real_distribution = accumulate_weights(0, needs_dark=True)
        clip_count = max(round(sample_count * (1 - self._shares.no_past)), 1)
        self._timeline = motion.Timeline(sample_count, clip_count, recipe.frames - 1, device)
        self._composite_layer = (
            composite_layer_sparsely if device.type == "cpu" else composite_layer
        )
        self._sample_crop = sample_crop
        self._animate_still = motion.animate_still
        self._capture = _capture_each_frame if device.type == "cpu" else _capture

    def compile(self) -> None:
        """These are long chains of pointwise operations, which Triton fuses into a few kernels."""
        for name in ("_composite_layer", "_sample_crop", "_animate_still", "_capture"):
            setattr(self, name, torch.compile(getattr(self, name), dynamic=False))

    @torch.no_grad()
    def __call__(self) -> Batch:
        return self._generate_clips() | self._generate_meter_frames()

    def _generate_clips(self) -> Batch:
        random, shares, timeline = self._random, self._shares, self._timeline
        size = self._recipe.crop
        kinds, scene = self._draw_sources(random, self._scene_distribution)
        is_faulty = random.bernoulli(shares.mismatch) & ~kinds.real
        is_swapped, is_unrelated, is_covered = (
            mask & is_faulty for mask in random.categorical(0.35, 0.4, 0.25)
        )
        pixels = _draw_pixel_coordinates(random, size, is_unrelated, kinds.real)
        crop = self._pool.draw_crop(random, scene, pixels, shares, kinds.real)
        still, max_disparity = self._draw_still(crop, scene, pixels, kinds)

        camera_motion = motion.draw_camera_motion(random, timeline)
        canvas = still
        if timeline.past_count:
            past_samples = timeline.samples[: timeline.past_count]
            canvas = self._animate_still(still, camera_motion, past_samples)
        moving_pixels = pixels._replace(y=pixels.y[:, timeline.samples])
        scene_arguments = max_disparity, still.light[0], self._textures
        if shares.hazards:
            has_hazards = random.bernoulli(shares.hazards) & ~kinds.real
            layers = hazards.draw_hazard_layers(has_hazards, *scene_arguments)
            movers = shares.movers
            events = motion.Events(0.55 * movers, 0.15 * movers, 0.3 * movers, 1 - movers)
            layers = motion.animate_layers(layers, camera_motion, timeline, events)
            canvas = self._composite_layers(canvas, moving_pixels, layers)
        if shares.movers and timeline.past_count:
            probability = shares.movers * (timeline.is_clip & ~kinds.real)
            layers = hazards.draw_appearing_layers(probability, *scene_arguments)
            layers = motion.animate_layers(layers, camera_motion, timeline, motion.Events(5, 1))
            canvas = self._composite_layers(canvas, moving_pixels, layers)

        light = torch.where(is_swapped[timeline.samples], canvas.light.flip(0), canvas.light)
        optics = draw_optics(random, kinds, shares, size, is_covered)
        sensor = draw_sensor(random, kinds, self._recipe, size)
        dark, target = self._capture(
            light,
            gather_samples(optics, timeline.samples),
            gather_samples(sensor, timeline.samples),
            motion.draw_light_changes(random, timeline, shares),
            _draw_noise(light),
            self._filter_kernels,
        )
        last = slice(timeline.past_count, None)
        self._insert_real_views(dark[:, last], target[:, last], crop, kinds)

        # Some clips start late, so that short histories occur too.
        start = random.uniform(-2.0 * self._recipe.frames, 0) * ~kinds.real
        has_one_view = kinds.real & ~self._pool.is_stereo[scene]
        return {
            "dark": dark,
            "target": target,
            "state_decay": _STATE_DECAY * (timeline.times > start[timeline.samples]).view(-1, 1),
            "disparity": canvas.disparity[:, last],
            "miss_weight": canvas.miss_weight[:, last],
            "is_matchable": ~is_faulty,
            "cross_view": ~(random.bernoulli(shares.single_view) | has_one_view),
            **_get_exposure_labels(sensor, kinds),
        }

    def _draw_still(
        self, crop: Crop, scene: Tensor, pixels: PixelCoordinates, kinds: CameraKinds
    ) -> tuple[Canvas, Tensor]:
        """A crop of a scene from the pool, or a generated scene, and its largest disparity."""
        random = self._random
        light, disparity = self._sample_crop(self._pool, crop)
        max_disparity = self._pool.max_disparity[scene] / crop.step + crop.disparity_offset
        miss_weight = torch.full_like(disparity, surfaces.DEFAULT_MISS_WEIGHT)
        canvas = Canvas(light, disparity, miss_weight, torch.zeros_like(disparity))
        if not self._shares.layers:
            return canvas, max_disparity
        is_generated = random.bernoulli(self._shares.layers) & ~kinds.real
        max_disparity = select(max_disparity, (is_generated, random.log_uniform(12, 170)))
        canvas = canvas._replace(disparity=select(disparity, (is_generated, UNKNOWN_DISPARITY)))
        layers = surfaces.draw_scene_layers(
            is_generated, max_disparity, self._recipe.crop, self._textures
        )
        canvas = self._composite_layers(canvas, pixels, layers)
        mean = canvas.light.clamp(max=1).mean((0, 2, 3, 4)).view(-1, 1, 1, 1)
        exposure = select(1.0, (is_generated, (_MEAN_LIGHT / mean.clamp(min=0.05)) ** 0.6))
        return canvas._replace(light=canvas.light * exposure), max_disparity

    def _composite_layers(
        self, canvas: Canvas, pixels: PixelCoordinates, layers: surfaces.Layers
    ) -> Canvas:
        for index in range(len(layers.geometry.disparity)):
            geometry, outline = (
                index_fields(layers.geometry, index),
                index_fields(layers.outline, index),
            )
            paint = index_fields(layers.paint, index)
            canvas = self._composite_layer(canvas, pixels, geometry, outline, paint, self._textures)
        return canvas

    def _generate_meter_frames(self) -> Batch:
        random = Sampler((self._recipe.meter_batch or self._random.shape[0],), self._device)
        kinds, scene = self._draw_sources(random, self._meter_distribution)
        crop = self._pool.draw_tiles(random, scene)
        light = self._pool.light.sample(crop.image, crop.x, crop.y, is_nearest=True)
        size = light.shape[-2], light.shape[-1]
        optics = draw_optics(random, kinds, self._shares, size, random.bernoulli(0))
        optics = Optics(*(field[:1] if field.ndim == 5 else field for field in optics))
        optics = optics._replace(defocus=0 * optics.defocus, dust=optics.dust - 9)
        sensor = draw_sensor(random, kinds, self._recipe, size)
        sensor = sensor._replace(fixed_pattern=sensor.fixed_pattern[:1])
        dark, target = self._capture(
            light, optics, sensor, random.constant(1), _draw_noise(light), self._filter_kernels
        )
        self._insert_real_views(dark, target, crop, kinds)
        frames = {"dark": sample_patches(dark[0]), "target": sample_patches(target[0])}
        frames = {name: patches[: len(scene)] for name, patches in frames.items()}
        labels = frames | _get_exposure_labels(sensor, kinds)
        return {f"meter_{name}": value for name, value in labels.items()}

    def _draw_sources(self, random: Sampler, distribution: Tensor) -> tuple[CameraKinds, Tensor]:
        """Each sample's kind of camera, and its scene in the pool."""
        weights = (self._camera_weights[name] for name in CameraKinds._fields)
        kinds = CameraKinds(*random.categorical(*weights))
        real_scene = random.index(self._real_distribution)
        return kinds, torch.where(kinds.real, real_scene, random.index(distribution))

    def _insert_real_views(
        self, dark: Tensor, target: Tensor, crop: Crop, kinds: CameraKinds
    ) -> None:
        if self._pool.dark is not None:
            views = self._pool.dark.sample(crop.image, crop.x, crop.y)
            light = self._pool.light.sample(crop.image, crop.x, crop.y)
            dark.copy_(torch.where(kinds.real, views, dark))
            target.copy_(torch.where(kinds.real, encode_srgb(light), target))


def _draw_pixel_coordinates(
    random: Sampler, size: tuple[int, int], is_unrelated: Tensor, is_exact: Tensor
) -> PixelCoordinates:
    x = torch.arange(float(size[1]), device=random.device)
    y = torch.arange(float(size[0]), device=random.device)[:, None]
    is_right = torch.arange(2, device=random.device).view(2, 1, 1, 1, 1)
    is_small, is_large, _ = (mask & ~is_exact for mask in random.categorical(0.5, 0.09, 0.41))
    offset = select(
        0.0,
        (is_small, random.normal(0.25)),
        (is_large, random.uniform(-4, 4)),
        (is_unrelated, random.log_uniform(5, 150) * random.normal(1).sign()),
    )
    roll = random.normal(0.3 / size[1]) * (is_small + 3 * is_large)
    return PixelCoordinates(x, y + is_right * (offset + roll * (x - size[1] / 2)), 0.5 - is_right)


def _draw_noise(light: Tensor) -> Tensor:
    *leading, height, width = light.shape
    return torch.randn(*leading, height + 1, width + 1, device=light.device)


def _capture(
    light: Tensor,
    optics: Optics,
    sensor: Sensor,
    light_change: Tensor,
    noise: Tensor,
    kernels: FilterKernels | None,
) -> tuple[Tensor, Tensor]:
    """The camera's images, and the targets, which keep all that the sensor can record."""
    light, radiance = apply_optics(light, optics, sensor.is_mono)
    dark = process_image(expose_sensor(radiance * light_change, sensor, noise), sensor, kernels)
    target = encode_srgb(torch.minimum(light, sensor.saturation.clamp(min=1)))
    return dark, torch.where(sensor.is_greyed, to_luma(target), target)


def _capture_each_frame(
    light: Tensor,
    optics: Optics,
    sensor: Sensor,
    light_change: Tensor,
    noise: Tensor,
    kernels: FilterKernels | None,
) -> tuple[Tensor, Tensor]:
    """The same for a CPU, whose cache holds one frame, and which can skip the unused effects."""
    frames = []
    for index in range(light.shape[1]):
        frame = torch.tensor([index])
        frame_optics, frame_sensor = gather_samples(optics, frame), gather_samples(sensor, frame)
        frames.append(
            _capture(
                light[:, frame],
                frame_optics,
                frame_sensor,
                light_change[frame],
                noise[:, frame],
                kernels,
            )
        )
    dark, target = zip(*frames, strict=True)
    return torch.cat(dark, dim=1), torch.cat(target, dim=1)


def _get_exposure_labels(sensor: Sensor, kinds: CameraKinds) -> Batch:
    black_level = sensor.pedestal * sensor.output_scale
    return {"black_level": black_level.view(-1, 1), "strength": (~kinds.daylight).view(-1, 1)}
