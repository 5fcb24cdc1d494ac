"""Matching left frames with right frames by their stamps, in nanoseconds."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

Frame = TypeVar("Frame")

_FIRST_TOLERANCE = 4_000_000  # until the period is known; safe for cameras under 250 Hz
_MAX_TOLERANCE = 15_000_000
_SHARE_OF_PERIOD = 0.4  # under a half, so that the adjacent frame never matches
_MIN_GAP_COUNT = 4
_REORDERING = 500_000_000  # going back further than this is a loop or a restart
_RECENT = 32
STUCK_STAMPS = "the stamps are zero or do not advance, so frames are paired by when they arrived"


@dataclass(eq=False)
class _PendingFrame(Generic[Frame]):
    stamp: int
    arrival: int
    number: int
    frame: Frame


class StereoSynchronizer(Generic[Frame]):
    """`tolerance` is None for automatic, or 0 for exact stamps.

    `on_unpaired` is called with the side and the frame, for each frame that is dropped.
    """

    def __init__(
        self,
        queue_size: int = 10,
        tolerance: int | None = None,
        on_unpaired: Callable[[int, Frame], object] = lambda *_: None,
    ) -> None:
        self._queue_size, self._tolerance, self._on_unpaired = queue_size, tolerance, on_unpaired
        self._waiting: tuple[list[_PendingFrame[Frame]], ...] = ([], [])
        self._recent: tuple[deque[int], ...] = (deque(maxlen=_RECENT), deque(maxlen=_RECENT))
        self._gaps: deque[int] = deque(maxlen=_RECENT)
        self._last_arrivals: dict[int, int] = {}
        self._arrival_gaps: deque[int] = deque(maxlen=_RECENT)
        self._repeats: deque[bool] = deque(maxlen=_RECENT // 2)
        self._arrivals = self._paired = 0

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting))

    @property
    def unpaired(self) -> int:
        """The number of frames that were dropped without a partner."""
        return self._arrivals - 2 * self._paired - self.waiting

    @property
    def by_arrival(self) -> bool:
        """Whether the stamps have stopped advancing. One duplicate message does not count."""
        return sum(self._repeats) > 2

    @property
    def tolerance(self) -> int:
        widest = self._tolerance
        if widest is None:
            widest = _MAX_TOLERANCE if len(self._gaps) >= _MIN_GAP_COUNT else _FIRST_TOLERANCE
        return min(widest, _compute_tolerance(self._gaps)) if self._gaps else widest

    @property
    def skew(self) -> int | None:
        """Right minus left, for the closest recent stamps, whether or not they paired."""
        lefts, rights = (list(stamps)[-4:] for stamps in self._recent)
        return min((right - left for left in lefts for right in rights), key=abs, default=None)

    def add(
        self, side: int, stamp: int, frame: Frame, arrival: int = 0
    ) -> list[tuple[int, Frame, Frame]]:
        """The pairs that this frame completes, oldest first, each with its left stamp."""
        self._record_arrival(side, stamp, arrival)
        side_queue = self._waiting[side]
        side_queue.append(_PendingFrame(stamp, arrival, self._arrivals, frame))
        pairs = self._match(is_final=False)
        # Frames leave in the order of arrival, not of stamps, which a looping bag turns around.
        self._drop(side, side_queue[: -self._queue_size])
        for queue_side, queue in enumerate(self._waiting):
            oldest = self._arrivals - 3 * self._queue_size
            self._drop(queue_side, [waiting for waiting in queue if waiting.number < oldest])
        return pairs

    def finish(self) -> list[tuple[int, Frame, Frame]]:
        """Returns the last pairs of a recording, and drops the remaining frames."""
        pairs = self._match(is_final=True)
        for side, queue in enumerate(self._waiting):
            self._drop(side, list(queue))
        return pairs

    def _drop(self, side: int, frames: Iterable[_PendingFrame[Frame]]) -> None:
        for waiting in frames:
            self._waiting[side].remove(waiting)
            self._on_unpaired(side, waiting.frame)

    def _record_arrival(self, side: int, stamp: int, arrival: int) -> None:
        self._arrivals += 1
        recent = self._recent[side]
        if recent and stamp < recent[-1] - _REORDERING:
            recent.clear()
            self._drop(side, list(self._waiting[side]))
        self._repeats.append(bool(recent) and stamp == recent[-1])
        if not self._repeats[-1]:  # a frame from before the bag looped
            self._drop(side, [pending for pending in self._waiting[side] if pending.stamp == stamp])
        if gap := min((abs(stamp - other) for other in recent if other != stamp), default=0):
            self._gaps.append(gap)
        recent.append(stamp)
        if side in self._last_arrivals:
            self._arrival_gaps.append(abs(arrival - self._last_arrivals[side]))
        self._last_arrivals[side] = arrival

    def _match(self, is_final: bool) -> list[tuple[int, Frame, Frame]]:
        lefts, rights = self._waiting
        by_arrival, tolerance, pairs = self.by_arrival, self.tolerance, []
        # Equal stamps confirm a pair only once the stamps have advanced.
        is_confirmed = not by_arrival and (
            bool(self._gaps) or (is_final and not any(self._repeats))
        )
        max_gap = _compute_tolerance(self._arrival_gaps) if self._arrival_gaps else _MAX_TOLERANCE

        def distance(left: _PendingFrame[Frame], right: _PendingFrame[Frame]) -> tuple[int, int]:
            return abs(right.stamp - left.stamp) * (not by_arrival), abs(
                right.arrival - left.arrival
            )

        for left in sorted(lefts, key=lambda item: item.stamp * (not by_arrival)):
            candidates = [
                right
                for right in rights
                if distance(left, right)[0] <= tolerance
                and (is_confirmed or distance(left, right)[1] <= max_gap)
            ]
            if candidates:
                right = min(candidates, key=lambda item: distance(left, item))
                lefts.remove(left)
                rights.remove(right)
                pairs.append((left.stamp, left.frame, right.frame))
        self._paired += len(pairs)
        return pairs


def _compute_tolerance(gaps: deque[int]) -> int:
    """Estimates the period by the lower quartile, which is robust to jitter and lost frames."""
    return int(_SHARE_OF_PERIOD * sorted(gaps)[len(gaps) // 4])


class OutOfOrderFilter:
    """Detects out-of-order pairs. Trackers need increasing stamps, except when a bag loops."""

    def __init__(self) -> None:
        self._accepted_stamps: deque[int] = deque(maxlen=4 * _RECENT)

    def is_late(self, stamp: int) -> bool:
        if (
            self._accepted_stamps
            and 0 < self._accepted_stamps[-1] - stamp <= _REORDERING
            and stamp not in self._accepted_stamps
        ):
            return True
        self._accepted_stamps.append(stamp)
        return False
