"""Stereo cameras, and how they move."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from wdci_ros.camera.calibration import Calibration, Rig
from wdci_ros.camera.images import Image

# Baselines in metres and horizontal fields of view in degrees, roughly as their makers give them.
_CAMERAS = {
    "ZED 2": (0.12, 100),
    "ZED Mini": (0.063, 85),
    "RealSense D435": (0.05, 87),
    "RealSense D455": (0.095, 87),
    "OAK-D": (0.075, 72),
    "car": (0.54, 81),
    "narrow car": (0.24, 66),
}
_RATES = (10, 15, 20, 30, 30, 30, 60)


class StereoCamera(NamedTuple):
    name: str
    size: tuple[int, int]
    focal: float
    baseline: float

    @classmethod
    def draw(cls, rng: Generator, size: tuple[int, int], is_road_scene: bool) -> "StereoCamera":
        name = str(rng.choice([name for name in _CAMERAS if is_road_scene == ("car" in name)]))
        baseline, degrees = _CAMERAS[name]
        return cls(name, size, float(size[0] / 2 / np.tan(np.radians(degrees / 2))), baseline)

    @property
    def centre(self) -> Image:
        return (np.array(self.size, np.float32) - 1) / 2

    @property
    def rig(self) -> Rig:
        (x, y), f = self.centre, self.focal
        left, right = (
            Calibration.rectified(*self.size, [[f, 0, x, -f * offset], [0, f, y, 0], [0, 0, 1, 0]])
            for offset in (0, self.baseline)
        )
        return left, right

    def get_view_pose(self, view: int, left_pose: Image) -> Image:
        pose = left_pose.copy()
        pose[:3, 3] += view * self.baseline * pose[:3, 0]
        return pose


@dataclass(frozen=True)
class Trajectory:
    """A constant linear and angular velocity, plus an oscillation."""

    start: Image
    angles: Image  # pitch, yaw and roll at the start
    velocity: Image
    angular_velocity: Image  # radians a second
    oscillation: Image
    oscillation_hz: Image

    @classmethod
    def draw(
        cls, rng: Generator, height: float, is_road_scene: bool, seconds: float
    ) -> "Trajectory":
        speed_factor = rng.choice([0, 0.4, 1, 3], p=[0.1, 0.35, 0.4, 0.15])
        # The camera must not collide with the objects ahead, nor rotate away from them.
        speed = min(
            speed_factor * (5 if is_road_scene else 0.8), (3 if is_road_scene else 0.6) / seconds
        )
        turning = (speed_factor * rng.normal(0, [0.05, 0.4, 0.03])).clip(
            -0.8 / seconds, 0.8 / seconds
        )
        turning *= 0.3 if is_road_scene else 1
        angles = rng.normal([-0.03, 0, 0], [0.08, 0.12, 0.03]) - turning * seconds / 2
        velocity = speed * rng.normal(
            [0, 0, 1], [0.05, 0, 0.1] if is_road_scene else [0.3, 0.03, 0.2]
        )
        oscillation = np.minimum(speed_factor, 1) * rng.uniform(0, 0.008, 3)
        return cls(
            np.array([0, -height, 0]), angles, velocity, turning, oscillation, rng.uniform(1, 3, 3)
        )

    def get_pose(self, time: float) -> Image:
        """From the left camera to the world."""
        angles = (
            self.angles
            + self.angular_velocity * time
            + self.oscillation * np.sin(2 * np.pi * self.oscillation_hz * time)
        )
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(angles)[0], self.start + self.velocity * time
        return pose


def draw_frame_times(rng: Generator, count: int, rate: float | None) -> tuple[Image, float]:
    """Returns the timestamps, with random frame drops, and the nominal rate."""
    sampled_rate, loss = float(rng.choice(_RATES)), rng.choice([0, 0.15], p=[0.75, 0.25])
    steps = rng.geometric(1 - loss, count)
    return (np.cumsum(steps) - steps[0]) / (rate or sampled_rate), rate or sampled_rate
