"""Tune a model to your camera, from a night bag. The same command resumes a stopped run."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wdci_ros.cli import options as shared
from wdci_ros.cli.train import add_training_arguments, train


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("night", type=Path, help="a bag, a video or a directory, recorded at night")
    shared.add_second_input(parser)
    add_training_arguments(parser, data="daylight bags or directories of the same robot, if any")
    parser.add_argument(
        "--model", default="wdci-live", help="to start from: wdci-live, wdci-live-open or a file"
    )
    parser.add_argument(
        "--gamma", type=shared.parse_positive, help="the camera's tone curve, if known; 1 is linear"
    )
    shared.add_topics(parser, with_layout=True)


def run(options: Namespace) -> None:
    from wdci_ros.errors import WdciError
    from wdci_ros.nets import weights
    from wdci_training.tuning.burst_sampling import sample_night_bursts
    from wdci_training.tuning.measuring import measure_camera
    from wdci_training.tuning.plan import get_recipe_changes

    if (architecture := weights.read(options.model).architecture) != "wdci-live":
        raise WdciError(f"{options.model} holds {architecture}, and only wdci-live can be tuned")
    bursts = sample_night_bursts(_read_bursts(options), options.night)
    print(f"measuring the camera in {options.night}", flush=True)
    camera = measure_camera(bursts, options.gamma)
    print(camera.description, flush=True)
    options.set = [*get_recipe_changes(camera, options.model, bool(options.data)), *options.set]
    trainer = train(options, "tune", [], options.output)
    if trainer.step < trainer.steps:
        print("stopped early; the same command goes on")
    elif trainer.process.rank == 0:
        _compare_models(options, trainer, bursts)


def _read_bursts(options: Namespace) -> Iterator[Any]:
    from wdci_ros.files.bags.reading import is_bag, open_recording
    from wdci_ros.offline.stereo import StereoReader

    if options.night.exists() and not is_bag(options.night):
        clip = shared.find_clip(options.night, options.second, options)
        yield from (frame.stereo_messages for frame in clip.iterate_frames())
        return
    with open_recording(options.night) as recording:
        reader = StereoReader(
            recording, options.left, options.right, None, True, options.side_by_side
        )
        yield from (pair.stereo_messages for pair in reader.iterate_pairs())


def _compare_models(options: Namespace, trainer: Any, bursts: list[Any]) -> None:
    import numpy as np

    from wdci_ros.camera.images import apply_gain, compute_gain, to_8_bits, to_rgb
    from wdci_ros.cli.tables import print_table
    from wdci_ros.files.images import write_image
    from wdci_training.tuning import comparison

    cases = list(comparison.create_cases(trainer.recipe.measured, bursts, trainer.recipe.rendered))
    (scores_before, old_image), (scores_after, new_image) = (
        comparison.score_model(model, cases, options.device)
        for model in (options.model, trainer.result)
    )
    rows = (
        (
            comparison.MEASURES[key].title,
            f"{scores_before[key]:.1f}",
            f"{scores_after[key]:.1f}",
            change,
        )
        for key, change in comparison.describe_changes(scores_before, scores_after).items()
    )
    print_table(("", "before", "after", ""), rows)
    dark, image_array = cases[-1].frames[-1, 0], options.output / "comparison.png"
    plain = to_rgb(to_8_bits(apply_gain(dark, compute_gain([dark]))))
    write_image(image_array, np.hstack([plain, old_image, new_image]))
    print(f"{image_array} shows one of your frames with a plain gain, before and after.")
    if comparison.is_better(scores_before, scores_after):
        print(f"The tuned model is better. Use it as: --model {trainer.result}")
    else:
        print(f"The tuned model is no better. Keep {options.model}.")
