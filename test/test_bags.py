import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from recordings import FORMATS, create_frames, read_bag, record_bag
from rosbags.convert.converter import LATCH
from support import SMALL, create_camera, get_dark_pair, write_euroc_files, write_pairs

from wdci_ros.camera.calibration import Calibration
from wdci_ros.camera.codec import decode
from wdci_ros.camera.topics import IMAGE_TYPES, SIDES, get_stamp
from wdci_ros.errors import WdciError
from wdci_ros.files.bags.reading import open_recording
from wdci_ros.files.bags.records import Topic, deserialize
from wdci_ros.files.images import read_image
from wdci_ros.files.schemas import read_mapping
from wdci_ros.offline.stereo import StereoReader, choose_topics


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gains_enhanced_topics_and_loses_nothing(wdci, tmp_path, enhancer, kind):
    output, storage = tmp_path / "out", "mcap" if "zstd" in kind else "sqlite3"
    stdout = wdci(
        "bag", FORMATS[kind](tmp_path / "in"), "-o", output, "--device", "cpu", "--storage", storage
    )
    assert (
        "6 pairs from /cam0/image_raw and /cam1/image_raw, 0 unpaired" in stdout
        and "warning" not in stdout
    )
    assert read_mapping(output / "metadata.yaml")["rosbag2_bagfile_information"]["version"] == 8

    result, stream = read_bag(output), enhancer.stream()
    for name, records in read_bag(record_bag(tmp_path / "plain")).items():
        assert [record[1:] for record in result[name]] == [record[1:] for record in records]
    assert (
        result["/wheel"][0].topic.qos == tuple(LATCH)
        and "int32 ticks" in result["/wheel"][0].topic.definition
    )
    for index, views in enumerate(create_frames(6)):
        for side, expected in enumerate(stream(*views, 1 + index / 10)):
            image, info = (
                deserialize(result[f"/enhanced/{SIDES[side]}/{name}"][index])
                for name in ("image_rect", "camera_info")
            )
            assert (
                np.array_equal(decode(image)[0], expected) and image.header.frame_id == f"cam{side}"
            )
            assert get_stamp(image) == get_stamp(info) == 10**9 + index * 10**8
            assert Calibration.from_message(info) == create_camera(side)


def test_rclpy_deserializes_written_messages(wdci, tmp_path):
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import CameraInfo, Image

    wdci("bag", FORMATS["ros1"](tmp_path / "in"), "-o", tmp_path / "out", "--device", "cpu")
    result = read_bag(tmp_path / "out")
    assert deserialize_message(result["/enhanced/left/image_rect"][0].data, Image).width == SMALL[0]
    for topic in ("/cam1/camera_info", "/enhanced/right/camera_info"):
        assert Calibration.from_message(
            deserialize_message(result[topic][0].data, CameraInfo)
        ) == create_camera(1)


def test_a_humble_bag_without_definitions_keeps_its_custom_type(wdci, tmp_path):
    source = next(record_bag(tmp_path / "in").glob("*.db3"))
    with closing(sqlite3.connect(source)) as database:
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3"
        )
    wdci("bag", source, "-o", tmp_path / "out", "--device", "cpu")
    assert [record[1:] for record in read_bag(tmp_path / "out")["/wheel"]] == [
        record[1:] for record in read_bag(source)["/wheel"]
    ]


