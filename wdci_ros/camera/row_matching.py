"""Sparse matches between two views whose rows may be a few percent of the height apart."""

from typing import NamedTuple

import cv2
import numpy as np

from wdci_ros.camera.images import Image, to_grey

_MAX_COARSE_WIDTH = 376  # the search runs on a copy that is reduced by a whole factor to this
_RADIUS = 10  # of a template, in that copy
_SEARCH_SHARE = 0.03  # of the height, up and down
_MIN_CORRELATION = 0.6
_MIN_UNIQUENESS = 0.75  # the best (1 - correlation) must be under this share of the second best
_MIN_ISOTROPY = 0.12  # an edge alone does not fix a match's row
_REFINEMENT_SIDE = 39  # at full size, with a border of one pixel for the gradients
_OFFSETS = np.indices((_REFINEMENT_SIDE - 2,) * 2, np.float32) - (_REFINEMENT_SIDE - 3) / 2
_ITERATION_COUNT = 2
_REFINEMENT_MARGIN = 4  # for the blur and the steps


class RowMatches(NamedTuple):
    """(N, 2) pixel positions in each view."""

    left: Image
    right: Image


def find_row_matches(left: Image, right: Image, count: int, rng: np.random.Generator) -> RowMatches:
    """Tries `count` patches spread over the frame, and keeps the unambiguous matches."""
    views = [to_grey(view) for view in (left, right)]
    factor = max(-(-left.shape[1] // _MAX_COARSE_WIDTH), 2)
    planes = [_reduce(view, factor) for view in views]
    row_range = round(_SEARCH_SHARE * len(planes[0])) + 1
    matches = []
    for corner in _select_corners(planes[0], count, _RADIUS + row_range, rng):
        if (coarse := _search_strip(planes, corner, row_range)) is not None:
            point, initial = (np.array([corner, coarse]) + 0.5) * factor - 0.5
            position = _refine(views, point, initial)
            if np.abs(position - initial).max() < factor:
                matches.append([point, position])
    return RowMatches(*np.reshape(matches, (-1, 2, 2)).transpose(1, 0, 2))


def _reduce(grey: Image, factor: int) -> Image:
    height, width = (side // factor for side in grey.shape)
    cropped = grey[: height * factor, : width * factor]
    reduced = cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(reduced.astype(np.float32), (3, 3), 0.5)


def _search_strip(planes: list[Image], corner: list[int], row_range: int) -> list[float] | None:
    """Where the right plane shows the left one's patch around `corner`, if that is unambiguous."""
    x, y = corner
    template = planes[0][y - _RADIUS : y + _RADIUS + 1, x - _RADIUS : x + _RADIUS + 1]
    start, top = max(x - _RADIUS - planes[0].shape[1] // 4, 0), y - _RADIUS - row_range
    strip = planes[1][top : y + _RADIUS + row_range + 1, start : x + _RADIUS + row_range + 1]
    scores = cv2.matchTemplate(strip, template, cv2.TM_CCOEFF_NORMED)
    _, best, _, (column, row) = cv2.minMaxLoc(scores)
    if best <= _MIN_CORRELATION or not (0 < row < 2 * row_range and 0 < column < len(scores.T) - 1):
        return None
    position = [
        start + _RADIUS + column + _locate_peak(*scores[row, column - 1 : column + 2].tolist()),
        top + _RADIUS + row + _locate_peak(*scores[row - 1 : row + 2, column].tolist()),
    ]
    scores[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4] = -1
    return position if 1.02 - best < _MIN_UNIQUENESS * (1.02 - scores.max()) else None


def _locate_peak(before: float, peak: float, after: float) -> float:
    """The offset of a parabola's vertex."""
    return (after - before) / (2 * (2 * peak - before - after) + 1e-9)


def _select_corners(
    plane: Image, count: int, margin: int, rng: np.random.Generator
) -> list[list[int]]:
    """The best of three random positions in each cell of a grid."""
    extent = np.array(plane.shape[::-1]) - 2 * margin - 2
    if extent.min() < 1:
        return []
    columns = max(round(np.sqrt(count * extent[0] / extent[1])), 1)
    grid = np.array([columns, max(count // columns, 1)])
    cells = np.indices(grid.tolist()).reshape(2, -1, 1).transpose(1, 2, 0)
    candidates = (margin + 1 + (cells + rng.random((len(cells), 3, 2))) * extent / grid).astype(int)
    offsets = np.arange(-_RADIUS, _RADIUS + 1, 2)
    patches = plane[
        candidates[..., 1, None, None] + offsets[:, None], candidates[..., 0, None, None] + offsets
    ]
    dx, dy = np.diff(patches, axis=3)[..., 1:, :], np.diff(patches, axis=2)[..., 1:]
    xx, xy, yy = ((a * b).mean((2, 3)) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    vertical = (yy - xy * xy / (xx + 1e-9)) * (
        xx * yy - xy * xy > _MIN_ISOTROPY * (xx + yy) ** 2 / 4
    )
    best = vertical.argmax(1)
    return [
        cell[index].tolist()
        for cell, index, scores in zip(candidates, best, vertical, strict=True)
        if scores[index] > 0
    ]


def _refine(views: list[Image], point: Image, initial_position: Image) -> Image:
    """Gauss-Newton, with a slanted surface, a gain and an offset. NaN if the row is uncertain."""
    side = _REFINEMENT_SIDE
    (left, left_origin), (right, origin) = map(_extract_patch, views, (point, initial_position))
    template = cv2.getRectSubPix(left, (side, side), (point - left_origin).tolist())
    # The channels are the two gradients, the two terms of the slant, the gain and the offset.
    terms = np.ones((6, side - 2, side - 2), np.float32)
    terms[0] = template[1:-1, 2:] - template[1:-1, :-2]
    terms[1] = template[2:, 1:-1] - template[:-2, 1:-1]
    terms[2:4] = terms[0] * _OFFSETS
    terms[4] = template[1:-1, 1:-1] - cv2.mean(template)[0]
    rows = terms.reshape(len(terms), -1)
    _, inverse = cv2.invert((rows @ rows.T).astype(float), flags=cv2.DECOMP_CHOLESKY)
    position = initial_position - origin
    for _ in range(_ITERATION_COUNT):
        other = cv2.getRectSubPix(right, (side - 2, side - 2), position.tolist()).ravel()
        step_x, step_y, _, _, gain, _ = (inverse @ (rows @ other)).tolist()
        if max(abs(step_x), abs(step_y)) >= 1.5 * gain:
            return np.full(2, np.nan)
        position -= 2 * step_x / gain, 2 * step_y / gain
    return np.asarray(position + origin)


def _extract_patch(view: Image, centre: Image) -> tuple[Image, Image]:
    """A smoothed patch, and the position of its first pixel. The rest of the view is not read."""
    side = _REFINEMENT_SIDE + 2 * _REFINEMENT_MARGIN
    x, y = origin = np.maximum(centre.astype(int) - side // 2, 0)
    patch = view[y : y + side + 1, x : x + side + 1].astype(np.float32)
    return cv2.GaussianBlur(patch, (5, 5), 1.1), origin
