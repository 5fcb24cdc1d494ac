"""Training the papers' two networks."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader

from wdci_ros.nets.base import Network, NetworkOutput, Tensors
from wdci_ros.nets.papers.dci import Simb
from wdci_ros.nets.papers.wdci import Iam
from wdci_training.data.clips import Clip
from wdci_training.data.samples import Samples
from wdci_training.engine.processes import Process
from wdci_training.recipe import Recipe
from wdci_training.tasks.base import Task
from wdci_training.tasks.paper_losses import (
    FULL_SIZE,
    LOW_BAND,
    compute_frequency_loss,
    compute_spatial_loss,
    create_haar_transforms,
)
from wdci_training.tasks.perceptual import VggFeatures


class PaperTask(Task):
    def load_data(self, clips: Sequence[Clip], rendered: Sequence[Clip], process: Process) -> None:
        self._samples, self._process = Samples(clips, self.recipe, rendered), process

    def iterate_batches(self, steps: range, worker_count: int) -> Iterable[Tensors]:
        batch_size, (rank, size, device) = self.recipe.batch, self._process
        return DataLoader(
            self._samples,
            batch_size // size,
            sampler=range(steps.start * batch_size + rank, steps.stop * batch_size, size),
            num_workers=worker_count,
            pin_memory=device.type == "cuda",
        )

    def compute_losses(self, batch: Tensors) -> dict[str, Tensor]:
        pixels = _stack_views(batch["dark"])
        with self.mixed_precision(pixels):
            step = self.network(pixels, {}, pixels.new_zeros(1))
        return self.compute_paper_losses(step, batch)

    def compute_paper_losses(self, step: NetworkOutput, frame: Tensors) -> dict[str, Tensor]:
        views, target = step.enhanced.permute(0, 3, 1, 2), _get_target(frame)
        return {
            name: loss(views, target) for name, loss in FULL_SIZE.items() if name in self.weights
        }

    def fuse(self) -> None:
        """Blocks repeat, so they compile in seconds, and torch's norm is slow on few channels."""
        for block in self.network.modules():
            if isinstance(block, Simb | Iam):
                block.compile(dynamic=False)


class DciTask(PaperTask):
    loss_names = tuple(FULL_SIZE)


class WdciTask(PaperTask):
    """Also supervises the 1/8-size output, with the target's third low band."""

    loss_names = (*FULL_SIZE, *LOW_BAND)

    def __init__(self, network: Network, recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__(network, recipe, dtype)
        self.wavelets = (
            create_haar_transforms(3)[0] if self.weights.keys() & set(LOW_BAND) else None
        )
        uses_vgg = "low_perceptual" in self.weights
        self.vgg = VggFeatures(recipe.perceptual.backbone) if uses_vgg else None

    def compute_paper_losses(self, step: NetworkOutput, frame: Tensors) -> dict[str, Tensor]:
        parts = super().compute_paper_losses(step, frame)
        if self.wavelets is None:
            return parts
        low, requested = (
            step.auxiliary.float(),
            self.wavelets(_get_target(frame))[0] / 8,
        )  # 2 for each level
        parts |= {
            "low_frequency": compute_frequency_loss(low, requested),
            "low_spatial": compute_spatial_loss(low, requested),
        }
        if self.vgg is not None:
            with self.mixed_precision(low):
                parts["low_perceptual"] = F.mse_loss(
                    self.vgg(low).float(), self.vgg(requested).float()
                )
        return parts


def _stack_views(pairs: Tensor) -> Tensor:
    """(batch, left and right, ...) to [lefts, rights]."""
    return pairs.transpose(0, 1).flatten(0, 1)


def _get_target(frame: Tensors) -> Tensor:
    return _stack_views(frame["target"]).permute(0, 3, 1, 2)
