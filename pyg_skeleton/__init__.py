"""Skeleton-based action recognition for PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyg_skeleton.data import SkeletonData
    from pyg_skeleton.layout import Layout
    from pyg_skeleton.prediction import Detector, Recognizer

__version__ = "0.1.0"
__all__ = ["Detector", "Layout", "Recognizer", "SkeletonData"]

# Resolved on first use, so that importing the package does not import torch.
_HOMES = {
    "Detector": "prediction",
    "Layout": "layout",
    "Recognizer": "prediction",
    "SkeletonData": "data",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
