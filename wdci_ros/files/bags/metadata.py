"""The metadata.yaml of a rosbag2 directory."""

from pathlib import Path

from wdci_ros.errors import WdciError
from wdci_ros.files.schemas import read_mapping

NAME = "metadata.yaml"
ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def list_bag_files(directory: Path) -> list[Path] | None:
    """The bag's storage files. None if there is no metadata, or if it is of something else."""
    try:
        names = read_mapping(directory / NAME)["rosbag2_bagfile_information"]["relative_file_paths"]
        files = [
            directory / Path(name).name for name in names
        ]  # old versions include the directory name
    except (WdciError, OSError, KeyError, TypeError):
        return None
    return files if all(file.name.endswith(ENDINGS) for file in files) else None
