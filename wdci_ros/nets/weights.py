"""Weight files: safetensors whose metadata is enough to build the network."""

import hashlib
import json
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from wdci_ros.errors import WdciError
from wdci_ros.files.outputs import atomic_write
from wdci_ros.nets import migrations
from wdci_ros.nets.base import InputRange, Network
from wdci_ros.nets.live.network import WdciLive
from wdci_ros.nets.papers.dci import Dci
from wdci_ros.nets.papers.wdci import Wdci

ARCHITECTURES: dict[str, type[Network]] = {
    kind.architecture: kind for kind in (WdciLive, Wdci, Dci)
}
SHIPPED = (*ARCHITECTURES, "wdci-live-open")


class WeightFile(NamedTuple):
    """A weight file's content."""

    architecture: str
    settings: dict[str, Any]
    tensors: dict[str, Tensor]
    ranges: dict[str, InputRange]
    provenance: dict[str, Any]


def build(architecture: str, settings: dict[str, Any]) -> Network:
    if architecture not in ARCHITECTURES:
        raise WdciError(f"unknown architecture {architecture!r}; use {', '.join(ARCHITECTURES)}")
    try:
        return ARCHITECTURES[architecture](**settings)
    except (TypeError, ValueError) as error:
        raise WdciError(f"bad settings for {architecture}: {error}") from error


def build_reproducibly(architecture: str, settings: dict[str, Any]) -> Network:
    """The layers that a file lacks must be the same each time that it is loaded."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return build(architecture, settings)


def locate(model: str | Path) -> Path:
    """The file behind a shipped model's name, or the path itself."""
    shipped = Path(str(files("wdci_ros") / "models" / f"{model}.safetensors"))
    path = shipped if model in SHIPPED else Path(model).expanduser()
    if not path.is_file():
        raise WdciError(f"no weight file at {path}; shipped models are {', '.join(SHIPPED)}")
    return path


def save(network: Network, path: Path, provenance: dict[str, Any]) -> None:
    tensors = {
        name: value.float().cpu().contiguous() for name, value in network.state_dict().items()
    }
    metadata = {
        "format_version": str(migrations.FORMAT_VERSION),
        "architecture": network.architecture,
        "settings": json.dumps(network.settings),
        "ranges": json.dumps(network.ranges),
        "provenance": json.dumps(provenance),
        "sha256": _compute_digest(tensors),
    }
    with atomic_write(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, metadata))


def read(model: str | Path) -> WeightFile:
    """Checked, and upgraded to today's format."""
    path = locate(model)
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise WdciError(f"{path} is damaged or is not a safetensors file: {error}") from error
    if not {"format_version", "architecture", "settings", "sha256"} <= metadata.keys():
        raise WdciError(f"{path} lacks wdci_ros metadata; `wdci convert` reads the papers' files")
    version = migrations.check_version(metadata["format_version"], path)
    if metadata["sha256"] != _compute_digest(tensors):
        raise WdciError(f"{path} is damaged: its checksum does not match")
    try:
        settings, ranges, provenance = (
            json.loads(metadata.get(key, "{}")) for key in ("settings", "ranges", "provenance")
        )
    except json.JSONDecodeError as error:
        raise WdciError(f"{path} is damaged: its metadata cannot be read") from error
    return WeightFile(
        metadata["architecture"],
        migrations.migrate_settings(version, metadata["architecture"], settings),
        migrations.migrate_tensors(tensors),
        {name: InputRange(*fields) for name, fields in ranges.items()},
        provenance,
    )


def load_tensors(network: torch.nn.Module, tensors: dict[str, Tensor]) -> None:
    """Parts that are newer than the tensors stay as they were built."""
    initial_tensors = network.state_dict()
    added_tensors = {
        name: initial_tensors[name]
        for name in initial_tensors
        if migrations.get_introducing_format(name) > 1
    }
    network.load_state_dict(added_tensors | tensors)


def load(model: str | Path) -> Network:
    stored = read(model)
    network = build_reproducibly(stored.architecture, stored.settings)
    try:
        load_tensors(network, stored.tensors)
    except RuntimeError as error:
        raise WdciError(f"{model} is damaged: its tensors and settings do not agree") from error
    network.ranges = stored.ranges
    return network.eval().requires_grad_(False)


def _compute_digest(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].float().numpy().tobytes())
    return digest.hexdigest()
