"""Runs the node at twice its sustainable rate, and kills and restarts the camera on the way.

    .venv/bin/python test/soak.py [MINUTES]

It takes too long for `make test`, and prints figures instead of asserting them.
"""

import multiprocessing
import os
import sys
import time

import numpy as np
from node_harness import NodeHarness
from sensor_msgs.msg import Image
from support import get_dark_pair

from wdci_ros.camera.codec import encode
from wdci_ros.camera.topics import get_stamp
from wdci_ros.ros.transport import get_loopback_environment

SIZE, WARM_UP_SECONDS, CAMERA_RESTART_COUNT = (640, 480), 60, 5


def run_camera(namespace, rate):
    harness, images = NodeHarness(), [encode(view, "rgb8") for view in get_dark_pair(SIZE)]
    harness.open_camera([f"{namespace}/{side}/image_rect" for side in ("left", "right")])
    due_time = time.monotonic()
    while True:
        harness.send(images, stamp=time.monotonic_ns())
        due_time = max(due_time + 1 / rate, time.monotonic())
        time.sleep(max(due_time - time.monotonic(), 0))


def publish_stream(harness, rate, seconds):
    """Gives the node's computation times and its memory at the end. The camera is killed."""
    process = multiprocessing.get_context("spawn").Process(
        target=run_camera, args=(harness.namespace, rate)
    )
    process.start()
    computations, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        harness.node.check_running()
        harness.executor.spin_once(timeout_sec=0.1)
        if "computation_ms" in harness.values:
            computations.append(float(harness.values.pop("computation_ms")))
    memory = harness.node.get_memory_usage("VmRSS")
    process.kill()
    process.join()
    return computations, memory


def main(minutes):
    os.environ.update(get_loopback_environment())
    with NodeHarness() as harness:
        latencies = []

        def on_output(message):
            latencies.append((time.monotonic_ns() - get_stamp(message)) / 1e6)

        harness.ros.create_subscription(Image, "enhanced/left/image_rect", lambda _: None, 5)
        harness.ros.create_subscription(Image, "enhanced/right/image_rect", on_output, 5)
        harness.start(expected_width=SIZE[0], expected_height=SIZE[1])
        rate = 2000 / np.median(publish_stream(harness, 5, 20)[0])
        _, warm_up_result = publish_stream(harness, rate, WARM_UP_SECONDS)
        latencies.clear()
        runs = [
            publish_stream(harness, rate, 60 * minutes / CAMERA_RESTART_COUNT)
            for _ in range(CAMERA_RESTART_COUNT)
        ]
        computation = np.median([ms for computations, _ in runs for ms in computations])
        tail_latency, overload = np.percentile(latencies, 99), harness.get_count("dropped_overload")
        print(f"offered {rate:.1f} Hz; {len(latencies)} pairs delivered, {overload} dropped_count")
        print(
            f"memory {warm_up_result / 1e6:.0f} MB, then",
            *(f"{memory / warm_up_result - 1:+.1%}" for _, memory in runs),
        )
        print(
            f"99% latency {tail_latency:.0f} ms, "
            f"{tail_latency / computation:.2f} × {computation:.0f} ms"
        )


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 20)
