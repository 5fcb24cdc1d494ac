"""The `graph` runtime's traced graph: its results, and how many kernels it launches."""

import random

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_random_network
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.operator_schemas import normalize_function

from wdci_ros.nets.base import DEPTH_MAPS
from wdci_ros.nets.live.ops import affine
from wdci_ros.runtime.backends.cuda import fold_constants
from wdci_ros.runtime.fusion import fuse_kernels
from wdci_ros.runtime.inference_module import InferenceModule, InputSpec

KERNEL = torch.randn(2, 2, 3, 3, generator=torch.Generator().manual_seed(0)) / 4
MATRIX, BIAS = KERNEL.flatten()[:8].view(2, 4), torch.tensor([0.3, -0.2])
OPERATIONS = [
    lambda x, y: x + y,
    lambda x, y: torch.sub(x, y, alpha=0.5),
    lambda x, y: x * y,
    lambda x, y: x / (y.abs() + 1),
    lambda x, y: 0.7 * x,
    lambda x, y: x / 3 - 0.2,
    lambda x, y: affine(x, -0.6, 0.1),
    lambda x, y: x.half().float() + y,
    lambda x, y: F.conv2d(x, KERNEL, BIAS, padding=1),
    lambda x, y: F.conv2d(torch.cat([x, y], 1), MATRIX[..., None, None]),
    lambda x, y: (
        x
        + F.linear(torch.cat([2 * x.mean((2, 3)), y.amax((2, 3)) + 1], 1), MATRIX, BIAS)
        .relu()
        .view(1, 2, 1, 1)
    ),
]


def list_kernels(module):
    """The nodes that compute, as opposed to those that give a view."""
    return [node for node in module.graph.nodes if not getattr(node.target, "is_view", True)]


def create_module(precision):
    spec = InputSpec(256, 80, maps=DEPTH_MAPS)
    module = InferenceModule(create_random_network(), spec, precision)
    return module.to(memory_format=torch.channels_last)


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_fusion_keeps_the_results_of_a_random_program(seed):
    def run_program(*inputs):
        rng, values = random.Random(seed), list(inputs)
        for _ in range(10):
            operands = rng.sample([values[-1], rng.choice(values)], 2)
            values.append(rng.choice(OPERATIONS)(*operands))
        return values[-1], values[-4]

    inputs = torch.randn(2, 1, 2, 3, 4, generator=torch.Generator().manual_seed(seed)).unbind()
    traced = make_fx(run_program)(*inputs)
    fuse_kernels(traced.graph, has_cudnn=False)
    traced.recompile()
    torch.testing.assert_close(traced(*inputs), run_program(*inputs), atol=2e-3, rtol=2e-3)


@torch.no_grad()
def test_the_folded_network_equals_the_eager_one_over_two_frames():
    module = create_module("fp32")
    views, *state, decay, brightness = module.create_example_inputs()
    folded = fold_constants(module, module.create_example_inputs(), has_cudnn=False)
    for _ in range(2):
        inputs = torch.randint_like(views, 30), *state, decay + 0.9, brightness
        (expected_image, *expected), (image, *actual) = module(*inputs), folded(*inputs)
        assert (image.int() - expected_image).abs().max() <= 1
        for pair in zip(actual, expected, strict=True):
            assert torch.sub(*pair).abs().mean() < 1e-3
        state = expected[: len(state)]


@pytest.fixture(scope="module")
@torch.no_grad()
def cuda_kernels():
    module = create_module("fp16")
    return list_kernels(fold_constants(module, module.create_example_inputs(), has_cudnn=True))


def test_a_step_with_depth_launches_at_most_700_kernels(cuda_kernels):
    assert 500 < len(cuda_kernels) <= 700


def test_fused_cudnn_calls_match_their_schemas(cuda_kernels):
    calls = [node for node in cuda_kernels if "cudnn" in str(node.target)]
    assert len({node.target for node in calls}) == 2
    for node in calls:
        named = normalize_function(node.target, node.args, normalize_to_only_use_kwargs=True).kwargs
        assert [len(named[name]) for name in ("stride", "padding", "dilation")] == [2, 2, 2]
        assert named["groups"] == 1 and named["bias"] is not None
