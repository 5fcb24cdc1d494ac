"""A camera, a listener and a parameter client around the real node, over real DDS."""

import itertools
import time
from collections import defaultdict
from contextlib import ExitStack

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from support import SMALL, create_camera, get_dark_pair

from wdci_ros.camera.codec import encode
from wdci_ros.camera.topics import SIDES, get_stamp
from wdci_ros.ros import messages
from wdci_ros.ros.processes import NodeProcess

PERIOD = 50_000_000
EXPECTED = {"expected_width": SMALL[0], "expected_height": SMALL[1]}
TIMEOUT_SECONDS = 90  # seconds before a test gives up; nothing here measures speed
_namespace_counter = itertools.count()


class NodeHarness(ExitStack):
    def __init__(self):
        super().__init__()
        self.namespace = f"/test{next(_namespace_counter)}"
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self.callback(rclpy.shutdown, context=context)
        self.ros = rclpy.create_node("rig", namespace=self.namespace, context=context)
        self.callback(self.ros.destroy_node)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.ros)
        self.ros.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.node, self.status, self.values = None, None, {}
        self.received = defaultdict(list)
        self.images, self.infos, self.stamp = [], [], 10**9

    def start(self, arguments=(), prefix=(), ready=True, **parameters):
        arguments = ["-r", f"__ns:={self.namespace}", *arguments]
        self.node = self.enter_context(
            NodeProcess({"device": "cpu", **parameters}, arguments, prefix)
        )
        if ready:
            self.node.wait_until_ready()
        return self.node

    def subscribe_outputs(self, kind=Image, suffix="", qos=50):
        topics = {side: (kind, f"enhanced/{side}/image_rect{suffix}") for side in SIDES}
        topics |= {f"{side} info": (CameraInfo, f"enhanced/{side}/camera_info") for side in SIDES}
        return [
            self.ros.create_subscription(*topic, self.received[key].append, qos)
            for key, topic in topics.items()
        ]

    def open_camera(self, names=("left/image_rect", "right/image_rect"), kind=Image, qos=10):
        self.images = [self.ros.create_publisher(kind, name, qos) for name in names]

    def open_infos(self, names=("left/camera_info", "right/camera_info"), qos=10):
        self.infos = [self.ros.create_publisher(CameraInfo, name, qos) for name in names]

    def close_camera(self):
        while self.images:
            self.ros.destroy_publisher(self.images.pop())

    def connect(self):
        self.wait_until(
            lambda: all(
                publisher.get_subscription_count() for publisher in self.images + self.infos
            )
        )

    def send_infos(self, stamp=7):
        for side, publisher in enumerate(self.infos):
            publisher.publish(
                messages.create_info_message(
                    create_camera(side), messages.create_header(stamp, f"{SIDES[side]}_optical")
                )
            )

    def send(self, images=None, skew=0, sides=(0, 1), stamp=None):
        """One pair, a period after the last."""
        self.stamp = self.stamp + PERIOD if stamp is None else stamp
        images = images or [encode(view, "rgb8") for view in get_dark_pair()]
        for side in sides[: len(self.images)]:
            header = messages.create_header(self.stamp + side * skew, f"{SIDES[side]}_frame")
            self.images[side].publish(messages.create_image_message(images[side], header))
        return self.stamp

    def wait_until(self, condition, action=None, period=0.05):
        deadline, next_action_time = time.monotonic() + TIMEOUT_SECONDS, 0
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting; the node said:\n{self.node.log}"
            if action and time.monotonic() >= next_action_time:
                action()
                next_action_time = time.monotonic() + period
            self.executor.spin_once(timeout_sec=0.01)

    def find_output(self, stamp):
        result = [
            [message for message in self.received[side] if get_stamp(message) == stamp]
            for side in SIDES
        ]
        return [side_messages[-1] for side_messages in result] if all(result) else None

    def send_until_output(self, images=None, **options):
        """Sends until a pair sent in this call comes back, and gives that pair."""
        sent = []
        self.wait_until(
            lambda: any(map(self.find_output, sent)),
            lambda: sent.append(self.send(images, **options)),
        )
        return next(filter(None, map(self.find_output, reversed(sent))))

    def send_and_receive(self, images=None, **options):
        """Sends once, which is enough when the stream is up."""
        for received in self.received.values():
            received.clear()
        stamp = self.send(images, **options)
        self.wait_until(lambda: self.find_output(stamp))
        return self.find_output(stamp)

    def get_count(self, key):
        return int(self.values.get(key, 0))

    def set_parameters(self, **values):
        changes = [
            Parameter(name, value=value).to_parameter_msg() for name, value in values.items()
        ]
        return self._call(SetParameters, "set_parameters", parameters=changes).results[0]

    def describe_parameters(self, names):
        return self._call(DescribeParameters, "describe_parameters", names=names).descriptors

    def _call(self, kind, name, **fields):
        client = self.ros.create_client(kind, f"stereo_enhancer/{name}")
        self.wait_until(client.service_is_ready)
        # An answer can be lost while the two sides are still discovering each other.
        futures = []
        self.wait_until(
            lambda: any(f.done() for f in futures),
            lambda: futures.append(client.call_async(kind.Request(**fields))),
            5,
        )
        return next(future for future in futures if future.done()).result()

    def _on_diagnostics(self, message):
        for status in message.status:
            if status.name.startswith(f"{self.namespace}/"):
                self.status, self.values = status, {pair.key: pair.value for pair in status.values}
