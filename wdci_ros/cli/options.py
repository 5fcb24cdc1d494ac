"""Arguments that several commands share. Unset ones keep the defaults of `wdci_ros.settings`."""

import math
import re
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from wdci_ros.errors import WdciError

if TYPE_CHECKING:
    from wdci_ros.engine import InferenceEngine
    from wdci_ros.files.image_directories import FilePair
    from wdci_ros.offline.clips import Clip
    from wdci_ros.pipeline import Pipeline
    from wdci_ros.settings import PipelineSettings

_OUTPUTS = ("output", "json", "save")
_PATH_OPTIONS = ("model", "models", "left_calibration", "right_calibration", "recipe")
_SIDE_BY_SIDE_HELP = "each image has the left view beside the right one"
_FLAGS = {"approximate_sync_tolerance_seconds": "tolerance"}


def parse_positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"{text} is not above zero")
    return float(text)


def parse_count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def parse_size(text: str) -> tuple[int, int]:
    if not (result := re.fullmatch(r"(\d+)[xX×](\d+)", text)):
        raise ArgumentTypeError(f"{text} is not WIDTHxHEIGHT")
    return int(result[1]), int(result[2])


def add_views(parser: ArgumentParser) -> None:
    parser.add_argument(
        "left", type=Path, help="an image, a video or a directory; alone, one that has both views"
    )
    parser.add_argument("right", type=Path, nargs="?")


def add_layout(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--single-view", action="store_true", help="the input is of one camera")
    group.add_argument("--side-by-side", action="store_true", help=_SIDE_BY_SIDE_HELP)


def add_output(
    parser: ArgumentParser, help_text: str, required: bool = True, default: str | None = None
) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, help=help_text, required=required, default=default
    )
    add_overwrite(parser)


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace what is already there")


def list_input_paths(options: Namespace) -> list[Path]:
    """Every input file and directory in `options`."""
    result = []
    for name, provided in vars(options).items():
        for value in provided if isinstance(provided, list) else [provided]:
            is_path = isinstance(value, Path) or (name in _PATH_OPTIONS and value)
            if is_path and name not in _OUTPUTS:
                result.append(Path(value).expanduser())
    return [path for path in result if path.exists()]


def validate_output_paths(
    options: Namespace, *files: Path, is_own_output: Callable[[Path], bool] = lambda _: False
) -> None:
    from wdci_ros.files import outputs

    outputs.validate_output_path(files, list_input_paths(options), options.overwrite, is_own_output)


def print_warnings(diagnostics: Iterable[object]) -> None:
    for diagnostic in diagnostics:
        print(
            diagnostic
            if getattr(diagnostic, "is_informational", False)
            else f"warning: {diagnostic}",
            file=sys.stderr,
        )


def add_storage(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--storage",
        choices=("sqlite3", "mcap"),
        default="sqlite3",
        help="Humble needs a plugin for mcap",
    )


def add_calibration(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--calibration",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="Kalibr's camchain.yaml, KITTI's calib.txt, or two OpenCV, EuRoC or ROS files",
    )


def add_topics(parser: ArgumentParser, with_layout: bool = False) -> None:
    if with_layout:
        add_layout(parser)
    else:
        parser.add_argument("--side-by-side", action="store_true", help=_SIDE_BY_SIDE_HELP)
    parser.add_argument(
        "--left", metavar="TOPIC", help="found without this, unless the bag is ambiguous"
    )
    parser.add_argument("--right", metavar="TOPIC")


def add_enhancer(parser: ArgumentParser, with_model: bool = True) -> None:
    from wdci_ros.settings import EnhancerSettings

    names = [name for name in EnhancerSettings.model_fields if with_model or name != "model"]
    add_settings(parser, "the network", names)


def add_pipeline(parser: ArgumentParser, with_output: bool = False) -> None:
    from wdci_ros.settings import PipelineSettings

    output_names: tuple[str, ...] = ("output_encoding", "output_transport", "jpeg_quality")
    output_names += ("depth_encoding", "min_depth", "max_depth")
    names = [
        name for name in PipelineSettings.model_fields if with_output or name not in output_names
    ]
    add_settings(parser, "the pipeline", names)
    add_calibration(parser)


