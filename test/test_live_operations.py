"""The parts of wdci-live against their definitions, and OpenVINO's forms against the parts."""

import cv2
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from wdci_ros.nets import pixels, weights
from wdci_ros.nets.base import DEPTH_MAPS
from wdci_ros.nets.live import exposure, matcher, ops, rules
from wdci_ros.nets.live.config import LiveConfig
from wdci_ros.nets.live.cost_volume import BlockCostVolume
from wdci_ros.nets.live.depth_head import DepthHead
from wdci_ros.nets.live.fusion import compute_residual_noise
from wdci_ros.runtime.backends.openvino_lowering import LOWERED, OpenVinoLowering


def draw_normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@given(st.integers(1, 20), st.integers(2, 9), st.sampled_from([1, 3]), st.integers(1, 30))
def test_lowered_operations_equal_their_references(rows, columns, channels, other_size):
    height, width = 4 * rows, 4 * columns
    plane, colours = draw_normal(2, 1, height, width), draw_normal(2, height, width, channels)
    cells, planes = (
        draw_normal(2, 2, rows, columns, seed=1),
        draw_normal(2, channels, height, width),
    )
    kernel = draw_normal(4 * channels, channels, 3, 3), draw_normal(4 * channels), F.conv2d
    calls = [
        (ops.resize, planes, other_size, 31 - other_size),
        (ops.resize, planes, 4 * height, 4 * width),
        (ops.average_pool, planes, 4),
        (ops.box_filter, planes, 3),
        (ops.warp, plane, cells / 5, "zeros"),
        (ops.warp_other_view, planes, 3 * cells[:, :1], width),
        (ops.repeat_pixels, planes, 2, channels),
        (ops.flip_last_axis, planes),
        (torch.Tensor.log, (0.6 * draw_normal(60_000).clamp(-5, 5)).exp()),
        (torch.Tensor.__pow__, 1 + 30 * draw_normal(60_000) ** 2, -0.4),
        (torch.lerp, planes, plane, plane.sigmoid()),
        (ops.compute_channel_maximum, planes),
        (pixels.to_luma, planes),
        (pixels.pixels_to_luma, colours),
        (pixels.add_plane, colours, plane),
        (pixels.convolve_to_pixels, planes, *kernel),
    ]
    assert {function for function, *_ in calls} == set(LOWERED)
    for function, *arguments in calls:
        with OpenVinoLowering():
            actual = function(*arguments)
        assert torch.equal(actual, LOWERED[function](*arguments))
        torch.testing.assert_close(actual, function(*arguments), atol=2e-4, rtol=0)


def test_interleaved_operations_equal_their_planar_forms():
    features, weight, bias = draw_normal(2, 5, 4, 6), draw_normal(12, 5, 3, 3), draw_normal(12)
    blocks = F.conv2d(features, weight, bias, padding=1).unflatten(1, (4, 3)).transpose(1, 2)
    expected = F.pixel_shuffle(blocks.flatten(1, 2), 2).permute(0, 2, 3, 1)
    actual = pixels.convolve_to_pixels(features, weight, bias, F.conv2d)
    torch.testing.assert_close(actual, expected)
    luma = pixels.pixels_to_luma(expected)[:, 0]
    torch.testing.assert_close(luma, expected @ torch.tensor(pixels.LUMA))


@pytest.mark.parametrize("axis", [2, 3])
def test_a_limit_keeps_jumps_sharp_and_slopes_smooth(axis):
    slope = 0.8 * torch.arange(8.0).expand(1, 1, 8, 8).transpose(3, axis)
    torch.testing.assert_close(rules.upsample_disparity(slope, 4, 0.5), ops.upsample(slope, 4))
    jump = 20.0 * (slope > 3)
    blocky = F.interpolate(jump, scale_factor=4)
    assert (rules.upsample_disparity(jump, 4, 0.5) - blocky).abs().max() == 0.5


def test_an_edge_moves_to_where_the_image_has_it():
    columns = torch.arange(32).expand(1, 1, 8, 32)
    disparity, luma = 20.0 * (columns >= 16), 0.5 * (columns >= 13)
    actual = rules.snap_to_image_edges(disparity, luma, torch.ones(1, 1, 2, 8))
    assert (actual[..., 14:] == 20).all() and not actual[..., :13].any()


@pytest.mark.parametrize(("selection", "expected"), [(0, 7.5), (9, 20), (-9, 0)])
@torch.no_grad()
def test_the_depth_head_starts_bilinear_and_can_choose_either_surface(selection, expected):
    head, disparity = DepthHead(2), 20.0 * (torch.arange(8) >= 4).expand(1, 1, 8, 8)
    head.output.bias[:4] = selection
    planes, features = [draw_normal(1, 1, 32, 32)] * 3, draw_normal(1, 2, 8, 8)
    actual, logit = head(planes, features, disparity, 0 * disparity + 3)
    assert actual[..., 15].unique().tolist() == pytest.approx([expected], abs=1e-3)
    assert (logit == 3).all() and not actual[..., :10].any()


