"""Images and files that several tests need."""

import time
from functools import cache

import numpy as np
import pytest
import torch

from wdci_ros.camera.calibration import Calibration
from wdci_ros.engine import InferenceEngine
from wdci_ros.evaluation import sample
from wdci_ros.files.images import write_image
from wdci_ros.nets import weights
from wdci_training.synthesis.cameras import to_linear
from wdci_training.synthesis.darkening import LowLightDegradation
from wdci_training.synthesis.sensor import Sensor

SMALL = (160, 96)  # one size for most tests, since each size is compiled once
for_both_live_models = pytest.mark.parametrize(
    "eager", ["wdci-live", "wdci-live-open"], indirect=True
)
# All are listed as supported in docs/operators.md of onnx-tensorrt, from 10.1 on.
TENSORRT_OPERATORS = """
    Abs Add AveragePool Cast Ceil Clip Concat Constant ConstantOfShape Conv ConvTranspose
    DepthToSpace Div
    Equal Erf Exp Expand Flatten Floor Gather Gemm Greater GreaterOrEqual GridSample Identity
    LayerNormalization LeakyRelu Less Log MatMul Max MaxPool Min Mul Neg PRelu Pad Pow Range
    Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize Shape Sigmoid
    Slice Softmax Softsign Split
    Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze Where
"""
TINY = [
    "batch=2",
    "crop=[32,64]",
    "validation_share=0.34",
    "validation_crop=[64,160]",
    "optimizer.warmup_steps=2",
]
TINY_LIVE = [*TINY, "meter_batch=1", "frames=2", "rendered.clips=0"]
SHORT_TUNING_OPTIONS = [
    "--minutes",
    "0",
    "--set",
    *TINY_LIVE,
    "rendered={clips: 2, size: [96,192]}",
]
EAGER = ["--device", "cpu", "--runtime", "eager"]
TIMEOUT_SECONDS = 180


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def create_engine(**arguments):
    return InferenceEngine.from_arguments(device="cpu", **arguments)


@cache
def get_dark_pair(size=SMALL, mono=False):
    return sample.create_dark_pair(size, mono)


def darken(left, right, stops=5, seed=0, full_well=3000):
    return LowLightDegradation(Sensor(stops, full_well)).degrade_pair(
        left, right, np.random.default_rng(seed)
    )


def simulate_views(views, sensor, seed=0, light=1):
    """Grey views through any camera."""
    rng, pixel_dtype = (
        np.random.default_rng(seed),
        np.uint8 if sensor.output_bits == 8 else np.uint16,
    )
    simulated_frames = (sensor(light * to_linear(view[..., None]), rng)[..., 0] for view in views)
    return [
        np.rint(simulated_frame * np.iinfo(pixel_dtype).max).astype(pixel_dtype)
        for simulated_frame in simulated_frames
    ]


def create_camera(side, size=SMALL, baseline=0.1):
    focal = size[0]
    projection = [
        [focal, 0, size[0] / 2, -focal * baseline * side],
        [0, focal, size[1] / 2, 0],
        [0, 0, 1, 0],
    ]
    return Calibration.rectified(*size, projection)


def write_pairs(directory, pairs, names=None):
    for index, views in enumerate(pairs):
        for side, view in zip(("left", "right"), views, strict=True):
            write_image(directory / side / f"{names[index] if names else index}.png", view)
    return directory


def write_euroc_files(directory, size=SMALL):
    """Two distorted cameras 11 cm apart, in the form of EuRoC's sensor.yaml."""
    paths = [directory / f"cam{side}.yaml" for side in (0, 1)]
    for side, path in enumerate(paths):
        rotation = 0.02 * side
        pose = [
            np.cos(rotation),
            -np.sin(rotation),
            0,
            0.11 * side,
            np.sin(rotation),
            np.cos(rotation),
            0,
            0,
            0,
            0,
            1,
            0,
            0,
            0,
            0,
            1,
        ]
        path.write_text(
            "%YAML:1.0\nsensor_type: camera\n"
            f"T_BS:\n  cols: 4\n  rows: 4\n  data: {[float(value) for value in pose]}\n"
            f"resolution: {list(size)}\ncamera_model: pinhole\n"
            f"intrinsics: [{size[0]}, {size[0] + side}, {size[0] / 2 + 2 * side}, {size[1] / 2}]\n"
            "distortion_model: radial-tangential\n"
            "distortion_coefficients: [-0.28, 0.07, 2e-4, 1.7e-05]\n"
        )
    return paths


def read_tensors(run):
    return weights.read(run / "wdci-live.safetensors").tensors


def create_train_command(data, run, *extra_options):
    return [
        "train",
        "wdci-live",
        "--data",
        data,
        "-o",
        run,
        "--device",
        "cpu",
        "--set",
        *TINY_LIVE,
        "steps=6",
        *extra_options,
    ]


def create_random_network():
    """wdci-live with its default settings, and with no layer at zero."""
    torch.manual_seed(0)
    network = weights.build("wdci-live", {}).eval()
    for parameter in network.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.01)
    return network
