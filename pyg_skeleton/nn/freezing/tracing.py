"""A module's ``forward`` as a graph. Weights and buffers stay real tensors, so all that
follows from them alone is computed on the way.

``torch.fx.symbolic_trace`` would patch every module in the process, in all threads.
"""

import copy
import inspect
import operator
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import Module, Sequential
from torch.nn.modules.batchnorm import _BatchNorm
from torch_geometric.nn import MessagePassing

from pyg_skeleton.nn.freezing.lowering import LAYERS, is_layer, is_watched, lower

# With these, code would take a stand-in for something else, or act on each call.
_UNTRACEABLE = {"isinstance", "is_tensor", "hasattr", "type", "print", "random"}
_UNTRACEABLE |= {"autocast", "enable_grad"}


class TraceError(Exception):
    """The module's code has to run on each call."""


def copy_of(model: Module, shared: list[Tensor] | None = None) -> Module:
    """A deep copy, whose hooks still report to the same place."""
    memo: dict[int, Any] = {id(tensor): tensor for tensor in shared or []}
    for module in model.modules():
        for hook in (
            *module._forward_hooks.values(),
            *module._forward_pre_hooks.values(),
        ):
            if not isinstance(getattr(hook, "__self__", None), Module):
                memo[id(hook)] = hook
        for own in vars(module).values():
            if isinstance(own, Tensor) and not own.is_leaf:  # As pruning leaves them.
                memo[id(own)] = own.detach().clone()
    return copy.deepcopy(model, memo)


def is_traced(module: Module) -> bool:
    """Whether it only combines other modules, among which some can be prepared."""
    if is_watched(module) or isinstance(module, MessagePassing) or is_layer(module):
        return False
    parts = (part for part in module.modules() if part is not module)
    return isinstance(module, Sequential) or any(
        isinstance(part, (*LAYERS, _BatchNorm)) for part in parts
    )


@torch.random.fork_rng([])
def trace(module: Module, args: tuple, kwargs: dict[str, Any]) -> fx.GraphModule:
    """For calls like this one. The graph takes the values of ``kwargs`` by position."""
    tracer, twin = _Tracer(), copy_of(module, shared=list(module.parameters()))
    traced = []
    for own, original in zip(twin.modules(), module.modules(), strict=True):
        if is_traced(original) and _is_pure(original):
            own.forward = MethodType(tracer.around_pyg(type(own).forward), own)
            traced.append(own)
        else:
            own._compiled_call_impl = partial(tracer.call, original)
            _forget_records(own)
    if not (is_layer(module) or _is_pure(module)):
        raise TraceError
    given = [tracer.input(at, own) for at, own in enumerate([*args, *kwargs.values()])]
    before = _state(traced)
    try:
        out = twin(
            *given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True))
        )
        tracer.graph.output(tracer.create_arg(out))
    except Exception as error:  # Running it plainly will show any real fault.
        raise TraceError from error
    if _state(traced) != before or any(map(_changes_a_constant, tracer.graph.nodes)):
        raise TraceError
    return fx.GraphModule(tracer.held, tracer.graph)


class _Proxy(fx.Proxy):
    """fx's own turns ``a += b`` into ``a = a + b``, which is not the same."""


for _name in "iadd", "isub", "imul", "itruediv":
    setattr(
        _Proxy,
        f"__{_name}__",
        lambda a, b, name=_name: a.tracer.create_proxy(
            "call_function", getattr(operator, name), (a, b), {}
        ),
    )


