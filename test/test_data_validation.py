"""Training refuses or corrects data that would teach the wrong thing."""

import cv2
import numpy as np
import pytest
import torch
from support import darken, write_pairs

from wdci_ros.errors import WdciError
from wdci_ros.files.images import write_image
from wdci_training.data import data_validation
from wdci_training.data.pack import write_pack
from wdci_training.data.sources import find_clips
from wdci_training.recipe import load_recipe
from wdci_training.synthesis.device.generator import BatchGenerator


def create_clips(directory, pairs):
    return find_clips(
        [write_pairs(directory, pairs, [f"{n:02d}" for n in range(len(pairs))])], False
    )[0]


@pytest.mark.parametrize("kind", ["night", "auto-gain", "unrectified", "swapped", "sound"])
def test_night_and_unrectified_pairs_are_rejected(tmp_path, daylight, kind):
    left, right = daylight[:2]
    pair, tokens = {
        "night": (darken(left, right), "dark or noisy"),
        "auto-gain": (
            [cv2.multiply(view, (5,) * 4) for view in darken(left, right, 6)],
            "or noisy",
        ),
        "unrectified": ((left, np.roll(right, 5, 0)), "is not rectified"),
        "swapped": ((right, left), "swapped"),
        "sound": ((left, right), None),
    }[kind]
    clips = create_clips(tmp_path, [pair])
    if tokens:
        with pytest.raises(WdciError, match=tokens):
            data_validation.validate_data(clips, needs_rectified=True)
    else:
        assert data_validation.validate_data(clips, needs_rectified=True) is None


def test_a_recording_holds_out_its_end_after_a_gap_and_stills_at_intervals(tmp_path, daylight):
    pan = [[view[:100, 6 * n : 6 * n + 160] for view in daylight[:2]] for n in range(30)]
    clips = create_clips(tmp_path / "video", pan)
    training, held_out = data_validation.split_with_gap(clips, 0.1)
    assert held_out == clips[27:] and training == clips[: len(training)] and len(training) < 27
    clips = create_clips(tmp_path / "stills", [pan[11 * n % 30] for n in range(30)])
    assert data_validation.split_with_gap(clips, 0.1)[1] == clips[9::10]


def generate_batch(clips, recipe):
    torch.manual_seed(0)
    return BatchGenerator(recipe, 2, [clip[0] for clip in clips], [], torch.device("cpu"))()


def test_12_bit_real_pairs_keep_their_bits_also_in_a_pack(tmp_path, daylight):
    for kind, gain in (("gt", 16), ("low", 1)):
        write_pairs(
            tmp_path / "data" / kind, [[gain * view.astype(np.uint16) for view in daylight[:2]]]
        )
    write_pack([find_clips([tmp_path / "data"], False)[0][0][0]], tmp_path / "pack", 10**7)
    recipe = load_recipe(
        "finetune", ["cameras={real: 1}", "augmentation={resampled: 1}", "frames=1"]
    )
    for directory in ("data", "pack"):
        sample = generate_batch(find_clips([tmp_path / directory], False)[0], recipe)
        assert len(np.unique(sample["dark"])) > 150 and sample["dark"].max() < 256 / 65535
        assert sample["target"].max() > 0.8


def test_a_run_does_not_resume_on_data_that_was_replaced(wdci, tmp_path, daylight):
    data = write_pairs(tmp_path / "data", [daylight[:2]])
    changes = "batch=2", "crop=[32,64]", "steps=3"
    command = "train", "finetune", "--data", data, "-o", tmp_path / "run", "--set", *changes
    assert "step 1 of 3" in wdci(*command, "--minutes", "0")
    write_pairs(data, [[view[::-1] for view in daylight[:2]]])
    assert "holds a run with other data" in wdci(*command, fails=True)


def test_single_photographs_are_found_in_their_directory_and_in_a_pack(tmp_path, daylight):
    for name in ("photographs/a_left.png", "photographs/b.png", "maps/c.png"):
        write_image(tmp_path / "data" / name, daylight[0])
    clips, ignored = find_clips([tmp_path / "data"], False)
    assert [clip[0].is_stereo for clip in clips] == [False] * 2 and len(ignored) == 1
    write_pack([clip[0] for clip in clips], tmp_path / "pack", 10**7)
    assert len(find_clips([tmp_path / "pack"], False)[0]) == 2
    recipe = load_recipe(
        "wdci-live", ["augmentation={layers: 1}", "crop=[32,64]", "frames=1", "meter_batch=1"]
    )
    assert generate_batch(clips, recipe)["disparity"].min() > 0
