"""Image files."""

from pathlib import Path

from wdci_ros.camera.compression import compress, decompress
from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError
from wdci_ros.files.outputs import atomic_write

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm"}


def read_image(path: Path) -> Image:
    try:
        return decompress(path.read_bytes())
    except OSError as error:
        raise WdciError(f"cannot read {path}: {error.strerror}") from error
    except WdciError as error:
        raise WdciError(f"cannot read {path}: {error}") from error


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise WdciError(f"{path} must end in one of {', '.join(sorted(SUFFIXES))}")


def write_image(path: Path, image: Image) -> None:
    check_suffix(path)
    with atomic_write(path) as partial:
        partial.write_bytes(compress(image, path.suffix.lower()))
