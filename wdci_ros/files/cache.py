"""The location of the on-disk cache."""

import os
from pathlib import Path


def get_cache_directory(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wdci_ros" / name
