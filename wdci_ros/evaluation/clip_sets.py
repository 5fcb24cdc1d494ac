"""Directories of rendered clips, scored by scene kind."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from wdci_ros.evaluation.verdict import Summary

ALL = "all"


def find_clips(directory: Path) -> dict[Path, str]:
    """Maps each clip's directory to its scene kind. `directory` may itself be a clip."""
    files = sorted([*directory.glob("clip.json"), *directory.glob("*/clip.json")])
    return {file.parent: str(json.loads(file.read_bytes())["kind"]) for file in files}


def average_by_kind(summaries: Iterable[tuple[str, Summary]]) -> dict[str, Summary]:
    """Means over the clips of each kind, and last over all of them."""
    groups: dict[str, list[Summary]] = defaultdict(list)
    for kind, summary in summaries:
        groups[kind].append(summary)
    groups[ALL] = [summary for group in groups.values() for summary in group]
    return {kind: _average_summaries(group) for kind, group in groups.items()}


def _average_summaries(summaries: list[Summary]) -> Summary:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for summary in summaries:
        for method, scores in summary.items():
            for key, value in scores.items():
                values[method][key].append(value)
    return {
        method: {key: fmean(clip_values) for key, clip_values in keys.items()}
        for method, keys in values.items()
    }
