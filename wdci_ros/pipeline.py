"""decode → rectify → scale → enhance → encode: the one way a frame goes, live or from a bag."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from wdci_ros.camera import alignment, codec, geometry
from wdci_ros.camera.alignment import Alignment
from wdci_ros.camera.bit_depth import BitDepthNormaliser
from wdci_ros.camera.calibration import Calibration, to_rig
from wdci_ros.camera.depth_output import DepthOutput
from wdci_ros.camera.geometry import Diagnostic
from wdci_ros.camera.images import Image, check_pair
from wdci_ros.camera.rectification_monitor import RectificationStatus
from wdci_ros.camera.rectifier import rectify
from wdci_ros.errors import WdciError
from wdci_ros.files.calibrations import check_two_cameras, read_rig_file
from wdci_ros.files.calibrations.common import ImageSource
from wdci_ros.frames import (
    Calibrations,
    Enhance,
    StereoFrame,
    StereoMessages,
    decode_views,
    match_channels,
)
from wdci_ros.result import Result
from wdci_ros.settings import PipelineSettings
from wdci_ros.view_aligner import ROWS_HAVE_SHIFTED, ViewAligner

_MAX_DIAGNOSTIC_COUNT = 20
_IDENTICAL = Diagnostic(
    "the left and right images are identical, so they have no parallax and give no depth; "
    "check that both inputs are not the same camera"
)
_SIDE_BY_SIDE = Diagnostic(
    "the image's halves look like two views side by side, but it is enhanced as one camera; "
    "give --side-by-side, or the node's side_by_side_topic",
    False,
)


class Output(NamedTuple):
    images: tuple[codec.RawImage | codec.PackedImage, ...]
    calibrations: Calibrations
    depth: DepthOutput | None
    faults: tuple[Diagnostic, ...]
    seconds: dict[str, float]  # by stage
    views: StereoFrame
    result: Result


class Pipeline:
    """With `preserve_encoding`, each image is encoded as its message was, despite the settings."""

    def __init__(
        self, settings: PipelineSettings, preserve_encoding: bool = False, is_video: bool = True
    ) -> None:
        self.settings, self.preserve_encoding = settings, preserve_encoding
        self.diagnostics: list[Diagnostic] = []  # each once, for the user to read
        self.aligner = ViewAligner(settings)
        self._is_video, self._frame_count = is_video, 0
        self._normalise_bits = BitDepthNormaliser(settings.bit_depth)
        self._alignment: Alignment | None = None  # in the latest real pair
        files = settings.left_calibration, settings.right_calibration
        if files[1] and not files[0]:
            raise WdciError("right_calibration needs left_calibration too")
        paths = [Path(file).expanduser() for file in files if file]
        self.rig_file = read_rig_file(paths) if paths else None
        self._get_rig = self.rig_file and lru_cache(2)(self.rig_file.get_rig)

    def __call__(self, stereo_messages: StereoMessages, enhance: Enhance) -> Output:
        start_time = time.perf_counter()
        views = self.preprocess_messages(stereo_messages)
        decode_time = time.perf_counter()
        views, result = self.enhance_frame(views, enhance, stereo_messages.stamp / 1e9)
        enhance_time = time.perf_counter()
        originals = stereo_messages.images[0], stereo_messages.images[-1]
        distinct = result[: 1 + (result.left is not result.right)]
        if self.preserve_encoding and len(stereo_messages.images) == 1:
            distinct = (np.hstack(result),)
        encoded = list(map(self._encode_image, distinct, originals, [views.encoding] * 2))
        images, depth = (encoded[0], encoded[-1]), None
        if result.maps and result.rig and (camera := views.originals[0]):
            rotation = camera.rotation if views.status.is_raw or self.settings.rectify else None
            depth = DepthOutput(
                result.disparity,
                result.confidence,
                result.rig,
                rotation,
                self.settings.depth_format,
            )
        stages = (
            decode_time - start_time,
            enhance_time - decode_time,
            time.perf_counter() - enhance_time,
        )
        seconds = dict(zip(("decode", "enhance", "encode"), stages, strict=True))
        return Output(images, views.calibrations, depth, views.faults, seconds, views, result)

    def enhance_frame(
        self, views: StereoFrame, enhance: Enhance, stamp: float
    ) -> tuple[StereoFrame, Result]:
        """For the latest preprocessed pair. The result's depth may reveal a fault of that pair."""
        result = views.enhance_views(enhance, stamp)
        if result.maps and self.aligner.detect_shift(result.estimate_valid_share()):
            faults = (*views.faults, *self._record_diagnostics([ROWS_HAVE_SHIFTED]))
            views = views._replace(faults=faults, is_depth_withheld=True)
            result = Result.create(result, result.rig)
        return views, result

    def preprocess_messages(self, stereo_messages: StereoMessages) -> StereoFrame:
        """The pair as the network gets it."""
        return self.preprocess_arrays(*decode_views(stereo_messages.images), stereo_messages)

    def preprocess_arrays(
        self,
        images: tuple[Image, Image],
        encoding: str = "",
        stereo_messages: StereoMessages | None = None,
    ) -> StereoFrame:
        """As `preprocess_messages`, from arrays. Without them, rows are not corrected."""
        try:
            return self._create_frame(images, encoding, stereo_messages)
        except cv2.error as error:  # fields that pass our checks, but that OpenCV rejects
            raise WdciError(f"OpenCV refuses the image or its calibration: {error.err}") from error

    @property
    def warnings(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if not diagnostic.is_informational]

    @property
    def alignment(self) -> Alignment | None:
        """The measured alignment of the views, after any rectification."""
        measurement = self.aligner.monitor.measurement
        return measurement and measurement.without_lenses

    def get_scaled_size(self, width: int, height: int) -> tuple[int, int]:
        scale = self.settings.scale
        return max(round(width * scale), 1), max(round(height * scale), 1)

    def _create_frame(
        self, pair: tuple[Image, Image], encoding: str, stereo_messages: StereoMessages | None
    ) -> StereoFrame:
        is_one_image = pair[0] is pair[1]
        check_pair(*match_channels(pair))
        originals, diagnostics = self._resolve_calibrations(pair, stereo_messages)
        if not self._is_video:
            self._normalise_bits = BitDepthNormaliser(self.settings.bit_depth)
        stretched = self._normalise_bits(pair)
        first, camera = self._rectify_and_scale(stretched[0], originals[0])
        is_one_camera = is_one_image and originals[0] == originals[1]
        second, other = (
            (first, camera)
            if is_one_camera
            else self._rectify_and_scale(stretched[1], originals[1])
        )
        second = first if is_one_image and not self.settings.rectify else second
        encoding, status = (
            self.settings.output_encoding or encoding,
            RectificationStatus(False, False, None, ()),
        )
        views = StereoFrame((first, second), (camera, other), encoding, originals, (), status)
        self._frame_count += 1
        if is_one_image:
            diagnostics.append(self._detect_side_by_side(first))
        else:
            is_named_raw = bool(self.rig_file or (stereo_messages and stereo_messages.is_named_raw))
            stamp = None
            if stereo_messages and self._is_video and self.settings.online_rectification:
                stamp = stereo_messages.stamp / 1e9
            views, alignment_diagnostics = self.aligner.align(views, is_named_raw, stamp)
            diagnostics += alignment_diagnostics
            self._alignment = views.status.alignment
            if _are_identical(*pair):
                diagnostics.append(_IDENTICAL)
                views = views._replace(is_depth_withheld=True)
        rig = None if is_one_camera else to_rig(views.calibrations)
        if rig and all(rig_camera.is_calibrated for rig_camera in rig):
            rig, diagnostic = geometry.with_baseline(rig, self._alignment)
            views = views._replace(calibrations=rig)
            diagnostics.append(diagnostic)
        faults = self._record_diagnostics([*diagnostics, *views.status.diagnostics])
        if faults and not self._is_video:  # the next pair may be from another camera
            self.aligner.monitor.reset()
        return views._replace(faults=faults)

    def _resolve_calibrations(
        self, pair: tuple[Image, Image], stereo_messages: StereoMessages | None
    ) -> tuple[Calibrations, list[Diagnostic | None]]:
        """From the file or from camera_info, checked against the images."""
        (left, right), size = pair, (pair[0].shape[1], pair[0].shape[0])
        provided = stereo_messages.calibrations if stereo_messages else (None, None)
        if self._get_rig:
            rig = self._get_rig(
                ImageSource(size, left.ndim == 3, stereo_messages.topics if stereo_messages else ())
            )
            if left is not right:
                check_two_cameras(rig, self.settings.left_calibration)
            provided = (rig[0], rig[0]) if left is right and not self.preserve_encoding else rig
        fits = [
            geometry.fit_to_image(geometry.with_projection(camera), *size)
            if camera
            else (None, None)
            for camera in provided
        ]
        cameras, diagnostics = tuple(fit for fit, _ in fits), [diagnostic for _, diagnostic in fits]
        if self.settings.rectify and not all(cameras):
            missing = "rectify needs camera_info or a calibration file"
            faults = (str(entry) for entry in diagnostics if entry and entry.is_fault)
            raise WdciError(next(faults, missing))
        stereo = to_rig(cameras)
        if (
            stereo
            and (left is not right or stereo[0] != stereo[1])
            and all(c.is_calibrated for c in stereo)
        ):
            cameras, projection_diagnostics = geometry.with_common_projection(
                stereo, self.settings.rectify
            )
            diagnostics += projection_diagnostics
        return cameras, diagnostics

    def _detect_side_by_side(self, image: Image) -> Diagnostic | None:
        """It looks at frames 1, 2, 4 and so on, since the first may be too dark to tell."""
        height, half = image.shape[0], image.shape[1] // 2
        if half < height or self._frame_count.bit_count() > 1 or self._frame_count > 256:
            return None
        is_match = (
            alignment.measure_alignment(image[:, :half], image[:, half : 2 * half]) is not None
        )
        return _SIDE_BY_SIDE if is_match else None

    def _record_diagnostics(self, diagnostics: list[Diagnostic | None]) -> tuple[Diagnostic, ...]:
        """Gives the faults."""
        for diagnostic in diagnostics:
            if (
                diagnostic
                and diagnostic not in self.diagnostics
                and len(self.diagnostics) < _MAX_DIAGNOSTIC_COUNT
            ):
                self.diagnostics.append(diagnostic)
        return tuple(diagnostic for diagnostic in diagnostics if diagnostic and diagnostic.is_fault)

    def _rectify_and_scale(
        self, image: Image, calibration: Calibration | None
    ) -> tuple[Image, Calibration | None]:
        if self.settings.rectify and calibration:
            image, calibration = rectify(image, calibration, self.settings.field_of_view)
        old_size = image.shape[1], image.shape[0]
        if (new_size := self.get_scaled_size(*old_size)) != old_size:
            image = cv2.resize(image, new_size, interpolation=cv2.INTER_AREA)
            calibration = calibration and calibration.resized(old_size, new_size)
        return image, calibration

    def _encode_image(
        self, image: Image, original: Any, encoding: str
    ) -> codec.RawImage | codec.PackedImage:
        transport, quality = self.settings.output_transport, self.settings.jpeg_quality
        if self.preserve_encoding:
            return codec.encode_like(original, image, quality)
        if (
            image.ndim == 2
            and not self.settings.output_encoding
            and not codec.LAYOUTS[encoding].is_grey
        ):
            encoding = codec.get_default_encoding(image)  # a grey view beside a colour one
        if transport == "raw":
            return codec.encode(image, encoding)
        return codec.pack(image, encoding, transport, quality)


def _are_identical(left: Image, right: Image) -> bool:
    """Two black or saturated frames do not count."""
    rows = left[::16]
    return np.array_equal(rows, right[::16]) and bool(rows.min() < rows.max())
