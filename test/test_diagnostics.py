"""/diagnostics names what is wrong with the scene, on the real node."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sensor_msgs.msg import Image
from support import SMALL, get_dark_pair

from wdci_ros.camera.codec import encode
from wdci_ros.camera.scene_statistics import measure_view


def create_noise(seed, level=6, sigma=2, size=SMALL):
    return np.random.default_rng(seed).normal(level, sigma, size[::-1]).round().clip(0).astype("u1")


@given(st.integers(0, 99), st.integers(30, 200), st.floats(2, 6))
def test_noise_is_measured_and_a_pure_noise_view_is_blank(seed, level, sigma):
    statistics = measure_view(create_noise(seed, level, sigma, (320, 240)))
    assert statistics.is_blank and statistics.level == pytest.approx(level / 255, abs=0.002)
    assert statistics.noise == pytest.approx(sigma / 255, rel=0.2)


def test_each_fault_of_the_scene_gives_a_warning_with_its_cause(harness):
    harness.subscribe_outputs()
    harness.ros.create_subscription(
        Image, "enhanced/depth/image_rect", harness.received["depth"].append, 5
    )
    harness.open_camera()
    harness.open_infos()
    harness.start(runtime="eager")
    left, right = get_dark_pair(mono=True)

    def expect_status(views, level, text):
        def send():
            harness.send_infos()
            harness.send([encode(view, "mono8") for view in views])

        harness.wait_until(lambda: harness.status and text in harness.status.message, send, 0.1)
        assert harness.status.level == getattr(harness.status, level)

    expect_status((left, right), "OK", "enhancing")
    harness.wait_until(
        lambda: "valid_depth_share" in harness.values,
        lambda: harness.send_infos() or harness.send(),
    )
    assert float(harness.values["applied_gain"]) > 2 and float(harness.values["noise_level"]) > 0
    assert float(harness.values["light_level"]) == pytest.approx(left.mean() / 255, rel=0.3)
    expect_status((left, create_noise(0)), "WARN", "the right view shows nothing but noise")
    expect_status((create_noise(1), create_noise(2)), "WARN", "both views show nothing but noise")
    expect_status((left, left.copy()), "WARN", "identical")
    expect_status((left, right[::-1].copy()), "WARN", "of the depth is valid")
    assert harness.set_parameters(strength=0.0).successful
    harness.set_parameters(enabled=False)
    expect_status((left, right), "WARN", "`enabled` is false")
