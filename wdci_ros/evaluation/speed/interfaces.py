"""Timing each interface that users call. Each runs in a process of its own."""

import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from wdci_ros.camera.codec import encode, get_default_encoding
from wdci_ros.camera.images import Image
from wdci_ros.camera.topics import SIDES
from wdci_ros.enhancer import Enhancer
from wdci_ros.evaluation.sample import repeat_pairs
from wdci_ros.files.bags.reading import open_recording
from wdci_ros.files.bags.writing import create_bag
from wdci_ros.files.image_directories import FilePair, read_pair
from wdci_ros.files.times import create_even_stamps
from wdci_ros.frames import StereoMessages
from wdci_ros.offline.bags import BagEnhancer
from wdci_ros.offline.clips import Clip
from wdci_ros.offline.image_directories import transform_files
from wdci_ros.offline.packing import pack
from wdci_ros.offline.stereo import StereoReader
from wdci_ros.pipeline import Pipeline
from wdci_ros.result import Result
from wdci_ros.runtime.allocator import keep_freed_memory
from wdci_ros.runtime.memory import get_memory_usage
from wdci_ros.settings import PipelineSettings

_MIN_PAIR_COUNT = 3
_MIN_OFFLINE_PAIR_COUNT = 8  # they prefetch, which would inflate the rate of a shorter run


@dataclass
class Job:
    settings: dict[str, Any]
    files: FilePair
    seconds: float
    pairs: int = _MIN_PAIR_COUNT
    rate: float = 30.0  # offered to the node
    start_time: float = field(default_factory=time.monotonic)


@dataclass
class Timing:
    seconds: list[float]  # for each pair
    startup: float  # from a new process to the first enhanced pair
    peak_memory: int
    metadata: dict[str, Any] = field(default_factory=dict)
    result: Image | None = None

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))


def _start_engine(job: Job) -> tuple[Enhancer, tuple[Image, Image], float]:
    keep_freed_memory(keeps_large_blocks=job.settings["runtime"] == "eager")  # a fair baseline
    enhancer, views = Enhancer(**job.settings), read_pair(job.files)
    enhancer.stream()(*views, 0.0)
    return enhancer, views, time.monotonic() - job.start_time


def _create_stereo_messages(views: tuple[Image, Image]) -> StereoMessages:
    return StereoMessages(0, tuple(encode(view, get_default_encoding(view)) for view in views))


def time_python(job: Job) -> Timing:
    enhancer, views, startup = _start_engine(job)
    stream, seconds = enhancer.stream(), list[float]()
    while len(seconds) < _MIN_PAIR_COUNT or sum(seconds) < job.seconds:
        previous_time = time.perf_counter()
        result = stream(*views, len(seconds) / 30)
        seconds.append(time.perf_counter() - previous_time)
    peak = get_memory_usage()
    # The stages around the network cost the same whatever stands in its place.
    pipeline, stereo_messages = Pipeline(PipelineSettings()), _create_stereo_messages(views)
    stages = [pipeline(stereo_messages, lambda *_: result).seconds for _ in range(9)]
    stage_ms = {
        name: 1000 * float(np.median([s[name] for s in stages])) for name in ("decode", "encode")
    }
    metadata = {
        "ran_as": str(enhancer.description),
        "stage_ms": stage_ms | {"enhance": 1000 * float(np.median(seconds))},
    }
    return Timing(seconds, startup, peak, metadata, np.stack(enhancer.stream()(*views, 0.0)))


def _compute_throughput(startup: float, start_time: float, timestamps: Iterable[float]) -> Timing:
    """The rate counts the whole run, up to the last byte written."""
    gaps = [next_time - previous_time for previous_time, next_time in pairwise(timestamps)]
    return Timing(
        gaps,
        startup,
        get_memory_usage(),
        {"hz": (len(gaps) + 1) / (time.perf_counter() - start_time)},
    )


def _create_copies(job: Job) -> list[FilePair]:
    return [
        job.files._replace(name=str(index))
        for index in range(max(job.pairs, _MIN_OFFLINE_PAIR_COUNT))
    ]


def time_files(job: Job) -> Timing:
    enhancer, _, startup = _start_engine(job)
    stream = enhancer.stream()
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        written_files = transform_files(
            _create_copies(job),
            lambda index, left, right: stream(left, right, index / 30),
            [Path(directory) / side for side in SIDES],
            False,
        )
        return _compute_throughput(
            startup, start_time, [time.perf_counter() for _ in written_files]
        )


def time_bag(job: Job) -> Timing:
    enhancer, _, startup = _start_engine(job)
    stream, timestamps, pairs = enhancer.stream(), [], _create_copies(job)

    def enhance(*arguments: Any) -> Result:
        timestamps.append(time.perf_counter())
        return stream(*arguments)

    with tempfile.TemporaryDirectory() as directory:
        with create_bag(Path(directory) / "dark") as writer:
            pack(
                (
                    frame.stereo_messages
                    for frame in Clip("stereo", pairs).iterate_frames(
                        create_even_stamps(len(pairs), 30)
                    )
                ),
                Pipeline(PipelineSettings()),
                writer,
            )
        start_time = time.perf_counter()
        with (
            open_recording(Path(directory) / "dark") as recording,
            create_bag(Path(directory) / "bright") as writer,
        ):
            BagEnhancer(
                StereoReader(recording), Pipeline(PipelineSettings()), lambda: enhance, False
            ).copy(writer, lambda: None)
        return _compute_throughput(startup, start_time, timestamps)


def time_node(job: Job) -> Timing:
    """From publish to receive."""
    from wdci_ros.ros.loopback import measure_loopback

    rate = job.rate
    source = partial(
        repeat_pairs, [read_pair(job.files)], max(round(rate * job.seconds), _MIN_PAIR_COUNT), rate
    )
    result = measure_loopback(source, rate, job.settings, lambda *_: None)
    metadata = {
        "offered_hz": rate,
        "hz": result.rate,
        "delivered_percent": 100 * result.delivered_share,
    }
    if added_latencies := result.added_latencies:
        metadata["added_ms"] = 1000 * float(np.median(added_latencies))
    return Timing(result.latencies, result.startup, result.peak_memory, metadata)


INTERFACES: dict[str, Callable[[Job], Timing]] = {
    "python": time_python,
    "enhance": time_files,
    "bag": time_bag,
    "node": time_node,
}
