"""The frames that precede a still: the camera moves, and obstacles move, appear and vanish."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from wdci_training.recipe import Augmentation
from wdci_training.synthesis.device.compositing import Canvas
from wdci_training.synthesis.device.sampler import Sampler, gather_samples, select
from wdci_training.synthesis.device.surfaces import Layers


class Events(NamedTuple):
    """The relative frequency of what a layer does during a clip."""

    appear: float
    vanish: float
    move: float = 0.0
    stay: float = 0.0


class Timeline:
    """The frames of a batch: first the burn-in of the clips, a step at a time, and then all stills.

    The first `clip_count` samples are clips, and the still is each one's last frame, at time 0.
    """

    def __init__(
        self, sample_count: int, clip_count: int, burn_in_count: int, device: torch.device
    ) -> None:
        past = [(time, sample) for time in range(-burn_in_count, 0) for sample in range(clip_count)]
        frames = torch.tensor([*past, *((0, sample) for sample in range(sample_count))]).to(device)
        self.times, self.samples = frames[:, 0].float().view(-1, 1, 1, 1), frames[:, 1].contiguous()
        self.past_count = len(past)
        self.is_clip = (torch.arange(sample_count) < clip_count).view(-1, 1, 1, 1).to(device)


def draw_camera_motion(random: Sampler, timeline: Timeline) -> Tensor:
    """For each frame, five channels: shifts along x and y, zoom, roll, and shift per disparity."""
    speed = random.log_uniform(0.3, 12) * random.bernoulli(0.8)
    parts = [random.normal(1), random.normal(0.5), random.normal(0.002), random.normal(0.001)]
    parallax = random.normal(0.012) * random.bernoulli(0.5)
    velocity = speed * torch.cat([*parts, parallax], dim=1)
    jitter = Sampler((len(timeline.samples),), random.device).normal(0.12, 5)
    return velocity[timeline.samples] * (timeline.times + jitter) * (timeline.times < 0)


def animate_still(still: Canvas, motion: Tensor, past_samples: Tensor) -> Canvas:
    """One canvas for each frame of the timeline."""
    past = gather_samples(still, past_samples)
    height, width = still.light.shape[-2:]
    shift_x, shift_y, zoom, roll, parallax = motion[: len(past_samples)].chunk(5, dim=1)
    x = torch.arange(width, device=motion.device) - (width - 1) / 2
    y = torch.arange(height, device=motion.device)[:, None] - (height - 1) / 2
    source_x = x + zoom * x + roll * y + shift_x + parallax * past.disparity.clamp(min=0)
    source_y = (y + zoom * y - roll * x + shift_y).expand_as(source_x)
    grid = torch.stack([source_x * 2 / width, source_y * 2 / height], dim=-1).flatten(0, 2)
    warped = F.grid_sample(past.light.flatten(0, 1), grid, "bilinear", "reflection", False)
    past = past._replace(light=warped.view_as(past.light))
    return Canvas(*(torch.cat(fields, dim=1) for fields in zip(past, still, strict=True)))


def animate_layers(layers: Layers, motion: Tensor, timeline: Timeline, events: Events) -> Layers:
    random = Sampler(layers.geometry.disparity.shape[:2], motion.device)
    is_appearing, is_vanishing, is_moving, _ = random.categorical(*events)
    event_time = -random.uniform(-4, 4).clamp(min=0).floor()  # most often in the last frame
    start, end = select(-1e3, (is_appearing, event_time)), select(1e3, (is_vanishing, event_time))
    velocity = random.normal(1, 2) * random.log_uniform(0.5, 20) * is_moving
    start, end, velocity = (values[:, timeline.samples] for values in (start, end, velocity))
    geometry = gather_samples(layers.geometry, timeline.samples)
    outline = gather_samples(layers.outline, timeline.samples)
    shift_x, shift_y = (velocity * timeline.times - motion[:, :2]).chunk(2, dim=2)
    is_present = (start <= timeline.times) & (timeline.times < end)
    return Layers(
        geometry._replace(
            centre_x=geometry.centre_x + shift_x, centre_y=geometry.centre_y + shift_y
        ),
        outline._replace(opacity=outline.opacity * is_present),
        gather_samples(layers.paint, timeline.samples),
    )


def draw_light_changes(random: Sampler, timeline: Timeline, shares: Augmentation) -> Tensor:
    """For each frame, a factor on the light: mains flicker, or a lamp that is switched."""
    is_relit = random.bernoulli(shares.relit)
    depth = random.uniform(-0.3, 0.35).clamp(min=0) * is_relit
    step = random.normal(0.6) * is_relit * random.bernoulli(0.3)
    frequency, step_time = random.uniform(0.5, 3), random.uniform(-6, 0)
    depth, step, frequency, step_time = (
        values[timeline.samples] for values in (depth, step, frequency, step_time)
    )
    flicker = depth * torch.sin(frequency * timeline.times)
    return torch.exp(flicker + step * (timeline.times < step_time))
