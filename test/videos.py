"""Video packets, bags and files, written with PyAV and rosbags alone."""

from fractions import Fraction

import av
import cv2
import numpy as np
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from skimage.data import astronaut
from support import SMALL

START, PERIOD, KEY_INTERVAL = 10**9, 10**8, 6
FFMPEG, FOXGLOVE = (
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "foxglove_msgs/msg/CompressedVideo",
)
COMPRESSED = "sensor_msgs/msg/CompressedImage"
ENCODERS = {"h264": "libx264", "h265": "libx265"}
STORE = get_typestore(Stores.ROS2_HUMBLE)
STORE.register(
    get_types_from_msg(
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n"
        "uint8 flags\nbool is_bigendian\nuint8[] data",
        FFMPEG,
    )
    | get_types_from_msg(
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format", FOXGLOVE
    )
)
_IMAGE = cv2.GaussianBlur(astronaut(), (0, 0), 1.5) // 4


def create_frame(index, side=0, size=SMALL):
    """A pan, so that each frame differs from its neighbours."""
    return np.roll(_IMAGE, -5 * index - 4 * side, 1)[60 : 60 + size[1], : size[0]].copy()


def compute_error(image, expected):
    return np.abs(image.astype(int) - expected).mean()


def encode_packets(count, side=0, codec="h264", b_frames=0):
    """Each frame's index with its packet, in decoding order."""
    encoder = av.CodecContext.create(ENCODERS[codec], "w")
    encoder.width, encoder.height = SMALL
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 10)
    parameters = f"keyint={KEY_INTERVAL}:bframes={b_frames}:b-adapt=0:scenecut=0:open-gop=0:qp=8"
    if codec == "h265":
        parameters += ":repeat-headers=1:log-level=error"
    encoder.options = {f"{ENCODERS[codec][3:]}-params": parameters}
    packets = []
    for index in range(count):
        frame = av.VideoFrame.from_ndarray(create_frame(index, side), "rgb24")
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode()
    return [(packet.pts, np.frombuffer(bytes(packet), np.uint8)) for packet in packets]


def create_message(type_name, codec, index, data):
    time = STORE.types["builtin_interfaces/msg/Time"](*divmod(START + index * PERIOD, 10**9))
    header = STORE.types["std_msgs/msg/Header"](time, "camera")
    fields = {
        FFMPEG: (header, *SMALL, ENCODERS[codec], index, 0, False, data),
        FOXGLOVE: (time, "camera", data, codec),
        COMPRESSED: (header, codec, data),
    }
    return STORE.types[type_name](*fields[type_name])


def write_video_bag(path, type_name, codec, count, b_frames=0):
    streams = [encode_packets(count, side, codec, b_frames) for side in (0, 1)]
    with rosbag2.Writer(path, version=9) as writer:
        connections = [
            writer.add_connection(f"/{side}/video", type_name, typestore=STORE)
            for side in ("left", "right")
        ]
        for position, packets in enumerate(zip(*streams, strict=True)):
            for connection, packet in zip(connections, packets, strict=True):
                message = create_message(type_name, codec, *packet)
                data = STORE.serialize_cdr(message, type_name)
                writer.write(connection, START + position * PERIOD, data)
    return path


def write_video_file(path, count, sides, noise=0, size=SMALL):
    """With two `sides`, they are side by side."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"qp": "8", "preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = size[0] * len(sides), size[1]
        for index in range(count):
            pixels = np.hstack([create_frame(index, side, size) for side in sides])
            pixels = np.uint8(np.random.default_rng(index).normal(pixels, noise).clip(0))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path
