"""Turn a checkpoint of either paper's own code into a weight file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from wdci_ros.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path)
    shared.add_output(parser, "a .safetensors file")


def run(options: Namespace) -> None:
    from wdci_ros.nets import weights
    from wdci_ros.nets.convert import convert

    shared.validate_output_paths(options, options.output)
    network = convert(options.checkpoint)
    weights.save(network, options.output, {"converted_from": options.checkpoint.name})
    print(f"{network.architecture} written to {options.output}")
