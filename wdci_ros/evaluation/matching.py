"""Associates references and poses with frames. An ambiguous association is an error."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from wdci_ros.errors import WdciError

_SHARE_OF_PERIOD = 0.25
_STAMP_TOLERANCE = 10**6  # nanoseconds


def match_by_stamp(
    source_stamps: Sequence[int], others: Sequence[int], tolerance: int | None = None
) -> list[int | None]:
    """For each of `source_stamps`, the index of the matching stamp in `others`."""
    order = sorted(range(len(others)), key=others.__getitem__)
    ordered = [others[index] for index in order]
    if tolerance is None:
        tolerance = int(
            _SHARE_OF_PERIOD * min(estimate_period(source_stamps), estimate_period(ordered))
        )
    result: list[int | None] = []
    for stamp in source_stamps:
        insertion_index = bisect_left(ordered, stamp)
        near = [
            index for index in (insertion_index - 1, insertion_index) if 0 <= index < len(ordered)
        ]
        best = min(near, key=lambda index: abs(ordered[index] - stamp))
        result.append(order[best] if abs(ordered[best] - stamp) <= tolerance else None)
    return result


def match_by_count(
    frame_stamps: Sequence[int], count: int, stamps: Sequence[int] | None, label: str
) -> list[int]:
    """The index of each of `frame_stamps` in a list of `count` entries with optional `stamps`."""
    if stamps and None not in (result := match_by_stamp(frame_stamps, stamps, _STAMP_TOLERANCE)):
        return [index for index in result if index is not None]
    if len(frame_stamps) == count:
        return list(range(count))
    # At an even rate, the gaps show which frames were lost, if the first and the last were not.
    period = estimate_period(frame_stamps)
    slots = [0]
    for previous, following in pairwise(frame_stamps):
        slots.append(slots[-1] + max(round((following - previous) / period), 1))
    if slots[-1] == count - 1:
        return slots
    raise WdciError(
        f"the bag has {len(frame_stamps)} frames, and there are {count} {label}, with no stamps in "
        "common to match them by; name them by their stamps, or add a times.txt"
    )


def estimate_period(stamps: Sequence[int]) -> float:
    steps = [
        following - previous for previous, following in pairwise(stamps) if following > previous
    ]
    return median(steps) if steps else 4.0 * _STAMP_TOLERANCE
