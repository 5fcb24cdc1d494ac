"""The node's parameters: their schema, and declaring it to ROS."""

import difflib
from typing import Any, Literal, get_args

from pydantic import Field, StrictBool, model_validator
from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from wdci_ros.camera.codec import LAYOUTS
from wdci_ros.errors import WdciError
from wdci_ros.files.schemas import validate_model
from wdci_ros.limits import MAX_SIDE
from wdci_ros.settings import COMPILED_SETTINGS, OUTPUT_SETTINGS, EnhancerSettings, PipelineSettings

DYNAMIC_PARAMETERS = ("enabled", *OUTPUT_SETTINGS, *COMPILED_SETTINGS)
_BUILT_IN_PARAMETERS = ("use_sim_time", "start_type_description_service")


class Parameters(PipelineSettings, EnhancerSettings):
    enabled: StrictBool = Field(True, description="False skips the network, and only the network.")
    left_topic: str = Field(
        "left/image_rect", description="The left image. Its camera_info is its sibling."
    )
    right_topic: str = Field(
        "right/image_rect", description="The right image. Empty is for one camera alone."
    )
    side_by_side_topic: str = Field(
        "", description="One image with both views, read in place of those two."
    )
    image_transport: Literal["raw", "compressed"] = Field(
        "raw", description="compressed reads CompressedImage from TOPIC/compressed."
    )
    input_reliability: Literal["auto", "reliable", "best_effort"] = Field(
        "auto", description="auto follows the publisher."
    )
    output_reliability: Literal["reliable", "best_effort"] = Field(
        "reliable", description="OpenVINS and ORB-SLAM3 need reliable."
    )
    queue_size: int = Field(
        5,
        ge=1,
        le=100,
        description="Frames that each topic, and each side of the synchronizer, may hold.",
    )
    expected_width: int = Field(
        0, ge=0, le=MAX_SIDE, description="The width of one input view, to prepare for at start."
    )
    expected_height: int = Field(0, ge=0, le=MAX_SIDE, description="Its height.")
    expected_encoding: Literal[tuple(LAYOUTS)] = Field("rgb8", description="Its encoding.")  # type: ignore[valid-type]
    expected_depth: StrictBool = Field(False, description="Whether to prepare for depth too.")
    fault_timeout_seconds: float = Field(
        30.0,
        ge=0.01,
        le=3600,
        description="The node exits if a pair takes this long, or the network fails for as long.",
    )

    @model_validator(mode="after")
    def _check_topics(self) -> "Parameters":
        if not self.left_topic or (self.side_by_side_topic and not self.right_topic):
            raise ValueError("only right_topic may be empty, and not with side_by_side_topic")
        return self

    @property
    def camera_topics(self) -> list[str]:
        return [topic for topic in (self.left_topic, self.right_topic) if topic]


def declare_parameters(node: Node) -> Parameters:
    """For a node made with `automatically_declare_parameters_from_overrides`, to see typos."""
    provided = {name: node.get_parameter(name).value for name in node.get_parameters_by_prefix("")}
    for name in provided.keys() - Parameters.model_fields.keys() - set(_BUILT_IN_PARAMETERS):
        if similar := difflib.get_close_matches(name, Parameters.model_fields, 1, 0.8):
            raise WdciError(f"unknown parameter {name}; did you mean {similar[0]}?")
        # A file with `/**` may hold other nodes' parameters too.
        node.get_logger().warning(f"parameter {name} is not one of this node's, and is ignored")
    node_values = {
        name: value for name, value in provided.items() if name in Parameters.model_fields
    }
    parameters = validate_model(Parameters, node_values, "bad parameter")
    for name in node_values:
        node.undeclare_parameter(name)
    for name, field in Parameters.model_fields.items():
        value = getattr(parameters, name)
        node.declare_parameter(name, value, _create_descriptor(name, field), ignore_override=True)
    return parameters


def apply_changes(parameters: Parameters, changes: list[Parameter]) -> Parameters:
    values = {
        change.name: change.value for change in changes if change.name in Parameters.model_fields
    }
    return validate_model(Parameters, parameters.model_dump() | values, "bad parameter")


def _create_descriptor(name: str, field: FieldInfo) -> ParameterDescriptor:
    # Dynamic typing lets `1` stand for `1.0`. The schema checks the types.
    descriptor = ParameterDescriptor(
        description=field.description,
        read_only=name not in DYNAMIC_PARAMETERS,
        dynamic_typing=field.annotation is float,
    )
    bounds: dict[str, Any] = {
        key: getattr(rule, key)
        for rule in field.metadata
        for key in ("ge", "le")
        if hasattr(rule, key)
    }
    if field.annotation is float:
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=float(bounds["ge"]), to_value=float(bounds["le"]))
        ]
    elif field.annotation is int:
        descriptor.integer_range = [
            IntegerRange(from_value=bounds["ge"], to_value=bounds["le"], step=1)
        ]
    elif choices := get_args(field.annotation):
        descriptor.additional_constraints = f"One of {', '.join(choices)}."
    return descriptor
