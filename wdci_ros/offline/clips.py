"""The frames of image files or video files, in any arrangement, as if a camera had sent them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

from wdci_ros.camera.codec import encode, get_default_encoding
from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError
from wdci_ros.files import times
from wdci_ros.files.image_directories import FilePair, read_pair
from wdci_ros.files.images import read_image
from wdci_ros.files.videos import read_video
from wdci_ros.frames import StereoMessages

Layout = Literal["stereo", "side_by_side", "single"]
DEFAULT_RATE = 10.0  # of image files that do not say when they were taken


class ClipFrame(NamedTuple):
    name: str
    source: Path
    stereo_messages: StereoMessages


@dataclass(frozen=True)
class Clip:
    """Either `pairs` or `videos`. Unless the layout is stereo, only the left files are read."""

    layout: Layout
    pairs: Sequence[FilePair] = ()
    videos: Sequence[Path] = ()

    @property
    def files(self) -> list[Path]:
        return [*self.videos, *(path for pair in self.pairs for path in pair[1:])]

    def iterate_frames(self, stamps: Sequence[int] | None = None) -> Iterator[ClipFrame]:
        """`stamps` replace a video's own, and for image files an even `DEFAULT_RATE`."""
        if not self.videos:
            stamps = stamps or times.create_even_stamps(len(self.pairs), DEFAULT_RATE)
            for pair, stamp in zip(self.pairs, stamps, strict=True):
                views = read_pair(pair) if self.layout == "stereo" else [read_image(pair.left)]
                yield ClipFrame(pair.name, pair.left, self._create_stereo_messages(stamp, views))
            return
        for index, frames in enumerate(zip_longest(*map(read_video, self.videos))):
            if None in frames:
                shorter_video, other = (
                    self.videos[frames.index(None)],
                    self.videos[frames[1] is not None],
                )
                raise WdciError(f"{shorter_video} ends after {index} frames, but {other} has more")
            stamp = stamps[index] if stamps else times.FIRST_STAMP + frames[0][0]
            stereo_messages = self._create_stereo_messages(stamp, [image for _, image in frames])
            yield ClipFrame(f"{index:06d}", self.videos[0], stereo_messages)

    def count_frames(self) -> int:
        """A video has to be decoded for this."""
        return len(self.pairs) or sum(1 for _ in read_video(self.videos[0]))

    def _create_stereo_messages(self, stamp: int, views: Sequence[Image]) -> StereoMessages:
        messages = tuple(encode(view, get_default_encoding(view)) for view in views)
        return StereoMessages(stamp, 2 * messages if self.layout == "single" else messages)
