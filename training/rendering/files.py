"""A rendered clip as files, through a night camera and a daylight one."""

import json
from pathlib import Path

import numpy as np

from wdci_ros.camera.images import Image, to_grey
from wdci_ros.camera.topics import SIDES
from wdci_ros.files.images import write_image
from wdci_training.rendering.clip_renderer import ClipRenderer, RenderedPair
from wdci_training.synthesis.sensor import AutoGain, Sensor

_MONO_SHARE = 0.35


def write_clip(simulate_frame: ClipRenderer, directory: Path, stops: float | None = None) -> None:
    """Without `stops`, the camera is 4 to 8 stops under-exposed."""
    rng = simulate_frame.camera_rng
    sampled_stops, is_mono = rng.uniform(4, 8), rng.random() < _MONO_SHARE
    sensor = Sensor.draw_robot(rng, stops or sampled_stops)
    cameras = {"low": AutoGain(sensor), "gt": AutoGain(sensor.in_daylight())}
    times, poses = [], []
    for index, rendered_pair in enumerate(simulate_frame):
        light = (
            np.stack([to_grey(view)[..., None] for view in rendered_pair.light])
            if is_mono
            else rendered_pair.light
        )
        files = _encode_truth(rendered_pair)
        for kind, camera in cameras.items():
            pixel_dtype = np.uint8 if camera.sensor.output_bits == 8 else np.uint16
            views = np.rint(camera.simulate_frame(light, rng) * np.iinfo(pixel_dtype).max).astype(
                pixel_dtype
            )
            files |= {
                f"{kind}/{side}": view.squeeze() for side, view in zip(SIDES, views, strict=True)
            }
        for location, image in files.items():
            write_image(directory / location / f"{index:06d}.png", image)
        times.append(rendered_pair.time)
        poses.append(rendered_pair.pose[:3].ravel())
    np.savetxt(directory / "poses.txt", poses)
    for kind in cameras:
        np.savetxt(directory / kind / "times.txt", times, "%.9f")
        np.savetxt(
            directory / kind / "calib.txt", [camera.p for camera in simulate_frame.camera.rig]
        )
    metadata = {
        "kind": simulate_frame.kind,
        "camera": simulate_frame.camera.name,
        "rate": simulate_frame.rate,
    }
    metadata |= {"stops": sensor.stops, "gain": sensor.gain, "pedestal": float(sensor.pedestal)}
    (directory / "clip.json").write_text(json.dumps(metadata, indent=1))


def list_clip_files(directory: Path) -> list[Path]:
    """The files of a clip that already exists in `directory`."""
    if not (directory / "clip.json").is_file():
        return []
    locations = [f"{kind}/{side}" for kind in ("low", "gt") for side in SIDES]
    patterns = [
        f"{location}/{'[0-9]' * 6}.png"
        for location in (*locations, "disparity", "occlusion", "flow")
    ]
    patterns += [f"{kind}/{name}.txt" for kind in ("low", "gt") for name in ("times", "calib")]
    return [
        file
        for pattern in (*patterns, "poses.txt", "clip.json")
        for file in directory.glob(pattern)
    ]


def _encode_truth(rendered_pair: RenderedPair) -> dict[str, Image]:
    """In KITTI's formats. The sky gets the smallest representable disparity."""
    assert rendered_pair.truth is not None
    occluded, flow, flow_occluded = rendered_pair.truth
    disparity = np.rint(256 * rendered_pair.disparity[0]).clip(1, None)
    is_valid = ~flow_occluded & (np.abs(flow) < 511).all(2)
    return {
        "disparity": np.where(disparity > 65535, 0, disparity).astype(np.uint16),
        "occlusion": 255 * occluded.astype(np.uint8),
        "flow": np.dstack([np.rint(64 * flow + 2**15).clip(0, 65535), is_valid]).astype(np.uint16),
    }
