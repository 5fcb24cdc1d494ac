"""OpenVINO, the fastest runtime that we measured on the CPU."""

import sys
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wdci_ros.camera.images import Image
from wdci_ros.runtime import disk_cache
from wdci_ros.runtime.backends.openvino_lowering import OpenVinoLowering
from wdci_ros.runtime.backends.openvino_passes import apply_passes
from wdci_ros.runtime.export import compute_module_key, get_cached_onnx
from wdci_ros.runtime.inference_module import InferenceModule, State, split_state, to_numpy
from wdci_ros.runtime.rewrites import rewrite_for_openvino

_CPU_PROPERTIES = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")


def import_openvino() -> Any:
    """Importing OpenVINO reports to Intel, unless its telemetry package is missing."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def _load_compiled_model(module: InferenceModule, threads: int, in_background: bool) -> Any:
    """Importing a cached result takes a fifth of the time that compiling does."""
    openvino = import_openvino()
    core, compiled = openvino.Core(), None
    settings = {
        # Keep the graph's own types: disparities and gains do not survive bf16.
        "INFERENCE_PRECISION_HINT": openvino.Type.dynamic,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # the robot's other processes share these cores
    }

    def compile_model() -> bytes:
        nonlocal compiled
        model = core.read_model(get_cached_onnx(module, in_background, OpenVinoLowering))
        apply_passes(model, openvino.opset13)
        compiled = core.compile_model(model, "CPU", settings)
        return bytes(compiled.export_model().getvalue())

    cpu = [core.get_property("CPU", name) for name in _CPU_PROPERTIES]
    key = compute_module_key(module, openvino.__version__, cpu, threads)
    blob = disk_cache.get_or_build("openvino", key, compile_model)
    return compiled or core.import_model(blob, "CPU", settings)


class OpenVinoRunner:
    def __init__(
        self, module: InferenceModule, threads: int = 0, in_background: bool = False
    ) -> None:
        rewrite_for_openvino(module)
        compiled = _load_compiled_model(module, threads, in_background)
        self._request = compiled.create_infer_request()
        self._views = self._request.get_input_tensor(0).data
        self._zero_inputs = {
            name: np.zeros_like(self._request.get_tensor(port).data)
            for port in compiled.inputs
            for name in port.get_names() & set(module.input_names[1:])
        }
        templates = (tensor.data for tensor in self._request.output_tensors)
        self._outputs = {
            name: partial(np.empty, array.shape, array.dtype)
            for name, array in zip(module.output_names, templates, strict=True)
        }
        self._wrap_array = partial(import_openvino().Tensor, shared_memory=True)
        self._lock = threading.Lock()

    def __call__(
        self, views: Sequence[Image], controls: Mapping[str, Image], state: State
    ) -> tuple[dict[str, Image], State]:
        results = {name: allocate() for name, allocate in self._outputs.items()}
        # OpenVINO reads these in place, and does not keep them alive.
        inputs = {
            name: to_numpy(value)
            for name, value in {**self._zero_inputs, **state, **controls}.items()
        }
        with self._lock:
            np.stack(views, out=self._views)
            for name in self._zero_inputs:
                self._request.set_tensor(name, self._wrap_array(inputs[name]))
            for index, array in enumerate(results.values()):
                self._request.set_output_tensor(index, self._wrap_array(array))
            self._request.infer(share_outputs=True)
        return split_state(results)
