"""A bag played through the enhancer. It takes enhance.launch.py's arguments too."""

from pathlib import Path

from launch import Action, LaunchDescription
from launch.actions import ExecuteProcess, Shutdown, TimerAction

from wdci_ros.ros.launch_arguments import (
    Arguments,
    parse_value,
)
from wdci_ros.ros.launching import (
    create_description,
    create_enhancer,
)
from wdci_ros.ros.transport import get_profile_environment


def create_actions(arguments: Arguments) -> list[Action]:
    if not arguments["bag"] or not (bag := Path(arguments["bag"]).expanduser()).exists():
        raise FileNotFoundError(f"bag:={arguments['bag']} must name a rosbag2")
    command = ["ros2", "bag", "play", str(bag), "--rate", arguments["rate"]]
    command += ["--loop"] * parse_value(bool, "loop", arguments["loop"]) + ["--clock"]
    player = ExecuteProcess(
        cmd=command, additional_env=get_profile_environment(), output="screen", on_exit=Shutdown()
    )
    # The player's own --delay would pause before every lap.
    delayed_player = TimerAction(
        period=parse_value(float, "delay", arguments["delay"]), actions=[player]
    )
    return [create_enhancer(arguments | {"use_sim_time": "true"}), delayed_player]


def generate_launch_description() -> LaunchDescription:
    return create_description(
        create_actions,
        bag=("", "A rosbag2."),
        rate=("1.0", "A factor on its speed."),
        delay=("6", "Seconds for the node to start."),
        loop=("false", "Whether to repeat it."),
    )
