import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wdci_ros.camera.bit_depth import BitDepthNormaliser
from wdci_ros.camera.codec import (
    LAYOUTS,
    OUTPUT_ENCODINGS,
    PackedImage,
    RawImage,
    decode,
    encode,
    encode_like,
    pack,
)
from wdci_ros.camera.compression import compress
from wdci_ros.errors import WdciError

seeds, sides = st.integers(0, 2**32 - 1), st.integers(1, 17)


def create_noise(encoding, height, width, seed):
    layout = LAYOUTS[encoding]
    shape = (height, width) if layout.is_grey else (height, width, 3)
    return np.random.default_rng(seed).integers(0, 2**layout.bits, shape, f"u{layout.bits // 8}")


def create_raw_image(array, encoding):
    return RawImage(*array.shape[:2], encoding, 0, array[0].nbytes, array.tobytes())


@given(st.sampled_from(OUTPUT_ENCODINGS), sides, sides, st.integers(0, 7), st.booleans(), seeds)
def test_any_padding_and_byte_order_decode_to_what_was_encoded(
    encoding, height, width, padding, is_bigendian, seed
):
    pixels = create_noise(encoding, height, width, seed)
    message = encode(pixels, encoding)
    samples = message.data.view(pixels.dtype)
    rows = (samples.byteswap() if is_bigendian else samples).view(np.uint8).reshape(height, -1)
    padded = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    result, output_encoding = decode(
        message._replace(
            step=padded.shape[1], is_bigendian=int(is_bigendian), data=padded.tobytes()
        )
    )
    assert (
        output_encoding == encoding
        and result.dtype == pixels.dtype
        and np.array_equal(result, pixels)
    )


@given(st.sampled_from(OUTPUT_ENCODINGS), sides, sides, seeds)
def test_png_is_lossless(encoding, height, width, seed):
    pixels = create_noise(encoding, height, width, seed)
    result, output_encoding = decode(pack(pixels, encoding, "png"))
    assert output_encoding == encoding and np.array_equal(result, pixels)


@given(
    st.sampled_from([*LAYOUTS, "", "32FC1"]),
    st.integers(0, 6),
    st.integers(0, 6),
    st.integers(0, 30),
    st.data(),
)
def test_any_fields_decode_or_are_rejected_by_name(encoding, height, width, step, data):
    length = data.draw(st.sampled_from([step * height, step * height + 1, 0]))
    try:
        pixels, _ = decode(RawImage(height, width, encoding, 0, step, bytes(length)))
    except WdciError as error:
        assert any(
            fragment in str(error) for fragment in ("encoding", "empty", "step", "even width")
        )
    else:
        assert pixels.shape[:2] == (height, width) or encoding.startswith("nv")


@pytest.mark.parametrize(
    ("encoding", "stored"),
    [
        ("rgb8", [1, 2, 3]),
        ("bgr8", [3, 2, 1]),
        ("8UC3", [3, 2, 1]),
        ("rgba8", [1, 2, 3, 255]),
        ("bgra8", [3, 2, 1, 255]),
    ],
)
def test_channel_order(encoding, stored):
    assert list(encode(np.uint8([[[1, 2, 3]]]), encoding).data) == stored


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_are_read_as_ros_names_them(pattern, bits):
    colour = {"r": 200, "g": 100, "b": 30}
    mosaic = np.tile(
        np.array([colour[letter] for letter in pattern], f"u{bits // 8}").reshape(2, 2), (4, 4)
    )
    encoding = f"bayer_{pattern}{bits}"
    for message in (
        create_raw_image(mosaic, encoding),
        PackedImage(f"{encoding}; png compressed", compress(mosaic, ".png")),
    ):
        pixels, output_encoding = decode(message)
        assert (
            output_encoding == "rgb8"
            and pixels.itemsize * 8 == bits
            and (pixels == [200, 100, 30]).all()
        )


@pytest.mark.parametrize(
    ("encoding", "red"), [("yuv422", [90, 81, 240, 81]), ("yuv422_yuy2", [81, 90, 81, 240])]
)
def test_both_yuv_orders(encoding, red):
    pixels, output_encoding = decode(create_raw_image(np.uint8(red).reshape(1, 2, 2), encoding))
    assert output_encoding == "rgb8" and np.abs(pixels.astype(int) - [255, 0, 0]).max() <= 2


def test_jpeg_from_image_transport_and_from_plain_drivers():
    red = np.full((16, 16, 3), (200, 20, 20), np.uint8)
    assert np.abs(decode(pack(red, "bgra8", "jpeg"))[0].astype(int) - red).max() <= 2
    assert decode(PackedImage("jpeg", compress(red, ".jpg")))[1] == "bgr8"
    with pytest.raises(WdciError, match="damaged"):
        decode(PackedImage("jpeg", b"not a picture"))


