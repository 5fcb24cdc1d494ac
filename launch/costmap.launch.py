"""The enhancer, with a point cloud and a laser scan for Nav2. It takes its arguments too."""

from launch import Action, LaunchDescription

from wdci_ros.ros.launch_arguments import Arguments, get_output_namespace, parse_value
from wdci_ros.ros.launching import (
    create_consumer,
    create_description,
    create_enhancer,
    create_point_cloud_node,
)


def create_actions(arguments: Arguments) -> list[Action]:
    heights = {
        name: parse_value(float, name, arguments[name]) for name in ("min_height", "max_height")
    }
    # A direction with no point gets +inf, which config/nav2_costmap.yaml does not take for free.
    beams = {"angle_increment": 0.005, "range_max": 8.0, "use_inf": True}
    scanner = create_consumer(
        arguments,
        "pointcloud_to_laserscan",
        "pointcloud_to_laserscan_node",
        [{"target_frame": arguments["base_frame"], **heights, **beams}],
        namespace=f"{get_output_namespace(arguments)}/depth",
        remappings=[("cloud_in", "points")],
    )
    return [create_enhancer(arguments), create_point_cloud_node(arguments), scanner]


def generate_launch_description() -> LaunchDescription:
    return create_description(
        create_actions,
        base_frame=("base_link", "The scan's frame, whose z points up."),
        min_height=("0.15", "Metres above base_frame; lower points are floor."),
        max_height=("2.0", "Metres above base_frame; the robot passes under higher points."),
    )
