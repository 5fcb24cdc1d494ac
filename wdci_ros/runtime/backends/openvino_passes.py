"""Changes to an OpenVINO model that keep its results, up to rounding. Each moves fewer bytes."""

from typing import Any

import numpy as np

_LAYOUT_OPERATIONS = ("Reshape", "Gather", "Concat", "VariadicSplit")  # they change no value
_MAX_FEATURE, _FEATURE_LEVEL_COUNT = 2048.0, 2**24  # a quantiser that is too fine to matter


def apply_passes(model: Any, ops: Any) -> None:
    """`ops` is an OpenVINO operator set."""
    _convert_bytes_late(model, ops)
    _crop_bytes(model, ops)
    _remove_identity_conversions(model)
    _share_quantised_features(model, ops)
    _fuse_residual_sums(model, ops)
    model.validate_nodes_and_infer_types()


def _convert_bytes_late(model: Any, ops: Any) -> None:
    """Each reader scales the input's bytes for itself, so the frame is never stored as floats."""
    views = model.get_parameters()[0]
    if views.get_element_type().size > 1:
        return
    scale = _get_only_consumer(_get_only_consumer(views))
    factor = scale.input_value(1)
    scale.output(0).replace(views.output(0))
    holds_bytes = {views.get_name()}
    for node in model.get_ordered_ops():
        ports = [
            port
            for port in node.inputs()
            if port.get_source_output().get_node().get_name() in holds_bytes
        ]
        if ports and node.get_type_name() in _LAYOUT_OPERATIONS:
            for zeros in (port for port in node.inputs() if port.get_element_type().is_real()):
                zeros.replace_source_output(ops.convert(zeros.get_source_output(), "u8").output(0))
            node.validate_and_infer_types()
            holds_bytes.add(node.get_name())
            continue
        for port in ports:
            kind = (node if node.get_type_name() == "Convert" else factor).get_element_type()
            terms = (ops.convert(term, kind) for term in (port.get_source_output(), factor))
            port.replace_source_output(ops.multiply(*terms).output(0))


def _crop_bytes(model: Any, ops: Any) -> None:
    """Padding comes off after the result has been turned into bytes."""
    result = model.get_results()[0]
    convert = result.input_value(0).get_node()
    last = first = convert.input_value(0).get_node()
    if last.get_type_name() != "Slice":
        return
    while (producer := first.input_value(0).get_node()).get_type_name() == "Slice":
        first = producer
    converted = ops.convert(first.input_value(0), convert.get_element_type())
    first.input(0).replace_source_output(converted.output(0))
    convert.output(0).replace(last.output(0))


def _remove_identity_conversions(model: Any) -> None:
    """The passes below match chains of operations, which these would interrupt."""
    output_names = {name for port in model.outputs for name in port.get_names()}
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Convert" or node.output(0).get_names() & output_names:
            continue
        if node.get_input_element_type(0) == node.get_element_type():
            node.output(0).replace(node.input_value(0))


def _share_quantised_features(model: Any, ops: Any) -> None:
    """All readers of a ReLU get the bytes that one convolution needs, so no floats are stored."""
    for quantiser in model.get_ordered_ops():
        if _list_producer_types(quantiser, 3) != ["FakeQuantize", "Multiply", "Relu"]:
            continue
        scale = quantiser.input_value(0).get_node()
        steps = ops.divide(np.float32(1), scale.input_value(1))
        for port in scale.input_value(0).get_target_inputs():
            if port.get_node().get_name() != scale.get_name():
                levels = ops.convert(_get_only_consumer(quantiser), "f32")
                port.replace_source_output(ops.multiply(levels, steps).output(0))


def _fuse_residual_sums(model: Any, ops: Any) -> None:
    """OpenVINO folds a sum into an int8 convolution only if that ends in a quantiser."""
    limits = [np.float32(sign * _MAX_FEATURE) for sign in (-1, 1, -1, 1)]
    for node in model.get_ordered_ops():
        if _list_producer_types(node, 3) == ["Add", "Multiply", "Convolution"]:
            port, *others = node.output(0).get_target_inputs()
            if not others and port.get_node().get_type_name() == "Add":
                quantised = ops.fake_quantize(node, *limits, _FEATURE_LEVEL_COUNT)
                port.replace_source_output(quantised.output(0))


def _list_producer_types(node: Any, count: int) -> list[str]:
    """The types of `node` and of its producers along first inputs, `count` at most."""
    if count == 1 or not node.get_input_size():
        return [node.get_type_name()]
    return [node.get_type_name(), *_list_producer_types(node.input_value(0).get_node(), count - 1)]


def _get_only_consumer(node: Any) -> Any:
    (port,) = node.output(0).get_target_inputs()
    return port.get_node()
