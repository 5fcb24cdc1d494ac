"""VGG features for the perceptual loss, from timm's or torchvision's weights."""

import os
import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from wdci_ros.errors import WdciError
from wdci_ros.nets.layers import conv

_POOLS = 3  # up to the last convolution of the fourth block: conv4_4 in VGG19, conv4_3 in VGG16


class VggFeatures(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: str) -> None:
        super().__init__()
        tensors = _read(backbone)
        indices = sorted(
            int(result[1])
            for name in tensors
            if (result := re.fullmatch(r"features\.(\d+)\.weight", name))
        )
        if not indices or any(tensors[f"features.{index}.weight"].ndim != 4 for index in indices):
            raise WdciError(f"{backbone} is not a VGG without batch normalisation")
        layers: list[nn.Module] = []
        pools = 0
        for previous, index in zip([-2, *indices], indices, strict=False):
            if index - previous == 3:  # a ReLU and a pool lie between
                if (pools := pools + 1) > _POOLS:
                    break
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
            kernel = tensors[f"features.{index}.weight"]
            layer = conv(kernel.shape[1], kernel.shape[0])
            layer.load_state_dict({"weight": kernel, "bias": tensors[f"features.{index}.bias"]})
            layers += [layer, nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1]).requires_grad_(False)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def forward(self, images: Tensor) -> Tensor:
        return self.layers((images - self.mean) / self.std)


def _read(backbone: str) -> dict[str, Tensor]:
    path = Path(backbone).expanduser()
    if path.suffix != ".safetensors":
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(backbone, "model.safetensors"))
        except Exception as error:  # its errors have no common base class
            reason = type(error).__name__
            raise WdciError(
                f"cannot download {backbone} ({reason}); set perceptual.backbone to a file"
            ) from error
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise WdciError(f"cannot read the perceptual backbone {path}: {error}") from error
