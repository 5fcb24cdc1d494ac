"""Every arrangement of cameras, and untidy bags, in every command."""

import shutil
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import zstandard
from recordings import create_frames, read_bag, record_bag
from support import (
    EAGER,
    SHORT_TUNING_OPTIONS,
    SMALL,
    create_camera,
    darken,
    get_dark_pair,
    write_euroc_files,
    write_pairs,
)

from wdci_ros.camera.codec import decode, encode
from wdci_ros.camera.images import to_grey
from wdci_ros.camera.topics import DEPTH_TOPICS, IMAGE_TYPES, INFO_TYPE, SIDES, get_stamp
from wdci_ros.files.bags.records import (
    Record,
    Topic,
    deserialize,
    get_image_type,
    serialize_image,
    serialize_info,
)
from wdci_ros.files.bags.writing import create_bag

STAMPS = [10**9 + index * 10**8 for index in range(8)]
RIG = create_camera(0), create_camera(1)


def write_bag(path, create_images, rig=RIG, stamps=STAMPS):
    """`create_images` turns a pair into the arrays of each topic."""
    with create_bag(path) as writer:
        for views, stamp, time in zip(create_frames(len(stamps)), stamps, STAMPS, strict=False):
            for side, calibration in zip(SIDES, rig, strict=False):
                topic = Topic(f"/{side}/camera_info", INFO_TYPE)
                writer.write(Record(topic, time, serialize_info(calibration, stamp, "")))
            for name, pixels in create_images(*views).items():
                image = encode(pixels, "rgb8" if pixels.ndim == 3 else "mono8")
                data = serialize_image(image, stamp, "optical")
                writer.write(Record(Topic(name, get_image_type(image)), time, data))
    return path


def create_pair(left, right):
    return {"/left/image_rect": left, "/right/image_rect": right}


def enhance_bag(wdci, source, *options):
    output = source.with_name(f"{source.name}-enhanced")
    wdci("bag", source, "-o", output, *EAGER, *options)
    return {topic: list(map(deserialize, records)) for topic, records in read_bag(output).items()}


def get_depth(messages):
    return np.frombuffer(messages[f"/{DEPTH_TOPICS[0]}"][-1].data, np.float32)


def test_side_by_side_input_equals_two_topics_and_is_detected(wdci, tmp_path):
    expected = enhance_bag(wdci, write_bag(tmp_path / "two", create_pair, ()))
    source = write_bag(tmp_path / "one", lambda *views: {"/zed/image": np.hstack(views)}, ())
    actual = enhance_bag(wdci, source, "--side-by-side")
    for topic in (f"/enhanced/{side}/image_rect" for side in SIDES):
        assert np.array_equal(actual[topic][-1].data, expected[topic][-1].data)
    wide = np.hstack(get_dark_pair((320, 200)))
    source = write_bag(tmp_path / "wide", lambda *_: {"/zed/image": wide}, (), STAMPS[:1])
    assert "--side-by-side" in wdci("bag", source, "-o", tmp_path / "out", *EAGER)


def test_mixed_colour_and_grey_views_keep_their_encodings_and_give_depth(wdci, tmp_path):
    expected = get_depth(enhance_bag(wdci, write_bag(tmp_path / "rgb", create_pair), "--depth"))
    source = write_bag(tmp_path / "mixed", lambda left, right: create_pair(left, to_grey(right)))
    messages = enhance_bag(wdci, source, "--depth")
    assert [decode(messages[f"/enhanced/{s}/image_rect"][-1])[1] for s in SIDES] == [
        "rgb8",
        "mono8",
    ]
    actual = get_depth(messages)
    assert np.isfinite(actual).mean() > 0.8 * np.isfinite(expected).mean() > 0.1
    assert np.nanmedian(np.abs(actual / expected - 1)) < 0.03
    assert messages[f"/{DEPTH_TOPICS[0]}"][-1].header.frame_id == "optical"


