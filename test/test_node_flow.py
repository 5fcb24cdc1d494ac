"""Pairing, QoS and load, on the real node."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from node_harness import EXPECTED, PERIOD
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from support import SMALL, create_camera, get_dark_pair

from wdci_ros.camera.calibration import Calibration
from wdci_ros.camera.codec import decode, encode
from wdci_ros.camera.topics import get_stamp


def create_marked_pair(number):
    return [encode(np.full((4, 6), number, np.uint8), "mono8")] * 2


def is_running(harness, **parameters):
    harness.subscribe_outputs()
    harness.open_camera()
    harness.start(**parameters)
    harness.connect()
    return harness


def test_a_dark_pair_is_enhanced_with_equal_stamps_and_sigint_exits_cleanly(harness, enhancer):
    harness.open_infos()
    is_running(harness, **EXPECTED)
    harness.wait_until(
        lambda: harness.received["right info"], lambda: (harness.send_infos(), harness.send())
    )
    left, right = harness.send_and_receive(skew=3_000_000)
    harness.wait_until(
        lambda: all(
            harness.stamp in map(get_stamp, received) for received in harness.received.values()
        )
    )

    infos = [harness.received[f"{side} info"][-1] for side in ("left", "right")]
    frames = [message.header.frame_id for message in (left, right, *infos)]
    assert frames == ["left_frame", "right_frame", "left_optical", "right_optical"]
    assert [Calibration.from_message(info) for info in infos] == [
        create_camera(0),
        create_camera(1),
    ]
    for message, expected in zip((left, right), enhancer(*get_dark_pair()), strict=True):
        assert np.abs(decode(message)[0].astype(int) - expected).mean() < 0.5
    assert decode(left)[0].mean() > 3 * get_dark_pair()[0].mean()
    publishers = harness.ros.get_publishers_info_by_topic(
        f"{harness.namespace}/enhanced/left/image_rect"
    )
    assert publishers[0].qos_profile.reliability == ReliabilityPolicy.RELIABLE

    harness.wait_until(lambda: "latency_ms" in harness.values, harness.send)
    whole, computed, enhanced = (
        float(harness.values[f"{part}_ms"]) for part in ("latency", "computation", "enhancer")
    )
    assert whole >= computed >= enhanced > 0
    assert harness.values["device"] == "cpu" and harness.values["precision"] in (
        "int8",
        "bf16",
        "fp32",
    )
    assert {
        "left_hz",
        "right_hz",
        "output_hz",
        "stamp_skew_ms",
        "dropped_overload",
    } <= harness.values.keys()
    assert "wdci-live on cpu" in harness.node.log
    assert harness.node.stop() == 0 and "Traceback" not in harness.node.log


@pytest.mark.parametrize("delay", [0, 1])
def test_ctrl_c_while_starting_is_clean(harness, delay):
    node = harness.start(ready=False)

    def handles_signals():
        signal_mask = re.search(
            r"SigCgt:\s*(\w+)", Path(f"/proc/{node.process.pid}/status").read_text()
        )
        # Both, since a shell's background job starts with SIGINT ignored.
        return all(
            int(signal_mask[1], 16) >> (signal_number - 1) & 1
            for signal_number in (signal.SIGINT, signal.SIGTERM)
        )

    harness.wait_until(handles_signals)
    time.sleep(delay)
    assert node.stop() == 0 and "Traceback" not in node.log


def test_loss_and_a_looping_bag_never_mix_partners_under_stopped_sim_time(harness):
    is_running(harness, enabled=False, use_sim_time=True)
    harness.send_until_output(create_marked_pair(0))
    for _ in range(3):
        for number in range(1, 13):
            options = {"stamp": 10**10 + number * 2 * PERIOD, "skew": 2_000_000}
            if number % 4 == 2:
                harness.send(create_marked_pair(number), sides=(number // 4 % 2,), **options)
                continue
            pair = harness.send_and_receive(
                create_marked_pair(number), sides=(1, 0) if number % 3 else (0, 1), **options
            )
            assert [message.data[0] for message in pair] == [number, number]
    harness.wait_until(lambda: harness.get_count("dropped_unpaired") >= 6)
    assert not harness.received[
        "left info"
    ]  # camera_info never came, and the images did not wait for it


def test_input_follows_the_qos_of_cameras_that_come_later_and_large_frames_arrive(harness):
    harness.subscribe_outputs()
    harness.start(enabled=False)
    large = [encode(np.full((720, 1280, 3), 9, np.uint8), "rgb8")] * 2

    def subscribes(reliability):
        result = harness.ros.get_subscriptions_info_by_topic(
            f"{harness.namespace}/right/image_rect"
        )
        return [publisher.qos_profile.reliability for publisher in result] == [reliability]

    for qos in (qos_profile_sensor_data, QoSProfile(depth=5)):
        harness.open_camera(qos=qos)
        harness.wait_until(partial(subscribes, qos.reliability))
        harness.send_until_output(large)
        for _ in range(10):
            assert harness.send_and_receive(large)[0].width == 1280
        harness.close_camera()


def test_latched_camera_info_follows_a_remapped_image_and_is_scaled(harness):
    harness.open_infos(
        ["a/camera_info", "b/camera_info"],
        QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    )
    harness.send_infos()
    harness.open_camera(["a/image", "b/image"])
    harness.subscribe_outputs(qos=qos_profile_sensor_data)
    remaps = ["-r", "left/image_rect:=a/image", "-r", "right/image_rect:=b/image"]
    harness.start(
        remaps, enabled=False, scale=0.5, output_encoding="mono8", output_reliability="best_effort"
    )
    harness.wait_until(
        lambda: harness.received["right info"] and harness.received["right"], harness.send
    )
    image, info = harness.received["right"][-1], harness.received["right info"][-1]
    assert (image.width, image.encoding, info.width) == (SMALL[0] // 2, "mono8", SMALL[0] // 2)
    assert info.p[3] == pytest.approx(create_camera(1).p[3] / 2) and get_stamp(info) > 10**9
    publishers = harness.ros.get_publishers_info_by_topic(
        f"{harness.namespace}/enhanced/left/image_rect"
    )
    assert publishers[0].qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_inputs_are_unsubscribed_without_subscribers(harness):
    harness.open_camera()
    harness.start(enabled=False)
    harness.wait_until(lambda: harness.status and "idle" in harness.status.message, harness.send)
    assert harness.images[0].get_subscription_count() == 0 and harness.get_count("published") == 0
    subscriptions = harness.subscribe_outputs()
    harness.send_until_output()
    for subscription in subscriptions:
        harness.ros.destroy_subscription(subscription)
    harness.wait_until(lambda: harness.images[0].get_subscription_count() == 0)


def test_overload_keeps_the_newest_pair_and_counts_drops(harness):
    is_running(harness, runtime="eager", precision="fp32", queue_size=30)
    images = [encode(view, "rgb8") for view in get_dark_pair((640, 480))]
    harness.wait_until(
        lambda: harness.get_count("published") > harness.get_count("plain_gain_pairs"),
        lambda: harness.send(images),
        0.3,
    )
    stamps = [harness.send(images) for _ in range(9)]
    harness.wait_until(
        lambda: harness.find_output(stamps[-1]) and harness.get_count("dropped_overload")
    )
    output_stamps = [get_stamp(message) for message in harness.received["left"]]
    assert output_stamps == sorted(output_stamps) and not set(stamps) <= set(output_stamps)


LISTENER = """
import sys, rclpy
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("frozen")
node.create_subscription(Image, sys.argv[1], lambda _: print(flush=True), 5)
rclpy.spin(node)
"""


def test_a_frozen_subscriber_does_not_stall_the_others(harness, tmp_path):
    is_running(harness, enabled=False)
    images, received = (
        [encode(view, "rgb8") for view in get_dark_pair((640, 480))],
        tmp_path / "heard",
    )
    with received.open("w") as file:
        command = [sys.executable, "-c", LISTENER, f"{harness.namespace}/enhanced/left/image_rect"]
        other = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL)
    try:
        harness.wait_until(received.read_text, lambda: harness.send(images))
        other.send_signal(signal.SIGSTOP)
        for _ in range(80):  # more than the shared memory and every queue hold
            assert harness.send_and_receive(images)
    finally:
        other.send_signal(signal.SIGCONT)
        other.send_signal(signal.SIGINT)
        other.wait()


SMALL_SHM = """
mount -t tmpfs -o size=64m tmpfs /dev/shm
unset FASTRTPS_DEFAULT_PROFILES_FILE FASTDDS_DEFAULT_PROFILES_FILE
exec "$@"
"""
RESTART_DELAY = """
import sys
from wdci_ros.cli.main import main
from wdci_ros.ros.processes import NodeProcess
for _ in range(4):
    node = NodeProcess({"enabled": False})
    node.wait_until_ready()
    node.process.kill()
    node.process.wait()
sys.exit(main([*"demo --seconds 2 --rate 4 --scale 0.25 --runtime eager -o".split(), sys.argv[1]]))
"""


def test_a_64_mb_dev_shm_full_of_dead_segments_does_not_stop_it(tmp_path):
    private = [
        "unshare",
        "--mount",
        *([] if os.geteuid() == 0 else ["--map-root-user"]),
        "sh",
        "-ec",
        SMALL_SHM,
        "sh",
    ]
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, "true"], capture_output=True).returncode
    ):
        pytest.skip("this system allows no private /dev/shm")
    command = [*private, sys.executable, "-c", RESTART_DELAY, tmp_path / "demo.png"]
    completed = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert completed.returncode == 0 and "pairs delivered" in completed.stdout, (
        completed.stdout + completed.stderr
    )
