"""A loaded model with its settings and its compiled runners. Streams share one."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np

from wdci_ros.camera.images import Image, check_pair
from wdci_ros.errors import WdciError
from wdci_ros.files.schemas import validate_model
from wdci_ros.nets.base import DEPTH_MAPS, Options
from wdci_ros.runtime.inference_module import InputSpec, run_step
from wdci_ros.runtime.models import Description, ExportedModel, Model, WeightsModel
from wdci_ros.runtime.runner_cache import RunnerCache
from wdci_ros.settings import EnhancerSettings

_PIXEL_DTYPES = np.dtype(np.uint8), np.dtype(np.uint16)


class InferenceEngine:
    def __init__(self, settings: EnhancerSettings) -> None:
        self.settings = settings
        path, device, threads = settings.model, settings.device, settings.threads
        options = Options(
            **{field.name: getattr(settings, field.name) for field in fields(Options)}
        )
        self.model: Model
        if Path(path).suffix.lower() == ".onnx":
            self.model = ExportedModel(path, device, threads, options)
        else:
            self.model = WeightsModel(
                path, device, settings.precision, settings.runtime, threads, options
            )
        self.runners = RunnerCache(self.model)

    @classmethod
    def from_arguments(cls, **arguments: object) -> "InferenceEngine":
        return cls(validate_model(EnhancerSettings, arguments, "bad argument"))

    @property
    def description(self) -> Description:
        return self.runners.description

    @property
    def has_depth(self) -> bool:
        return self.model.map_names == DEPTH_MAPS

    def set_output_settings(self, changes: Mapping[str, object]) -> None:
        """`changes` has keys from `OUTPUT_SETTINGS`."""
        values = {**self.settings.model_dump(include=set(EnhancerSettings.model_fields)), **changes}
        self.settings = validate_model(EnhancerSettings, values, "bad argument")

    def get_input_spec(
        self,
        views: Sequence[Image],
        depth: bool = False,
        is_video: bool = True,
        shares: bool = True,
    ) -> InputSpec:
        """Checks that one view or two can be enhanced."""
        for side, view in zip(("left", "right"), views, strict=False):
            if not isinstance(view, np.ndarray) or view.dtype not in _PIXEL_DTYPES:
                dtype = getattr(view, "dtype", type(view).__name__)
                raise WdciError(f"the {side} view is {dtype}; give a uint8 or uint16 array")
            if view.ndim < 2 or view.shape[2:] not in ((), (3,)):
                raise WdciError(f"the {side} view has shape {view.shape}; give H×W or H×W×3")
        check_pair(views[0], views[-1])
        shares = shares and len(views) == 2
        spec = InputSpec.from_image(views[0])._replace(
            maps=DEPTH_MAPS * (depth and shares), is_video=is_video, shares=shares, views=len(views)
        )
        return self.model.resolve_input_spec(spec)

    def warm_up(self, spec: InputSpec) -> None:
        """Compiles `spec` and runs it once, so that the first real pair is not delayed."""
        resolved = self.model.resolve_input_spec(spec._replace(shares=spec.views == 2))
        black = np.zeros(spec.tensor_shape[1:], f"uint{spec.bits}")
        run_step(self.runners.get_runner(resolved), resolved, [black] * spec.views, 0.0, 1.0, {})
