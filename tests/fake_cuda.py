"""CUDA graphs on a CPU. As on a GPU, recording changes no tensor that was there, and a
replay runs no Python: it repeats the operators, into the same tensors."""

from contextlib import nullcontext

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        out = args[0] if operator._schema.is_mutable else operator(*args, **kwargs)
        assert isinstance(out, Tensor | list), f"{operator} waits for the device"
        if not operator.is_view:
            self.steps.append((operator, args, kwargs, out))
        return out

    def replay(self):
        for operator, args, kwargs, out in self.steps:
            out.copy_(operator(*args, **kwargs))


class FakeCuda:
    CUDAGraph, device = Graph, nullcontext
    graph_pool_handle = current_stream = object

    def __init__(self):
        self.graphs = []

    def graph(self, graph, *_):
        self.graphs.append(graph)
        return graph
