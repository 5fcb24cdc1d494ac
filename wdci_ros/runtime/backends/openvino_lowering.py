"""Equivalent forms of the operations that OpenVINO runs slowly.

It vectorises resizing and pooling across channels, which is ten times too slow on one plane, and
it is as slow on an innermost axis of two or three values. These forms work along the rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from wdci_ros.nets import pixels as pixel_ops
from wdci_ros.nets.layers import as_rows
from wdci_ros.nets.live import ops
from wdci_ros.nets.pixels import LUMA, full_precision, sizes

_MAX_EXACT_INTEGER = 2**24  # in float32
_MIN_LOG_SIZE = 50_000  # from this many values on, square roots beat the scalar logarithm
_LOG_ROOT_COUNT = 7
_MAX_MATRIX_ROWS = 32  # up to this height, a dense vertical interpolation is the faster one


class OpenVinoLowering(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        arguments: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        return LOWERED.get(function, function)(*arguments, **(keywords or {}))


def _resize(planes: Tensor, height: int, width: int) -> Tensor:
    count, channels, old_height, old_width = sizes(planes)
    if (old_height, old_width) == (height, width):
        return planes
    horizontal = _build_resize_matrix(old_width, width).to(planes.dtype)
    if old_height <= _MAX_MATRIX_ROWS or height % old_height:
        vertical = _build_resize_matrix(old_height, height).to(planes.dtype)
        return ops.filter_separably(planes, vertical, horizontal)
    wide = (planes.reshape(-1, old_width) @ horizontal.T).reshape(-1, old_height, width)
    rows, factor = torch.arange(old_height), height // old_height
    above, below = (
        wide.index_select(1, (rows + step).clamp(0, old_height - 1))[:, :, None] for step in (-1, 1)
    )
    offsets = ((torch.arange(factor)[:, None] + 0.5) / factor - 0.5).to(planes.dtype)
    centre = wide[:, :, None]
    bands = (
        centre + offsets.clamp(max=0) * (centre - above) + offsets.clamp(min=0) * (below - centre)
    )
    return bands.reshape(count, channels, height, width)


def _build_resize_matrix(old_length: int, length: int) -> Tensor:
    positions = (torch.arange(length)[:, None] + 0.5) * (old_length / length) - 0.5
    return (1 - (positions.clamp(0, old_length - 1) - torch.arange(old_length)).abs()).clamp(min=0)


def _average_pool(planes: Tensor, factor: int) -> Tensor:
    count, channels, height, width = sizes(planes)
    weights = torch.full((1, factor), 1 / factor).to(planes.dtype)
    rows = weights @ planes.reshape(-1, factor, width)
    means = _multiply_in_blocks(rows.reshape(-1, factor), weights.T)
    return means.reshape(count, channels, height // factor, width // factor)


def _box_filter(planes: Tensor, side: int) -> Tensor:
    indices = (torch.arange(length) for length in sizes(planes)[2:])
    bands = (
        (2 * (index[:, None] - index).abs() < side).to(planes.dtype) / side for index in indices
    )
    return ops.filter_separably(planes, *bands)


def _warp(planes: Tensor, flow: Tensor, padding: str = "border") -> Tensor:
    """One matrix product resizes the flow's rows and interleaves x with y."""
    (count, _, height, width), (rows, columns) = sizes(planes), sizes(flow)[2:]
    unit = torch.eye(2)
    horizontal = _build_resize_matrix(columns, width).T
    interleaving = (unit[:, None, None, :] * horizontal[None, :, :, None]).reshape(2 * columns, -1)
    x, y = ((2 * torch.arange(side) + 1) / side - 1 for side in (width, height))
    wide = flow.transpose(1, 2).flatten(2) @ interleaving + (x[:, None] * unit[0]).flatten()
    # One more row, which marks the y values, lets the second product add the row's position.
    marks = unit[1].repeat(count, 1, width)
    vertical = torch.cat([_build_resize_matrix(rows, height), y[:, None]], dim=1)
    grid = vertical @ torch.cat([wide, marks], dim=1)
    return F.grid_sample(planes, grid.reshape(count, height, width, 2), "bilinear", padding, False)


