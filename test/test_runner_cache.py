"""`runtime: auto` with the CPU's runtimes: it starts at once, changes over, and rejects."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from support import TENSORRT_OPERATORS, create_engine, get_dark_pair, wait_until

from wdci_ros import EnhancementError, Enhancer, WdciError
from wdci_ros.cli.doctor import describe_gpu_runtime
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.files.cache import get_cache_directory
from wdci_ros.nets import weights
from wdci_ros.nets.base import DEPTH_MAPS
from wdci_ros.ros.failsafe import FailsafeStream
from wdci_ros.runtime import export, runner_cache
from wdci_ros.runtime.backends.eager import EagerRunner
from wdci_ros.runtime.backends.onnxruntime import OnnxRunner
from wdci_ros.runtime.backends.tensorrt import compute_engine_key, explain_missing_tensorrt
from wdci_ros.runtime.child_process import call_in_child_process
from wdci_ros.runtime.inference_module import InferenceModule, InputSpec, run_step
from wdci_ros.runtime.models import RuntimeCandidates, RuntimeConfig
from wdci_ros.runtime.probe import check_agreement, run_probe
from wdci_ros.runtime.runner_cache import REFERENCE, RunnerCache

SIZE = (96, 64)
SPEC = InputSpec(*SIZE)
CLIP = [[np.roll(view, n, axis=1) for view in get_dark_pair(SIZE)] for n in range(6)]


def test_a_stream_keeps_its_state_from_any_runtime_to_any_other(eager):
    runners = [
        create_engine(runtime=name, precision="fp32").runners.get_runner(SPEC)
        for name in ("eager", "openvino", "onnxruntime")
    ]
    stream, state = eager.stream(), {}
    for frame, index in enumerate([0, 1, 2, 0, 2, 1]):
        decay = np.exp(-0.1) * (frame > 0)
        outputs, state = run_step(runners[index], SPEC, CLIP[frame], decay, 1, state)
        expected = stream(*CLIP[frame], 0.03 * frame).left
        assert psnr(outputs["enhanced"][0].reshape(expected.shape), expected) > 55
    assert psnr(eager(*CLIP[-1]).left, expected) < 50


def test_a_cached_compilation_needs_no_graph_and_gives_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = Enhancer(device="cpu", runtime="openvino")(*CLIP[0])
    (graph,) = get_cache_directory("graphs").iterdir()
    graph.unlink()
    actual = Enhancer(device="cpu", runtime="openvino")(*CLIP[0])
    assert np.array_equal(actual, expected) and not graph.exists()


def test_the_fallback_runs_until_a_faster_runtime_is_compiled():
    runners = create_engine(precision="fp32").runners

    def enhance():
        return run_step(runners.get_runner_nowait(SPEC), SPEC, CLIP[0], 0, 1, {})[0]["enhanced"][0]

    before = enhance()
    assert runners.description.runtime == "eager" and not runners.is_compiled(SPEC)
    runners.compile_in_background(SPEC)
    wait_until(lambda: runners.is_compiled(SPEC))
    assert runners.description.runtime == "openvino" and psnr(enhance(), before) > 55


@pytest.mark.parametrize("name", DEPTH_MAPS)
def test_the_probe_detects_wrong_depth_beside_a_correct_image(name):
    spec = SPEC._replace(maps=DEPTH_MAPS)
    expected = run_probe(create_engine(runtime="eager").runners.get_runner(spec), spec)
    check_agreement(expected, expected)
    actual = expected._replace(maps=expected.maps | {name: 0.5 * expected.maps[name]})
    with pytest.raises(EnhancementError, match="its depth differs"):
        check_agreement(actual, expected)


def test_a_runtime_that_disagrees_is_rejected_with_one_line(tmp_path, caplog, eager):
    network = weights.load("wdci-live")
    network.ranges = {
        name: input_range._replace(peaks=[peak / 100 for peak in input_range.peaks])
        for name, input_range in network.ranges.items()
    }
    weights.save(network, tmp_path / "clipped.safetensors", {})
    enhancer = Enhancer(tmp_path / "clipped.safetensors", device="cpu")
    if enhancer.description.precision != "int8":
        pytest.skip("this CPU has no fast int8")
    assert psnr(enhancer(*CLIP[0]).left, eager(*CLIP[0]).left) > 45
    assert enhancer.description.runtime == "openvino" != enhancer.description.precision != "int8"
    (line,) = caplog.messages
    assert line.startswith("openvino in int8 is rejected: it agrees with PyTorch to only")


def test_runtimes_that_cannot_be_built_are_rejected_and_slow_ones_come_later(caplog, monkeypatch):
    """CUDA graphs and TensorRT really do fail to build on a CPU."""
    monkeypatch.setattr(runner_cache, "CALLS_BEFORE_SLOW_BUILDS", 2)
    model = create_engine().model
    slow = [RuntimeConfig("tensorrt", "fp32"), RuntimeConfig("onnxruntime", "fp32")]
    model.candidates = RuntimeCandidates([RuntimeConfig("graph", "fp16")], REFERENCE, slow)
    runners = RunnerCache(model)
    assert isinstance(runners.get_runner(SPEC), EagerRunner)
    assert runners.description.runtime == "eager"
    wait_until(lambda: isinstance(runners.get_runner(SPEC), OnnxRunner))
    assert runners.description.runtime == "onnxruntime"
    assert [line.split()[0] for line in caplog.messages] == ["graph", "tensorrt"]


def test_onnx_runtimes_errors_are_runtime_errors():
    model = export.export_standalone_onnx(weights.load("dci"), InputSpec(16, 16), "fp32")
    with pytest.raises(RuntimeError, match="ONNX Runtime failed"):
        run_step(OnnxRunner(model, "cpu"), SPEC, CLIP[0], 0, 1, {})


def test_tensorrt_gets_constant_shapes_and_only_types_and_operators_that_it_has():
    spec = InputSpec(70, 40, 1, 16, DEPTH_MAPS)
    module = InferenceModule(weights.load("wdci-live"), spec, "fp16")
    module.port_dtype = np.int32
    content = export.trace_to_onnx(module)
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(content)).graph
    assert {node.op_type for node in graph.node} <= set(TENSORRT_OPERATORS.split())
    for value in (*graph.input, *graph.output, *graph.value_info):
        assert value.type.tensor_type.elem_type != onnx.TensorProto.INT16
    for port in (*graph.input, *graph.output):
        assert all(axis.dim_value > 0 for axis in port.type.tensor_type.shape.dim), port.name
    assert export.create_zero_inputs(content)["views"].shape == spec.tensor_shape

    views = [view.astype(np.uint16) * 257 for view in get_dark_pair((70, 40), mono=True)]
    views[0][0, 0] = 65535
    int32_views = [view.view(np.int16).astype(np.int32) for view in views]
    controls = {"keep": np.zeros(1, "f4"), "brightness": np.ones(1, "f4")}
    actual = OnnxRunner(content, "cpu")(int32_views, controls, {})[0]["enhanced"].astype(np.uint16)
    expected = Enhancer(device="cpu", runtime="eager", precision="fp32")(*views)
    assert np.abs(actual.astype(int) - expected).mean() < 128


def test_each_model_gpu_and_version_has_its_own_tensorrt_engine():
    cases = [(b"a", "Orin", "10.3"), (b"b", "Orin", "10.3"), (b"a", "H100", "10.3")]
    assert len({compute_engine_key(*case) for case in [*cases, (b"a", "Orin", "11.0")]}) == 4


@pytest.mark.skipif(not explain_missing_tensorrt(), reason="TensorRT is installed")
def test_doctor_explains_why_tensorrt_is_unavailable():
    assert f"Not tensorrt: {explain_missing_tensorrt()}" in describe_gpu_runtime()
    with pytest.raises(WdciError, match="does not run on cpu"):
        Enhancer(device="cpu", runtime="tensorrt")


def test_a_child_process_returns_bytes_or_names_its_error():
    assert call_in_child_process(bytes.fromhex, "6869") == b"hi"
    with pytest.raises(EnhancementError, match="fromhex failed: ValueError"):
        call_in_child_process(bytes.fromhex, "no")


def test_a_compiling_child_process_ends_with_its_parent(tmp_path):
    marker = tmp_path / "child"
    child_code = (
        f"import os, time; open({str(marker)!r}, 'w').write(str(os.getpid())); time.sleep(300)"
    )
    script = (
        "from wdci_ros.runtime.child_process import call_in_child_process\n"
        f"call_in_child_process(exec, {child_code!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        wait_until(lambda: marker.exists() and marker.read_text())
        parent.send_signal(signal.SIGTERM)
    command_line = f"/proc/{marker.read_text()}/exe"  # which a zombie no longer has
    wait_until(lambda: not os.path.exists(command_line))  # noqa: PTH110


def test_a_slow_uncompiled_network_falls_back_to_a_plain_gain():
    stream, counts = FailsafeStream(create_engine(precision="fp32")), []
    entry = stream.engine.runners._get_entry(SPEC)
    with entry.compile_lock:  # holds the compilation up
        for index, stream.has_backlog in enumerate([False, True, False, True, False]):
            stream(*CLIP[index], 0.03 * index)
            counts.append(stream.plain_gain_count)
    assert counts == [0, 1, 1, 2, 3] and not stream.is_compiled
    wait_until(lambda: stream.engine.runners.is_compiled(SPEC))
    stream(*CLIP[5], 0.15)
    assert stream.plain_gain_count == 3 and stream.is_compiled


def test_a_cold_node_drops_no_pair_while_it_compiles(harness, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start()
    harness.send_until_output()
    harness.wait_until(lambda: harness.get_count("published"))  # not a status from before that
    while harness.values.get("runtime") != "openvino" or harness.status.message == "preparing":
        harness.send_and_receive()
        time.sleep(0.1)
    assert harness.get_count("dropped_overload") == harness.get_count("network_failures") == 0
    assert harness.get_count("plain_gain_pairs") < harness.get_count("published")
