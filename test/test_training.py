import copy

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from support import TINY, TINY_LIVE, create_train_command, darken, read_tensors, write_pairs

from wdci_ros import Enhancer
from wdci_ros.errors import WdciError
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.nets import weights
from wdci_ros.nets.base import DEPTH_MAPS
from wdci_training.data.sources import find_clips
from wdci_training.engine import normalisation
from wdci_training.engine.muon import Muon
from wdci_training.engine.optimizers import Optimizers, compute_learning_rate
from wdci_training.engine.processes import Process
from wdci_training.engine.train_step import TrainStep
from wdci_training.experiments.ablations import load_ablations
from wdci_training.recipe import RECIPES, load_recipe
from wdci_training.tasks import live
from wdci_training.tasks.live import LiveTask
from wdci_training.tasks.perceptual import VggFeatures
from wdci_training.tasks.registry import TASKS

SINGLE_PROCESS = Process(0, 1, torch.device("cpu"))


def vgg_file(path, blocks):
    """Narrow, but laid out as timm and torchvision lay out VGG."""
    tensors, index = {}, 0
    for count in blocks:
        for _ in range(count):
            layer = torch.nn.Conv2d(8 if tensors else 3, 8, 3)
            tensors |= {
                f"features.{index}.{name}": value for name, value in layer.state_dict().items()
            }
            index += 2
        index += 1
    safetensors.torch.save_file(tensors, path)
    return str(path)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    torch.manual_seed(0)
    return vgg_file(tmp_path_factory.mktemp("vgg") / "vgg19.safetensors", (2, 2, 4, 4, 4))


def prepare_task(name, data, backbone, *changes):
    tiny = TINY_LIVE if name == "wdci-live" else TINY
    recipe = load_recipe(name, [*tiny, f"perceptual.backbone={backbone}", *changes])
    torch.manual_seed(0)
    network = weights.build(recipe.architecture, recipe.settings)
    task = TASKS[recipe.architecture](network, recipe, torch.float32)
    task.load_data(find_clips([data], False)[0], [], SINGLE_PROCESS)
    return recipe, task, next(iter(task.iterate_batches(range(1), 0)))


def test_the_perceptual_loss_stops_at_the_fourth_blocks_last_convolution(tmp_path, backbone):
    for path, count in (
        (backbone, 12),
        (vgg_file(tmp_path / "vgg16.safetensors", (2, 2, 3, 3, 3)), 10),
    ):
        layers = VggFeatures(path).layers
        assert sum(isinstance(layer, torch.nn.Conv2d) for layer in layers) == count
        assert layers(torch.zeros(1, 3, 16, 16)).shape == (1, 8, 2, 2)


@pytest.mark.parametrize(
    ("model", "loss"), [(model, loss) for model in TASKS for loss in TASKS[model].loss_names]
)
def test_each_loss_has_a_gradient(data, backbone, model, loss):
    changes = f"losses={{{loss}: 1}}", "augmentation={}", f"frames={1 + (loss == 'memory')}"
    _, task, batch = prepare_task(model, data, backbone, *changes)
    task(batch)[0].backward()
    gradients = torch.cat(
        [p.grad.flatten() for p in task.network.parameters() if p.grad is not None]
    )
    assert gradients.isfinite().all() and gradients.abs().max() > 0


@pytest.mark.parametrize("model", TASKS)
def test_a_tiny_run_learns(data, backbone, model):
    narrow = [] if model == "wdci-live" else ["settings.width=8"]
    recipe, task, batch = prepare_task(model, data, backbone, *narrow)
    train_step = TrainStep(task, Optimizers(task.network, recipe.optimizer), SINGLE_PROCESS)
    losses = [train_step(batch, 3e-3)["total"] for _ in range(30)]
    assert losses[-1] < 0.8 * losses[0]


def test_a_step_that_is_not_finite_changes_nothing(data, backbone):
    recipe, task, batch = prepare_task("dci", data, backbone, "settings.width=8")
    train_step = TrainStep(task, Optimizers(task.network, recipe.optimizer), SINGLE_PROCESS)
    before = copy.deepcopy(task.state_dict())
    assert (
        train_step(batch | {"target": batch["target"] * torch.nan, "dark": batch["dark"] / 0}, 1)
        is None
    )
    torch.testing.assert_close(task.state_dict(), before, atol=0, rtol=0)
    assert train_step(batch, 1e-3)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has no Muon to compare with")
