"""Reads the nodes of a graph that `make_fx` has traced."""

from typing import Any, NamedTuple

import torch
from torch.fx import Node

aten = torch.ops.aten
SIGNS = {aten.add.Tensor: 1, aten.sub.Tensor: -1}
ACCUMULATING: dict[Any, Any] = {
    aten.mul.Tensor: aten.addcmul.default,
    aten.div.Tensor: aten.addcdiv.default,
}


class Affine(NamedTuple):
    """`source * scale + offset`."""

    source: Node
    scale: float
    offset: float


def get_dtype(node: Any) -> torch.dtype | None:
    return getattr(getattr(node, "meta", {}).get("val"), "dtype", None)


def get_shape(node: Node) -> tuple[int, ...]:
    return tuple(node.meta["val"].shape)


def is_exclusive(producer: Any, consumer: Node) -> bool:
    """Whether only `consumer` reads `producer`, and in the same floating-point type."""
    dtype = get_dtype(producer)
    return bool(dtype and dtype.is_floating_point and len(producer.users) == 1) and (
        dtype == get_dtype(consumer)
    )


def parse_affine(node: Any) -> Affine | None:
    if len(node.args) < 2 or not isinstance(node.args[1], int | float):
        return None
    source, value, *positional = node.args
    if get_dtype(source) != get_dtype(node):
        return None
    if node.target is aten.rsub.Scalar:
        return Affine(source, -node.kwargs.get("alpha", positional[0] if positional else 1), value)
    if node.target in SIGNS:
        return Affine(source, 1, SIGNS[node.target] * node.kwargs.get("alpha", 1) * value)
    if node.target in ACCUMULATING:
        return Affine(source, value if node.target is aten.mul.Tensor else 1 / value, 0)
    return None


def create_affine(source: Node, scale: float, offset: float) -> Node:
    return source.graph.call_function(aten.rsub.Scalar, (source, offset, -scale))


def list_terms(node: Node) -> list[tuple[Any, Any, float]]:
    """The ways to write a sum of two tensors as `base + factor * term`."""
    if node.target not in SIGNS or not isinstance(node.args[1], Node):
        return []
    first, second = node.args
    alpha: Any = node.kwargs.get("alpha", 1)
    factor = SIGNS[node.target] * alpha
    return [(first, second, factor), *[(second, first, 1.0)] * (factor == 1)]
