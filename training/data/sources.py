"""Discovery of clips in directories and bags."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from wdci_ros.camera.images import Image
from wdci_ros.camera.topics import SIDES
from wdci_ros.files.bags.reading import is_bag, open_recording
from wdci_ros.files.cache import get_cache_directory
from wdci_ros.files.image_directories import get_natural_sort_key
from wdci_ros.files.images import write_image
from wdci_ros.frames import StereoMessages
from wdci_ros.offline.stereo import StereoReader
from wdci_ros.pipeline import Pipeline
from wdci_ros.settings import PipelineSettings
from wdci_training.data.clips import Clip
from wdci_training.data.scenes import Scene, find_scenes

_CLIP_LENGTH = 32  # a recording is cut into these, so that some can be held out


def find_clips(roots: Sequence[Path], as_video: bool) -> tuple[list[Clip], list[Path]]:
    """Returns the clips, and the unrelated images.

    A directory's pairs are stills, unless `as_video` is set and it has a times.txt.
    """
    directories = [root for root in roots if not is_bag(root)]
    scenes, ignored = find_scenes(directories) if directories else ([], [])
    clips: list[Clip] = []
    for directory, group in groupby(scenes, lambda scene: scene.bright[0].parent):
        if as_video and (directory.parent / "times.txt").is_file():
            clips += _split_recording(
                sorted(group, key=lambda scene: get_natural_sort_key(scene.name))
            )
        else:
            clips += [(scene,) for scene in group]
    for bag in filter(is_bag, roots):
        clips += _split_recording(list(_read_bag_scenes(bag)))
    return clips, ignored


def _split_recording(scenes: Sequence[Scene]) -> list[Clip]:
    starts = range(0, len(scenes), _CLIP_LENGTH)
    return [tuple(scenes[start : start + _CLIP_LENGTH]) for start in starts]


def create_rectifier() -> Callable[[StereoMessages], tuple[Image, ...]]:
    """Returns a function from messages to views, which rectifies raw, calibrated ones."""
    pipelines = {
        is_raw: Pipeline(PipelineSettings(rectify=is_raw, online_rectification=False))
        for is_raw in (False, True)
    }

    def get_views(stereo_messages: StereoMessages) -> tuple[Image, ...]:
        is_calibrated = all(
            camera and camera.is_calibrated for camera in stereo_messages.calibrations
        )
        is_raw = is_calibrated and not any("rect" in topic for topic in stereo_messages.topics)
        left, right = pipelines[is_raw].preprocess_messages(stereo_messages).align_views()
        return (left,) if left is right else (left, right)

    return get_views


def _read_bag_scenes(path: Path) -> Iterator[Scene]:
    """Unpacks the pairs into the cache, since training reads them in any order."""
    with open_recording(path) as recording:
        reader = StereoReader(recording)
        get_rectified_views = create_rectifier()
        for pair in reader.iterate_pairs():
            files = []
            for side, view in zip(SIDES, get_rectified_views(pair.stereo_messages), strict=True):
                digest = hashlib.sha256(view.tobytes()).hexdigest()
                files.append(get_cache_directory("frames") / f"{digest}-{side}.png")
                if not files[-1].exists():
                    write_image(files[-1], view)
            yield Scene(f"{path.resolve().name}/{pair.stereo_messages.stamp}", tuple(files))
