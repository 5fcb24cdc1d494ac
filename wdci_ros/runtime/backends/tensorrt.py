"""TensorRT 10.3 to 11, through its own Python API, on torch's tensors and streams."""

import hashlib
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from wdci_ros.errors import EnhancementError
from wdci_ros.runtime import disk_cache
from wdci_ros.runtime.child_process import call_in_child_process

MIN_VERSION = (10, 3)
_TORCH_DTYPES = {
    "FLOAT": torch.float32,
    "HALF": torch.float16,
    "INT32": torch.int32,
    "UINT8": torch.uint8,
}


def explain_missing_tensorrt() -> str:
    """Why TensorRT cannot be used, or nothing if it can."""
    if find_spec("tensorrt") is None:
        return "the tensorrt Python package is not installed"
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        return f"tensorrt cannot be imported: {error}"
    if tuple(map(int, tensorrt.__version__.split(".")[:2])) < MIN_VERSION:
        return f"TensorRT {tensorrt.__version__} is older than {'.'.join(map(str, MIN_VERSION))}"
    return ""


def compute_engine_key(model: bytes, gpu: object, version: str) -> str:
    """An engine is specific to its graph and weights, the GPU, and TensorRT's version."""
    return hashlib.sha256(model + repr((gpu, version)).encode()).hexdigest()


def build_engine(model: bytes, device_index: int) -> bytes:
    """The network is strongly typed, so disparities and the exposure stay in float32."""
    import tensorrt

    torch.cuda.set_device(device_index)
    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    builder = tensorrt.Builder(logger)
    network = builder.create_network(
        1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    )
    parser = tensorrt.OnnxParser(network, logger)
    if not parser.parse(model):
        errors = (parser.get_error(index).desc() for index in range(parser.num_errors))
        raise EnhancementError(f"TensorRT cannot parse the graph: {'; '.join(errors)}")
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    if plan is None:
        raise EnhancementError("TensorRT cannot build an engine")
    return bytes(plan)


class TensorRtEngine:
    """Called with tensors by port name. It enqueues on torch's current stream."""

    def __init__(self, model: bytes, device: torch.device) -> None:
        import tensorrt

        index = torch.cuda.current_device() if device.index is None else device.index
        gpu = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
        key = compute_engine_key(model, gpu, tensorrt.__version__)
        build = partial(call_in_child_process, build_engine, model, index)
        plan = disk_cache.get_or_build("engines", key, build)
        with torch.cuda.device(index):
            self._logger = tensorrt.Logger(tensorrt.Logger.ERROR)
            self._runtime = tensorrt.Runtime(self._logger)
            self._engine: Any = self._runtime.deserialize_cuda_engine(plan)
            if self._engine is None:
                raise EnhancementError("TensorRT cannot load its engine")
            self._context = self._engine.create_execution_context()
        engine = self._engine
        self._input_names: list[str] = []
        self._ports: dict[str, Tensor] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            dtype = _TORCH_DTYPES[engine.get_tensor_dtype(name).name]
            shape = tuple(engine.get_tensor_shape(name))
            self._ports[name] = torch.zeros(shape, dtype=dtype, device=device)
            self._context.set_tensor_address(name, self._ports[name].data_ptr())
            if engine.get_tensor_mode(name) == tensorrt.TensorIOMode.INPUT:
                self._input_names.append(name)

    def __call__(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        for name in self._input_names:
            self._ports[name].copy_(inputs[name])  # which widens int16, a type that TensorRT lacks
        if not self._context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise EnhancementError("TensorRT failed to run its engine")
        outputs = {name: port for name, port in self._ports.items() if name not in inputs}
        return outputs | {"enhanced": outputs["enhanced"].to(inputs["views"].dtype)}
