"""The interface between a network and the runtimes and trainer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from wdci_ros.nets.pixels import sizes

Tensors = Mapping[str, Tensor]
DEPTH_MAPS = ("confidence", "disparity")


@dataclass(frozen=True)
class Options:
    """Choices made at run time, which no weight file fixes."""

    cross_view: bool = True
    max_disparity: int = 0  # pixels; 0 follows the image width
    strength: float = -1.0  # the share of the enhancement to use; below 0 the network chooses
    memory: bool = True  # whether past frames are merged into the present one
    output_mode: str = "matching"  # or "viewing", which is fully denoised


class NetworkOutput(NamedTuple):
    """A network's outputs for one pair."""

    enhanced: Tensor  # shaped like the pixels, in float32 or their float16
    mean: Tensor  # finite only if all of `enhanced` is
    strength: Tensor  # 0 if `enhanced` is just the pixels
    state: Tensors  # for the next pair
    maps: Tensors  # those that were asked for, each (pairs, H, W) and of the left view
    auxiliary: Any = None  # read only by the losses


class InputRange(NamedTuple):
    """The range of a convolution's input in training."""

    signed: bool
    peaks: list[float]  # for each channel, or one for all


class Network(nn.Module):
    """Enhances views in 0..1, stacked as [lefts, rights]."""

    architecture: ClassVar[str]
    multiple: ClassVar[int] = 8  # sides are padded to a multiple of this
    max_pixels: ClassVar[int] = 2048 * 1536
    map_names: ClassVar[tuple[str, ...]] = ()  # what it can give besides the images
    int8_sensitive_parts: ClassVar[tuple[str, ...]] = ()  # parts that need more than 7-bit weights
    accepts_single_view: ClassVar[bool] = False  # in place of a pair, if `cross_view` is off

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self.options = Options()
        self.ranges: dict[str, InputRange] = {}  # of the convolutions that may run in int8

    @property
    def has_history(self) -> bool:
        """Whether its state holds past frames, which a still can do without."""
        return False

    def create_initial_state(self, pixels: Tensor) -> dict[str, Tensor]:
        """Zeros for each thing that is handed from one pair to the next."""
        return {}

    def forward(
        self, pixels: Tensor, state: Tensors, state_decay: Tensor, maps: Collection[str] = ()
    ) -> NetworkOutput:
        """Takes padded pixels (views, H, W, C), grey or RGB. `state_decay=0` resets the state."""
        raise NotImplementedError

    def get_metering_indices(self, height: int, width: int) -> tuple[Tensor, Tensor] | None:
        """The rows and columns of a padded frame that `try_daylight_bypass` needs, if it exists."""
        return None

    def try_daylight_bypass(self, patches: Tensor, state: Tensors, state_decay: Tensor) -> Tensors:
        """The next state if the frame would pass through unchanged, and otherwise an empty one.

        Parts of the state that it leaves out are reset.
        """
        raise NotImplementedError

    def set_precision(self, dtype: torch.dtype) -> None:
        """Converts the parts that are safe in `dtype`."""
        self.to(dtype)

    def get_padded_size(self, height: int, width: int) -> tuple[int, int]:
        return height + -height % self.multiple, width + -width % self.multiple

    def pad(self, pixels: Tensor) -> Tensor:
        """Repeats the last row and column up to the size that `forward` needs."""
        size = sizes(pixels)[1:3]
        for axis, length, requested in zip((1, 2), size, self.get_padded_size(*size), strict=True):
            if requested > length:
                last = torch.full((requested - length,), length - 1, device=pixels.device)
                pixels = torch.cat([pixels, pixels.index_select(axis, last)], axis)
        return pixels

    def enhance_still(self, views: Tensor) -> Tensor:
        """A pair with no past, as (views, 3, H, W) of any size."""
        _, _, height, width = sizes(views)
        pixels = self.pad(views.permute(0, 2, 3, 1))
        step = self(pixels, self.create_initial_state(pixels), views.new_zeros(1))
        return step.enhanced[:, :height, :width].permute(0, 3, 1, 2)
