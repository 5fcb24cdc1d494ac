"""Training wdci-live."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wdci_ros.nets import weights
from wdci_ros.nets.base import DEPTH_MAPS, Options, Tensors
from wdci_ros.nets.layers import for_both
from wdci_ros.nets.live.exposure_estimator import sample_patches
from wdci_ros.nets.live.network import WdciLive
from wdci_ros.nets.live.ops import ResidualBlock
from wdci_ros.nets.pixels import to_luma
from wdci_ros.offline.image_directories import prefetch
from wdci_ros.runtime.backends.cuda import CudaGraphCallable
from wdci_training.data.clips import Clip
from wdci_training.engine.processes import Process
from wdci_training.recipe import Recipe
from wdci_training.synthesis.device.generator import BatchGenerator
from wdci_training.tasks import live_losses, ranges
from wdci_training.tasks.base import Task
from wdci_training.tasks.depth_losses import compute_depth_losses

_EXPOSURE_LOSSES = ("tone", "strength", "black")
_CALIBRATION_SAMPLE_COUNT = 64
_MAX_SHARD_PIXELS = 400_000_000  # about 3 GB
_STEPS_PER_SHARD = 500


class LiveTask(Task):
    """Streams each clip through the network, and scores its last frame."""

    network: WdciLive
    labelled = True
    loss_names = (
        *(*_EXPOSURE_LOSSES, "memory"),
        *("detail", "structure", "shading", "plain"),
        *("matching", "subpixel", "trust", "certainty"),
    )

    def __init__(self, network: WdciLive, recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__(network, recipe, dtype)
        network.options = Options(memory=recipe.frames > 1, output_mode="viewing")
        self._burn_in_count = recipe.frames - 1

    @staticmethod
    def list_normalised_layers(network: nn.Module) -> list[str]:
        """The convolutions before a ReLU, except in the parts that also run during the burn-in."""
        blocks = [name for name, part in network.named_modules() if isinstance(part, ResidualBlock)]
        layers = [f"{name}.body.0" for name in blocks if not name.startswith("meter.")]
        return [*layers, "illumination.spatial", "confidence_head.context"]

    def load_data(self, clips: Sequence[Clip], rendered: Sequence[Clip], process: Process) -> None:
        """Data that does not fit the device is cut into shards, which take turns."""
        frames, stills = (
            [frame for clip in group for frame in clip] for group in (clips, rendered)
        )
        frames.sort(key=lambda frame: frame.has_dark)  # so that each shard gets its share of those
        pixel_count = sum(frame.load(labelled=True).bright[..., 0].size for frame in frames)
        count = -(-pixel_count // _MAX_SHARD_PIXELS) or 1
        self._shards = [frames[index::count] for index in range(count)]
        self._rendered, self._process = stills, process
        self.generator, self._shard_index = self._create_generator(0), 0

    def _create_generator(self, shard_index: int) -> BatchGenerator:
        (_, size, device), frames = self._process, self._shards[shard_index]
        return BatchGenerator(
            self.recipe, self.recipe.batch // size, frames, self._rendered, device
        )

    def iterate_batches(self, steps: range, worker_count: int) -> Iterator[Tensors]:
        batches = self._generate_batches(steps)
        return prefetch(batches) if worker_count and self._process.device.type == "cpu" else batches

    def _generate_batches(self, steps: range) -> Iterator[Tensors]:
        (rank, size, device), generate = self._process, None
        for step in steps:
            shard_index = step // _STEPS_PER_SHARD % len(self._shards)
            if shard_index != self._shard_index:
                self.generator, self._shard_index = self._create_generator(shard_index), shard_index
                generate = None
            if generate is None:
                generate = self.generator.__call__
                if device.type == "cuda":
                    generate = CudaGraphCallable(generate, torch.cuda.Stream(device))
            seed = (self.recipe.seed * 1_000_003 + step) * size + rank
            (torch.cuda.manual_seed if device.type == "cuda" else torch.manual_seed)(seed)
            yield generate()

    def fuse(self) -> None:
        if len(self._shards) == 1:  # each shard would need its own compilation
            self.generator.compile()
        compile_static = partial(torch.compile, dynamic=False)
        for name in ("_advance_state", "_score_last_frame"):
            setattr(self, name, compile_static(getattr(self, name)))

    def compute_losses(self, batch: Tensors) -> dict[str, Tensor]:
        sample_count = len(batch["is_matchable"])
        state, past_target = self._burn_in(batch, sample_count)
        last_frame = {
            name: batch[name][:, -sample_count:].flatten(0, 1)
            for name in ("dark", "target", "disparity", "miss_weight")
        }
        last_frame["state_decay"] = batch["state_decay"][-sample_count:].clone()
        return self._score_last_frame({**batch, **last_frame}, state, past_target)

    @torch.no_grad()
    def _burn_in(self, batch: Tensors, sample_count: int) -> tuple[dict[str, Tensor], Tensor]:
        """The state before the last frame, and the noise-free luma after the same filter."""
        clip_count = (len(batch["state_decay"]) - sample_count) // max(self._burn_in_count, 1)
        first = batch["dark"][:, : clip_count or sample_count].flatten(0, 1)
        state = self.network.create_initial_state(first.permute(0, 2, 3, 1))
        past_target = torch.zeros_like(first[:, :1], memory_format=torch.contiguous_format)
        for index in range(self._burn_in_count):
            frames = slice(index * clip_count, (index + 1) * clip_count)
            dark, target = (batch[name][:, frames].flatten(0, 1) for name in ("dark", "target"))
            decay = batch["state_decay"][frames] * (index > 0)
            state, past_target = self._advance_state(dark, target, decay, state, past_target)

        def append_stills(values: Tensor, view_count: int = 2) -> Tensor:
            views = values.reshape(view_count, len(values) // view_count, -1)
            padded = F.pad(views, (0, 0, 0, sample_count - views.shape[1]))
            return padded.reshape(-1, *values.shape[1:])

        padded = {
            name: append_stills(state[name], 1 if name == "exposure" else 2) for name in state
        }
        return padded, append_stills(past_target)

    def _advance_state(
        self, dark: Tensor, target: Tensor, decay: Tensor, state: Tensors, past_target: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        front_end = self.network.run_front_end(dark, state, decay)
        luma = to_luma(target.clamp(max=1))
        if front_end.temporal:
            luma = luma + live_losses.filter_target(past_target, luma, front_end.temporal)
        return {name: value.contiguous() for name, value in front_end.get_state().items()}, luma

    def _score_last_frame(
        self, batch: Tensors, state: Tensors, past_target: Tensor
    ) -> dict[str, Tensor]:
        network, dark, target = self.network, batch["dark"], batch["target"]
        cross_view, is_matchable = (
            for_both(batch[name]) for name in ("cross_view", "is_matchable")
        )
        decay = batch["state_decay"] * state["exposure"].any(1, keepdim=True)
        with self.mixed_precision(dark):
            output = network(dark.permute(0, 2, 3, 1), state, decay, DEPTH_MAPS, cross_view.float())
        front_end, restored, stereo, depth = output.auxiliary
        denoised = restored.permute(0, 3, 1, 2).contiguous()
        losses = live_losses.compute_image_losses(denoised, target, network.config)
        losses |= compute_depth_losses(
            stereo, depth, batch["disparity"], batch["miss_weight"], is_matchable, cross_view
        )
        losses["memory"] = dark.new_zeros(())
        if front_end.temporal:
            luma = to_luma(target.clamp(max=1))
            losses["memory"] = live_losses.compute_temporal_loss(
                front_end.temporal, past_target, luma
            )

        # The exposure is scored on the crops, and on patches from whole scenes.
        patches = batch["meter_dark"]
        black_level = network.black(for_both(patches))
        exposure = network.meter(for_both(patches), black_level.compute_level().detach())
        on_scenes = live_losses.compute_exposure_losses(
            exposure,
            black_level,
            patches,
            batch["meter_target"],
            batch["meter_black_level"],
            batch["meter_strength"],
            network.config,
        )
        on_crops = live_losses.compute_exposure_losses(
            front_end.exposure,
            front_end.black_level,
            sample_patches(dark).chunk(2)[0],
            sample_patches(target).chunk(2)[0],
            batch["black_level"],
            batch["strength"],
            network.config,
        )
        crop_share = 0.4 * min(dark.shape[2] * dark.shape[3] / (256 * 512), 1)
        return losses | {
            name: on_scenes[name].lerp(on_crops[name], crop_share) for name in on_crops
        }

    def finish(self, network: nn.Module) -> None:
        assert isinstance(network, WdciLive)
        if self.recipe.start_from and self.recipe.crop[1] < network.config.disparity_range:
            network.ranges = weights.read(self.recipe.start_from).ranges  # the crops are too narrow
            return
        task = LiveTask(network, self.recipe, torch.float32)
        batch_count = -(-_CALIBRATION_SAMPLE_COUNT * self._process.size // self.recipe.batch)
        network.ranges = ranges.measure_input_ranges(
            network, task.compute_losses, self.iterate_batches(range(batch_count), 0)
        )
