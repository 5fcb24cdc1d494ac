import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from support import SMALL, TENSORRT_OPERATORS, create_random_network, get_dark_pair

from wdci_ros import EnhancementError, Enhancer, WdciError
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.files.cache import get_cache_directory
from wdci_ros.nets import weights
from wdci_ros.runtime import disk_cache, export
from wdci_ros.runtime.backends.cuda import fold_constants
from wdci_ros.runtime.hardware import get_int8_weight_limit
from wdci_ros.runtime.inference_module import InferenceModule, InputSpec
from wdci_ros.runtime.rewrites import rewrite_for_cuda, rewrite_for_openvino
from wdci_training.tasks.ranges import measure_input_ranges

MODELS = ["wdci-live", "wdci", "dci"]


def compute_agreement(first, second):
    return min(map(psnr, first, second))


def compute_reference(model):
    return Enhancer(model, device="cpu", runtime="eager", precision="fp32")


@pytest.mark.parametrize("model", MODELS)
def test_the_compiled_runtime_agrees_with_eager_fp32(model):
    pair = get_dark_pair((203, 101) if model == "dci" else SMALL)
    assert (
        compute_agreement(Enhancer(model, device="cpu")(*pair), compute_reference(model)(*pair))
        > 45
    )


@pytest.mark.parametrize(("size", "mono"), [((75, 41), False), ((64, 33), True)])
def test_openvinos_passes_keep_the_result_of_frames_that_need_padding(eager, size, mono):
    pair = get_dark_pair(size, mono=mono)
    result = Enhancer(device="cpu", precision="fp32")(*pair)
    assert np.abs(np.stack(result).astype(int) - eager(*pair)).max() <= 1


@pytest.mark.skipif(not get_int8_weight_limit(), reason="this CPU has no fast int8")
def test_int8_is_the_default_where_a_file_has_ranges_and_stays_close_also_on_lamps(tmp_path):
    compiled, network = Enhancer(device="cpu"), weights.load("wdci-live")
    with_lamp = [
        cv2.circle(view.copy(), (80, 40), 9, (255, 170, 50), -1) for view in get_dark_pair()
    ]
    assert compiled.description.precision == "int8"
    assert compute_agreement(compiled(*with_lamp), compute_reference("wdci-live")(*with_lamp)) > 45
    network.ranges = {}
    weights.save(network, tmp_path / "plain.safetensors", {})
    assert Enhancer(tmp_path / "plain.safetensors", device="cpu").description.precision != "int8"


@pytest.mark.parametrize("model", MODELS)
def test_half_precision_agrees_and_is_finite_on_black_white_and_noise(model):
    half, size = Enhancer(model, device="cpu", runtime="eager", precision="fp16"), (64, 16)
    wide = [view[200:208] for view in get_dark_pair((640, 480))]
    assert compute_agreement(half(*wide), compute_reference(model)(*wide)) > 50
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    for view in (0 * noise, 0 * noise + 255, noise):
        assert (
            half(view, view[::-1])[0].shape == view.shape
        )  # it raises on values that are not finite


