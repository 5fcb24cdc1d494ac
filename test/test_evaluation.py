import json
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from recordings import create_frames, record_bag
from support import create_camera, darken, write_euroc_files, write_pairs

from wdci_ros.camera.images import to_grey
from wdci_ros.evaluation import depth, fidelity
from wdci_ros.evaluation.baselines import BASELINES
from wdci_ros.evaluation.niqe import niqe
from wdci_ros.evaluation.scoring import DepthReference, Scorer
from wdci_ros.evaluation.sources import Frame
from wdci_ros.evaluation.verdict import write_verdict
from wdci_ros.files.images import write_image
from wdci_ros.nets import weights

EAGER = ["--device", "cpu", "--runtime", "eager", "--precision", "fp32"]


def create_pan(texture, count):
    """A wall 4 m away, at 8 px of disparity, passed at 5 cm a frame."""
    views = [
        (texture[:, 4 * n : 4 * n + 320], texture[:, 4 * n + 8 : 4 * n + 328]) for n in range(count)
    ]
    poses = [
        np.array([[1, 0, 0, 0.05 * n], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        for n in range(count)
    ]
    return views, poses


def test_depth_errors_match_their_definitions():
    truth, result = np.full((10, 26), 5, np.float32), np.full((10, 26), 5.5, np.float32)
    result[:2], result[2:4], result[:, :16], truth[9] = np.nan, 8, 99, np.nan
    scores = depth.compute_errors(result, truth, disparity_count=16)
    assert [
        scores[key] for key in ("bad", "wrong", "bias", "too_near", "too_far")
    ] == pytest.approx([400 / 9, 200 / 7, 0.5, 200 / 9, 0])


def test_regression_rate_counts_pixels_that_became_wrong():
    truth, before, after = np.array(
        [[[5, 5, 5, 5]], [[5, 5, 9, np.nan]], [[9, np.nan, 9, 9]]], np.float32
    )
    assert depth.compute_regression_rate(after, before, truth, 0) == 25


def test_hallucinated_matches_gain_density_but_fail_against_the_pseudo_truth(daylight):
    dark, scores = darken(*daylight[:2], stops=7), []
    depth_reference = DepthReference(48, pseudo_truth=depth.compute_pseudo_truth(*dark, 48))
    for views in (daylight[:2], dark, (daylight[0], np.roll(daylight[0], -12, axis=1))):
        scorer = Scorer(is_video=False, is_stereo=True)
        scorer.add(views, Frame("", 0, dark), depth_reference)
        scores.append(scorer.get_summary())
    day, untouched, hallucinated = scores
    assert (
        hallucinated["density"] > day["density"]
        and hallucinated["consistency"] > day["consistency"]
    )
    assert day["evident_bad"] < untouched["evident_bad"] < hallucinated["evident_bad"]


@pytest.mark.parametrize(
    ("model", "clahe", "expected_texts"),
    [
        ({"bad": 30}, 55, ["net helps", "from 50.0 to 30.0", "wdci bag"]),
        ({"bad": 30, "flicker": 3}, 55, ["net helps", "worse: flicker"]),
        (
            {"bad": 45},
            40,
            ["A plain method, CLAHE, does best", "against 45.0 for net", "use CLAHE"],
        ),
        ({"bad": 50.2}, 55, ["No enhancement does best"]),
        ({"bad": 30, "too_near": 9}, 55, ["net does harm", "phantoms", "leave the images"]),
    ],
)
def test_the_verdict_gives_the_best_method_and_a_recommendation(model, clahe, expected_texts):
    plain = {"bad": 50, "too_near": 5, "flicker": 1}
    summary = dict.fromkeys(BASELINES, plain) | {
        "CLAHE": plain | {"bad": clahe},
        "net": plain | model,
    }
    lines = write_verdict(summary, ["net"])
    assert lines[-1].startswith("Next:") and all(
        expected_text in " ".join(lines) for expected_text in expected_texts
    )


def score_frames(untouched, model_frames):
    frames = dict.fromkeys(BASELINES, [untouched] * len(model_frames)) | {"net": model_frames}
    summary = {
        name: {key: np.mean([frame[key] for frame in scores]) for key in untouched}
        for name, scores in frames.items()
    }
    return " ".join(write_verdict(summary, ["net"], frames))


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ([30], "too little data"),
        ([20, 70, 35, 60], "too little data"),
        (
            [29, 30, 31],
            "from 50.0 to 30.0 (95% interval of the difference: -22.5 to -17.5)",
        ),
        ([50.1, 49.9, 50, 50], "No enhancement does best"),
    ],
)
def test_the_verdict_has_an_interval_or_says_that_data_is_lacking(values, expected_text):
    assert expected_text in score_frames({"bad": 50}, [{"bad": value} for value in values])


