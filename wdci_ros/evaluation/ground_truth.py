"""Adding references, true disparities and true poses to frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wdci_ros.camera.images import Image, describe_image, to_8_bits, to_grey, to_rgb
from wdci_ros.errors import WdciError
from wdci_ros.evaluation import matching
from wdci_ros.evaluation.sources import Frame, Source
from wdci_ros.files.image_directories import get_natural_sort_key, index_images
from wdci_ros.files.images import read_image
from wdci_ros.files.poses import read_poses


def with_references(frames: Iterable[Frame], source: Source, references: Source) -> Iterator[Frame]:
    """Adds reference views. Extra references are ignored, and frames without one are skipped."""
    requested = _match_references(source, references)

    def iterate_matches() -> Iterator[Frame]:
        remaining, other = iter(references), None
        for frame in frames:
            position = requested[frame.position]
            while position is not None and (other is None or other.position < position):
                if (other := next(remaining, None)) is None:
                    break
            if other is None or other.position != position:
                source.diagnostics.append(f"{frame.name} has no reference, and was left out.")
                continue
            dark, bright = frame.views[0], other.views[0]
            if dark.shape[:2] != bright.shape[:2]:
                sizes = f"is {describe_image(dark)}, but its reference is {describe_image(bright)}"
                raise WdciError(f"{frame.name} {sizes}")
            convert_channels = to_grey if dark.ndim == 2 else to_rgb
            yield replace(
                frame, reference=tuple(convert_channels(to_8_bits(view)) for view in other.views)
            )

    return iterate_matches()


def _match_references(source: Source, references: Source) -> Sequence[int | None]:
    if source.names and references.names:
        return _match_by_name(source.names, references.names, "reference")
    source_stamps, others = source.stamps, references.stamps
    if references.names:
        assert source_stamps
        return matching.match_by_count(source_stamps, len(references.names), others, "references")
    assert others
    if source.names:
        if source_stamps and None not in (result := matching.match_by_stamp(source_stamps, others)):
            return result
        locations = matching.match_by_count(
            others, len(source.names), source_stamps, "pairs in the directory"
        )
        inverse = {location: index for index, location in enumerate(locations)}
        return [inverse.get(index) for index in range(len(source.names))]
    assert source_stamps
    result = matching.match_by_stamp(source_stamps, others)
    if 2 * result.count(None) > len(result):
        raise WdciError("most of the bag's stamps are not in the reference, so their frames differ")
    return result


def _match_by_name(names: Sequence[str], others: Sequence[str], label: str) -> list[int]:
    positions = {get_natural_sort_key(name): index for index, name in enumerate(others)}
    if missing := [name for name in names if get_natural_sort_key(name) not in positions]:
        raise WdciError(f"there is no {label} for {missing[0]}")
    return [positions[get_natural_sort_key(name)] for name in names]


def with_disparities(frames: Iterable[Frame], source: Source, directory: Path) -> Iterator[Frame]:
    """KITTI's form: 16-bit, pixels × 256, and 0 where unknown."""
    paths = [path for _, path in sorted(index_images(directory, keep_side=True).items())]
    if source.names:
        positions = _match_by_name(
            source.names, [path.stem for path in paths], f"disparity in {directory}"
        )
    else:
        positions = matching.match_by_count(source.stamps or [], len(paths), None, "disparity maps")

    def add(frame: Frame) -> Frame:
        stored = read_image(path := paths[positions[frame.position]])
        if stored.dtype != np.dtype(np.uint16) or stored.shape != frame.views[0].shape[:2]:
            raise WdciError(
                f"{path} is {describe_image(stored)}; it must be 16-bit grey and of the views' size"
            )
        return replace(
            frame, disparity=np.where(stored > 0, stored / 256, np.nan).astype(np.float32)
        )

    return map(add, frames)


def with_poses(frames: Iterable[Frame], source: Source, path: Path) -> Iterator[Frame]:
    poses, rig_file = read_poses(path), source.pipeline.rig_file
    mount = np.eye(4)
    if poses.is_body_frame:
        if rig_file is None or rig_file.left_on_body is None:
            raise WdciError(
                f"{path} has the IMU's poses; give EuRoC's or Kalibr's --calibration too"
            )
        mount = rig_file.left_on_body
    if poses.stamps is None:
        matrices = [
            poses.matrices[line] for line in _match_lines(source, len(poses.matrices), path)
        ]
        result: Sequence[Image | None] = matrices
    else:
        result = [poses.interpolate_pose(stamp) for stamp in source.stamps or []]
        if not source.stamps or sum(pose is not None for pose in result) < min(len(result), 2):
            raise WdciError(
                f"the frames' stamps are unknown, or are not within the times of {path}"
            )

    def add(frame: Frame) -> Frame:
        if frame.right_camera is None or frame.right_camera.p[3] >= 0:
            raise WdciError(
                "odometry needs the baseline: give --calibration, or a bag with camera_info"
            )
        if (pose := result[frame.position]) is None:
            return frame
        pose = pose @ mount
        if source.rotation is not None:
            pose[:3, :3] = pose[:3, :3] @ source.rotation.T
        return replace(frame, pose=pose)

    return map(add, frames)


def _match_lines(source: Source, count: int, path: Path) -> Sequence[int]:
    """KITTI's poses have a line for each frame, and its images are named by that line."""
    if not source.names:
        return matching.match_by_count(source.stamps or [], count, None, f"poses in {path}")
    if len(source.names) == count:
        return range(count)
    if all(name.isdecimal() and int(name) < count for name in source.names):
        return [int(name) for name in source.names]
    raise WdciError(f"{path} has {count} poses for {len(source.names)} pairs")
