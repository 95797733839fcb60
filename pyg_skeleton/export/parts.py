"""A member's preprocessing and network as ONNX graphs, traced from the eager code."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import onnx
import torch
from torch import Tensor
from torch.export import Dim
from torch.nn import Module

from pyg_skeleton.data import mask_missing
from pyg_skeleton.layout import Layout
from pyg_skeleton.models import SkeletonNetwork
from pyg_skeleton.nn.freezing import Frozen, freeze
from pyg_skeleton.nn.kernel_conv import KernelConv
from pyg_skeleton.runs.member import Member
from pyg_skeleton.transforms import DropEmptyFrames, SkeletonTransform
from pyg_skeleton.transforms.base import Nodes
from pyg_skeleton.transforms.duration import Duration, with_channel

OPSET = 18


class Preprocessing(NamedTuple):
    """Graphs that in turn take one clip's slots to the network's input. ``timed`` takes
    the last one's ``x`` and the slots again, and adds the duration to it."""

    stages: list[onnx.ModelProto]
    timed: onnx.ModelProto | None


def preprocessing_graphs(
    member: Member, dimensions: int
) -> tuple[Preprocessing, Tensor]:
    """With an example of the network's input.

    A graph ends where the data decides the length, which the exporter cannot follow.
    """
    stages: list[list[SkeletonTransform]] = [[_FromSlots()]]
    for step in member.steps:
        stages[-1].append(step)
        if isinstance(step, DropEmptyFrames):
            stages.append([])
    layout, graphs = member.network.layout, []
    nodes, longer = (
        (torch.ones(*shape, dimensions), torch.ones(shape))
        for shape in [(5, frames, layout.num_joints) for frames in (37, 1001)]
    )
    slots, free = nodes, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    for steps in filter(None, stages):
        module = _Steps(steps, layout)
        graphs.append(
            exported(
                module,
                nodes,
                [free, free],
                [s for s in steps if type(s) is not _FromSlots],
            )
        )
        nodes, longer = module(*nodes), module(*longer)
    if nodes[0].shape != longer[0].shape:
        raise ValueError("Export needs a step that gives every clip one length")
    if member.duration is None:
        return Preprocessing(graphs, None), nodes[0]
    timed, inputs = _Timed(member.duration), (nodes[0], *slots)
    graph = exported(timed, inputs, [{0: Dim.DYNAMIC}, free, free], member.duration)
    return Preprocessing(graphs, graph), timed(*inputs)


def network_graph(network: SkeletonNetwork, x: Tensor) -> onnx.ModelProto:
    """From ``x``, ``person_batch`` and any vector with an entry a clip, to logits."""
    inputs = x, torch.arange(len(x)) % 2, torch.zeros(2)
    (module := _Network(network))(*inputs)  # It is traced on its first call.
    return exported(module, inputs, [{0: Dim.DYNAMIC}] * 3, type(network).__name__)


class _FromSlots(SkeletonTransform):
    """What :meth:`SkeletonData.from_dense` does, but empty slots only move back."""

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        x, confidence = mask_missing(x, confidence)
        main = confidence.sum((1, 2)).sign().argmax(0, keepdim=True)
        order = (torch.arange(x.size(0)) + main) % torch.full_like(main, x.size(0))
        return x.index_select(0, order), confidence.index_select(0, order)


class _Steps(Module):
    def __init__(self, steps: Sequence[SkeletonTransform], layout: Layout) -> None:
        super().__init__()
        self.steps, self.layout = steps, layout

    def forward(self, x: Tensor, confidence: Tensor) -> Nodes:
        for step in self.steps:
            x, confidence = step.apply(x, confidence, self.layout)
        return x, confidence


class _Timed(Module):
    def __init__(self, duration: Duration) -> None:
        super().__init__()
        self.duration = duration

    def forward(self, x: Tensor, keypoints: Tensor, confidence: Tensor) -> Tensor:
        _, seen = mask_missing(keypoints, confidence)
        return with_channel(x, self.duration.measure(seen))


class _Network(Module):
    def __init__(self, network: SkeletonNetwork) -> None:
        super().__init__()
        self.network = frozen_for_export(network)

    def forward(self, x: Tensor, person_batch: Tensor, clips: Tensor) -> Tensor:
        return self.network(x, person_batch, clips.size(0))


def frozen_for_export(network: Module) -> Frozen:
    frozen = freeze(network).cpu().float()
    for module in frozen.modules():
        if isinstance(module, KernelConv):
            module.kernel = "dense"  # Runtimes are slow to scatter.
    return frozen


def exported(
    module: Module, inputs: tuple[Tensor, ...], free: list[dict], what: object
) -> onnx.ModelProto:
    try:
        with torch.no_grad(), quiet():
            program = torch.onnx.export(
                module.eval(),
                inputs,
                dynamic_shapes=tuple(free),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(
            f"{what} cannot be exported. That needs operators that ONNX has, and no "
            f"branch on values or on the number of people. The exporter says: {cause}"
        ) from error
    assert program is not None
    return program.model_proto


@contextmanager
def quiet() -> Iterator[None]:
    """The ONNX tools warn of their own affairs, such as that torchvision is absent."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
