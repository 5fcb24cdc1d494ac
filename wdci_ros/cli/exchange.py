"""Exchange the low bands of dark and bright photographs, as in Figure 1 of the WDCI-Net paper."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wdci_ros.cli import options as shared
from wdci_ros.cli.tables import print_table
from wdci_ros.errors import WdciError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a directory with low/ and high/, such as LOL's")
    shared.add_output(parser, "a picture of the first pair", required=False)
    parser.add_argument("--levels", type=shared.parse_count, default=3)
    parser.add_argument("--limit", type=shared.parse_count, default=100, help="pairs; default 100")


def run(options: Namespace) -> None:
    import numpy as np

    from wdci_ros.camera.images import to_8_bits
    from wdci_ros.evaluation.fidelity import psnr
    from wdci_ros.files.images import write_image
    from wdci_ros.files.outputs import validate_output_path
    from wdci_training.data.scenes import find_scenes
    from wdci_training.experiments.band_exchange import exchange_bands

    result = find_scenes([options.data])[0]
    if options.output:
        files = [file for scene in result for file in scene.bright + scene.dark]
        validate_output_path([options.output], files, options.overwrite)
    scenes = [scene for scene in result if scene.dark][: options.limit]
    if not scenes:
        raise WdciError(f"{options.data} has no dark/bright pairs")
    scores = []
    for scene in scenes:
        bright, dark = (to_8_bits(views[0]) for views in scene.read() if views is not None)
        images = dark, *exchange_bands(dark, bright, options.levels)
        scores.append(
            [[psnr(image, reference) for reference in (bright, dark)] for image in images]
        )
        if options.output and scene is scenes[0]:
            write_image(options.output, np.hstack([*images, bright]))
    names = "dark", "bright low band, dark details", "dark low band, bright details"
    rows = (
        [name, *(f"{value:.2f}" for value in row)]
        for name, row in zip(names, np.mean(scores, 0), strict=True)
    )
    print_table([f"PSNR over {len(scenes)} pairs", "to bright", "to dark"], rows)
