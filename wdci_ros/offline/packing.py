"""A bag from image files or video files."""

from collections.abc import Iterable

from wdci_ros.camera.codec import encode, get_default_encoding
from wdci_ros.camera.topics import INFO_TYPE, SIDES, get_info_topic
from wdci_ros.errors import WdciError
from wdci_ros.files.bags.records import (
    Record,
    Topic,
    get_image_type,
    serialize_image,
    serialize_info,
)
from wdci_ros.files.bags.writing import BagWriter
from wdci_ros.frames import StereoMessages, decode_views
from wdci_ros.pipeline import Pipeline


def pack(
    stereo_sequence: Iterable[StereoMessages], pipeline: Pipeline, writer: BagWriter
) -> tuple[int, list[str]]:
    """The frame count, and the image topics: `image_raw` if the calibration has distortion.

    The pipeline only reads and checks the calibration.
    """
    count, topic_names = 0, list[str]()
    for count, stereo_messages in enumerate(stereo_sequence, 1):  # noqa: B007
        (left, right), _ = decode_views(stereo_messages.images)
        views, stamp = pipeline.preprocess_arrays((left, right)), stereo_messages.stamp
        if pipeline.rig_file and not all(views.calibrations):
            raise WdciError(str(views.faults[0]))
        if not topic_names:
            is_raw = any(camera and not camera.is_rectified for camera in views.calibrations)
            sides = SIDES[: 1 if left is right else 2]
            topic_names = [f"/{side}/{'image_raw' if is_raw else 'image_rect'}" for side in sides]
        for side, name, view, camera in zip(
            SIDES, topic_names, (left, right), views.calibrations, strict=False
        ):
            frame, image = f"{side}_camera", encode(view, get_default_encoding(view))
            if camera is not None:
                topic = Topic(get_info_topic(name), INFO_TYPE)
                writer.write(Record(topic, stamp, serialize_info(camera, stamp, frame)))
            topic = Topic(name, get_image_type(image))
            writer.write(Record(topic, stamp, serialize_image(image, stamp, frame)))
    return count, topic_names
