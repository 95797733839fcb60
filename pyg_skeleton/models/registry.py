"""The networks that recipes and model files can name, and what each was built with."""

import json
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any

from torch.nn import Module

from pyg_skeleton._utils.registry import Registry

NETWORKS = Registry("network")
"""The networks by their names."""


def register_network[N: type[Module]](name: str) -> Callable[[N], N]:
    """A class decorator, after which recipes and model files can name the network.

    The class is built as ``cls(layout, num_classes, in_channels, **arguments)``, and
    called as ``network(x, person_batch, batch_size)``, like :class:`SkeletonNetwork`.
    """
    if not isinstance(name, str):
        raise TypeError("Give the network a name, as in @register_network('mine')")

    def register(cls: N) -> N:
        try:
            signature(cls.__init__).bind_partial("self", "layout", 2)
            signature(cls.forward).bind("self", "x", "person_batch", 1)
        except TypeError:
            raise TypeError(
                f"{cls.__name__} must be built with (layout, num_classes, in_channels) "
                "and called with (x, person_batch, batch_size)"
            ) from None
        NETWORKS.add(name, cls)
        return remembering(cls)

    return register


def remembering(cls: Any) -> Any:
    """Makes the class's instances keep their constructor's arguments, and the first
    three as attributes too."""
    if hasattr(build := cls.__init__, "remembers") and "__init__" in vars(cls):
        return cls

    @wraps(build)
    def init(self: Module, *args: Any, **kwargs: Any) -> None:
        build(self, *args, **kwargs)
        # A subclass's constructor ends last, so its record is the one that stays.
        vars(self)["_built_with"] = args, kwargs
        for name, value in _by_name(build, args, kwargs).items():
            if name in _FIRST and not hasattr(self, name):
                setattr(self, name, value)

    init.remembers = True  # type: ignore[attr-defined]
    cls.__init__ = init
    return cls


_FIRST = "layout", "num_classes", "in_channels"


def arguments_of(network: Module) -> dict[str, Any]:
    """The constructor's arguments after the layout, as plain data."""
    build, arguments = type(network).__init__, {}
    defaults = {name: own.default for name, own in signature(build).parameters.items()}
    given = list(_by_name(build, *vars(network)["_built_with"]).items())
    for name, value in given[1:]:
        own = value.tolist() if hasattr(value, "tolist") else value
        try:
            json.dumps(own)
            arguments[name] = own
        except TypeError:
            if value is not defaults.get(name):
                raise ValueError(
                    f"{type(network).__name__}'s argument {name!r} cannot be stored. "
                    "Give it as numbers, text or lists of them"
                ) from None
    return arguments


def build_network(name: str, layout: Any, arguments: dict[str, Any]) -> Any:
    """From what :func:`arguments_of` gives."""
    cls, rest = NETWORKS[name], dict(arguments)
    kinds = [own.kind for own in signature(cls.__init__).parameters.values()]
    count = sum(kind <= Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1
    first = _FIRST[1 : 3 if Parameter.VAR_POSITIONAL in kinds else count]
    return cls(layout, *(rest.pop(key) for key in first if key in rest), **rest)


def part_of(network: Module, name: str, purpose: str) -> Any:
    """Its ``head`` or its ``forward_features``, which a network need not have."""
    if not callable(part := getattr(network, name, None)):
        raise ValueError(
            f"{purpose} needs {name!r}, which {type(network).__name__} lacks"
        )
    return part


def takes(name: str, argument: str) -> bool:
    """Whether this network's constructor, or one that it passes on to, has it."""
    for cls in NETWORKS[name].__mro__[:-2]:
        parameters = signature(cls.__init__).parameters
        if argument in parameters:
            return True
        if all(own.kind != Parameter.VAR_KEYWORD for own in parameters.values()):
            return False
    return False


def _by_name(build: Callable, args: tuple, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The first three are under their usual names."""
    bound = signature(build).bind(None, *args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for name, value in list(bound.arguments.items())[1:]:
        kind = bound.signature.parameters[name].kind
        if kind == Parameter.VAR_POSITIONAL:
            named |= dict(zip(_FIRST[len(named) :], value, strict=False))
        elif kind == Parameter.VAR_KEYWORD:
            named |= value
        else:
            is_first = len(named) < len(_FIRST) and kind != Parameter.KEYWORD_ONLY
            named[_FIRST[len(named)] if is_first else name] = value
    return named
