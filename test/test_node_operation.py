"""Parameters, failures and silence, on the real node."""

import time

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from node_harness import EXPECTED, NodeHarness
from rclpy.qos import qos_profile_sensor_data
from support import get_dark_pair

from wdci_ros.camera.codec import decode, encode
from wdci_ros.ros.parameters import Parameters


def get_level(pair):
    return decode(pair[0])[0].mean()


def test_parameters_are_described_checked_and_change_without_a_gap(harness, tmp_path):
    saved_on_windows = tmp_path / "parameters.yaml"
    lines = [
        "/**:",
        "  ros__parameters:",
        "    scale: 1",
        "    approximate_sync_tolerance_seconds: 2e-3",
        "",
    ]
    saved_on_windows.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(["--params-file", str(saved_on_windows)], **EXPECTED)
    for descriptor in harness.describe_parameters(list(Parameters.model_fields)):
        is_number = Parameters.model_fields[descriptor.name].annotation in (int, float)
        assert descriptor.description and is_number == bool(
            descriptor.integer_range or descriptor.floating_point_range
        )
    for name, value in [
        ("brightness", 9.0),
        ("brightness", "high"),
        ("model", "nowhere"),
        ("scale", 0.5),
        ("max_disparity", 5),
    ]:
        refusal = harness.set_parameters(**{name: value})
        assert not refusal.successful and name in refusal.reason

    normal = get_level(harness.send_until_output())
    assert harness.set_parameters(brightness=0.5).successful and get_level(
        harness.send_and_receive()
    ) == pytest.approx(normal / 2, rel=0.05)
    assert harness.set_parameters(brightness=1).successful
    assert (
        harness.set_parameters(enabled=False).successful
        and get_level(harness.send_and_receive()) == get_dark_pair()[0].mean()
    )
    assert (
        harness.set_parameters(enabled=True).successful
        and harness.set_parameters(model="wdci").successful
    )
    while harness.values.get("model") != "wdci":
        assert (
            get_level(harness.send_and_receive()) > 2 * get_dark_pair()[0].mean()
        )  # every pair is answered meanwhile
        time.sleep(0.3)  # the compiler has a low priority
    assert harness.get_count("plain_gain_pairs") == 0


@pytest.mark.parametrize(
    ("parameters", "expected_text"),
    [
        ({"scale": 3.0}, "scale: Input should be less than or equal to 1"),
        ({"brightnes": 1.0}, "unknown parameter brightnes; did you mean brightness?"),
        ({"device": "cuda:63"}, "device cuda:63 was asked for"),
    ],
)
def test_invalid_parameters_give_a_one_line_error(harness, parameters, expected_text):
    node = harness.start(ready=False, **parameters)
    assert node.process.wait(60) == 2
    assert expected_text in node.log and len(node.log.splitlines()) == 1


def test_a_failing_network_keeps_the_last_gain_reports_and_recovers(harness, nan_weights):
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(runtime="eager", precision="fp32", **EXPECTED)
    normal = get_level(harness.send_until_output())
    harness.set_parameters(model=str(nan_weights))
    while not harness.get_count("network_failures"):
        assert get_level(harness.send_and_receive()) == pytest.approx(normal, rel=0.1)
    assert harness.status.level == DiagnosticStatus.ERROR and "not finite" in harness.node.log
    harness.set_parameters(model="wdci-live")
    harness.wait_until(lambda: harness.status.level == DiagnosticStatus.OK, harness.send)


@pytest.mark.parametrize("fault", ["lasting", "hang"])
def test_a_lasting_failure_or_a_hang_ends_the_node_with_an_error(harness, nan_weights, fault):
    model, size, tokens = {
        "lasting": (nan_weights, (160, 96), "has failed for"),
        "hang": ("dci", (640, 480), "hangs"),
    }[fault]
    harness.subscribe_outputs()
    harness.open_camera()
    node = harness.start(
        model=str(model), runtime="eager", precision="fp32", fault_timeout_seconds=0.1
    )
    images = [encode(view, "rgb8") for view in get_dark_pair(size)]
    harness.wait_until(lambda: node.process.poll() is not None, lambda: harness.send(images))
    assert node.process.returncode == 1 and tokens in node.log and "Traceback" not in node.log


def test_missing_output_is_diagnosed_after_five_seconds(harness):
    """Four nodes at once, so that they wait together."""
    wrong_topic, one_side, qos, skewed = rigs = [
        harness,
        *(harness.enter_context(NodeHarness()) for _ in range(3)),
    ]
    wrong_topic.open_camera(["cam0/image_raw", "cam1/image_raw"])
    one_side.open_camera()
    qos.open_camera(qos=qos_profile_sensor_data)
    skewed.open_camera()
    for node_harness in rigs:
        node_harness.subscribe_outputs()
        node_harness.start(
            ready=False,
            enabled=False,
            input_reliability="reliable" if node_harness is qos else "auto",
        )
    expected = {
        wrong_topic: [
            "no publisher on",
            f"{wrong_topic.namespace}/cam0/image_raw",
            "Set left_topic",
        ],
        one_side: [f"one side only: {one_side.namespace}/right/image_rect"],
        qos: ["QoS mismatch", "input_reliability"],
        skewed: ["stamps are too far apart", "22.0 ms"],
    }
    for node_harness, expected_texts in expected.items():
        node_harness.wait_until(
            lambda: all(expected_text in node_harness.node.log for expected_text in expected_texts),  # noqa: B023
            lambda: (one_side.send(sides=(0,)), qos.send(), skewed.send(skew=22_000_000)),
        )
    skewed.wait_until(lambda: skewed.status and "too far apart" in skewed.status.message)
    assert skewed.status.level == DiagnosticStatus.WARN
