"""The enhancer with stereo_image_proc behind it. It takes enhance.launch.py's arguments too."""

from functools import partial

from launch import Action, LaunchDescription

from wdci_ros.ros.launch_arguments import (
    Arguments,
    get_output_namespace,
    parse_value,
    resolve_parameter,
)
from wdci_ros.ros.launching import (
    create_consumer,
    create_description,
    create_enhancer,
)

# The matcher of docs/benchmarks.md. stereo_image_proc's default is plain block matching.
SGBM = {
    "stereo_algorithm": 1,
    "correlation_window_size": 5,
    "P1": 200.0,
    "P2": 800.0,
    "disp12_max_diff": 1,
    "uniqueness_ratio": 10.0,
    "speckle_size": 100,
    "speckle_range": 2,
}


def create_actions(arguments: Arguments) -> list[Action]:
    if arguments["camera"].startswith("zed") and not resolve_parameter(
        arguments, "output_encoding"
    ):
        arguments["output_encoding"] = "bgr8"  # stereo_image_proc takes no colour from ZED's bgra8
    matcher = SGBM | {
        "disparity_range": parse_value(int, "disparity_range", arguments["disparity_range"])
    }
    create_node = partial(
        create_consumer, arguments, "stereo_image_proc", namespace=get_output_namespace(arguments)
    )
    return [
        create_enhancer(arguments),
        create_node("disparity_node", [matcher]),
        create_node("point_cloud_node", remappings=[("left/image_rect_color", "left/image_rect")]),
    ]


def generate_launch_description() -> LaunchDescription:
    return create_description(create_actions, disparity_range=("128", "A multiple of 16."))
