"""A function as a CUDA graph. A network has hundreds of small kernels, and Python takes
longer to launch them than a GPU takes to run them."""

import warnings
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

MAX_GRAPHS = 64
_TRUSTED = "pyg_skeleton.", "torch.nn.", "torch_geometric.nn.aggr."


def is_replayable(model: Module) -> bool:
    """Whether the same input shapes are known to launch the same kernels.

    A replay runs no Python, so a user's own modules and hooks rule it out. So does
    ``hops``, whose pairs of joints are counted on the device.
    """
    return all(
        type(module).__module__.startswith(_TRUSTED)
        and not (module._forward_hooks or module._forward_pre_hooks)
        and not (module._backward_hooks or module._backward_pre_hooks)
        and getattr(module, "hops", None) is None
        for module in model.modules()
    ) and not any(parameter._backward_hooks for parameter in model.parameters())


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Replayed:
    """Calls a function the first time that its inputs have a shape, records it the
    second time, and replays it from then on. The recordings share their memory.

    If recording fails, it calls the function from then on.
    """

    def __init__(self) -> None:
        self.recordings: dict[object, _Recording | None] = {}
        self.pool: Any = None
        self.lock = Lock()  # A recording has one set of inputs.
        self.has_failed = False

    def __call__(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        with self.lock, torch.cuda.device(inputs[0].device):
            return self._call(function, inputs)

    def _call(
        self, function: Callable[..., Tensor], inputs: Sequence[Tensor]
    ) -> Tensor:
        if self.has_failed:
            return function(*inputs)
        shapes = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        if shapes not in self.recordings:
            if len(self.recordings) < MAX_GRAPHS:
                self.recordings[shapes] = None
            return function(*inputs)
        if (recording := self.recordings[shapes]) is None:
            with torch.inference_mode(False):  # A later call may be outside it.
                held = [tensor.clone() for tensor in inputs]
            self.pool = self.pool or torch.cuda.graph_pool_handle()
            graph = torch.cuda.CUDAGraph()
            stream = torch.cuda.current_stream()
            try:
                # The loader's thread goes on pinning memory meanwhile.
                with torch.cuda.graph(graph, self.pool, None, "thread_local"):
                    output = function(*held)
            except RuntimeError as error:
                torch.cuda.set_stream(stream)  # A failed recording leaves its own set.
                warnings.warn(f"Going on without CUDA graphs: {error}", stacklevel=2)
                self.has_failed = True
                return function(*inputs)
            recording = self.recordings[shapes] = _Recording(graph, held, output)
        for target, source in zip(recording.inputs, inputs, strict=True):
            target.copy_(source)
        recording.graph.replay()
        return recording.output.clone()