def test_an_oversized_image_is_rejected_before_decoding():
    with pytest.raises(WdciError, match="over the limit"):
        decode(RawImage(5000, 5000, "mono8", 0, 5000, b""))
    oversized = compress(np.zeros((5000, 5000), np.uint8), ".png")
    with pytest.raises(WdciError, match="5000x5000 is over the limit"):
        decode(PackedImage("png", oversized))


def test_a_stated_bit_depth_is_stretched_and_keeps_dark_values_apart():
    dark = np.arange(16, dtype=np.uint16).reshape(4, 4)
    assert BitDepthNormaliser()([dark, dark + 4000])[1].max() == 4015
    assert BitDepthNormaliser(12)([dark, dark + 4080])[1].max() == 65535
    assert len(np.unique(BitDepthNormaliser(12)([dark, dark])[0])) == 16
    with pytest.raises(WdciError, match="bit_depth is 10"):
        BitDepthNormaliser(10)([dark, dark + 2000])


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_saturation_reveals_the_bit_depth_and_one_pixel_changes_nothing(bits):
    normalise, white = BitDepthNormaliser(), 2**bits - 1
    dark = np.random.default_rng(0).integers(0, 200, (96, 160), np.uint16)
    hot_pixel, lamp, outlier = dark.copy(), dark.copy(), dark.copy()
    hot_pixel[0, 0], lamp[:20, :20], outlier[0, 0] = white, white, 65535
    assert np.array_equal(normalise([hot_pixel])[0], hot_pixel)
    assert normalise([lamp])[0].max() == 65535
    for view in (outlier, dark):
        assert np.median(normalise([view])[0]) == pytest.approx(100 * 65535 / white, rel=0.03)
    bright = dark * np.uint16(300)
    assert np.array_equal(normalise([bright])[0], bright)


@pytest.mark.parametrize(("encoding", "chroma"), [("nv12", [90, 240]), ("nv21", [240, 90])])
@pytest.mark.parametrize(("height", "step"), [(4, 4), (6, 4), (4, 6)])
def test_planar_yuv_decodes_with_each_step_and_height_convention(encoding, chroma, height, step):
    message = RawImage(height, 4, encoding, 0, step, bytes([81] * 16 + chroma * 4))
    pixels, output_encoding = decode(message)
    assert pixels.shape == (4, 4, 3) and output_encoding == "rgb8"
    assert np.abs(pixels.astype(int) - [255, 0, 0]).max() <= 2
    reencoded = encode_like(message, pixels)
    assert (
        reencoded[:-1] == message[:-1]
        and np.abs(reencoded.data - np.int16(list(message.data))).max() <= 2
    )


@given(st.sampled_from([name for name in LAYOUTS if not name.startswith("nv")]), seeds)
def test_a_flat_colour_survives_being_encoded_like_any_message(encoding, seed):
    layout = LAYOUTS[encoding]
    step = 8 * layout.channels * layout.bits // 8 + 3
    pixels = create_noise(encoding, 1, 1, seed).repeat(8, 0).repeat(8, 1)
    result, _ = decode(encode_like(RawImage(8, 8, encoding, 1, step, bytes(8 * step)), pixels))
    assert np.abs(result.astype(int) - pixels).max() <= 3


def test_a_jpeg_that_was_made_grey_from_a_mosaic_is_not_demosaiced_again():
    data = compress(np.full((16, 16), 50, np.uint8), ".jpg")
    pixels, output_encoding = decode(PackedImage("bayer_rggb8; jpeg compressed mono8", data))
    assert pixels.shape == (16, 16) and output_encoding == "mono8"
    assert decode(PackedImage("bayer_rggb8; jpeg compressed ", data))[0].shape == (16, 16, 3)


@pytest.mark.parametrize(
    "encoding",
    [
        "rgb8",
        "bgr8",
        "rgba8",
        "bgra8",
        "mono8",
        "mono16",
        "bgr16",
        "bayer_rggb8",
        "bayer_grbg8",
        "bayer_bggr16",
        "bayer_gbrg16",
        "yuv422",
        "yuv422_yuy2",
    ],
)
def test_cv_bridge_gives_the_same_pixels(encoding):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    from wdci_ros.ros.messages import create_header, create_image_message

    layout = LAYOUTS[encoding]
    stored = np.random.default_rng(0).integers(
        0, 2**layout.bits, (8, 12, layout.channels), f"u{layout.bits // 8}"
    )
    message = create_image_message(create_raw_image(stored, encoding), create_header(1, ""))
    requested = f"{'mono' if layout.is_grey else 'rgb'}{layout.bits}"
    assert cv2.norm(decode(message)[0], np.squeeze(bridge.imgmsg_to_cv2(message, requested))) == 0
