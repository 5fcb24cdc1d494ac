"""Run the ROS 2 node. Parameters and remappings follow --ros-args."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "wdci node [--ros-args -p NAME:=VALUE -r FROM:=TO --params-file FILE ...]"


def run(options: Namespace) -> None:
    from wdci_ros.ros.run import run_node

    run_node(options.ros_arguments)
