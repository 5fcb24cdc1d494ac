"""Enhance image files, directories of them, or video files."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wdci_ros.cli import options as shared
from wdci_ros.errors import WdciError

if TYPE_CHECKING:
    from wdci_ros.offline.clips import Clip, ClipFrame
    from wdci_ros.result import Result

_SETTINGS = ("input_geometry", "rectify", "field_of_view", "bit_depth", "online_rectification")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_views(parser)
    shared.add_layout(parser)
    shared.add_output(parser, "a directory for left/NAME.png and right/NAME.png, or a video file")
    parser.add_argument(
        "--video",
        type=shared.parse_positive,
        metavar="HZ",
        help="the images are a clip at this rate",
    )
    parser.add_argument(
        "--disparity",
        action="store_true",
        help="also write disparity/NAME.png and confidence/NAME.png, or a panel in the video",
    )
    shared.add_settings(parser, "the pipeline", _SETTINGS)
    shared.add_calibration(parser)
    shared.add_enhancer(parser)


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from wdci_ros.files import times
    from wdci_ros.offline.image_directories import prefetch

    if options.single_view and options.disparity:
        raise WdciError("--single-view takes one file or directory, and gives no --disparity")
    clip = shared.find_clip(options.left, options.right, options)
    from wdci_ros.stream import Stream

    is_video = bool(options.video or clip.videos)
    pipeline, engine = shared.create_pipeline(options, is_video), shared.create_engine(options)
    stream, count = Stream(engine, options.disparity, is_video), 0
    stamps = (
        times.create_even_stamps(len(clip.pairs), options.video)
        if options.video and clip.pairs
        else None
    )
    frames = prefetch(clip.iterate_frames(stamps))
    with _open_output(clip, options) as write_result:
        for frame in tqdm(frames, total=len(clip.pairs) or None, unit="pair", disable=None):
            try:
                views = pipeline.preprocess_messages(frame.stereo_messages)
                views, result = pipeline.enhance_frame(
                    views, stream, frame.stereo_messages.stamp / 1e9
                )
                if options.disparity and not result.maps and not is_video:
                    raise WdciError(f"no disparity: {views.faults[-1]}")
            except WdciError as error:
                raise WdciError(f"{frame.source}: {error}") from error
            write_result(frame, result)
            count += 1
    shared.print_warnings(pipeline.diagnostics)
    unit = "images" if options.single_view else "pairs"
    print(f"{count} {unit} written to {options.output} by {engine.description}")


@contextmanager
def _open_output(
    clip: "Clip", options: Namespace
) -> Iterator[Callable[["ClipFrame", "Result"], None]]:
    import numpy as np

    from wdci_ros.camera import depth_images
    from wdci_ros.camera.images import Image, to_8_bits, to_rgb
    from wdci_ros.camera.topics import SIDES
    from wdci_ros.files import videos
    from wdci_ros.offline.image_directories import open_image_directories

    view_count = 1 if options.single_view else 2

    def get_maps(result: "Result") -> tuple[Image, Image]:
        """A frame of a clip whose depth is withheld gets empty maps."""
        empty = np.zeros(result.left.shape[:2], np.float32)
        return (result.disparity, result.confidence) if result.maps else (empty + np.nan, empty)

    def list_images(result: "Result") -> list[Image]:
        if not options.disparity:
            return list(result[:view_count])
        disparity, confidence = get_maps(result)
        return [
            *result,
            depth_images.to_disparity_image(disparity),
            depth_images.to_confidence_image(confidence),
        ]

    def join_panels(result: "Result") -> Image:
        panels = [to_rgb(to_8_bits(view)) for view in result[:view_count]]
        if options.disparity:
            panels.append(depth_images.colourise_disparity(get_maps(result)[0]))
        return np.hstack(panels)

    if not videos.is_video_file(options.output):
        names = [*SIDES[:view_count], *("disparity", "confidence") * options.disparity]
        directories = [options.output / name for name in names]
        with open_image_directories(clip, directories, options.overwrite) as write_images:
            yield lambda frame, result: write_images(frame.name, list_images(result))
        return
    if options.output.suffix.lower() not in videos.WRITABLE_SUFFIXES:
        raise WdciError(f"{options.output} must end in {', '.join(videos.WRITABLE_SUFFIXES)}")
    shared.validate_output_paths(options, options.output)
    with videos.create_video(options.output) as write_frame:
        yield lambda frame, result: write_frame(frame.stereo_messages.stamp, join_panels(result))
