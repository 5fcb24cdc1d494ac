"""Decodes a topic of video packets into images, each with its own packet's stamp."""

import re
from collections import OrderedDict, deque
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np

from wdci_ros.camera import codec
from wdci_ros.camera.h264 import ReferenceChecker
from wdci_ros.camera.images import Image, check_size
from wdci_ros.errors import WdciError

Context = TypeVar("Context")
# FFmpeg's decoder for each way in which publishers name a format or its encoder.
_DECODERS = {
    r"[hx]\.?264|\bavc": "h264",
    r"[hx]\.?265|hevc": "hevc",
    "av1": "libdav1d",
    "vp9": "vp9",
}
_MAX_PENDING_PACKETS = 64  # far more than any codec reorders


def get_decoder_name(message: Any) -> str | None:
    """None if the message is an image and not a video packet."""
    label = _get_label(message)
    names = (name for pattern, name in _DECODERS.items() if re.search(pattern, label, re.I))
    name = next(names, None)
    if name is None and (hasattr(message, "pts") or not hasattr(message, "header")):
        raise WdciError(f"video format {label!r} is not supported; use H.264, H.265, AV1 or VP9")
    return name


def _get_label(message: Any) -> str:
    return str(getattr(message, "format", None) or getattr(message, "encoding", ""))


def convert_frame(frame: Any, is_grey: bool = False) -> Image:
    """A PyAV frame as grey or RGB, in 16 bits if it has more than 8."""
    check_size(frame.width, frame.height)
    is_grey = is_grey or frame.format.name.startswith("gray")
    is_deep = frame.format.components[0].bits > 8
    pixel_format = (
        ("gray16le" if is_deep else "gray") if is_grey else "rgb48le" if is_deep else "rgb24"
    )
    return np.asarray(frame.to_ndarray(format=pixel_format))


class VideoDecoder(Generic[Context]):
    """Give it every message of one topic, in order. Images pass through as they are.

    It starts at the first key frame. After a lost packet, it gives nothing until the next one.
    """

    def __init__(self) -> None:
        self.packet_count = self.frame_count = 0
        self._decoder: Any = None
        self._decoder_name = ""
        self._checker = ReferenceChecker()
        self._key_packet = 0  # the number of the latest key frame's packet
        self._failed_packets: deque[int] = deque(maxlen=_MAX_PENDING_PACKETS)
        self._pending: OrderedDict[int, tuple[Any, Context, bool]] = OrderedDict()

    def decode(self, message: Any, context: Context) -> list[tuple[Context, Any]]:
        """The image messages that are complete, each with the `context` of its own packet."""
        if (name := get_decoder_name(message)) is None:
            return [(context, message)]
        import av

        if name != self._decoder_name:
            self._decoder, self._decoder_name = av.CodecContext.create(name, "r"), name
            self._decoder.options = {"err_detect": "explode"}
        self.packet_count += 1
        data = bytes(message.data)
        if not data or (name == "h264" and not self._checker.is_decodable(data)):
            return []
        header = getattr(message, "header", None) or SimpleNamespace(
            stamp=message.timestamp, frame_id=message.frame_id
        )
        # ffmpeg_image_transport ends its label with the camera's own encoding.
        is_grey = _get_label(message).rpartition(";")[2].startswith("mono")
        self._pending[self.packet_count] = header, context, is_grey
        if len(self._pending) > _MAX_PENDING_PACKETS:
            self._pending.popitem(last=False)
        packet = av.Packet(data)
        packet.pts = self.packet_count  # the decoder hands it on to that packet's frame
        return self._receive_frames(packet)

    def flush(self) -> list[tuple[Context, Any]]:
        """The frames that reordering still holds back, at the end of a recording."""
        return self._receive_frames(None) if self._decoder else []

    def _receive_frames(self, packet: Any) -> list[tuple[Context, Any]]:
        import av

        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:  # before the first key frame, or after a loss
            self._failed_packets.append(self.packet_count)
            return []
        images = []
        for frame in frames:
            self._key_packet = frame.pts if frame.key_frame else self._key_packet
            # After a lost key frame, H.265 can decode against the frames before it.
            follows_packet_loss = any(
                self._key_packet < n < frame.pts for n in self._failed_packets
            )
            entry = self._pending.pop(frame.pts, None)
            if entry and not (frame.is_corrupt or follows_packet_loss):
                header, context, is_grey = entry
                pixels = convert_frame(frame, is_grey)
                raw = codec.encode(pixels, codec.get_default_encoding(pixels))
                images.append((context, SimpleNamespace(header=header, **raw._asdict())))
        self.frame_count += len(images)
        return images
