"""rclpy's messages from plain data."""

from typing import Any

from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, RegionOfInterest
from std_msgs.msg import Header
from stereo_msgs.msg import DisparityImage

from wdci_ros.camera.calibration import Calibration
from wdci_ros.camera.codec import RawImage
from wdci_ros.camera.depth_output import DepthOutput


def create_header(stamp: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(stamp, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def create_image_message(image: Any, header: Header) -> Image | CompressedImage:
    if hasattr(image, "format"):
        message = CompressedImage(header=header, format=image.format)
    else:
        message = Image(
            header=header, **{field: getattr(image, field) for field in RawImage._fields[:-1]}
        )
    message.data.frombytes(image.data)  # assigning would check or copy every byte in Python
    return message


def create_info_message(calibration: Calibration, header: Header) -> CameraInfo:
    return CameraInfo(header=header, **calibration.to_message_fields(RegionOfInterest))


def create_disparity_message(depth: DepthOutput, header: Header) -> DisparityImage:
    image, fields = depth.encode_disparity()
    window = RegionOfInterest(height=image.height, width=image.width)
    scalars = {name: float(value) for name, value in fields.items()}
    return DisparityImage(
        header=header, image=create_image_message(image, header), valid_window=window, **scalars
    )
