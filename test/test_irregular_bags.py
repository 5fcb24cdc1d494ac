"""One odd topic never sinks a bag, and --replace changes pixels and nothing else."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import Writer
from recordings import create_frames, read_bag, record_bag
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from support import EAGER, create_camera, get_dark_pair

from wdci_ros.camera.codec import PackedImage, RawImage, decode, encode, encode_like, pack
from wdci_ros.camera.compression import compress
from wdci_ros.camera.topics import IMAGE_TYPES, INFO_TYPE, SIDES, get_stamp
from wdci_ros.errors import WdciError
from wdci_ros.files.bags import unpacking
from wdci_ros.files.bags.reading import open_recording
from wdci_ros.files.bags.records import (
    Record,
    Topic,
    deserialize,
    get_image_type,
    serialize_image,
    serialize_info,
)
from wdci_ros.files.bags.writing import create_bag
from wdci_ros.offline.bags import BagEnhancer
from wdci_ros.offline.stereo import StereoReader
from wdci_ros.pipeline import Pipeline
from wdci_ros.settings import PipelineSettings

ROS1 = get_typestore(Stores.ROS1_NOETIC)
STAMPS = [10**9 + index * 10**8 for index in range(3)]
TINY = encode(np.full((8, 8), 9, np.uint8), "mono8")
# A side topic's schema encoding, definition and message encoding.
UNUSUAL_TOPICS = [
    ("ros2msg", b"int32 ticks", "cdr"),
    ("ros2msg", b"", "cdr"),
    ("ros2msg", b"missing_msgs/Part part", "cdr"),
    ("ros2msg", b"\xff not a definition", "cdr"),
    ("ros2idl", b"module acme {", "cdr"),
    ("unknown", b"", "cdr"),
    ("jsonschema", b"{}", "json"),
    ("protobuf", b"\x0a\xff", "protobuf"),
    (None, b"", "cdr"),
]


def create_ros1_image(image, stamp):
    time = ROS1.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
    message = ROS1.types[IMAGE_TYPES[0]](ROS1.types["std_msgs/msg/Header"](0, time, "cam"), *image)
    return bytes(ROS1.serialize_ros1(message, IMAGE_TYPES[0]))


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(UNUSUAL_TOPICS),
            st.lists(st.binary(max_size=9).map(b"\0\1".__add__), min_size=1, max_size=3),
        ),
        max_size=4,
    ),
    st.booleans(),
    st.sampled_from(["sqlite3", "mcap"]),
    st.booleans(),
)
def test_every_side_topic_is_copied_whole_or_reported(eager, others, chunked, storage, replace):
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory) / "in.mcap", Path(directory) / "out"
        with source.open("wb") as file:
            writer = Writer(file, chunk_size=150, use_chunking=chunked)
            writer.start("ros2")
            for number, ((image_format, text, encoding), messages) in enumerate(others):
                schema = (
                    writer.register_schema(f"acme/msg/T{number}", image_format, text)
                    if image_format
                    else 0
                )
                channel = writer.register_channel(f"/odd{number}", encoding, schema)
                for stamp, data in zip(STAMPS, messages, strict=False):
                    writer.add_message(channel, stamp, data, stamp)
            schema = writer.register_schema(IMAGE_TYPES[0], "ros2msg", b"")
            for side in SIDES:  # one topic after the other, as converters write them
                channel = writer.register_channel(f"/{side}/image", "cdr", schema)
                for stamp in STAMPS:
                    writer.add_message(
                        channel, stamp, bytes(serialize_image(TINY, stamp, "")), stamp
                    )
            writer.finish()
        with open_recording(source) as recording, create_bag(output, storage) as writer:
            pipeline = Pipeline(PipelineSettings(), preserve_encoding=replace)
            copier = BagEnhancer(StereoReader(recording), pipeline, eager.stream, replace)
            assert copier.copy(writer, lambda: None).pairs == 3
        result = read_bag(output)
    for number, ((image_format, _, encoding), messages) in enumerate(others):
        name = f"/odd{number}"
        if image_format and encoding == "cdr":
            assert [record[1:] for record in result[name]] == list(
                zip(STAMPS, messages, strict=False)
            )
        else:
            assert f"left out {len(messages)} messages of {name}" in " ".join(recording.damage)
    assert len(result["/left/image"]) == len(result["/right/image"]) == 3


def test_a_ros_1_bag_with_odd_definitions_and_a_realsense_viewers_images(wdci, tmp_path):
    number = np.float64(2.5).tobytes()
    others = {
        "/empty": ("std_msgs/msg/Float64", "", number),
        "/lacks_header": ("acme/msg/A", "Header header\nfloat64 value", bytes(16) + number),
        "/lacks_part": ("acme/msg/B", "acme/Part part", number),
        "/unknown": ("acme/msg/C", "", number),
        "/garbled": ("acme/msg/D", "{ not ros }", number),
        "/short": ("acme/msg/E", "float64[3] values", number),
        "/nested": ("acme/msg/F", "geometry_msgs/Point[] points\nstring[2] names", bytes(12)),
    }
    with rosbag1.Writer(tmp_path / "in.bag") as writer:
        for name, (kind, definition, data) in others.items():
            writer.write(
                writer.add_connection(name, kind, msgdef=definition, md5sum="0" * 32),
                STAMPS[0],
                data,
            )
        for sensor in (1, 2):
            name = f"/device_0/sensor_0/Infrared_{sensor}/image/data"
            connection = writer.add_connection(name, IMAGE_TYPES[0], typestore=ROS1)
            for stamp in STAMPS:
                writer.write(connection, stamp, create_ros1_image(TINY, stamp) + bytes(4))
    output = wdci("bag", tmp_path / "in.bag", "-o", tmp_path / "out", *EAGER)
    result = read_bag(tmp_path / "out")
    assert "3 pairs" in output and "/nested" in result
    assert result["/empty"][0].data.endswith(number) and result["/lacks_header"][0].data.endswith(
        number
    )
    for name in ("/lacks_part", "/unknown", "/garbled", "/short"):
        assert f"left out 1 messages of {name}" in output


def test_an_mcap_of_ros_1_messages(wdci, tmp_path):
    with (tmp_path / "in.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start("ros1")
        definition = ROS1.generate_msgdef(IMAGE_TYPES[0])[0].encode()
        schema = writer.register_schema("sensor_msgs/Image", "ros1msg", definition)
        for side in SIDES:
            channel = writer.register_channel(f"{side}/image", "ros1", schema)
            for stamp in STAMPS:
                writer.add_message(channel, stamp, create_ros1_image(TINY, stamp), stamp)
        writer.finish()
    assert "3 pairs" in wdci("bag", tmp_path / "in.mcap", "-o", tmp_path / "out", *EAGER)
    assert decode(deserialize(read_bag(tmp_path / "out")["/left/image"][0]))[0].max() == 9


def test_a_message_that_unpacks_past_the_limit_is_left_out_and_reported(wdci, tmp_path):
    source, packer = (
        next(record_bag(tmp_path / "in").glob("*.db3")),
        zstandard.ZstdCompressor().compressobj(),
    )
    bomb = b"".join(packer.compress(bytes(10**8)) for _ in range(1 + unpacking.MAX_BYTES // 10**8))
    with closing(sqlite3.connect(source)) as database, database:
        database.execute("UPDATE messages SET data = ? WHERE id = 1", [bomb + packer.flush()])
    output = wdci("bag", source, "-o", tmp_path / "out", *EAGER)
    assert "1 messages of /wheel" in output and "limit of 300 MB" in output and "6 pairs" in output


def test_a_compressed_message_that_is_cut_off_is_not_taken_for_a_short_one():
    with pytest.raises(WdciError, match="damaged zstd"):
        unpacking.unpack("zstd", zstandard.compress(get_dark_pair((640, 480))[0].tobytes())[:-999])


def write_camera(path, image_formats, dropped_indices=(), stamps=STAMPS, skew=1_300_000):
    """`forms` makes each topic's message from a view."""
    with create_bag(path) as writer:
        for index, (views, stamp) in enumerate(
            zip(create_frames(len(stamps)), stamps, strict=True)
        ):
            for side, view in enumerate(views):
                time, header_stamp = 10**9 + index * 10**8 + side * 1000, stamp + side * skew
                info = Topic(f"/{SIDES[side]}/camera_info", INFO_TYPE)
                writer.write(
                    Record(info, time, serialize_info(create_camera(side), header_stamp, "lens"))
                )
                for name, image_format in (
                    image_formats.items() if (index, side) not in dropped_indices else ()
                ):
                    topic = Topic(
                        f"/{SIDES[side]}/{name}", get_image_type(image := image_format(view))
                    )
                    writer.write(
                        Record(topic, time, serialize_image(image, header_stamp, f"cam{side}"))
                    )
    return path


