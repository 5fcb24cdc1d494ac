"""Renders a stereo clip from a seed."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np

from wdci_ros.camera.images import Image
from wdci_training.rendering.lens import Lens, apply_motion_blur
from wdci_training.rendering.materials import Photographs
from wdci_training.rendering.props import SceneBuilder
from wdci_training.rendering.rigs import StereoCamera, Trajectory, draw_frame_times
from wdci_training.rendering.scene_generators import SCENE_GENERATORS
from wdci_training.rendering.shading import Shader
from wdci_training.rendering.tracer import Hits, Tracer

Split = Literal["train", "validation", "test"]  # no two of them share a seed
_SUBPIXELS = np.array([[-1, -3], [3, -1], [1, 3], [-3, 1]], np.float32) / 8
_MID_GREY = 0.19  # the mean light of a well-exposed frame


class Truth(NamedTuple):
    """Of the left view."""

    occluded: Image  # whether the right view does not show the point
    flow: Image  # (H, W, 2) pixels to the next frame
    flow_occluded: Image  # whether the next frame does not show the point


class RenderedPair(NamedTuple):
    time: float
    pose: Image  # from the left camera to the world
    light: Image  # (2, H, W, 3), linear. White is 1 when well exposed, and lamps are far above it.
    disparity: Image  # (2, H, W); near zero for the sky
    truth: Truth | None


class ClipRenderer:
    """`seed` selects the scene kind in rotation. Iterating renders the frames."""

    def __init__(
        self,
        split: Split,
        seed: int,
        size: tuple[int, int] = (640, 480),
        frames: int = 16,
        rate: float | None = None,
        photographs: Photographs = (),
        with_truth: bool = True,
        widening: float = 1.0,  # a factor on the baseline
    ) -> None:
        # One generator per component, so that the frame count does not change the scene.
        root = np.random.SeedSequence([get_args(Split).index(split), seed])
        timing, rng, self.camera_rng = map(np.random.default_rng, root.spawn(3))
        self.kind = get_scene_kind(seed)
        self._times, self.rate = draw_frame_times(timing, frames + 1, rate)
        seconds = max(frames, 16) / self.rate
        builder = SceneBuilder(rng, photographs, seconds)
        SCENE_GENERATORS[self.kind](builder)
        self._world = world = builder.world
        world.ripple = rng.uniform(0.05, 0.4) * (rng.random() < 0.3)
        world.mains_hz = float(rng.choice([50, 60]))
        camera = StereoCamera.draw(rng, size, world.is_road)
        self.camera = camera._replace(baseline=camera.baseline * (1 if world.is_road else widening))
        self._path = Trajectory.draw(rng, world.camera_height, world.is_road, seconds)
        self._lens, self._shutter = Lens.draw(rng), min(rng.uniform(0, 0.5) / self.rate, 0.012)
        self._shader, self._with_truth = Shader(world, rng), with_truth
        self._pixels = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)

    def __iter__(self) -> Iterator[RenderedPair]:
        tracer, exposure = Tracer(self._world, 0.0), 0.0
        for time, next_time in zip(self._times, self._times[1:], strict=False):
            pose, next_tracer = self._path.get_pose(time), Tracer(self._world, next_time)
            lights, disparities, truth = [], [], None
            for view in (0, 1):
                light, hits = self._render_view(tracer, view)
                exposure = exposure or _compute_exposure(light)
                moved_points = (
                    hits.point + np.float32(next_time - time) * tracer.velocity[hits.triangle]
                )
                next_pose = self.camera.get_view_pose(view, self._path.get_pose(next_time))
                flow, is_flow_occluded = self._project_points(moved_points, next_pose)
                blur_vectors = (flow * np.float32(self._shutter / (next_time - time))).clip(-20, 20)
                lights.append(self._lens(apply_motion_blur(exposure * light, blur_vectors), view))
                disparities.append(self.camera.focal * self.camera.baseline / hits.distance)
                if self._with_truth and view == 0:
                    right = self.camera.get_view_pose(1, pose)
                    occluded = self._project_points(hits.point, right)[1]
                    occluded |= tracer.is_occluded(right[:3, 3], hits.point).reshape(occluded.shape)
                    is_flow_occluded |= next_tracer.is_occluded(
                        next_pose[:3, 3], moved_points
                    ).reshape(is_flow_occluded.shape)
                    truth = Truth(occluded, flow, is_flow_occluded)
            disparity = np.reshape(disparities, (2, *light.shape[:2]))
            yield RenderedPair(float(time), pose, np.stack(lights), disparity, truth)
            tracer = next_tracer

    def _render_view(self, tracer: Tracer, view: int) -> tuple[Image, Hits]:
        """The hits are those of the pixels' centres. Pixels on an outline get four more rays."""
        left_pose = self._path.get_pose(tracer.time)
        pose, focal = (
            self.camera.get_view_pose(view, left_pose).astype(np.float32),
            self.camera.focal,
        )

        def trace_pixels(pixels: Image) -> tuple[Image, Hits]:
            # A direction's z is 1 for the camera, so a hit's distance is its depth.
            image_plane = (pixels.reshape(-1, 2) - self.camera.centre) / np.float32(focal)
            directions = image_plane @ pose[:3, :2].T + pose[:3, 2]
            hits = tracer.cast_rays(pose[:3, 3], directions)
            return self._shader.compute_radiance(tracer, hits, directions, focal, left_pose), hits

        light, hits = trace_pixels(self._pixels)
        shape = self._pixels.shape[:2]
        light, faces = light.reshape(*shape, 3), tracer.body + tracer.normal @ [0.1, 0.2, 0.4]
        face, outline = faces[hits.triangle].reshape(shape), np.zeros(shape, bool)
        for axis in (0, 1):
            is_edge = np.abs(face - np.roll(face, 1, axis)) > 0.05
            outline |= is_edge | np.roll(is_edge, -1, axis)
        if outline.any():
            supersampled, _ = trace_pixels(self._pixels[outline][:, None] + _SUBPIXELS)
            light[outline] = (light[outline] + supersampled.reshape(-1, 4, 3).sum(1)) / 5
        return light, hits

    def _project_points(self, points: Image, pose: Image) -> tuple[Image, Image]:
        """Returns each point's flow from its pixel as seen from `pose`, and an out-of-view mask."""
        local = ((points - pose[:3, 3]) @ pose[:3, :3]).reshape(*self._pixels.shape[:2], 3)
        offset = self.camera.focal * local[..., :2] / np.maximum(local[..., 2:], 1e-3)
        is_outside = (np.abs(offset) > self.camera.centre + 0.5).any(2)
        return (offset + self.camera.centre - self._pixels).astype(np.float32), is_outside


def get_scene_kind(seed: int) -> str:
    return list(SCENE_GENERATORS)[seed % len(SCENE_GENERATORS)]


def _compute_exposure(light: Image) -> float:
    """An exposure factor that ignores the lamps and the black sky."""
    levels = light.mean(2)[::4, ::4]
    positive_levels = levels[levels > 0]
    return (
        _MID_GREY / float(np.minimum(positive_levels, 3 * np.median(positive_levels)).mean())
        if len(positive_levels)
        else 1.0
    )
