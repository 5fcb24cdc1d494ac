"""Undoing a measured camera's stripes and sharpening."""

from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TENSORRT_OPERATORS, darken, simulate_views

from wdci_ros import Enhancer
from wdci_ros.camera.images import to_grey
from wdci_ros.evaluation import depth
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.nets import weights
from wdci_ros.nets.live.corrections import CameraCorrections, build_filter_kernel
from wdci_training.synthesis.filtering import EdgePreservingFilter, Filtering
from wdci_training.synthesis.measured import MeasuredCamera
from wdci_training.synthesis.sensor import Sensor
from wdci_training.tuning import plan

STRIPED = MeasuredCamera(electrons_at_white=5000, column_noise=6, gamma=2.2)
SHARPENED = MeasuredCamera(luma_gains=(1.3, 1.6, 0.9, 0.4, 0.2, 0.2))


def apply_corrections(image, black=0.0, stripes=None, equaliser=None):
    pixels = torch.tensor(image, dtype=torch.float32)[None, None]
    return CameraCorrections(stripes, equaliser)(pixels, torch.tensor([[black]]))[0, 0].numpy()


def with_corrections(directory, **settings):
    network = weights.load("wdci-live")
    network.settings |= settings
    weights.save(network, directory / "corrected.safetensors", {})
    return directory / "corrected.safetensors"


@given(st.integers(0, 999), st.sampled_from([1.0, 2.2]), st.sampled_from([0.0, 0.05]))
def test_stripes_are_removed_at_every_level_behind_a_tone_curve(seed, gamma, black):
    rng, size = np.random.default_rng(seed), 0.001
    light = np.geomspace(0.006, 0.2, 64)[:, None] + np.zeros(128)
    clean, striped = (
        (light + stripe_size * rng.standard_normal(128)) ** (1 / gamma) + black
        for stripe_size in (0, size)
    )
    residual = apply_corrections(striped, black, (size, gamma)) - clean
    assert np.diff(residual).std() < 0.15 * np.diff(striped - clean).std()


@pytest.mark.parametrize("rows", [40, 100, 128])
def test_a_pole_stays_and_leaves_no_ghost_where_it_ends(rows):
    scene = np.full((128, 128), 0.1)
    scene[:rows, 60:63] = 0.2
    change = apply_corrections(scene, stripes=(0.0005, 2.2)) - scene
    assert np.abs(change[:, 60:63]).max() < 0.005 and np.abs(change[rows:]).max(initial=0) < 0.005


def test_what_is_clipped_to_black_or_white_gets_no_stripes():
    scene = 0.1 + 0.002 * np.random.default_rng(0).standard_normal(128) + np.zeros((96, 1))
    scene[:16], scene[-16:] = 0, 1
    result = apply_corrections(scene, stripes=(0.002, 1.0))
    assert not result[:16].any() and (result[-16:] == 1).all() and result[48].std() < 0.0005


@given(st.lists(st.floats(0.2, 1), min_size=6, max_size=6))
def test_the_equaliser_is_the_filter_of_its_gains(gains):
    image = np.random.default_rng(0).random((32, 40), np.float32)
    expected = cv2.filter2D(image, -1, build_filter_kernel(gains), borderType=cv2.BORDER_REPLICATE)
    assert np.allclose(apply_corrections(image, equaliser=gains), expected, atol=1e-4)


def test_an_edge_preserving_denoiser_filters_noise_equally_and_keeps_edges_steeper():
    linear = Filtering(SHARPENED.luma_gains)
    noise = np.random.default_rng(0).normal(0.2, 0.01, (64, 64, 1)).astype(np.float32)
    edge, edge_preserving = (
        noise + np.float32(0.5) * (np.arange(64) > 31)[:, None],
        EdgePreservingFilter(linear, 5),
    )
    assert edge_preserving(noise).std() == pytest.approx(linear(noise).std(), rel=0.05)
    preserved_step, smoothed = (
        np.diff(denoiser(edge).mean(0)[:, 0]).max() for denoiser in (edge_preserving, linear)
    )
    assert preserved_step > 1.3 * smoothed


def test_only_the_faults_that_a_camera_has_are_corrected():
    blurred = MeasuredCamera(luma_gains=(1, 0.8, 0.6, 0.4, 0.2, 0.1), column_noise=0.7)
    assert plan.choose_corrections(blurred) == {"stripes": None, "equaliser": None}
    assert plan.choose_corrections(STRIPED) == {"stripes": [0.0012, 2.2], "equaliser": None}
    gains = plan.choose_corrections(SHARPENED)["equaliser"]
    assert gains[1] < 1 / 1.6 and max(gains) == 1


def test_destriping_restores_the_depth_accuracy(tmp_path, daylight, eager):
    views, truth = [to_grey(view) for view in daylight[:2]], daylight[2]
    typical_sensor = Sensor(5.5, 5000, read_noise=6.7, gamma=2.2)
    striped = simulate_views(views, replace(typical_sensor, read_noise=3, column_noise=6))
    tuned_enhancer = Enhancer(
        with_corrections(tmp_path, **plan.choose_corrections(STRIPED)), runtime="eager"
    )
    best, before, after = (
        depth.compute_errors(depth.run_sgbm(*pair, 48), truth, 48)["bad"]
        for pair in (
            eager(*simulate_views(views, typical_sensor)),
            eager(*striped),
            tuned_enhancer(*striped),
        )
    )
    assert before > best + 5 and after < best + 0.25 * (before - best)


def test_corrections_run_alike_in_openvino_in_half_precision_and_exported(wdci, tmp_path, daylight):
    model = with_corrections(tmp_path, stripes=[0.0008, 2.2], equaliser=[0.7, 0.5, 0.7, 1, 1, 1])
    dark = darken(*(view[:90, :150] for view in daylight[:2]))
    expected = Enhancer(model, device="cpu", runtime="eager", precision="fp32")(*dark)[0]
    wdci("export", "--model", model, "--size", "150x90", "-o", tmp_path / "corrected.onnx")
    operators = {node.op_type for node in onnx.load(tmp_path / "corrected.onnx").graph.node}
    assert operators <= set(TENSORRT_OPERATORS.split())
    for enhancer in (
        Enhancer(model, device="cpu", runtime="openvino", precision="fp32"),
        Enhancer(model, device="cpu", runtime="eager", precision="fp16"),
        Enhancer(tmp_path / "corrected.onnx", device="cpu"),
    ):
        assert psnr(enhancer(*dark)[0], expected) > 40
