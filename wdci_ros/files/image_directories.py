"""Pairs left and right image files by name."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wdci_ros.camera.images import Image, check_pair, to_grey
from wdci_ros.errors import WdciError
from wdci_ros.files.images import SUFFIXES, read_image

# Words in a file's name that say which view it is. Middlebury has used the last three pairs.
_SIDE_WORDS = (
    ("l", "r"),
    ("left", "right"),
    ("cam0", "cam1"),
    ("im0", "im1"),
    ("im2", "im6"),
    ("view1", "view5"),
)
# Directory names that identify a view: generic, KITTI's colour and grey cameras, and EuRoC's.
# If a directory has several such pairs, the first in this list is read.
_SIDE_DIRECTORIES = (
    ("left", "right"),
    ("image_2", "image_3"),
    ("image_02", "image_03"),
    ("colored_0", "colored_1"),
    ("image_0", "image_1"),
    ("image_00", "image_01"),
    ("cam0", "cam1"),
)
_CAMERAS = {name: (pair[0], side) for pair in _SIDE_DIRECTORIES for side, name in enumerate(pair)}
_MAX_LAYOUT_DEPTH = 3
_SIDES = {side_token: side for pair in _SIDE_WORDS for side, side_token in enumerate(pair)}
_SIDE_WORD = re.compile(
    rf"(?<![^\W\d_])({'|'.join(_SIDES)})(?:(?<=\d)(?![^\W_])|(?<!\d)(?![^\W\d_]))", re.I
)
Key = tuple[str | int, ...]


class FilePair(NamedTuple):
    name: str
    left: Path
    right: Path


def read_pair(pair: FilePair) -> tuple[Image, Image]:
    left = read_image(pair.left)
    right = left.copy() if pair.right == pair.left else read_image(pair.right)
    try:
        check_pair(to_grey(left), to_grey(right)) if left.ndim != right.ndim else check_pair(
            left, right
        )
    except WdciError as error:
        raise WdciError(f"{pair.left} and {pair.right}: {error}") from error
    return left, right


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def split_side(stem: str) -> tuple[str, int | None]:
    """A name without its last side word, and the side: 0 for left, 1 for right."""
    tokens = list(_SIDE_WORD.finditer(stem))
    if not tokens:
        return stem, None
    name_prefix, name_suffix = stem[: tokens[-1].start()], stem[tokens[-1].end() :]
    name = (name_prefix.rstrip("_-. ") + name_suffix).strip("_-. ")
    return name, _SIDES[tokens[-1].group().lower()]


def get_camera_name(directory: str) -> tuple[str, int] | None:
    """Returns the pair name and the side for a view directory's name."""
    return _CAMERAS.get(directory.lower())


def find_view_directories(root: Path) -> tuple[Path, Path] | None:
    """The left and the right image directory of a data set."""
    locations = [root]
    for _ in range(_MAX_LAYOUT_DEPTH):
        subdirectories = {
            location: sorted(filter(Path.is_dir, location.iterdir())) for location in locations
        }
        result = [
            pair
            for directories in subdirectories.values()
            if (pair := _find_first_pair(directories))
        ]
        if len(result) > 1:
            choices = format_names(left.parent for left, _ in result)
            raise WdciError(f"{root} has several stereo sets; choose one: {choices}")
        if result:
            return result[0]
        locations = [
            directory for directories in subdirectories.values() for directory in directories
        ]
    return None


def _find_first_pair(directories: Iterable[Path]) -> tuple[Path, Path] | None:
    directories_by_name = {get_camera_name(directory.name): directory for directory in directories}
    for name, _ in _SIDE_DIRECTORIES:
        if (name, 0) in directories_by_name and (name, 1) in directories_by_name:
            return directories_by_name[name, 0], directories_by_name[name, 1]
    return None


def get_natural_sort_key(name: str) -> Key:
    """Sorts 2 before 10, and makes 007 equal to 7."""
    parts = re.split(r"([0-9]+)", unicodedata.normalize("NFC", name).casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def format_names(paths: Iterable[Path], max_count: int = 5) -> str:
    names = [str(path) for path in paths]
    remainder = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + remainder


def find_unmatched_files(*locations: Path) -> list[Path]:
    """The files in the directories that are not images."""
    entries = {entry for location in locations if location.is_dir() for entry in location.iterdir()}
    return sorted(entry for entry in entries if not is_image(entry))


def index_images(
    directory: Path, side: int | None = None, keep_side: bool = False
) -> dict[Key, Path]:
    """A directory's images, or those of one side, by a key that both views share."""
    result: dict[Key, Path] = {}
    for path in sorted(filter(is_image, directory.iterdir())):
        name, file_side = split_side(path.stem)
        if side is not None and file_side is None:
            raise WdciError(f"the name of {path} does not say if it is left or right")
        if side in (None, file_side):
            key = get_natural_sort_key(path.stem if keep_side else name)
            if key in result:
                raise WdciError(f"{result[key]} and {path} both claim to be the same frame")
            result[key] = path
    return result


def pair_files(left: Path, right: Path | None = None) -> list[FilePair]:
    """Pairs two files, two directories, or one directory with both views, in natural order."""
    for location in (left, right or left):
        if not location.exists():
            raise WdciError(f"{location} does not exist")
    if right is None:
        if not left.is_dir():
            raise WdciError(f"{left} is one view; give the right view too, or --single-view")
        is_mixed = any(split_side(file.stem)[1] == 0 for file in filter(is_image, left.iterdir()))
        inner = (
            _find_first_pair(filter(Path.is_dir, left.iterdir()))
            if is_mixed
            else find_view_directories(left)
        )
        left, right = inner or (left, left)
    if left.is_dir() != right.is_dir():
        raise WdciError(f"give two files or two directories, not {left} and {right}")
    if not left.is_dir():
        return [FilePair(split_side(left.stem)[0] or left.stem, left, right)]

    # EuRoC and KITTI's raw drives keep the images in a subdirectory.
    left, right = (
        side / "data"
        if (side / "data").is_dir() and not any(map(is_image, side.iterdir()))
        else side
        for side in (left, right)
    )
    if left.samefile(right):
        return _match_files(index_images(left, 0), index_images(left, 1), left, keep_side=False)
    lefts, rights = index_images(left, keep_side=True), index_images(right, keep_side=True)
    if lefts.keys() & rights.keys():  # equal names: an "l" or "r" in them is just a letter
        return _match_files(lefts, rights, left, keep_side=True)
    return _match_files(index_images(left), index_images(right), left, keep_side=False)


def list_single_views(directory: Path) -> list[FilePair]:
    """Each image as both views. It takes one file too."""
    if not directory.is_dir():
        return [pair._replace(name=directory.stem) for pair in pair_files(directory, directory)]
    images = index_images(directory, keep_side=True)
    return _match_files(images, images, directory, keep_side=True)


def _match_files(
    lefts: dict[Key, Path], rights: dict[Key, Path], directory: Path, keep_side: bool
) -> list[FilePair]:
    if unpaired_files := [(lefts | rights)[key] for key in sorted(lefts.keys() ^ rights.keys())]:
        raise WdciError(f"no partner in the other view for {format_names(unpaired_files)}")
    if not lefts:
        raise WdciError(f"no images in {directory}")
    pairs = []
    for key in sorted(lefts):
        stem = lefts[key].stem
        name = stem if keep_side else split_side(stem)[0] or stem
        pairs.append(FilePair(name, lefts[key], rights[key]))
    return pairs
