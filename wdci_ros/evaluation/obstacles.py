"""What a planner would see: depth projected onto a grid on the ground, as a costmap does."""

import cv2
import numpy as np

from wdci_ros.camera.calibration import Calibration
from wdci_ros.camera.images import Image
from wdci_ros.evaluation import depth

# All in metres.
CELL_SIZE, MAX_RANGE = 0.05, 4.0
HEIGHT_RANGE = (0.15, 2.0)  # of obstacles, above the ground
_MARK_TOLERANCE, _FREE_MARGIN = 0.15, 0.3
_GROUND_TOLERANCE, _DEFAULT_CAMERA_HEIGHT = 0.03, 1.0
_MIN_GROUND_SHARE, _MIN_GROUND_COSINE = 0.02, 0.9
_GRID_RADIUS = 100  # cells around the camera
# Of cells that are free, marked, missed and falsely marked.
_COLOURS = (235, 235, 235), (60, 130, 200), (30, 30, 30), (235, 100, 30)


def compute_points(disparity: Image, right_camera: Calibration) -> Image:
    """(N, 3) in the left camera's frame, for the disparities above zero."""
    rows, columns = np.nonzero(disparity > 0)
    projection = right_camera.projection
    rays = (np.column_stack([columns, rows]) - projection[:2, 2]) / projection.diagonal()[:2]
    distances = -projection[0, 3] / disparity[rows, columns]
    return np.asarray(np.column_stack([rays, np.ones(len(rays))]) * distances[:, None])


def fit_ground(points: Image) -> Image:
    """The pose from the camera to a frame on the ground whose y points down, by RANSAC.

    Where no level plane shows, the camera is taken to be level.
    """
    normal, height, best_count = np.array([0.0, 1, 0]), _DEFAULT_CAMERA_HEIGHT, 0
    min_count, rng = _MIN_GROUND_SHARE * min(len(points), 4000), np.random.default_rng(0)
    sample = rng.permutation(points)[:4000]
    sample = sample[(sample[:, 1] > 0) & (sample[:, 2] < 8 * MAX_RANGE)]
    for first, second, third in rng.choice(sample, (300, 3)) if len(sample) else ():
        candidate = np.cross(second - first, third - first)
        candidate *= np.sign(candidate[1]) / (np.linalg.norm(candidate) + 1e-12)
        count = int(np.sum(np.abs((sample - first) @ candidate) < _GROUND_TOLERANCE))
        if candidate[1] > _MIN_GROUND_COSINE and count > max(best_count, min_count):
            normal, height, best_count = candidate, first @ candidate, count
    right = np.cross(normal, [0, 0, 1])
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3, :3], pose[1, 3] = (right, normal, np.cross(right, normal)), -height
    return pose


def mark_cells(disparity: Image, right_camera: Calibration, to_ground: Image) -> Image:
    """The occupancy grid around the camera, indexed by (right, forward)."""
    points = compute_points(disparity, right_camera) @ to_ground[:3, :3].T + to_ground[:3, 3]
    cells = np.floor(points[:, ::2] / CELL_SIZE) - _get_grid_origin(to_ground)
    is_kept = (-points[:, 1] >= HEIGHT_RANGE[0]) & (-points[:, 1] <= HEIGHT_RANGE[1])
    is_kept &= ((cells >= 0) & (cells < 2 * _GRID_RADIUS)).all(1)
    grid = np.zeros((2 * _GRID_RADIUS,) * 2, bool)
    grid[tuple(cells[is_kept].astype(int).T)] = True
    return grid


def draw_grid(cell_kinds: Image, size: tuple[int, int] = (640, 480)) -> Image:
    """From above, with the camera at the bottom. `cell_kinds` are indices of `_COLOURS`."""
    half_width = min(round(_GRID_RADIUS * size[0] / size[1] / 2), _GRID_RADIUS)
    front_cells = cell_kinds[_GRID_RADIUS - half_width : _GRID_RADIUS + half_width, _GRID_RADIUS:]
    colours = np.array(_COLOURS, np.uint8)[front_cells.T[::-1].astype(int)]
    return cv2.resize(colours, size, interpolation=cv2.INTER_NEAREST)


