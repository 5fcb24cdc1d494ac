import json
import re
import subprocess
import sys
from importlib import metadata

import cv2
import numpy as np
import pytest
from PIL import Image
from support import get_dark_pair, write_pairs

from wdci_ros.cli.main import COMMANDS, create_parser
from wdci_ros.errors import WdciError
from wdci_ros.evaluation.speed.bench import format_figures
from wdci_ros.evaluation.speed.interfaces import Timing
from wdci_ros.extras import format_install_hint
from wdci_ros.files.image_directories import pair_files
from wdci_ros.files.images import read_image, write_image
from wdci_ros.ros import transport


def touch(root, names):
    for name in names.split(","):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("files", "pairs"),
    [
        (
            "left/10.png,left/2.PNG,right/010.jpg,right/02.tif,left/Thumbs.db,left/._2.PNG",
            "2:2.PNG+02.tif 10:10.png+010.jpg",
        ),
        (
            "0001_L.png,0001_R.png,0002_l.webp,0002_r.webp",
            "0001:0001_L.png+0001_R.png 0002:0002_l.webp+0002_r.webp",
        ),
        ("im0.png,im1.png", "im0:im0.png+im1.png"),
        ("Left/left1.png,Right/right1.png", "1:left1.png+right1.png"),
        (
            "left/im0.png,left/im1.png,right/im0.png,right/im1.png",
            "im0:im0.png+im0.png im1:im1.png+im1.png",
        ),
        ("left/caf\u00e9.png,right/cafe\u0301.png", "caf\u00e9:caf\u00e9.png+cafe\u0301.png"),
    ],
)
def test_directories_pair_under_common_naming_conventions(tmp_path, files, pairs):
    touch(tmp_path, files)
    assert (
        " ".join(f"{name}:{left.name}+{right.name}" for name, left, right in pair_files(tmp_path))
        == pairs
    )


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        (
            "left/1.png,left/2.png,right/1.png,right/3.png",
            r"no partner .*left/2\.png, .*right/3\.png",
        ),
        ("left/1.png,left/01.jpg,right/1.png", r"01\.jpg and .*1\.png both claim"),
        ("1_L.png,1_R.png,overview.png", r"overview\.png does not say if it is left or right"),
        ("left/notes.txt,right/notes.txt", "no images in"),
    ],
)
def test_unpaired_files_are_reported(tmp_path, files, expected_text):
    touch(tmp_path, files)
    with pytest.raises(WdciError, match=expected_text):
        pair_files(tmp_path)


def test_image_files_keep_their_channels_and_bit_depth(tmp_path):
    rgb, grey = get_dark_pair()[0], get_dark_pair(mono=True)[0]
    for name, mode, expected in [
        ("a.tif", "RGB", rgb),
        ("b.png", "RGBA", rgb),
        ("c.png", "L", grey),
        ("d.png", "LA", grey),
    ]:
        Image.fromarray(expected).convert(mode).save(tmp_path / name)
        assert np.array_equal(read_image(tmp_path / name), expected), name
    for name in ("e.png", "f.tiff"):
        cv2.imwrite(str(tmp_path / name), rgb[..., ::-1].astype(np.uint16) * 255)
        assert np.array_equal(read_image(tmp_path / name), rgb.astype(np.uint16) * 255)


def test_enhance_equals_the_python_api_and_reports_skipped_files(wdci, tmp_path, enhancer):
    source, output = write_pairs(tmp_path / "nuit d'été", [get_dark_pair()] * 2), tmp_path / "out"
    (source / "left" / "notes.txt").touch()
    command = ["enhance", source / "left", source / "right", "-o", output, "--device", "cpu"]
    assert "notes.txt" in wdci(*command)
    assert np.array_equal(read_image(output / "right" / "1.png"), enhancer(*get_dark_pair())[1])
    assert "--overwrite" in wdci(*command, fails=True)
    assert "also an input" in wdci("enhance", source, "-o", source, "--overwrite", fails=True)