@pytest.mark.parametrize(("too_far", "expected_text"), [(4.2, "net helps"), (12, "net does harm")])
def test_denser_depth_is_a_regression_only_at_a_higher_error_rate(too_far, expected_text):
    sparse = {"bad": 86, "wrong": 12.5, "too_far": 1.5, "too_near": 0.5}
    dense = {
        "bad": 40,
        "wrong": 100 * (too_far + 1) / (61 + too_far),
        "too_far": too_far,
        "too_near": 1,
    }
    assert expected_text in score_frames(sparse, [dense] * 3)


def test_unrectified_views_are_rectified_or_rejected(wdci, tmp_path, daylight):
    directory = write_pairs(tmp_path / "raw", [(daylight[0], np.roll(daylight[1], 6, axis=0))])
    assert "not rectified" in wdci("eval", directory, "--models", fails=True)
    files = write_euroc_files(tmp_path, (370, 250))
    for side, file in enumerate(files):
        pose = [1, 0, 0, 0.1 * side, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]
        file.write_text(
            f"T_BS: {{data: {pose}}}\nresolution: [370, 250]\ndistortion_model: radtan\n"
            f"intrinsics: [370, 370, 185, {125 + 6 * side}]\n"
            "distortion_coefficients: [1e-4, 0, 0, 0]"
        )
    output = wdci("eval", directory, "--calibration", *files, "--models", "-o", tmp_path)
    summary = json.loads((tmp_path / "report.json").read_text())["summary"]
    assert "its calibration was applied" in output and summary["untouched"]["consistency"] > 90


@pytest.mark.parametrize("dropped_index", [[(2, 1)], [(2, 0), (2, 1)], [(0, 0)]])
def test_a_lost_frame_does_not_shift_the_references(wdci, tmp_path, dropped_index):
    night = record_bag(tmp_path / "night", lost=dropped_index)
    for reference in (
        write_pairs(tmp_path / "day", create_frames(6)),
        record_bag(tmp_path / "bag", lost=[(4, 0)]),
    ):
        wdci("eval", night, "--reference", reference, "--models", "-o", tmp_path)
        report = json.loads((tmp_path / "report.json").read_text())
        assert report["summary"]["untouched"]["ssim"] == 1 and len(report["frames"]) >= 4
    write_pairs(tmp_path / "day", create_frames(1), ["99"])
    assert "6 frames" in wdci(
        "eval", record_bag(tmp_path / "all"), "--reference", tmp_path / "day", fails=True
    )


def test_thin_objects_and_edges_are_scored_apart():
    truth = np.full((20, 100), 5, np.float32)
    truth[:, 40:45] = 20
    scores = depth.compute_errors(np.full_like(truth, 5), truth, disparity_count=0)
    assert [scores[key] for key in ("bad", "bad_thin", "bad_edges")] == pytest.approx(
        [5, 100, 500 / 13]
    )


