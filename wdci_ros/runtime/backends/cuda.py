"""CUDA: one captured graph for each input spec. Bytes go up, and come down into pinned memory."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.fx.experimental.proxy_tensor import make_fx

from wdci_ros.camera.images import Image
from wdci_ros.runtime.fusion import fuse_kernels
from wdci_ros.runtime.inference_module import InferenceModule, State, split_state, to_tensor
from wdci_ros.runtime.quiet import silence_compilers
from wdci_ros.runtime.rewrites import rewrite_for_cuda

_WARM_UP_COUNT = 3  # cuDNN picks its kernels in these runs, which it cannot do during a capture
Result = TypeVar("Result")
NamedStep = Callable[[dict[str, Tensor]], dict[str, Tensor]]  # from input ports to output ports
_capture_lock = threading.Lock()  # on torch 2.4 to 2.6, a replay throws during another's capture
# A message's pixels are read-only, and are only read.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class CudaGraphCallable(Generic[Result]):
    """Calls `function`, and once that is warm, a CUDA graph of it, which reuses its tensors."""

    def __init__(self, function: Callable[[], Result], stream: torch.cuda.Stream) -> None:
        self._function, self._stream = function, stream
        self._graph, self._call_count = torch.cuda.CUDAGraph(), 0

    def __call__(self) -> Result:
        self._call_count += 1
        if self._call_count <= _WARM_UP_COUNT:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._result = self._function()
            self._stream.synchronize()
            return self._result
        if self._call_count == _WARM_UP_COUNT + 1:
            # Thread-local, so that other threads can go on using the GPU.
            with (
                _capture_lock,
                torch.cuda.graph(
                    self._graph, stream=self._stream, capture_error_mode="thread_local"
                ),
            ):
                self._result = self._function()
        with _capture_lock:
            self._graph.replay()
        return self._result


def fold_constants(module: InferenceModule, inputs: tuple[Tensor, ...], has_cudnn: bool) -> Any:
    """Precomputes all that depends only on the weights and the size, such as Haar kernels."""
    traced = make_fx(module)(*inputs)
    fuse_kernels(traced.graph, has_cudnn)
    folded = split_const_subgraphs(traced, device_for_folded_attrs=str(inputs[0].device))
    folded.run_folding()
    return folded


@torch.no_grad()
def create_torch_step(
    module: InferenceModule, device: torch.device, uses_triton: bool
) -> NamedStep:
    """Triton takes a minute to compile, and a Jetson lacks it by default."""
    rewrite_for_cuda(module)
    module.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    silence_compilers()
    if uses_triton:
        function = torch.compile(module, dynamic=False)
    else:
        function = fold_constants(
            module, module.create_example_inputs(device), device.type == "cuda"
        )
    return lambda inputs: dict(zip(module.output_names, function(*inputs.values()), strict=True))


class CudaRunner:
    """Uploads, compute and downloads have a stream each, so that calls from threads overlap."""

    @torch.no_grad()
    def __init__(self, step: NamedStep, inputs: Mapping[str, Tensor], device: torch.device) -> None:
        self._upload_stream, self._compute_stream, self._download_stream = (
            torch.cuda.Stream(device) for _ in range(3)
        )
        self._enqueue_lock = threading.Lock()
        self._inputs = ports = {name: value.to(device) for name, value in inputs.items()}
        torch.cuda.synchronize(device)
        with torch.cuda.stream(self._compute_stream):
            self._replay = CudaGraphCallable(lambda: step(ports), self._compute_stream)
            for _ in range(_WARM_UP_COUNT + 1):
                self._state_names = tuple(split_state(self._replay())[1])

    def __call__(
        self, views: Sequence[Image], controls: Mapping[str, Image], state: State
    ) -> tuple[dict[str, Image], State]:
        with torch.cuda.stream(self._upload_stream):
            uploaded = torch.empty_like(self._inputs["views"])
            # The driver pins these in pieces as it sends them, which beats pinning them first.
            for view, array in zip(uploaded, views, strict=True):
                view.copy_(torch.from_numpy(np.ascontiguousarray(array)), non_blocking=True)
        with self._enqueue_lock, torch.cuda.stream(self._compute_stream):
            for name in controls.keys() & self._inputs.keys():
                self._inputs[name].copy_(torch.from_numpy(controls[name]), non_blocking=True)
            for name in self._state_names:
                port = self._inputs[name]
                port.copy_(to_tensor(state[name])) if name in state else port.zero_()
            self._compute_stream.wait_stream(self._upload_stream)
            self._inputs["views"].copy_(uploaded)
            # The next replay overwrites the results.
            outputs, state = split_state({k: v.clone() for k, v in self._replay().items()})
            is_computed = self._compute_stream.record_event()
        with torch.cuda.stream(self._download_stream):
            self._download_stream.wait_event(is_computed)
            # torch recycles pinned memory, so callers can keep these uncopied.
            downloads = {
                name: _allocate_pinned(output).copy_(output, non_blocking=True)
                for name, output in outputs.items()
            }
            self._download_stream.record_event().synchronize()
        return {name: download.numpy() for name, download in downloads.items()}, state


def _allocate_pinned(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, pin_memory=True)
