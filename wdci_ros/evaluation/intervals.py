"""How certain a difference between two methods is."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

FrameScores = Sequence[Mapping[str, float]]
MIN_FRAME_COUNT = 3
_MAX_BLOCK_COUNT = 10


def compute_interval(
    scores: FrameScores, reference_scores: FrameScores, key: str
) -> tuple[float, float] | None:
    """The 95% interval of the mean of `scores - reference_scores`, or None with too few frames.

    Neighbouring frames are correlated, so the samples are the means of consecutive blocks.
    """
    pairs = zip(scores, reference_scores, strict=True)
    differences = [
        first[key] - second[key] for first, second in pairs if key in first and key in second
    ]
    if len(differences) < MIN_FRAME_COUNT:
        return None
    blocks = np.array_split(differences, min(len(differences), _MAX_BLOCK_COUNT))
    means = [block.mean() for block in blocks]
    radius = stats.t.ppf(0.975, len(means) - 1) * np.std(means, ddof=1) / np.sqrt(len(means))
    return float(np.mean(differences) - radius), float(np.mean(differences) + radius)
