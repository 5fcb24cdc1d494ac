"""Discovery of training scenes in the directory layouts of public data sets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from wdci_ros.camera.bit_depth import BitDepthNormaliser
from wdci_ros.camera.images import Image, describe_image, to_8_bits, to_rgb
from wdci_ros.errors import WdciError
from wdci_ros.files.image_directories import (
    Key,
    format_names,
    get_camera_name,
    get_natural_sort_key,
    is_image,
    split_side,
)
from wdci_ros.files.images import read_image
from wdci_training.data import labels
from wdci_training.data.crops import CropViews

_SCENES_IN_MEMORY = 800
PHOTOGRAPHS = "photographs"  # the directory of daylight images without a second view
_IS_DARK = {"low": True, "gt": False, "high": False, "normal": False}


@dataclass(frozen=True)
class Scene:
    """One or two daylight views, and their real dark counterparts if there are any."""

    name: str
    bright: tuple[Path, ...]
    dark: tuple[Path, ...] = ()

    @property
    def is_stereo(self) -> bool:
        return len(self.bright) == 2

    @property
    def has_dark(self) -> bool:
        return bool(self.dark)

    def load(self, labelled: bool) -> CropViews:
        return _load(self, labelled)

    def read(self) -> tuple[Image, Image | None]:
        """The bright views in 8 bits, and the dark ones as they are, each as (views, H, W, 3)."""
        paths = self.bright + self.dark
        images = [to_rgb(read_image(path)) for path in paths]
        for path, image in zip(paths, images, strict=True):
            if image.shape != images[0].shape:
                raise WdciError(
                    f"{paths[0]} is {describe_image(images[0])} "
                    f"but {path} is {describe_image(image)}"
                )
        bright, dark = images[: len(self.bright)], images[len(self.bright) :]
        if (
            bright[0].dtype == bright[-1].dtype == np.dtype(np.uint16)
        ):  # daylight shows how many bits are used
            bits = max(int(np.max(bright)).bit_length(), 8)
            bright = BitDepthNormaliser(bits)(bright)
        if len({image.dtype for image in dark}) > 1:
            raise WdciError(f"{self.dark[0]} and {self.dark[1]} differ in their bit depth")
        return np.stack(list(map(to_8_bits, bright))), np.stack(dark) if dark else None


@lru_cache(_SCENES_IN_MEMORY)
def _load(scene: Scene, labelled: bool) -> CropViews:
    """A scene with one view has it twice, at zero disparity."""
    bright, dark = scene.read()
    shape, disparity = (2, *bright.shape[1:]), None
    if dark is not None:
        dark = np.broadcast_to(
            dark if dark.dtype == np.dtype(np.uint8) else dark / np.float32(257), shape
        )
    if labelled:
        blank = np.broadcast_to(np.float16(0), shape[:3])
        disparity = labels.get_disparity_labels(bright[0], bright[1]) if scene.is_stereo else blank
    return CropViews(np.broadcast_to(bright, shape), dark, disparity)


def find_scenes(roots: Sequence[Path]) -> tuple[list[Scene], list[Path]]:
    """Returns the scenes, and the unrelated images, such as disparity maps."""
    scenes: dict[tuple[Path, ...], Scene] = {}
    ignored: list[Path] = []
    unpaired_files: list[Path] = []
    for root in roots:
        if not root.is_dir():
            raise WdciError(f"{root} is not a directory")
        groups: dict[Key, dict[tuple[bool, int | None], Path]] = defaultdict(dict)
        names = {}
        for path in sorted(filter(is_image, root.rglob("*"))):
            name, dark, side = _get_role(path.relative_to(root))
            if PHOTOGRAPHS in (root.resolve().name, *path.relative_to(root).parts[:-1]):
                scenes[path,] = Scene(f"{root.resolve().name}/{name}", (path,))
                continue
            if dark is None and side is None:
                ignored.append(path)
                continue
            key = get_natural_sort_key(name)
            names[key] = name
            if duplicate := groups[key].get((bool(dark), side)):
                raise WdciError(f"{duplicate} and {path} both claim to be the same view")
            groups[key][bool(dark), side] = path
        for key, files in groups.items():
            sides = (None,) if any(side is None for _, side in files) else (0, 1)
            kinds = (
                (False, True) if sides == (None,) or any(dark for dark, _ in files) else (False,)
            )
            if files.keys() != {(dark, side) for dark in kinds for side in sides}:
                unpaired_files += files.values()
                continue
            views = [tuple(files[dark, side] for side in sides) for dark in kinds]
            scenes[views[0]] = Scene(f"{root.resolve().name}/{names[key]}", *views)
    if unpaired_files:
        raise WdciError(f"no partner for {format_names(unpaired_files, 20)}")
    if not scenes:
        raise WdciError(f"no stereo or dark/bright pairs in {format_names(roots)}")
    return list(scenes.values()), ignored


def _get_role(path: Path) -> tuple[str, bool | None, int | None]:
    """Returns the path without its exposure and side tokens, and the values of those tokens."""
    dark, side, name_parts = None, None, []
    for directory in path.parts[:-1]:
        if directory.lower() in _IS_DARK:
            dark = _IS_DARK[directory.lower()]
        elif result := get_camera_name(directory):
            camera, side = result
            name_parts += [] if camera == "left" else [camera]
        else:
            name_parts.append(directory)
    stem, named_side = split_side(path.stem)
    if side is not None and named_side != side:
        stem = path.stem
    return "/".join([*name_parts, stem]), dark, named_side if side is None else side
