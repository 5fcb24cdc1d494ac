"""One camera's video: it carries the network's state from pair to pair."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from wdci_ros.camera.bit_depth import BitDepthNormaliser
from wdci_ros.camera.calibration import Rig
from wdci_ros.camera.depth_filter import reject_outliers
from wdci_ros.camera.epipolar import EpipolarRemap, create_epipolar_remap
from wdci_ros.camera.geometry import fit_rig_to_image
from wdci_ros.camera.images import Image, apply_gain, is_amplified
from wdci_ros.camera.misalignment import Correction, correct_views
from wdci_ros.engine import InferenceEngine
from wdci_ros.errors import EnhancementError
from wdci_ros.result import Result
from wdci_ros.runtime.daylight_bypass import try_daylight_bypass
from wdci_ros.runtime.inference_module import InputSpec, Runner, State, run_step

_ADAPTATION_SECONDS = 0.3
_MAX_GAP_SECONDS = 1.0


class Stream:
    """It resets its state when time jumps. Without `is_video`, each pair stands alone."""

    def __init__(self, engine: InferenceEngine, depth: bool = False, is_video: bool = True) -> None:
        self.engine, self._has_depth, self._is_video = engine, depth, is_video
        self._state: State = {}
        self._stamp = math.nan
        self._state_key: object = None  # the input that the state belongs to
        self._was_daylight = False
        self._executor = ThreadPoolExecutor(1)  # its thread starts with the first task
        self._normalise_bits = BitDepthNormaliser()

    def __call__(
        self,
        left: Image,
        right: Image | None,
        stamp: float,
        rig: Rig | None = None,
        shares: bool = True,
        correction: Correction | None = None,
    ) -> Result:
        """`stamp` is in seconds, and `rig` has the calibrations of the images as they are.

        Raw images without a rig have nothing in common along their rows: turn `shares` off.
        `correction` applies to what the network gets, and is reverted in the result.
        """
        views = [left] if right is None else [left, right]
        spec = self.engine.get_input_spec(views, self._has_depth, self._is_video, shares)
        rig = rig and fit_rig_to_image(rig, spec.width, spec.height)
        runner, views = self.engine.runners.get_runner(spec), self._normalise_bits(views)
        if not self._is_video:
            self._normalise_bits = BitDepthNormaliser()
        return self.enhance(runner, spec, views, stamp, rig, shares, correction, self._has_depth)

    def enhance(
        self,
        runner: Runner,
        spec: InputSpec,
        views: Sequence[Image],
        stamp: float,
        rig: Rig | None,
        shares: bool,
        correction: Correction | None,
        depth: bool,
    ) -> Result:
        """One pair, through a runner that was compiled for `spec`."""
        settings, is_pair = self.engine.settings, shares and len(views) == 2
        rig = rig if shares else None
        is_raw = is_pair and spec.shares and rig and not all(camera.is_rectified for camera in rig)
        remap = create_epipolar_remap(rig, spec.width, spec.height) if is_raw else None
        corrected = correct_views(views, correction)
        aligned = remap.warp(corrected) if remap else corrected
        enhanced, maps = self._advance(runner, spec, aligned, stamp, remap)
        maps = maps if depth and is_pair else {}  # an exported model always outputs its maps
        get_maps: Callable[[], dict[str, Image]] = partial(self._filter_maps, maps, remap)
        if maps and correction:  # the filter uses one core, so it overlaps the resampling
            get_maps = self._executor.submit(get_maps).result
        # Daylight is not worth the blur of resampling it twice.
        if (remap or correction) and is_amplified(enhanced[0], aligned[0], settings.brightness):
            enhanced = [apply_gain(view, settings.brightness) for view in views]
        else:
            enhanced = remap.unwarp(enhanced, corrected) if remap else enhanced
            enhanced = (enhanced[0], correction.revert(enhanced[1])) if correction else enhanced
        rig = remap.rectified if remap else rig
        return Result.create(enhanced, rig, settings.min_confidence, **get_maps())

    def _filter_maps(self, maps: dict[str, Image], remap: EpipolarRemap | None) -> dict[str, Image]:
        settings = self.engine.settings
        if maps and remap:
            maps = remap.rectify_maps(**maps)
        if maps and settings.depth_filter and settings.min_confidence:
            maps["confidence"] = reject_outliers(**maps, min_confidence=settings.min_confidence)
        return maps

    def _advance(
        self, runner: Runner, spec: InputSpec, views: Sequence[Image], stamp: float, remap: object
    ) -> tuple[Sequence[Image], dict[str, Image]]:
        elapsed, state_key = stamp - self._stamp, (spec.image_format, spec.views, remap)
        is_continuous = self._is_video and 0 < elapsed <= _MAX_GAP_SECONDS
        is_continuous = is_continuous and state_key == self._state_key
        decay = math.exp(-elapsed / _ADAPTATION_SECONDS) if is_continuous else 0.0
        state = self._state if is_continuous else {}
        network, brightness = self.engine.model.network, self.engine.settings.brightness

        may_bypass = is_continuous and self._was_daylight and not spec.maps
        if (
            may_bypass
            and network
            and (metered := try_daylight_bypass(network, views, decay, state))
        ):
            self._state, self._stamp = metered, stamp
            return [apply_gain(view, brightness) for view in views], {}

        outputs, state = run_step(runner, spec, views, decay, brightness, state)
        if not np.isfinite(outputs["mean"]).all():
            self._state_key = None  # the fault may lie in the state
            raise EnhancementError(f"{self.engine.description} gave values that are not finite")
        self._state, self._stamp, self._state_key = state, stamp, state_key
        self._was_daylight = network is not None and not outputs["strength"].any()
        enhanced = outputs["enhanced"].view(views[0].dtype).reshape(-1, *views[0].shape)
        return list(enhanced[: len(views)]), {name: outputs[name] for name in spec.maps}
