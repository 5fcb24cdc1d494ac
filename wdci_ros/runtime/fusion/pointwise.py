"""Rules that merge two pointwise operations into one."""

from typing import Any

import torch
from torch.fx import Node

from wdci_ros.runtime.fusion.nodes import (
    ACCUMULATING,
    SIGNS,
    Affine,
    aten,
    create_affine,
    get_dtype,
    get_shape,
    is_exclusive,
    list_terms,
    parse_affine,
)

_PROMOTING = (*SIGNS, *ACCUMULATING, *ACCUMULATING.values())


def _parse_scale(producer: Any, consumer: Node) -> Affine | None:
    affine = parse_affine(producer) if is_exclusive(producer, consumer) else None
    return affine if affine and not affine.offset else None


def merge_scalar_operations(node: Node) -> Node | None:
    outer = parse_affine(node)
    if not outer or not is_exclusive(outer.source, node):
        return None
    if not (inner := parse_affine(outer.source)):
        return None
    offset = inner.offset * outer.scale + outer.offset
    return create_affine(inner.source, inner.scale * outer.scale, offset)


def merge_scale_into_sum(node: Node) -> Node | None:
    for base, term, factor in list_terms(node):
        if scaled := _parse_scale(term, node):
            keywords: dict[str, Any] = {"alpha": factor * scaled.scale}
            return node.graph.call_function(aten.add.Tensor, (base, scaled.source), keywords)
    return None


def _is_product(producer: Any, consumer: Node) -> bool:
    return (
        is_exclusive(producer, consumer)
        and producer.target in ACCUMULATING
        and all(get_dtype(factor) == get_dtype(consumer) for factor in producer.args)
    )


def merge_product_into_sum(node: Node) -> Node | None:
    for base, term, factor in list_terms(node):
        if _is_product(term, node):
            operation = ACCUMULATING[term.target]
            return node.graph.call_function(operation, (base, *term.args), {"value": factor})
    return None


def merge_scale_into_product(node: Node) -> Node | None:
    if (affine := parse_affine(node)) and _is_product(affine.source, node):
        product, (_, scale, offset) = affine.source, affine
        factors = list(product.args)
    elif node.target in ACCUMULATING and all(isinstance(factor, Node) for factor in node.args):
        product, offset, factors = node, 0.0, list(node.args)
        indices = (0, 1) if node.target is aten.mul.Tensor else (0,)
        scaled = {index: _parse_scale(factors[index], node) for index in indices}
        if not (match := next(((i, entry) for i, entry in scaled.items() if entry), None)):
            return None
        factors[match[0]], scale = match[1].source, match[1].scale
    else:
        return None
    keywords = {"dtype": get_dtype(node), "device": node.meta["val"].device}
    base = node.graph.call_function(aten.full.default, ([], offset), keywords)
    return node.graph.call_function(
        ACCUMULATING[product.target], (base, *factors), {"value": scale}
    )


def remove_upcast(node: Node) -> Node | None:
    """Type promotion converts to float32 as it reads, if another operand has that type."""
    if node.target not in _PROMOTING or get_dtype(node) != torch.float32:
        return None
    operands = node.all_input_nodes
    for operand in operands:
        is_upcast = operand.target is aten._to_copy.default and is_exclusive(operand, node)
        others = (other for other in operands if other is not operand)
        if (
            is_upcast
            and get_dtype(operand.args[0]) == torch.float16
            and any(get_dtype(o) == torch.float32 and get_shape(o) for o in others)
        ):
            node.replace_input_with(operand, operand.all_input_nodes[0])
            break
    return None
