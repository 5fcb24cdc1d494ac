"""What tuning does for a measured camera, as changes to the recipe `tune`."""

import json
import math

from wdci_training.synthesis.filtering import compute_sharpening
from wdci_training.synthesis.measured import MeasuredCamera

_MAX_LEARNED_STRIPES = 0.4  # of the read noise; the shipped models tolerate weaker stripes
_MIN_SHARPENING = 1.25  # measuring a plain camera gives less
_SRGB_GAMMA = 2.0  # in the shadows


def choose_corrections(camera: MeasuredCamera) -> dict[str, list[float] | None]:
    """The network's settings that undo the camera's stripes and its own sharpening."""
    columns = math.hypot(camera.column_noise, camera.fixed_column_noise)
    stripes = [float(f"{columns / camera.electrons_at_white:.3g}"), camera.gamma or _SRGB_GAMMA]
    inverse = [round(1 / gain, 2) for gain in compute_sharpening(camera.luma_gains)]
    is_sharpened = max(camera.luma_gains[:4]) > _MIN_SHARPENING  # finer gains are less certain
    return {
        "stripes": stripes if columns > _MAX_LEARNED_STRIPES * camera.read_noise else None,
        "equaliser": inverse if is_sharpened else None,
    }


def get_recipe_changes(camera: MeasuredCamera, model: str, has_daylight: bool) -> list[str]:
    settings = choose_corrections(camera)
    changes = [
        f"start_from={json.dumps(model)}",
        f"measured={camera.model_dump_json()}",
        *(f"settings.{name}={json.dumps(value)}" for name, value in settings.items()),
        f"augmentation.mono={float(camera.channels == 1)}",
    ]
    if has_daylight:
        return changes
    # Training on rendered scenes alone degrades real ones, so few layers are trained.
    changes += ["steps=600", "optimizer.rate=5e-4"]
    if not camera.has_typical_levels:
        return changes
    if any(settings.values()):  # the matcher then sees an ordinary camera again
        return [*changes, "train_only=up2 detail meter.decide", "augmentation.harsh=0.5"]
    return [*changes, "freeze=memory meter black"]
