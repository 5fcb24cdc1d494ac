"""Rules that merge a pointwise operation into a convolution or a linear layer."""

from typing import Any

from torch import Tensor
from torch.fx import Node

from wdci_ros.runtime.fusion.nodes import (
    aten,
    create_affine,
    get_shape,
    is_exclusive,
    list_terms,
    parse_affine,
)


def merge_scale_into_convolution(node: Node) -> Node | None:
    """The new weights are constants, which `fold_constants` computes once."""
    affine = parse_affine(node)
    if not affine or not is_exclusive(affine.source, node):
        return None
    if affine.source.target is not aten.convolution.default or affine.source.args[2] is None:
        return None
    arguments: list[Any] = list(affine.source.args)
    arguments[1] = create_affine(arguments[1], affine.scale, 0)
    arguments[2] = create_affine(arguments[2], affine.scale, affine.offset)
    return node.graph.call_function(aten.convolution.default, tuple(arguments))


def merge_scales_into_weights(node: Node) -> None:
    """Scalar operations on the parts of a linear layer's or a 1x1 convolution's input."""
    is_linear = node.target is aten.addmm.default
    if not is_linear and node.target is not aten.convolution.default:
        return
    arguments: list[Any] = list(node.args)
    input_index, weight_index, bias_index = (1, 2, 0) if is_linear else (0, 1, 2)
    reader, source, weight = node, arguments[input_index], arguments[weight_index]
    if not is_linear and (get_shape(weight)[2:] != (1, 1) or arguments[6] or any(arguments[4])):
        return
    if source.target is aten._to_copy.default and len(source.users) == 1:
        reader, source = source, source.args[0]
    parts = [source]
    if source.target is aten.cat.default and source.args[1:] == (1,) and len(source.users) == 1:
        reader, parts = source, list(source.args[0])
    scales, offsets = list[float](), list[float]()
    for part in parts:
        affine = len(part.users) == 1 and parts.count(part) == 1 and parse_affine(part)
        if affine:
            reader.replace_input_with(part, affine.source)
        scales += [affine.scale if affine else 1] * get_shape(part)[1]
        offsets += [affine.offset if affine else 0] * get_shape(part)[1]
    if set(scales) == {1} and not any(offsets):
        return
    arguments = list(node.args)
    arguments[weight_index], arguments[bias_index] = (
        node.graph.call_function(function, (weight, values, *extras))
        for function, values, extras in (
            (_scale_inputs, scales, (is_linear,)),
            (_offset_inputs, offsets, (is_linear, arguments[bias_index])),
        )
    )
    node.args = tuple(arguments)


def _scale_inputs(weight: Tensor, scales: list[float], is_linear: bool) -> Tensor:
    """A linear layer's weight is (inputs, outputs)."""
    return weight * weight.new_tensor(scales).view((-1, 1) if is_linear else (-1, 1, 1))


def _offset_inputs(
    weight: Tensor, offsets: list[float], is_linear: bool, bias: Tensor | None
) -> Tensor:
    change = (weight.T if is_linear else weight.flatten(1)) @ weight.new_tensor(offsets)
    return change if bias is None else bias + change


def _get_relu_input(node: Node, target: Any) -> Any:
    """The producer of a ReLU's input, if it calls `target` and has no other reader."""
    is_match = node.target is aten.relu.default and is_exclusive(node.args[0], node)
    return node.args[0] if is_match and node.all_input_nodes[0].target is target else None


def merge_relu_into_linear(node: Node) -> Node | None:
    linear = _get_relu_input(node, aten.addmm.default)
    return linear and node.graph.call_function(aten._addmm_activation.default, linear.args)


def merge_relu_into_convolution(node: Node) -> Node | None:
    """cuDNN adds the bias in the same kernel too."""
    convolution = _get_relu_input(node, aten.convolution.default)
    operation, addend = aten.cudnn_convolution_relu.default, []
    if total := _get_relu_input(node, aten.add.Tensor):
        for base, term, factor in list_terms(total):
            is_convolution = is_exclusive(term, total) and term.target is aten.convolution.default
            if is_convolution and factor == 1 and get_shape(base) == get_shape(term):
                convolution, operation = term, aten.cudnn_convolution_add_relu.default
                addend = [base, 1]
    if not convolution:
        return None
    features, weight, bias, *geometry, is_transposed, _, groups = convolution.args
    arguments = features, weight, *addend, bias, *geometry, groups
    return None if is_transposed else node.graph.call_function(operation, arguments)
