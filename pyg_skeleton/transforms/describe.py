"""Transforms as plain data, which is how model files and settings hold them."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

from pyg_skeleton._utils.registry import Registry
from pyg_skeleton.transforms import (
    augment,
    people,
    spatial,
    streams,
    temporal,
    toolboxes,
)
from pyg_skeleton.transforms.base import SkeletonTransform

_KNOWN = Registry("transform")


def register_transform[T: type[SkeletonTransform]](cls: T) -> T:
    """A class decorator, after which recipes and model files can name the transform.

    It is stored as its class's name and its fields, or if it is no dataclass, its
    attributes, which its constructor must take.
    """
    if not (isinstance(cls, type) and issubclass(cls, SkeletonTransform)):
        raise TypeError(f"{cls!r} is not a subclass of SkeletonTransform")
    _KNOWN.add(cls.__name__, cls)
    return cls


for _module in augment, people, spatial, streams, temporal, toolboxes:
    for _name, _cls in vars(_module).items():
        if getattr(_cls, "__module__", None) == _module.__name__ and _name[0].isupper():
            register_transform(_cls)


def describe_step(step: Any) -> dict[str, Any]:
    names = (
        [f.name for f in fields(step) if f.init] if is_dataclass(step) else vars(step)
    )
    description = {"transform": _KNOWN.name_of(step)} | {
        n: getattr(step, n) for n in names
    }
    try:
        build_step(json.loads(json.dumps(description)))
    except TypeError as error:
        raise ValueError(f"{type(step).__name__} cannot be stored: {error}") from None
    return description


def build_step(description: dict[str, Any]) -> SkeletonTransform:
    arguments: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in description.items()
    }
    name = arguments.pop("transform")
    if name == "Streams":
        return streams.Streams(*arguments["names"])
    return _KNOWN[name](**arguments)
