"""One model, size and kind of image through each interface, against eager fp32."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wdci_ros.camera.images import check_size
from wdci_ros.enhancer import Enhancer
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.evaluation.sample import create_dark_pair
from wdci_ros.evaluation.speed.interfaces import INTERFACES, Job, Timing
from wdci_ros.files.image_directories import FilePair
from wdci_ros.files.images import write_image


def run_benchmark(
    settings: dict[str, Any],
    size: tuple[int, int],
    image: str,
    interfaces: Sequence[str],
    seconds: float,
) -> Iterator[dict[str, Any]]:
    """A row for each interface. `image` is colour or mono."""
    check_size(*size)
    with tempfile.TemporaryDirectory() as directory:
        files = FilePair("sample", Path(directory) / "left.png", Path(directory) / "right.png")
        views = create_dark_pair(size, image == "mono")
        for path, view in zip(files[1:], views, strict=True):
            write_image(path, view)
        Enhancer(**settings).stream()(*views, 0.0)  # start-up is timed with a warm cache
        job = Job(settings, files, seconds)
        eager = _run_in_subprocess(
            "python",
            replace(job, settings=job.settings | {"runtime": "eager", "precision": "fp32"}),
        )
        python_timing = _run_in_subprocess("python", job)
        job.pairs = round(job.seconds / python_timing.median)
        if job.rate * python_timing.median > 0.85:  # latency is measured well below overload
            job.rate = 0.6 / python_timing.median
        timings = {"eager fp32": eager, "python": python_timing}
        timings |= {name: _run_in_subprocess(name, job) for name in interfaces if name != "python"}
    assert python_timing.result is not None and eager.result is not None
    python_timing.metadata["agreement_db"] = min(map(psnr, python_timing.result, eager.result))
    case = {"model": settings["model"], "size": f"{size[0]}x{size[1]}", "image": image}
    for interface, result in timings.items():
        yield case | {"interface": interface} | format_figures(result, eager)


def format_figures(result: Timing, baseline: Timing) -> dict[str, Any]:
    return {
        "median_ms": 1000 * result.median,
        "p99_ms": 1000 * float(np.percentile(result.seconds, 99)),
        "hz": 1 / float(np.mean(result.seconds)),
        "speedup": baseline.median / result.median,
        "peak_mb": result.peak_memory / 1e6,
        "startup_s": result.startup,
        **result.metadata,
    }


def _run_in_subprocess(interface: str, job: Job) -> Timing:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(
            INTERFACES[interface], replace(job, start_time=time.monotonic())
        ).result()
