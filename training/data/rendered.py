"""Rendered stills as training data. Each is rendered once, into the cache."""

import hashlib
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from wdci_ros.camera.images import Image, to_8_bits, to_rgb
from wdci_ros.files.cache import get_cache_directory
from wdci_ros.files.images import read_image
from wdci_ros.files.outputs import atomic_write
from wdci_training import rendering
from wdci_training.data.clips import Clip
from wdci_training.data.crops import CropViews
from wdci_training.recipe import Rendered
from wdci_training.rendering.clip_renderer import ClipRenderer, Split

_MAX_BASELINE_FACTOR = 5.0  # times the real baseline, so that near and far fill the matcher's range
_MAX_PROCESS_COUNT = 16


@dataclass(frozen=True)
class _Job:
    split: Split
    seed: int
    size: tuple[int, int]
    photographs: tuple[Path, ...]

    @cached_property
    def file(self) -> Path:
        metadata = self.split, self.seed, self.size, _compute_digest(self.photographs)
        return (
            get_cache_directory("clips")
            / f"{hashlib.sha256(repr(metadata).encode()).hexdigest()}.npy"
        )

    def render(self) -> None:
        cv2.setNumThreads(1)  # there is a process for each core
        widening = (
            _MAX_BASELINE_FACTOR ** np.random.default_rng(self.seed).random()
            if self.split == "train"
            else 1
        )
        photographs = [partial(_load_photograph, path) for path in self.photographs]
        simulate_frame = ClipRenderer(
            self.split, self.seed, self.size, 1, None, photographs, False, widening
        )
        (rendered_pair,) = simulate_frame
        planes = np.concatenate([rendered_pair.light, rendered_pair.disparity[..., None]], 3)
        with atomic_write(self.file) as partial_file:
            np.save(partial_file, np.minimum(planes, 6e4).astype(np.float16))


@dataclass(frozen=True)
class RenderedFrame:
    job: _Job
    is_stereo = True
    has_dark = False

    @property
    def name(self) -> str:
        return f"rendered/{self.job.seed}"

    def load(self, labelled: bool) -> CropViews:
        stored = np.load(self.job.file, mmap_mode="r")
        return CropViews(stored[..., :3], None, stored[..., 3] if labelled else None)


def render_clips(
    split: Split, count: int, settings: Rendered, photographs: Sequence[Path]
) -> list[Clip]:
    """The photographs become textures."""
    size = settings.size[1], settings.size[0]
    jobs = [_Job(split, seed, size, tuple(photographs)) for seed in range(count)]
    if missing := [job for job in jobs if not job.file.exists()]:
        processes = min(len(os.sched_getaffinity(0)), _MAX_PROCESS_COUNT, len(missing))
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            list(
                tqdm(
                    pool.map(_Job.render, missing),
                    "rendering",
                    len(missing),
                    leave=False,
                    disable=None,
                )
            )
    return [(RenderedFrame(job),) for job in jobs]


def _load_photograph(path: Path) -> Image:
    return to_rgb(to_8_bits(read_image(path)))


@cache
def _compute_digest(photographs: tuple[Path, ...]) -> str:
    """Of the textures and of the renderer itself, so that no stale clip is used."""
    digest = hashlib.sha256()
    for path in (*photographs, *sorted(Path(rendering.__file__).parent.glob("*.py"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()
