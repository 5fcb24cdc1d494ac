"""Reading and writing video files, one frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from wdci_ros.camera.images import Image, describe_image, to_8_bits, to_rgb
from wdci_ros.camera.video import convert_frame
from wdci_ros.errors import WdciError
from wdci_ros.files.outputs import atomic_write

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
WRITABLE_SUFFIXES = tuple(_CONTAINERS)
_SUFFIXES = (*_CONTAINERS, ".avi", ".webm", ".ts", ".mts", ".mpg", ".h264", ".h265", ".hevc")
_DEFAULT_RATE = 30
_TIME_BASE = Fraction(1, 90_000)
_QUALITY = "17"  # x264's constant rate factor, at which the loss is hard to see


def is_video_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def read_video(path: Path) -> Iterator[tuple[int, Image]]:
    """Each frame, upright, with its time in nanoseconds from the first."""
    import av

    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            if not container.streams.video:
                raise WdciError(f"{path} has no video")
            stream, start = container.streams.video[0], None
            rate = stream.guessed_rate or _DEFAULT_RATE  # a bare stream has no times
            for index, frame in enumerate(container.decode(stream)):
                pts, time_base = frame.pts, frame.time_base
                seconds = index / rate if pts is None or time_base is None else pts * time_base
                start = seconds if start is None else start
                upright = np.rot90(convert_frame(frame), round(frame.rotation / 90))
                yield round(1e9 * (seconds - start)), np.ascontiguousarray(upright)
            if start is None:
                raise WdciError(f"{path} has no frames")
    except (av.FFmpegError, OSError) as error:
        raise WdciError(f"cannot read {path} as video: {error.strerror}") from error


@contextmanager
def create_video(path: Path) -> Iterator[Callable[[int, Image], None]]:
    """Gives a function that appends a frame at a time in nanoseconds, as 8-bit H.264."""
    import av

    container_format = _CONTAINERS[path.suffix.lower()]
    with atomic_write(path) as partial, av.open(str(partial), "w", container_format) as container:
        stream: Any = container.add_stream("libx264", _DEFAULT_RATE, {"crf": _QUALITY})
        stream.time_base = stream.codec_context.time_base = _TIME_BASE

        first_stamp: list[int] = []

        def write_frame(stamp: int, image: Image) -> None:
            first_stamp[:] = first_stamp or [stamp]
            # Players need 4:2:0 chroma, which needs even sides.
            padding = [(0, side % 2) for side in image.shape[:2]]
            pixels = np.pad(to_rgb(to_8_bits(image)), [*padding, (0, 0)], "edge")
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            if (stream.codec_context.height, stream.codec_context.width) != pixels.shape[:2]:
                raise WdciError(
                    f"{path} needs frames of one size, but one is {describe_image(image)}"
                )
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = (
                round((stamp - first_stamp[0]) / 1e9 / _TIME_BASE),
                _TIME_BASE,
            )
            container.mux(stream.encode(frame))

        yield write_frame
        container.mux(stream.encode())
