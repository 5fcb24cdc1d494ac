"""The initial network of a run, and the selection of its trainable parameters."""

from typing import Any

from torch import nn

from wdci_ros.errors import WdciError
from wdci_ros.nets import weights
from wdci_ros.nets.base import Network
from wdci_ros.nets.live.ops import ResidualBlock
from wdci_training.recipe import Recipe


def create_initial_network(
    recipe: Recipe, settings: dict[str, Any]
) -> tuple[Network, dict[str, Any]]:
    """Returns the network, and the provenance of `recipe.start_from`."""
    if recipe.start_from is None:
        return weights.build(recipe.architecture, settings), {}
    stored = weights.read(recipe.start_from)
    if stored.architecture != recipe.architecture:
        raise WdciError(f"start_from holds {stored.architecture}, not {recipe.architecture}")
    network = weights.build_reproducibly(recipe.architecture, stored.settings | settings)
    try:
        weights.load_tensors(network, stored.tensors)
    except RuntimeError as error:
        raise WdciError("the recipe's settings do not fit the weights of start_from") from error
    for name in (recipe.renew or "").split():
        block = dict(network.named_modules()).get(name)
        if not isinstance(block, ResidualBlock):
            raise WdciError(f"renew: {recipe.architecture} has no residual block {name!r}")
        _reinitialise(block)
    return network, {"started_from": stored.provenance}


def _reinitialise(block: ResidualBlock) -> None:
    """Resets a block whose ReLU units are all dead. Its output, the last bias, is unchanged."""
    first, last = (part for part in block.body if isinstance(part, nn.Conv2d))
    first.reset_parameters()
    nn.init.zeros_(last.weight)


def select_trainable_parts(network: Network, recipe: Recipe) -> None:
    trainable, frozen = (tuple((text or "").split()) for text in (recipe.train_only, recipe.freeze))
    for key, parts in (("train_only", trainable), ("freeze", frozen)):
        for part in parts:
            if not any(name.startswith(part) for name in network.state_dict()):
                raise WdciError(f"{key}: {recipe.architecture} has no part {part!r}")
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name.startswith(trainable or "") and not name.startswith(frozen))