def add_settings(parser: ArgumentParser, title: str, names: Iterable[str]) -> None:
    """An option for each of these settings, as its schema declares it."""
    from wdci_ros.settings import EnhancerSettings, PipelineSettings

    fields = EnhancerSettings.model_fields | PipelineSettings.model_fields
    group = parser.add_argument_group(title, argument_default=SUPPRESS)
    for name in names:
        field, flag = fields[name], _FLAGS.get(name, name).replace("_", "-")
        text = (field.description or "").replace("%", "%%")
        if field.annotation is bool and field.default:
            group.add_argument(
                f"--no-{flag}", dest=name, action="store_false", help=f"{text} This turns it off."
            )
        elif field.annotation is bool:
            group.add_argument(f"--{flag}", dest=name, action="store_true", help=text)
        else:
            choices = get_args(field.annotation)
            group.add_argument(
                f"--{flag}",
                dest=name,
                type=type(field.default),
                metavar="|".join(choices) or ("TEXT" if isinstance(field.default, str) else "N"),
                help=f"{text} Default: {field.default}." if field.default != "" else text,
            )


def parse_enhancer_settings(options: Namespace, **changes: Any) -> dict[str, Any]:
    from wdci_ros.settings import EnhancerSettings

    return _parse_settings(EnhancerSettings, vars(options) | changes).model_dump()


def create_engine(options: Namespace, **changes: Any) -> "InferenceEngine":
    from wdci_ros.engine import InferenceEngine

    return InferenceEngine.from_arguments(**parse_enhancer_settings(options, **changes))


def parse_pipeline_settings(options: Namespace, **defaults: Any) -> "PipelineSettings":
    from wdci_ros.settings import PipelineSettings

    if len(files := [str(path) for path in options.calibration]) > 2:
        raise WdciError("--calibration takes one file, or one for each camera")
    defaults |= dict(zip(("left_calibration", "right_calibration"), files, strict=False))
    return _parse_settings(PipelineSettings, defaults | vars(options))


def create_pipeline(options: Namespace, is_video: bool = True, **defaults: Any) -> "Pipeline":
    from wdci_ros.pipeline import Pipeline

    return Pipeline(parse_pipeline_settings(options, **defaults), is_video=is_video)


def _parse_settings(schema: Any, values: dict[str, Any]) -> Any:
    from wdci_ros.files.schemas import validate_model

    return validate_model(
        schema, {name: values[name] for name in schema.model_fields if name in values}, "bad option"
    )


def find_pairs(left: Path, right: Path | None = None) -> "list[FilePair]":
    """Finds the image pairs, and warns about each file that it skips."""
    from wdci_ros.files.image_directories import find_unmatched_files, format_names, pair_files

    pairs = pair_files(left, right)
    if (
        right is None
        and pairs[0].left.parent.name.lower() != "left"
        and pairs[0].left.parent != left
    ):
        print(f"reading {pairs[0].left.parent} and {pairs[0].right.parent}", file=sys.stderr)
    if left.is_dir() and (
        others := find_unmatched_files(pairs[0].left.parent, pairs[0].right.parent)
    ):
        print(f"not images, so left out: {format_names(others)}", file=sys.stderr)
    return pairs


def find_clip(left: Path, right: Path | None, options: Namespace) -> "Clip":
    """Image or video files, in the layout that the options name."""
    from wdci_ros.files.image_directories import list_single_views
    from wdci_ros.files.videos import is_video_file
    from wdci_ros.offline.clips import Clip, Layout

    layout: Layout = "side_by_side" if options.side_by_side else "stereo"
    layout = "single" if options.single_view else layout
    if layout != "stereo" and right:
        raise WdciError("--single-view and --side-by-side take one file or directory")
    paths = [left, right] if right else [left]
    if not any(map(is_video_file, paths)):
        return Clip(
            layout, find_pairs(left, right) if layout == "stereo" else list_single_views(left)
        )
    if not all(map(is_video_file, paths)):
        raise WdciError(f"{left} and {right} must both be videos, or both be images")
    if layout == "stereo" and not right:
        raise WdciError(f"{left} is one video; add the other, --side-by-side or --single-view")
    return Clip(layout, videos=paths)


def add_second_input(parser: ArgumentParser) -> None:
    parser.add_argument(
        "second",
        type=Path,
        nargs="?",
        help="the right camera's video or directory, after the left's",
    )
