"""The launch files, through the real `ros2 launch`. They need a workspace with this package."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import PointCloud2
from support import create_camera, get_dark_pair, write_euroc_files, write_pairs

pytest.importorskip("launch_ros")
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="no ros2 command")

PARENT = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, LogInfo
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import FindPackageShare

def include(**arguments):
    path = FindPackageShare("wdci_ros").find("wdci_ros") + "/launch/enhance.launch.py"
    return IncludeLaunchDescription(path, launch_arguments=arguments.items())

def generate_launch_description():
    return LaunchDescription([
        DeclareLaunchArgument("model", default_value="robot.urdf"),
        include(namespace="NAMESPACE/front", left_calibration="LEFT", right_calibration="RIGHT"),
        include(namespace="NAMESPACE"),
        DeclareLaunchArgument("device", default_value="/dev/video0"),
        LogInfo(msg=["kept ", LaunchConfiguration("model"), LaunchConfiguration("device")]),
    ])
"""


def require_packages(package):
    from ament_index_python.packages import get_packages_with_prefixes

    if package not in get_packages_with_prefixes():
        pytest.skip(f"{package} is not installed")


@contextmanager
def run_launch_file(harness, tmp_path, *launch_words):
    """Yields a function that gives the log so far."""
    log = tmp_path / "log"
    with log.open("w") as file:
        environment = os.environ | {"PYTHONUNBUFFERED": "1", "ROS_LOG_DIR": str(tmp_path)}
        command = ["ros2", "launch", "--noninteractive", *map(str, launch_words)]
        # A shell's background jobs ignore SIGINT, and hand that on.
        listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = subprocess.Popen(
            command, stdout=file, stderr=file, env=environment, preexec_fn=listen
        )
    harness.node = Log(log, process)
    try:
        yield harness.node
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(30)


class Log:
    def __init__(self, path, process):
        self._path, self.process = path, process

    @property
    def log(self):
        return self._path.read_text()


def get_parameters(harness, *names):
    values = harness._call(GetParameters, "get_parameters", names=names).values
    return list(map(parameter_value_to_python, values))


def test_every_parameter_is_an_argument_and_a_killed_node_respawns(harness, tmp_path):
    (tmp_path / "own.yaml").write_text("/**: {ros__parameters: {queue_size: 7, scale: 0.25}}")
    tokens = "camera:=kitti threads:=1 scale:=1 memory:=False right_topic:=none brightnes:=2"
    launch_options = f"namespace:={harness.namespace}", f"params_file:={tmp_path}/own.yaml"
    with run_launch_file(
        harness, tmp_path, "wdci_ros", "enhance.launch.py", *launch_options, *tokens.split()
    ) as node:
        result = get_parameters(
            harness, "threads", "scale", "memory", "queue_size", "right_topic", "left_topic"
        )
        assert result == [1, 1.0, False, 7, "", "/kitti/camera_gray_left/image_raw"]
        assert "did you mean brightness?" in node.log
        os.kill(int(node.log.split("pid [")[1].partition("]")[0]), signal.SIGKILL)
        harness.wait_until(lambda: node.log.count("process started") == 2)


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        ("scale:=3", "less than or equal to 1"),
        ("threads:=many", "not a whole number"),
        ("camera:=x", "not one of"),
    ],
)
def test_an_invalid_setting_is_reported_and_prevents_respawning(
    harness, tmp_path, argument, reason
):
    with run_launch_file(harness, tmp_path, "wdci_ros", "enhance.launch.py", argument) as node:
        harness.wait_until(lambda: node.process.poll() is not None)
        assert reason in node.log and node.log.count("process started") <= 1


def test_nothing_leaks_into_an_include_or_out_of_it(harness, tmp_path):
    left, right = map(str, write_euroc_files(tmp_path))
    text = (
        PARENT.replace("NAMESPACE", harness.namespace).replace("LEFT", left).replace("RIGHT", right)
    )
    (tmp_path / "parent.launch.py").write_text(text)
    with run_launch_file(harness, tmp_path, tmp_path / "parent.launch.py", "threads:=1") as node:
        assert get_parameters(harness, "left_calibration", "model", "threads") == [
            "",
            "wdci-live",
            1,
        ]
        harness.wait_until(lambda: node.log.count("ready:") == 2)
        assert "kept robot.urdf/dev/video0" in node.log


def test_a_bag_that_loops_plays_through_the_node(wdci, harness, tmp_path):
    require_packages("ros2bag")
    wdci("pack", write_pairs(tmp_path / "dark", [get_dark_pair()] * 3), "-o", tmp_path / "bag")
    topics = "left_topic:=/left/image_rect", "right_topic:=/right/image_rect"
    launch_options = (
        f"bag:={tmp_path}/bag",
        f"namespace:={harness.namespace}",
        "loop:=true",
        "delay:=1",
    )
    harness.subscribe_outputs()
    with run_launch_file(
        harness, tmp_path, "wdci_ros", "replay.launch.py", *launch_options, *topics
    ):
        harness.wait_until(lambda: len(harness.received["left"]) > 9)


@pytest.mark.parametrize(
    ("file", "package", "topic"),
    [
        ("stereo_depth", "stereo_image_proc", "enhanced/points2"),
        ("point_cloud", "depth_image_proc", "enhanced/depth/points"),
    ],
)
def test_point_clouds_are_published(harness, tmp_path, file, package, topic):
    from rclpy.qos import qos_profile_sensor_data

    require_packages(package)
    harness.ros.create_subscription(
        PointCloud2, topic, harness.received["cloud"].append, qos_profile_sensor_data
    )
    harness.open_camera()
    harness.open_infos()
    with run_launch_file(
        harness, tmp_path, "wdci_ros", f"{file}.launch.py", f"namespace:={harness.namespace}"
    ):
        harness.wait_until(
            lambda: harness.received["cloud"], lambda: (harness.send_infos(), harness.send()), 0.2
        )
    assert harness.received["cloud"][0].width == create_camera(0).width
