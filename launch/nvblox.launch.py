"""The enhancer, and nvblox on its depth. It takes the enhancer's arguments too."""

from launch import Action, LaunchDescription

from wdci_ros.camera.topics import DEPTH_TOPICS, get_info_topic
from wdci_ros.ros.launch_arguments import Arguments
from wdci_ros.ros.launching import create_consumer, create_description, create_enhancer

REMAPPINGS = [
    ("camera_0/depth/image", DEPTH_TOPICS[0]),
    ("camera_0/depth/camera_info", get_info_topic(DEPTH_TOPICS[0])),
]


def create_actions(arguments: Arguments) -> list[Action]:
    inputs = {"num_cameras": 1, "use_color": False, "use_lidar": False}
    parameters = [{**inputs, "global_frame": arguments["global_frame"]}]
    parameters += [arguments["nvblox_params_file"]] * bool(arguments["nvblox_params_file"])
    mapper = create_consumer(
        arguments, "nvblox_ros", "nvblox_node", parameters, remappings=REMAPPINGS
    )
    # nvblox's ray caster skips only depths of 0 or less, and not NaN or +inf.
    return [create_enhancer(arguments | {"depth_encoding": "16UC1"}), mapper]


def generate_launch_description() -> LaunchDescription:
    return create_description(
        create_actions,
        global_frame=("odom", "The map's frame."),
        nvblox_params_file=("", "Further parameters for nvblox."),
    )
