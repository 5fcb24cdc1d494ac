"""Train or fine-tune a network. The same command resumes a stopped run."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from wdci_ros.errors import WdciError


def add_training_arguments(parser: ArgumentParser, data: str = "directories or bags") -> None:
    parser.add_argument("--data", type=Path, nargs="+", default=[], metavar="PATH", help=data)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the run's directory")
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change the recipe",
    )
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument(
        "--minutes", type=float, default=math.inf, help="stop and save after this long"
    )
    parser.add_argument(
        "--workers", type=int, default=0, help="workers that prepare samples during training"
    )


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("recipe", help="finetune, another of the shipped recipes, or a file")
    add_training_arguments(parser)


def train(options: Namespace, recipe_name: str, changes: list[str], directory: Path) -> Any:
    from wdci_ros.files.image_directories import format_names
    from wdci_ros.runtime.allocator import keep_freed_memory
    from wdci_ros.runtime.hardware import choose_device, without_denormals
    from wdci_training.data.sources import find_clips
    from wdci_training.engine.processes import join_process_group
    from wdci_training.engine.trainer import ResourceLimits, Trainer
    from wdci_training.recipe import load_recipe

    keep_freed_memory(keeps_large_blocks=True)
    recipe = load_recipe(recipe_name, [*options.set, *changes])
    if not options.data and not recipe.rendered.clips:
        raise WdciError("give --data, or a recipe with rendered.clips")
    clips, ignored = find_clips(options.data, as_video=recipe.frames > 1)
    with join_process_group(choose_device(options.device).type) as process, without_denormals():
        report_progress = print if process.rank == 0 else lambda _: None
        if ignored:
            report_progress(f"not used, since they are no view of a pair: {format_names(ignored)}")
        trainer = Trainer(recipe, clips, directory, process)
        rendered = f" and {recipe.rendered.clips} rendered" * bool(recipe.rendered.clips)
        held_out = len(clips) - len(trainer.clips)
        report_progress(f"{len(trainer.clips)} clips{rendered} to learn, {held_out} held out")
        trainer.train(ResourceLimits(options.minutes, options.workers))
        report_progress(f"step {trainer.step} of {trainer.steps}: {trainer.result}")
    return trainer


def run(options: Namespace) -> None:
    train(options, options.recipe, [], options.output)