def _get_grid_origin(to_ground: Image) -> Image:
    return np.asarray(np.floor(to_ground[[0, 2], 3] / CELL_SIZE).astype(int) - _GRID_RADIUS)


class ObstacleGrid:
    """One frame's true obstacles. Its cells are fixed to the ground, so frames can be compared."""

    def __init__(
        self, truth: Image, right_camera: Calibration, to_ground: Image, has_pose: bool
    ) -> None:
        self.has_pose = has_pose  # whether its cells are those of the frames before
        self._truth, self._camera, self._to_ground = truth, right_camera, to_ground
        self.origin = _get_grid_origin(to_ground)
        indices = np.indices((2 * _GRID_RADIUS,) * 2) + 0.5 - _GRID_RADIUS
        self._is_in_range = np.hypot(*indices) * CELL_SIZE <= MAX_RANGE
        self._all_obstacles = self._mark_cells(truth)
        self.obstacles = self._all_obstacles & self._is_in_range

    def find_detected(self, disparity: Image) -> Image:
        """The true obstacle cells that have a marked cell near them."""
        return np.asarray(self.obstacles & _dilate(self._mark_cells(disparity), _MARK_TOLERANCE))

    def find_false(self, disparity: Image) -> Image:
        """The marked cells in front of the true surface, and clear of every true obstacle."""
        marked = self._mark_cells(np.where(disparity > self._truth, disparity, np.nan))
        return np.asarray(marked & self._is_in_range & ~_dilate(self._all_obstacles, _FREE_MARGIN))

    def draw(self, disparity: Image) -> Image:
        kinds = np.select(
            [self.find_false(disparity), self.find_detected(disparity), self.obstacles], [3, 1, 2]
        )
        return draw_grid(kinds)

    def _mark_cells(self, disparity: Image) -> Image:
        scored = np.where(np.isnan(self._truth), np.nan, disparity)
        return mark_cells(scored, self._camera, self._to_ground)


class GroundTracker:
    """Makes each frame's grid. With poses, the first frame's ground serves for all."""

    def __init__(self) -> None:
        self._world_to_ground: Image | None = None

    def create_grid(
        self, truth: Image, right_camera: Calibration, pose: Image | None
    ) -> ObstacleGrid:
        if pose is not None and self._world_to_ground is not None:
            return ObstacleGrid(truth, right_camera, self._world_to_ground @ pose, True)
        to_ground = fit_ground(compute_points(truth, right_camera))
        if pose is not None:
            self._world_to_ground = to_ground @ np.linalg.inv(pose)
        return ObstacleGrid(truth, right_camera, to_ground, False)


class ObstacleScorer:
    """Of one source of disparities, frame by frame."""

    def __init__(self) -> None:
        self._previous: tuple[ObstacleGrid, Image] | None = None

    def score_frame(self, disparity: Image, grid: ObstacleGrid) -> dict[str, float]:
        detected = grid.find_detected(disparity)
        scores = {
            "marked": depth.compute_percentage(detected, grid.obstacles),
            "false_obstacle": 100.0 * bool(grid.find_false(disparity).any()),
        }
        if self._previous and grid.has_pose:
            previous_grid, previous_detected = self._previous
            shift = np.subtract(previous_grid.origin, grid.origin).tolist()
            was_obstacle, was_detected = np.roll(
                [previous_grid.obstacles, previous_detected], shift, (1, 2)
            )
            scores["cell_flicker"] = depth.compute_percentage(
                detected != was_detected, grid.obstacles & was_obstacle
            )
        self._previous = grid, detected
        return scores


def _dilate(cells: Image, metres: float) -> Image:
    side = 2 * round(metres / CELL_SIZE) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.dilate(cells.astype(np.uint8), disc) > 0
