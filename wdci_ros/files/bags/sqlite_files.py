"""rosbag2's sqlite3 files."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from wdci_ros.errors import WdciError
from wdci_ros.files.bags.records import (
    BagSplit,
    Channel,
    Record,
    SkippedMessage,
    Topic,
    parse_qos_profiles,
)

_MESSAGES = "SELECT topic_id, timestamp, data FROM messages"


def open_complete(path: Path, stack: ExitStack) -> BagSplit:
    if _find_journals(path):
        raise WdciError(f"{path} was never closed")
    database = _connect(path, stack)
    channels = _read_channels(database)

    def iterate_messages() -> Iterator[Record | SkippedMessage]:
        for (row,) in database.execute("SELECT id FROM messages ORDER BY timestamp, id"):
            yield _read_messages(
                channels, *database.execute(f"{_MESSAGES} WHERE id = ?", [row]).fetchone()
            )

    (count,) = database.execute("SELECT count(*) FROM messages").fetchone()
    return BagSplit(channels.values(), count, iterate_messages)


def recover_truncated(path: Path, stack: ExitStack) -> BagSplit:
    """Reads sequentially, up to the first corrupt page."""
    database, channels = _connect(_copy_with_journal(path, stack), stack), {}
    with suppress(sqlite3.Error):
        database.execute("PRAGMA writable_schema=ON")  # opens a file that is shorter than it claims
        channels = _read_channels(database)

    def iterate_messages() -> Iterator[Record | SkippedMessage]:
        with suppress(sqlite3.Error):
            yield from (
                _read_messages(channels, *row)
                for row in database.execute(f"{_MESSAGES} ORDER BY id")
            )

    return BagSplit(channels.values(), sum(1 for _ in iterate_messages()), iterate_messages)


def _connect(path: Path, stack: ExitStack) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?immutable=1"
    database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
    database.row_factory = sqlite3.Row
    database.text_factory = lambda data: data.decode(errors="replace")
    return database


def _read_channels(database: sqlite3.Connection) -> dict[int, Channel]:
    definitions = {}
    with suppress(sqlite3.OperationalError):  # Humble has no such table
        query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
        definitions = dict(database.execute(f"{query} WHERE encoding IN ('ros2msg', 'ros2idl')"))
    channels = {}
    for row in map(dict, database.execute("SELECT * FROM topics")):
        qos, digest = (
            parse_qos_profiles(row.get("offered_qos_profiles")),
            row.get("type_description_hash", ""),
        )
        topic = Topic(row["name"], row["type"], definitions.get(row["type"], ""), digest, qos)
        channels[row["id"]] = Channel.create(topic, row["serialization_format"])
    return channels


def _read_messages(
    channels: dict[int, Channel], topic: int, time: int, data: bytes
) -> Record | SkippedMessage:
    if topic not in channels:
        return SkippedMessage(f"topic {topic}", "the bag does not describe it")
    return channels[topic].read(time, data)


def _find_journals(path: Path) -> list[Path]:
    """What sqlite leaves beside a database that was never closed."""
    journal_paths = (path.with_name(path.name + suffix) for suffix in ("-wal", "-journal"))
    return [journal for journal in journal_paths if journal.exists() and journal.stat().st_size]


def _copy_with_journal(path: Path, stack: ExitStack) -> Path:
    """Replaying a journal changes the database, so that is done on a copy."""
    if not _find_journals(path):
        return path
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    for file in (path, *_find_journals(path)):
        shutil.copyfile(file, directory / file.name)
    with closing(sqlite3.connect(directory / path.name)) as database, suppress(sqlite3.Error):
        database.execute("PRAGMA journal_mode=DELETE")
    return directory / path.name
