"""Each setting is declared once. What cannot be derived from that is held to it here."""

import inspect
import re

import pytest

from wdci_ros import Enhancer, WdciError
from wdci_ros.cli.main import create_parser
from wdci_ros.files.schemas import parse_yaml, read_mapping, validate_model
from wdci_ros.ros.parameters import Parameters
from wdci_ros.ros.transport import CONFIG
from wdci_ros.settings import EnhancerSettings, PipelineSettings


def read(path):
    return read_mapping(path)["/**"]["ros__parameters"]


def test_the_parameter_file_has_every_default_and_description():
    path = CONFIG / "stereo_enhancer.yaml"
    assert read(path) == Parameters().model_dump()
    comments = {name: text for text, name in re.findall(r"# (.*)\n +(\w+):", path.read_text())}
    assert comments == {name: field.description for name, field in Parameters.model_fields.items()}


def test_the_presets_are_valid():
    paths = (CONFIG / "cameras").iterdir()
    presets = {path.stem: validate_model(Parameters, read(path), path) for path in paths}
    assert {"zed", "realsense", "oak", "kitti", "euroc"} <= presets.keys()
    assert presets["euroc"].rectify


def test_the_manuals_table_has_every_parameter_with_its_default():
    rows = re.findall(
        r"^\| `(\w+)` \| (?:`(.*?)`|empty) \|",
        (CONFIG.resolve().parent / "docs/node.md").read_text(),
        re.M,
    )
    documented = {name: parse_yaml(text, name) if text else "" for name, text in rows}
    assert documented == Parameters().model_dump()


def test_the_enhancer_takes_exactly_its_settings_and_checks_them(eager):
    arguments = inspect.signature(Enhancer).parameters
    assert {
        name: argument.default for name, argument in arguments.items()
    } == EnhancerSettings().model_dump()
    with pytest.raises(WdciError, match="max_disparity: must be 0, or at least 128"):
        Enhancer(max_disparity=5)
    with pytest.raises(WdciError, match="brightness"):
        eager.brightness = 9


def test_every_setting_is_an_option():
    tokens = "bag in -o out --no-cross-view --tolerance 0.002 --scale 0.5 --rectify --threads 1"
    provided = vars(create_parser("bag").parse_args(tokens.split()))
    assert {
        name: provided[name]
        for name in EnhancerSettings.model_fields | PipelineSettings.model_fields
        if name in provided
    } == {
        "cross_view": False,
        "approximate_sync_tolerance_seconds": 0.002,
        "scale": 0.5,
        "rectify": True,
        "threads": 1,
    }
