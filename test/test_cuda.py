"""What needs a GPU. scripts/gpu_check.sh runs it."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support import get_dark_pair, write_pairs

from wdci_ros import Enhancer
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.runtime.backends.tensorrt import explain_missing_tensorrt
from wdci_ros.runtime.hardware import has_triton

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
COMPILE_TIMEOUT_SECONDS = 600


@pytest.mark.parametrize("size", [(641, 479), (1920, 1080)])
@pytest.mark.parametrize("model", ["wdci-live", "wdci", "dci"])
def test_captured_half_precision_agrees_with_fp32_and_stays_finite(model, size):
    captured, pair = Enhancer(model, runtime="graph"), get_dark_pair(size)
    assert captured.description[1:] == ("cuda", "graph", "fp16")
    first = captured(*pair)
    assert min(map(psnr, first, Enhancer(model, runtime="eager", precision="fp32")(*pair))) > 50
    noise = np.random.default_rng(0).integers(0, 256, pair[0].shape, np.uint8)
    for view in (0 * noise, 0 * noise + 255, noise):
        captured(view, view)  # raises on values that are not finite
    assert np.array_equal(captured(*pair)[0], first[0])


def test_threads_that_share_an_enhancer_each_get_their_own_result():
    enhancer = Enhancer(runtime="graph")
    pairs = [
        [view[:, ::-1] // divisor for view in get_dark_pair((640, 480))] for divisor in (1, 2, 3)
    ]
    expected = [enhancer(*pair)[0] for pair in pairs]
    with ThreadPoolExecutor(3) as pool:
        result = pool.map(lambda pair: enhancer(*pair)[0], pairs * 30)
    assert all(map(np.array_equal, result, expected * 30))


def test_training_resumes_into_replayed_steps(wdci, tmp_path, daylight):
    data = write_pairs(tmp_path / "data", [daylight[:2]])
    changes = [
        "batch=2",
        "crop=[32,64]",
        "steps=30",
        "rendered.clips=0",
        "frames=2",
        "optimizer.warmup_steps=2",
    ]
    command = ["train", "wdci-live", "--data", data, "-o", tmp_path / "run", "--set", *changes]
    assert "step 1 of 30" in wdci(*command, "--minutes", "0")
    file = tmp_path / "run" / "wdci-live.safetensors"
    before = Enhancer(file, runtime="eager")(*get_dark_pair())[0]
    assert "step 30 of 30" in wdci(*command)
    assert not np.array_equal(Enhancer(file, runtime="eager")(*get_dark_pair())[0], before)


def test_a_16_bit_mono_stream_matches_the_cpu(eager):
    gpu_stream, cpu_stream = Enhancer().stream(), eager.stream()
    for index, gain in enumerate((200, 220, 257)):
        pair = [view.astype(np.uint16) * gain for view in get_dark_pair(mono=True)]
        assert (
            np.abs(
                gpu_stream(*pair, index / 30)[0].astype(int) - cpu_stream(*pair, index / 30)[0]
            ).mean()
            < 128
        )


def test_an_export_runs_on_a_gpu_provider(wdci, tmp_path, eager):
    if "CUDAExecutionProvider" not in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("ONNX Runtime has no GPU provider")
    wdci("export", "--size", "160x96", "-o", tmp_path / "live.onnx")
    exported = Enhancer(tmp_path / "live.onnx", device="cuda")
    assert min(map(psnr, exported(*get_dark_pair()), eager(*get_dark_pair()))) > 45


def test_auto_upgrades_the_runtime_and_keeps_the_state(caplog):
    if not has_triton() and explain_missing_tensorrt():
        pytest.skip("there is nothing faster to move on to")
    enhancer, pair, frames = Enhancer(), get_dark_pair((640, 480)), itertools.count()
    stream = enhancer.stream()
    before = [stream(*pair, next(frames) / 30) for _ in range(30)][-1]
    deadline = time.monotonic() + COMPILE_TIMEOUT_SECONDS
    while enhancer.description.runtime == "graph" and not caplog.messages:
        assert time.monotonic() < deadline
        assert psnr(stream(*pair, next(frames) / 30).left, before.left) > 38
        time.sleep(0.02)
    assert not caplog.messages and psnr(stream(*pair, next(frames) / 30).left, before.left) > 38


@pytest.mark.skipif(not find_spec("rclpy"), reason="no ROS")
def test_the_node_runs_on_the_gpu_and_changes_its_model_without_a_gap(harness):
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(device="cuda")
    harness.send_until_output()
    for model in ("wdci-live", "wdci"):
        assert harness.set_parameters(model=model).successful
        deadline = time.monotonic() + COMPILE_TIMEOUT_SECONDS
        while harness.values.get("model") != model or harness.values["runtime"] == "eager":
            assert time.monotonic() < deadline
            harness.send_and_receive()
    assert harness.values["device"] == "cuda" and "rejected" not in harness.node.log
    assert harness.get_count("plain_gain_pairs") == harness.get_count("network_failures") == 0


@pytest.mark.skipif(bool(explain_missing_tensorrt()), reason="no TensorRT")
@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)])
def test_a_tensorrt_stream_agrees_with_the_cpu(eager, gain):
    streams = Enhancer(runtime="tensorrt").stream(depth=True), eager.stream(depth=True)
    for index in range(3):
        pair = [np.roll(view, index, axis=1) * gain for view in get_dark_pair()]
        actual, expected = (stream(*pair, index / 30) for stream in streams)
        assert np.abs(actual.left.astype(int) - expected.left).mean() < 0.5 * gain
        assert np.median(np.abs(actual.maps["disparity"] - expected.maps["disparity"])) < 0.1
