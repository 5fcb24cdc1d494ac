"""colcon writes scripts for the system's Python, while our libraries are in a venv."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

_RECORD = "share/wdci_ros/interpreter"  # scripts/setup.sh writes it, and setup.py installs it


def use_own_python() -> None:
    """Starts the script again in that venv, unless the user's own has what it needs."""
    if sys.prefix != sys.base_prefix and find_spec("safetensors"):
        return
    for prefix in list(Path(sys.argv[0]).absolute().parents)[1:3]:  # from bin, or lib/wdci_ros
        if (prefix / _RECORD).is_file():
            python = (prefix / _RECORD).read_text().rstrip("\n")
            if python != sys.executable and os.access(python, os.X_OK):
                os.execv(python, [python, *sys.argv])
