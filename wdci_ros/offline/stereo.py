"""Finding a recording's stereo camera, and pairing its frames as the node would."""

import copy
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from wdci_ros.camera.calibration import parse_camera_infos
from wdci_ros.camera.synchronizer import STUCK_STAMPS, StereoSynchronizer
from wdci_ros.camera.topics import (
    COMPRESSED,
    IMAGE_TYPES,
    INFO_TYPE,
    TRANSPORT_SUFFIXES,
    find_stereo_pairs,
    get_info_topic,
    get_stamp,
    has_frames,
    is_named_raw,
    strip_transport,
)
from wdci_ros.camera.video import VideoDecoder
from wdci_ros.errors import WdciError
from wdci_ros.files.bags.reading import Recording
from wdci_ros.files.bags.records import Record, Topic, deserialize
from wdci_ros.frames import StereoMessages

_QUEUE_SIZE = 60  # a recorder under load writes one side in bursts
_INFO_TIMEOUT = 10 * 10**9  # how far past the first frame to search for the first camera_info
_MAX_TIME_STEP = 10**9  # a longer one is a jump of simulated time
_SAMPLED_FRAMES_PER_TOPIC = 60
_UNREADABLE_TRANSPORTS = ("/compressedDepth", "/zstd", "/theora")

_Frame = tuple[Record, Any]  # and its message


class StereoPair(NamedTuple):
    stereo_messages: StereoMessages
    records: tuple[Record, ...]
    info_frames: tuple[str, ...]
    sides: tuple[int, ...] = (0, 1)  # a frame without a partner has one, and stands for both views

    def get_frame_id(self, side: int) -> str:
        """The image's, unless the image holds both views."""
        images = self.stereo_messages.images
        return self.info_frames[side] if len(images) == 1 else images[side].header.frame_id


def choose_topics(
    topics: Sequence[Topic],
    left: str | None,
    right: str | None,
    allows_single_camera: bool = False,
    active: Collection[str] = (),
) -> tuple[str, ...]:
    """Among one camera's transports, it prefers those that are known to be `active`."""
    names = sorted({topic.name for topic in topics if has_frames(topic.type)})
    listing = f"its image topics are {', '.join(names)}" if names else "it has no image topics"
    transports: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (name not in active, _rank_transport(name))):
        if not name.endswith(_UNREADABLE_TRANSPORTS):
            transports.setdefault(strip_transport(name), name)
    if left or right:
        if not (left and (right or allows_single_camera)):
            raise WdciError("give both --left and --right")
        known_topics = {name: name for name in names} | transports
        return tuple(
            _find_named_topic(name, known_topics, listing) for name in (left, right) if name
        )
    cameras = sorted(transports)
    pairs = [
        (transports[first], transports[second]) for first, second in find_stereo_pairs(cameras)
    ]
    if len(pairs) == 1:
        return pairs[0]
    if pairs:
        choices = "; ".join(f"--left {first} --right {second}" for first, second in pairs)
        raise WdciError(f"the bag has several stereo pairs, so choose one: {choices}")
    if len(cameras) == 1 and allows_single_camera:
        return (transports[cameras[0]],)
    if len(cameras) == 1:
        raise WdciError(
            f"the bag has one camera only, {transports[cameras[0]]}, and stereo needs two"
        )
    raise WdciError(f"no stereo pair found in the bag: {listing}. Name two with --left and --right")


def _rank_transport(name: str) -> int:
    return next((rank for rank, end in enumerate(TRANSPORT_SUFFIXES) if name.endswith(end)), -1)


def _find_named_topic(name: str, known_topics: Mapping[str, str], listing: str) -> str:
    if topic := known_topics.get(name) or known_topics.get(f"/{name}"):
        return topic
    raise WdciError(f"the bag has no images on {name}; {listing}")


