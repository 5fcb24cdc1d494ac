"""The frames to score, from a directory or a bag."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from wdci_ros.camera.calibration import Calibration
from wdci_ros.camera.images import Image
from wdci_ros.errors import WdciError
from wdci_ros.files import times
from wdci_ros.frames import StereoMessages
from wdci_ros.offline.clips import DEFAULT_RATE, Clip
from wdci_ros.offline.stereo import StereoReader
from wdci_ros.pipeline import Pipeline
from wdci_ros.settings import PipelineSettings

_PAIRS_TO_INSPECT = 5


@dataclass(frozen=True)
class Frame:
    """One stereo frame, with whichever ground truth is available."""

    name: str
    stamp: int  # nanoseconds
    views: tuple[Image, ...]
    right_camera: Calibration | None = None
    reference: tuple[Image, ...] | None = None
    disparity: Image | None = None
    pose: Image | None = None  # of the left view, to the world
    position: int = 0  # among the source's instants


class Source:
    """Can be read more than once."""

    names: Sequence[str] | None = None  # of a directory's frames

    def __init__(self, settings: PipelineSettings, is_video: bool = True) -> None:
        # Matchers need rectified images, so raw ones count as a fault until they are rectified.
        settings = settings.model_copy(
            update={
                "input_geometry": "rectified",
                "online_rectification": is_video and settings.online_rectification,
            }
        )
        self.pipeline, self.diagnostics = Pipeline(settings), list[str]()
        self.rotation: Image | None = None  # from the raw left camera to the rectified one

    @property
    def stamps(self) -> Sequence[int] | None:
        """Of each instant, if they are known."""
        raise NotImplementedError

    def iterate_messages(self) -> Iterable[tuple[str, int, StereoMessages]]:
        """Yields each frame's name, position and messages."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Frame]:
        for name, position, stereo_messages in self.iterate_messages():
            try:
                views = self.pipeline.preprocess_messages(stereo_messages)
            except WdciError as error:
                raise WdciError(f"{name}: {error}") from error
            if self.pipeline.settings.rectify and views.originals[0]:
                self.rotation = views.originals[0].rotation
            camera = views.calibrations[1]
            camera = camera if camera and camera.is_calibrated else None
            yield Frame(
                name, stereo_messages.stamp, tuple(views.align_views()), camera, position=position
            )

    def ensure_rectified(self, label: object, is_known_raw: bool) -> None:
        """Turns rectification on if the images are raw, and raises if they cannot be matched."""
        settings = self.pipeline.settings
        is_determined, fault, can_rectify = self._inspect(settings)
        # If the images are too dark to measure, distortion in the calibration file means raw.
        is_raw = fault or (not is_determined and (is_known_raw or self.pipeline.rig_file))
        if is_raw and can_rectify and not settings.rectify:
            self.pipeline = Pipeline(settings.model_copy(update={"rectify": True}))
            self.diagnostics.append(f"{label} is not rectified, so its calibration was applied.")
            _, fault, _ = self._inspect(self.pipeline.settings)
        if fault:
            raise WdciError(f"{label} cannot be scored: {fault}")

    def _inspect(self, settings: PipelineSettings) -> tuple[bool, str, bool]:
        """Returns whether the alignment is known, its fault, and whether rectifying is possible."""
        pipeline, first = Pipeline(settings), islice(self.iterate_messages(), _PAIRS_TO_INSPECT)
        views = [pipeline.preprocess_messages(stereo_messages) for *_, stereo_messages in first][-1]
        observed, cameras = pipeline.alignment, views.originals
        is_misaligned = (
            observed is not None
            and (not observed.is_rectified or observed.get_view_order() < 0)
            and views.faults
        )
        can_rectify = all(
            camera and camera.is_calibrated and not camera.is_rectified for camera in cameras
        )
        return observed is not None, str(views.faults[-1]) if is_misaligned else "", can_rectify


class ClipSource(Source):
    """With a `rate`, image files are evenly spaced, whatever else says when they were taken."""

    def __init__(self, clip: Clip, settings: PipelineSettings, rate: float | None) -> None:
        super().__init__(settings, is_video=bool(rate or clip.videos))
        self._clip, self._rate = clip, rate
        self.names = [pair.name for pair in clip.pairs] or None

    @cached_property
    def stamps(self) -> Sequence[int] | None:
        if self._clip.videos:
            return [frame.stereo_messages.stamp for frame in self._clip.iterate_frames()]
        try:
            return times.find_recorded_stamps(self._clip.pairs)
        except WdciError as error:
            self.diagnostics.append(f"The times were not used: {error}.")
            return None

    def iterate_messages(self) -> Iterable[tuple[str, int, StereoMessages]]:
        stamps, count = None if self._clip.videos else self.stamps, len(self._clip.pairs)
        if self._rate or not stamps:
            stamps = times.create_even_stamps(count, self._rate or DEFAULT_RATE)
        for index, frame in enumerate(self._clip.iterate_frames(stamps)):
            yield frame.name, index, frame.stereo_messages


class BagSource(Source):
    def __init__(self, new_reader: Callable[[], StereoReader], settings: PipelineSettings) -> None:
        super().__init__(settings)
        self._new_reader = new_reader

    @cached_property
    def stamps(self) -> Sequence[int]:
        """Also of the frames that lost their partner. It takes a pass over the bag."""
        result = [pair.stereo_messages.stamp for pair in self._new_reader().iterate_all()]
        if len(set(result)) < len(result):
            raise WdciError("the bag repeats its stamps, so nothing can be matched to its frames")
        return sorted(result)

    def iterate_messages(self) -> Iterable[tuple[str, int, StereoMessages]]:
        # Only matching needs positions, and has then asked for the stamps.
        positions = {stamp: index for index, stamp in enumerate(vars(self).get("stamps", ()))}
        for pair in self._new_reader().iterate_pairs():
            stamp = pair.stereo_messages.stamp
            yield f"{stamp / 1e9:.3f} s", positions.get(stamp, 0), pair.stereo_messages