def _warp_other_view(planes: Tensor, disparity: Tensor, frame_width: int) -> Tensor:
    count, channels, height, width = sizes(planes)
    if count * channels * height * width > _MAX_EXACT_INTEGER:
        return ops.warp_other_view(planes, disparity, frame_width)
    signs = ((torch.arange(count) >= count // 2) * 2.0 - 1)[:, None, None, None]
    shift = _resize(disparity * (signs * width / frame_width), height, width)
    column = (shift + torch.arange(width)).clamp(0, width - 1)
    finite_column = torch.where(column >= 0, column, 0.0)  # a NaN must not become an index
    left_column = finite_column.floor().clamp(max=width - 2)
    rows = torch.arange(count * channels * height).reshape(count, channels, height, 1)
    indices = (left_column + torch.cat(rows.chunk(2)[::-1]) * width).int().flatten()
    flat, length = planes.flatten(), count * channels * height * width - 1
    left_values, right_values = (
        table.index_select(0, indices).reshape(sizes(planes))
        for table in (flat, flat.split([1, length])[1])
    )
    return left_values + (column - left_column) * (right_values - left_values)


def _multiply_in_blocks(values: Tensor, matrix: Tensor) -> Tensor:
    """`values @ matrix` for a small matrix, on runs of rows that fill the vector registers."""
    row_count, channels = sizes(values)
    run = math.gcd(row_count, 16)
    blocks = torch.eye(run)[:, None, :, None] * matrix.T[None, :, None, :].float()
    weight = blocks.reshape(-1, run * channels).to(values.dtype)
    with full_precision(values):
        return F.linear(values.reshape(-1, run * channels), weight)


def _repeat_pixels(planes: Tensor, vertical: int, horizontal: int) -> Tensor:
    count, channels, height, width = sizes(planes)
    rows = planes
    if horizontal > 1:
        rows = _multiply_in_blocks(planes.reshape(-1, 1), torch.ones(1, horizontal))
    rows = torch.cat([rows.reshape(-1, width * horizontal)] * vertical, dim=1)
    return rows.reshape(count, channels, height * vertical, width * horizontal)


def _flip_last_axis(values: Tensor) -> Tensor:
    return values @ torch.eye(sizes(values)[-1]).flip(0).to(values.dtype)


def _log(values: Tensor) -> Tensor:
    """A Padé approximation at the 128th root, within 0.004 for logarithms up to 9."""
    if math.prod(sizes(values)) < _MIN_LOG_SIZE:
        return values.log()
    root = values.float()
    for _ in range(_LOG_ROOT_COUNT):
        root = root.sqrt()
    return (2.0 ** (_LOG_ROOT_COUNT + 1) * (root - 1) / (root + 1)).to(values.dtype)


def _raise_to_power(values: Tensor, exponent: Any) -> Tensor:
    """Only small integer exponents are vectorised."""
    if isinstance(exponent, float) and math.prod(sizes(values)) >= _MIN_LOG_SIZE:
        return (_log(values) * exponent).exp()
    return values**exponent


def _interpolate(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """The exporter would compute two forms, and select one for each value."""
    return start + weight * (end - start)


def _compute_channel_maximum(planes: Tensor) -> Tensor:
    return reduce(torch.maximum, planes.split([1] * sizes(planes)[1], dim=1))


def _to_luma(planes: Tensor) -> Tensor:
    *batch, channels, height, width = sizes(planes)
    if channels == 1:
        return planes
    luma = torch.tensor([LUMA]).to(planes.dtype) @ planes.reshape(-1, 3, height * width)
    return luma.reshape(*batch, 1, height, width)


def _pixels_to_luma(pixels: Tensor) -> Tensor:
    count, height, width, channels = sizes(pixels)
    if channels == 3:
        pixels = _multiply_in_blocks(pixels.reshape(-1, 3), torch.tensor(LUMA)[:, None])
    return pixels.reshape(count, 1, height, width)


def _add_plane(pixels: Tensor, plane: Tensor) -> Tensor:
    count, height, _, channels = sizes(pixels)
    repeated = (
        _multiply_in_blocks(plane.reshape(-1, 1), torch.ones(1, 3)) if channels == 3 else plane
    )
    return (repeated.reshape(count, height, -1) + pixels.flatten(2)).reshape(sizes(pixels))


def _convolve_to_pixels(
    features: Tensor, weight: Tensor, bias: Tensor, convolve: Callable[..., Tensor]
) -> Tensor:
    """Computes 4x4 pixels per position, which fills the vectors and halves the shuffling."""
    count, _, height, width = sizes(features)
    small = weight.unflatten(0, (2, -1))
    kernel_rows = [
        torch.cat([F.pad(small, (x, 1 - x, y, 1 - y)) for x in (0, 1)], 1) for y in (0, 1)
    ]
    large_bias = bias.unflatten(0, (2, -1)).repeat(2, 2).flatten()
    kernel = torch.cat(kernel_rows).reshape(4 * sizes(weight)[0], sizes(weight)[1], 4, 4)
    blocks = as_rows(convolve(features, kernel, large_bias, 2, 1))
    rows = blocks.reshape(count * height // 2, width // 2, 4, -1).transpose(1, 2)
    return rows.reshape(count, 2 * height, 2 * width, -1)


LOWERED: dict[Callable[..., Any], Callable[..., Any]] = {
    ops.resize: _resize,
    ops.average_pool: _average_pool,
    ops.box_filter: _box_filter,
    ops.warp: _warp,
    ops.warp_other_view: _warp_other_view,
    ops.repeat_pixels: _repeat_pixels,
    ops.flip_last_axis: _flip_last_axis,
    ops.compute_channel_maximum: _compute_channel_maximum,
    torch.lerp: _interpolate,
    torch.Tensor.log: _log,
    torch.Tensor.__pow__: _raise_to_power,
    pixel_ops.to_luma: _to_luma,
    pixel_ops.pixels_to_luma: _pixels_to_luma,
    pixel_ops.add_plane: _add_plane,
    pixel_ops.convolve_to_pixels: _convolve_to_pixels,
}
