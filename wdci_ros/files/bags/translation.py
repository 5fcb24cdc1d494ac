"""ROS 1 messages, translated to ROS 2's serialisation."""

import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from rosbags.convert.converter import (
    LATCH,
    STATIC_MSGTYPE_RENAMES,
    is_same_wireformat,
    migrate_bytes,
)
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype

from wdci_ros.camera.topics import IMAGE_TYPES
from wdci_ros.files.bags.records import Channel, Record, SkippedMessage, Topic, get_standard_types

# What rosbags raises for an invalid definition or message.
_FAULTS = (TypesysError, SerdeError, LookupError, ValueError, AssertionError, struct.error)


def create_translating_channel(name: str, kind: str, definition: str, is_latched: bool) -> Channel:
    name = "/" + name.lstrip("/")
    try:
        template, translate = _build_translation(normalize_msgtype(kind), definition)
    except (*_FAULTS, RecursionError, SyntaxError):
        return Channel.lost(name, f"the bag has no usable definition of {kind} to translate it by")
    topic = template._replace(name=name, qos=tuple(LATCH) if is_latched else ())

    def read(time: int, data: bytes) -> Record | SkippedMessage:
        try:
            return Record(topic, time, translate(data))
        except _FAULTS:
            return SkippedMessage(name, f"they do not fit the definition of {kind}")

    return Channel(topic, read)


@cache
def _build_translation(old: str, definition: str) -> tuple[Topic, Callable[[bytes], memoryview]]:
    """Each definition has stores of its own, since topics can differ about a type."""
    new, known_types = STATIC_MSGTYPE_RENAMES.get(old, old), _get_noetic_types().fielddefs
    has_definition = bool(definition.strip()) or old not in known_types
    if not definition.strip() and has_definition and old not in get_standard_types().types:
        raise LookupError(old)
    types = get_types_from_msg(definition, old) if has_definition else {}
    source_store, target_store = get_typestore(Stores.EMPTY), get_typestore(Stores.EMPTY)
    source_store.register(_with_parts(old, known_types | types))
    target_store.register(_with_parts(new, source_store.fielddefs | get_standard_types().fielddefs))
    translate: Any = partial(target_store.ros1_to_cdr, typename=new)
    if not is_same_wireformat(source_store, target_store, old, new):
        translate = partial(
            migrate_bytes, source_store, target_store, old, new, {}, src_is2=False, dst_is2=True
        )
    elif new == IMAGE_TYPES[0]:
        translate = partial(_strip_trailer, target_store, new)
    text = (
        ""
        if new in get_standard_types().types
        else target_store.generate_msgdef(new, ros_version=2)[0]
    )
    return Topic("", new, text, target_store.hash_rihs01(new)), translate


def _strip_trailer(store: Any, kind: str, data: bytes) -> memoryview:
    """The RealSense viewer writes four bytes after each image that its definition does not have."""
    length, _ = store.get_msgdef(kind).getsize_ros1_to_cdr(data, 0, None, 0, store)
    return store.ros1_to_cdr(memoryview(data)[:length], kind)


def _with_parts(kind: str, types: dict[str, Any]) -> dict[str, Any]:
    """The type and all that it is made of. A missing one raises KeyError."""
    result = {kind: types[kind]}
    for _, (_, detail) in types[kind][1]:
        while not isinstance(detail, str) and not isinstance(detail[0], str):
            detail = detail[0][1]  # an array's element
        if isinstance(detail, str) and detail not in result:
            result |= _with_parts(detail, types)
    return result


@cache
def _get_noetic_types() -> Any:
    return get_typestore(Stores.ROS1_NOETIC)
