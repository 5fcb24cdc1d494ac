"""We delete only what we wrote."""

import json
import tempfile
from pathlib import Path

import pytest
import torch
from authors import create_authors_checkpoint
from hypothesis import given
from hypothesis import strategies as st
from recordings import read_bag, record_bag
from support import get_dark_pair, write_pairs

from wdci_ros.errors import WdciError
from wdci_ros.evaluation.visualisation import draw_comparison, is_comparison_image
from wdci_ros.files.bags.records import Record, Topic
from wdci_ros.files.bags.writing import create_bag
from wdci_ros.files.images import write_image
from wdci_ros.files.outputs import check_no_overlap
from wdci_ros.nets import weights
from wdci_training.engine import checkpoints

locations = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map(lambda parts: Path(*parts))
NAMES = ["notes.txt", "metadata.yaml", "out.db3", "other.db3", "left/1.png", ".hidden"]


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@given(locations, locations, st.sampled_from(["plain", "linked input", "linked output", "dots"]))
def test_an_output_is_rejected_exactly_when_it_is_or_holds_an_input(source, output, spelling):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        for location in (source, output):
            (root / location).mkdir(parents=True, exist_ok=True)
        paths_by_role = {"input": root / source, "output": root / output}
        if spelling.startswith("linked"):
            (root / "link").symlink_to(paths_by_role[spelling.split()[1]])
            paths_by_role[spelling.split()[1]] = root / "link"
        elif spelling == "dots":
            paths_by_role["input"] = root / output / Path(*[".."] * len(output.parts)) / source
        try:
            check_no_overlap([paths_by_role["output"]], [paths_by_role["input"]])
        except WdciError:
            assert source.is_relative_to(output)
        else:
            assert not source.is_relative_to(output)


@given(st.booleans(), st.sets(st.sampled_from(NAMES)), st.booleans(), st.booleans())
def test_writing_a_bag_never_deletes_unrelated_files(was_bag, names, overwrite, should_fail):
    def write(storage, payload):
        with create_bag(output, storage, overwrite) as writer:
            writer.write(Record(Topic("/a", "acme/msg/A"), 1, payload))
            if should_fail and payload == b"new":
                raise WdciError("stopped")

    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory) / "out"
        if was_bag:
            write("mcap", b"old")
        existing = read_contents(Path(directory))
        for path in {output / name for name in names} - existing.keys():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("camera: front")
        before = read_contents(Path(directory))
        try:
            write("sqlite3", b"new")
        except WdciError:
            assert read_contents(Path(directory)) == before
        else:
            kept = {path: data for path, data in before.items() if path not in existing}
            after = read_contents(Path(directory))
            assert after.keys() - kept.keys() == {output / "metadata.yaml", output / "out.db3"}
            assert kept.items() <= after.items() and read_bag(output)["/a"][0].data == b"new"
            assert overwrite or not before


def test_no_command_writes_over_its_input(wdci, tmp_path, daylight):
    images, bag = (
        write_pairs(tmp_path / "set", [daylight[:2]]),
        record_bag(tmp_path / "bag", count=1),
    )
    (images / "metadata.yaml").write_text("camera: front")
    checkpoint, model = tmp_path / "best.pth", tmp_path / "run" / "wdci-live.safetensors"
    torch.save(create_authors_checkpoint("dci"), checkpoint)
    weights.save(weights.load("wdci-live"), model, {})
    write_pairs(bag / "inner", [get_dark_pair()])
    before = read_contents(tmp_path)
    for command in (
        ["pack", images, "-o", images],
        ["pack", bag / "inner", "-o", bag],
        ["bag", next(bag.glob("*.db3")), "-o", bag],
        ["darken", images, "-o", images],
        ["convert", checkpoint, "-o", checkpoint],
        ["bench", "--models", model, "--json", model],
    ):
        assert " input" in wdci(*command, "--overwrite", fails=True), command
    train = ["train", "finetune", "--data", images, "-o", model.parent]
    assert "is not of this run" in wdci(*train, fails=True)
    assert "also an input" in wdci(*train, "--set", f"start_from={model}", fails=True)
    assert read_contents(tmp_path) == before


def test_reports_overwrite_only_earlier_reports(wdci, tmp_path):
    command = ["eval", write_pairs(tmp_path / "set", [get_dark_pair()]), "--models", "-o", tmp_path]
    wdci(*command)
    wdci(*command)
    (tmp_path / "report.json").write_text(json.dumps({"summary": "mine"}))
    write_image(tmp_path / "mine.png", 0 * get_dark_pair()[0])
    for refused in (
        command,
        ["bench", "--json", tmp_path / "report.json"],
        ["demo", "-o", tmp_path / "mine.png"],
    ):
        assert "add --overwrite" in wdci(*refused, fails=True)
    wdci(*command, "--overwrite")
    write_image(tmp_path / "demo.jpg", draw_comparison(get_dark_pair(), get_dark_pair()))
    assert is_comparison_image(tmp_path / "demo.jpg")


def test_a_users_copies_of_checkpoints_are_neither_resumed_nor_removed(tmp_path):
    def save(step):
        checkpoints.save(
            tmp_path, step, {n: {"step": step} for n in ("weights", "optimizer", "progress")}
        )

    save(1)
    (tmp_path / "checkpoint-000000001").rename(tmp_path / "checkpoint-best")
    assert not checkpoints.load(tmp_path)
    save(2)
    (tmp_path / "checkpoint-000000002" / "notes.txt").touch()
    save(3)
    assert checkpoints.load(tmp_path)["progress"]["step"] == 3
    assert len(read_contents(tmp_path / "checkpoint-best")) == 3
    assert [path.name for path in read_contents(tmp_path / "checkpoint-000000002")] == ["notes.txt"]


@pytest.mark.parametrize("library", ["numpy", "torch", "cv2"])
def test_out_of_memory_gives_a_one_line_error(wdci, monkeypatch, library):
    import cv2
    import numpy as np

    allocate = {
        "numpy": lambda _: np.empty(2**50),
        "torch": lambda _: torch.empty(2**50),
        "cv2": lambda _: cv2.resize(np.zeros((1, 1, 4)), (2**24, 2**24)),
    }
    monkeypatch.setattr("wdci_ros.cli.doctor.run", allocate[library])
    assert "out of memory" in wdci("doctor", fails=True)
