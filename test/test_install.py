"""The robot's install, in a colcon workspace whose own Python has none of our packages."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from support import get_dark_pair, write_pairs

ROOT = Path(__file__).parent.parent
COLCON = "core ros bash python-setup-py recursive-crawl package-selection"


def test_installed_scripts_import_their_libraries_after_a_rebuild(tmp_path):
    workspace, system = tmp_path / "ws", tmp_path / "system"
    ignore_artifacts = shutil.ignore_patterns(
        ".*", "*.egg-info", "__pycache__", "out", "runs", "build"
    )
    shutil.copytree(ROOT, workspace / "src/wdci_ros", symlinks=True, ignore=ignore_artifacts)
    (tmp_path / "constraints.txt").write_text(f"torch=={version('torch').partition('+')[0]}")
    environment = {name: os.environ[name] for name in os.environ if "ROS_WHEELS" not in name} | {
        "PATH": f"{system}/bin:/usr/bin:/bin",
        "PIP_CONSTRAINT": str(tmp_path / "constraints.txt"),
        "PIP_NO_COMPILE": "0",  # pip reads this as "do not compile"
        "ROS_DISTRO": os.environ.get("ROS_DISTRO", "jazzy"),
        "AMENT_PREFIX_PATH": str(system),
        "PYTHONPATH": "",
    }

    def run(line):
        completed = subprocess.run(
            ["bash", "-c", line], cwd=workspace, env=environment, capture_output=True, text=True
        )
        return completed.returncode, completed.stdout + completed.stderr

    packages = " ".join(f"colcon-{name}" for name in COLCON.split())
    code, output = run(f"{sys._base_executable} -m venv {system} && pip install -q {packages}")
    assert code == 0, output
    assert "source ROS first" in run("ROS_DISTRO= src/wdci_ros/scripts/install.sh")[1]
    code, output = run("src/wdci_ros/scripts/install.sh")
    assert code == 0, output
    assert run("python3 -c 'import safetensors'")[0] == 1
    assert run("src/wdci_ros/.venv/bin/python -c 'import tensorboard'")[0] == 1

    write_pairs(workspace / "dark", [get_dark_pair()])
    for build in ("true", "rm -r build install && colcon build --symlink-install"):
        setup_command = f"{build} && source install/setup.bash && which wdci"
        code, output = run(
            f"{setup_command} && wdci enhance dark -o bright --overwrite --runtime eager"
        )
        assert (
            code == 0 and "install/wdci_ros/bin/wdci" in output and "1 pairs written" in output
        ), output
    # This workspace has no rclpy, and the advice names the Python that the node is running in.
    code, output = run("source install/setup.bash && install/wdci_ros/lib/wdci_ros/enhance_node")
    assert code == 2 and "rclpy is missing" in output and "src/wdci_ros/.venv/bin/python" in output
    assert (workspace / "install/wdci_ros/share/wdci_ros/launch/enhance.launch.py").is_file()
