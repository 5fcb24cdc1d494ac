"""The training loop."""

import copy
import json
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from wdci_ros.errors import WdciError
from wdci_ros.files.outputs import check_no_overlap
from wdci_ros.nets import weights
from wdci_ros.runtime.hardware import describe_hardware, has_bf16
from wdci_training.data import data_validation
from wdci_training.data.clips import Clip, read_all, split_clips
from wdci_training.data.scenes import Scene
from wdci_training.engine import checkpoints, normalisation, validation
from wdci_training.engine.initialisation import create_initial_network, select_trainable_parts
from wdci_training.engine.optimizers import Optimizers, compute_learning_rate
from wdci_training.engine.processes import Process
from wdci_training.engine.train_step import TrainStep
from wdci_training.recipe import Recipe
from wdci_training.tasks.registry import TASKS

_CHECKPOINT_SECONDS = 120
_MAX_RENDERED_CASE_COUNT = 18
_LOG_STEPS = 50
_MAX_NON_FINITE_STEP_COUNT = 20


@dataclass(frozen=True)
class ResourceLimits:
    """Limits on time and data-loading processes. They do not affect the result."""

    minutes: float = math.inf
    workers: int = 0


class Trainer:
    def __init__(self, recipe: Recipe, clips: Sequence[Clip], run: Path, process: Process) -> None:
        if recipe.batch % process.size:
            raise WdciError(
                f"a batch of {recipe.batch} does not divide among {process.size} processes"
            )
        if recipe.architecture not in TASKS:
            weights.build(recipe.architecture, {})  # raises an error that lists the architectures
        self.recipe, self.run, self.process = recipe, run, process
        read_all(clips, TASKS[recipe.architecture].labelled, quiet=process.rank > 0)
        saved, self.fingerprint = checkpoints.load(run), data_validation.compute_fingerprint(clips)
        # The checkpoint has no data fingerprint.
        if saved and not saved["progress"].get("fingerprint"):
            self.fingerprint, (self.clips, held_out) = (
                "",
                split_clips(clips, recipe.validation_share),
            )
        else:
            data_validation.validate_data(
                clips, needs_rectified=TASKS[recipe.architecture].labelled
            )
            self.clips, held_out = data_validation.split_with_gap(clips, recipe.validation_share)
        self.schedule = recipe.compute_step_count(len(self.clips) + recipe.rendered.clips)
        self.step, self.steps = 0, min(self.schedule, recipe.stop_at or self.schedule)
        self.seconds, self.scores = 0.0, dict[str, float]()
        if saved:
            self._check_same_run(saved["progress"])
        if recipe.start_from:
            check_no_overlap([self.result], [weights.locate(recipe.start_from)])
        if not saved and self.result.exists() and not self._has_written_result():
            raise WdciError(f"{self.result} exists, and is not of this run; use a new directory")

        torch.manual_seed(recipe.seed)
        settings = saved["progress"]["settings"] if saved else recipe.settings
        self.network, self.origin = create_initial_network(recipe, settings)
        if recipe.normalise_until:
            layer_names = TASKS[recipe.architecture].list_normalised_layers(self.network)
            normalisation.insert_normalisation(self.network, layer_names)
        self.network.to(process.device)
        select_trainable_parts(self.network, recipe)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._averaged_tensors, self._current_tensors = (
            list(network.state_dict().values()) for network in (self.average, self.network)
        )
        reduced = recipe.mixed_precision and has_bf16(process.device)
        dtype = torch.bfloat16 if reduced else torch.float32
        self.task = TASKS[recipe.architecture](self.network, recipe, dtype).to(process.device)
        self.optimizers = Optimizers(self.network, recipe.optimizer)
        if saved:
            self._resume(saved)

        training_clips, validation_clips = self._render_clips()
        self.task.load_data(self.clips, training_clips, process)
        self.held_out = list(validation.create_cases(held_out, recipe, self.task.labelled))
        self.held_out += validation.create_rendered_cases(validation_clips)

    @property
    def result(self) -> Path:
        return self.run / f"{self.recipe.architecture}.safetensors"

    def train(self, limits: ResourceLimits) -> None:
        """Trains until the recipe's last step, or for `limits.minutes`."""
        if self.step == self.steps:
            return
        train_step = TrainStep(self.task, self.optimizers, self.process)
        is_leader = self.process.rank == 0
        board = (
            SummaryWriter(self.run / "tensorboard", purge_step=self.step + 1) if is_leader else None
        )
        bar = tqdm(
            desc="training",
            total=self.steps,
            initial=self.step,
            disable=not is_leader,
            mininterval=1,
        )
        start_time = saved = time.monotonic()
        previous_seconds, non_finite_step_count, recent = self.seconds, 0, list[dict[str, float]]()
        for batch in self.task.iterate_batches(range(self.step, self.steps), limits.workers):
            if self.step >= self.recipe.normalise_until * self.schedule:
                normalisation.freeze_normalisation(self.network)
            losses = train_step(
                batch, compute_learning_rate(self.recipe.optimizer, self.step, self.schedule)
            )
            non_finite_step_count = 0 if losses else non_finite_step_count + 1
            if non_finite_step_count > _MAX_NON_FINITE_STEP_COUNT:
                raise WdciError(f"training diverged at step {self.step}; lower optimizer.rate")
            self._update_average()
            self.step += 1
            bar.update()

            now = time.monotonic()
            self.seconds = previous_seconds + now - start_time
            is_last = self.process.reduce_any(
                self.step == self.steps or now - start_time > 60 * limits.minutes
            )
            if board is not None:
                recent += [losses] if losses else []
                if recent and (self.step % _LOG_STEPS == 0 or is_last):
                    means = {
                        name: fmean(step_losses[name] for step_losses in recent)
                        for name in recent[0]
                    }
                    for name, mean in means.items():
                        board.add_scalar(f"loss/{name}", mean, self.step)
                    bar.set_postfix(loss=f"{means['total']:.4f}", refresh=False)
                    recent.clear()
                if self.step % self.recipe.validate_every == 0 or is_last:
                    self._validate(board)
                if is_last or now - saved > _CHECKPOINT_SECONDS:
                    self._save_checkpoint()
                    saved = now
            if is_last:
                break
        bar.close()
        if board is not None:
            board.close()

    def _render_clips(self) -> tuple[list[Clip], list[Clip]]:
        """Returns training clips, textured with the data's photographs, and validation clips."""
        recipe, count = self.recipe, self.recipe.rendered.clips
        if not count:
            return [], []
        from wdci_training.data.rendered import render_clips  # Embree has no build for Arm Linux

        photographs = [clip[0].bright[0] for clip in self.clips if isinstance(clip[0], Scene)]
        held_out = min(math.ceil(count * recipe.validation_share), _MAX_RENDERED_CASE_COUNT)
        with self.process.run_leader_first():
            return (
                render_clips("train", count, recipe.rendered, photographs),
                render_clips("validation", held_out, recipe.rendered, ()),
            )

    def _validate(self, board: SummaryWriter) -> None:
        self.scores, images = validation.validate(
            normalisation.fold_normalisation(self.average), self.held_out
        )
        for name, value in self.scores.items():
            board.add_scalar(name, value, self.step)
        for camera, image_array in images.items():
            board.add_image(camera, image_array, self.step, dataformats="HWC")
        formatted = (
            f"{name} {value:.3f}" for name, value in self.scores.items() if "_" not in name
        )
        tqdm.write(f"step {self.step}: {'  '.join(formatted) or 'no scenes are held out'}")

    def _get_identity(self) -> dict[str, Any]:
        """The recipe and data summary, which must match for a run to resume."""
        data = Counter(clip[0].name.split("/")[0] for clip in self.clips)
        return {**json.loads(self.recipe.model_dump_json()), "data": dict(data)}

    def _save_checkpoint(self) -> None:
        progress = {"step": self.step, "seconds": self.seconds, "validation": self.scores}
        run_identity = self._get_identity()
        provenance = {"data": run_identity.pop("data"), "recipe": run_identity, **progress}
        hardware = {
            "hardware": describe_hardware(self.process.device),
            "processes": self.process.size,
        }
        averaged = normalisation.fold_normalisation(self.average)
        if self.step == self.steps:
            self.task.finish(averaged)
        weights.save(averaged, self.result, provenance | hardware | self.origin)
        parts: dict[str, checkpoints.State] = {
            "weights": {"network": self.network.state_dict(), "average": self.average.state_dict()},
            "optimizer": {"states": self.optimizers.state_dict()},
            "progress": progress
            | {"identity": self._get_identity(), "settings": self.network.settings}
            | {"fingerprint": self.fingerprint},
        }
        checkpoints.save(self.run, self.step, parts)

    def _has_written_result(self) -> bool:
        """Whether this run wrote `result`, which happens just before its first checkpoint."""
        provenance = weights.read(self.result).provenance
        run_identity = provenance.get("recipe", {}) | {"data": provenance.get("data")}
        return bool(run_identity == self._get_identity() and provenance["step"] < self.steps)

    def _check_same_run(self, progress: checkpoints.State) -> None:
        stored, now = progress["identity"], self._get_identity()
        # Keys that recipes have gained since then count as their defaults.
        recipe = Recipe(**{key: value for key, value in stored.items() if key != "data"})
        stored = stored | json.loads(recipe.model_dump_json())
        # The network keeps its settings, so the recipe need only agree with those that it states.
        stored["settings"] = json.loads(json.dumps(progress["settings"]))
        now["settings"] = stored["settings"] | now["settings"]
        now["data"] = now["data"] if progress.get("fingerprint", "") == self.fingerprint else None
        if changed := [key for key, value in stored.items() if now[key] != value]:
            raise WdciError(
                f"{self.run} holds a run with other {', '.join(changed)}; use a new directory"
            )

    def _resume(self, saved: dict[str, checkpoints.State]) -> None:
        weights.load_tensors(self.network, saved["weights"]["network"])
        weights.load_tensors(self.average, saved["weights"]["average"])
        self.optimizers.load_state_dict(saved["optimizer"]["states"])
        self.step, self.seconds, self.scores = (
            saved["progress"][key] for key in ("step", "seconds", "validation")
        )

    def _update_average(self) -> None:
        """An exponential moving average, whose time constant starts short."""
        decay = min(self.recipe.average, self.step / (self.step + 9))
        torch._foreach_lerp_(self._averaged_tensors, self._current_tensors, 1 - decay)
