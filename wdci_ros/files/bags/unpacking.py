"""Decompresses messages and chunks, with a size limit against decompression bombs."""

import bz2
import io
from collections.abc import Callable
from typing import Any

import lz4.frame
from zstandard import ZstdDecompressor, ZstdError, frame_content_size

from wdci_ros.errors import WdciError

MAX_BYTES = 300 * 10**6  # two views at the size limit, in rgba16, take 268 MB
_OPENERS: dict[str, Callable[[io.BytesIO], Any]] = {
    "zstd": lambda file: ZstdDecompressor().stream_reader(file, read_across_frames=True),
    "lz4": lz4.frame.open,
    "bz2": bz2.open,
}
_CHUNK_BYTES = 2**23


def unpack(kind: str, data: bytes) -> bytes:
    if kind in ("", "none"):
        return data
    if kind not in _OPENERS:
        raise WdciError(f"{kind} compression is not supported")
    chunks: list[bytes] = []
    size = 0
    try:
        with _OPENERS[kind](io.BytesIO(data)) as file:
            while chunk := file.read(_CHUNK_BYTES):
                chunks.append(chunk)
                if (size := size + len(chunk)) > MAX_BYTES:
                    raise WdciError(
                        f"{len(data)} bytes unpack to over the limit of {MAX_BYTES / 1e6:g} MB"
                    )
        if kind == "zstd" and size < max(frame_content_size(data), 1):  # its reader would not say
            raise EOFError
    except (ZstdError, OSError, RuntimeError, EOFError) as error:
        raise WdciError(f"damaged {kind} data") from error
    return b"".join(chunks)