def test_muon_agrees_with_torchs_and_takes_over_its_state():
    torch.manual_seed(0)
    kernels = [torch.randn(shape) for shape in ((16, 8, 3, 3), (16, 72), (40, 8))]
    reference_kernels = [kernel.flatten(1).clone() for kernel in kernels]
    reference = torch.optim.Muon(
        reference_kernels, 0.1, weight_decay=0.2, adjust_lr_fn="match_rms_adamw"
    )
    for step in range(3):
        for kernel, matrix in zip(kernels, reference_kernels, strict=True):
            kernel.copy_(matrix.view_as(kernel))
            matrix.grad = torch.randn_like(matrix)
            kernel.grad = matrix.grad.view_as(kernel).clone()
        muon = Muon(kernels, weight_decay=0.2)
        muon.load_state_dict(copy.deepcopy(reference.state_dict()))
        muon.step()
        reference.step()
        for kernel, matrix in zip(kernels, reference_kernels, strict=True):
            assert (kernel.flatten(1) - matrix).abs().mean() < 1e-3, step  # a step is 2e-2


@pytest.mark.parametrize("paper", ["wdci", "dci"])
def test_every_ablation_changes_the_loss_and_trains(data, backbone, paper):
    ablations, last_losses = load_ablations(paper), set()
    for name, changes in ablations.variants.items():
        # The perceptual loss is given weight, so that it shows.
        small = ["settings.width=8", *["losses.low_perceptual=100"] * (paper == "wdci")]
        recipe, task, batch = prepare_task(ablations.recipe, data, backbone, *small, *changes)
        train_step = TrainStep(task, Optimizers(task.network, recipe.optimizer), SINGLE_PROCESS)
        losses = [train_step(batch, 1e-3) for _ in range(6)]
        assert losses[-1]["total"] < losses[0]["total"], name
        last_losses.add(str(losses))  # HF-CIM starts closed, so it shows only after a step
    assert len(last_losses) == len(ablations.variants) >= 10


def test_training_runs_the_stream_that_users_run(data, backbone):
    changes = "frames=3", "batch=1", "cameras={sensor: 1}", "augmentation={}"
    _, task, batch = prepare_task("wdci-live", data, backbone, *changes)
    outputs = []
    task.network.register_forward_hook(lambda *call: outputs.append(call[2]))
    with torch.no_grad():
        for parameter in task.network.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
        task(batch | {"state_decay": 0 * batch["state_decay"] + 0.9})
        network = task.network.eval()
        frames = batch["dark"].permute(1, 0, 3, 4, 2)
        state = network.create_initial_state(frames[0])
        for index, pixels in enumerate(frames):
            state = network(pixels, state, torch.tensor([0.9 * (index > 0)]), DEPTH_MAPS).state
    trained, first, _, last = outputs
    torch.testing.assert_close((trained.enhanced, trained.maps), (last.enhanced, last.maps))
    assert trained.state["past_count"].mean() > 1.2 * first.state["past_count"].mean()


@torch.no_grad()
def test_frozen_normalisation_computes_what_the_folded_network_does():
    torch.manual_seed(0)
    network, views = weights.build("wdci-live", {}), torch.rand(2, 3, 64, 64) / 10
    names = list(network.state_dict())
    normalisation.insert_normalisation(network, LiveTask.list_normalised_layers(network))
    with_batch_statistics = network.enhance_still(views)
    normalisation.freeze_normalisation(network)
    expected, folded = network.enhance_still(views), normalisation.fold_normalisation(network)
    assert list(folded.state_dict()) == names and not torch.equal(expected, with_batch_statistics)
    torch.testing.assert_close(folded.eval().enhance_still(views), expected, atol=1e-4, rtol=0)


def test_data_that_exceeds_the_device_memory_is_sharded(data, backbone, monkeypatch):
    monkeypatch.setattr(live, "_MAX_SHARD_PIXELS", 2 * 80 * 370)
    monkeypatch.setattr(live, "_STEPS_PER_SHARD", 1)
    _, task, _ = prepare_task("wdci-live", data, backbone)
    sums = [
        float(task.generator._pool.light.pixels.sum()) for _ in task.iterate_batches(range(4), 0)
    ]
    assert len(set(sums)) == 3 and sums[0] == sums[3]


def test_bags_and_timestamped_directories_are_clips(wdci, tmp_path, daylight):
    views = [[view[top : top + 96, :160] for view in daylight[:2]] for top in range(0, 12, 3)]
    directory = write_pairs(tmp_path / "day", views)
    wdci("pack", directory, "-o", tmp_path / "bag")
    assert list(map(len, find_clips([directory, tmp_path / "bag"], True)[0])) == [1, 1, 1, 1, 4]
    (directory / "times.txt").write_text("0\n0.1\n0.2\n0.3\n")
    for (clip,) in (find_clips([source], True)[0] for source in (directory, tmp_path / "bag")):
        assert np.array_equal([frame.load(False).bright for frame in clip], views)
    output = wdci(*create_train_command(tmp_path / "bag", tmp_path / "run", "frames=2", "steps=2"))
    assert "1 clips to learn" in output and "step 2 of 2" in output