def test_replace_keeps_compressed_topics_compressed_and_counts_unpaired_frames(wdci, tmp_path):
    source = record_bag(tmp_path / "in", jpeg=True, lost=[(2, 0), (5, 1)])
    output = wdci(
        "bag",
        source,
        "-o",
        tmp_path / "out",
        "--replace",
        "--scale",
        "0.5",
        "--runtime",
        "eager",
        "--device",
        "cpu",
    )
    result = read_bag(tmp_path / "out")
    assert (
        "4 pairs" in output and "2 unpaired" in output and result.keys() == read_bag(source).keys()
    )
    images, infos = result["/cam1/image_raw/compressed"], result["/cam1/camera_info"]
    assert len(images) == len(infos) == 5 and deserialize(infos[0]).width == SMALL[0] // 2
    assert decode(deserialize(images[0]))[0].mean() > 3 * get_dark_pair()[1].mean()


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "ros1", "ros1 lz4"])
def test_a_truncated_bag_is_recovered_with_a_warning(wdci, tmp_path, kind):
    if kind.startswith("ros1"):
        source = file = FORMATS[kind](tmp_path / "in")
    else:
        source = record_bag(tmp_path / "in", kind, count=40)
        (source / "metadata.yaml").unlink()
        (file,) = source.iterdir()
    truncated = file.read_bytes()[: file.stat().st_size * 2 // 3]
    file.write_bytes(truncated)
    output = wdci("bag", source, "-o", tmp_path / "out", "--device", "cpu")
    assert "is cut off or damaged" in output and file.read_bytes() == truncated
    assert len(read_bag(tmp_path / "out")["/enhanced/left/image_rect"]) >= (
        3 if kind.startswith("ros1") else 20
    )


def test_messages_still_in_sqlites_journal_are_not_lost(tmp_path):
    source, crashed = next(record_bag(tmp_path / "in").glob("*.db3")), tmp_path / "crashed"
    with closing(sqlite3.connect(source)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL;"
            "INSERT INTO messages SELECT NULL, topic_id, timestamp, data FROM messages"
        )
        shutil.copytree(source.parent, crashed)
    assert len(read_bag(crashed)["/wheel"]) == 12


def test_a_corrupt_message_drops_only_its_pair(wdci, tmp_path):
    source = next(record_bag(tmp_path / "in").glob("*.db3"))
    with closing(sqlite3.connect(source)) as database:
        database.executescript("UPDATE messages SET data = substr(data, 1, 99) WHERE id = 7")
    output = wdci("bag", source, "-o", tmp_path / "out", "--device", "cpu")
    assert "/cam0/image_raw has damaged messages" in output and "5 pairs" in output


def test_existing_output_requires_overwrite(wdci, tmp_path):
    source, output = record_bag(tmp_path / "in"), record_bag(tmp_path / "out", count=1)
    assert "--overwrite" in wdci("bag", source, "-o", output, fails=True)
    assert "is also an input" in wdci("bag", source, "-o", source, "--overwrite", fails=True)
    (tmp_path / "photos").mkdir()
    assert "is not a bag" in wdci(
        "bag", source, "-o", tmp_path / "photos", "--overwrite", fails=True
    )
    assert len(read_bag(output)["/wheel"]) == 1
    wdci("bag", source, "-o", output, "--overwrite", "--device", "cpu")
    assert len(read_bag(output)["/wheel"]) == 6
    assert "already has /enhanced/left" in wdci(
        "bag",
        output,
        "-o",
        tmp_path / "again",
        "--left",
        "cam0/image_raw",
        "--right",
        "cam1/image_raw",
        fails=True,
    )


@pytest.mark.parametrize("failure", ["full disk", "SIGINT", "SIGTERM", "SIGHUP"])
def test_a_full_disk_or_a_signal_leaves_no_partial_output(tmp_path, failure):
    source, location = record_bag(tmp_path / "in", count=300), tmp_path / "place"
    location.mkdir()

    def prepare_input():
        for number in (signal.SIGINT, signal.SIGHUP):  # a background job inherits them as ignored
            signal.signal(number, signal.SIG_DFL)
        if failure == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    command = [
        sys.executable,
        "-m",
        "wdci_ros",
        "bag",
        source,
        "-o",
        location / "out",
        "--runtime",
        "eager",
        "--device",
        "cpu",
    ]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=prepare_input,
    ) as process:
        while failure != "full disk" and process.poll() is None:
            if any(file.stat().st_size > 10**6 for file in location.rglob("*.db3")):
                process.send_signal(signal.Signals[failure])
                break
        error = process.communicate()[1]
    assert (
        process.returncode
        == {"full disk": 1, "SIGINT": 130, "SIGTERM": 143, "SIGHUP": 129}[failure]
    )
    assert len(error.splitlines()) == 1 and not list(location.iterdir())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "/k/camera_gray_left/raw /k/camera_gray_right/raw /rear",
            ("/k/camera_gray_left/raw", "/k/camera_gray_right/raw"),
        ),
        (
            "/c/infra1/i /c/infra2/i /c/infra1/i/compressed /c/infra2/i/compressed",
            ("/c/infra1/i", "/c/infra2/i"),
        ),
        ("/camera/image/compressed", "one camera only, /camera/image/compressed"),
        (
            "/left/a /right/a /cam0/b /cam1/b",
            "--left /cam0/b --right /cam1/b; --left /left/a --right /right/a",
        ),
        ("/front /rear", "its image topics are /front, /rear"),
    ],
)
def test_stereo_topics_are_found_or_the_candidates_listed(names, expected):
    topics = [Topic(name, IMAGE_TYPES[0]) for name in names.split()]
    if isinstance(expected, tuple):
        assert choose_topics(topics, None, None) == expected
    else:
        with pytest.raises(WdciError, match=expected):
            choose_topics(topics, None, None)


def test_pack_takes_euroc_stamps_and_calibration(wdci, tmp_path):
    stamps = [1403636579763555584, 1403636579813555456]
    directory = write_pairs(tmp_path / "mav0", create_frames(2), stamps)
    wdci(
        "pack",
        directory / "left",
        directory / "right",
        "-o",
        tmp_path / "bag",
        "--calibration",
        *write_euroc_files(tmp_path),
    )
    with open_recording(tmp_path / "bag") as recording:
        reader = StereoReader(recording)
        stereo_sequence = [pair.stereo_messages for pair in reader.iterate_pairs()]
    assert (
        reader.images == ("/left/image_raw", "/right/image_raw")
        and [c.stamp for c in stereo_sequence] == stamps
    )
    assert (
        np.array_equal(decode(stereo_sequence[1].images[1])[0], create_frames(2)[1][1])
        and stereo_sequence[0].calibrations[1].p[3] < 0
    )


def test_a_bag_and_the_live_node_give_the_same_pixels(wdci, tmp_path):
    source = record_bag(tmp_path / "in", count=5)
    wdci("bag", source, "-o", tmp_path / "out")
    command = [
        "demo",
        source,
        "--rate",
        "3",
        "--save",
        tmp_path / "live",
        "-o",
        tmp_path / "picture.png",
    ]
    assert "5 of 5 pairs delivered" in wdci(*command)
    for side in SIDES:
        live = map(read_image, sorted((tmp_path / "live" / side).iterdir()))
        for image, record in zip(
            live, read_bag(tmp_path / "out")[f"/enhanced/{side}/image_rect"], strict=True
        ):
            assert np.array_equal(image, decode(deserialize(record))[0])
    assert read_image(tmp_path / "picture.png").shape == (2 * SMALL[1], 3 * SMALL[0], 3)
