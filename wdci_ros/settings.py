"""Each setting's one declaration.

`Enhancer`'s checks, the commands' options and the node's parameters are derived from these, and a
test holds the parameter file and the launch file to them. Users read the descriptions.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool, model_validator

from wdci_ros.camera.codec import OUTPUT_ENCODINGS
from wdci_ros.camera.depth_output import DepthEncoding, DepthFormat
from wdci_ros.files.schemas import StrictModel

# A change of these needs a new compilation.
COMPILED_SETTINGS = ("model", "cross_view", "memory", "max_disparity", "strength", "output_mode")
OUTPUT_SETTINGS = ("brightness", "min_confidence", "depth_filter")  # these need none


def _require_zero_or_minimum(minimum: int) -> AfterValidator:
    def check(value: float) -> float:
        if 0 < value < minimum:
            raise ValueError(f"must be 0, or at least {minimum}")
        return value

    return AfterValidator(check)


def _validate_strength(value: float) -> float:
    if -1 < value < 0:
        raise ValueError("must be -1, or from 0 to 1")
    return value


def _validate_encoding(encoding: str) -> str:
    if encoding and encoding not in OUTPUT_ENCODINGS:
        raise ValueError(f"must be empty or one of {', '.join(OUTPUT_ENCODINGS)}")
    return encoding


class EnhancerSettings(StrictModel):
    """The arguments of `Enhancer`."""

    model: str = Field(
        "wdci-live",
        description="wdci-live, wdci-live-open, wdci, dci, a weight file or an exported .onnx.",
    )
    device: str = Field("auto", description="auto, cpu, cuda or cuda:N.")
    precision: Literal["auto", "fp32", "fp16", "bf16", "int8"] = Field(
        "auto", description="auto takes the fastest that the device has."
    )
    runtime: Literal["auto", "openvino", "onnxruntime", "graph", "triton", "tensorrt", "eager"] = (
        Field("auto", description="auto takes the fastest that builds and gives right results.")
    )
    threads: int = Field(
        0, ge=0, le=256, description="CPU threads for the network; 0 uses every core."
    )
    brightness: float = Field(
        1.0,
        ge=0.25,
        le=4.0,
        description="The brightness target, as a factor on the level that the model chooses.",
    )
    cross_view: StrictBool = Field(True, description="Whether the views help each other.")
    memory: StrictBool = Field(True, description="Whether past frames help the present one.")
    max_disparity: Annotated[int, _require_zero_or_minimum(128)] = Field(
        0,
        ge=0,
        le=2048,
        description="How far wdci-live searches, in pixels, from 128; 0 is a tenth of the width.",
    )
    strength: Annotated[float, AfterValidator(_validate_strength)] = Field(
        -1.0,
        ge=-1,
        le=1,
        description="How much enhancement to use, from 0 to 1; -1 follows the light and noise.",
    )
    output_mode: Literal["matching", "viewing"] = Field(
        "matching",
        description="matching keeps some noise for stereo matchers; viewing is fully denoised.",
    )
    min_confidence: float = Field(
        0.8, ge=0, le=1, description="Depth that is less likely than this to be right is left out."
    )
    depth_filter: StrictBool = Field(
        True, description="Leave out small speckles of depth, and flying pixels at depth edges."
    )


class PipelineSettings(StrictModel):
    input_geometry: Literal["auto", "raw", "rectified"] = Field(
        "auto", description="Whether the images are raw or rectified; auto looks at them."
    )
    rectify: StrictBool = Field(False, description="Rectify raw images, and publish them so.")
    online_rectification: StrictBool = Field(
        True, description="Measure and correct a drift of the right camera's rows."
    )
    left_calibration: str = Field(
        "",
        description="A file to use for camera_info. Kalibr's and KITTI's have both cameras.",
    )
    right_calibration: str = Field(
        "", description="The right camera's file, for ROS's and EuRoC's forms."
    )
    field_of_view: Annotated[float, _require_zero_or_minimum(10)] = Field(
        0.0,
        ge=0,
        le=160,
        description="Degrees across, after rectifying; 0 keeps the calibration's if usable.",
    )
    scale: float = Field(
        1.0, ge=0.05, le=1.0, description="Shrinks the images, and camera_info with them."
    )
    bit_depth: Annotated[int, _require_zero_or_minimum(8)] = Field(
        0,
        ge=0,
        le=16,
        description="The bits in use in 16-bit input, from 8, to stretch; 0 infers them.",
    )
    output_encoding: Annotated[str, AfterValidator(_validate_encoding)] = Field(
        "",
        description="For example mono8 or rgb8. Empty keeps the input's; Bayer and YUV give rgb8.",
    )
    output_transport: Literal["raw", "jpeg", "png"] = Field(
        "raw", description="jpeg and png publish CompressedImage on image_rect/compressed."
    )
    jpeg_quality: int = Field(95, ge=1, le=100, description="For jpeg output.")
    depth_encoding: DepthEncoding = Field(
        "32FC1", description="32FC1 is metres, and 16UC1 is millimetres."
    )
    min_depth: float = Field(0.0, ge=0, le=1000, description="In metres; nearer depth is -inf.")
    max_depth: float = Field(
        0.0, ge=0, le=1000, description="In metres; farther depth is +inf. 0 is no limit."
    )
    approximate_sync: StrictBool = Field(
        True, description="Whether stamps may differ within a pair."
    )
    approximate_sync_tolerance_seconds: float = Field(
        0.0,
        ge=0,
        le=1,
        description="By how much; 0 is 15 ms. Never more than 0.4 of the frame period.",
    )

    @model_validator(mode="after")
    def _check_depth_range(self) -> "PipelineSettings":
        if 0 < self.max_depth <= self.min_depth:
            raise ValueError(
                f"max_depth {self.max_depth:g} must exceed min_depth {self.min_depth:g}"
            )
        return self

    @property
    def depth_format(self) -> DepthFormat:
        return DepthFormat(self.depth_encoding, self.min_depth, self.max_depth)

    @property
    def tolerance(self) -> int | None:
        """In nanoseconds, as `StereoSynchronizer` takes it."""
        return (
            (round(self.approximate_sync_tolerance_seconds * 1e9) or None)
            if self.approximate_sync
            else 0
        )
