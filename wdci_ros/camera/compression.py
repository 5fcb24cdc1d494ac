"""Between arrays and the bytes of PNG, JPEG and the like."""

import io
import warnings

import cv2
import numpy as np
from PIL import Image as Pillow

from wdci_ros.camera.images import Image, check_size, convert_colour
from wdci_ros.errors import WdciError
from wdci_ros.limits import MAX_PIXELS

# Pillow reads only headers here, and we check the size ourselves.
warnings.filterwarnings("ignore", category=Pillow.DecompressionBombWarning)
warnings.filterwarnings("ignore", module=r"PIL\.\w+ImagePlugin")


def decompress(data: bytes, max_pixels: int = MAX_PIXELS) -> Image:
    """Decodes an image file's bytes. Alpha is dropped, and the stored orientation is kept."""
    try:
        header = Pillow.open(io.BytesIO(data))  # reads the size without making the pixels
        check_size(*header.size, max_pixels)
        header.verify()  # otherwise libpng prints its own error
    except WdciError:
        raise
    except Pillow.DecompressionBombError as error:
        raise WdciError("the image is far over the size limit") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise WdciError("not an image in a known format, or damaged") from error
    colour = cv2.IMREAD_GRAYSCALE if header.mode == "LA" else cv2.IMREAD_ANYCOLOR
    flags = colour | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise WdciError(f"damaged or cut-off {header.format} data")
    if image.dtype not in (np.uint8, np.uint16):
        raise WdciError(f"{image.dtype} pixels are not supported; use 8 or 16 bits")
    return image if image.ndim == 2 else convert_colour(image, cv2.COLOR_BGR2RGB)


def detect_suffix(data: bytes) -> str:
    return f".{Pillow.open(io.BytesIO(data)).format}".lower()


def compress(image: Image, suffix: str, jpeg_quality: int = 95) -> bytes:
    stored = image if image.ndim == 2 else convert_colour(image, cv2.COLOR_RGB2BGR)
    jpeg = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality]
    # Photographs have few repeats, so looking for them costs a quarter of the time for nothing.
    png = [cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY]
    options = {".jpg": jpeg, ".jpeg": jpeg, ".png": png}.get(suffix, [])
    return cv2.imencode(suffix, stored, options)[1].tobytes()