@pytest.mark.parametrize("rewrite", [rewrite_for_cuda, rewrite_for_openvino])
@pytest.mark.parametrize("model", MODELS)
@torch.no_grad()
def test_rewritten_layers_compute_the_same_up_to_the_border(model, rewrite):
    network = weights.load(model)
    views = torch.rand(2, 3, 24, 40, generator=torch.Generator().manual_seed(0)) / 4
    expected = network.enhance_still(views)
    rewrite(network)
    torch.testing.assert_close(network.enhance_still(views), expected, atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("model", MODELS)
def test_the_graph_that_cuda_captures_computes_the_same(model):
    graph = InferenceModule(weights.load(model), InputSpec(50, 30), "fp16")
    inputs = (
        torch.from_numpy(np.stack(get_dark_pair((50, 30)))).flatten(2),
        *graph.create_example_inputs()[1:],
    )
    expected = graph(*inputs)[0].int()
    rewrite_for_cuda(graph)
    assert all(getattr(module, "groups", 1) == 1 for module in graph.modules())
    folded = fold_constants(graph, graph.create_example_inputs(), has_cudnn=False)
    assert (folded(*inputs)[0] - expected).abs().max() <= 1
    assert "aten.arange" not in str(folded.graph)


def test_the_default_graph_compiles_in_one_piece_as_triton_needs():
    graph = InferenceModule(weights.load("wdci-live"), InputSpec(50, 30), "fp32")
    inputs = (
        torch.from_numpy(np.stack(get_dark_pair((50, 30)))).flatten(2),
        *graph.create_example_inputs()[1:],
    )
    compiled = torch.compile(graph, backend="eager", dynamic=False, fullgraph=True)
    assert (compiled(*inputs)[0].int() - graph(*inputs)[0]).abs().max() <= 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 70, 3), (67, 5), (33, 47, 3)])
def test_outputs_keep_the_input_size_and_bit_depth(model, shape):
    enhancer, view = (
        compute_reference(model),
        np.random.default_rng(0).integers(0, 40, shape, np.uint8),
    )
    narrow, wide = enhancer(view, view)[0], enhancer(*[view.astype(np.uint16) * 257] * 2)[0]
    assert (narrow.shape, narrow.dtype, wide.shape, wide.dtype) == (
        shape,
        np.uint8,
        shape,
        np.uint16,
    )
    assert np.abs(wide / 257 - narrow).max() < 0.6


def test_the_compiled_runtime_preserves_16_bits(enhancer, eager):
    coarse_views = [view.astype(np.uint16) * 256 for view in get_dark_pair((97, 65), mono=True)]
    fine_views = [view + 100 for view in coarse_views]  # the same, if cut to 8 bits
    result = enhancer(*coarse_views)[0]
    assert np.abs(enhancer(*fine_views)[0].astype(int) - result).mean() > 100
    assert len(np.unique(result)) > 1000
    assert np.abs(enhancer(*coarse_views)[0].astype(int) - eager(*coarse_views)[0]).mean() < 257


def test_results_are_not_aliased_and_strided_input_works(enhancer):
    left, right = get_dark_pair()
    first = enhancer(left, right)
    snapshot = first[0].copy()
    enhancer(right[::-1], left[:, ::-1])
    assert np.array_equal(first[0], snapshot) and np.array_equal(
        enhancer(np.asfortranarray(left), right)[0], snapshot
    )


@pytest.mark.parametrize(
    ("left", "expected_text"),
    [
        (np.zeros((96, 100, 3), np.uint8), "left is 100x96 8-bit colour, right is 160x96"),
        (np.zeros((96, 160, 3), np.float32), "left view is float32"),
        (np.zeros((96, 160, 4), np.uint8), r"shape \(96, 160, 4\)"),
        (None, "left view is NoneType"),
    ],
)
def test_invalid_views_are_rejected(eager, left, expected_text):
    with pytest.raises(WdciError, match=expected_text):
        eager(left, get_dark_pair()[1])


def test_each_model_rejects_sizes_over_its_limit(eager):
    for enhancer, side in ((eager, 4097), (compute_reference("wdci"), 2000)):
        view = np.broadcast_to(np.uint8(0), (side, side))
        with pytest.raises(WdciError, match="over the limit"):
            enhancer(view, view)


def test_values_that_are_not_finite_raise(nan_weights):
    with pytest.raises(EnhancementError, match="not finite"):
        Enhancer(nan_weights, device="cpu")(*get_dark_pair())


@pytest.mark.parametrize("part", ["meter.decide", "down1.mix", "step_size", "match_head", "detail"])
@pytest.mark.parametrize("channels", [1, 3])
@torch.no_grad()
def test_a_nan_in_any_module_propagates_to_the_mean(part, channels):
    network = weights.load("wdci-live")
    network.get_submodule(part).bias[:2] = torch.nan
    graph = InferenceModule(network, InputSpec(32, 32, channels), "fp32")
    assert graph(*graph.create_example_inputs())[graph.output_names.index("mean")].isnan()


