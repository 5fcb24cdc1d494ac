"""A run ends at the same weights whether it is stopped, or shared among processes."""

import os
import socket
import subprocess
import sys

import pytest
import torch
from support import TINY, create_train_command, read_tensors

from wdci_ros.nets import weights
from wdci_training.engine import checkpoints


def test_resuming_equals_not_stopping(wdci, data, tmp_path):
    assert "paper/psnr" in wdci(*create_train_command(data, tmp_path / "whole"))
    assert "step 1 of 6" in wdci(*create_train_command(data, tmp_path / "parts", "--minutes", "0"))
    assert "step 2 of 6" in wdci(*create_train_command(data, tmp_path / "parts", "--minutes", "0"))
    assert "step 6 of 6" in wdci(*create_train_command(data, tmp_path / "parts", "--workers", "1"))
    torch.testing.assert_close(
        read_tensors(tmp_path / "parts"), read_tensors(tmp_path / "whole"), atol=0, rtol=0
    )
    assert list((tmp_path / "whole" / "tensorboard").iterdir())
    assert "other seed" in wdci(
        *create_train_command(data, tmp_path / "parts", "seed=1"), fails=True
    )


def test_a_checkpoint_resumes_although_recipes_have_gained_keys(wdci, data, tmp_path):
    wdci(*create_train_command(data, tmp_path, "--minutes", "0"))
    parts = checkpoints.load(tmp_path)
    identity = parts["progress"]["identity"]
    del identity["freeze"], identity["augmentation"]["mirror"]
    checkpoints.save(tmp_path, 2, parts)
    assert "step 2 of 6" in wdci(*create_train_command(data, tmp_path, "--minutes", "0"))


def test_a_failed_save_leaves_the_last_checkpoint(tmp_path):
    parts = {name: {"value": 1} for name in ("weights", "optimizer", "progress")}
    checkpoints.save(tmp_path, 1, parts)
    with pytest.raises(Exception, match=r"pickle|local"):
        checkpoints.save(tmp_path, 2, parts | {"progress": {"value": lambda: 2}})
    assert (
        checkpoints.load(tmp_path)["progress"]["value"] == 1 and len(list(tmp_path.iterdir())) == 1
    )


def test_two_processes_learn_what_one_does(wdci, data, tmp_path):
    """With `dci`, since each process of a wdci-live run draws its own samples."""
    plain = [*TINY, "mixed_precision=false", "optimizer.name=adam", "steps=3", "settings.width=8"]
    arguments = ["train", "dci", "--data", data, "--device", "cpu", "--set", *plain, "-o"]
    wdci(*arguments, tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        port = server_socket.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    command = [
        *torchrun,
        f"--master-port={port}",
        "-m",
        "wdci_ros",
        *arguments,
        tmp_path / "two",
    ]
    completed = subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        timeout=240,
    )
    assert completed.returncode == 0, completed.stderr
    one, two = (
        torch.cat(
            [
                value.flatten()
                for value in weights.read(tmp_path / run / "dci.safetensors").tensors.values()
            ]
        )
        for run in ("one", "two")
    )
    assert (one - two).abs().mean() < 2e-5  # a step moves each weight by some 1e-3