def test_bad_input_is_one_line_that_names_the_cause(wdci, tmp_path):
    valid_file, small, corrupt_file, missing = (
        tmp_path / f"{name}.png" for name in ("good", "small", "broken", "missing")
    )
    write_image(valid_file, get_dark_pair()[0])
    write_image(small, get_dark_pair()[0][:50])
    corrupt_file.write_bytes(valid_file.read_bytes()[:3000])
    for tokens, cause in [
        ([valid_file, corrupt_file], f"cannot read {corrupt_file}"),
        ([valid_file, missing], f"{missing} does not exist"),
        ([valid_file, small], "left is 160x96 8-bit colour, right is 160x50"),
        ([valid_file, valid_file, "--model", missing], f"no weight file at {missing}"),
        ([valid_file, valid_file, "--model", corrupt_file], f"{corrupt_file} is damaged"),
        ([valid_file, valid_file, "--brightness", "0"], "brightness: Input should be greater"),
        ([valid_file, valid_file, "--device", "gpu"], "unknown device 'gpu'"),
    ]:
        assert cause in wdci("enhance", *tokens, "-o", tmp_path / "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_help_does_not_import_torch():
    script = "import sys; import wdci_ros.cli.main as m; m.create_parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "wdci_ros.cli.train" in loaded and not {"torch", "numpy", "cv2", "pydantic"} & set(
        loaded
    )


def test_a_missing_extra_gives_the_command_that_adds_it(wdci, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    write_pairs(tmp_path, [get_dark_pair()])
    error = wdci(
        "enhance",
        tmp_path,
        "-o",
        tmp_path / "out",
        "--device",
        "cpu",
        "--runtime",
        "onnxruntime",
        fails=True,
    )
    assert (
        f"{sys.executable} -m pip install" in error
        and "[onnx]" in error
        and format_install_hint("unheard_of") is None
    )


def test_the_command_for_a_git_install_stays_on_its_commit(monkeypatch):
    origin = json.dumps({"url": "file:///src/wdci_ros", "vcs_info": {"commit_id": "abc123"}})
    monkeypatch.setattr(metadata.PathDistribution, "read_text", lambda *_: origin)
    assert format_install_hint("skimage").endswith(
        "'wdci_ros[eval] @ git+file://localhost/src/wdci_ros@abc123'"
    )


def test_bench_reports_every_interface_against_eager(wdci, tmp_path):
    wdci("bench", "--sizes", "160x96", "--seconds", "0.3", "--json", tmp_path / "bench.json")
    rows = {
        row["interface"]: row
        for row in json.loads((tmp_path / "bench.json").read_text())["results"]
    }
    assert (
        list(rows) == ["eager fp32", "python", "enhance", "bag", "node"]
        and rows["python"]["agreement_db"] > 45
    )
    assert all(row["p99_ms"] >= row["median_ms"] and row["peak_mb"] > 50 for row in rows.values())


def test_bench_figures_of_known_times():
    result = format_figures(Timing([0.01, 0.01, 0.01, 0.05], 2.0, 3_000_000), Timing([0.04], 0, 0))
    expected = {"median_ms": 10, "p99_ms": 48.8, "hz": 50, "speedup": 4, "peak_mb": 3}
    assert result == pytest.approx(expected | {"startup_s": 2})


def test_help_lists_each_command_once_in_order():
    command_names = re.findall(r"^  ([a-z]+) ", create_parser().format_help(), re.M)
    assert command_names[:4] == ["node", "enhance", "bag", "eval"]
    assert command_names == [name for names in COMMANDS.values() for name in names]
    for name in command_names:
        create_parser(name)


def test_doctor_passes_here_and_names_a_missing_profile(wdci, monkeypatch, capsys):
    from wdci_ros.cli.main import main

    assert [line.split()[1] for line in wdci("doctor").splitlines()] == [
        "torch",
        "CUDA",
        "CPU",
        "weights",
        "ROS",
        "DDS",
        "shm",
    ]
    monkeypatch.setenv(transport.PROFILE_VARIABLES[0], "/nowhere.xml")
    assert main(["doctor"]) == 1 and "/nowhere.xml does not exist" in capsys.readouterr().out


def test_the_dds_profile_is_set_unless_the_user_has_one(monkeypatch, tmp_path):
    for variable in transport.PROFILE_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)
    assert transport.get_profile_environment() == {
        transport.get_profile_variable(): str(transport.select_profile())
    }
    monkeypatch.setenv(transport.PROFILE_VARIABLES[1], "mine.xml")
    assert transport.get_profile_environment() == {}
