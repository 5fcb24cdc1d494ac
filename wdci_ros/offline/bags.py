"""Copying a recording, with the enhanced pairs added or put in the originals' place."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from wdci_ros.camera.depth_output import DepthOutput
from wdci_ros.camera.topics import (
    COMPRESSED,
    DEPTH_TOPICS,
    DISPARITY_TOPIC,
    DISPARITY_TYPE,
    IMAGE_TYPES,
    INFO_TYPE,
    SIDES,
    TF_TOPIC,
    TF_TYPE,
    get_info_topic,
    get_output_topic,
    get_stamp,
    has_frames,
    strip_transport,
)
from wdci_ros.errors import WdciError
from wdci_ros.files.bags.records import (
    LATCHED,
    Record,
    Topic,
    get_image_type,
    serialize_disparity,
    serialize_image,
    serialize_info,
    serialize_transform,
)
from wdci_ros.files.bags.writing import BagWriter
from wdci_ros.frames import Enhance
from wdci_ros.offline.stereo import StereoPair, StereoReader
from wdci_ros.pipeline import Output, Pipeline

_PREFETCH_COUNT = 2  # the network works on these while the bag is read and written


@dataclass
class BagStatistics:
    pairs: int = 0
    unpaired: int = 0
    malformed_count: int = 0
    depths: int = 0
    first_fault: str = ""


class _Job(NamedTuple):
    reader: StereoReader
    pair: StereoPair
    output: Future[Output]


class BagEnhancer:
    """To replace, it enhances all of the camera's images, also unpaired and compressed ones."""

    def __init__(
        self,
        reader: StereoReader,
        pipeline: Pipeline,
        new_stream: Callable[[], Enhance],
        replace: bool,
        has_depth: bool = False,
    ) -> None:
        self._reader, self._pipeline, self._new_stream = reader, pipeline, new_stream
        self._replace, self.statistics = replace, BagStatistics()
        depth_topics = [f"/{name}" for name in (*DEPTH_TOPICS, DISPARITY_TOPIC)]
        self._depth_topics = (
            {*depth_topics, get_info_topic(depth_topics[0])} if has_depth else set()
        )
        self._written_transform: object = None  # the one that has been written
        sibling = reader.create_sibling_reader() if replace and pipeline.preserve_encoding else None
        self._streams = {
            stereo_reader: new_stream() for stereo_reader in (reader, sibling) if stereo_reader
        }
        self._topics = {(topic.name, topic.type): topic for topic in reader.recording.topics}
        self._names = [f"/{get_output_topic(side)}" for side in SIDES]
        if replace and reader.side_by_side and not pipeline.preserve_encoding:
            raise WdciError("--replace keeps a side-by-side image's encoding and transport")
        if replace:
            self._names = list(map(strip_transport, reader.images))
        elif conflicts := {name.removesuffix(COMPRESSED) for name, _ in self._topics} & {
            *self._names
        }:
            raise WdciError(
                f"the bag already has {min(conflicts)}; use the original recording, or --replace"
            )
        settings = pipeline.settings
        is_reshaped = settings.rectify or settings.scale != 1 or settings.left_calibration
        if replace and reader.side_by_side and is_reshaped:
            raise WdciError("--replace cannot rectify or scale a side-by-side image")
        self._writes_infos = bool(is_reshaped or not replace)

    @property
    def diagnostics(self) -> list[str]:
        """Warnings about camera topics that were copied unenhanced."""
        if not self._replace:
            return []
        others = [
            topic.name
            for topic in filter(self._is_copied, self._topics.values())
            if any(topic.name == name or topic.name.startswith(f"{name}/") for name in self._names)
        ]
        diagnostics = [f"{name} was copied as it was, so it is still dark" for name in others]
        if not self._writes_infos and any(
            not diagnostic.is_fault for diagnostic in self._pipeline.warnings
        ):
            diagnostics.append("--replace copies camera_info as it was, without that correction")
        return diagnostics

    def copy(self, writer: BagWriter, progress: Callable[[], object]) -> BagStatistics:
        for topic in filter(self._is_copied, self._topics.values()):
            writer.add(topic)  # also those without messages
        pending: deque[_Job] = deque()
        with ThreadPoolExecutor(1) as worker:
            for reader, pair in self._iterate_pairs(writer, progress):
                stream = self._streams[reader] if reader.is_complete(pair) else self._new_stream()
                pending.append(
                    _Job(reader, pair, worker.submit(self._pipeline, pair.stereo_messages, stream))
                )
                if len(pending) > _PREFETCH_COUNT:
                    self._finish(pending.popleft(), writer)
            while pending:
                self._finish(pending.popleft(), writer)
        if not self.statistics.pairs:
            raise (
                WdciError(self.statistics.first_fault)
                if self.statistics.malformed_count
                else self._reader.create_no_pairs_error()
            )
        self.statistics.unpaired = self._reader.unpaired
        return self.statistics

    def _iterate_pairs(
        self, writer: BagWriter, progress: Callable[[], object]
    ) -> Iterator[tuple[StereoReader, StereoPair]]:
        """Copies the other records on the way."""
        for record in self._reader.recording:
            if self._is_copied(record.topic):
                writer.write(record)
            for reader in self._streams:
                yield from (
                    (reader, pair) for pair in reader.take(record) if self._should_enhance(pair)
                )
                if self._replace and reader.unreadable:
                    writer.write(reader.unreadable.pop())
            progress()
        for reader in self._streams:
            yield from ((reader, pair) for pair in reader.finish() if self._should_enhance(pair))

    def _should_enhance(self, pair: StereoPair) -> bool:
        return self._replace or self._reader.is_complete(pair)

    def _is_copied(self, topic: Topic) -> bool:
        if topic.name in self._depth_topics:  # the new depth replaces it
            return False
        if not self._replace:
            return True
        names = [name for reader in self._streams for name in reader.images]
        is_image = has_frames(topic.type) and topic.name in names
        return not is_image and not (self._writes_infos and topic.name in self._reader.infos)

    def _finish(self, job: _Job, writer: BagWriter) -> None:
        try:
            output = job.output.result()
            records = list(self._create_records(job, output))
        except WdciError as error:
            self.statistics.malformed_count += 1
            pair_label = f"pair at {job.pair.stereo_messages.stamp / 1e9:.3f} s"
            self.statistics.first_fault = self.statistics.first_fault or f"{pair_label}: {error}"
            records = [
                job.pair.records[side]
                for side in job.pair.sides[: len(self._names)]
                if self._replace
            ]
        else:
            if job.reader is self._reader and job.reader.is_complete(job.pair):
                records += (
                    self._create_depth_records(job.pair, output.depth) if output.depth else ()
                )
                self.statistics.pairs += 1
                self.statistics.depths += bool(output.depth)
        for record in records:
            writer.write(record)

    def _create_records(self, job: _Job, output: Output) -> Iterator[Record]:
        for side in job.pair.sides[: len(self._names)]:
            original, message = job.pair.records[side], job.pair.stereo_messages.images[-side]
            name, image, camera = self._names[side], output.images[side], output.calibrations[side]
            stamp = get_stamp(message) if self._replace else job.pair.stereo_messages.stamp
            if camera is not None and self._writes_infos and job.reader is self._reader:
                topic = self._topics.get(key := (get_info_topic(name), INFO_TYPE), Topic(*key))
                data = serialize_info(camera, stamp, job.pair.info_frames[side])
                yield Record(topic, original.time, data)
            topic, kind = original.topic, get_image_type(image)
            if not self._replace or kind != topic.type:
                name += COMPRESSED * (kind == IMAGE_TYPES[1])
                topic = Topic(name, kind, qos=topic.qos if self._replace else ())
            data = serialize_image(image, stamp, job.pair.get_frame_id(side))
            yield Record(topic, original.time, data)

    def _create_depth_records(self, pair: StereoPair, depth: DepthOutput) -> Iterator[Record]:
        time, stamp, parent = (
            pair.records[0].time,
            pair.stereo_messages.stamp,
            pair.get_frame_id(0) or pair.info_frames[0],
        )
        frame = depth.get_frame_id(parent)
        if (rotation := depth.get_transform(parent)) and rotation != self._written_transform:
            self._written_transform, key = rotation, (TF_TOPIC, TF_TYPE)
            topic = self._topics.get(key, Topic(*key, qos=LATCHED))
            yield Record(topic, time, serialize_transform(rotation, stamp))
        info = serialize_info(depth.camera, stamp, frame)
        yield Record(Topic(get_info_topic(f"/{DEPTH_TOPICS[0]}"), INFO_TYPE), time, info)
        for name, image in zip(
            DEPTH_TOPICS, (depth.encode_depth(), depth.encode_confidence()), strict=True
        ):
            topic = Topic(f"/{name}", get_image_type(image))
            yield Record(topic, time, serialize_image(image, stamp, frame))
        disparity = serialize_disparity(depth, stamp, frame)
        yield Record(Topic(f"/{DISPARITY_TOPIC}", DISPARITY_TYPE), time, disparity)