def test_residual_noise_is_bounded_and_is_the_same_in_views_that_are_fused():
    noise, limit = 0.05 * draw_normal(2, 1, 32, 32), 0.025
    fused, unfused = (
        compute_residual_noise(
            -noise,
            (noise.flip(0) - noise, torch.full((2, 1, 8, 8), logit)),
            LiveConfig(grain=limit),
        )
        for logit in (5.0, -5.0)
    )
    torch.testing.assert_close(fused[0], fused[1])
    assert fused.abs().max() == unfused.abs().max() == pytest.approx(limit)
    assert torch.corrcoef(unfused.flatten(1))[0, 1].abs() < 0.1 < fused.std() / limit


@given(st.integers(1, 5), st.integers(1, 9), st.sampled_from([0.0, 0.3, 1.0]))
def test_a_pixels_gain_depends_on_that_pixel_alone_and_grey_is_three_equal_channels(
    height, width, keep_hue
):
    colours, vector = (
        draw_normal(2, 3, height, width).abs() / 3,
        torch.zeros(1, exposure.EXPOSURE_SIZE),
    )
    vector[:, 5:8], vector[:, 14:62] = 1, 5  # linear tone curves, and far too much gain

    def expose(planes):
        return exposure.apply_exposure(
            planes, exposure.Exposure.from_vector(vector), keep_hue, False
        )

    level = torch.lerp(colours.mean(1, True), colours.amax(1, True), keep_hue)
    torch.testing.assert_close(expose(colours), 1.2 * colours / level, atol=0.01, rtol=0)
    grey = colours[:, :1]
    torch.testing.assert_close(expose(grey), expose(grey.repeat(1, 3, 1, 1))[:, :1])


@pytest.mark.parametrize("warp", [ops.warp_other_view, LOWERED[ops.warp_other_view]])
def test_warp_other_view_reads_the_other_view_along_the_row(warp):
    views = 100 * torch.arange(4.0)[:, None, None, None] + 10 * torch.arange(2.0)[:, None]
    columns = torch.arange(8.0)
    actual = warp(views + columns, torch.full((4, 1, 2, 8), 1.5), 8)
    shifts = torch.tensor([-1.5, -1.5, 1.5, 1.5])[:, None, None, None]
    torch.testing.assert_close(actual, views.roll(2, 0) + (columns + shifts).clamp(0, 7))


def test_openvinos_warp_stays_right_past_the_integers_of_float32():
    plane = torch.arange(4100.0).expand(2, 1, 2050, -1) + torch.tensor([0.0, 0.25]).view(2, 1, 1, 1)
    actual = LOWERED[ops.warp_other_view](plane, torch.ones(2, 1, 1, 1), 4100)
    torch.testing.assert_close(actual[1, 0, -1, :-1], plane[0, 0, -1, 1:], atol=2e-3, rtol=0)


@given(st.integers(1, 80), st.sampled_from([32, 48]))
def test_segmented_correlation_equals_shifting(width, bin_count):
    left, right = draw_normal(1, 4, 2, width), draw_normal(1, 4, 2, width, seed=1)
    shifted = [(left * F.pad(right, (shift, 0))[..., :width]).sum(1) for shift in range(bin_count)]
    actual = matcher.correlate_rows(left.permute(0, 2, 3, 1), right.permute(0, 2, 3, 1), bin_count)
    torch.testing.assert_close(actual.flip(1), torch.stack(shifted, dim=1))


@given(st.integers(1, 5), st.integers(-2, 189))
def test_block_costs_are_squared_differences_without_the_mean_and_the_finest_detail(size, shift):
    luma = draw_normal(2, 1, 8, 96 * size + 224)
    start = luma.shape[3] - 16
    block_difference = (
        luma[0, 0, :, start : start + 8] - luma[1, 0, :, start - shift : start - shift + 8]
    )
    coefficients = cv2.dct(block_difference.numpy())[:4, :4].ravel()[1:]
    actual = BlockCostVolume(48, 1).compute_costs(luma)[0, 0, start // 8, 189 - shift]
    assert float(actual) == pytest.approx(float(coefficients @ coefficients), rel=1e-3)


def test_blocks_that_share_a_cost_get_the_mean_of_theirs():
    luma = draw_normal(2, 1, 32, 256)
    expected = BlockCostVolume(48, 1).compute_costs(luma).unflatten(1, (2, 2)).mean(2)
    torch.testing.assert_close(BlockCostVolume(48, 2).compute_costs(luma), expected)


@torch.no_grad()
def test_the_layers_that_stored_weights_lack_start_by_changing_nothing():
    stored = weights.read("wdci-live")
    assert not any(name.startswith("depth_head.") for name in stored.tensors)
    frames, outputs = draw_normal(2, 2, 64, 96, 3).abs() / 20, []
    for seed in (0, 1):
        torch.manual_seed(seed)
        network = weights.build("wdci-live", stored.settings | {"uses_rules": False}).eval()
        weights.load_tensors(network, stored.tensors)
        state = network.create_initial_state(frames[0])
        for frame in frames:
            output = network(frame, state, torch.tensor([0.9]), DEPTH_MAPS)
            state = output.state
        outputs.append((output.enhanced, dict(output.maps)))
    torch.testing.assert_close(*outputs, atol=0, rtol=0)
