"""Recipes: everything that decides a training run, except where the data lies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wdci_ros.errors import WdciError
from wdci_ros.files.schemas import StrictModel, parse_yaml, read_mapping, validate_model
from wdci_ros.nets import migrations
from wdci_training.synthesis.measured import MeasuredCamera

RECIPES = Path(__file__).parent / "recipes"
Share = Annotated[float, Field(ge=0, le=1)]


class Optimizer(StrictModel):
    name: Literal["adam", "muon"] = "adam"
    rate: PositiveFloat = 2e-4
    betas: tuple[Share, Share] = (0.9, 0.99)
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    warmup_steps: NonNegativeInt = 0
    halvings: NonNegativeInt | None = None  # at even intervals; without them, a linear decay
    hold: Annotated[float, Field(ge=0, lt=1)] = 0.0  # the share of the run before that decay


class Cameras(StrictModel):
    """Relative sampling weights of the camera models."""

    paper: NonNegativeFloat = 0.0  # LFENet's darkening, with separate noise for each view
    # A physical camera, 1.5 to 7.5 stops under-exposed: shot, read and row noise, a Bayer mosaic,
    # white balance, quantisation, and sometimes a tone curve, JPEG, lamps or unequal exposures.
    sensor: NonNegativeFloat = 0.0
    street: NonNegativeFloat = 0.0  # `sensor` under coloured lamps, whose light the target keeps
    daylight: NonNegativeFloat = 0.0  # no change
    real: NonNegativeFloat = 0.0  # the data's own dark images
    # `sensor` at 2 to 9.5 stops, with a fixed pattern and hot pixels, and sometimes auto-gain, a
    # black level, linear 10 to 16-bit output, headlights or a tunnel exit.
    robot: NonNegativeFloat = 0.0
    measured: NonNegativeFloat = 0.0  # `Recipe.measured`, on lighter and darker nights


class Augmentation(StrictModel):
    """The share of samples that get each change."""

    mirror: Share = 0.5  # also swaps the views
    upside_down: Share = 0.0
    rescale: Share = 0.0
    recolour: Share = 0.0
    harsh: Share = 0.0  # a steeper tone curve, with black shadows and white skies
    reconverge: Share = 0.0  # a constant added to every disparity
    mono: Share = 0.0  # a monochrome sensor
    greyed: Share = 0.0  # a colour sensor's noisy image, converted to grey
    resampled: Share = 0.0  # the noisy image interpolated, as rectification does
    blank: Share = 0.0  # an all-black or all-white scene
    uneven_paper: Share = 0.0  # a smooth illumination field, for the `paper` camera
    varied_paper: Share = 0.0  # other demosaicing and noise levels for that camera
    uneven_sensor: Share = 0.5  # a smooth illumination field, for the physical cameras
    layers: Share = 0.0  # textured planes with exact disparities, thin bars and projector dots
    hazards: Share = 0.0  # wires, poles, fences, tiles and plain obstacles
    mismatch: Share = 0.0  # swapped, unrectified, unrelated or covered views
    single_view: Share = 0.0  # no exchange between the views
    starved: Share = 0.0  # a `robot` camera at 8 to 10.5 stops
    amplified: Share = 0.0  # a `robot` camera whose 8-bit image a driver has multiplied
    crisp: Share = 0.0  # a `daylight` camera that is slightly dim, noisy and sharpened
    no_past: Share = 0.0  # no frames before the last one
    movers: Share = 0.0  # objects that appear, vanish or move in the earlier frames
    relit: Share = 0.0  # a change of illumination in the earlier frames


class Rendered(StrictModel):
    clips: NonNegativeInt = 0  # one frame of each is rendered
    share: Share = 0.5  # of the samples that are not generated
    size: tuple[PositiveInt, PositiveInt] = (288, 512)


class Perceptual(StrictModel):
    backbone: str = "timm/vgg19.tv_in1k"  # a Hugging Face name, or a safetensors file


class Recipe(StrictModel):
    format_version: int = migrations.FORMAT_VERSION
    architecture: str
    settings: dict[str, Any] = Field(default_factory=dict)  # the network's constructor arguments
    start_from: str | None = None  # a model's name, or a weight file
    train_only: str = ""  # parts of the network, between spaces; the rest stays frozen
    freeze: str | None = None  # parts that stay as they are
    renew: str | None = None  # residual blocks of `start_from` to reinitialise, if they are dead
    seed: NonNegativeInt = 0
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    stop_at: PositiveInt | None = None  # ends the run at this step of its schedule
    batch: PositiveInt
    meter_batch: PositiveInt | None = None  # frames for the exposure estimator; by default `batch`
    crop: tuple[PositiveInt, PositiveInt]  # height and width, in multiples of `Network.multiple`
    frames: Annotated[int, Field(ge=1, le=32)] = 1  # in each clip; the last one is scored
    # The share of a run from scratch with batch normalisation, which prevents dead units. It is
    # folded into the saved weights.
    normalise_until: Share = 0.0
    mixed_precision: bool = True  # bf16, where the hardware has it
    average: Annotated[float, Field(ge=0, lt=1)] = 0.0  # the decay of the EMA that is saved
    optimizer: Optimizer = Optimizer()
    cameras: Cameras
    measured: MeasuredCamera | None = None  # filled in by `wdci tune`
    augmentation: Augmentation = Augmentation()
    rendered: Rendered = Rendered()
    losses: dict[str, NonNegativeFloat]
    perceptual: Perceptual = Perceptual()
    # Scenes are held out at even intervals, and a recording's end after a gap. They are darkened by
    # the `paper` camera, and by a sensor that training never draws.
    validation_share: Annotated[float, Field(ge=0, le=0.5)] = 0.08
    validate_every: PositiveInt = 2000
    validation_crop: tuple[PositiveInt, PositiveInt] = (512, 1280)

    @model_validator(mode="after")
    def _is_complete(self) -> "Recipe":
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs")
        if not any(self.cameras.model_dump().values()):
            raise ValueError("cameras: give at least one a weight")
        if self.cameras.measured and self.measured is None:
            raise ValueError("cameras.measured: no camera has been measured; use `wdci tune`")
        if not any(self.losses.values()):
            raise ValueError("losses: give at least one a weight")
        if self.normalise_until and self.start_from:
            raise ValueError("normalise_until: it applies only to a run without start_from")
        return self

    def compute_step_count(self, scenes: int) -> int:
        return self.steps or max((self.epochs or 0) * scenes // self.batch, 1)


def locate(name: str | Path, directory: Path = RECIPES) -> Path:
    shipped = {path.stem: path for path in sorted(directory.glob("*.yaml"))}
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise WdciError(f"no file {name}; the shipped ones are {', '.join(shipped)}")
    return path


def load_recipe(name: str | Path, changes: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a file, with `changes` such as `optimizer.rate=1e-3`."""
    path = locate(name)
    values = migrations.migrate_recipe(read_mapping(path), path)
    for change in changes:
        dotted_key, separator, text = change.partition("=")
        if not separator:
            raise WdciError(f"{change!r} is not KEY=VALUE")
        *sections, key = dotted_key.split(".")
        location = values
        for section in sections:
            location = location.setdefault(section, {})
            if not isinstance(location, dict):
                raise WdciError(f"{dotted_key}: {section} is not a section")
        location[key] = parse_yaml(text, dotted_key)
        if dotted_key in ("steps", "epochs"):
            values.pop("epochs" if dotted_key == "steps" else "steps", None)
    return validate_model(Recipe, values, path)
