"""Transforms of :class:`SkeletonData`, for a data set's ``transform``."""

from torch_geometric.transforms import Compose

from pyg_skeleton.transforms.augment import (
    Flip,
    RandomDrift,
    RandomDropJoints,
    RandomFlip,
    RandomRotate,
    RandomScale,
    RandomShear,
)
from pyg_skeleton.transforms.base import SkeletonTransform, zero_missing
from pyg_skeleton.transforms.convert import ConvertLayout
from pyg_skeleton.transforms.describe import register_transform
from pyg_skeleton.transforms.graph import SkeletonGraph
from pyg_skeleton.transforms.people import DropUnsureJoints, MainPeople
from pyg_skeleton.transforms.spatial import (
    AlignAxes,
    Center,
    NormalizeRange,
    NormalizeScale,
)
from pyg_skeleton.transforms.streams import STREAMS, CausalStreams, Streams
from pyg_skeleton.transforms.temporal import (
    Crop,
    DropEmptyFrames,
    FitLength,
    Loop,
    RandomCrop,
    RandomResample,
    RandomWarp,
    Resample,
)

__all__ = [
    "STREAMS",
    "AlignAxes",
    "CausalStreams",
    "Center",
    "Compose",
    "ConvertLayout",
    "Crop",
    "DropEmptyFrames",
    "DropUnsureJoints",
    "FitLength",
    "Flip",
    "Loop",
    "MainPeople",
    "NormalizeRange",
    "NormalizeScale",
    "RandomCrop",
    "RandomDrift",
    "RandomDropJoints",
    "RandomFlip",
    "RandomResample",
    "RandomRotate",
    "RandomScale",
    "RandomShear",
    "RandomWarp",
    "Resample",
    "SkeletonGraph",
    "SkeletonTransform",
    "Streams",
    "register_transform",
    "zero_missing",
]
