"""The enhancer, set up for a camera. Every parameter of the node is an argument."""

from launch import LaunchDescription

from wdci_ros.ros.launching import create_description, create_enhancer


def generate_launch_description() -> LaunchDescription:
    return create_description(lambda arguments: [create_enhancer(arguments)])
