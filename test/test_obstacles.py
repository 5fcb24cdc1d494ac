"""The obstacle scores, on a floor with a box whose cells are known."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_camera

from wdci_ros.evaluation.obstacles import GroundTracker, ObstacleScorer, compute_points, fit_ground

SIZE = (320, 240)
RIGHT = create_camera(1, SIZE)
FOCAL_BASELINE = 32
RAYS = (
    np.dstack([*(np.meshgrid(*(np.arange(n) - n / 2 for n in SIZE))), np.full(SIZE[::-1], 320)])
    / 320
)


def render_floor(height=0.5, pitch=0.0):
    down = cv2.Rodrigues(np.array([pitch, 0, 0]))[0][1]
    return np.maximum(FOCAL_BASELINE * (RAYS @ down) / height, 0.01)


def add_box(disparity, distance, left=-0.25, right=0.25):
    """It stands on the floor, and is 1 m high."""
    x, y = (RAYS[..., axis] * distance for axis in (0, 1))
    return np.where(
        (left < x) & (x < right) & (np.abs(y) < 0.5), FOCAL_BASELINE / distance, disparity
    )


@settings(max_examples=10)
@given(st.floats(0.2, 1.6), st.floats(-0.2, 0.2))
def test_the_ground_is_found(height, pitch):
    pose = fit_ground(compute_points(render_floor(height, pitch), RIGHT))
    assert pose[1] == pytest.approx([0, np.cos(pitch), -np.sin(pitch), -height], abs=0.02)


def test_missed_and_false_obstacles_are_counted():
    truth = add_box(render_floor(), 2.02)
    grid = GroundTracker().create_grid(truth, RIGHT, None)
    assert grid.obstacles.sum() == 10  # 0.5 m of 5 cm cells; the floor is no obstacle

    def score(disparity):
        return list(ObstacleScorer().score_frame(disparity, grid).values())

    assert score(truth) == score(add_box(render_floor(), 2.12)) == [100, 0]
    assert score(render_floor()) == score(add_box(render_floor(), 3)) == [0, 0]
    assert score(add_box(render_floor(), 2.02, right=0)) == [80, 0]
    assert score(add_box(truth, 1.0, 0.3, 0.4)) == [100, 100]


def test_flicker_follows_the_cells_while_the_camera_moves():
    tracker, scorer, flicker = GroundTracker(), ObstacleScorer(), []
    for index, is_visible in enumerate([True, True, False]):
        pose, truth = np.eye(4), add_box(render_floor(), 3.02 - 0.4 * index)
        pose[2, 3] = 0.4 * index
        grid = tracker.create_grid(truth, RIGHT, pose)
        scores = scorer.score_frame(truth if is_visible else render_floor(), grid)
        flicker.append(scores.get("cell_flicker"))
    assert flicker == [None, 0, 100]
