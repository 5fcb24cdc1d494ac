"""Score models against common baselines, on image directories or a bag."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from wdci_ros.cli import options as shared
from wdci_ros.cli.tables import print_table
from wdci_ros.errors import WdciError

if TYPE_CHECKING:
    from wdci_ros.engine import InferenceEngine
    from wdci_ros.evaluation.comparison import Comparison
    from wdci_ros.evaluation.sources import Frame, Source

_BY_KIND = (
    "psnr",
    "bad",
    "too_far",
    "too_near",
    "bm_bad",
    "bm_too_far",
    "bm_too_near",
    "own_bad",
    "marked",
    "false_obstacle",
    "own_marked",
    "own_false_obstacle",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, help="a bag, a video, a directory, or clips from `wdci render`"
    )
    shared.add_second_input(parser)
    shared.add_output(parser, "a directory for report.html and report.json", required=False)
    parser.add_argument("--models", "--model", nargs="*", default=["wdci-live"], metavar="MODEL")
    parser.add_argument(
        "--reference", type=Path, help="the same frames in daylight, as a directory or a bag"
    )
    parser.add_argument(
        "--disparity",
        type=Path,
        metavar="DIRECTORY",
        help="true disparities, in KITTI's 16-bit form",
    )
    parser.add_argument(
        "--poses", type=Path, metavar="FILE", help="true poses, in KITTI's, TUM's or EuRoC's form"
    )
    parser.add_argument(
        "--video",
        type=shared.parse_positive,
        metavar="HZ",
        help="the directory is a clip at this rate",
    )
    parser.add_argument(
        "--skip", type=shared.parse_count, default=0, metavar="N", help="pairs to pass over first"
    )
    parser.add_argument(
        "--limit",
        type=shared.parse_count,
        default=300,
        metavar="N",
        help="pairs to score at most; default 300",
    )
    shared.add_topics(parser, with_layout=True)
    shared.add_pipeline(parser)
    shared.add_enhancer(parser, with_model=False)


def run(options: Namespace) -> None:
    from wdci_ros.evaluation import clip_sets, report

    clips = clip_sets.find_clips(options.input)
    if options.output:
        directories = [options.output / clip.name for clip in clips] or [options.output]
        files = [directory / name for directory in directories for name in report.FILES]
        shared.validate_output_paths(options, *files, is_own_output=report.is_report)
    models = {model: shared.create_engine(options, model=model) for model in options.models}
    if clips:
        _score_clips(clips, options, models)
        return
    comparison = _compare_methods(options, models)
    print(*comparison.get_verdict(), "", sep="\n")
    rows = (
        [score.title, *map(score.format_value, values)] for score, values in comparison.get_table()
    )
    print_table([f"{len(comparison.names)} pairs", *comparison.scorers], rows)
    print("", *comparison.list_regressions(), *comparison.diagnostics, sep="\n")
    if options.output:
        report.write_report(comparison, str(options.input), options.output)
        print(f"report: {options.output / 'report.html'}")


def _score_clips(
    clips: Mapping[Path, str], options: Namespace, models: "Mapping[str, InferenceEngine]"
) -> None:
    from wdci_ros.evaluation import clip_sets, report
    from wdci_ros.evaluation.verdict import find_regressions, write_verdict

    summaries = []
    for clip, kind in clips.items():
        locations = {
            "input": "low",
            "reference": "gt",
            "disparity": "disparity",
            "poses": "poses.txt",
        }
        provided: dict[str, object] = {
            name: clip / location for name, location in locations.items()
        }
        provided["calibration"] = [clip / "low" / "calib.txt"]
        comparison = _compare_methods(
            Namespace(**vars(options) | provided), models, is_rectified=True
        )
        summaries.append((kind, comparison.get_summary()))
        if options.output:
            report.write_report(comparison, str(clip), options.output / clip.name)
    kinds = clip_sets.average_by_kind(summaries)
    for kind, summary in kinds.items():
        for model in models if kind != clip_sets.ALL else ():
            for regression in find_regressions(summary, model):
                print(f"{model} does harm on {kind}: {regression}.")
    by_clip = {name: [summary[name] for _, summary in summaries] for name in kinds[clip_sets.ALL]}
    print(*write_verdict(kinds[clip_sets.ALL], list(models), by_clip), "", sep="\n")
    rows = (
        [kind, method, *(f"{scores[key]:.1f}" if key in scores else "" for key in _BY_KIND)]
        for kind, summary in kinds.items()
        for method, scores in summary.items()
    )
    print_table([f"{len(clips)} clips", "method", *_BY_KIND], rows)


def _compare_methods(
    options: Namespace, models: "Mapping[str, InferenceEngine]", is_rectified: bool = False
) -> "Comparison":
    from tqdm import tqdm

    from wdci_ros.evaluation import ground_truth
    from wdci_ros.evaluation.comparison import Comparison

    diagnostics: list[str] = []
    with ExitStack() as stack:
        sources = [
            _open_source(path, options, stack, diagnostics)
            for path in (options.input, options.reference)
            if path
        ]
        if not (is_rectified or options.single_view):
            # The reference comes first, since daylight gives the best alignment measurement.
            for input_source, label in reversed(
                list(zip(sources, (options.input, options.reference), strict=False))
            ):
                input_source.ensure_rectified(label, sources[-1].pipeline.settings.rectify)
        source = sources[0]
        frames: Iterator[Frame] = iter(source)
        if options.reference:
            frames = ground_truth.with_references(frames, source, sources[1])
        if options.disparity:
            frames = ground_truth.with_disparities(frames, source, options.disparity)
        if options.poses:
            frames = ground_truth.with_poses(frames, source, options.poses)
        is_video = bool(not source.names or options.video or options.poses)
        comparison = Comparison(models, is_video, not options.single_view, diagnostics)
        selected_frames = islice(frames, options.skip, options.skip + options.limit)
        comparison.run(tqdm(selected_frames, unit="pair", leave=False, disable=None))
        if not comparison.names:
            raise WdciError(f"{options.input} has no pairs after the first {options.skip}")
        if next(frames, None) is not None:
            diagnostics.append(
                f"Only {options.limit} pairs were scored. --skip and --limit choose others."
            )
        diagnostics += dict.fromkeys(
            str(diagnostic)
            for input_source in sources
            for diagnostic in (*input_source.diagnostics, *input_source.pipeline.warnings)
        )
    return comparison


def _open_source(
    path: Path, options: Namespace, stack: ExitStack, diagnostics: list[str]
) -> "Source":
    from wdci_ros.evaluation.sources import BagSource, ClipSource
    from wdci_ros.files.bags.reading import is_bag, open_recording
    from wdci_ros.offline.stereo import StereoReader

    settings = shared.parse_pipeline_settings(options)
    if not is_bag(path):
        second = options.second if path == options.input else None
        return ClipSource(shared.find_clip(path, second, options), settings, options.video)
    recording = stack.enter_context(open_recording(path))
    new_reader = partial(
        StereoReader,
        recording,
        options.left,
        options.right,
        settings.tolerance,
        options.single_view,
        options.side_by_side,
    )
    diagnostics.append(f"{path.name}: {' and '.join(new_reader().images)}.")
    stack.callback(diagnostics.extend, recording.damage)
    return BagSource(new_reader, settings)
