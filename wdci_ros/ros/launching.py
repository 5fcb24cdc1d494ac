"""The launch actions that the launch files share."""

from collections.abc import Callable, Sequence
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, GroupAction, LogInfo, OpaqueFunction
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from wdci_ros.errors import BAD_START
from wdci_ros.ros.launch_arguments import (
    ARGUMENT_DESCRIPTIONS,
    Arguments,
    consume_arguments,
    get_output_namespace,
    get_overrides,
    get_parameter_files,
    resolve_parameter,
)
from wdci_ros.ros.transport import get_profile_environment


def create_description(
    create_actions: Callable[[Arguments], list[Action]], **extras: tuple[str, str]
) -> LaunchDescription:
    """With the enhancer's arguments, and `extras` as pairs of a default and a description."""
    declarations = {name: ("", text) for name, text in ARGUMENT_DESCRIPTIONS.items()} | extras

    def run(context: LaunchContext) -> list[Action]:
        defaults = {name: default for name, (default, _) in declarations.items()}
        arguments, warnings = consume_arguments(
            context.launch_configurations, context.argv, defaults
        )
        return [
            *(LogInfo(msg=f"wdci_ros: {text}") for text in warnings),
            *create_actions(arguments),
        ]

    actions = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in declarations.items()
    ]
    # In a group of their own, the defaults do not become those of the file that includes this one.
    return LaunchDescription([GroupAction(actions), OpaqueFunction(function=run)])


def create_enhancer(arguments: Arguments) -> Node:
    """It is respawned when it ends, unless it could not start with these settings."""
    overrides = {
        name: ParameterValue(value, value_type=type(value))
        for name, value in get_overrides(arguments).items()
    }

    def cancel_respawn(event: Any, _: LaunchContext) -> list[Action]:
        stop = EmitEvent(event=ShutdownProcess(process_matcher=matches_action(node)))
        return [stop] if event.returncode == BAD_START else []

    # The node picks the Fast DDS profile itself, so that each respawn fits the memory then free.
    node = Node(
        package="wdci_ros",
        executable="enhance_node",
        name="stereo_enhancer",
        namespace=arguments["namespace"] or None,
        parameters=[*get_parameter_files(arguments), *[overrides] * bool(overrides)],
        output="screen",
        respawn=True,
        respawn_delay=2.0,
        on_exit=cancel_respawn,
    )
    return node


def create_consumer(
    launch_arguments: Arguments,
    package: str,
    executable: str,
    parameters: Sequence[Any] = (),
    **options: Any,
) -> Node:
    """Another package's node, with the enhancer's namespace, clock and DDS profile."""
    clock = {"use_sim_time": resolve_parameter(launch_arguments, "use_sim_time")}
    return Node(
        package=package,
        executable=executable,
        parameters=[*parameters, clock],
        additional_env=get_profile_environment(),
        output="screen",
        **{"namespace": launch_arguments["namespace"] or None} | options,
    )


def create_point_cloud_node(arguments: Arguments) -> Node:
    """It publishes enhanced/depth/points."""
    namespace = f"{get_output_namespace(arguments)}/depth"
    return create_consumer(
        arguments, "depth_image_proc", "point_cloud_xyz_node", namespace=namespace
    )
