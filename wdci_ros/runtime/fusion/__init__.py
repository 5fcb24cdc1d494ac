"""Merges neighbouring operations of a traced graph, so that it launches fewer kernels.

Each rule takes a node. It returns an equivalent one that leaves the node's producer unused, or it
changes the node's arguments to that effect.
"""

from collections.abc import Callable
from operator import attrgetter

from torch.fx import Graph, Node

from wdci_ros.runtime.fusion import layers, pointwise
from wdci_ros.runtime.fusion.nodes import aten


def fuse_kernels(graph: Graph, has_cudnn: bool) -> None:
    """Nodes need the metadata that `make_fx` records."""
    for constant in graph.find_nodes(op="get_attr"):  # torch 2.5 records none for these
        constant.meta.setdefault("val", attrgetter(constant.target)(graph.owning_module))
    rules: list[Callable[[Node], Node | None]] = [
        pointwise.merge_scalar_operations,
        pointwise.merge_scale_into_sum,
        pointwise.merge_product_into_sum,
        pointwise.merge_scale_into_product,
        layers.merge_scales_into_weights,
        layers.merge_scale_into_convolution,
        pointwise.remove_upcast,
        layers.merge_relu_into_linear,
        *([layers.merge_relu_into_convolution] if has_cudnn else []),
    ]
    for rule in rules:
        for node in list(graph.nodes):
            with graph.inserting_before(node):
                replacement = rule(node) if node.users else None
            if replacement is not None:
                replacement.meta = node.meta
                node.replace_all_uses_with(replacement)
                graph.erase_node(node)
        graph.eliminate_dead_code()
    # A merged operation may choose other strides, for which a traced view would be invalid.
    for node in graph.nodes:
        if node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default
