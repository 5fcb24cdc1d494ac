"""The two kinds of model file, and how each runtime's runner is built from them.

They hold no compiled state. `RunnerCache` decides what to build, and when.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch

from wdci_ros.camera.images import check_size
from wdci_ros.errors import WdciError
from wdci_ros.nets import migrations, weights
from wdci_ros.nets.base import Network, Options
from wdci_ros.runtime import export, hardware
from wdci_ros.runtime.backends.cuda import CudaRunner, create_torch_step
from wdci_ros.runtime.backends.eager import EagerRunner
from wdci_ros.runtime.backends.onnxruntime import OnnxRunner, choose_provider
from wdci_ros.runtime.backends.openvino import OpenVinoRunner, import_openvino
from wdci_ros.runtime.backends.tensorrt import TensorRtEngine, explain_missing_tensorrt
from wdci_ros.runtime.inference_module import PRECISIONS, InferenceModule, InputSpec, Runner

_RUNTIMES = {
    "cpu": ("openvino", "onnxruntime", "eager"),
    "cuda": ("graph", "triton", "tensorrt", "eager"),
}


class Description(NamedTuple):
    model: str
    device: str
    runtime: str
    precision: str

    def __str__(self) -> str:
        return f"{self.model} on {self.device} ({self.runtime}, {self.precision})"


class RuntimeConfig(NamedTuple):
    runtime: str
    precision: str


class RuntimeCandidates(NamedTuple):
    """Each list is in order of preference. Without a `fallback`, there is only `quick[0]`."""

    quick: Sequence[RuntimeConfig]  # compiled in seconds
    fallback: RuntimeConfig | None = None  # needs no compilation
    slow: Sequence[RuntimeConfig] = ()  # compiled in minutes


class Model(Protocol):
    candidates: RuntimeCandidates
    map_names: tuple[str, ...]
    network: Network | None

    def describe(self, config: RuntimeConfig) -> Description: ...

    def resolve_input_spec(self, spec: InputSpec) -> InputSpec:
        """The spec that serves for this one. It raises if the model cannot take it."""

    def build_runner(self, config: RuntimeConfig, spec: InputSpec, in_background: bool) -> Runner:
        """With `in_background`, it leaves the GIL to a live stream."""


class WeightsModel:
    """A weight file, which any runtime can compile for any input."""

    def __init__(
        self, path: str, device: str, precision: str, runtime: str, threads: int, options: Options
    ) -> None:
        self._device, self._threads = hardware.choose_device(device), threads
        runtimes = _RUNTIMES[self._device.type]
        if runtime not in ("auto", *runtimes):
            raise WdciError(
                f"runtime {runtime!r} does not run on {self._device}; use {', '.join(runtimes)}"
            )
        self._network = weights.load(path)
        self._network.options = options
        self.network: Network | None = self._network
        self.map_names = self._network.map_names if options.cross_view else ()
        first = runtimes[0] if runtime == "auto" else runtime
        if not (configs := self._list_configs(first, precision)):
            usable = ", ".join(self._list_precisions(first))
            raise WdciError(f"precision {precision!r} is not available here; use {usable}")
        self.candidates = RuntimeCandidates(configs[:1])
        if runtime == "auto":
            self.candidates = self._list_all_candidates(configs, precision)
        elif runtime == "openvino":
            import_openvino()  # if it is missing, say so now and not at the first frame
        elif runtime == "tensorrt" and (reason := explain_missing_tensorrt()):
            raise WdciError(f"runtime 'tensorrt' is not available: {reason}")

    def describe(self, config: RuntimeConfig) -> Description:
        return Description(self._network.architecture, str(self._device), *config)

    def resolve_input_spec(self, spec: InputSpec) -> InputSpec:
        network = self._network
        check_size(spec.width, spec.height, network.max_pixels)
        if not set(spec.maps) <= set(self.map_names):
            raise WdciError("only wdci-live gives depth, and only with cross_view")
        return spec._replace(
            is_video=spec.is_video or not network.has_history,
            shares=spec.shares and network.options.cross_view,
            views=spec.views if network.accepts_single_view else 2,
        )

    def build_runner(self, config: RuntimeConfig, spec: InputSpec, in_background: bool) -> Runner:
        module, device = InferenceModule(self._network, spec, config.precision), self._device
        if config.runtime == "eager":
            return EagerRunner(module, device)
        if config.runtime == "openvino":
            return OpenVinoRunner(module, self._threads, in_background)
        if config.runtime == "onnxruntime":
            model = export.get_cached_onnx(module, in_background)
            return OnnxRunner(model, str(device), self._threads)
        inputs = dict(zip(module.input_names, module.create_example_inputs(), strict=True))
        if config.runtime == "tensorrt":
            module.port_dtype = np.uint8 if spec.bits == 8 else np.int32
            engine = TensorRtEngine(export.get_cached_onnx(module, in_background), device)
            return CudaRunner(engine, inputs, device)
        step = create_torch_step(module, device, uses_triton=config.runtime == "triton")
        return CudaRunner(step, inputs, device)

    def _list_all_candidates(
        self, preferred: list[RuntimeConfig], precision: str
    ) -> RuntimeCandidates:
        if self._device.type == "cpu":
            others = (
                self._list_configs("onnxruntime", precision) if find_spec("onnxruntime") else []
            )
            return RuntimeCandidates([*preferred, *others], RuntimeConfig("eager", "fp32"))
        slow = [name for name, reason in explain_gpu_runtimes().items() if not reason]
        fallback, *others = (preferred[0]._replace(runtime=name) for name in ("eager", *slow))
        return RuntimeCandidates(preferred, fallback, others)

    def _list_configs(self, runtime: str, precision: str) -> list[RuntimeConfig]:
        usable = self._list_precisions(runtime)
        return [RuntimeConfig(runtime, name) for name in usable if precision in ("auto", name)]

    def _list_precisions(self, runtime: str) -> list[str]:
        """The fastest first."""
        if self._device.type == "cuda":
            return ["fp16", "fp32"]
        if runtime == "openvino":
            has_int8 = bool(self._network.ranges) and hardware.get_int8_weight_limit() > 0
            return ["int8"] * has_int8 + ["bf16"] * hardware.has_bf16(self._device) + ["fp32"]
        return list(PRECISIONS) if runtime == "eager" else ["fp32"]


class ExportedModel:
    """A file from `wdci export`, which fixes the input, the precision and the options."""

    network: Network | None = None

    def __init__(self, path: str, device: str, threads: int, options: Options) -> None:
        if device != "auto" and not device.startswith("cuda"):
            hardware.choose_device(device)
        self._path, self._device, self._threads = weights.locate(Path(path)), device, threads
        self._content = self._path.read_bytes()
        self._metadata, self._spec = export.read_export_info(self._content, path)
        exported_options = migrations.migrate_export_options(self._metadata["options"])
        if options != Options() and repr(options) != exported_options:
            raise WdciError(
                f"{path} was exported with {exported_options}; export it again to change that"
            )
        self.map_names = self._spec.maps
        has_gpu = device != "cpu" and torch.cuda.is_available()
        runtime = "tensorrt" if has_gpu and not explain_missing_tensorrt() else "onnxruntime"
        self.candidates = RuntimeCandidates([RuntimeConfig(runtime, self._metadata["precision"])])
        self._device_name = (
            str(hardware.choose_device(device))
            if runtime == "tensorrt"
            else choose_provider(device)
        )

    def describe(self, config: RuntimeConfig) -> Description:
        return Description(self._metadata["architecture"], self._device_name, *config)

    def resolve_input_spec(self, spec: InputSpec) -> InputSpec:
        if not set(spec.maps) <= set(self.map_names):
            raise WdciError(f"{self._path} gives no depth; export it again with --depth")
        if spec.image_format != self._spec.image_format:
            raise WdciError(f"{self._path} was exported for {self._spec}, not {spec}")
        return self._spec

    def build_runner(self, config: RuntimeConfig, spec: InputSpec, in_background: bool) -> Runner:
        if config.runtime == "onnxruntime":
            return OnnxRunner(self._content, self._device, self._threads)
        device = hardware.choose_device(self._device)
        inputs = export.create_zero_inputs(self._content)
        return CudaRunner(TensorRtEngine(self._content, device), inputs, device)


def explain_gpu_runtimes() -> dict[str, str]:
    """For the runtimes that beat `graph`, fastest first: why each is unavailable, if it is."""
    triton = "" if hardware.has_triton() else "it needs the triton package and a C compiler"
    return {"tensorrt": explain_missing_tensorrt(), "triton": triton}
