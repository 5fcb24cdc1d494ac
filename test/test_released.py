"""What releases 0.4.0 and 0.5.0 stored still opens, and computes what it did.

Each archive was written by its release: small weight files and their exports, recipes, runs
stopped after one step, and in outputs.npz what each gave for a short stream. Its tensors
repeat after 61 values, so that it compresses.
"""

import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from support import write_pairs

from wdci_ros import Enhancer
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.files.images import read_image
from wdci_ros.nets import weights
from wdci_training.recipe import load_recipe
from wdci_training.tasks.registry import TASKS

EAGER = {"device": "cpu", "runtime": "eager", "precision": "fp32"}


def extract_release(version, directory):
    with tarfile.open(Path(__file__).with_name(f"released-{version}.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return extract_release("0.4.0", tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def released_050(tmp_path_factory):
    return extract_release("0.5.0", tmp_path_factory.mktemp("released"))


def run_stream(enhancer, released):
    dark, stream = np.load(released / "outputs.npz")["dark"], enhancer.stream()
    return np.array(
        [
            stream(*(cv2.convertScaleAbs(view, alpha=gain) for view in dark), index / 30)
            for index, gain in enumerate((1, 1.15))
        ]
    )


def compute_agreement(enhancer, released, key, frames=2):
    result, expected = run_stream(enhancer, released), np.load(released / "outputs.npz")[key]
    return min(map(psnr, np.concatenate(result[:frames]), np.concatenate(expected[:frames])))


def disable_rules(path):
    """Old weights get today's guards, which are turned off here to compare the rest."""
    network = weights.load(path)
    assert network.settings["evidence_ramp"] and network.settings["hold_highlights"]
    network.settings |= {"evidence_ramp": None, "hold_highlights": False, "grain": 0}
    weights.save(network, path := path.with_name("unguarded.safetensors"), {})
    return Enhancer(path, **EAGER)


@pytest.mark.parametrize("model", ["wdci", "dci"])
def test_the_papers_models_give_their_golden_output(released, model):
    assert compute_agreement(Enhancer(model, **EAGER), released, model) > 60
    file = f"{model}.safetensors"
    assert compute_agreement(Enhancer(released / file, **EAGER), released, file) > 60


def test_wdci_live_gives_its_golden_output(released, eager):
    """It goes with the shipped weights: `play`'s two frames, with the views side by side."""
    result = np.vstack([np.hstack(pair) for pair in run_stream(eager, released)])
    assert psnr(result, read_image(Path(__file__).with_name("golden-wdci-live.png"))) > 60


@pytest.mark.parametrize("file", ["live.safetensors", "live-default.safetensors"])
def test_wdci_live_weight_files(released, file):
    # Only the first frame, since a stream now follows a change of light at once.
    assert compute_agreement(disable_rules(released / file), released, file, frames=1) > 60


@pytest.mark.parametrize("file", ["live.onnx", "dci.onnx"])
def test_exports(released, file):
    assert compute_agreement(Enhancer(released / file, device="cpu"), released, file) > 60


@pytest.mark.parametrize("run", ["plain", "meter"])
def test_stopped_runs_end_where_they_would_have(wdci, released, tmp_path, daylight, run):
    strips = [[view[top : top + 80] for view in daylight[:2]] for top in (0, 80, 160)]
    data, recipe = write_pairs(tmp_path / "data", strips), f"{run}.yaml"
    output = wdci(
        "train", released / recipe, "--data", data, "-o", released / run, "--device", "cpu"
    )
    trained = disable_rules(released / run / "wdci-live.safetensors")
    assert "step 3 of 3" in output and compute_agreement(trained, released, recipe, frames=1) > 50


def test_recipes(released):
    paths = sorted((released / "recipes").iterdir())
    assert len([load_recipe(path) for path in paths]) == 8
    old = load_recipe(released / "meter.yaml")  # it names its format
    assert old.settings["keep_hue"] == 0 and old.train_only == "meter.context"
    assert load_recipe(released / "plain.yaml").settings == {}


def assert_stream_matches_050(enhancer, directory, key):
    """Three frames with every rule on, and the last one's depth."""
    expected, stream = np.load(directory / "outputs.npz"), enhancer.stream(depth=True)
    results = [stream(*pair, index / 30) for index, pair in enumerate(expected["dark"])]
    assert min(map(psnr, (result.left for result in results), expected[key])) > 50
    for name, tolerance in (("disparity", 0.1), ("confidence", 0.01)):
        assert np.abs(results[-1].maps[name] - expected[f"{key}/{name}"]).mean() < tolerance


@pytest.mark.parametrize("file", ["tuned.safetensors", "tuned.onnx"])
def test_weights_and_exports_of_050(released_050, file):
    arguments = {"device": "cpu"} if file.endswith("onnx") else EAGER
    assert_stream_matches_050(Enhancer(released_050 / file, **arguments), released_050, file)


def test_a_stopped_run_of_050_resumes(wdci, released_050, tmp_path, daylight, monkeypatch):
    monkeypatch.chdir(released_050)
    strips = [[view[top : top + 80] for view in daylight[:2]] for top in (0, 80, 160)]
    data = write_pairs(tmp_path / "data", strips)
    output = wdci("train", "stopped.yaml", "--data", data, "-o", "stopped", "--device", "cpu")
    assert "step 3 of 3" in output
    trained = Enhancer("stopped/wdci-live.safetensors", **EAGER)
    assert_stream_matches_050(trained, released_050, "stopped")


def test_recipes_of_050(released_050):
    recipes = [load_recipe(path) for path in sorted((released_050 / "recipes").iterdir())]
    assert len(recipes) == 5
    for recipe in recipes:
        TASKS["wdci-live"](weights.build("wdci-live", recipe.settings), recipe, torch.float32)
    stopped = load_recipe(released_050 / "stopped.yaml")
    assert stopped.train_only == "step_size match_head confidence_head.decide noise_input"
    assert stopped.losses == {"detail": 1, "matching": 0.05, "trust": 0.06, "certainty": 0.06}
