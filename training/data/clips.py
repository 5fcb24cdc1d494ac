"""Training data as clips. A still image is a clip of one frame."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from tqdm import tqdm

from wdci_ros.errors import WdciError
from wdci_training.data.crops import CropViews

_MAX_READER_COUNT = 16
Item = TypeVar("Item")


class TrainingFrame(Protocol):
    """One instant, from files, a bag or the renderer."""

    @property
    def name(self) -> str:
        """`source/frame`, which is unique within a run."""

    @property
    def is_stereo(self) -> bool: ...

    @property
    def has_dark(self) -> bool:
        """Whether it comes with real dark views."""

    def load(self, labelled: bool) -> CropViews: ...


Clip = tuple[TrainingFrame, ...]


def split_clips(clips: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """Splits into training and validation clips. Even intervals sample every source."""
    parts: tuple[list[Item], list[Item]] = ([], [])
    for index, clip in enumerate(clips):
        parts[int((index + 1) * share) > int(index * share)].append(clip)
    return parts


def read_all(clips: Sequence[Clip], labelled: bool, quiet: bool) -> None:
    """Loads every frame once, and reports all unreadable files before training starts."""

    def find_fault(frame: TrainingFrame) -> str:
        try:
            frame.load(labelled)
        except WdciError as error:
            return str(error)
        return ""

    frames = [frame for clip in clips for frame in clip]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_READER_COUNT)) as pool:
        results = pool.map(find_fault, frames)
        bar = tqdm(
            results, "reading and labelling", len(frames), leave=False, disable=quiet or None
        )
        if faults := "; ".join(filter(None, bar)):
            raise WdciError(faults)
