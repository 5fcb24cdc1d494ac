"""Video as an input: packets, bags, files and the node."""

import tracemalloc

import numpy as np
import pytest
from recordings import read_bag
from sensor_msgs.msg import CompressedImage
from support import EAGER, SHORT_TUNING_OPTIONS, SMALL, write_euroc_files
from videos import (
    COMPRESSED,
    ENCODERS,
    FFMPEG,
    FOXGLOVE,
    KEY_INTERVAL,
    PERIOD,
    START,
    compute_error,
    create_frame,
    create_message,
    encode_packets,
    write_video_bag,
    write_video_file,
)

from wdci_ros.camera.codec import PackedImage, decode
from wdci_ros.camera.topics import SIDES, get_stamp
from wdci_ros.camera.video import VideoDecoder
from wdci_ros.files.bags.records import deserialize
from wdci_ros.files.videos import read_video

UNCHANGED = [*EAGER, "--strength", "0"]
MAX_ERROR = 2.5  # grey levels; neighbouring frames differ by more than 4


def decode_packets(packets, codec):
    """The frame indices that come out. Each image must be the one that its stamp names."""
    decoder, decoded = VideoDecoder(), []
    for packet in packets:
        decoded += decoder.decode(create_message(COMPRESSED, codec, *packet), None)
    return check_frames([message for _, message in decoded + decoder.flush()])


def check_frames(messages, side=0, start=START):
    indices = [(get_stamp(message) - start) // PERIOD for message in messages]
    for index, message in zip(indices, messages, strict=True):
        assert compute_error(decode(message)[0], create_frame(index, side)) < MAX_ERROR, index
    return indices


def read_messages(path, topic):
    return [deserialize(record) for record in read_bag(path)[topic]]


def test_neighbouring_frames_are_distinguishable():
    assert min(compute_error(create_frame(n), create_frame(n + 1)) for n in range(24)) > MAX_ERROR


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize("codec", ENCODERS)
def test_decoding_starts_at_a_key_frame_and_no_loss_gives_a_wrong_frame(codec, b_frames):
    packets = encode_packets(3 * KEY_INTERVAL, 0, codec, b_frames)
    all_indices = list(range(len(packets)))
    assert decode_packets(packets, codec) == all_indices
    assert decode_packets(packets[2:], codec) == all_indices[KEY_INTERVAL:]
    for dropped_index in range(KEY_INTERVAL, 2 * KEY_INTERVAL):
        indices = decode_packets(packets[:dropped_index] + packets[dropped_index + 1 :], codec)
        assert indices[:KEY_INTERVAL] == all_indices[:KEY_INTERVAL]
        assert indices[-KEY_INTERVAL:] == all_indices[-KEY_INTERVAL:]


@pytest.mark.parametrize(
    ("type_name", "codec"), [(FFMPEG, "h264"), (FOXGLOVE, "h265"), (COMPRESSED, "h264")]
)
def test_a_bag_of_video_keeps_each_frames_stamp(wdci, tmp_path, type_name, codec):
    source = write_video_bag(tmp_path / "in", type_name, codec, 8, b_frames=2)
    wdci("bag", source, "-o", tmp_path / "out", *UNCHANGED)
    for side, name in enumerate(SIDES):
        messages = read_messages(tmp_path / "out", f"/enhanced/{name}/image_rect")
        assert check_frames(messages, side) == list(range(8))
    assert len(read_bag(tmp_path / "out")["/left/video"]) == 8


def test_the_node_decodes_every_packet_even_when_it_drops_frames(harness):
    harness.subscribe_outputs()
    harness.open_camera(kind=CompressedImage, qos=50)
    harness.start(enabled=False)
    harness.connect()
    streams = [encode_packets(2 * KEY_INTERVAL, side) for side in (0, 1)]
    harness.stamp = START

    def send_burst():
        for (index, left), (_, right) in zip(*streams, strict=True):
            expected[harness.send([PackedImage("h264", left), PackedImage("h264", right)])] = index

    expected = {}
    harness.wait_until(lambda: len(harness.received["right"]) > 3 * KEY_INTERVAL, send_burst, 0.5)
    for message in harness.received["right"]:
        frame = create_frame(expected[get_stamp(message)], 1)
        assert compute_error(decode(message)[0], frame) < MAX_ERROR


ARRANGEMENTS = {
    "two files": ([[0], [1]], []),
    "side by side": ([[0, 1]], ["--side-by-side"]),
    "one camera": ([[0]], ["--single-view"]),
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_pack_enhance_and_eval_read_video_files(wdci, tmp_path, arrangement):
    files, flags = ARRANGEMENTS[arrangement]
    inputs = [write_video_file(tmp_path / f"{n}.mp4", 10, sides) for n, sides in enumerate(files)]
    inputs, side_count = [*inputs, *flags], sum(map(len, files))

    wdci("pack", *inputs, "-o", tmp_path / "bag")
    topics = sorted(name for name in read_bag(tmp_path / "bag") if "image" in name)
    assert len(topics) == side_count
    for side, topic in enumerate(topics):
        messages = read_messages(tmp_path / "bag", topic)
        assert check_frames(messages, side, get_stamp(messages[0])) == list(range(10))

    wdci("enhance", *inputs, "-o", tmp_path / "out.mp4", *EAGER)
    stamps, frames = zip(*read_video(tmp_path / "out.mp4"), strict=True)
    assert stamps == tuple(range(0, 10 * PERIOD, PERIOD))
    assert frames[-1].shape == (SMALL[1], side_count * SMALL[0], 3)
    assert frames[-1].mean() > 2 * create_frame(9).mean()

    assert "wdci-live" in wdci("eval", *inputs, "-o", tmp_path / "report", *EAGER)


def test_tune_measures_the_camera_of_a_video_file(wdci, tmp_path):
    source = write_video_file(tmp_path / "zed.mp4", 8, [0, 1], noise=3), "--side-by-side"
    assert "stopped early" in wdci("tune", *source, "-o", tmp_path / "run", *SHORT_TUNING_OPTIONS)


def test_a_video_with_a_calibration_gets_a_disparity_panel(wdci, tmp_path):
    source = write_video_file(tmp_path / "zed.mkv", 2, [0, 1])
    options = "--side-by-side", "--disparity", "--calibration", *write_euroc_files(tmp_path)
    wdci("enhance", source, *options, "-o", tmp_path / "out.mkv", *EAGER)
    assert [frame.shape[1] for _, frame in read_video(tmp_path / "out.mkv")] == [3 * SMALL[0]] * 2


def test_memory_does_not_grow_with_a_videos_length(wdci, tmp_path):
    def measure_peak(count):
        source = write_video_file(tmp_path / f"{count}.mp4", count, [0, 1])
        tracemalloc.start()
        wdci("pack", source, "--side-by-side", "-o", tmp_path / str(count))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    measure_peak(2)
    assert measure_peak(600) < measure_peak(60) + 10 * create_frame(0).nbytes


@pytest.mark.parametrize("content", [b"", b"not a video", np.zeros(999, np.uint8).tobytes()])
def test_a_corrupt_video_is_reported_and_leaves_no_output(wdci, tmp_path, content):
    (source := tmp_path / "clip.mp4").write_bytes(content)
    error = wdci("enhance", source, "--single-view", "-o", tmp_path / "out.mp4", *EAGER, fails=True)
    assert "clip.mp4" in error and not (tmp_path / "out.mp4").exists()
