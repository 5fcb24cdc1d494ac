"""This process, among those that torchrun started."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
import torch.distributed as dist


class Process(NamedTuple):
    rank: int
    size: int  # the world size
    device: torch.device

    @contextmanager
    def run_leader_first(self) -> Iterator[None]:
        """Runs the block on rank 0 first, so that the others read its results from the cache."""
        if self.rank:
            dist.barrier()
        yield
        if self.size > 1 and not self.rank:
            dist.barrier()

    def reduce_any(self, flag: bool) -> bool:
        """Whether `flag` is true in any process, so that all of them take the same branch."""
        if self.size == 1:
            return flag
        votes = torch.tensor(float(flag), device=self.device)
        dist.all_reduce(votes)
        return bool(votes)


@contextmanager
def join_process_group(device_type: str) -> Iterator[Process]:
    device = torch.device(device_type)
    if device_type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Process(0, 1, device)
        return
    dist.init_process_group("nccl" if device_type == "cuda" else "gloo")
    try:
        yield Process(dist.get_rank(), dist.get_world_size(), device)
        gc.collect()  # a DDP wrapper that outlives its group aborts the process as it exits
        dist.barrier()
    finally:
        dist.destroy_process_group()
