"""Checkpoints with the names and order that the papers' own code saves, and seeded values."""

import math

import numpy as np
import torch


def create_conv(name, out, inputs, size=1, bias=True):
    return [(f"{name}.weight", (out, inputs, size, size))] + [(f"{name}.bias", (out,))] * bias


def create_transposed_conv(name, inputs):
    return [(f"{name}.weight", (inputs, inputs // 2, 4, 4)), (f"{name}.bias", (inputs // 2,))]


def create_norm(name, width):
    return [(f"{name}.weight", (width,)), (f"{name}.bias", (width,))]


def create_iams(name, count):
    for block in (f"{name}.l_blk.{index}" for index in range(count)):
        yield from create_norm(f"{block}.SIM.0", 48) + create_conv(f"{block}.SIM.1", 48, 48, 5)
        yield from create_conv(f"{block}.SIM.3", 48, 24) + create_norm(f"{block}.CIM.0", 48)
        yield from create_conv(f"{block}.CIM.1.conv_du.0", 24, 48) + create_conv(
            f"{block}.CIM.1.conv_du.2", 48, 24
        )
        yield from create_conv(f"{block}.CIM.2", 384, 48) + create_conv(f"{block}.CIM.4", 48, 192)


def create_separable(name, out, inputs):
    return create_conv(f"{name}.depth_conv", inputs, 1, 3) + create_conv(
        f"{name}.point_conv", out, inputs
    )


def create_skff(name, width):
    yield from create_conv(f"{name}.h_fusion.conv_du.0", width // 8, width, bias=False)
    yield f"{name}.h_fusion.conv_du.1.weight", (1,)
    for index in range(3):
        yield from create_conv(f"{name}.h_fusion.fcs.{index}", width, width // 8, bias=False)


def wdci():
    for level in (1, 2, 3):
        yield from create_conv(f"ps_down{level}.1", 48, 3 * 4**level)
    yield from create_conv("conv_01", 48, 3, 3)
    for level in (1, 2, 3):
        yield from create_conv(f"down_group{level}.l_conv", 48, 96, 3)
        yield from create_iams(f"down_group{level}", 4 - level)
    yield from [*create_iams("up_group3", 1), *create_conv("up_group3.conv", 3, 48, 3)]
    yield from [
        *create_iams("up_group2", 2),
        *create_iams("up_group1", 3),
        *create_conv("last", 3, 48, 3),
    ]
    dtem = "hfe_Block.high_enhance0"
    yield from create_separable(f"{dtem}.conv_head", 96, 48)
    for index in (0, 1):
        for part in ("query", "key", "value"):
            yield from create_separable(f"{dtem}.cross_attention{index}.{part}", 96, 96)
        yield from (
            create_separable(f"{dtem}.conv_tail", 48, 96)
            if index
            else create_conv(f"{dtem}.conv_HH", 96, 192, 3)
        )
    yield from create_skff(dtem, 96)
    yield from [("hfcim.beta", (1, 48, 1, 1)), ("hfcim.gamma", (1, 48, 1, 1))]
    yield from create_norm("hfcim.norm_l", 48) + create_norm("hfcim.norm_r", 48)
    for name in ("l_proj1", "r_proj1", "l_proj2", "r_proj2"):
        yield from create_conv(f"hfcim.{name}", 48, 48)
    yield from create_skff("hfcim", 48)


def create_simb(name, width):
    first, second, wide = f"{name}.layer_1", f"{name}.layer_2", 2 * width
    yield from create_norm(f"{first}.0", width) + create_conv(f"{first}.1.main", wide, width)
    yield from create_conv(f"{first}.2.main", wide, 1, 7) + create_conv(
        f"{first}.3.main", width, wide
    )
    yield from create_norm(f"{second}.0", width) + create_conv(f"{second}.1.main", wide, width)
    yield from create_conv(f"{second}.2.fc.0", wide // 8, wide) + create_conv(
        f"{second}.2.fc.2", wide, wide // 8
    )
    yield from create_conv(f"{second}.3.main", width, wide)


def create_simbs(name, width, count):
    return [entry for index in range(count) for entry in create_simb(f"{name}.{index}", width)]


def dci():
    stages = [(16, 4), (32, 4), (64, 2)]
    for level, (width, count) in enumerate(stages):
        yield from create_conv(f"Encoder.{3 * level}.main.0", width, width, 3)
        yield from create_simbs(f"Encoder.{3 * level + 1}", width, count)
        yield from create_conv(f"Encoder.{3 * level + 2}.main.main.0", 2 * width, width, 3)
    yield from create_simbs("middle", 128, 2)
    for level, (width, _) in enumerate(stages):
        yield from create_simb(f"cva.{level}.rb", width)
        yield from create_conv(f"cva.{level}.qk_conv.main.0", width, width, 3)
        yield from create_conv(f"cva.{level}.mlp.main", width, 4 ** (level + 1))
    for name, width in (("low_up1", 64), ("low_up2", 32), ("mid_up", 32)):
        yield from create_transposed_conv(f"csi.{name}.0.main.main.0", width)
    for name, width in (("mid_down", 32), ("high_down1", 16), ("high_down2", 32)):
        yield from create_conv(f"csi.{name}.0.main.main.0", 2 * width, width, 3)
    scales = {"l": 64, "m": 32, "h": 16}
    for scale, width in scales.items():
        yield from create_conv(f"csi.conv_{scale}.main", width, 3 * width)
    for scale, width in scales.items():
        yield from create_simb(f"csi.lkt_{scale}", width)
    for stage, (width, count) in enumerate(reversed(stages)):
        yield from create_transposed_conv(f"Decoder.{3 * stage}.main.main.0", 2 * width)
        yield from create_conv(f"Decoder.{3 * stage + 1}.main.0", width, 2 * width, 3)
        yield from create_simbs(f"Decoder.{3 * stage + 2}", width, count)
    yield from (
        create_conv("conv_first.main.0", 16, 3, 3)
        + create_conv("conv_last", 3, 16, 3)
        + create_simbs("refine", 16, 4)
    )


def create_authors_checkpoint(architecture):
    tensors = {}
    for index, (name, shape) in enumerate({"wdci": wdci, "dci": dci}[architecture]()):
        scale = 1.5 / math.sqrt(math.prod(shape[1:])) if len(shape) == 4 and shape[0] > 1 else 0.5
        tensors[name] = torch.tensor(
            np.random.RandomState(index + 1).uniform(-1, 1, shape) * scale
        ).float()
    return tensors
