"""A network as every runtime runs it: the bytes of a pair in, the bytes of a pair out."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wdci_ros.camera.images import Image, describe_form
from wdci_ros.nets.base import Network
from wdci_ros.nets.pixels import sizes
from wdci_ros.runtime.hardware import has_bf16
from wdci_ros.runtime.int8 import quantise

PRECISIONS = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
NEXT_STATE_PREFIX = "next_"  # an output named next_X is the next pair's input X


class InputSpec(NamedTuple):
    """Everything that a compiled network is specific to."""

    width: int
    height: int
    channels: int = 3
    bits: int = 8
    maps: tuple[str, ...] = ()  # requested besides the images
    is_video: bool = True  # stills need no temporal filter
    shares: bool = True  # whether the views' rows match, so that they can be fused
    views: int = 2

    @classmethod
    def from_image(cls, image: Image) -> "InputSpec":
        return cls(image.shape[1], image.shape[0], 1 if image.ndim == 2 else 3, 8 * image.itemsize)

    def __str__(self) -> str:
        return describe_form(*self.image_format)

    @property
    def image_format(self) -> tuple[int, int, int, int]:
        return self.width, self.height, self.channels, self.bits

    @property
    def tensor_shape(self) -> tuple[int, int, int]:
        return self.views, self.height, self.width * self.channels

    @property
    def pixel_scale(self) -> float:
        """Divided by 256, not 255, bytes are exact in half precision."""
        return 256.0 * ((2**self.bits - 1) // 255)

    @property
    def transfer_dtype(self) -> type:
        """16-bit pixels are passed as signed words, since older torch has no uint16."""
        return np.uint8 if self.bits == 8 else np.int16


State = dict[str, Any]  # in one runtime's own array type, on its device; empty at the start
# Takes the views, the controls and the state. Returns new arrays for the outputs, and the next
# state. Several threads may call it at once.
Runner = Callable[[Sequence[Image], dict[str, Image], State], tuple[dict[str, Image], State]]


def run_step(
    runner: Runner,
    spec: InputSpec,
    views: Sequence[Image],
    state_decay: float,
    brightness: float,
    state: State,
) -> tuple[dict[str, Image], State]:
    """A single view is duplicated if `spec` takes pairs."""
    rows: list[Image] = [v.reshape(spec.tensor_shape[1:]).view(spec.transfer_dtype) for v in views]
    controls = {"keep": state_decay, "brightness": brightness}
    arrays = {name: np.array([value], np.float32) for name, value in controls.items()}
    return runner(rows * (spec.views // len(views)), arrays, state)


def to_numpy(value: Any) -> Image:
    """Converts a part of any runtime's state."""
    if isinstance(value, np.ndarray):
        return value
    return np.array((value.cpu() if isinstance(value, Tensor) else value).numpy(), order="C")


def to_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(to_numpy(value))


def split_state(results: Mapping[str, Any]) -> tuple[dict[str, Any], State]:
    """Separates a step's outputs from its next state."""
    prefix = NEXT_STATE_PREFIX
    outputs = {name: value for name, value in results.items() if not name.startswith(prefix)}
    return outputs, {name[len(prefix) :]: results[name] for name in results if name not in outputs}


class InferenceModule(nn.Module):
    """Besides the images, it outputs `mean`, which shows a NaN, and `strength`, 0 in daylight."""

    def __init__(self, network: Network, spec: InputSpec, precision: str) -> None:
        super().__init__()
        self.network, self.spec = copy.deepcopy(network), spec
        self.network.options = dataclasses.replace(
            network.options,
            cross_view=network.options.cross_view and spec.shares,
            memory=network.options.memory and spec.is_video,
        )
        if precision == "int8":
            self.dtype = torch.bfloat16 if has_bf16(torch.device("cpu")) else torch.float32
            quantise(self.network, self.dtype)
        else:
            self.dtype = PRECISIONS[precision]
            self.network.set_precision(self.dtype)
        self.eval().requires_grad_(False)
        self._pixel_scale = spec.pixel_scale  # torch 2.5 cannot compile a NamedTuple's property
        self.port_dtype = spec.transfer_dtype  # a runtime without int16 sets int32
        # Not on the meta device, whose first use takes torch 2.5 three seconds.
        smallest = torch.zeros(spec.views, network.multiple, network.multiple, spec.channels)
        self.state_names = tuple(self.network.create_initial_state(smallest))
        self.input_names = ("views", *self.state_names, "keep", "brightness")
        next_names = (NEXT_STATE_PREFIX + name for name in self.state_names)
        self.output_names = ("enhanced", *next_names, "mean", *spec.maps, "strength")

    def create_example_inputs(self, device: torch.device | None = None) -> tuple[Tensor, ...]:
        """A black pair with no history, in the order of `input_names`."""
        views = torch.from_numpy(np.zeros(self.spec.tensor_shape, self.port_dtype)).to(device)
        controls = torch.zeros(1, device=device), torch.ones(1, device=device)
        return views, *self._create_initial_state(device).values(), *controls

    def _create_initial_state(self, device: torch.device | None) -> dict[str, Tensor]:
        width, height, channels, *_ = self.spec
        size = self.network.get_padded_size(height, width)
        pixel = torch.zeros((), dtype=self.dtype, device=device)
        return self.network.create_initial_state(pixel.expand(self.spec.views, *size, channels))

    def forward(self, views: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        *state_values, state_decay, brightness = others
        width, height, channels, bits, maps, *_ = self.spec
        max_value, scale = 2**bits - 1, self._pixel_scale
        if bits == 8:
            values = views * torch.full((1,), 1 / scale, dtype=self.dtype, device=views.device)
        else:
            values = views.float()
            values = (values + 65536.0 * (values < 0)) * (1 / scale)
        pixels = self.network.pad(values.reshape(-1, height, width, channels))

        state = dict(zip(self.state_names, state_values, strict=True))
        output = self.network(pixels, state, state_decay, maps)

        values = output.enhanced.flatten(2)
        levels = (values * (brightness * scale).to(values.dtype) + 0.5).clamp(0, max_value)
        if bits == 16:
            levels = levels.floor() - 65536.0 * (levels >= 32768)
        if levels.shape != views.shape:
            levels = levels[:, :height, : width * channels]
        return (
            levels.to(views.dtype),
            *(output.state[name].reshape(sizes(part)) for name, part in state.items()),
            output.mean.reshape(1),
            # The reshape gives an exported port a constant shape.
            *(
                output.maps[name][0, :height, :width].float().reshape(height, width)
                for name in maps
            ),
            output.strength.reshape(1),
        )
