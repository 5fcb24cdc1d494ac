"""What the launch files compute from their arguments.

It runs in the system's Python, which has none of our libraries, and it does not import `launch`.
"""

import difflib
import re
from collections.abc import Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from wdci_ros.ros.transport import CONFIG

Arguments = dict[str, str]  # empty where none was given
_DEFAULTS_FILE = (CONFIG / "stereo_enhancer.yaml").read_text()
_DEFAULTS = yaml.safe_load(_DEFAULTS_FILE)["/**"]["ros__parameters"] | {"use_sim_time": False}
_PRESETS = {path.stem: path for path in sorted((CONFIG / "cameras").glob("*.yaml"))}
ARGUMENT_DESCRIPTIONS = {
    "camera": f"A preset: {', '.join(_PRESETS)}.",
    "namespace": "Of the node and its output.",
    "params_file": "Overrides the preset.",
    "use_sim_time": "Whether to follow /clock.",
    **{name: text for text, name in re.findall(r"# (.*)\n +(\w+):", _DEFAULTS_FILE)},
}
_MODEL_PATTERN = re.compile(r"wdci(-[-\w]+)?|dci|.*\.(safetensors|onnx)", re.I)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class _ConsumedValue(str):
    """An argument that one include has used. Launch keeps it, and it must not reach the next."""


def consume_arguments(
    configurations: MutableMapping[str, str], argv: Sequence[str], defaults: Mapping[str, str]
) -> tuple[Arguments, list[str]]:
    """This include's arguments, and warnings. All launch files share `configurations`."""
    arguments, warnings = dict(defaults), []
    for name in defaults.keys() & configurations.keys():
        value = configurations[name]
        is_global = name == "use_sim_time" or f"{name}:={value}" in argv
        if value and (is_global or not isinstance(value, _ConsumedValue)):
            arguments[name], configurations[name] = str(value), _ConsumedValue(value)
    if arguments["model"] and not _MODEL_PATTERN.fullmatch(arguments["model"]):
        warnings.append(f"model:={arguments['model']} is no enhancer's model, so it is ignored")
        arguments["model"] = ""
    for name in {argument.partition(":=")[0] for argument in argv} - defaults.keys():
        for similar in difflib.get_close_matches(name, defaults, 1, 0.85):
            warnings.append(f"{name} is not one of its arguments; did you mean {similar}?")
    return arguments, warnings


def get_overrides(arguments: Arguments) -> dict[str, Any]:
    """The node's parameters that arguments set, each in its own type."""
    return {
        # A launch line cannot hold an empty value.
        name: ""
        if (name, text) == ("right_topic", "none")
        else parse_value(type(default), name, text)
        for name, default in _DEFAULTS.items()
        if (text := arguments[name])
    }


def get_parameter_files(arguments: Arguments) -> list[Path]:
    """In rising order of precedence."""
    camera, params_file = arguments["camera"], arguments["params_file"]
    if camera not in ("", *_PRESETS):
        raise ValueError(f"camera:={camera} is not one of {', '.join(_PRESETS)}")
    paths = [_PRESETS[camera]] if camera else []
    if params_file:
        paths.append(Path(params_file).expanduser())
        if not paths[-1].is_file():  # launch_ros would only warn
            raise FileNotFoundError(f"params_file {paths[-1]} does not exist")
    return paths


def resolve_parameter(arguments: Arguments, name: str) -> Any:
    """The value that the node will have, unless a file addresses the node by its name."""
    values = dict(_DEFAULTS)
    for path in get_parameter_files(arguments):
        wildcard = yaml.safe_load(path.read_text("utf-8-sig")).get("/**", {})
        values |= wildcard.get("ros__parameters", {})
    return (values | get_overrides(arguments))[name]


def get_output_namespace(arguments: Arguments) -> str:
    namespace = arguments["namespace"]
    return f"{namespace.rstrip('/')}/enhanced" if namespace else "enhanced"


def parse_value(value_type: type, name: str, text: str) -> Any:
    try:
        return _BOOLEANS[text.lower()] if value_type is bool else value_type(text)
    except (KeyError, ValueError):
        expected = {bool: "true or false", int: "a whole number"}.get(value_type, "a number")
        raise ValueError(f"{name}:={text} is not {expected}") from None
