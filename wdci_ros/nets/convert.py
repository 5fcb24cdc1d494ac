"""Reading checkpoints that the papers' own code saved, without running pickled code."""

import argparse
import pickle
import re
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wdci_ros.errors import WdciError
from wdci_ros.nets.base import Network
from wdci_ros.nets.weights import build

Rule = tuple[str, str | Callable[[re.Match[str]], str]]


def _rename_level(name: str) -> Callable[[re.Match[str]], str]:
    return lambda match: f"{name}.{int(match[1]) - 1}"


def _rename_view(name: str) -> Callable[[re.Match[str]], str]:
    return lambda match: f"hf_cim.{name}.{'lr'.index(match[1])}"


def _rename_encoder(match: re.Match[str]) -> str:
    level, part = divmod(int(match[1]), 3)
    return f"downs.{level}" if part == 2 else f"encoder.{level}.{part}"


def _rename_decoder(match: re.Match[str]) -> str:
    stage, part = divmod(int(match[1]), 3)
    return f"ups.{2 - stage}" if part == 0 else f"decoder.{2 - stage}.{part - 1}"


# Applied in order to each of the authors' names.
_RULES: dict[str, tuple[Rule, ...]] = {
    "wdci": (
        (r"^conv_01", "first"),
        (r"^ps_down(\d)\.1", _rename_level("images")),
        (r"^down_group(\d)\.l_conv", _rename_level("joins")),
        (r"^down_group(\d)\.l_blk", _rename_level("down")),
        (r"^up_group3\.conv", "low"),
        (r"^up_group(\d)\.l_blk", _rename_level("up")),
        (r"SIM", "spatial"),
        (r"CIM\.1\.conv_du", "CIM.1.weigh"),
        (r"CIM", "channel"),
        (r"^hfe_Block\.high_enhance0", "dtem"),
        (r"conv_head", "widen"),
        (r"conv_tail", "narrow"),
        (r"conv_HH", "join"),
        (r"cross_attention", "attend."),
        (r"depth_conv", "0"),
        (r"point_conv", "1"),
        (r"h_fusion\.conv_du", "fuse.squeeze"),
        (r"h_fusion\.fcs", "fuse.select"),
        (r"^hfcim\.norm_([lr])", _rename_view("norms")),
        (r"^hfcim\.([lr])_proj1", _rename_view("queries")),
        (r"^hfcim\.([lr])_proj2", _rename_view("values")),
        (r"^hfcim", "hf_cim"),
    ),
    "dci": (
        (r"\.main", ""),
        (r"^conv_first", "first"),
        (r"^conv_last", "last"),
        (r"^Encoder\.(\d)", _rename_encoder),
        (r"^Decoder\.(\d)", _rename_decoder),
        (r"^cva\.(\d)\.rb", r"cvi.\1.block"),
        (r"^cva\.(\d)\.qk_conv", r"cvi.\1.describe"),
        (r"^cva\.(\d)\.mlp", r"cvi.\1.unused"),
        (r"^(csi\.\w+_(?:up|down)\d?)\.0", r"\1"),
        (r"^csi\.conv_([hml])", lambda match: f"csi.joins.{'hml'.index(match[1])}"),
        (r"^csi\.lkt_([hml])", lambda match: f"csi.blocks.{'hml'.index(match[1])}"),
        (r"layer_1", "lrdc"),
        (r"layer_2", "ecim"),
        (r"\.fc\.", ".weigh."),
    ),
}
_FIRST_LAYERS = {"conv_01.weight": "wdci", "conv_first.main.0.weight": "dci"}


def convert(path: Path) -> Network:
    try:
        with torch.serialization.safe_globals(_load_plain_data()):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise WdciError(
            f"{path} is damaged, or holds Python objects and not just tensors"
        ) from error
    except (RuntimeError, EOFError, KeyError, IndexError) as error:
        raise WdciError(f"{path} is damaged or is not a PyTorch checkpoint") from error
    if not (match := _find_tensors(saved)):
        raise WdciError(f"{path} is not a checkpoint of WDCI-Net or DCI-Net")
    architecture, tensors = match
    network = build(architecture, {})
    renamed = {_rename_tensor(name, _RULES[architecture]): value for name, value in tensors.items()}
    try:
        network.load_state_dict(renamed)
    except RuntimeError as error:
        raise WdciError(
            f"{path} differs from the published {architecture}: {error}"[:400]
        ) from error
    return network.eval()


def _load_plain_data() -> list[Any]:
    """What training scripts save beside the tensors: scores as numpy values, and their options."""
    constructors: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(1).__reduce__()[0]]
    # numpy 1 and 2 keep those two in modules of different names, and torch allows them by name.
    renamed: list[Any] = []
    for constructor, core in product(constructors, ("core", "_core")):
        renamed.append(update_wrapper(partial(constructor), constructor))
        renamed[-1].__module__ = f"numpy.{core}.multiarray"
    dtypes = {type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + "efd"}
    return [*renamed, *dtypes, np.dtype, np.ndarray, argparse.Namespace]


def _find_tensors(saved: Any) -> tuple[str, dict[str, Tensor]] | None:
    """Looks through wrappers such as {"model": ...}, and DataParallel's prefix."""
    if not isinstance(saved, Mapping):
        return None
    plain = {str(name).removeprefix("module."): value for name, value in saved.items()}
    for layer, architecture in _FIRST_LAYERS.items():
        if layer in plain:
            return architecture, plain
    return next(filter(None, map(_find_tensors, saved.values())), None)


def _rename_tensor(name: str, rules: tuple[Rule, ...]) -> str:
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name
