"""Flying pixels and speckles are removed, and surfaces and thin obstacles are not."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from wdci_ros.camera.depth_filter import reject_outliers

SHAPE = (241, 321)


def find_removed(disparity, confidence=None):
    confidence = np.full(SHAPE, 0.9, np.float32) if confidence is None else confidence
    filtered = reject_outliers(np.float32(disparity), confidence, 0.8)
    assert np.isin(filtered[filtered != confidence], [0]).all()
    return filtered != confidence


@example(0.6, 0.6, 0.0)
@given(st.floats(0, 0.6), st.floats(0, 0.6), st.floats(0, 1500))
def test_a_slanted_plane_is_kept(vertical_slope, horizontal_slope, offset):
    rows, columns = np.indices(SHAPE)
    assert not find_removed(offset + vertical_slope * rows + horizontal_slope * columns).any()


@given(st.integers(10, 300), st.floats(0.2, 0.8))
def test_a_flying_column_is_removed_and_both_surfaces_are_kept(column, blend):
    disparity = np.where(np.indices(SHAPE)[1] < column, 10.0, 30.0)
    disparity[:, column] = 10 + 20 * blend
    removed = find_removed(disparity)
    assert removed[:, column].all() and removed.sum(1).max() <= 2


@given(st.integers(5, 200), st.integers(5, 250))
def test_a_speckle_is_removed_and_a_pole_is_kept(row, column):
    disparity = np.full(SHAPE, 10.0)
    disparity[row : row + 4, column : column + 4] = disparity[50:150, 300:302] = 40
    removed = find_removed(disparity)
    assert removed[row + 1 : row + 3, column + 1 : column + 3].all()
    assert not removed[:, 290:].any() and removed.sum() <= 16


def test_unconfident_pixels_keep_their_confidence_and_do_not_connect_speckles():
    confidence = np.full(SHAPE, 0.5, np.float32)
    confidence[20:24, 20:24] = 0.9
    assert np.array_equal(find_removed(np.full(SHAPE, 10), confidence), confidence > 0.8)
