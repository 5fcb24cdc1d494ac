"""When frames were taken, in nanoseconds: from a list of times, or from the files' names."""

import re
from collections.abc import Sequence
from datetime import datetime, timezone
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

from wdci_ros.errors import WdciError
from wdci_ros.files.image_directories import FilePair

FIRST_STAMP = 10**9  # a zero stamp means "none" to much of ROS
_LAST_STAMP = 2**31 * 10**9
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.\d+)?")  # in KITTI's raw drives
_STAMP_AS_NAME = re.compile(r"\d{19}|\d{16}|\d{10}\.\d+")  # EuRoC's, RobotCar's and TUM's


def read_rows(path: Path) -> tuple[list[str], list[list[str]]]:
    """Returns a table's optional header and its rows, split at spaces, commas or semicolons."""
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise WdciError(f"{path} is not UTF-8 text") from error
    heading: list[str] = []
    rows: list[list[str]] = []
    for line in lines:
        line = _DATE.sub(_parse_seconds, line)
        cells = [cell.strip("\"'") for cell in re.split(r"[\s,;]+", line) if cell]
        if cells and NUMBER.fullmatch(cells[0]):
            rows.append(cells)
        elif cells and not rows:
            heading = cells
        elif cells and not line.startswith("#"):
            raise WdciError(f"{path}: the line {line[:40]!r} does not start with a number")
    if not rows:
        raise WdciError(f"{path} has no lines of numbers")
    return heading, rows


def to_nanoseconds(tokens: Sequence[str], source: object) -> list[int]:
    """The unit follows from the size of the times and of the steps between them."""
    times = [Decimal(token) for token in tokens]
    for index, (previous, following) in enumerate(pairwise(times)):
        if following <= previous:
            raise WdciError(
                f"{source}: time {index + 2}, {following}, is not after the one before it"
            )
    step = median([following - previous for previous, following in pairwise(times)] or [Decimal(0)])
    epoch_seconds = [
        unit for unit in (10**9, 10**6, 10**3, 1) if 10**18 <= times[0] * unit < _LAST_STAMP
    ]
    if epoch_seconds and step * epoch_seconds[0] < 1000 * 10**9:
        unit = epoch_seconds[0]
    elif 10 <= step < 2000:
        raise WdciError(
            f"{source}: steps of {step:g} could be seconds or milliseconds; give nanoseconds"
        )
    else:
        unit = 10**9 if step < 10 else 10**3 if step < 2 * 10**6 else 1
    stamps = [round(time * unit) for time in times]
    if stamps[0] < 0 or stamps[-1] >= _LAST_STAMP:
        raise WdciError(
            f"{source}: the times run from {times[0]} to {times[-1]}, which ROS cannot stamp"
        )
    return stamps


def read_times(path: Path, count: int) -> list[int]:
    """A time on each line, which may be followed by the name of a file."""
    _, rows = read_rows(path)
    if invalid_row := next((row for row in rows if any(map(NUMBER.fullmatch, row[1:]))), None):
        raise WdciError(
            f"{path} must hold one time on each line, not {' '.join(invalid_row)[:40]!r}"
        )
    if len(rows) != count:
        raise WdciError(f"{path} has {len(rows)} times for {count} pairs")
    stamps = to_nanoseconds([row[0] for row in rows], path)
    return [stamp + FIRST_STAMP * (stamps[0] == 0) for stamp in stamps]


def parse_name_stamps(pairs: Sequence[FilePair]) -> list[int] | None:
    if not all(_STAMP_AS_NAME.fullmatch(pair.name) for pair in pairs):
        return None
    # The names are counters if they are too close together to be times.
    stamps = [
        round(
            Decimal(pair.name)
            * {19: 1, 16: 10**3}.get(len(pair.name) * pair.name.isdecimal(), 10**9)
        )
        for pair in pairs
    ]
    is_timed = all(following - previous >= 10**5 for previous, following in pairwise(stamps))
    return stamps if is_timed and stamps[-1] < _LAST_STAMP else None


def find_recorded_stamps(pairs: Sequence[FilePair]) -> list[int] | None:
    """From the file names, or from a times.txt beside the view directories."""
    sibling_file = pairs[0].left.parent.parent / "times.txt"
    is_listed = pairs[0].left.parent != pairs[0].right.parent and sibling_file.is_file()
    return parse_name_stamps(pairs) or (read_times(sibling_file, len(pairs)) if is_listed else None)


def create_even_stamps(count: int, rate: float) -> list[int]:
    return [FIRST_STAMP + round(index * 1e9 / rate) for index in range(count)]


def _parse_seconds(date: re.Match[str]) -> str:
    moment = datetime.fromisoformat(f"{date[1]} {date[2]}").replace(tzinfo=timezone.utc)
    return f"{int(moment.timestamp())}{date[3] or ''}"
