"""wdci-live's training batches: exact labels, physical cameras, and no trip to the host."""

from functools import partial

import numpy as np
import pytest
import torch
from support import TINY_LIVE, write_pairs
from torch.utils._python_dispatch import TorchDispatchMode

from wdci_ros.nets.live import ops
from wdci_training.data.scenes import find_scenes
from wdci_training.recipe import load_recipe
from wdci_training.synthesis.device import compositing
from wdci_training.synthesis.device.filtering import FilterKernels, apply_filtering
from wdci_training.synthesis.device.generator import BatchGenerator, _capture
from wdci_training.synthesis.device.image_store import ImageStore
from wdci_training.synthesis.filtering import EdgePreservingFilter, Filtering
from wdci_training.synthesis.measured import MeasuredCamera

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def create_generator(tmp_path_factory, daylight):
    scenes = find_scenes([write_pairs(tmp_path_factory.mktemp("pair"), [daylight[:2]])])[0]

    def create(*changes, sample_count=8):
        defaults = "crop=[64,256]", "frames=1", "cameras={sensor: 1}"
        recipe = load_recipe("wdci-live", [*TINY_LIVE, *defaults, *changes])
        return BatchGenerator(recipe, sample_count, scenes, [], CPU)

    return create


def generate(generator, seed=0):
    torch.manual_seed(seed)
    return generator()


@pytest.mark.parametrize(
    "augmentation",
    [
        "{mirror: 0.7, upside_down: 0.5, rescale: 0.7, reconverge: 0.7}",
        "{layers: 1}",
        "{hazards: 1}",
    ],
)
def test_the_labels_align_the_views_better_than_labels_a_pixel_off(create_generator, augmentation):
    batch = generate(create_generator(f"augmentation={augmentation}", sample_count=16))
    views, truth = batch["target"].flatten(0, 1).clamp(max=1), batch["disparity"].flatten(0, 1)
    is_visible = (truth >= 0) & ((ops.warp_other_view(truth, truth, 256) - truth).abs() < 0.5)
    errors = []
    for offset in (-1, 0, 1):
        difference = ops.high_pass(ops.warp_other_view(views, truth + offset, 256) - views, 8)
        errors.append((difference.abs() * is_visible)[..., 64:192].mean((1, 2, 3)))
    lower, exact, higher = errors
    assert (exact < torch.minimum(lower, higher)).float().mean() > 0.7
    assert exact.mean() < 0.85 * min(lower.mean(), higher.mean())


def test_batches_are_deterministic_and_sparse_compositing_equals_dense(create_generator):
    generator = create_generator("frames=3", sample_count=4)
    first, repeated, other = (generate(generator, seed) for seed in (1, 1, 2))
    torch.testing.assert_close(first, repeated, atol=0, rtol=0)
    assert not torch.equal(first["dark"], other["dark"])
    generator._composite_layer = compositing.composite_layer
    dense = generate(generator, 1)
    for name in ("target", "disparity", "miss_weight"):
        assert ((first[name] - dense[name]).abs() > 1e-3).float().mean() < 1e-4


def test_obstacles_have_higher_weights_exceed_the_range_and_appear_mid_clip(create_generator):
    changes = "frames=2", "augmentation={hazards: 1, movers: 1}"
    batch = generate(create_generator(*changes, sample_count=24))
    is_obstacle = batch["miss_weight"] > batch["miss_weight"].min()
    assert batch["miss_weight"].max() > 10 * batch["miss_weight"].min()
    assert batch["disparity"][is_obstacle].max() > 188 > batch["disparity"][~is_obstacle].max()
    previous, last = batch["target"].clamp(max=1).chunk(2, dim=1)
    change = (last - previous).abs().mean(2, keepdim=True)
    assert change[is_obstacle].mean() > 1.5 * change[~is_obstacle].mean()


