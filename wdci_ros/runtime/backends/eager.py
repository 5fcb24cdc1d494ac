"""Plain PyTorch: the reference that the other runtimes are checked against."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from wdci_ros.camera.images import Image
from wdci_ros.runtime.inference_module import InferenceModule, State, split_state, to_tensor


class EagerRunner:
    def __init__(self, module: InferenceModule, device: torch.device) -> None:
        self._module, self._device = module.to(device), device
        inputs = module.create_example_inputs(device)
        self._default_inputs = dict(zip(module.input_names, inputs, strict=True))

    @torch.no_grad()
    def __call__(
        self, views: Sequence[Image], controls: Mapping[str, Image], state: State
    ) -> tuple[dict[str, Image], State]:
        arrays = {**state, "views": np.ascontiguousarray(np.stack(views)), **controls}
        inputs = {name: to_tensor(array).to(self._device) for name, array in arrays.items()}
        results = self._module(*(self._default_inputs | inputs).values())
        outputs, state = split_state(dict(zip(self._module.output_names, results, strict=True)))
        return {name: value.contiguous().cpu().numpy() for name, value in outputs.items()}, state
