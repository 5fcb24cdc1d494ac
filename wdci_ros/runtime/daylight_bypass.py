"""Passes daylight through after metering it, without the rest of the network."""

from collections.abc import Sequence

import numpy as np
import torch

from wdci_ros.camera.images import Image
from wdci_ros.nets.base import Network
from wdci_ros.runtime.inference_module import InputSpec, State, to_tensor


@torch.no_grad()
def try_daylight_bypass(
    network: Network, views: Sequence[Image], state_decay: float, state: State
) -> State:
    """The next state, or an empty one if the frame needs the whole network. It runs on the CPU."""
    spec = InputSpec.from_image(views[0])
    indices = network.get_metering_indices(*network.get_padded_size(spec.height, spec.width))
    if indices is None:
        return {}
    rows, columns = (axis.numpy() for axis in indices)
    patches = [
        np.atleast_3d(view.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))
        for view in views
    ]
    pixels = torch.from_numpy(np.stack(patches).astype(np.float32)) / spec.pixel_scale
    exposure = {"exposure": to_tensor(state["exposure"]).cpu()}  # the rest may stay on a GPU
    return dict(network.try_daylight_bypass(pixels, exposure, torch.tensor([state_decay])))
