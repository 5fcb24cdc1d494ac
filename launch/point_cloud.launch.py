"""The enhancer, and a point cloud from its own depth. It takes enhance.launch.py's arguments."""

from launch import Action, LaunchDescription

from wdci_ros.ros.launch_arguments import (
    Arguments,
    parse_value,
    resolve_parameter,
)
from wdci_ros.ros.launching import (
    create_consumer,
    create_description,
    create_enhancer,
    create_point_cloud_node,
)
from wdci_ros.ros.transport import CONFIG


def create_actions(arguments: Arguments) -> list[Action]:
    actions = [create_enhancer(arguments), create_point_cloud_node(arguments)]
    if not parse_value(bool, "rviz", arguments["rviz"]):
        return actions
    viewer = create_consumer(
        arguments,
        "rviz2",
        "rviz2",
        arguments=["-d", str(CONFIG / "enhancer.rviz"), "-f", arguments["fixed_frame"]],
        remappings=[("left/image_rect", resolve_parameter(arguments, "left_topic"))],
    )
    return [*actions, viewer]


def generate_launch_description() -> LaunchDescription:
    return create_description(
        create_actions,
        rviz=("false", "Whether to show the images before and after, the depth and the cloud."),
        fixed_frame=("base_link", "RViz's. The left camera's own frame needs no tf."),
    )