def create_blank_image(encoding, step, rows=96, is_bigendian=0):
    return RawImage(96, 160, encoding, is_bigendian, step, np.zeros(step * rows, np.uint8))


CAMERAS = {
    "raw and compressed": {
        "image": lambda view: encode(view, "bgra8"),
        "image/compressed": lambda view: pack(view, "bgr8", "jpeg"),
    },
    "16-bit png": {"image/compressed": lambda view: pack(view, "mono16", "png")},
    "plain jpeg": {
        "picture": lambda view: PackedImage("jpeg", np.frombuffer(compress(view, ".jpg"), np.uint8))
    },
    "bayer": {"image": lambda view: encode_like(create_blank_image("bayer_grbg8", 160), view)},
    "padded big-endian": {
        "image": lambda view: encode_like(
            create_blank_image("mono16", 330, is_bigendian=1), view[..., 1] * np.uint16(257)
        )
    },
    "nv12": {"image": lambda view: encode_like(create_blank_image("nv12", 160, 144), view)},
}


@pytest.mark.parametrize("kind", CAMERAS)
def test_replace_changes_pixels_and_nothing_else(wdci, tmp_path, kind):
    source = write_camera(tmp_path / "in", CAMERAS[kind], dropped_indices=[(1, 0)])
    assert "2 pairs" in wdci("bag", source, "-o", tmp_path / "out", "--replace", *EAGER)
    before, after = read_bag(source), read_bag(tmp_path / "out")
    assert before.keys() == after.keys()
    for name, records in before.items():
        for old, new in zip(records, after[name], strict=True):
            assert old[:2] == new[:2]
            if old.topic.type == INFO_TYPE:
                assert old.data == new.data
                continue
            messages = deserialize(old), deserialize(new)
            dark, bright = (decode(message)[0] for message in messages)
            assert (dark.shape, dark.dtype) == (
                bright.shape,
                bright.dtype,
            ) and bright.mean() > 3 * dark.mean()
            if old.topic.type == IMAGE_TYPES[1]:
                assert bytes(messages[0].data[:3]) == bytes(messages[1].data[:3])
            assert vars(messages[0]) | {"data": 0} == vars(messages[1]) | {"data": 0}


@pytest.mark.parametrize("stamp", [0, 5 * 10**9])
def test_constant_stamps_pair_by_arrival_with_a_warning(wdci, tmp_path, stamp):
    image_formats, dropped_indices = {"image": lambda view: encode(view, "rgb8")}, [(0, 0), (3, 1)]
    source = write_camera(tmp_path / "in", image_formats, dropped_indices, [stamp] * 6, skew=0)
    output = wdci("bag", source, "-o", tmp_path / "out", *EAGER)
    assert (
        "paired by when they arrived" in output and "4 pairs" in output and "2 unpaired" in output
    )
    left, right = (read_bag(tmp_path / "out")[f"/enhanced/{side}/image_rect"] for side in SIDES)
    assert [record.time + 1000 for record in left] == [record.time for record in right]
    assert {get_stamp(deserialize(record)) for record in left} == {stamp}


def test_video_that_cannot_be_decoded_is_rejected(wdci, tmp_path):
    video = PackedImage("h264", get_dark_pair()[0].ravel()[:99])
    source = write_camera(tmp_path / "in", {"video": lambda _: video})
    assert "key frame" in wdci("bag", source, "-o", tmp_path / "out", *EAGER, fails=True)
    assert not (tmp_path / "out").exists()
