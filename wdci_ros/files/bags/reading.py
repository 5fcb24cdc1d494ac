"""Opens any recording, including a truncated one."""

import shutil
import sqlite3
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mcap.exceptions import McapError
from rosbags import rosbag1
from zstandard import ZstdDecompressor, ZstdError

from wdci_ros.errors import WdciError, format_error
from wdci_ros.files.bags import mcap_files, metadata, ros1, sqlite_files
from wdci_ros.files.bags.records import BagSplit, Record, SkippedMessage, Topic
from wdci_ros.files.image_directories import get_natural_sort_key

_ROS1_ENDINGS = (".bag", ".bag.active")
_CORRUPTION_ERRORS = (
    rosbag1.ReaderError,
    McapError,
    sqlite3.Error,
    struct.error,
    ValueError,
    EOFError,
    KeyError,
)


@dataclass
class Recording:
    path: Path
    parts: list[BagSplit] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)  # for the user to read

    @property
    def topics(self) -> list[Topic]:
        """Each once, though several publishers or files may have it."""
        topics = (channel.topic for part in self.parts for channel in part.channels)
        result = {(topic.name, topic.type): topic for topic in topics if topic}
        return list(result.values())

    @property
    def count(self) -> int:
        return sum(part.length for part in self.parts)

    def __iter__(self) -> Iterator[Record]:
        losses: Counter[SkippedMessage] = Counter()
        for part in self.parts:
            read_count, cause = 0, "the rest are missing"
            try:
                for record in part.records():
                    if isinstance(record, SkippedMessage):
                        losses[record] += 1
                    else:
                        yield record
                    read_count += 1
            except _CORRUPTION_ERRORS as error:
                cause = format_error(error)
            if read_count < part.length:
                self.report_losses(
                    f"{self.path} gave {read_count} of {part.length} messages: {cause}"
                )
        for (topic, reason), count in losses.items():
            self.report_losses(f"left out {count} messages of {topic}: {reason}")

    def report_losses(self, damage: str) -> None:
        if damage not in self.damage:
            self.damage.append(damage)


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return any(file.name.endswith(metadata.ENDINGS) for file in path.iterdir())
    return path.name.endswith(_ROS1_ENDINGS + metadata.ENDINGS)


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    path = path.parent if path.name == metadata.NAME else path
    if not path.exists():
        raise WdciError(f"{path} does not exist")
    if not is_bag(path):
        raise WdciError(f"{path} is not a rosbag2 directory, nor a .mcap, .db3 or .bag file")
    with ExitStack() as stack:
        recording = Recording(path)
        for file in _find_storage_files(recording) if path.is_dir() else [path]:
            _add_file(recording, file, stack)
        _drop_duplicate_parts(recording)
        if not recording.count:
            raise WdciError("; ".join([f"{path} has no readable messages", *recording.damage]))
        yield recording


def _find_storage_files(recording: Recording) -> list[Path]:
    directory = recording.path
    if listed_files := metadata.list_bag_files(directory):
        missing = [file for file in listed_files if not file.exists()]
        if not missing:
            return listed_files
        recording.report_losses(f"{missing[0]} is missing")
    else:
        recording.report_losses(
            f"{directory} was not closed properly, so its files were read one by one"
        )
    files = (file for file in directory.iterdir() if file.name.endswith(metadata.ENDINGS))
    return sorted(files, key=lambda file: get_natural_sort_key(file.name))


def _add_file(recording: Recording, file: Path, stack: ExitStack) -> None:
    plain = _decompress_file(file, stack)
    storage = {".mcap": mcap_files, ".db3": sqlite_files}.get(plain.suffix, ros1)
    with suppress(*_CORRUPTION_ERRORS, OSError):
        recording.parts.append(storage.open_complete(plain, stack))
        return
    recording.parts.append(part := storage.recover_truncated(plain, stack))
    recording.report_losses(f"{file} is cut off or damaged; {part.length} messages could be read")


def _drop_duplicate_parts(recording: Recording) -> None:
    """A split that was copied or decompressed in place starts with the same message."""
    longest_splits: dict[object, BagSplit] = {}
    for part in recording.parts if len(recording.parts) > 1 else ():
        key: object = id(part)
        with suppress(*_CORRUPTION_ERRORS):
            records = (record for record in part.records() if isinstance(record, Record))
            key = tuple((r.topic.name, r.time, bytes(r.data)) for r in islice(records, 1)) or key
        if key not in longest_splits or part.length > longest_splits[key].length:
            longest_splits[key] = part
    if count := len(longest_splits) and len(recording.parts) - len(longest_splits):
        recording.report_losses(
            f"{count} of the files in {recording.path} are copies, and were left out"
        )
        recording.parts = list(longest_splits.values())


def _decompress_file(path: Path, stack: ExitStack) -> Path:
    if path.suffix != ".zstd":
        return path
    plain = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.stem
    with path.open("rb") as source, plain.open("wb") as target, suppress(ZstdError):
        shutil.copyfileobj(ZstdDecompressor().stream_reader(source), target)
    return plain
