"""Train each variant in a list of ablations, and print the table. The same command resumes."""

from argparse import ArgumentParser, Namespace

from wdci_ros.cli.tables import print_table
from wdci_ros.cli.train import add_training_arguments, train


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("list", help="wdci, dci or a file")
    parser.add_argument("--recipe", help="in place of the list's own, for example a shorter one")
    parser.add_argument("--only", nargs="+", metavar="VARIANT")
    add_training_arguments(parser)


def run(options: Namespace) -> None:
    from wdci_training.experiments.ablations import load_ablations

    ablations, results = load_ablations(options.list), {}
    for name, changes in ablations.select_variants(options.only).items():
        trainer = train(options, options.recipe or ablations.recipe, changes, options.output / name)
        results[name] = f"{trainer.step}/{trainer.steps}", trainer.scores
    keys = [
        key
        for key in next(iter(results.values()))[1]
        if key.endswith(("/psnr", "/ssim", "/bad", "/wrong"))
    ]
    if trainer.process.rank == 0:
        rows = (
            [name, steps, *(f"{scores[key]:.3f}" if key in scores else "" for key in keys)]
            for name, (steps, scores) in results.items()
        )
        print_table(["on validation", "steps", *keys], rows)