def test_fine_tuning_starts_from_the_shipped_weights_and_learns_the_users_camera(
    wdci, tmp_path, daylight, eager
):
    def simulate_camera(views, seed):
        """It is far too green, which no shipped weights have seen."""
        return [cv2.multiply(view, (0.6, 1, 0.6, 0)) for view in darken(*views, seed=seed)]

    strips = [[view[top : top + 80] for view in daylight[:2]] for top in (0, 80, 160)]
    write_pairs(tmp_path / "data" / "gt", strips[:2])
    write_pairs(tmp_path / "data" / "low", map(simulate_camera, strips[:2], (0, 1)))
    changes = [*TINY, "steps=25", "cameras={real: 1}", "augmentation={}"]
    wdci(
        "train", "finetune", "--data", tmp_path / "data", "-o", tmp_path / "run", "--set", *changes
    )
    tuned = Enhancer(tmp_path / "run" / "wdci-live.safetensors", runtime="eager", precision="fp32")
    held_out = simulate_camera(strips[2], 2)
    before, after = (psnr(model(*held_out)[0], strips[2][0]) for model in (eager, tuned))
    assert after > before + 1


def test_the_matcher_learns_alone_with_a_block_renewed(wdci, data, tmp_path):
    command = ["train", "finetune", "--data", data, "--device", "cpu", "--set", *TINY, "steps=2"]
    command += ["optimizer.rate=1e-3", "losses={matching: 1}", "train_only=matcher"]
    wdci(*command, "renew=matcher.refine", "crop=[32,128]", "-o", tmp_path)
    before, after = weights.read("wdci-live"), weights.read(tmp_path / "wdci-live.safetensors")
    last = "matcher.refine.body.2.weight"
    assert 0 < after.tensors[last].std() < 0.1 * before.tensors[last].std()
    assert after.ranges.keys() == before.ranges.keys()
    assert "no residual block" in wdci(*command, "renew=meter", "-o", tmp_path / "b", fails=True)


@pytest.mark.parametrize("key", ["train_only", "freeze"])
def test_train_only_and_freeze_select_the_trainable_parts(wdci, data, tmp_path, key):
    changes = [*TINY, "steps=2", "freeze=null", f"{key}=meter"]
    wdci("train", "finetune", "--data", data, "-o", tmp_path, "--device", "cpu", "--set", *changes)
    shipped = weights.load("wdci-live").state_dict()
    changed = [
        name for name, value in read_tensors(tmp_path).items() if not value.equal(shipped[name])
    ]
    assert {name.startswith("meter.") for name in changed} == {key == "train_only"}
    # Such narrow crops would give ranges that clip the matcher in int8.
    assert (
        weights.read(tmp_path / "wdci-live.safetensors").ranges == weights.read("wdci-live").ranges
    )


def test_ablate_prints_a_table(wdci, data, tmp_path):
    changes = [*TINY, "steps=1", "settings.width=8"]
    table = wdci(
        "ablate",
        "dci",
        "--only",
        "full",
        "no-cvi",
        "--data",
        data,
        "-o",
        tmp_path,
        "--device",
        "cpu",
        "--set",
        *changes,
    )
    rows = table[table.index("on validation") :].splitlines()
    assert "paper/psnr" in rows[0] and [row.split()[:2] for row in rows[2:4]] == [
        ["full", "1/1"],
        ["no-cvi", "1/1"],
    ]


def test_the_papers_schedules():
    for name, epochs, batch, validation_interval in (
        ("wdci-paper", 1000, 20, 250),
        ("dci-paper", 2000, 16, 500),
    ):
        recipe = load_recipe(name)
        assert (recipe.compute_step_count(batch), recipe.crop, recipe.optimizer.betas) == (
            epochs,
            (128, 128),
            (0.5, 0.999),
        )
        rates = [
            compute_learning_rate(recipe.optimizer, epoch, epochs)
            for epoch in (validation_interval - 1, validation_interval, epochs - 1)
        ]
        assert rates == pytest.approx([2e-4, 1e-4, 2.5e-5])


def test_recipes_parse_in_any_formatting_and_report_typos(tmp_path):
    text, path = (RECIPES / "dci-paper.yaml").read_text(), tmp_path / "mine.yaml"
    path.write_bytes(
        text.replace("\n", "\r\n")
        .replace("2e-4", "0.0002")
        .replace("batch: 16", "batch: 16.0")
        .encode("utf-8-sig")
    )
    assert load_recipe(path) == load_recipe("dci-paper")
    for invalid_option, tokens in (
        ("rate:", "optimizer.rte: unknown key"),
        ("epochs:", "eochs: unknown key"),
    ):
        path.write_text(text.replace(invalid_option, invalid_option[0] + invalid_option[2:]))
        with pytest.raises(WdciError, match=tokens):
            load_recipe(path)
    path.write_text(text + "batch: 8\n")
    with pytest.raises(WdciError, match='duplicate key "batch"'):
        load_recipe(path)
    with pytest.raises(WdciError, match=r"losses\.freqency"):
        TASKS["dci"](
            weights.build("dci", {}), load_recipe("dci", ["losses.freqency=1"]), torch.float32
        )
