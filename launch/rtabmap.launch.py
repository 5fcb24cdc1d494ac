"""The enhancer, and RTAB-Map in RGB-D mode on its output. It takes the enhancer's arguments too."""

from launch import Action, LaunchDescription

from wdci_ros.camera.topics import DEPTH_TOPICS, get_info_topic, get_output_topic
from wdci_ros.ros.launch_arguments import Arguments, parse_value
from wdci_ros.ros.launching import create_consumer, create_description, create_enhancer

REMAPPINGS = [
    ("rgb/image", get_output_topic("left")),
    ("rgb/camera_info", get_info_topic(DEPTH_TOPICS[0])),
    ("depth/image", DEPTH_TOPICS[0]),
]


def create_actions(arguments: Arguments) -> list[Action]:
    has_odometry = parse_value(bool, "visual_odometry", arguments["visual_odometry"])
    common = {"frame_id": arguments["base_frame"], "approx_sync": False}
    # The robot's own odometry has other stamps, so that is read from tf.
    odometry = {"subscribe_odom_info": True} if has_odometry else {"odom_frame_id": "odom"}
    nodes = [("rtabmap_slam", "rtabmap", [{**common, "subscribe_depth": True, **odometry}])]
    nodes += [("rtabmap_odom", "rgbd_odometry", [common])] * has_odometry
    consumers = (create_consumer(arguments, *node, remappings=REMAPPINGS) for node in nodes)
    return [create_enhancer(arguments), *consumers]


def generate_launch_description() -> LaunchDescription:
    return create_description(
        create_actions,
        base_frame=("base_link", "The robot's frame."),
        visual_odometry=("true", "False uses the robot's own odom frame."),
    )