def test_one_cameras_directory_is_packed_with_its_calibration_and_tuned(wdci, tmp_path):
    pairs = [darken(*views, stops=1, seed=seed) for seed, views in enumerate(create_frames(8))]
    source = write_pairs(tmp_path / "in", pairs) / "left", "--single-view"
    wdci("pack", *source, "--calibration", write_euroc_files(tmp_path)[0], "-o", tmp_path / "bag")
    topics = read_bag(tmp_path / "bag")
    assert sorted(map(len, topics.values())) == [8, 8]
    info = next(records[0] for name, records in topics.items() if name.endswith("camera_info"))
    assert deserialize(info).k[0] == SMALL[0]
    assert "stopped early" in wdci("tune", *source, "-o", tmp_path / "run", *SHORT_TUNING_OPTIONS)


def test_an_empty_camera_info_stops_only_what_needs_a_calibration(wdci, tmp_path):
    empty = replace(create_camera(0), k=(0.0,) * 9, p=(0.0,) * 12, r=(0.0,) * 9, d=())
    source = write_bag(tmp_path / "in", create_pair, (empty, empty))
    assert len(enhance_bag(wdci, source)["/enhanced/left/image_rect"]) == len(STAMPS)
    assert "wdci-live" in wdci("eval", source, "-o", tmp_path / "report", *EAGER)
    bright = write_bag(
        tmp_path / "day", lambda *views: create_pair(*(v | 128 for v in views)), (empty,) * 2
    )
    assert "neither dark nor noisy" in wdci("tune", bright, "-o", tmp_path / "run", fails=True)
    error = wdci("bag", source, "-o", tmp_path / "out", "--rectify", *EAGER, fails=True)
    assert "not calibrated" in error


def test_simulated_time_that_starts_at_zero_and_jumps_loses_no_pair(wdci, tmp_path):
    stamps = [0, 0, 0, 10**8, 2 * 10**8, 90 * 10**9, 10**8, 2 * 10**8]
    messages = enhance_bag(wdci, write_bag(tmp_path / "in", create_pair, stamps=stamps))
    assert list(map(get_stamp, messages["/enhanced/right/image_rect"])) == stamps


def test_transport_plugins_topics_are_not_taken_for_cameras(wdci, tmp_path):
    source = write_bag(tmp_path / "in", create_pair)
    with create_bag(tmp_path / "all") as writer:
        for record in sorted(chain(*read_bag(source).values()), key=lambda record: record.time):
            writer.write(record)
        for side in SIDES:
            topic = Topic(f"/{side}/image_rect/compressedDepth", IMAGE_TYPES[1])
            writer.write(Record(topic, STAMPS[-1], b"\0\1\0\0" + bytes(24)))
    wdci("bag", tmp_path / "all", "-o", tmp_path / "out", *EAGER)
    assert len(read_bag(tmp_path / "out")["/enhanced/left/image_rect"]) == len(STAMPS)


@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_split_that_was_copied_or_decompressed_in_place_is_read_once(tmp_path, has_metadata):
    source = record_bag(tmp_path / "in", "mcap")
    expected, (split,) = read_bag(source), source.glob("*.mcap")
    shutil.copy(split, source / "in (copy).mcap")
    split.with_suffix(".mcap.zstd").write_bytes(zstandard.compress(split.read_bytes()))
    if not has_metadata:
        (source / "metadata.yaml").unlink()
    assert {k: len(v) for k, v in read_bag(source).items()} == {
        k: len(v) for k, v in expected.items()
    }


def test_replacing_twice_does_not_double_the_depth(wdci, tmp_path):
    enhance_bag(wdci, write_bag(tmp_path / "in", create_pair), "--replace", "--depth")
    messages = enhance_bag(wdci, tmp_path / "in-enhanced", "--replace", "--depth")
    assert [len(messages[f"/{topic}"]) for topic in DEPTH_TOPICS] == [len(STAMPS)] * 2