def test_missing_damaged_and_foreign_weight_files(tmp_path):
    whole, path = weights.locate("wdci-live").read_bytes(), tmp_path / "weights.safetensors"
    cases = [
        (None, "no weight file at"),
        (whole[:5000], "damaged"),
        (whole[:-9] + b"flipped!!", "checksum"),
        (safetensors.torch.save({"a": torch.ones(1)}), "lacks wdci_ros metadata"),
        (whole.replace(b'"format_version":"2"', b'"format_version":"9"'), "has format 9"),
    ]
    for content, tokens in cases:
        if content:
            path.write_bytes(content)
        with pytest.raises(WdciError, match=tokens):
            Enhancer(path)


def test_the_graph_cache_is_bounded_and_its_damage_is_harmless(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    graph = InferenceModule(
        weights.build("wdci", {"width": 4, "iam": False, "dtem": False}), InputSpec(8, 8), "fp32"
    )
    model = export.get_cached_onnx(graph)
    (entry,) = get_cache_directory("graphs").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    with (old := entry.with_name("old")).open("wb") as file:
        file.truncate(disk_cache.MAX_CACHE_BYTES)
    os.utime(old, (0, 0))
    assert len(export.get_cached_onnx(graph)) == len(model) and list(
        get_cache_directory("graphs").iterdir()
    ) == [entry]
    assert entry.read_bytes()[-100:] == model[-100:]
    monkeypatch.setenv(
        "XDG_CACHE_HOME", str(entry)
    )  # not a directory, so not even root can write there
    assert len(export.get_cached_onnx(graph)) == len(model)


@pytest.mark.parametrize("model", MODELS)
def test_an_export_runs_as_a_model_and_needs_only_tensorrt_operators(wdci, tmp_path, model):
    import onnx

    path = tmp_path / "model.onnx"
    assert "agrees with PyTorch" in wdci("export", "--model", model, "--size", "70x40", "-o", path)
    assert {node.op_type for node in onnx.load(path).graph.node} <= set(TENSORRT_OPERATORS.split())
    exported, pair = Enhancer(path, device="cpu"), get_dark_pair((70, 40))
    assert compute_agreement(exported.stream()(*pair, 0.0), compute_reference(model)(*pair)) > 45
    with pytest.raises(WdciError, match="was exported for"):
        exported(*get_dark_pair())


def test_inference_loads_no_telemetry_training_or_ros():
    script = """
import sys, numpy, wdci_ros
view = numpy.zeros((96, 160, 3), "u1")
wdci_ros.Enhancer(device="cpu")(view, view)
print(*(name for name, module in sys.modules.items() if module))
"""
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "openvino" in loaded
    assert not {"openvino_telemetry", "wdci_training", "rclpy", "pytorch_wavelets"} & set(loaded)


@pytest.mark.skipif(not get_int8_weight_limit(), reason="this CPU has no fast int8")
def test_a_network_without_rules_agrees_in_int8(tmp_path):
    network, pair = create_random_network(), get_dark_pair((256, 96))
    pixels = torch.from_numpy(np.stack(pair)) / 256
    arguments = pixels, network.create_initial_state(pixels), torch.zeros(1), ("disparity",)
    network.ranges = measure_input_ranges(network, lambda _: network(*arguments), [{}])
    assert {"down2.convolution", "depth_head.downsample"} <= network.ranges.keys()
    weights.save(network, path := tmp_path / "random.safetensors", {})
    actual, expected = (
        Enhancer(path, runtime=runtime, precision=precision).stream(depth=True)(*pair, 0.0)
        for runtime, precision in (("openvino", "int8"), ("eager", "fp32"))
    )
    assert psnr(actual.left, expected.left) > 40
    assert np.abs(actual.confidence - expected.confidence).mean() < 0.01