def _find_active_topics(recording: Recording) -> set[str]:
    """`ros2 bag record -a` lists every transport's topic, whether or not it has messages."""
    names = {topic.name for topic in recording.topics if has_frames(topic.type)}
    active: set[str] = set()
    if len(set(map(strip_transport, names))) < len(names):
        frames = (record.topic.name for record in recording if record.topic.name in names)
        active.update(islice(frames, _SAMPLED_FRAMES_PER_TOPIC * len(names)))
    return active


class StereoReader:
    """Pairs one stereo camera's frames, as it is shown each record of the recording."""

    def __init__(
        self,
        recording: Recording,
        left: str | None = None,
        right: str | None = None,
        tolerance: int | None = None,
        allows_single_camera: bool = False,
        side_by_side: bool = False,
    ) -> None:
        self.recording, self._tolerance = recording, tolerance
        active, self.side_by_side = _find_active_topics(recording), side_by_side
        self.images = choose_topics(
            recording.topics, left, right, allows_single_camera or side_by_side, active
        )
        if side_by_side and len(self.images) > 1:
            raise WdciError("--side-by-side reads one topic; name it with --left alone")
        if len(set(self.images)) < len(self.images):
            raise WdciError("--left and --right are the same topic")
        self.infos = tuple(map(get_info_topic, self.images))
        if side_by_side:
            infos = find_stereo_pairs([t.name for t in recording.topics if t.type == INFO_TYPE])
            self.infos = infos[0] if len(infos) == 1 else ()
        if len(set(self.infos)) < len(self.infos):  # one camera_info cannot describe both views
            self.infos = ()
        self._latest: dict[int, Any] = {}
        self._find_first_infos()
        self._start()

    @property
    def unpaired(self) -> int:
        return self._synchronizer.unpaired

    def create_sibling_reader(self) -> "StereoReader | None":
        """The same camera's compressed images if these are raw, and the other way round."""
        names = {topic.name for topic in self.recording.topics if topic.type in IMAGE_TYPES}
        siblings = tuple(
            name.removesuffix(COMPRESSED) if name.endswith(COMPRESSED) else name + COMPRESSED
            for name in self.images
        )
        if not names & set(siblings):
            return None
        other = copy.copy(self)
        other.images, other._latest = siblings, dict(self._latest)
        other._start()
        return other

    def is_complete(self, pair: StereoPair) -> bool:
        return len(pair.sides) >= len(self.images)

    def create_no_pairs_error(self) -> WdciError:
        if len(self.images) == 1:
            return WdciError("; ".join([f"{self.images[0]} has no frames", *self.recording.damage]))
        skew = self._synchronizer.skew
        cause = (
            "one of them has no frames"
            if skew is None
            else f"their stamps are {skew / 1e6:.1f} ms apart"
        )
        failure = f"nothing pairs between {' and '.join(self.images)}: {cause}"
        return WdciError("; ".join([failure, *self.recording.damage]))

    def iterate_all(self) -> Iterator[StereoPair]:
        """The pairs, and the frames that have no partner."""
        for record in self.recording:
            yield from self.take(record)
        yield from self.finish()

    def iterate_pairs(self) -> Iterator[StereoPair]:
        count = 0
        for pair in self.iterate_all():
            if self.is_complete(pair):
                count += 1
                yield pair
        if not count:
            raise self.create_no_pairs_error()

    def is_frame(self, record: Record) -> bool:
        return record.topic.name in self.images and has_frames(record.topic.type)

    def take(self, record: Record) -> list[StereoPair]:
        """The pairs that this record completes, and the frames that will now get no partner."""
        if not self.is_frame(record):
            self._store_info(record)
            return []
        if not (message := self._read(record)):
            self.unreadable.append(record)
            return []
        side = self.images.index(record.topic.name)
        self._packet_times[side] = record.time
        try:
            frames = self._decoders[side].decode(message, record)
        except WdciError as error:
            self.recording.report_losses(str(error))
            return []
        return [pair for frame in frames for pair in self._add_frame(side, frame)]

    def finish(self) -> list[StereoPair]:
        pairs = []
        for side, (topic, decoder) in enumerate(zip(self.images, self._decoders, strict=True)):
            pairs += [pair for frame in decoder.flush() for pair in self._add_frame(side, frame)]
            if count := decoder.packet_count - decoder.frame_count:
                cause = "they come before the first key frame, or after a lost packet"
                self.recording.report_losses(
                    f"{count} packets of {topic} cannot be decoded: {cause}"
                )
        return pairs + self._collect_pairs(self._synchronizer.finish())

    def _add_frame(self, side: int, frame: _Frame) -> list[StereoPair]:
        record, message = frame
        if self._decoders[side].packet_count:  # B-frames are recorded after the frames that follow
            self._frame_times[side] = max(self._packet_times[side], self._frame_times[side] + 1)
            frame = record._replace(time=self._frame_times[side]), message
        if self.side_by_side:
            pair = self._create_pair(get_stamp(message), frame, frame)
            return [pair._replace(stereo_messages=pair.stereo_messages._replace(images=(message,)))]
        if len(self.images) == 1:
            self._unpaired_frames.append((0, frame))
            return self._collect_pairs([])
        completed = self._synchronizer.add(side, get_stamp(message), frame, record.time)
        if self._synchronizer.by_arrival:
            self.recording.report_losses(STUCK_STAMPS)
        return self._collect_pairs(completed)

    def _start(self) -> None:
        self._decoders = [VideoDecoder[Record]() for _ in self.images]
        self._packet_times, self._frame_times = [0, 0], [0, 0]  # the latest of each side
        self.unreadable: deque[Record] = deque(maxlen=1)  # for a caller that wants to keep it
        self._unpaired_frames: list[tuple[int, _Frame]] = []
        self._synchronizer: StereoSynchronizer[_Frame] = StereoSynchronizer(
            _QUEUE_SIZE,
            self._tolerance,
            lambda *unpaired_frames: self._unpaired_frames.append(unpaired_frames),
        )

    def _collect_pairs(self, completed: list[tuple[int, _Frame, _Frame]]) -> list[StereoPair]:
        unpaired_frames, self._unpaired_frames = self._unpaired_frames, []
        single_topics = (
            self._create_pair(get_stamp(frame[1]), frame, frame)._replace(sides=(side,))
            for side, frame in unpaired_frames
        )
        return [*(self._create_pair(*result) for result in completed), *single_topics]

    def _read(self, record: Record) -> Any:
        try:
            return deserialize(record)
        except WdciError as error:  # a malformed message must not abort the whole bag
            self.recording.report_losses(str(error))
            return None

    def _store_info(self, record: Record) -> None:
        is_own_output = record.topic.name in self.infos and record.topic.type == INFO_TYPE
        if is_own_output and (info := self._read(record)):
            self._latest[self.infos.index(record.topic.name)] = info

    def _find_first_infos(self) -> None:
        """They are often recorded just after the first images, which need them too."""
        expected = {topic.name for topic in self.recording.topics} & set(self.infos)
        first: dict[int, Any] = {}
        elapsed, previous_time = 0, None
        for record in self.recording if expected else ():
            if self.is_frame(record):
                step = 0 if previous_time is None else record.time - previous_time
                elapsed, previous_time = elapsed + min(max(step, 0), _MAX_TIME_STEP), record.time
            self._store_info(record)
            first = self._latest | first
            if len(first) == len(expected) or elapsed > _INFO_TIMEOUT:
                break
        self._latest = first

    def _create_pair(self, stamp: int, *sides: _Frame) -> StereoPair:
        records, messages = zip(*sides, strict=True)
        infos = [self._latest.get(side) for side in (0, len(self.infos) - 1)]
        calibrations = parse_camera_infos(infos)
        frames = tuple(
            (info and info.header.frame_id) or image.header.frame_id
            for info, image in zip(infos, messages, strict=True)
        )
        return StereoPair(
            StereoMessages(
                stamp, messages, calibrations, is_named_raw(self.images[0]), self.images
            ),
            records,
            frames,
        )
