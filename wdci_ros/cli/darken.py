"""Make dark pairs out of daylight ones, as training does."""

from argparse import ArgumentParser, Namespace

from wdci_ros.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_views(parser)
    shared.add_output(parser, "gets left/NAME.png and right/NAME.png")
    parser.add_argument(
        "--camera",
        choices=("sensor", "paper"),
        default="sensor",
        help="a physical camera, or the papers' recipe",
    )
    parser.add_argument(
        "--stops",
        type=shared.parse_positive,
        default=5.0,
        help="the sensor's under-exposure; default 5",
    )
    parser.add_argument(
        "--full-well",
        type=shared.parse_positive,
        default=6000.0,
        metavar="ELECTRONS",
        help="fewer is noisier; default 6000",
    )
    parser.add_argument("--uneven", action="store_true", help="light the scene unevenly")
    parser.add_argument("--mono", action="store_true", help="use a mono sensor")
    parser.add_argument(
        "--video", action="store_true", help="keep one camera and light for all pairs"
    )
    parser.add_argument("--seed", type=int, default=0)


def run(options: Namespace) -> None:
    import numpy as np
    from tqdm import tqdm

    from wdci_ros.camera.images import Image, to_8_bits, to_grey
    from wdci_ros.camera.topics import SIDES
    from wdci_ros.offline.image_directories import transform_files
    from wdci_training.synthesis import darkening
    from wdci_training.synthesis.sensor import Sensor

    pairs, seed = shared.find_pairs(options.left, options.right), abs(options.seed)

    def darken_pair(index: int, *views: Image) -> tuple[Image, Image]:
        setting = np.random.default_rng([seed, 0, 0 if options.video else index])
        if options.camera == "paper":
            night = darkening.draw_paper_degradation(
                setting, str(pairs[index].left), float(options.uneven)
            )
        else:
            light = darkening.draw_light_field(setting, float(options.uneven))
            night = darkening.LowLightDegradation(Sensor(options.stops, options.full_well), light)
        left, right = (to_8_bits(to_grey(view) if options.mono else view) for view in views)
        return night.degrade_pair(left, right, np.random.default_rng([seed, 1, index]))

    written_files = transform_files(
        pairs, darken_pair, [options.output / side for side in SIDES], options.overwrite
    )
    count = sum(1 for _ in tqdm(written_files, total=len(pairs), unit="pair", disable=None))
    print(f"{count} pairs written to {options.output}")
