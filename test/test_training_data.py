import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import darken, write_pairs

from wdci_ros.errors import WdciError
from wdci_ros.evaluation import depth
from wdci_ros.files.images import read_image, write_image
from wdci_training.data import labels
from wdci_training.data.clips import split_clips
from wdci_training.data.crops import CropViews, crop_views, resample_frame
from wdci_training.data.scenes import find_scenes
from wdci_training.recipe import Augmentation
from wdci_training.synthesis import darkening
from wdci_training.synthesis.cameras import Mosaic
from wdci_training.synthesis.sensor import Sensor

seeds = st.integers(0, 10**6)
LAYOUTS = {
    "Flickr1024": ["Train/001_L.png", "Train/001_R.png"],
    "KITTI 2015": ["training/image_2/000000_10.png", "training/image_3/000000_10.png"],
    "KITTI 2012": ["training/colored_0/000000_10.png", "training/colored_1/000000_10.png"],
    "KITTI raw": ["drive/image_02/data/0000000000.png", "drive/image_03/data/0000000000.png"],
    "Middlebury 2014": ["Piano/im0.png", "Piano/im1.png"],
    "Middlebury 2006": ["Aloe/view1.png", "Aloe/view5.png"],
    "Holopix50k": ["train/left/-La_r_b_left.jpg", "train/right/-La_r_b_right.jpg"],
    "the papers'": ["gt/left/1.png", "gt/right/1.png", "low/left/1.png", "low/right/1.png"],
    "LOL": ["our485/high/2.png", "our485/low/2.png"],
    "plain": ["Left/ü 7.JPG", "Right/ü 007.jpg"],
}


def touch(root, names):
    for name in names:
        write_image(root / name, np.zeros((8, 8, 3), np.uint8))
    return [root / name for name in names]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_data_sets_are_read_as_downloaded(tmp_path, layout):
    paths = touch(tmp_path, LAYOUTS[layout])
    others = touch(
        tmp_path, ["Piano/im1E.png", "Piano/mask0nocc.png", "training/disp_occ_0/000000_10.png"]
    )
    (scene,), ignored = find_scenes([tmp_path])
    assert [*scene.bright, *scene.dark] == paths and ignored == others


def test_unmatched_and_unreadable_files_are_reported_before_training(wdci, tmp_path):
    unpaired_files, *_ = touch(
        tmp_path, ["left/0.png", "left/1.png", "right/1.png", "left/2.png", "right/2.png"]
    )
    with pytest.raises(WdciError, match=r"no partner for .*left/0\.png"):
        find_scenes([tmp_path])
    unpaired_files.unlink()
    for name in ("left/1.png", "right/2.png"):
        (tmp_path / name).write_text("broken")
    error = wdci("train", "dci", "--data", tmp_path, "-o", tmp_path / "run", fails=True)
    assert "left/1.png" in error and "right/2.png" in error and not (tmp_path / "run").exists()


@given(st.integers(1, 200), st.floats(0, 0.5))
def test_validation_and_training_clips_are_disjoint(count, share):
    training, held_out = split_clips(list(range(count)), share)
    assert (
        sorted(training + held_out) == list(range(count))
        and len(held_out) == int(count * share)
        and training
    )


@settings(max_examples=25)
@given(seeds)
def test_flips_and_crops_keep_the_left_view_on_the_left(daylight, seed):
    rng, probability_one = (
        np.random.default_rng(seed),
        Augmentation(mirror=0.7, upside_down=0.5, rescale=0.7),
    )
    wall = np.stack([daylight[0][:, :-8], daylight[0][:, 8:]])
    crop, window = crop_views(
        resample_frame(CropViews(wall), (64, 160), probability_one, rng),
        (64, 160),
        probability_one,
        rng,
    )
    assert 4 < np.nanmedian(depth.run_sgbm(*crop.bright, 16)) < 12
    assert all(0 < axis.min() < axis.max() < 1 for axis in window)


