"""Upgrades what earlier releases stored, as it loads. No other module knows an earlier format.

Each format has added parts to `wdci-live` that change nothing until they are trained, and has
changed defaults. Format 3 also renamed parts and settings.
"""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from wdci_ros.errors import WdciError

FORMAT_VERSION = 3  # of weight files, recipes and checkpoints alike
_LIVE = "wdci-live"
_FORMAT_2_DEFAULTS = {
    "widths": (16, 32, 64),
    "disparity_bins": 32,
    "matcher_row_stride": 1,
    "matcher_context_blocks": 0,
    "peak_sharpness": 4.0,
    "output_gain": 0.99,
    "uses_rules": True,
    "trust_ramp": (0.2, 0.5),
    "grain": 0.04,
}
_FORMAT_1_DEFAULTS = _FORMAT_2_DEFAULTS | {
    "output_gain": 1.0,
    "keep_hue": 0.0,
    "meter_blocks": 0,
    "min_level": 0.015,
    "has_temporal_filter": False,
    "trust_ramp": (0.3, 0.6),
    "share_limit": 0.03,
    "blend_limit": None,
    "evidence_ramp": (-0.05, 0.1),  # stricter, since these weights have not seen block scores
}
_RENAMED_SETTINGS = {
    "level": "output_gain",
    "darkest": "min_level",
    "remembers": "has_temporal_filter",
}
_RENAMED_PARTS = {
    "meter.survey": "meter.context",
    "matcher.doublers": "matcher.upsamplers",
    "confidence": "peak_input",
    "step": "step_size",
    "trust": "match_head",
    "evidence": "cost_volume",
    "judge": "confidence_head",
    "calm": "noise_input",
}
_RENAMED_PART_PATTERN = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, _RENAMED_PARTS))})\b")
# What formats 2 and 3 added.
_ADDED_PARTS = (
    ("black.", "cost_volume.", "confidence_head.", "memory.", "noise_input."),
    (
        "memory.gate.peak_weight",
        "temporal_input",
        "history_input",
        "depth_head.",
        "matcher.hints.",
    ),
)
# Each of these losses is now a part of the one that it maps to.
_MERGED_LOSSES = {
    "evidence": "trust",
    "hidden": "matching",
    "thin": "matching",
    "agreement": "detail",
}
# What these keys turned on is now always on.
_REMOVED_RECIPE_KEYS = {
    "augmentation": ("grounded", "swatches", "unequal"),
    "rendered": ("stills",),
}
Value = TypeVar("Value")


def check_version(version: object, source: object) -> int:
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise WdciError(f"{source} has format {version}; upgrade wdci_ros")
    return int(str(version))


def get_introducing_format(tensor_name: str) -> int:
    """The first format in which `wdci-live` had this tensor."""
    parts_by_version = enumerate(_ADDED_PARTS, start=2)
    return max(
        (version for version, parts in parts_by_version if tensor_name.startswith(parts)), default=1
    )


def migrate_settings(version: int, architecture: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    if architecture != _LIVE:
        return dict(stored)
    defaults = {1: _FORMAT_1_DEFAULTS, 2: _FORMAT_2_DEFAULTS}.get(version, {})
    return defaults | {_RENAMED_SETTINGS.get(key, key): value for key, value in stored.items()}


def migrate_tensors(tensors: Mapping[str, Value]) -> dict[str, Value]:
    return {_rename_parts(name): value for name, value in tensors.items()}


def migrate_recipe(values: Mapping[str, Any], source: object) -> dict[str, Any]:
    """A recipe that names no format gets today's defaults, but may use the earlier names."""
    version = check_version(values.get("format_version", FORMAT_VERSION), source)
    recipe = {**values, "format_version": FORMAT_VERSION}
    for section, keys in _REMOVED_RECIPE_KEYS.items():
        if isinstance(stored := recipe.get(section), dict):
            recipe[section] = {key: value for key, value in stored.items() if key not in keys}
    recipe.pop("lead_in", None)  # every frame but the last now only fills the state
    if recipe.get("architecture") != _LIVE:
        return recipe
    for key in ("train_only", "freeze", "renew"):
        if isinstance(recipe.get(key), str):
            recipe[key] = _rename_parts(recipe[key])
    if isinstance(settings := recipe.get("settings", {}), dict):
        settings_version = FORMAT_VERSION if recipe.get("start_from") else version
        recipe["settings"] = migrate_settings(settings_version, _LIVE, settings)
    if isinstance(losses := recipe.get("losses"), dict):
        merged = {new: losses[old] for old, new in _MERGED_LOSSES.items() if old in losses}
        unmerged = {name: weight for name, weight in losses.items() if name not in _MERGED_LOSSES}
        recipe["losses"] = merged | unmerged
    return recipe


def migrate_checkpoint(
    parts: Mapping[str, dict[str, Any]], source: object
) -> dict[str, dict[str, Any]]:
    weights, progress = parts["weights"], parts["progress"]
    version = check_version(progress.get("format_version"), source)
    if version < FORMAT_VERSION:
        identity = migrate_recipe(progress["identity"], source)
        settings = identity.get("settings", {})
        if "settings" in progress:
            settings = migrate_settings(version, identity["architecture"], progress["settings"])
        progress = progress | {"identity": identity, "settings": settings}
        weights = {name: migrate_tensors(weights[name]) for name in ("network", "average")}
    return {**parts, "weights": weights, "progress": progress}


def migrate_export_options(text: str) -> str:
    """Appends the options that are newer than an export, at their defaults."""
    for option in ("strength=-1.0", "memory=True", "output_mode='matching'"):
        if option.partition("=")[0] not in text:
            text = text.replace(")", f", {option})")
    return text


def _rename_parts(names: str) -> str:
    return _RENAMED_PART_PATTERN.sub(lambda match: _RENAMED_PARTS[match.group()], names)
