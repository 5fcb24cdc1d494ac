"""What cameras send, on the real node."""

import numpy as np
from node_harness import EXPECTED
from sensor_msgs.msg import CompressedImage
from support import SMALL, get_dark_pair, write_euroc_files

from wdci_ros.camera.calibration import Calibration
from wdci_ros.camera.codec import RawImage, decode, encode, pack


def test_encodings_and_sizes_change_mid_stream_and_bad_messages_are_dropped(harness):
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(enabled=False)
    colour = np.random.default_rng(0).integers(0, 256, (31, 45, 3), np.uint8)
    harness.send_until_output()
    for encoding in ("bgra8", "mono8", "bgr16"):
        left, _ = harness.send_and_receive([encode(colour | 128, encoding)] * 2)
        assert left.encoding == encoding and bytes(left.data) == bytes(
            encode(colour | 128, encoding).data
        )
    mosaic = encode(colour[..., 0], "mono8")._replace(encoding="bayer_grbg8")
    assert harness.send_and_receive([mosaic] * 2)[0].encoding == "rgb8"

    harness.send([mosaic._replace(height=99), mosaic])
    harness.wait_until(lambda: harness.get_count("dropped_malformed") == 1)
    harness.send([mosaic._replace(encoding="32FC1"), mosaic])
    harness.wait_until(lambda: harness.get_count("dropped_malformed") == 2)
    assert "step × height is 4455" in harness.node.log
    assert harness.send_and_receive()


def test_padded_big_endian_12_bit_frames_are_enhanced_after_a_plain_gain_bridges_the_compile(
    harness,
):
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(runtime="openvino")
    images = []
    for view in get_dark_pair((97, 65), mono=True):
        padded = np.pad(view.astype(np.uint16) * 16, ((0, 0), (0, 3)), constant_values=65535)
        padded[0, 0] = 4095
        images.append(RawImage(65, 97, "mono16", 1, 200, padded.astype(">u2").tobytes()))
    first = harness.send_until_output(images)[0]
    harness.wait_until(
        lambda: harness.get_count("published") > harness.get_count("plain_gain_pairs") > 0,
        lambda: harness.send(images),
    )
    for message in (first, harness.send_until_output(images)[0]):
        pixels, encoding = decode(message)
        assert (
            encoding == "mono16" and pixels.shape == (65, 97) and 0.25 < pixels.mean() / 65535 < 0.7
        )


def test_compressed_images_with_zero_stamps_are_paired_with_a_warning(harness):
    harness.subscribe_outputs()
    harness.open_camera(kind=CompressedImage)
    harness.start(enabled=False)
    images = [pack(view, "rgb8", "png") for view in get_dark_pair()]
    harness.wait_until(
        lambda: (
            harness.received["right"]
            and harness.status
            and "when they arrived" in harness.status.message
        ),
        lambda: harness.send(images, stamp=0),
    )
    assert np.array_equal(decode(harness.received["right"][-1])[0], get_dark_pair()[1])


def test_one_compressed_side_by_side_topic_in_and_compressed_out(harness):
    harness.subscribe_outputs(CompressedImage, "/compressed")
    harness.open_camera(["stereo/image/compressed"], CompressedImage)
    harness.start(
        side_by_side_topic="stereo/image",
        image_transport="compressed",
        output_transport="png",
        enabled=False,
    )
    pair = harness.send_until_output([pack(np.hstack(get_dark_pair()), "rgb8", "png")])
    for message, view in zip(pair, get_dark_pair(), strict=True):
        assert message.format == "rgb8; png compressed bgr8" and np.array_equal(
            decode(message)[0], view
        )


def test_calibration_files_rectify_and_give_camera_info(harness, tmp_path):
    left, right = map(str, write_euroc_files(tmp_path))
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(rectify=True, left_calibration=left, right_calibration=right, **EXPECTED)
    harness.wait_until(
        lambda: harness.received["right info"] and harness.received["right"], harness.send
    )
    calibration = Calibration.from_message(harness.received["right info"][-1])
    assert not any(calibration.d) and (calibration.width, calibration.height) == SMALL
    assert abs(-calibration.p[3] / calibration.p[0] - 0.11) < 1e-6
