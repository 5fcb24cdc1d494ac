"""What the launch files compute, without `launch`."""

import pytest

from wdci_ros.ros.launch_arguments import (
    ARGUMENT_DESCRIPTIONS,
    consume_arguments,
    get_output_namespace,
    get_overrides,
    resolve_parameter,
)
from wdci_ros.ros.parameters import Parameters

EMPTY = dict.fromkeys(ARGUMENT_DESCRIPTIONS, "")


def test_every_parameter_is_an_argument_with_the_nodes_default():
    defaults = Parameters().model_dump()
    assert {name: resolve_parameter(EMPTY, name) for name in defaults} == defaults


def test_arguments_override_the_file_which_overrides_the_preset(tmp_path):
    path = tmp_path / "own.yaml"
    path.write_text("/**: {ros__parameters: {right_topic: /own, scale: 0.25}}", "utf-8-sig")
    arguments = EMPTY | {"camera": "oak_v3", "params_file": str(path), "scale": "1"}
    values = [resolve_parameter(arguments, name) for name in ("left_topic", "right_topic", "scale")]
    assert values == ["/oak/left_rectified/image_rect", "/own", 1.0]


def test_overrides_have_their_parameters_types():
    overrides = get_overrides(EMPTY | {"scale": "1", "memory": "False", "right_topic": "none"})
    assert overrides == {"scale": 1, "memory": False, "right_topic": ""}
    assert type(overrides["scale"]) is float


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"threads": "many"}, "threads:=many is not a whole number"),
        ({"camera": "x"}, "not one of euroc"),
        ({"params_file": "absent.yaml"}, "does not exist"),
    ],
)
def test_a_bad_argument_is_reported(arguments, text):
    with pytest.raises((ValueError, FileNotFoundError), match=text):
        resolve_parameter(EMPTY | arguments, "scale")


def test_a_second_include_gets_only_its_own_arguments_and_the_command_lines():
    configurations, argv = {"scale": "0.5", "threads": "1", "namespace": "front"}, ["threads:=1"]
    first, _ = consume_arguments(configurations, argv, EMPTY)
    configurations["namespace"] = "/rear/"
    second, _ = consume_arguments(configurations, argv, EMPTY)
    assert get_overrides(first) == {"scale": 0.5, "threads": 1}
    assert get_overrides(second) == {"threads": 1} and configurations["scale"] == "0.5"
    assert list(map(get_output_namespace, (first, second))) == ["front/enhanced", "/rear/enhanced"]


def test_a_robots_model_and_a_misspelling_give_warnings():
    arguments, warnings = consume_arguments({"model": "robot.urdf"}, ["brightnes:=2"], EMPTY)
    assert not get_overrides(arguments)
    assert "robot.urdf" in warnings[0] and "did you mean brightness?" in warnings[1]
