"""State and named outputs, through every runtime."""

import pickle

import numpy as np
import pytest
import torch
from support import create_camera, darken, get_dark_pair
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from wdci_ros import Enhancer, WdciError
from wdci_ros.camera.images import to_grey, to_rgb
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.nets import weights
from wdci_ros.runtime.inference_module import InferenceModule, InputSpec
from wdci_ros.runtime.rewrites import rewrite_for_cuda

SIZE = (96, 64)


def run_stream(stream):
    """The scene changes, so that each frame's result depends on those before."""
    clip = [
        [np.roll(view, 9 * n, axis=1) // (1 + n % 2) * (1 + n % 2) for view in get_dark_pair(SIZE)]
        for n in range(4)
    ]
    return [stream(*pair, index / 30) for index, pair in enumerate(clip)], clip


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime", "exported"])
def test_a_stream_equals_eager_in_every_runtime(wdci, tmp_path, eager, runtime):
    if runtime == "exported":
        wdci("export", "--size", "96x64", "--precision", "fp32", "-o", tmp_path / "live.onnx")
        enhancer = Enhancer(tmp_path / "live.onnx", device="cpu")
    else:
        enhancer = Enhancer(device="cpu", runtime=runtime, precision="fp32")
    expected, clip = run_stream(eager.stream())
    assert psnr(eager(*clip[-1]).left, expected[-1].left) < 50  # so a lost state would show
    for _ in range(2):  # the second stream must not inherit from the first
        result, _ = run_stream(enhancer.stream())
        assert min(map(psnr, np.concatenate(result), np.concatenate(expected))) > 60


def test_a_result_has_named_parts_and_only_the_maps_that_were_asked_for(eager):
    compiled, rig = (
        Enhancer(device="cpu", precision="fp32"),
        (create_camera(0, (75, 41)), create_camera(1, (75, 41))),
    )
    result = compiled.stream(depth=True)(*get_dark_pair((75, 41)), 0.0, rig)
    left, right = copy = pickle.loads(pickle.dumps(result))
    assert np.array_equal((left, right), (result.left, result.right)) and copy.rig == rig
    expected = eager.stream(depth=True)(*get_dark_pair((75, 41)), 0.0).maps["disparity"]
    assert expected.shape == (41, 75) and np.abs(copy.maps["disparity"] - expected).mean() < 0.01
    assert not eager(*get_dark_pair()).maps
    assert (
        "disparity"
        not in InferenceModule(weights.load("wdci-live"), InputSpec(8, 8), "fp32").output_names
    )
    with pytest.raises(WdciError, match="only wdci-live gives depth"):
        Enhancer("dci", runtime="eager").stream(depth=True)(*get_dark_pair(), 0.0)


class DeviceOnlyMode(TorchDispatchMode):
    """Fails on what a CUDA graph cannot capture: a CPU tensor, or a value read by the host."""

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a host sync"
        assert torch.Tag.dynamic_output_shape not in operation.tags, "a host sync"
        result = operation(*arguments, **(options or {}))
        for leaf in tree_leaves((arguments, options, result)):
            assert not torch.is_tensor(leaf) or leaf.is_meta, f"a CPU tensor in {operation}"
        return result


@pytest.mark.parametrize(
    ("model", "frame"),
    [
        ("wdci-live", InputSpec(641, 479)),
        ("wdci-live", InputSpec(640, 480, 1, 16, ("confidence", "disparity"))),
        ("wdci-live", InputSpec(1920, 1080)),
        ("wdci", InputSpec(641, 479)),
        ("dci", InputSpec(641, 479, 1)),
    ],
)
def test_the_cuda_graph_never_touches_the_host(model, frame):
    graph, meta = InferenceModule(weights.load(model), frame, "fp16"), torch.device("meta")
    rewrite_for_cuda(graph)
    graph.to(device=meta, memory_format=torch.channels_last)
    inputs = graph.create_example_inputs(meta)
    with DeviceOnlyMode():
        assert graph(*inputs)[0].shape == frame.tensor_shape


@pytest.mark.parametrize("violation", [lambda x: x * torch.ones(()), lambda x: x.sum().item()])
def test_device_only_mode_detects_host_access(violation):
    with pytest.raises(AssertionError, match=r"CPU tensor|host sync"), DeviceOnlyMode():
        violation(torch.ones(2, device="meta"))


@pytest.mark.parametrize("mono", [False, True])
def test_the_daylight_bypass_equals_the_full_network(eager, daylight, mono):
    day = [to_grey(view) if mono else view for view in daylight[:2]]
    night, bypassing, full_stream = darken(*day), eager.stream(), eager.stream(depth=True)
    for time in range(3):
        assert np.array_equal(bypassing(*day, time / 30), day)
        full_stream(*day, time / 30)
    assert list(bypassing._state) == ["exposure"]
    torch.testing.assert_close(bypassing._state["exposure"], full_stream._state["exposure"])
    assert psnr(bypassing(*night, 0.1).left, full_stream(*night, 0.1).left) > 35


def test_grey_is_enhanced_as_three_equal_channels_would_be(eager):
    grey = get_dark_pair(mono=True)
    assert psnr(eager(*grey).left, to_grey(eager(*map(to_rgb, grey)).left)) > 40
