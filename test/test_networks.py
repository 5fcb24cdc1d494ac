from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from authors import create_authors_checkpoint
from hypothesis import given
from hypothesis import strategies as st
from skimage.data import stereo_motorcycle

from wdci_ros.errors import WdciError
from wdci_ros.nets import migrations, weights
from wdci_ros.nets.haar import Haar, HaarDown, HaarUp
from wdci_ros.nets.papers import blocks
from wdci_training.recipe import Recipe, load_recipe
from wdci_training.synthesis import darkening
from wdci_training.tasks.paper_losses import create_haar_transforms

# The authors' code's output at these indices, with the weights of `create_authors_checkpoint`.
SAMPLE_INDICES = [(0, 0, 0, 0), (0, 1, 13, 29), (1, 2, 31, 47), (1, 0, 7, 11)]
PUBLISHED = {
    "wdci": (1_468_568, [0.037540, -0.344100, 1.110120, -1.215175]),
    "dci": (1_349_179, [0.971555, 0.002879, 0.000214, 0.999930]),
}


def draw_random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("architecture", PUBLISHED)
def test_a_converted_checkpoint_computes_what_the_authors_code_does(wdci, tmp_path, architecture):
    tensors = {
        f"module.{name}": value for name, value in create_authors_checkpoint(architecture).items()
    }
    torch.save(
        {"epoch": 3, "psnr": np.float64(24.5), "losses": np.ones(2, "f4"), "model": tensors},
        tmp_path / "best.pth",
    )
    wdci("convert", tmp_path / "best.pth", "-o", tmp_path / "converted.safetensors")
    network, (count, expected) = (
        weights.load(tmp_path / "converted.safetensors"),
        PUBLISHED[architecture],
    )
    assert sum(parameter.numel() for parameter in network.parameters()) == count
    assert network.settings["crop_width"] is None
    views, low = network.compute_outputs(
        torch.tensor(np.random.RandomState(0).uniform(0, 1, (2, 3, 32, 48))).float()
    )
    assert [float(views[location]) for location in SAMPLE_INDICES] == pytest.approx(
        expected, abs=2e-5
    )
    assert architecture == "dci" or float(low[1, 1, 2, 3]) == pytest.approx(0.721018, abs=2e-5)


class OperationRecorder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_convert_runs_no_pickled_code_and_names_other_files(wdci, tmp_path):
    source, output = tmp_path / "a.pth", tmp_path / "a.safetensors"
    torch.save({"model": OperationRecorder(tmp_path / "ran")}, source)
    assert "Python objects" in wdci("convert", source, "-o", output, fails=True)
    torch.save({"layer.weight": torch.ones(1)}, source)
    assert "not a checkpoint of" in wdci("convert", source, "-o", output, fails=True)
    assert not (tmp_path / "ran").exists() and not output.exists()


@pytest.mark.parametrize("model", weights.SHIPPED)
def test_shipped_weights_have_provenance_and_survive_a_round_trip(tmp_path, model):
    provenance = weights.read(model).provenance
    while provenance:
        stored = Recipe(**migrations.migrate_recipe(provenance["recipe"], model))
        assert 0 < provenance["step"] <= stored.steps
        if stored.architecture != "wdci-live":
            assert stored == load_recipe(model) and provenance["step"] == stored.steps
        provenance = provenance.get("started_from")
    assert weights.locate(model).stat().st_size < 8e6
    network, views = weights.load(model), draw_random(2, 3, 20, 36).abs() / 20
    weights.save(network, tmp_path / "copy.safetensors", {})
    assert torch.equal(
        weights.load(tmp_path / "copy.safetensors").enhance_still(views),
        network.enhance_still(views),
    )


def test_the_open_weights_saw_only_the_sources_on_their_model_card():
    card, provenance = (
        (Path(__file__).parents[1] / "docs/models.md").read_text(),
        weights.read("wdci-live-open").provenance,
    )
    while provenance:
        assert (
            set() < provenance["data"].keys() <= {"clic", "kadid", "kodak", "gb82"}
            and not provenance["recipe"]["cameras"]["real"]
        )
        assert all(f"`{directory}`" in card for directory in provenance["data"])
        start, provenance = provenance["recipe"]["start_from"], provenance.get("started_from")
    assert start is None


def test_unknown_settings_are_reported():
    with pytest.raises(WdciError, match="dtme"):
        weights.build("wdci", {"dtme": False})


def test_haar_agrees_with_pytorch_wavelets_and_inverts():
    image, haar = draw_random(2, 3, 8, 12), Haar(3)
    low, (details,) = create_haar_transforms(1)[0](image)
    ll, hl, lh, hh = haar(image).chunk(4, dim=1)
    torch.testing.assert_close(ll, low)
    torch.testing.assert_close(torch.stack([-lh, -hl, hh], dim=2), details)  # it has other signs
    torch.testing.assert_close(haar.inverse(haar(image)), image)


def test_folded_haar_layers_equal_their_two_steps():
    image, down, up = draw_random(1, 3, 8, 12), HaarDown(3, 5, 3), HaarUp(3, 2)
    torch.testing.assert_close(
        down(image), F.conv2d(Haar(3)(image), down.mix.weight, down.mix.bias, padding=1)
    )
    torch.testing.assert_close(down(image[:, :1]), down(image[:, [0, 0, 0]]))
    torch.testing.assert_close(up(image), Haar(2).inverse(up.mix(image)))


def test_chunked_row_attention_equals_unchunked_with_linear_memory():
    queries, keys, values = (draw_random(1, 4, 24, 1024, seed=seed) for seed in range(3))
    expected = torch.einsum(
        "nhqk,nchk->nchq", torch.einsum("nchq,nchk->nhqk", queries, keys).softmax(-1), values
    )
    peak_sizes = []

    class AllocationRecorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _, arguments=(), options=None):
            result = function(*arguments, **(options or {}))
            peak_sizes.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    with AllocationRecorder():
        actual = blocks.compute_row_attention(queries, keys, values, None)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    assert max(peak_sizes) <= 24 * 1024**2 / 6


@given(st.integers(2, 20), st.integers(1, 90))
def test_windowed_attention_sees_its_neighbours_and_both_ends_once_each(attention_range, width):
    blank, columns = torch.zeros(1, 1, 1, width), torch.eye(width)[None, :, None]
    shares = blocks.compute_row_attention(blank, blank, columns, attention_range)[0, :, 0].T
    near = (torch.arange(width)[:, None] - torch.arange(width)).abs() <= attention_range // 2
    assert (shares[near] > 0).all() and (shares[:, [0, -1]] > 0).all()
    assert len(shares.unique()) <= 2


@pytest.mark.parametrize("model", ["wdci", "dci"])
def test_whole_frames_score_no_worse_than_tiles_of_the_training_size(model):
    network, bright = weights.load(model), [view[200:328, :640] for view in stereo_motorcycle()[:2]]
    rng = np.random.default_rng(1)
    dark = (
        torch.from_numpy(
            np.stack(darkening.draw_paper_degradation(rng, "").degrade_pair(*bright, rng))
        ).permute(0, 3, 1, 2)
        / 255
    )
    tiled = torch.cat([network.enhance_still(tile) for tile in dark.split(128, 3)], 3)
    target = torch.from_numpy(np.stack(bright)).permute(0, 3, 1, 2) / 255
    untiled_error, tiled_error = (
        F.mse_loss(views.clamp(0, 1), target) for views in (network.enhance_still(dark), tiled)
    )
    assert untiled_error <= tiled_error and untiled_error < 10**-2.2
