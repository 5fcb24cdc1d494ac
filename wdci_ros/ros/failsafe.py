"""Enhancement that never makes a live stream wait and never leaves it dark."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.images import Image, apply_gain, compute_gain, compute_mean_level, is_amplified
from wdci_ros.camera.misalignment import Correction
from wdci_ros.engine import InferenceEngine
from wdci_ros.errors import EnhancementError, WdciError, format_error
from wdci_ros.result import Result
from wdci_ros.runtime.inference_module import InputSpec, Runner
from wdci_ros.stream import Stream

_MAX_PLAIN_LEVEL = 0.65  # the last gain is limited to this, in case the lights have come on since
_MAX_LATE_FRAME_COUNT = 2  # the first is always slow
_TRANSITION_STEP = 0.025  # of the log level, per frame


class FailsafeStream:
    """Wraps a `Stream`. Pairs that the network cannot take now go out with a plain gain.

    One thread calls it. Others may set `enabled`, `is_depth_requested`, `has_backlog`, and
    `requested_engine`, which replaces `engine` once it is compiled.
    """

    def __init__(self, engine: InferenceEngine) -> None:
        self.requested_engine = engine
        self.enabled = True
        self.is_depth_requested = False
        self.has_backlog = False  # whether newer pairs are waiting
        self.is_compiled = False  # whether the latest pair had a compiled runner
        self._late_frame_count = 0  # of the uncompiled network
        self._was_uncompiled = False  # whether that took the latest pair
        self.is_passing_through = self.is_black = False
        self.plain_gain_count = self.failure_count = 0
        self.fault = ""  # why the last attempt failed, if it did
        self.last_fault = ""
        self.rejection = ""  # why `requested_engine` cannot take the input, if it cannot
        self._stream = Stream(engine)
        self._failure_start_time: float | None = None
        self._last_gain: float | None = None
        self._plain_level: float | None = None  # of the latest pair, if that got a plain gain
        self._transition_offset = 0.0

    @property
    def engine(self) -> InferenceEngine:
        return self._stream.engine

    @property
    def failure_seconds(self) -> float:
        start = self._failure_start_time
        return 0.0 if start is None or not self.enabled else time.monotonic() - start

    @property
    def compile_seconds(self) -> float:
        return max(
            engine.runners.compile_seconds for engine in (self.engine, self.requested_engine)
        )

    def __call__(
        self,
        left: Image,
        right: Image | None,
        stamp: float,
        rig: Rig | None = None,
        shares: bool = True,
        correction: Correction | None = None,
    ) -> Result:
        views = [left] if right is None else [left, right]
        if not self.enabled:
            self._failure_start_time, self.fault, self._plain_level = None, "", None
            return Result.create(views, None)
        depth = self.is_depth_requested and rig is not None and shares
        if selected := self._select_runner(views, depth, shares):
            try:
                result = self._stream.enhance(
                    *selected, views, stamp, rig, shares, correction, depth
                )
                self._check_result(views, result)
                return self._smooth_transition(result)
            except (RuntimeError, MemoryError) as error:
                self._record_failure(error)
                if not isinstance(error, EnhancementError):
                    self.engine.runners.clear()  # frees its memory, and recompiles
        return self._apply_plain_gain(views)

    def _select_runner(
        self, views: Sequence[Image], depth: bool, shares: bool
    ) -> tuple[Runner, InputSpec] | None:
        """Starts compiling what is requested, and meanwhile uses the best that is available."""
        engine, self.rejection = self.requested_engine, ""
        try:
            spec = engine.get_input_spec(views, depth and engine.has_depth, shares=shares)
        except WdciError as error:
            if engine is self.engine:
                raise
            self.rejection = f"staying with {self.engine.description}: {error}"
            engine, spec = self.engine, self.engine.get_input_spec(views, shares=shares)
        self._late_frame_count += self._was_uncompiled and self.has_backlog
        self.is_compiled, self._was_uncompiled = True, False
        if engine.runners.is_compiled(spec):
            self._late_frame_count = 0
            return self._activate(engine, spec)
        try:
            engine.runners.compile_in_background(spec)
        except Exception as error:  # compilers share no narrower class
            self._record_failure(error)
        for with_depth in (depth, not depth):
            with suppress(WdciError):
                substitute = self.engine.get_input_spec(views, with_depth, shares=shares)
                if self.engine.runners.is_compiled(substitute):
                    return self._activate(self.engine, substitute)
        # A plain gain is better than a dropped pair, which can cost a tracker its map.
        self.is_compiled = False
        if self.has_backlog or self._late_frame_count >= _MAX_LATE_FRAME_COUNT:
            return None
        selected = self._activate(engine, spec)
        self._was_uncompiled = selected is not None
        return selected

    def _activate(
        self, engine: InferenceEngine, spec: InputSpec
    ) -> tuple[Runner, InputSpec] | None:
        runner = engine.runners.get_runner_nowait(spec)
        if runner is not None and engine is not self.engine:
            self._stream = Stream(engine)
        return runner and (runner, spec)

    def _apply_plain_gain(self, views: Sequence[Image]) -> Result:
        self.plain_gain_count += 1
        gain = compute_gain(views) if self._last_gain is None else self._last_gain
        gain = max(min(gain, compute_gain(views, _MAX_PLAIN_LEVEL)), 1)
        amplified = [apply_gain(view, gain) for view in views]
        self._plain_level = compute_mean_level(*amplified)
        return Result.create(amplified, None)

    def _smooth_transition(self, result: Result) -> Result:
        """After a plain gain, the level moves to the network's in small steps."""
        offset = self._transition_offset
        if self._plain_level is not None:
            offset = math.log((self._plain_level + 1e-3) / (compute_mean_level(*result) + 1e-3))
            self._plain_level = None
        offset -= min(max(offset, -_TRANSITION_STEP), _TRANSITION_STEP)
        self._transition_offset = offset
        if not offset:
            return result
        views = [apply_gain(view, math.exp(offset)) for view in result]
        return Result.create(views, result.rig, result.min_confidence, **result.maps)

    def _check_result(self, views: Sequence[Image], result: Result) -> None:
        input_level, output_level = compute_mean_level(*views), compute_mean_level(*result)
        if output_level == 0 < input_level - 1 / 255:
            raise EnhancementError(f"{self.engine.description} gave a black frame")
        brightness = self.engine.settings.brightness
        self.is_passing_through = is_amplified(result.left, views[0], brightness)
        self.is_black = input_level == 0
        self._last_gain = output_level / input_level if input_level else None
        self._failure_start_time, self.fault = None, ""

    def _record_failure(self, error: BaseException) -> None:
        self.failure_count += 1
        self.fault = self.last_fault = format_error(error)
        self._failure_start_time = self._failure_start_time or time.monotonic()
