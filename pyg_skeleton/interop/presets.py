"""Other tools' checkpoints as recognizers, under the preprocessing that they had."""

import pickle
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

import pyg_skeleton.transforms as T
from pyg_skeleton._utils.classes import numbered
from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton.interop.weights import from_state_dict
from pyg_skeleton.layout import LayoutArg, find_layout
from pyg_skeleton.prediction.recognizer import Recognizer
from pyg_skeleton.runs.member import Member
from pyg_skeleton.transforms.toolboxes import (
    NormalizeImage,
    NormalizePixels,
    TiltAxes,
    ToolboxStream,
    TrimEnds,
)

Steps = list[T.SkeletonTransform]


class Preset(NamedTuple):
    """``steps`` takes the stream's name and, if ``needs_image``, the image's size."""

    steps: Callable[..., Steps]
    layout: str
    dimensions: int
    window: int
    person_slots: int = 2
    needs_image: bool = False


def _stgcn_ntu(stream: str) -> Steps:
    return [T.FitLength(300, "zeros"), ToolboxStream(stream)]


def _stgcn_kinetics(stream: str, width: float, height: float) -> Steps:
    centered = NormalizeImage(width, height, radius=0.5, or_fractions=True)
    return [centered, T.FitLength(300, "zeros"), ToolboxStream(stream, score=True)]


def _agcn(stream: str) -> Steps:
    posed = [T.DropEmptyFrames(), T.Center("each"), TiltAxes()]
    return [*posed, T.FitLength(300), ToolboxStream(stream)]


def _pyskl_3d(stream: str) -> Steps:
    posed = [T.DropEmptyFrames(), T.Center(), TiltAxes()]
    return [*posed, ToolboxStream(stream), T.FitLength(100)]


def _pyskl_2d(stream: str, width: float, height: float) -> Steps:
    centered = NormalizeImage(width, height)
    return [centered, ToolboxStream(stream, score=True), T.FitLength(100)]


def _pyskl_hand(stream: str) -> Steps:
    return [NormalizePixels(), ToolboxStream(stream), T.FitLength(10)]


def _ctrgcn(stream: str) -> Steps:
    posed = [T.DropEmptyFrames(), T.Center(), TrimEnds()]
    return [*posed, T.Resample(64), ToolboxStream(stream)]


def _dgstgcn(stream: str) -> Steps:
    return [T.DropEmptyFrames(), T.Center(), ToolboxStream(stream), T.FitLength(100)]


def _vanilla(steps: Callable[..., Steps]) -> Callable[..., Steps]:
    """pyskl's plain ST-GCN is normalised as its others are, and then zero-filled."""
    return lambda *given: [*steps(*given)[:-1], T.FitLength(300, "zeros")]


PRESETS = {
    "stgcn-ntu": Preset(_stgcn_ntu, "ntu25", 3, 100),
    "stgcn-kinetics": Preset(_stgcn_kinetics, "openpose18", 2, 300, needs_image=True),
    "2s-agcn": Preset(_agcn, "ntu25", 3, 100),
    "pyskl-3d": Preset(_pyskl_3d, "ntu25", 3, 100),
    "pyskl-2d": Preset(_pyskl_2d, "coco17", 2, 100, needs_image=True),
    "pyskl-3d-vanilla": Preset(_vanilla(_pyskl_3d), "ntu25", 3, 100),
    "pyskl-2d-vanilla": Preset(_vanilla(_pyskl_2d), "coco17", 2, 100, needs_image=True),
    "ctrgcn": Preset(_ctrgcn, "ntu25", 3, 100),
    "dgstgcn": Preset(_dgstgcn, "ntu25", 3, 100),
    "pyskl-hand": Preset(_pyskl_hand, "hand21", 2, 10, person_slots=1),
}


def convert(
    checkpoint: PathArg,
    preset: str,
    stream: str,
    layout: LayoutArg | None = None,
    classes: Sequence[str] | None = None,
    image_size: tuple[float, float] | None = None,
    person_slots: int | None = None,
    adaptive: str | None = None,
) -> Recognizer:
    """A recognizer from a checkpoint of official ST-GCN or CTR-GCN, pyskl or
    mmaction2.

    Args:
        checkpoint: The file. None of its code runs.
        preset: The preprocessing that it was trained with: one of :data:`PRESETS`.
        stream: The stream that it was trained on.
        layout: (default: the preset's)
        classes: The name of each class. (default: numbers)
        image_size: The width and height that the keypoints to come are measured in.
        person_slots: See :func:`from_state_dict`. (default: the preset's)
        adaptive: Likewise. (default: as the weights show)
    """
    if (chosen := PRESETS.get(preset.lower().replace("mmaction2", "pyskl"))) is None:
        raise ValueError(f"Unknown preset {preset!r}; choose from {list(PRESETS)}")
    if chosen.needs_image != (image_size is not None) or min(image_size or [1]) <= 0:
        needs = "needs the image's" if chosen.needs_image else "takes no image"
        raise ValueError(f"The preset {preset!r} {needs} width and height")
    steps = chosen.steps(T.Streams(stream.lower()).names[0], *image_size or ())
    joints = find_layout(layout or chosen.layout)
    with reading(checkpoint, RuntimeError, TypeError, AttributeError, IndexError):
        weights = _load(Path(checkpoint))
        slots = person_slots or chosen.person_slots
        network = from_state_dict(weights, joints, slots, adaptive=adaptive)
        x = torch.ones(1, 2, joints.num_joints, chosen.dimensions)
        seen = x[..., 0]
        for step in steps:
            x, seen = step.apply(x, seen, joints)
        if x.size(-1) != network.in_channels:
            raise ValueError(
                f"it takes {network.in_channels} channels, and the preset {preset!r} "
                f"gives {x.size(-1)}"
            )
        names = list(classes or numbered(network.num_classes))
        if len(names) != network.num_classes:
            raise ValueError(f"it has {network.num_classes} classes, not {len(names)}")
    return Recognizer([Member(network, steps)], names, chosen.dimensions, chosen.window)


class _Ignored:
    """Takes the place of whatever else a checkpoint holds, such as a logger's state."""

    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _load(path: Path) -> Any:
    path.stat()  # So that no later OSError is for a missing file.
    try:
        others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except (
        ValueError,
        RuntimeError,
        OSError,
        pickle.UnpicklingError,
    ):  # It is not a zip file.
        others = []
    try:
        with (
            torch.serialization.safe_globals([(_Ignored, name) for name in others]),
            warnings.catch_warnings(action="ignore"),
        ):
            return torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError, KeyError, OSError):
        raise ValueError(
            "it is not a complete checkpoint, or holds more than can be read without "
            "running "
            "code. Save its 'state_dict' alone"
        ) from None
