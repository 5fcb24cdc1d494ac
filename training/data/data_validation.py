"""Rejects training data that is dark, unrectified, or leaks into the validation split."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from wdci_ros.camera import alignment
from wdci_ros.camera.images import Image, compute_mean_level, to_8_bits, to_grey
from wdci_ros.errors import WdciError
from wdci_training.data.clips import Clip, split_clips
from wdci_training.data.scenes import Scene

_SAMPLE = 16  # sampled per source
_MIN_DAYLIGHT_LEVEL = 0.15  # the mean level, with white at 1
_MAX_DAYLIGHT_NOISE = 3.2  # grey levels at half size, in an image's flattest regions
_MAX_FAULTY_SHARE = 0.3  # of a source's clips; fewer faulty clips are tolerated
_MIN_DUPLICATE_CORRELATION = 0.7  # between the thumbnails of two clips


def validate_data(clips: Sequence[Clip], needs_rectified: bool) -> None:
    for name, source in _group_by_source(clips):
        sample = [clip[0] for clip in _sample_frames(source)]
        views = [frame.load(False).bright for frame in sample]
        if np.mean([is_night(image[0]) for image in views]) > _MAX_FAULTY_SHARE:
            raise WdciError(
                f"{name} is dark or noisy, but training takes its images for the clean daylight to "
                "aim at. Give well-exposed images; dark ones go in low/, beside theirs in gt/."
            )
        pairs = [image for image, frame in zip(views, sample, strict=True) if frame.is_stereo]
        measurements = filter(
            None,
            (alignment.measure_alignment(*pair_views) for pair_views in pairs * needs_rectified),
        )
        observed = [measurement.without_lenses for measurement in measurements]
        faults = {
            "is not rectified; give a bag with camera_info": [not s.is_rectified for s in observed],
            "has its left and right views swapped": [s.get_view_order() < 0 for s in observed],
        }
        for fault, result in faults.items():
            if sum(result) > _MAX_FAULTY_SHARE * len(result):
                raise WdciError(f"{name} {fault}")


def split_with_gap(clips: Sequence[Clip], share: float) -> tuple[list[Clip], list[Clip]]:
    """As `split_clips`, but holds out the end of each recording, after a gap of similar clips."""
    held_out_ids = {id(clip) for clip in split_clips(clips, share)[1]}
    training, held_out = list[Clip](), list[Clip]()
    for _, source in _group_by_source(clips):
        count = sum(id(clip) in held_out_ids for clip in source)
        if count and _is_recording(source):
            training_count = max(len(source) - count, 1)
            gap = _compute_gap(source, training_count)
            training += source[: training_count - gap]
            held_out += source[training_count:]
        else:
            training += [clip for clip in source if id(clip) not in held_out_ids]
            held_out += [clip for clip in source if id(clip) in held_out_ids]
    return training, held_out


def compute_fingerprint(clips: Sequence[Clip]) -> str:
    """A hash of the files' content, independent of their paths."""
    digest = hashlib.sha256()
    for path in _list_files(clips):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _list_files(clips: Sequence[Clip]) -> Iterator[Path]:
    for frame in (frame for clip in clips for frame in clip):
        yield from frame.bright + frame.dark if isinstance(frame, Scene) else ()


def _group_by_source(clips: Sequence[Clip]) -> Iterator[tuple[str, list[Clip]]]:
    for name, group in groupby(clips, lambda clip: clip[0].name.split("/")[0]):
        yield name, list(group)


def _sample_frames(clips: Sequence[Clip]) -> Sequence[Clip]:
    return clips[:: -(-len(clips) // _SAMPLE) or 1]


def is_night(image: Image) -> bool:
    # At half size, since demosaicing leaves little noise at the finest scale.
    grey = cv2.resize(
        to_grey(to_8_bits(image)).astype(np.float32), None, None, 0.5, 0.5, cv2.INTER_AREA
    )
    finest_detail = np.abs(cv2.filter2D(grey, -1, np.outer([1, -2, 1], [1, -2, 1]) / 6))
    blocks = cv2.resize(finest_detail, (16, 12), interpolation=cv2.INTER_AREA)
    return (
        compute_mean_level(image) < _MIN_DAYLIGHT_LEVEL
        or 1.25 * np.percentile(blocks, 15) > _MAX_DAYLIGHT_NOISE
    )


def _is_recording(source: Sequence[Clip]) -> bool:
    starts = range(0, len(source) - 1, -(-len(source) // _SAMPLE))
    return sum(_are_near_duplicates(*source[start : start + 2]) for start in starts) > 0.75 * len(
        starts
    )


def _compute_gap(source: Sequence[Clip], training_count: int) -> int:
    """The number of training clips that duplicate the held-out ones, up to half of them."""
    gap = 0
    while (
        gap < training_count // 2
        and training_count < len(source)
        and _are_near_duplicates(source[training_count - 1 - gap], source[training_count])
    ):
        gap += 1
    return gap


def _are_near_duplicates(first_clip: Clip, second_clip: Clip) -> bool:
    first, second = (
        cv2.resize(to_grey(frame.load(False).bright[0]), (16, 12), interpolation=cv2.INTER_AREA)
        for frame in (first_clip[-1], second_clip[0])
    )
    return bool(
        cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED)[0, 0] > _MIN_DUPLICATE_CORRELATION
    )
