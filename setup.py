from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = "wdci_ros"
# JetPack 6's torch calls itself 2.5.0a0+..., which comes before 2.5.
# A Jetson has its own builds of these, which pip must not replace. Other Arm machines add [cpu].
NATIVE = ["torch>=2.5.0a0", "opencv-python-headless>=4.5", "openvino>=2025.4"]
EXTRAS = {
    "cpu": NATIVE,
    "eval": ["scikit-image>=0.19", "scipy", "matplotlib>=3.7", "jinja2"],
    "train": [
        "scikit-image>=0.19",
        "scipy>=1.9",
        "tensorboard",
        "embreex>=4.4; platform_machine != 'aarch64'",
        "huggingface_hub",
        "pytorch-msssim",
        "pytorch-wavelets",
        "PyWavelets",  # pytorch-wavelets needs this and pkg_resources, and declares neither
        "setuptools<80",
    ],
    "onnx": ["onnxruntime"],
    # Community builds of Jazzy, for machines that have no ROS.
    "ros": [
        "ros-rclpy[fastrtps]==7.1.6",
        "ros-sensor-msgs==5.3.6",
        "ros-diagnostic-msgs==5.3.6",
        "ros-stereo-msgs==5.3.6",
    ],
    "test": ["pytest", "pytest-xdist", "hypothesis", "ruff", "mypy", "types-tqdm", "import-linter"],
}


def list_files(pattern: str) -> list[str]:
    return sorted(map(str, Path().glob(pattern)))


setup(
    name=PACKAGE,
    version="0.5.0",
    description="Low-light stereo enhancement for ROS 2, with WDCI-Net",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[
        *find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
        "wdci_training",
        *(f"wdci_training.{name}" for name in find_packages("training")),
    ],
    package_dir={"wdci_training": "training"},
    # models, config and launch are links to the top-level directories.
    package_data={
        PACKAGE: ["py.typed", "models/*", "config/*.*", "config/cameras/*", "launch/*.py"],
        f"{PACKAGE}.evaluation": ["report.html"],
        "wdci_training": ["recipes/*.yaml", "recipes/ablations/*.yaml"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml", *list_files(".venv/interpreter")]),
        (f"share/{PACKAGE}/launch", list_files("launch/*.py")),
        (f"share/{PACKAGE}/config", list_files("config/*.*")),
        (f"share/{PACKAGE}/config/cameras", list_files("config/cameras/*")),
        (f"lib/{PACKAGE}", ["scripts/enhance_node"]),
    ],
    entry_points={"console_scripts": ["wdci = wdci_ros.cli.main:entry"]},
    install_requires=[
        *(f"{requirement}; platform_machine != 'aarch64'" for requirement in NATIVE),
        "numpy>=1.21",
        "safetensors",
        "onnx>=1.14",
        "pillow>=9.1",
        "pydantic>=2.5",
        "ruamel.yaml",
        "rosbags>=0.11.9,<0.12",
        "lz4",
        "mcap",
        "av>=14.1",
        "zstandard",
        "tqdm",
        "rich",
    ],
    extras_require=EXTRAS,
    zip_safe=False,
)
