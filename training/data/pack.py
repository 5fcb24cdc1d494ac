"""A size-limited copy of the training data, for transfer to another machine."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from wdci_ros.errors import WdciError
from wdci_training.data.scenes import PHOTOGRAPHS, Scene

Files = dict[Path, bytes]
_QUALITIES = (98, 95, 92, 88, 80)
_REFERENCE_QUALITY = 88  # of a real pair's bright image
_LOSSLESS = 101
# Dark images are stored losslessly to preserve their noise, and cropped to save space.
_DARK_SHARE = 0.55  # of the space, at most
_MIN_PART_SIZE = (128, 256)
_SAMPLE = 16  # scenes that are encoded to estimate the size at each quality


def _encode_files(indexed_scene: tuple[int, Scene], quality: int, side_share: float = 1.0) -> Files:
    """A numbered directory preserves the scene order, and thus the validation split."""
    number, scene = indexed_scene
    bright, dark = scene.read()
    rng, part = np.random.default_rng(number), []
    for length, minimum in zip(bright.shape[1:3], _MIN_PART_SIZE, strict=True):
        retained = min(max(int(length * side_share), minimum), length)
        start = int(rng.integers(length - retained + 1))
        part.append(slice(start, start + retained))
    sides = ("left", "right") if scene.is_stereo else ("",) if scene.dark else (PHOTOGRAPHS,)
    locations = [
        (kind, side) for kind in (("gt", "low") if scene.dark else ("",)) for side in sides
    ]
    files = {}
    for (kind, side), image in zip(
        locations, [*bright, *(() if dark is None else dark)], strict=True
    ):
        suffix, settings = (
            ".webp",
            [cv2.IMWRITE_WEBP_QUALITY, _LOSSLESS if kind == "low" else quality],
        )
        if image.dtype == np.uint16:
            suffix, settings = ".png", []
        path = Path(f"{number:06d}", kind, side, scene.name.replace("/", "-") + suffix)
        files[path] = cv2.imencode(suffix, image[part[0], part[1], ::-1], settings)[1].tobytes()
    return files


def _compute_size(scenes: Iterable[Files]) -> int:
    return sum(len(data) for files in scenes for data in files.values())


def write_pack(scenes: Sequence[Scene], directory: Path, budget: int) -> tuple[int, int]:
    """Writes all daylight scenes, and the dark ones that fit. Returns their count and quality."""
    daylight = [indexed for indexed in enumerate(scenes) if not indexed[1].dark]
    real = [indexed for indexed in enumerate(scenes) if indexed[1].dark]
    with ThreadPoolExecutor() as pool:

        @cache
        def compute_daylight_size(quality: int) -> list[Files]:
            return list(pool.map(partial(_encode_files, quality=quality), daylight))

        minimum = _compute_size(compute_daylight_size(_QUALITIES[-1]))
        free_bytes = min(budget * (_DARK_SHARE if daylight else 1), budget - minimum)
        retained: list[Files] = []
        if real and free_bytes > 0:
            real_files = partial(_encode_files, quality=_REFERENCE_QUALITY)
            sample = real[:: -(-len(real) // _SAMPLE)]
            full_size = _compute_size(pool.map(real_files, sample)) * len(real) / len(sample)
            share = (
                min(0.88 * free_bytes / full_size, 1) ** 0.5
            )  # with a margin, since `full_size` is an estimate
            retained = list(pool.map(partial(real_files, side_share=share), real))
            fitting_count = min(
                int(len(retained) * free_bytes / _compute_size(retained)), len(retained)
            )
            retained = [
                retained[index * len(retained) // fitting_count] for index in range(fitting_count)
            ]
        for quality in _QUALITIES:
            packed = [*retained, *compute_daylight_size(quality)]
            if packed and _compute_size(packed) <= budget:
                for path, data in (entry for files in packed for entry in files.items()):
                    (directory / path).parent.mkdir(parents=True, exist_ok=True)
                    (directory / path).write_bytes(data)
                return len(packed), quality
    raise WdciError(f"these scenes do not fit in {budget / 1e6:g} MB at a quality fit for training")
