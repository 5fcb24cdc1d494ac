"""One step of learning. On a GPU it is replayed from CUDA graphs.

These networks are thousands of small kernels, which a GPU runs faster than Python launches them.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from wdci_ros.nets.base import Tensors
from wdci_ros.runtime.backends.cuda import CudaGraphCallable
from wdci_ros.runtime.hardware import has_triton
from wdci_training.engine.optimizers import Optimizers
from wdci_training.engine.processes import Process
from wdci_training.tasks.base import Task


class TrainStep:
    def __init__(self, task: Task, optimizers: Optimizers, process: Process) -> None:
        self._optimizers, self._device = optimizers, process.device
        self._names = ("total", *task.weights)
        self._task: Any = task
        self._batch: dict[str, Tensor] = {}
        self._measure: Callable[[], Tensor] = self._backward
        self._update: Callable[[], None] = optimizers.step
        if process.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
            if has_triton():
                task.fuse()
        if process.size > 1:
            self._task = nn.parallel.DistributedDataParallel(task, find_unused_parameters=True)
        elif process.device.type == "cuda":
            replay = partial(CudaGraphCallable, stream=torch.cuda.Stream(process.device))
            self._measure, self._update = replay(self._backward), replay(optimizers.step)

    def __call__(self, batch: Tensors, rate: float) -> dict[str, float] | None:
        """Gives the losses. Gradients that are not finite are skipped, and give None."""
        for name, value in batch.items():
            if name not in self._batch:
                self._batch[name] = torch.empty_like(value, device=self._device)
            self._batch[name].copy_(value, non_blocking=True)
        self._optimizers.rate.fill_(rate)
        norm, *losses = self._measure().tolist()
        if not math.isfinite(norm):
            return None
        self._update()
        return dict(zip(self._names, losses, strict=True))

    def _backward(self) -> Tensor:
        self._task.zero_grad()
        total, parts = self._task(self._batch)
        total.backward()
        return torch.stack([self._optimizers.clip_gradients(), total.detach(), *parts.values()])