class _Tracer(fx.proxy.GraphAppendingTracer):
    def __init__(self) -> None:
        super().__init__(fx.Graph())
        self.held: dict[str, Any] = {}

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def input(self, at: int, value: object) -> Any:
        proxy = self.create_proxy("placeholder", f"input_{at}", (), {})
        return value if is_fixed(value) else proxy

    def create_arg(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.create_node("get_attr", self._hold(value), (), {})
        return super().create_arg(value)

    def call(self, module: Module, *args: Any, **kwargs: Any) -> fx.Proxy:
        operators = []
        if is_layer(module):
            module = copy.copy(module)  # Without its program, which would call itself.
            operators = lower(module, *args[1:], **kwargs) if args else []
        if not operators:
            return self.create_proxy("call_module", self._hold(module), args, kwargs)
        x = args[0]
        for step in operators:
            own, *others = step if isinstance(step, tuple) else [step]
            x = self.create_proxy("call_module", self._hold(own), (x, *others), {})
            x.node.meta["is_operator"] = True
        return x

    def around_pyg(self, forward: Any) -> FunctionType:
        """The function, with PyG's own recorded as calls: they branch on values."""
        names = forward.__code__.co_names

        def stand_in(own: Any, within: str = "torch_geometric") -> Any:
            if inspect.ismodule(own) and own.__name__.startswith(within):
                inner = {n: v for n, v in vars(own).items() if n in names}
                return SimpleNamespace(
                    **{n: stand_in(v, f"{own.__name__}.") for n, v in inner.items()}
                )
            if inspect.isfunction(own) and own.__module__.startswith("torch_geometric"):
                (holder := Module()).forward = own
                return partial(self.call, holder)
            return own

        scope = {
            name: stand_in(own) if name in names else own
            for name, own in forward.__globals__.items()
        }
        out = FunctionType(
            forward.__code__, scope, None, forward.__defaults__, forward.__closure__
        )
        out.__kwdefaults__ = forward.__kwdefaults__
        return out

    def _hold(self, value: object) -> str:
        self.held[name := f"held_{len(self.held)}"] = value
        return name


def is_fixed(argument: Any) -> bool:
    """Whether an argument's value is a part of the graph. That of the model's own
    buffer is, until something writes to it."""
    if mark := getattr(argument, "_frozen_at", None):
        return mark[0] == id(argument) and mark[1] == argument._version
    return argument is None or isinstance(argument, bool | str)


def _forget_records(module: Module) -> None:
    """What a module keeps from its last call must not become a constant."""
    if not type(module).__module__.startswith(("torch", "pyg_skeleton")):
        for name, own in list(vars(module).items()):
            if name[0] != "_" and isinstance(own, Tensor | list | dict | None):
                delattr(module, name)


def _is_pure(module: Module) -> bool:
    """Whether its code shows no sign of looking at types, or of keeping a record."""
    functions, shared = [type(module).forward], list[Any]()
    for cls in type(module).__mro__:
        if not cls.__module__.startswith(
            ("torch.", "torch_geometric.", "pyg_skeleton.")
        ):
            own = {
                k: v for k, v in vars(cls).items() if not k.startswith(("__", "reset"))
            }
            functions += filter(inspect.isfunction, own.values())
            shared += own.values()
    for function in map(inspect.unwrap, functions):
        if not _UNTRACEABLE.isdisjoint(function.__code__.co_names):
            return False
        names = inspect.getclosurevars(function)
        shared += *names.globals.values(), *names.nonlocals.values()
    return not any(isinstance(own, list | dict | set) for own in shared)


def _state(modules: list[Module]) -> list[Any]:
    """All that a call could change, and a graph would not."""
    state: list[Any] = [torch.get_rng_state().numpy().tobytes()]
    if torch.cuda.is_initialized():
        state.append(torch.cuda.get_rng_state().numpy().tobytes())
    for module in modules:
        for name, own in (vars(module) | module._buffers).items():
            if isinstance(own, Tensor):
                state.append((id(own), own._version))
            elif name not in ("_modules", "_parameters", "_buffers", "forward"):
                state.append(repr(own))
    return state


def _changes_a_constant(node: fx.Node) -> bool:
    name = getattr(node.target, "__name__", str(node.target))
    written = node.kwargs.get("out", node.args[0] if node.args else None)
    is_write = name.endswith("_") or name == "setitem" or "out" in node.kwargs
    return is_write and getattr(written, "op", None) == "get_attr"
