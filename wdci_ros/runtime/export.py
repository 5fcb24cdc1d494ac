"""ONNX from an inference module."""

import hashlib
import io
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from wdci_ros.errors import WdciError
from wdci_ros.nets.base import DEPTH_MAPS, Network
from wdci_ros.runtime import disk_cache
from wdci_ros.runtime.child_process import call_in_child_process
from wdci_ros.runtime.inference_module import InferenceModule, InputSpec
from wdci_ros.runtime.quiet import silence_compilers

OPSET = 17  # TensorRT 10.3 reads up to 20
Lowering = Callable[[], AbstractContextManager[object]]  # a runtime's forms of some operations
_export_lock = threading.Lock()  # the exporter keeps global state


class ExportInfo(NamedTuple):
    metadata: dict[str, str]
    spec: InputSpec


def trace_to_onnx(module: InferenceModule, lowering: Lowering = nullcontext) -> bytes:
    file, inputs = io.BytesIO(), module.create_example_inputs()
    with _export_lock, torch.no_grad(), lowering():
        silence_compilers()
        # It is deprecated, but dynamo's takes ten times as long, and its graph is slower.
        torch.onnx.export(
            module,
            inputs,
            file,  # type: ignore[arg-type]
            input_names=module.input_names,
            output_names=module.output_names,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()


def get_cached_onnx(
    module: InferenceModule, in_background: bool = False, lowering: Lowering = nullcontext
) -> bytes:
    """Tracing holds the GIL, so with `in_background` another process does it."""
    trace = partial(call_in_child_process, trace_to_onnx) if in_background else trace_to_onnx
    key = compute_module_key(module, lowering.__name__)
    return disk_cache.get_or_build("graphs", key, partial(trace, module, lowering))


def export_standalone_onnx(network: Network, spec: InputSpec, precision: str) -> bytes:
    """With the metadata that lets the file serve as a model."""
    import onnx

    model = onnx.load_from_string(trace_to_onnx(InferenceModule(network, spec, precision)))
    metadata = {
        "architecture": network.architecture,
        "precision": precision,
        "options": repr(network.options),
        **spec._asdict(),
    }
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return bytes(model.SerializeToString())


def read_export_info(model: bytes, source: object) -> ExportInfo:
    """What `export_standalone_onnx` recorded."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_from_string(model)
    except DecodeError as error:
        raise WdciError(f"cannot load {source}: it is damaged, or no ONNX file") from error
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    if not {"architecture", "options", "bits"} <= metadata.keys():
        raise WdciError(f"{source} was not written by `wdci export`")
    width, height, channels, bits = (int(metadata[name]) for name in InputSpec._fields[:4])
    has_depth = {port.name for port in proto.graph.output} >= set(DEPTH_MAPS)
    return ExportInfo(metadata, InputSpec(width, height, channels, bits, DEPTH_MAPS * has_depth))


def create_zero_inputs(model: bytes) -> dict[str, Tensor]:
    """One tensor for each input port of an ONNX model."""
    import numpy as np
    import onnx

    types = {port.name: port.type.tensor_type for port in onnx.load_from_string(model).graph.input}
    return {
        name: torch.from_numpy(
            np.zeros(
                [axis.dim_value for axis in tensor_type.shape.dim],
                onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type),
            )
        )
        for name, tensor_type in types.items()
    }


def compute_module_key(module: InferenceModule, *extras: object) -> str:
    network = module.network
    identity = network.architecture, network.settings, network.options, module.spec
    digest = hashlib.sha256(repr((identity, module.port_dtype, torch.__version__, extras)).encode())
    digest.update(_compute_source_digest())
    for tensor in network.state_dict().values():
        digest.update(str(tensor.dtype).encode() + tensor.float().numpy().tobytes())
    return digest.hexdigest()


@cache
def _compute_source_digest() -> bytes:
    """So that an upgrade never runs the graphs of the version before."""
    runtime = Path(__file__).parent
    sources = sorted([*runtime.rglob("*.py"), *(runtime.parent / "nets").rglob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
