"""Write a model as ONNX, for one image size, and check it against PyTorch."""

from argparse import ArgumentParser, Namespace

from wdci_ros.cli import options as shared

_MIN_PSNR = 45.0  # dB


def add_arguments(parser: ArgumentParser) -> None:
    from wdci_ros.settings import COMPILED_SETTINGS

    shared.add_output(parser, "an .onnx file")
    parser.add_argument("--size", type=shared.parse_size, required=True, metavar="WxH")
    parser.add_argument("--mono", action="store_true")
    parser.add_argument("--depth", action="store_true", help="add disparity and confidence")
    parser.add_argument(
        "--precision", choices=("fp16", "fp32"), default="fp16", help="default fp16, for GPUs"
    )
    shared.add_settings(parser, "the network", COMPILED_SETTINGS)


def run(options: Namespace) -> None:
    from wdci_ros.camera.images import check_size
    from wdci_ros.enhancer import Enhancer
    from wdci_ros.errors import WdciError
    from wdci_ros.evaluation.fidelity import psnr
    from wdci_ros.evaluation.sample import create_dark_pair
    from wdci_ros.files.outputs import atomic_write
    from wdci_ros.runtime.export import export_standalone_onnx
    from wdci_ros.stream import Stream

    shared.validate_output_paths(options, options.output)
    if options.output.suffix.lower() != ".onnx":
        raise WdciError(f"{options.output} must end in .onnx")
    reference = shared.create_engine(options, device="cpu", runtime="eager", precision="fp32")
    network = reference.model.network
    if network is None:
        raise WdciError(f"{reference.settings.model} is an export already; give a weight file")
    width, height = options.size
    check_size(width, height, network.max_pixels)
    pair = create_dark_pair(options.size, options.mono)
    spec = reference.get_input_spec(pair, options.depth)
    with atomic_write(options.output) as partial:
        partial.write_bytes(export_standalone_onnx(network, spec, options.precision))
        expected = Stream(reference, is_video=False)(*pair, 0.0)
        agreement = min(map(psnr, Enhancer(partial, device="cpu")(*pair), expected))
        if agreement < _MIN_PSNR:
            raise WdciError(
                f"the export agrees with PyTorch to only {agreement:.1f} dB; try --precision fp32"
            )
    print(f"{options.output} agrees with PyTorch in fp32 to {agreement:.1f} dB")
