"""Play a dark stereo stream, or a bag, through the live node on this machine."""

import time
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from wdci_ros.cli import options as shared

if TYPE_CHECKING:
    from wdci_ros.frames import StereoMessages

_ANIMATED_FRAMES, _ANIMATION_RATE = 30, 15
_MAX_RATE, _TIMED_FRAMES = 30.0, 12
_CPU_SHARE = 0.6  # for the pipeline; the camera, the listener and the transport need the rest


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "bag", type=Path, nargs="?", help="default: a pan over a darkened photograph, at 640x480"
    )
    shared.add_output(
        parser,
        "the before/after picture; an animation goes beside it",
        required=False,
        default="out/demo.png",
    )
    parser.add_argument(
        "--rate",
        type=shared.parse_positive,
        metavar="HZ",
        help="default: the bag's own, or what this machine sustains",
    )
    parser.add_argument(
        "--seconds", type=shared.parse_positive, default=10.0, help="without a bag; default 10"
    )
    parser.add_argument(
        "--save", type=Path, metavar="DIRECTORY", help="keep every pair that the node publishes"
    )
    shared.add_topics(parser)
    shared.add_pipeline(parser)
    shared.add_enhancer(parser)


def read_bag_messages(
    path: Path, left: str | None, right: str | None, tolerance: int | None
) -> "Iterator[StereoMessages]":
    from wdci_ros.files.bags.reading import open_recording
    from wdci_ros.offline.stereo import StereoReader

    with open_recording(path) as recording:
        yield from (
            pair.stereo_messages
            for pair in StereoReader(recording, left, right, tolerance).iterate_pairs()
        )


def _measure_sustainable_rate(options: Namespace, pairs: "Iterable[StereoMessages]") -> float:
    """It also fills the cache of compiled networks, from which the node then starts."""
    from wdci_ros.stream import Stream

    print("timing this machine; the first start compiles the network", flush=True)
    engine = shared.create_engine(options)
    pipeline, stream = shared.create_pipeline(options), Stream(engine, engine.has_depth)
    durations = []
    for pair in pairs:
        start_time = time.perf_counter()
        pipeline(pair, stream)
        durations.append(time.perf_counter() - start_time)
    return min(_CPU_SHARE / median(durations), _MAX_RATE)


def run(options: Namespace) -> None:
    import numpy as np

    from wdci_ros.camera.codec import decode
    from wdci_ros.camera.depth_output import decode_disparity
    from wdci_ros.camera.topics import SIDES, get_stamp
    from wdci_ros.evaluation import sample
    from wdci_ros.evaluation.visualisation import (
        draw_comparison,
        is_comparison_image,
        write_animation,
    )
    from wdci_ros.files.images import check_suffix, write_image
    from wdci_ros.files.outputs import check_no_overlap
    from wdci_ros.ros.loopback import Source, measure_loopback

    check_suffix(options.output)
    animation = options.output.with_name(f"{options.output.stem}-video.webp")
    shared.validate_output_paths(
        options, options.output, animation, is_own_output=is_comparison_image
    )
    if options.save:
        check_no_overlap([options.save / side for side in SIDES], shared.list_input_paths(options))
        shared.validate_output_paths(
            options,
            *(file for side in SIDES for file in options.save.glob(f"{side}/{'[0-9]' * 19}.png")),
        )
    pipeline, settings = shared.create_pipeline(options), shared.parse_enhancer_settings(options)
    source: Source
    if options.bag:
        source = partial(
            read_bag_messages, options.bag, options.left, options.right, pipeline.settings.tolerance
        )
    else:
        pan = partial(
            sample.repeat_pairs,
            sample.create_dark_pan(),
            rig=sample.create_rig(sample.PAN_SIZE, is_pan=True),
        )
        rate = options.rate or _measure_sustainable_rate(options, pan(_TIMED_FRAMES, _MAX_RATE))
        source = partial(pan, max(round(options.seconds * rate), 2), rate)
    disparities: deque[Any] = deque(maxlen=_ANIMATED_FRAMES)
    recent_pairs: deque[tuple[int, Any]] = deque(maxlen=_ANIMATED_FRAMES)

    def on_pair(stamp: int, *messages: Any) -> None:
        recent_pairs.append((stamp, messages))
        for side, message in zip(SIDES, messages, strict=True) if options.save else ():
            write_image(options.save / side / f"{stamp:019d}.png", decode(message)[0])

    def on_disparity(message: Any) -> None:  # rclpy needs a signature, which `deque.append` lacks
        disparities.append(message)

    print("starting the node, a camera and a listener", flush=True)
    parameters = settings | pipeline.settings.model_dump()
    result = measure_loopback(source, options.rate, parameters, on_pair, on_disparity)
    median_latency, tail_latency = 1000 * np.percentile(result.latencies, [50, 99])
    print(
        f"rate: {result.rate:.1f} Hz; {len(result.received)} of {len(result.sent)} pairs delivered"
    )
    print(
        f"latency from publish to receive: median {median_latency:.1f} ms, "
        f"99th percentile {tail_latency:.1f} ms"
    )
    received = {
        stamp: tuple(decode(message_item)[0] for message_item in messages)
        for stamp, messages in recent_pairs
    }
    published = {get_stamp(message): message for message in disparities}
    with_depth, without_depth = [], []
    for stereo_messages in source():
        if enhanced := received.pop(stereo_messages.stamp, None):
            frame, message = (
                pipeline.preprocess_messages(stereo_messages),
                published.get(stereo_messages.stamp),
            )
            without_depth.append(partial(draw_comparison, frame.images, enhanced))
            if message and frame.rig and frame.rig[1].is_rectified:
                with_depth.append(partial(without_depth[-1], decode_disparity(message), frame.rig))
    drawings = with_depth or without_depth
    write_image(options.output, drawings[-1]())
    write_animation(animation, [draw(scale=0.5) for draw in drawings], _ANIMATION_RATE)
    shared.print_warnings(pipeline.diagnostics)
    print(f"before and after: {options.output} and {animation}")
