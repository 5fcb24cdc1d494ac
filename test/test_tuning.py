"""Measuring a camera from a night bag, and tuning a model to it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_pairs

from wdci_ros import Enhancer
from wdci_ros.evaluation.fidelity import psnr
from wdci_ros.files.bags.reading import open_recording
from wdci_ros.nets import weights
from wdci_ros.nets.live.corrections import FREQUENCIES
from wdci_ros.offline.stereo import StereoReader
from wdci_training.synthesis.cameras import to_linear
from wdci_training.synthesis.filtering import Filtering
from wdci_training.synthesis.sensor import FixedPattern, Sensor
from wdci_training.tuning import comparison
from wdci_training.tuning.burst_sampling import sample_night_bursts
from wdci_training.tuning.measuring import measure_camera

PLAIN = Sensor(stops=5.5, full_well=5000, read_noise=3, row_noise=0, gamma=2.2)
STRIPED = replace(PLAIN, column_noise=2, pattern=FixedPattern(1, 0, 3, 0, 0))
FAST_OPTIONS = ["batch=4", "crop=[32,128]", "rendered={clips: 4, size: [96,192]}"]


def simulate_footage(daylight, sensor, count=8):
    """A grey pan: (frames, views, H, W)."""
    rng, kind = np.random.default_rng(0), np.dtype(f"uint{sensor.output_bits}")
    lights = [to_linear(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)[..., None]) for view in daylight[:2]]
    frames = [
        [sensor.for_view(n)(light[:, 3 * time :][:, :320], rng) for n, light in enumerate(lights)]
        for time in range(count)
    ]
    return np.rint(np.iinfo(kind).max * np.array(frames)[..., 0]).astype(kind)


def measured(daylight, sensor, **options):
    return measure_camera(np.split(simulate_footage(daylight, sensor), 4), **options)


def write_frames_to_bag(wdci, directory, frames):
    write_pairs(directory / "frames", frames, [f"{n:03d}" for n in range(len(frames))])
    wdci("pack", directory / "frames/left", directory / "frames/right", "-o", directory / "night")
    return directory / "night"


def test_fixed_and_temporal_stripes_are_separated_from_other_noise(daylight):
    camera = measured(daylight, STRIPED, gamma=2.2)
    scale = 5000 / camera.electrons_at_white
    assert 0.6 < scale < 1.6 and camera.row_noise * scale < 0.7
    assert camera.column_noise * scale == pytest.approx(2, rel=0.35)
    assert camera.fixed_column_noise * scale == pytest.approx(3, rel=0.35)
    assert camera.stops == pytest.approx(5.5, abs=0.8)


def test_the_black_level_and_a_gamma_curve_are_found(daylight):
    camera = measured(daylight, replace(PLAIN, pedestal=14 / 255))
    assert camera.gamma == pytest.approx(2.2, abs=0.3)
    assert 255 * camera.black_level == pytest.approx(14, abs=2.5)


def test_a_linear_sensor_is_found(daylight):
    camera = measured(daylight, replace(PLAIN, gamma=1.0, output_bits=16, pedestal=0.015, stops=4))
    assert (camera.gamma, camera.bits, camera.channels) == (1, 16, 1)
    assert camera.black_level == pytest.approx(0.015, abs=0.003)


def test_a_cameras_own_blur_is_found(daylight):
    def blur(image):
        return cv2.GaussianBlur(image, (0, 0), 0.8)[..., None]

    camera = measured(daylight, replace(PLAIN, filtering=blur), gamma=2.2)
    expected = np.exp(-2 * (np.pi * 0.8 * np.array(FREQUENCIES)) ** 2)
    assert camera.luma_gains == pytest.approx(expected, abs=0.17)


@given(st.lists(st.floats(0, 3), min_size=12, max_size=12), st.sampled_from([1, 3]))
def test_filtering_keeps_plain_areas_and_gains_of_one_keep_everything(gains, channels):
    image = np.random.default_rng(0).random((12, 14, channels), np.float32)
    plain = 0 * image + image[0, 0]
    assert np.allclose(Filtering(tuple(gains[:6]), tuple(gains[6:]))(plain), plain, atol=1e-4)
    assert np.allclose(Filtering()(image), image, atol=1e-5)


def test_one_command_tunes_resumes_and_compares(wdci, tmp_path, daylight, eager):
    frames = simulate_footage(daylight, STRIPED)
    night, run = write_frames_to_bag(wdci, tmp_path, frames), tmp_path / "run"
    command = ["tune", night, "-o", run, "--gamma", "2.2", "--set", *FAST_OPTIONS, "steps=30"]
    command += ["optimizer.rate=3e-4", "optimizer.warmup_steps=2"]
    output = wdci(*command, "--minutes", "0")
    assert "column noise" in output and "stopped early" in output
    output = wdci(*command)
    assert (
        "step 30 of 30" in output
        and "your bag: bad depth" in output
        and "The tuned model" in output
    )
    assert cv2.imread(str(run / "comparison.png")).shape == (250, 3 * 320, 3)
    stored = weights.read(run / "wdci-live.safetensors")
    assert stored.ranges and stored.provenance["recipe"]["measured"]["fixed_column_noise"] > 1
    assert stored.settings["stripes"] and not stored.settings["equaliser"]
    tuned = Enhancer(run / "wdci-live.safetensors", runtime="eager", precision="fp32")
    before, after = (measure_stripe_level(model(*frames[0])[0]) for model in (eager, tuned))
    assert after < 0.9 * before and psnr(tuned(*daylight[:2])[0], daylight[0]) > 35


def measure_stripe_level(image):
    return np.diff(image.mean(0)).std() / image.mean()


def test_a_model_is_better_only_if_nothing_is_worse():
    before = {"rendered/psnr": 20.0, "rendered/bad": 40.0, "bag/wrong": 5.0}
    assert comparison.is_better(before, before | {"rendered/bad": 35.0})
    assert not comparison.is_better(before, before | {"rendered/psnr": 20.1})
    assert not comparison.is_better(before, before | {"rendered/bad": 30.0, "bag/wrong": 7.0})


@pytest.mark.parametrize(
    ("kind", "expected_text"),
    [("short", "under 4 frames"), ("day", "neither dark nor noisy"), ("frozen", "no noise")],
)
def test_bags_that_show_no_night_noise_are_rejected(wdci, tmp_path, daylight, kind, expected_text):
    dark = simulate_footage(daylight, PLAIN, 3)
    frames = {"short": dark, "day": [daylight[:2]] * 4, "frozen": [dark[0]] * 4}[kind]
    night = write_frames_to_bag(wdci, tmp_path, frames)
    assert expected_text in wdci("tune", night, "-o", tmp_path / "run", fails=True)
    assert "only wdci-live" in wdci("tune", night, "-o", tmp_path, "--model", "dci", fails=True)
    assert not (tmp_path / "run").exists()


def test_a_long_bag_is_sampled_evenly(wdci, tmp_path):
    frames = [np.full((2, 96, 96), n // 4, np.uint8) for n in range(140)]
    with open_recording(path := write_frames_to_bag(wdci, tmp_path, frames)) as recording:
        bursts = sample_night_bursts(
            (pair.stereo_messages for pair in StereoReader(recording).iterate_pairs()), path
        )
    assert [np.unique(burst).tolist() for burst in bursts] == [[n] for n in range(0, 35, 4)]
