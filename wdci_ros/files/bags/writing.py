"""Writing a rosbag2 that Humble and Jazzy can play."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final
from urllib.parse import unquote

from rosbags.rosbag2 import StoragePlugin, Writer

from wdci_ros.errors import WdciError
from wdci_ros.files.bags import metadata
from wdci_ros.files.bags.records import Record, Topic, get_standard_types
from wdci_ros.files.outputs import atomic_write, check_no_overlap, validate_output_path

_VERSION: Final = 8  # Humble does not play 9
_UNKNOWN_DIGEST = "RIHS01_" + "0" * 64  # rosbags requires one; players do not read it


class BagWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[tuple[str, str], Any] = {}

    def add(self, topic: Topic) -> Any:
        key = topic.name, topic.type
        if key not in self._connections:
            writer_options: dict[str, Any] = {
                "msgdef": topic.definition,
                "rihs01": topic.digest or _UNKNOWN_DIGEST,
            }
            if not topic.definition and topic.type in get_standard_types().types:
                writer_options = {"typestore": get_standard_types()}
            self._connections[key] = self._writer.add_connection(
                *key, offered_qos_profiles=topic.qos, **writer_options
            )
        return self._connections[key]

    def write(self, record: Record) -> None:
        self._writer.write(self.add(record.topic), record.time, record.data)


@contextmanager
def create_bag(
    path: Path, storage: str = "sqlite3", overwrite: bool = False, inputs: Collection[Path] = ()
) -> Iterator[BagWriter]:
    """The bag appears when it is complete, and only then replaces an earlier one."""
    check_no_overlap([path], inputs)
    existing_files: list[Path] = []
    if path.exists():
        if (listed_files := metadata.list_bag_files(path)) is None:
            raise WdciError(f"{path} is not a bag, so it will not be overwritten")
        existing_files = [path / metadata.NAME, *listed_files]
        validate_output_path(existing_files, inputs, overwrite)
    if storage == "sqlite3" and (set("?#") & set(str(path)) or unquote(str(path)) != str(path)):
        raise WdciError(f"sqlite3 would misread the ?, # or % in {path}; choose another name")
    try:
        with (
            atomic_write(path, existing_files) as partial,
            Writer(
                partial, version=_VERSION, storage_plugin=StoragePlugin[storage.upper()]
            ) as writer,
        ):
            if storage == "sqlite3":  # images fill large pages with far fewer system calls
                writer.storage.conn.executescript("PRAGMA page_size=65536; VACUUM")  # type: ignore[union-attr]
            yield BagWriter(writer)
    except sqlite3.Error as error:
        raise WdciError(f"cannot write {path}: {error}") from error
