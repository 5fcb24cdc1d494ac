"""ROS 1 bags, translated to ROS 2's serialisation as they are read."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from rosbags.rosbag1.reader import (
    Header,
    Reader,
    ReaderError,
    RecordType,
    decompressors,
    read_uint32,
)

from wdci_ros.files.bags.records import BagSplit, Channel, Record, SkippedMessage
from wdci_ros.files.bags.translation import create_translating_channel
from wdci_ros.files.bags.unpacking import unpack

_MAGIC = b"#ROSBAG V2.0\n"
Channels = dict[int, Channel]


def open_complete(path: Path, stack: ExitStack) -> BagSplit:
    reader = stack.enter_context(Reader(path))
    bounded = {unbounded: partial(unpack, kind) for kind, unbounded in decompressors.items()}
    for location, chunk in reader.chunks.items():
        reader.chunks[location] = chunk._replace(decompressor=bounded[chunk.decompressor])
    channels = {connection.id: _create_channel(connection) for connection in reader.connections}
    return BagSplit(
        channels.values(),
        reader.message_count,
        lambda: (channels[source.id].read(time, data) for source, time, data in reader.messages()),
    )


def recover_truncated(path: Path, _: ExitStack) -> BagSplit:
    """Walks the chunks of a bag whose index, which comes last, was never written."""
    channels: Channels = {}
    count = sum(1 for _ in _scan(path, channels))
    return BagSplit(channels.values(), count, partial(_scan, path, channels))


def _create_channel(connection: Any) -> Channel:
    is_latched = bool(connection.ext.latching)
    return create_translating_channel(
        connection.topic, connection.msgtype, connection.msgdef.data, is_latched
    )


def _scan(path: Path, channels: Channels) -> Iterator[Record | SkippedMessage]:
    with (
        path.open("rb") as file,
        suppress(ReaderError, OSError, ValueError, RuntimeError, EOFError, KeyError),
    ):
        if file.read(len(_MAGIC)) == _MAGIC:
            yield from _iterate_records(file, Reader(path), channels)


def _iterate_records(
    file: BinaryIO, reader: Reader, channels: Channels
) -> Iterator[Record | SkippedMessage]:
    while file.read(1):
        start = file.seek(-1, io.SEEK_CUR)
        header = Header.read(file)
        kind = header.get_uint8("op")
        if kind == RecordType.CONNECTION:
            file.seek(start)
            reader.bio = file
            connection = reader.read_connection()
            if connection.id not in channels:
                channels[connection.id] = _create_channel(connection)
            continue
        size = read_uint32(file)
        if kind == RecordType.CHUNK and header.get_string("compression") == "none":
            continue  # its records follow as they are, so even a cut chunk gives what it has
        data = file.read(size)
        if len(data) < size:
            return
        if kind == RecordType.CHUNK:
            yield from _iterate_records(
                io.BytesIO(unpack(header.get_string("compression"), data)),
                reader,
                channels,
            )
        elif kind == RecordType.MSGDATA:
            yield channels[header.get_uint32("conn")].read(header.get_time("time"), data)
