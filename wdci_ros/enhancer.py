"""Arrays in, arrays out: the public API."""

from pathlib import Path

from wdci_ros.camera.images import Image
from wdci_ros.engine import InferenceEngine
from wdci_ros.result import Result
from wdci_ros.runtime.models import Description
from wdci_ros.settings import EnhancerSettings
from wdci_ros.stream import Stream

_DEFAULT = EnhancerSettings()


class Enhancer:
    """Brightens and denoises stereo pairs. `settings.EnhancerSettings` describes the arguments."""

    def __init__(
        self,
        model: str | Path = _DEFAULT.model,
        *,
        device: str = _DEFAULT.device,
        precision: str = _DEFAULT.precision,
        runtime: str = _DEFAULT.runtime,
        threads: int = _DEFAULT.threads,
        brightness: float = _DEFAULT.brightness,
        cross_view: bool = _DEFAULT.cross_view,
        memory: bool = _DEFAULT.memory,
        max_disparity: int = _DEFAULT.max_disparity,
        strength: float = _DEFAULT.strength,
        output_mode: str = _DEFAULT.output_mode,
        min_confidence: float = _DEFAULT.min_confidence,
        depth_filter: bool = _DEFAULT.depth_filter,
    ) -> None:
        self._engine = InferenceEngine.from_arguments(
            model=str(model),
            device=device,
            precision=precision,
            runtime=runtime,
            threads=threads,
            brightness=brightness,
            cross_view=bool(cross_view),
            memory=bool(memory),
            max_disparity=max_disparity,
            strength=strength,
            output_mode=output_mode,
            min_confidence=min_confidence,
            depth_filter=bool(depth_filter),
        )

    @property
    def description(self) -> Description:
        """The model, device, runtime and precision that were chosen."""
        return self._engine.description

    @property
    def brightness(self) -> float:
        """It may be changed at any time."""
        return self._engine.settings.brightness

    @brightness.setter
    def brightness(self, factor: float) -> None:
        self._engine.set_output_settings({"brightness": factor})

    def __call__(self, left: Image, right: Image | None = None) -> Result:
        """Enhances one pair on its own: uint8 or uint16, H×W or H×W×3 RGB, and the same back."""
        return Stream(self._engine, is_video=False)(left, right, 0.0)

    def stream(self, depth: bool = False) -> Stream:
        """For video. With `depth`, each result also has the disparity and its confidence."""
        return Stream(self._engine, depth)
