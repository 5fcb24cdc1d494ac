"""Environment variables for DDS. Launch files import this, so it needs nothing but Python."""

import os
import shutil
from importlib.metadata import distributions
from pathlib import Path

CONFIG = Path(__file__).parent.parent / "config"
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_DEFAULT_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
# Each profile, with the free shared memory that leaves room for the camera and a consumer too.
_PROFILES = (("fastdds_large_images.xml", 256 * 2**20), ("fastdds_small_shm.xml", 24 * 2**20))


def get_profile_variable() -> str:
    """Kilted, whose rclpy is version 9, renamed it, and warns about the old name."""
    result = (
        distribution for name in ("rclpy", "ros-rclpy") for distribution in distributions(name=name)
    )
    return PROFILE_VARIABLES[
        any(int(distribution.version.partition(".")[0]) >= 9 for distribution in result)
    ]


def get_free_shared_memory() -> int:
    return shutil.disk_usage("/dev/shm").free if Path("/dev/shm").is_dir() else 0


def get_user_profile() -> str | None:
    """The profile that the user has set up, if any."""
    profile_paths = (os.environ.get(variable) for variable in PROFILE_VARIABLES)
    return next(
        filter(None, [*profile_paths, *(name for name in _DEFAULT_FILES if Path(name).exists())]),
        None,
    )


def select_profile() -> Path | None:
    free_bytes = get_free_shared_memory()
    return next(
        (CONFIG / name for name, required_bytes in _PROFILES if free_bytes >= required_bytes), None
    )


def get_profile_environment() -> dict[str, str]:
    """With its default 0.5 MB of shared memory, Fast DDS loses most large frames."""
    profile = None if get_user_profile() else select_profile()
    return {} if profile is None else {get_profile_variable(): str(profile)}


def get_loopback_environment() -> dict[str, str]:
    """Keeps a demo, benchmark or test on this machine and away from other nodes."""
    humble = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    return {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DOMAIN_ID": str(30 + os.getpid() % 70),
        **humble,
        **get_profile_environment(),
    }