def test_fidelity(daylight):
    image = daylight[0] // 2 * 2
    assert fidelity.psnr(image + 1, image) == pytest.approx(20 * np.log10(255))
    assert (
        fidelity.levelled_psnr(image // 2, image) == fidelity.IDENTICAL
        and fidelity.ssim(image, image) == 1
    )


def test_niqe_prefers_the_photograph(daylight):
    photograph = daylight[0]
    noisy = np.clip(
        photograph + np.random.default_rng(0).normal(0, 25, photograph.shape), 0, 255
    ).astype(np.uint8)
    assert niqe(photograph) < min(niqe(noisy), niqe(cv2.GaussianBlur(photograph, (0, 0), 3)))
    assert np.isfinite(niqe(0 * photograph)) and np.isnan(niqe(photograph[:90]))


def test_odometry_follows_a_known_motion_and_reports_lost_frames(daylight):
    views, poses = create_pan(to_grey(daylight[0]), 8)
    views[6] = 0 * views[6][0], 0 * views[6][1]
    scorer = Scorer(is_video=True, is_stereo=True)
    for pair, pose in zip(views, poses, strict=True):
        scorer.add(
            pair, Frame("", 0, pair, create_camera(1, (320, 250)), pose=pose), DepthReference(16)
        )
    assert [frame["tracked"] for frame in scorer.frames[1:]] == [100] * 5 + [0] * 2
    assert scorer.frames[2]["step_error"] < 2 and scorer.frames[2]["turn_error"] < 0.3
    assert scorer.get_summary()["trajectory_error"] < 0.08 and scorer.frames[1]["tracks"] > 300
    assert scorer.frames[4]["flicker"] < 1 < 100 < scorer.frames[7]["flicker"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_lists_regressions_and_escapes_names(wdci, tmp_path, daylight):
    name, model = "<script>[bold]x", tmp_path / "<i>[red]$\\oops$.safetensors"
    write_pairs(tmp_path / "gt", [daylight[:2]] * 2, [name, "z"])
    write_pairs(tmp_path / "dark", [darken(*daylight[:2])] * 2, [name, "z"])
    for model_name in (name, "z"):
        write_image(
            tmp_path / "truth" / f"{model_name}.png",
            np.nan_to_num(256 * daylight[2]).astype(np.uint16),
        )
    weights.save(weights.build("dci", {"width": 8}), model, {})  # untrained, so it ruins depth
    truths = ["--reference", tmp_path / "gt", "--disparity", tmp_path / "truth"]
    output = wdci(
        "eval",
        tmp_path / "dark",
        *truths,
        "--models",
        "wdci-live",
        model,
        "-o",
        tmp_path / "report",
        *EAGER,
    )

    summary = json.loads((tmp_path / "report" / "report.json").read_text())["summary"]
    assert list(summary) == [
        "reference",
        "untouched",
        "equalizeHist",
        "CLAHE",
        "gain and blur",
        "wdci-live",
        str(model),
    ]
    assert summary["wdci-live"]["psnr_right"] > summary["untouched"]["psnr_right"] + 8
    page = Page((tmp_path / "report" / "report.html").read_text())
    for text in (output, page.text):
        assert (
            f"{model} made this worse: depth bad" in text
            and "can rise while depth is wrong" in text
        )
    assert page.text.index("Next:") < page.text.index("Scores") and output.index(
        "Next:"
    ) < output.index("PSNR")
    assert name in page.text and not {"script", "i"} & set(page.tags) and "input" in page.tags
    assert page.addresses and all(address.startswith("data:image/") for address in page.addresses)


def test_a_bag_gets_odometry_for_every_method_and_scores_without_references(
    wdci, tmp_path, daylight
):
    views, poses = create_pan(to_grey(daylight[0]), 4)
    write_pairs(tmp_path / "dark", [darken(*pair, stops=3, seed=n) for n, pair in enumerate(views)])
    np.savetxt(tmp_path / "poses.txt", [pose[:3].ravel() for pose in poses])
    np.savetxt(tmp_path / "calib.txt", [create_camera(side, (320, 250)).p for side in (0, 1)])
    wdci("pack", tmp_path / "dark", "-o", tmp_path / "bag", "--calibration", tmp_path / "calib.txt")
    output = wdci(
        "eval",
        tmp_path / "bag",
        "--poses",
        tmp_path / "poses.txt",
        "--limit",
        "3",
        "-o",
        tmp_path,
        *EAGER,
    )
    summary = json.loads((tmp_path / "report.json").read_text())["summary"]
    requested = {
        "trajectory_error",
        "step_error",
        "turn_error",
        "evident_bad",
        "tracked",
        "tracks",
        "density",
        "consistency",
        "flicker",
        "brightness_gap",
        "niqe",
    }
    assert len(summary) == 5 and all(scores.keys() == requested for scores in summary.values())
    assert "Only 3 pairs were scored" in output
    assert "needs the baseline" in wdci(
        "eval", tmp_path / "dark", "--poses", tmp_path / "poses.txt", fails=True
    )
