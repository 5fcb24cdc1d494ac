"""The input ranges of wdci-live's larger convolutions, which int8 inference needs."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from wdci_ros.nets.base import InputRange, Tensors
from wdci_ros.nets.layers import Convolution
from wdci_ros.nets.live.network import WdciLive

# The rounding of the first two would go straight into the exposure and the state. The others are
# faster in float32, since their input is stored in that type anyway.
_FLOAT_PARTS = ("meter.", "memory.", "down3.", "difference.", "depth_head.context.0")
# The hand-written rules amplify the rounding errors of these parts.
_RULE_FLOAT_PARTS = (
    *("down1.", "down2.", "output_convolution"),
    *("confidence_head.", "matcher.up.1", "matcher.refine"),
)
_IMAGE_LAYER = "down1.convolution"  # its channels depend on the camera, so they share one range
_MATCHER_HEADROOM = 1.6  # whole frames give larger scores than crops do
_MAX_POSITIONS = 20_000  # per layer and batch
_QUANTILE = 0.9999
_MAX_CHANNEL_RATIO = 16  # a channel that was idle here must not be clipped to nothing


@torch.no_grad()
def measure_input_ranges(
    network: WdciLive, run_batch: Callable[[Tensors], object], batches: Iterable[Tensors]
) -> dict[str, InputRange]:
    inputs_by_layer: dict[str, list[Tensor]] = defaultdict(list)
    float_parts = _FLOAT_PARTS + (_RULE_FLOAT_PARTS if network.config.uses_rules else ())
    names = {
        module: name
        for name, module in network.named_modules()
        if _gains_from_int8(module) and not name.startswith(float_parts)
    }

    def record_input(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].transpose(0, 1).flatten(1)
        if names[module] == _IMAGE_LAYER:
            values = values.reshape(1, -1)
        stride = values.shape[1] // _MAX_POSITIONS | 1
        inputs_by_layer[names[module]].append(values[:, ::stride].float().cpu().clone())

    with ExitStack() as hooks:
        for module in names:
            hooks.enter_context(module.register_forward_pre_hook(record_input))
        for batch in batches:
            run_batch(batch)
    return {
        name: _compute_range(torch.cat(parts, 1), _MATCHER_HEADROOM if "matcher" in name else 1)
        for name, parts in inputs_by_layer.items()
    }


def _gains_from_int8(layer: nn.Module) -> bool:
    """A kernel of one row or column saves less time than the conversion of its input takes."""
    if isinstance(layer, nn.Conv2d):
        return min(layer.kernel_size) >= 2 and layer.bias is not None
    return isinstance(layer, Convolution)


def _compute_range(values: Tensor, headroom: float) -> InputRange:
    peaks = values.abs().kthvalue(max(int(_QUANTILE * values.shape[1]), 1)).values
    peaks = peaks.clamp(min=max(float(peaks.max()) / _MAX_CHANNEL_RATIO, 1e-3))
    return InputRange(bool(values.min() < 0), (headroom * peaks).tolist())