def test_faint_obstacles_appear_in_clips_and_not_in_stills(create_generator):
    changes = "frames=2", "augmentation={movers: 1, no_past: 0.5}"
    batch = generate(create_generator(*changes, sample_count=24))
    clips, stills = (batch["miss_weight"][0] > batch["miss_weight"].min()).chunk(2)
    assert clips.float().mean() > 0.02 and not stills.any()
    last = batch["target"][0, 12:24].clamp(max=1).mean(1, keepdim=True)
    previous = batch["target"][0, :12].clamp(max=1).mean(1, keepdim=True)
    assert (last - previous)[clips].abs().median() < 0.15


def test_images_can_be_turned_grey_or_resampled_after_the_camera(create_generator):
    plain, greyed, resampled = (
        generate(create_generator(f"augmentation={shares}"))["dark"]
        for shares in ("{}", "{greyed: 1}", "{resampled: 1}")
    )
    assert greyed.diff(dim=2).abs().max() == 0 < plain.diff(dim=2).abs().max()
    noisy_detail, clean_detail = (
        images.diff(dim=3).diff(dim=4).abs().mean() for images in (plain, resampled)
    )
    assert clean_detail < 0.85 * noisy_detail


def test_a_measured_camera_has_its_black_level_and_its_column_noise(create_generator):
    camera = "{gamma: 1, bits: 16, black_level: 0.05, read_noise: 2, column_noise: 6, channels: 1}"
    changes = f"measured={camera}", "cameras={measured: 1}", "augmentation={blank: 1, mono: 1}"
    batch = generate(create_generator(*changes))
    assert batch["black_level"].unique().tolist() == pytest.approx([0.05])
    columns = batch["dark"].mean(3, keepdim=True)
    assert float(columns.mean()) == pytest.approx(0.05, rel=0.01)
    ratio = columns.std(4).mean() / (batch["dark"] - columns).std(4).mean()
    assert float(ratio) == pytest.approx(3, rel=0.25)


def test_a_measured_cameras_filter_is_the_one_that_was_measured():
    camera = MeasuredCamera(luma_gains=(1.3, 1.6, 0.9, 0.4, 0.2, 0.2), chroma_gains=(0.5,) * 6)
    image = np.random.default_rng(0).normal(0.3, 0.01, (48, 64, 3)).astype(np.float32)
    image[20:24, 30:34] += 0.1
    expected = EdgePreservingFilter(Filtering(camera.luma_gains, camera.chroma_gains), 4)(image)
    planes = torch.from_numpy(image).permute(2, 0, 1)[None, None]
    actual = apply_filtering(planes, FilterKernels.create(camera, CPU), torch.tensor(4.0))
    assert actual[0, 0].permute(1, 2, 0).numpy() == pytest.approx(expected, abs=3e-3)


def test_the_store_interpolates_and_mirrors_each_image():
    images = [np.zeros((3, 3, 1), "f4"), np.arange(8, dtype="f4").reshape(2, 4, 1)]
    sample = partial(ImageStore.create(images, CPU).sample, torch.ones(1, 1, 1, dtype=torch.long))
    x = torch.tensor([[[0.0, 1.5, 3.0, 4.0, -1.0]]])
    assert sample(x, 0 * x + 0.5).flatten().tolist() == [2, 3.5, 5, 4, 3]


@pytest.mark.parametrize("seed", range(3))
def test_capturing_each_frame_alone_equals_capturing_the_batch(create_generator, seed):
    cameras = "cameras={paper: 1, sensor: 1, street: 1, daylight: 1, robot: 2}"
    generator = create_generator(cameras, "frames=2", sample_count=12)
    actual = generate(generator, seed)
    generator._capture = _capture
    for name, expected in generate(generator, seed).items():
        assert ((actual[name].float() - expected.float()).abs() > 1e-4).float().mean() < 1e-3, name


class NoHostAccess(TorchDispatchMode):
    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        name = str(operation)
        assert not any(part in name for part in ("lift_fresh", "_local_scalar", "nonzero")), name
        return operation(*arguments, **(options or {}))


def test_a_cuda_graph_could_capture_the_generator(create_generator):
    generator = create_generator("frames=2", "crop=[32,64]", "meter_batch=2", sample_count=2)
    generator._composite_layer, generator._capture = compositing.composite_layer, _capture
    with NoHostAccess():
        batch = generator()
    assert batch["dark"].isfinite().all()
