"""Writing a clip's results as image files, with reading and writing off the main thread."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from wdci_ros.camera.images import Image
from wdci_ros.files.image_directories import FilePair, read_pair
from wdci_ros.files.images import write_image
from wdci_ros.files.outputs import check_no_overlap, validate_output_path
from wdci_ros.offline.clips import Clip

Item = TypeVar("Item")
_MAX_PENDING_WRITES = 4


def prefetch(items: Iterable[Item]) -> Iterator[Item]:
    """Produces each item in another thread, while the caller works on the one before."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as pool:
        next_future = pool.submit(next, iterator, None)
        while (item := next_future.result()) is not None:
            next_future = pool.submit(next, iterator, None)
            yield item


@contextmanager
def open_image_directories(
    clip: Clip, directories: Sequence[Path], overwrite: bool
) -> Iterator[Callable[[str, Sequence[Image]], None]]:
    """Gives a function that writes NAME.png in each directory."""
    paths = [directory / f"{pair.name}.png" for pair in clip.pairs for directory in directories]
    if clip.videos:  # whose length is not known yet
        paths = [
            path for directory in directories for path in directory.glob("[0-9]" * 6 + "*.png")
        ]
    validate_output_path(paths, clip.files, overwrite)
    check_no_overlap(directories, clip.files)
    writes: deque[Future[None]] = deque()
    with ThreadPoolExecutor() as pool:

        def write_images(name: str, images: Sequence[Image]) -> None:
            for directory, image in zip(directories, images, strict=True):
                writes.append(pool.submit(write_image, directory / f"{name}.png", image))
            while len(writes) > _MAX_PENDING_WRITES:
                writes.popleft().result()

        yield write_images
        for write in writes:
            write.result()


def transform_files(
    pairs: Sequence[FilePair],
    transform: Callable[[int, Image, Image], Sequence[Image]],
    directories: Sequence[Path],
    overwrite: bool,
) -> Iterator[FilePair]:
    """Writes what `transform` makes of each pair, and yields the pair when it is done."""
    with open_image_directories(Clip("stereo", pairs), directories, overwrite) as write_images:
        for index, views in enumerate(prefetch(map(read_pair, pairs))):
            write_images(pairs[index].name, transform(index, *views))
            yield pairs[index]
