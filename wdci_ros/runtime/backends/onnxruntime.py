"""ONNX Runtime, which runs exported files on the CPU or through its CUDA provider."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError, format_error
from wdci_ros.runtime.inference_module import NEXT_STATE_PREFIX, State, split_state, to_numpy

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_ARRAY_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def choose_provider(device: str) -> str:
    import onnxruntime

    has_cuda = _CUDA in onnxruntime.get_available_providers()
    provider = _CUDA if has_cuda and device != "cpu" else _CPU
    _check_provider(provider, device)
    return provider


def _check_provider(provider: str, device: str) -> None:
    if device.startswith("cuda") and provider == _CPU:
        raise WdciError(f"device {device} was requested, but ONNX Runtime has no CUDA provider")


class OnnxRunner:
    def __init__(self, model: bytes, device: str = "auto", threads: int = 0) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        self._device_id = int(device.partition(":")[2] or 0)
        gpu_providers = [(_CUDA, {"device_id": self._device_id})] * (
            choose_provider(device) == _CUDA
        )
        try:
            self._session: Any = onnxruntime.InferenceSession(
                model, options, [*gpu_providers, (_CPU, {})]
            )
        except Exception as error:  # its errors share no narrower class
            raise WdciError(f"ONNX Runtime cannot load the model: {format_error(error)}") from error
        self._provider: str = self._session.get_providers()[0]
        _check_provider(self._provider, device)
        self._inputs = {port.name: port for port in self._session.get_inputs()}
        self._output_names = [port.name for port in self._session.get_outputs()]
        self._value_type = onnxruntime.OrtValue

    def __call__(
        self, views: Sequence[Image], controls: Mapping[str, Image], state: State
    ) -> tuple[dict[str, Image], State]:
        try:
            return self._run_session(views, controls, state)
        except Exception as error:  # they are no RuntimeErrors, which is what callers expect
            raise RuntimeError(f"ONNX Runtime failed: {format_error(error)}") from error

    def _run_session(
        self, views: Sequence[Image], controls: Mapping[str, Image], state: State
    ) -> tuple[dict[str, Image], State]:
        binding = self._session.io_binding()
        arrays = {"views": np.ascontiguousarray(np.stack(views)), **controls}
        for name, port in self._inputs.items():
            if isinstance(state.get(name), self._value_type):
                binding.bind_ortvalue_input(name, state[name])
                continue
            if name in state:
                arrays[name] = to_numpy(state[name])
            elif name not in arrays:
                arrays[name] = np.zeros(port.shape, _ARRAY_TYPES[port.type])
            binding.bind_cpu_input(name, arrays[name])
        for name in self._output_names:
            stays_on_gpu = name.startswith(NEXT_STATE_PREFIX) and self._provider != _CPU
            binding.bind_output(name, *(("cuda", self._device_id) if stays_on_gpu else ()))
        self._session.run_with_iobinding(binding)
        results = dict(zip(self._output_names, binding.get_outputs(), strict=True))
        outputs, state = split_state(results)
        return {name: np.array(value.numpy()) for name, value in outputs.items()}, state
