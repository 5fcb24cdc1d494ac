"""The depth topics of the node and of bags, against a ray-traced scene's true depth."""

import json

import numpy as np
import pytest
from recordings import read_bag
from sensor_msgs.msg import Image
from stereo_msgs.msg import DisparityImage
from support import darken, write_pairs

from wdci_ros.camera.codec import encode
from wdci_ros.camera.topics import DEPTH_TOPICS, SIDES, get_output_topic
from wdci_ros.files.bags.records import deserialize
from wdci_ros.ros.transport import CONFIG
from wdci_training.synthesis.cameras import to_srgb


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """The dark views, the calibration file, and the true depth in metres."""
    pytest.importorskip("embreex", reason="Embree has no build for this machine")
    from wdci_training.rendering.clip_renderer import ClipRenderer

    # A wide baseline gives disparities of about 25 px, of which a sub-pixel error is 2%.
    renderer = ClipRenderer("validation", 0, (320, 192), frames=1, with_truth=False, widening=8)
    (pair,), rig = renderer, renderer.camera.rig
    calibration_file = tmp_path_factory.mktemp("scene") / "calib.txt"
    np.savetxt(calibration_file, [camera.p for camera in rig])
    daylight = [np.uint8(255 * to_srgb(light.clip(0, 1))) for light in pair.light]
    return darken(*daylight, stops=4), calibration_file, -rig[1].p[3] / pair.disparity[0]


def read_plane(message, dtype):
    return np.frombuffer(message.data, dtype).reshape(message.height, message.width)


def assert_topics_match_truth(depth_message, disparity_message, true_depth):
    from_depth = read_plane(depth_message, "<u2") / 1000
    disparity = read_plane(disparity_message.image, "<f4")
    from_disparity = disparity_message.f * disparity_message.t / disparity
    for metres, is_valid in ((from_depth, from_depth > 0), (from_disparity, disparity > 0)):
        relative_errors = np.abs(metres / true_depth - 1)[is_valid]
        assert is_valid.mean() > 0.4 and np.median(relative_errors) < 0.04
        assert np.mean(relative_errors < 0.15) > 0.9


def test_a_bags_depth_is_the_true_depth(wdci, tmp_path, scene):
    views, calibration_file, true_depth = scene
    wdci("pack", write_pairs(tmp_path / "dark", [views]), "-o", tmp_path / "in")
    options = "--depth", "--depth-encoding", "16UC1", "--runtime", "eager"
    wdci(
        "bag", tmp_path / "in", "-o", tmp_path / "out", "--calibration", calibration_file, *options
    )
    topics = read_bag(tmp_path / "out")
    messages = (
        deserialize(topics[f"/enhanced/{name}"][0]) for name in ("depth/image_rect", "disparity")
    )
    assert_topics_match_truth(*messages, true_depth)


def test_the_nodes_depth_is_the_true_depth(harness, scene):
    views, calibration_file, true_depth = scene
    depths, disparities = [], []
    harness.ros.create_subscription(Image, "enhanced/depth/image_rect", depths.append, 5)
    harness.ros.create_subscription(DisparityImage, "enhanced/disparity", disparities.append, 5)
    harness.open_camera()
    harness.start(runtime="eager", depth_encoding="16UC1", left_calibration=str(calibration_file))
    images = [encode(view, "rgb8") for view in views]
    harness.wait_until(lambda: depths and disparities, lambda: harness.send(images), period=0.5)
    assert_topics_match_truth(depths[-1], disparities[-1], true_depth)


def test_the_foxglove_layout_shows_each_of_its_panels_and_topics_that_exist():
    layout = json.loads((CONFIG / "foxglove_layout.json").read_bytes())
    panels = layout["configById"]
    assert all(json.dumps(name) in json.dumps(layout["layout"]) for name in panels)
    shown = {panel["imageMode"]["imageTopic"] for panel in panels.values() if "imageMode" in panel}
    assert shown == {"/left/image_rect", f"/{get_output_topic(SIDES[0])}", f"/{DEPTH_TOPICS[0]}"}
