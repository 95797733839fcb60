"""Transforms as plain data, which is how model files and settings hold them."""

from typing import Any

from pyg_skeleton.transforms import (
    augment,
    people,
    spatial,
    streams,
    temporal,
    toolboxes,
)
from pyg_skeleton.transforms.base import SkeletonTransform

_KNOWN = {
    name: cls
    for module in (augment, people, spatial, streams, temporal, toolboxes)
    for name, cls in vars(module).items()
    if getattr(cls, "__module__", None) == module.__name__ and name[0].isupper()
}


def describe_step(step: SkeletonTransform) -> dict[str, Any]:
    name = type(step).__name__
    if _KNOWN.get(name) is not type(step):
        raise ValueError(f"{name} cannot be stored; these can: {sorted(_KNOWN)}")
    return {"transform": name, **vars(step)}


def build_step(description: dict[str, Any]) -> SkeletonTransform:
    arguments = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in description.items()
    }
    if (name := arguments.pop("transform")) not in _KNOWN:
        raise ValueError(f"Unknown transform {name!r}; choose from {sorted(_KNOWN)}")
    if name == "Streams":
        return streams.Streams(*arguments["names"])
    return _KNOWN[name](**arguments)
