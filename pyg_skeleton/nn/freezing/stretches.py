"""Stretches of operators, which are free to take people in any grouping."""

import math
from itertools import takewhile

import torch
import torch.nn.functional as F
from torch import Tensor, fx
from torch.nn import Module

from pyg_skeleton.nn.fast.backend import compute_dtype, on_onednn
from pyg_skeleton.nn.fast.replay import Replayed

# The size of a group's largest tensor, at which a layer's tensors stay in cache.
GROUP_BYTES = 8 * 2**20


def require_finite(*inputs: object) -> None:
    for x in inputs:
        if not (isinstance(x, Tensor) and x.is_floating_point()) or x.is_meta:
            continue
        # The sum is the cheaper test, but can overflow.
        if not (math.isfinite(x.sum()) or x.isfinite().all()):
            raise ValueError("The network's input has NaN or infinite values")


class Stretch(Module):
    """On a CPU it takes a few people at a time. On CUDA it replays a graph, with the
    people padded to one of a few numbers."""

    def __init__(self, operators: fx.GraphModule) -> None:
        super().__init__()
        self.operators, self.replayed = operators, Replayed()
        # After a stride the width may double, but the frames are halved.
        first = takewhile(
            lambda own: getattr(own, "stride", 1) == 1, operators.children()
        )
        self.width = max((getattr(own, "width", 1) for own in first), default=1)

    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        x = x.to(compute_dtype(x))
        if is_fused := on_onednn(x):
            require_finite(x, *others)  # A fused ReLU would turn NaN into zero.
        if others or x.dim() != 4 or not (is_fused or x.is_cuda):
            return self.operators.forward(x, *others)
        if x.is_cuda:
            return self.replay(x)
        size = x.shape[:3].numel() * self.width * x.itemsize
        groups = min(math.ceil(size / GROUP_BYTES), len(x))
        if groups == 1:
            return self.operators.forward(x)
        return torch.cat([self.operators(group) for group in x.tensor_split(groups)])

    def replay(self, x: Tensor) -> Tensor:
        people = len(x)
        if padding := -people % 2 ** max(0, people.bit_length() - 3):
            x = F.pad(x, [0] * 7 + [padding])
        return self.replayed(self.operators, x)[:people]


def gather_stretches(root: fx.GraphModule) -> None:
    """Puts each longest run of operators with one result into a :class:`Stretch`."""
    node = root.graph.output_node()
    while node.op != "root":
        run: list[fx.Node] = []
        while node.meta.get("is_operator") and (not run or set(node.users) <= set(run)):
            run, node = [node, *run], node.prev
        if run:
            _replace(root, run)
        else:
            node = node.prev


def _replace(root: fx.GraphModule, run: list[fx.Node]) -> None:
    sources = (source for node in run for source in node.all_input_nodes)
    inputs, graph = (
        [own for own in dict.fromkeys(sources) if own not in run],
        fx.Graph(),
    )
    copies = {own: graph.placeholder(own.name) for own in inputs}
    for node in run:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[last := run[-1]])
    root.add_submodule(
        name := f"stretch_{last.name}", Stretch(fx.GraphModule(root, graph))
    )
    last.target, last.args = name, tuple(inputs)
    for node in reversed(run[:-1]):
        root.graph.erase_node(node)
