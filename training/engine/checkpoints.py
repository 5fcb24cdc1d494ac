"""Checkpoints: one directory each, written atomically."""

import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from wdci_ros.errors import WdciError
from wdci_ros.files.outputs import atomic_write
from wdci_ros.nets import migrations

_PARTS = ("weights", "optimizer", "progress")
State = dict[str, Any]


def save(run: Path, step: int, parts: dict[str, State]) -> None:
    """Each part gets a file of its own, which keeps every file under 16 MB."""
    existing = _list_checkpoints(run)
    checkpoint_directory = run / f"checkpoint-{step:09d}"
    with atomic_write(checkpoint_directory, _list_files(checkpoint_directory)) as partial:
        partial.mkdir()
        for name, part in parts.items():
            torch.save(
                {"format_version": migrations.FORMAT_VERSION, **part}, partial / f"{name}.pt"
            )
    for directory in set(existing) - {checkpoint_directory}:
        for file in _list_files(directory):
            file.unlink(missing_ok=True)
        with suppress(OSError):  # it contains a file of the user's
            directory.rmdir()


def load(run: Path) -> dict[str, State]:
    """The parts of the newest checkpoint; none in a new run."""
    parts: dict[str, State] = {}
    for directory in _list_checkpoints(run)[-1:]:
        for path in filter(Path.exists, _list_files(directory)):
            try:
                parts[path.stem] = torch.load(path, map_location="cpu", weights_only=True)
            except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
                raise WdciError(f"{path} is damaged") from error
        if len(parts) < len(_PARTS):
            raise WdciError(f"{directory} is missing a file")
        parts = migrations.migrate_checkpoint(parts, directory)
    return parts


def _list_checkpoints(run: Path) -> list[Path]:
    """Not `checkpoint-best`, nor any other copy that a user keeps."""
    return sorted(filter(Path.is_dir, run.glob("checkpoint-" + "[0-9]" * 9)))


def _list_files(directory: Path) -> list[Path]:
    return [directory / f"{part}.pt" for part in _PARTS]