def test_labels_agree_with_the_true_disparities(daylight):
    scores = depth.compute_errors(
        labels.get_disparity_labels(*daylight[:2])[0].astype(np.float32), daylight[2], 0
    )
    assert scores["bad"] < 20 and scores["wrong"] < 9 and abs(scores["bias"]) < 0.1


@pytest.mark.parametrize("layout", range(4))
def test_a_mosaic_keeps_a_flat_colour(layout):
    colour, mosaic = (
        np.full((8, 8, 3), [0.8, 0.4, 0.1], np.float32),
        Mosaic(layout, layout % 2 == 0),
    )
    assert mosaic.demosaic(mosaic.sample(colour), 3) == pytest.approx(colour, abs=1e-4)


def test_the_sensor_halves_the_light_each_stop_and_has_shot_noise():
    sensor = Sensor(stops=2, full_well=4000, read_noise=0, row_noise=0, gamma=1, output_bits=16)
    electrons = 4000 * sensor(np.full((200, 200, 1), 0.5, np.float32), np.random.default_rng(0))
    assert electrons.mean() == pytest.approx(500, rel=0.01) and electrons.var() == pytest.approx(
        500, rel=0.05
    )


def test_the_papers_recipe_shares_its_curve_and_not_its_noise():
    rng, grey = np.random.default_rng(1), np.full((64, 64, 3), 200, np.uint8)
    night = darkening.draw_paper_degradation(rng, "kitti_7")
    left, right = night.degrade_pair(grey, grey, rng)
    camera = night.camera
    assert ((camera.alpha >= 0.65) & (camera.alpha <= 0.68)).all()
    for view in (left, right):
        assert view.mean((0, 1)) == pytest.approx(
            255 * camera.beta * (camera.alpha * 200 / 255) ** camera.gamma, rel=0.02
        )
    assert abs(np.corrcoef(left[..., 1].ravel(), right[..., 1].ravel())[0, 1]) < 0.1


def test_darken_is_seeded(wdci, tmp_path, daylight):
    source, results = write_pairs(tmp_path / "day", [daylight[:2]]), []
    for index, options in enumerate(
        [[], [], ["--seed", "1"], ["--camera", "paper", "--uneven"], ["--mono"]]
    ):
        wdci("darken", source, "-o", tmp_path / str(index), *options)
        results.append(read_image(tmp_path / str(index) / "right" / "0.png"))
    assert (
        np.array_equal(*results[:2]) and not np.array_equal(*results[1:3]) and results[4].ndim == 2
    )
    assert all(2 < result.mean() < daylight[1].mean() / 3 for result in results)


def test_exchanging_low_bands_exchanges_the_light(wdci, tmp_path, daylight):
    write_image(tmp_path / "high" / "1.png", daylight[0])
    write_image(tmp_path / "low" / "1.png", darken(*daylight[:2])[0])
    rows = [
        [float(token) for token in line.split()[-2:]]
        for line in wdci("exchange", tmp_path).splitlines()[2:5]
    ]
    assert rows[1][0] > rows[0][0] + 8 and rows[2][1] > rows[2][0] + 8


def test_a_data_pack_fits_its_budget_and_keeps_real_noise(wdci, tmp_path, daylight):
    data, dark = (
        write_pairs(tmp_path / "data", [daylight[:2]] * 3),
        darken(*daylight[:2])[0][:64, :64],
    )
    write_image(data / "high" / "9.png", daylight[0][:64, :64])
    write_image(data / "low" / "9.png", dark)
    wdci("datapack", data, "-o", tmp_path / "pack", "--megabytes", "0.25")
    scenes, _ = find_scenes([tmp_path / "pack"])
    assert (
        len(scenes) == 4
        and sum(path.stat().st_size for path in (tmp_path / "pack").rglob("*.webp")) <= 250_000
    )
    assert np.array_equal(next(scene for scene in scenes if scene.dark).read()[1][0], dark)
    assert [bool(scene.dark) for scene in scenes] == [bool(s.dark) for s in find_scenes([data])[0]]
