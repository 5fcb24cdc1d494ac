"""Shapes, types and colour conversion, for every network."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

LUMA = (0.299, 0.587, 0.114)
Operation = TypeVar("Operation", bound=Callable[..., Tensor])


def overridable(function: Operation) -> Operation:
    """Lets a runtime's `TorchFunctionMode` replace `function` with a form that it runs faster."""

    @wraps(function)
    def dispatch(tensor: Tensor, *arguments: Any) -> Tensor:
        if not torch.compiler.is_compiling() and has_torch_function_unary(tensor):
            return handle_torch_function(dispatch, (tensor,), tensor, *arguments)
        return function(tensor, *arguments)

    return cast(Operation, dispatch)


def sizes(tensor: Tensor) -> list[int]:
    """Plain integers, so that an exported graph holds constants and no shape arithmetic."""
    return [int(size) for size in tensor.shape]


def arithmetic_type(pixels: Tensor) -> torch.dtype:
    """float16 is fine enough for sums of pixels, and halves what a GPU moves. bfloat16 is not."""
    return torch.float16 if pixels.dtype == torch.float16 else torch.float32


def full_precision(tensor: Tensor) -> torch.autocast:
    """Suspends training's mixed precision."""
    return torch.autocast("cuda" if tensor.is_cuda else "cpu", enabled=False)


@overridable
def to_luma(planes: Tensor) -> Tensor:
    """(..., 1 or 3, H, W) to (..., 1, H, W)."""
    if sizes(planes)[-3] == 1:
        return planes
    red, green, blue = planes.chunk(3, dim=-3)
    return (LUMA[0] * red).add(green, alpha=LUMA[1]).add(blue, alpha=LUMA[2])


@overridable
def pixels_to_luma(pixels: Tensor) -> Tensor:
    """Interleaved pixels (N, H, W, 1 or 3) to a plane (N, 1, H, W)."""
    return to_luma(pixels.permute(0, 3, 1, 2))


@overridable
def add_plane(pixels: Tensor, plane: Tensor) -> Tensor:
    """Adds a plane (N, 1, H, W) to each channel of interleaved pixels."""
    return pixels + plane.permute(0, 2, 3, 1)


@overridable
def convolve_to_pixels(
    features: Tensor, weight: Tensor, bias: Tensor, convolve: Callable[..., Tensor]
) -> Tensor:
    """A 3x3 convolution to blocks of 2x2 interleaved pixels, ordered (row, column, colour)."""
    blocks = convolve(features, weight, bias, 1, 1).permute(0, 2, 3, 1)
    count, height, width, _ = sizes(blocks)
    rows = blocks.reshape(count, height, width, 2, -1).transpose(2, 3)
    return rows.reshape(count, 2 * height, 2 * width, -1)
