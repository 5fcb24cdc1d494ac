"""The node: message → synchronizer → pipeline → message."""

import logging
import time
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter

from wdci_ros.camera.calibration import parse_camera_infos
from wdci_ros.camera.codec import LAYOUTS
from wdci_ros.camera.synchronizer import OutOfOrderFilter, StereoSynchronizer
from wdci_ros.camera.topics import get_stamp, is_named_raw
from wdci_ros.camera.video import VideoDecoder
from wdci_ros.engine import InferenceEngine
from wdci_ros.errors import WdciError
from wdci_ros.frames import StereoMessages
from wdci_ros.nets.base import DEPTH_MAPS
from wdci_ros.pipeline import Pipeline
from wdci_ros.ros import inputs, parameters
from wdci_ros.ros.failsafe import FailsafeStream
from wdci_ros.ros.outputs import Outputs
from wdci_ros.ros.spinning import SPIN_PERIOD_SECONDS
from wdci_ros.ros.watchdog import LogForwarder, MonitoredComponents, Watchdog
from wdci_ros.ros.worker import LatestOnlyWorker
from wdci_ros.runtime.inference_module import InputSpec
from wdci_ros.settings import COMPILED_SETTINGS, OUTPUT_SETTINGS

_START_UP_CAPACITY = 30  # pairs that may wait while the network compiles


class StereoEnhancer(Node):
    def __init__(self) -> None:
        super().__init__("stereo_enhancer", automatically_declare_parameters_from_overrides=True)
        self._settings = settings = parameters.declare_parameters(self)
        logging.getLogger("wdci_ros").handlers = [LogForwarder(self)]
        self._pipeline = Pipeline(settings)
        self._stream = FailsafeStream(self._create_engine())
        self._stream.enabled = settings.enabled

        self._synchronizer: StereoSynchronizer[Any] = StereoSynchronizer(
            settings.queue_size, settings.tolerance
        )
        self._order = OutOfOrderFilter()
        self._infos: list[Any] = [None] * len(settings.camera_topics)
        self._images = inputs.create_image_inputs(self, settings, self._on_message)
        self._decoders = [VideoDecoder[None]() for _ in self._images]
        self._info_inputs = inputs.create_info_inputs(self, settings, self._infos.__setitem__)
        self._outputs = Outputs(self, settings)
        if loops := {source.topic for source in self._images} & set(self._outputs.topics):
            raise WdciError(f"{loops.pop()} is both an input and an output")
        self.worker: LatestOnlyWorker[tuple[StereoMessages, float]] = LatestOnlyWorker(
            self._process
        )
        watched = MonitoredComponents(
            self._images, self._synchronizer, self.worker, self._stream, self._outputs
        )
        self._watchdog = Watchdog(self, watched, settings.fault_timeout_seconds)

        self.add_on_set_parameters_callback(self._on_parameters)
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self.create_timer(SPIN_PERIOD_SECONDS, self._update_subscriptions, clock=steady_clock)
        self.create_timer(1.0, self._watchdog.check, clock=steady_clock)
        topics = " and ".join(source.topic for source in self._images)
        self.get_logger().info(f"ready: {self._stream.engine.description}, for {topics}")

    def _create_engine(self) -> InferenceEngine:
        settings = self._settings
        engine = InferenceEngine(settings)
        if bool(settings.expected_width) != bool(settings.expected_height):
            raise WdciError("set both expected_width and expected_height, or neither")
        if settings.expected_width:
            layout = LAYOUTS[settings.expected_encoding]
            size = self._pipeline.get_scaled_size(settings.expected_width, settings.expected_height)
            spec = InputSpec(*size, 1 if layout.is_grey else 3, layout.bits)
            view_count = len(settings.camera_topics)
            has_depth = settings.expected_depth and engine.has_depth and view_count == 2
            engine.warm_up(spec._replace(views=view_count, maps=DEPTH_MAPS * has_depth))
        return engine

    def _update_subscriptions(self) -> None:
        requested = self._outputs.has_subscribers
        self._stream.is_depth_requested = self._outputs.has_depth_subscribers
        for source, info in zip(self._info_inputs, self._infos, strict=True):
            source.update_subscription(requested or info is None)  # it may come just once
        for source in self._images:
            source.update_subscription(requested)
        if not requested:  # video then resumes at a key frame
            self._decoders = [VideoDecoder[None]() for _ in self._images]

    def _on_message(self, side: int, message: Any) -> None:
        """Video is decoded here, since later frames need even those that the worker drops."""
        try:
            frames = self._decoders[side].decode(message, None)
        except WdciError as error:
            self._watchdog.record_refusal(str(error))
            return
        for _, image in frames:
            self._on_image(side, image)

    def _on_image(self, side: int, message: Any) -> None:
        stamp = get_stamp(message)
        pairs: list[Any] = (
            [(stamp, message) if self._settings.side_by_side_topic else (stamp, message, message)]
            if len(self._images) == 1
            else self._synchronizer.add(side, stamp, message, time.monotonic_ns())
        )
        for stamp, *images in pairs:
            if self._order.is_late(stamp):
                self._watchdog.late_count += 1
            else:
                job = StereoMessages(stamp, tuple(images)), time.monotonic()
                is_starting = self._stream.enabled and not self._stream.is_compiled
                self.worker.submit(job, _START_UP_CAPACITY if is_starting else 1)

    def _process(self, job: tuple[StereoMessages, float]) -> None:
        """Runs on the worker's thread."""
        (stereo_messages, arrival), infos, start_time = (
            job,
            (self._infos[0], self._infos[-1]),
            time.monotonic(),
        )
        stereo_messages = stereo_messages._replace(
            calibrations=parse_camera_infos(infos),
            is_named_raw=is_named_raw(self._images[0].topic),
            topics=tuple(source.topic for source in self._images),
        )
        self._stream.has_backlog = self.worker.has_backlog
        try:
            result = self._pipeline(stereo_messages, self._stream)
        except WdciError as error:
            self._watchdog.record_refusal(str(error))
            return
        image_frame_ids = [stereo_messages.images[side].header.frame_id for side in (0, -1)]
        info_frame_ids = [
            (info and info.header.frame_id) or frame
            for info, frame in zip(infos, image_frame_ids, strict=True)
        ]
        self._outputs.publish(
            result,
            stereo_messages.stamp,
            image_frame_ids if len(stereo_messages.images) == 2 else info_frame_ids,
            info_frame_ids,
        )
        now = time.monotonic()
        self._watchdog.log_stream_faults()
        self._watchdog.record_output(self._pipeline, result)
        self._watchdog.record_published(now - arrival, now - start_time, result.seconds["enhance"])

    def _on_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            settings = parameters.apply_changes(self._settings, changes)
            if any(change.name in COMPILED_SETTINGS for change in changes):
                self._stream.requested_engine = InferenceEngine(settings)
        except (WdciError, RuntimeError, ImportError) as error:
            return SetParametersResult(successful=False, reason=f"{changes[0].name}: {error}")
        for engine in (self._stream.engine, self._stream.requested_engine):
            engine.set_output_settings(settings.model_dump(include=set(OUTPUT_SETTINGS)))
        self._stream.enabled, self._settings = settings.enabled, settings
        return SetParametersResult(successful=True)
