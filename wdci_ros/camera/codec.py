"""Between the fields of ROS image messages and arrays."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from wdci_ros.camera.compression import compress, decompress, detect_suffix
from wdci_ros.camera.images import Image, check_size, convert_colour, to_8_bits, to_grey, to_rgb
from wdci_ros.errors import WdciError
from wdci_ros.limits import MAX_PIXELS


class RawImage(NamedTuple):
    """The fields of sensor_msgs/Image. Any object that has them decodes."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: Any


class PackedImage(NamedTuple):
    """The fields of sensor_msgs/CompressedImage."""

    format: str
    data: Any


class _Layout(NamedTuple):
    channels: int
    bits: int
    to_rgb: int | None = None
    from_rgb: int | None = None
    writable: bool = True

    @property
    def is_grey(self) -> bool:
        return self.channels == 1 and self.writable


def _build_layouts() -> dict[str, _Layout]:
    layouts = {}
    # OpenCV names a mosaic by its second row, ROS by its first.
    mosaics = {
        "rggb": cv2.COLOR_BayerBG2RGB,
        "bggr": cv2.COLOR_BayerRG2RGB,
        "gbrg": cv2.COLOR_BayerGR2RGB,
        "grbg": cv2.COLOR_BayerGB2RGB,
    }
    for bits in (8, 16):
        layouts[f"mono{bits}"] = layouts[f"{bits}UC1"] = _Layout(1, bits)
        layouts[f"rgb{bits}"] = _Layout(3, bits)
        layouts[f"bgr{bits}"] = layouts[f"{bits}UC3"] = _Layout(
            3, bits, cv2.COLOR_BGR2RGB, cv2.COLOR_RGB2BGR
        )
        layouts[f"rgba{bits}"] = _Layout(4, bits, cv2.COLOR_RGBA2RGB, cv2.COLOR_RGB2RGBA)
        layouts[f"bgra{bits}"] = _Layout(4, bits, cv2.COLOR_BGRA2RGB, cv2.COLOR_RGB2BGRA)
        for name, code in mosaics.items():
            layouts[f"bayer_{name}{bits}"] = _Layout(1, bits, code, writable=False)
    layouts["yuv422"] = layouts["uyvy"] = _Layout(2, 8, cv2.COLOR_YUV2RGB_UYVY, writable=False)
    layouts["yuv422_yuy2"] = layouts["yuyv"] = _Layout(2, 8, cv2.COLOR_YUV2RGB_YUY2, writable=False)
    layouts["nv12"] = _Layout(1, 8, cv2.COLOR_YUV2RGB_NV12, writable=False)
    layouts["nv21"] = _Layout(1, 8, cv2.COLOR_YUV2RGB_NV21, writable=False)
    return layouts


_PLANAR = ("nv12", "nv21")
LAYOUTS = _build_layouts()
OUTPUT_ENCODINGS = tuple(name for name, layout in LAYOUTS.items() if layout.writable)


def decode(message: Any, views: int = 1) -> tuple[Image, str]:
    """Returns grey or RGB pixels at their full bit depth, and the encoding for the output."""
    pixels, encoding = (
        _unpack(message, views) if hasattr(message, "format") else _read_pixels(message, views)
    )
    return pixels, encoding if LAYOUTS[encoding].writable else "rgb8"


def get_default_encoding(pixels: Image) -> str:
    return f"{'mono' if pixels.ndim == 2 else 'rgb'}{8 * pixels.itemsize}"


def _read_pixels(message: Any, views: int) -> tuple[Image, str]:
    height, width, step, encoding = message.height, message.width, message.step, message.encoding
    if encoding not in LAYOUTS:
        raise WdciError(f"encoding {encoding!r} is not supported; use one of {', '.join(LAYOUTS)}")
    layout = LAYOUTS[encoding]
    check_size(width // views, height)
    if encoding in _PLANAR:
        return _convert_pixels(_split_planes(message), layout.to_rgb), encoding
    row = width * layout.channels * layout.bits // 8
    data = np.frombuffer(message.data, np.uint8)
    if step < row:
        raise WdciError(f"step is {step}, but {width} pixels of {encoding} take {row} bytes")
    if len(data) != step * height:
        raise WdciError(f"data has {len(data)} bytes, but step × height is {step * height}")
    if layout.channels == 2 and width % 2:
        raise WdciError(f"{encoding} needs an even width, not {width}")
    pixels = np.ascontiguousarray(data.reshape(height, step)[:, :row])
    if layout.bits == 16:
        pixels = pixels.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16, copy=False)
    return _convert_pixels(
        pixels.reshape(height, width, -1) if layout.channels > 1 else pixels, layout.to_rgb
    ), encoding


def _split_planes(message: Any) -> Image:
    """Luma's rows and then half as many of chroma. Drivers count those in three ways."""
    height, width, step = message.height, message.width, message.step
    data = np.frombuffer(message.data, np.uint8)
    if len(data) == step * height and 2 * step == 3 * width:  # `step` includes the chroma
        step = width
    elif len(data) == step * height and height % 3 == 0:  # `height` does
        height = height // 3 * 2
    if width % 2 or height % 2:
        raise WdciError(f"{message.encoding} needs an even width and height, not {width}x{height}")
    if step < width or len(data) != step * height * 3 // 2:
        size = f"{width}x{height} of {message.encoding} with a step of {step}"
        raise WdciError(f"data has {len(data)} bytes, which does not fit {size}")
    return np.ascontiguousarray(data.reshape(-1, step)[:, :width])


def _is_bayer(label: str) -> bool:
    original, _, stored = (part.strip() for part in label.partition(";"))
    return original.startswith("bayer") and original in LAYOUTS and "mono" not in stored


