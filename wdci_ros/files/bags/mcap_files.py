"""MCAP files, of ROS 2's messages or ROS 1's."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mcap import records as mcap
from mcap.data_stream import ReadDataStream
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk

from wdci_ros.errors import WdciError
from wdci_ros.files.bags.records import (
    BagSplit,
    Channel,
    Record,
    SkippedMessage,
    Topic,
    parse_qos_profiles,
)
from wdci_ros.files.bags.translation import create_translating_channel
from wdci_ros.files.bags.unpacking import unpack

_RECORD_HEADER = 9  # bytes of opcode and length
_IDL_HEADING = "=" * 80 + "\nIDL: "


def open_complete(path: Path, stack: ExitStack) -> BagSplit:
    file = stack.enter_context(path.open("rb"))
    try:
        summary = SeekingReader(file).get_summary()
    except Exception as error:  # the exception type depends on where the file is truncated
        raise WdciError(f"{path} has no readable end") from error
    if not (summary and summary.statistics and summary.chunk_indexes and summary.channels):
        return recover_truncated(path, stack)  # the file is complete, but has no index
    channels = {
        key: _create_channel(element, summary.schemas) for key, element in summary.channels.items()
    }
    indexes = sorted(summary.chunk_indexes, key=lambda index: index.message_start_time)

    def iterate_messages() -> Iterator[Record | SkippedMessage]:
        """In the order of time, although chunks may overlap."""
        waiting: list[tuple[int, int, int, Any]] = []
        for number, index in enumerate([*indexes, None]):
            while waiting and (index is None or waiting[0][0] <= index.message_start_time):
                message = heapq.heappop(waiting)[-1]
                yield channels[message.channel_id].read(message.log_time, message.data)
            if index is not None:
                file.seek(index.chunk_start_offset + _RECORD_HEADER)
                for location, mcap_record in enumerate(
                    _iterate_records(mcap.Chunk.read(ReadDataStream(file)))
                ):
                    if isinstance(mcap_record, mcap.Message):
                        heapq.heappush(
                            waiting, (mcap_record.log_time, number, location, mcap_record)
                        )

    return BagSplit(channels.values(), summary.statistics.message_count, iterate_messages)


def recover_truncated(path: Path, _: ExitStack) -> BagSplit:
    """Reads sequentially, up to the first corrupt record."""
    channels: dict[int, Channel] = {}
    count = sum(1 for _ in _scan(path, channels))
    return BagSplit(channels.values(), count, partial(_scan, path, channels))


def _scan(path: Path, channels: dict[int, Channel]) -> Iterator[Record | SkippedMessage]:
    schemas: dict[int, mcap.Schema] = {}
    with path.open("rb") as file, suppress(Exception):
        for outer in StreamReader(file, emit_chunks=True).records:
            for mcap_record in (
                _iterate_records(outer) if isinstance(outer, mcap.Chunk) else [outer]
            ):
                if isinstance(mcap_record, mcap.Schema):
                    schemas[mcap_record.id] = mcap_record
                elif isinstance(mcap_record, mcap.Channel) and mcap_record.id not in channels:
                    channels[mcap_record.id] = _create_channel(mcap_record, schemas)
                elif isinstance(mcap_record, mcap.Message):
                    yield channels[mcap_record.channel_id].read(
                        mcap_record.log_time, mcap_record.data
                    )


def _iterate_records(chunk: mcap.Chunk) -> list[Any]:
    plain = replace(chunk, compression="", data=unpack(chunk.compression, chunk.data))
    return breakup_chunk(plain, validate_crc=True)


def _create_channel(channel: mcap.Channel, schemas: dict[int, mcap.Schema]) -> Channel:
    if (schema := schemas.get(channel.schema_id)) is None:
        return Channel.lost(channel.topic, "its messages have no type")
    text, metadata = schema.data.decode(errors="replace"), channel.metadata
    if channel.message_encoding == "ros1":
        return create_translating_channel(
            channel.topic, schema.name, text, metadata.get("latching") in ("1", "true")
        )
    is_usable = schema.encoding == "ros2msg" or text.startswith(_IDL_HEADING)
    qos, digest = (
        parse_qos_profiles(metadata.get("offered_qos_profiles")),
        metadata.get("topic_type_hash", ""),
    )
    topic = Topic(channel.topic, schema.name, text if is_usable else "", digest, qos)
    return Channel.create(topic, channel.message_encoding)
