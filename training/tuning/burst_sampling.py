"""Samples short bursts of consecutive frames from a night recording."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError
from wdci_ros.frames import StereoMessages
from wdci_training.data.data_validation import is_night
from wdci_training.data.sources import create_rectifier

Burst = Image  # (frames, one view or two, H, W) or (..., 3), one frame after another
_LENGTH = 4
_MAX_BURST_COUNT = 16
_MIN_SIDE = 96  # pixels a side


def sample_night_bursts(stereo_sequence: Iterable[StereoMessages], path: Path) -> list[Burst]:
    bursts_by_index: dict[int, list[StereoMessages]] = {}
    stride = 1
    for number, stereo_messages in enumerate(stereo_sequence):
        if (burst := number // _LENGTH) % stride == 0:
            bursts_by_index.setdefault(burst, []).append(stereo_messages)
        if (
            len(bursts_by_index) > _MAX_BURST_COUNT
        ):  # so a recording of any length takes the same memory
            stride *= 2
            bursts_by_index = {
                burst: item for burst, item in bursts_by_index.items() if burst % stride == 0
            }
    get_views = create_rectifier()
    runs = [
        [get_views(stereo_messages) for stereo_messages in burst]
        for burst in bursts_by_index.values()
    ]
    if not (runs := [run for run in runs if len(run) == _LENGTH]):
        raise WdciError(f"{path} has under {_LENGTH} frames, and noise shows only between frames")
    if len({(views[0].shape, views[0].dtype) for run in runs for views in run}) > 1:
        raise WdciError(f"the images in {path} change their size or type; tune for one at a time")
    if min(runs[0][0][0].shape[:2]) < _MIN_SIDE:
        raise WdciError(f"the images in {path} are under {_MIN_SIDE} pixels a side")
    bursts: list[Burst] = [np.array(run) for run in runs if is_night(run[0][0])]
    if not bursts:
        raise WdciError(f"{path} is neither dark nor noisy. Give daylight bags to --data.")
    return bursts