def _unpack(message: Any, views: int) -> tuple[Image, str]:
    """image_transport's format reads `rgb8; jpeg compressed bgr8`; others give just `jpeg`."""
    if "compressedDepth" in message.format:
        raise WdciError("compressedDepth holds depth, not a camera image")
    pixels = decompress(bytes(message.data), views * MAX_PIXELS)
    original, _, stored = (part.strip() for part in message.format.partition(";"))
    if pixels.ndim == 3 and stored.endswith(("rgb8", "rgb16")):
        pixels = _convert_pixels(pixels, cv2.COLOR_BGR2RGB)
    if pixels.ndim == 2 and _is_bayer(message.format):
        return _convert_pixels(pixels, LAYOUTS[original].to_rgb), original
    if pixels.ndim == 2 and original in LAYOUTS and not LAYOUTS[original].writable:
        original = ""  # it was made grey before it was compressed
    return pixels, original if original in LAYOUTS else get_default_encoding(pixels).replace(
        "rgb", "bgr"
    )


def _convert_pixels(pixels: Image, code: int | None) -> Image:
    return pixels if code is None else convert_colour(pixels, code)


def _match_layout(pixels: Image, layout: _Layout) -> Image:
    pixels = to_grey(pixels) if layout.channels == 1 else to_rgb(pixels)
    if layout.bits == 8:
        return to_8_bits(pixels)
    return pixels if pixels.dtype == np.dtype(np.uint16) else pixels.astype(np.uint16) * 257


def encode(pixels: Image, encoding: str) -> RawImage:
    layout = LAYOUTS[encoding]
    stored = np.ascontiguousarray(_convert_pixels(_match_layout(pixels, layout), layout.from_rgb))
    height, width = stored.shape[:2]
    data = stored.astype(stored.dtype.newbyteorder("<"), copy=False).reshape(-1).view(np.uint8)
    return RawImage(height, width, encoding, 0, len(data) // height, data)


def pack(pixels: Image, encoding: str, kind: str, jpeg_quality: int = 95) -> PackedImage:
    """`kind` is jpeg, which has 8 bits only, or png."""
    if kind == "jpeg":
        encoding = encoding.replace("16", "8")
    layout = LAYOUTS[encoding]
    data = np.frombuffer(
        compress(_match_layout(pixels, layout), f".{kind}", jpeg_quality), np.uint8
    )
    stored = f"{'mono' if layout.channels == 1 else 'bgr'}{layout.bits}"
    return PackedImage(f"{encoding}; {kind} compressed {stored}", data)


def encode_like(message: Any, pixels: Image, jpeg_quality: int = 95) -> RawImage | PackedImage:
    """Encodes `pixels` with the encoding, byte order, padding and compression of `message`."""
    if hasattr(message, "format"):
        if pixels.ndim == 3 and _is_bayer(message.format):
            pixels = _to_bayer(pixels, message.format)
        elif pixels.ndim == 3 and message.format.partition(";")[2].strip().endswith(
            ("rgb8", "rgb16")
        ):
            pixels = _convert_pixels(pixels, cv2.COLOR_RGB2BGR)
        data = compress(pixels, detect_suffix(bytes(message.data)), jpeg_quality)
        return PackedImage(message.format, np.frombuffer(data, np.uint8))
    encoding, (height, width) = message.encoding, pixels.shape[:2]
    layout = LAYOUTS[encoding]
    if layout.writable:
        stored = _convert_pixels(pixels, layout.from_rgb)
    else:
        stored = (
            _to_bayer(pixels, encoding)
            if encoding.startswith("bayer")
            else _to_yuv(pixels, encoding)
        )
    tokens = np.ascontiguousarray(
        stored, stored.dtype.newbyteorder(">" if message.is_bigendian else "<")
    )
    rows = tokens.reshape(len(tokens), -1).view(np.uint8)
    if width == message.width and len(rows) * message.step == len(message.data):
        rows = np.pad(rows, ((0, 0), (0, message.step - rows.shape[1])))
    step = rows.shape[1]
    if width == message.width and rows.size == len(message.data):
        height, step = message.height, message.step
    return RawImage(height, width, encoding, message.is_bigendian, step, rows.reshape(-1))


def _to_bayer(pixels: Image, encoding: str) -> Image:
    mosaic = np.empty(pixels.shape[:2], pixels.dtype)
    for index, colour in enumerate(encoding.strip().removeprefix("bayer_")[:4]):
        part = np.s_[index // 2 :: 2, index % 2 :: 2]
        mosaic[part] = pixels[part][..., "rgb".index(colour)]
    return mosaic


def _to_yuv(pixels: Image, encoding: str) -> Image:
    """BT.601 in studio range, as OpenCV reads it."""
    height, width = pixels.shape[:2]
    if width % 2 or (height % 2 and encoding in _PLANAR):
        raise WdciError(f"{encoding} needs an even size, not {width}x{height}")
    luma, red, blue = cv2.split(convert_colour(pixels, cv2.COLOR_RGB2YCrCb))
    luma = cv2.convertScaleAbs(luma, alpha=219 / 255, beta=16)
    chroma = cv2.merge([red, blue] if encoding == "nv21" else [blue, red])
    rows = height // 2 if encoding in _PLANAR else height
    chroma = cv2.resize(chroma, (width // 2, rows), interpolation=cv2.INTER_AREA).reshape(
        rows, width
    )
    chroma = cv2.convertScaleAbs(chroma, alpha=224 / 255, beta=128 * 31 / 255)
    if encoding in _PLANAR:
        return np.vstack([luma, chroma])
    is_luma_first = LAYOUTS[encoding].to_rgb == cv2.COLOR_YUV2RGB_YUY2
    return np.dstack([luma, chroma] if is_luma_first else [chroma, luma])
