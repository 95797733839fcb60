"""A separate copy of a network, for inference."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy

from pyg_skeleton.nn.freezing.fusing import fuse
from pyg_skeleton.nn.freezing.lowering import is_layer, is_watched
from pyg_skeleton.nn.freezing.stretches import gather_stretches, require_finite
from pyg_skeleton.nn.freezing.tracing import (
    TraceError,
    copy_of,
    is_fixed,
    is_traced,
    trace,
)

_HALF = torch.bfloat16, torch.float16


def freeze(model: Module, dtype: torch.dtype | None = None) -> "Frozen":
    """A copy of ``model`` that gives its results in evaluation mode, only faster.

    All that follows from weights and fixed edges is computed once, and batch norms,
    additions and ReLUs become a part of the layers before them. A module that is
    unknown, or that has hooks, runs as it is, on the whole batch.

    Args:
        model: One of our networks, or any module built from our layers and torch's.
        dtype: The type to compute in. With :obj:`torch.bfloat16`, unknown modules run
            under autocast. (default: that of the model)

    Returns:
        A module that is called like ``model``, and records no gradients. It raises a
        ``ValueError`` for input that has a NaN.
    """
    model = model.model if isinstance(model, Frozen) else model
    if any(map(is_lazy, model.parameters())):
        raise ValueError("Call a model with in_channels=-1 once before freezing it")
    with torch.inference_mode(False):
        model = copy_of(model).requires_grad_(False)
        model.zero_grad()
        return Frozen(model if dtype in (None, *_HALF) else model.to(dtype), dtype)


class Frozen(Module):
    """What :func:`freeze` returns. It stays in evaluation mode."""

    def __init__(self, model: Module, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype
        self.register_load_state_dict_post_hook(Frozen._prepare)
        self.eval()._prepare()

    @torch.no_grad()
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_exporting():
            require_finite(*args, *kwargs.values())
        if self.dtype is not None and self.dtype not in _HALF:
            args = tuple(_cast(own, self.dtype) for own in args)
        is_half = self.dtype in _HALF
        with torch.autocast(self._like.device.type, self.dtype, enabled=is_half):
            out = self.model(*args, **kwargs)
        return _cast(out, self._like.dtype) if is_half else out

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def _prepare(self, *_: object) -> None:
        """Forgets all that was computed from the weights."""
        self._like = next(self.model.parameters(), torch.empty(0)).new_empty(0)
        for own in self.model.buffers():
            if not own.is_inference():
                vars(own)["_frozen_at"] = id(own), own._version
        _install(self.model)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:  # Behind `to` and `cuda`.
        super()._apply(*args, **kwargs)._prepare()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._prepare()


class _Program:
    """Takes the place of a module's call, as ``Module.compile`` does. It traces the
    module once for each kind of call. If that fails, the module's own code runs, and
    calls the programs of its children."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.graphs: dict[tuple, Callable | None] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        values = *args, *kwargs.values()
        if (key := (*map(_kind, values), *kwargs)) not in self.graphs:
            self.graphs[key] = None if object in key else self._graph(args, kwargs)
        if (graph := self.graphs[key]) is None:
            return self.module._call_impl(*args, **kwargs)
        return graph(*values)

    def _graph(self, args: tuple, kwargs: dict[str, Any]) -> Callable | None:
        plain = torch.autocast(
            next(self.module.parameters(), torch.empty(0)).device.type, enabled=False
        )
        with suppress(TraceError), torch.inference_mode(False), torch.no_grad(), plain:
            graph = trace(self.module, args, kwargs)
            fuse(graph)
            gather_stretches(graph)
            graph.recompile()
            return graph.forward
        return None


def _install(module: Module) -> None:
    if is_layer(module) or is_traced(module):
        module._compiled_call_impl = _Program(module)
    if not (is_layer(module) or is_watched(module)):
        for child in module.children():
            _install(child)


def _kind(argument: object) -> object:
    if is_fixed(argument):
        return id(argument) if isinstance(argument, Tensor) else argument
    if isinstance(argument, Tensor):
        return Tensor
    return float if isinstance(argument, int | float | torch.SymInt) else object


def _cast(value: Any, dtype: torch.dtype) -> Any:
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    return value.to(dtype) if is_float else value
