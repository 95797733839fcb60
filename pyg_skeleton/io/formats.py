"""Telling a file's format, and reading it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton.data import SkeletonData
from pyg_skeleton.io.arrays import (
    frame_arrays,
    load_npy,
    parse_array,
    read_frame_arrays,
)
from pyg_skeleton.io.clip import check_size
from pyg_skeleton.io.coco import parse_coco
from pyg_skeleton.io.hints import Fallback, Hints
from pyg_skeleton.io.kinetics import parse_kinetics
from pyg_skeleton.io.mmpose import parse_mmpose
from pyg_skeleton.io.ntu import NTU_FPS, parse_ntu
from pyg_skeleton.io.nw_ucla import parse_skeletons
from pyg_skeleton.io.openpose import frame_files, parse_openpose, read_openpose
from pyg_skeleton.io.poses import load_json
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.io.table import Table
from pyg_skeleton.layout import Layout, LayoutArg

SUFFIXES = ".json", ".csv", ".tsv", ".trc", ".npy", ".skeleton"
TABLES = ".csv", ".tsv", ".txt", ".trc"


def read(
    path: PathArg,
    layout: LayoutArg | None = None,
    channels: str | None = None,
    axes: str | None = None,
    first: str | None = None,
) -> SkeletonData:
    """Reads one clip, in any of the :doc:`known formats </formats>`.

    Args:
        path: A file, or a folder with a file for each frame.
        layout: A layout, its name or its file. It is needed if the file does not
            say which joints it has. Otherwise it picks joints by name.
        channels: The order of a joint's values in an array or a table without a
            header: ``x``, ``y``, and optionally ``z`` and the confidence ``c``.
            (default: in that order, unless the values are ambiguous)
        axes: What the clip's axes are, in terms of the file's: ``"x,-y"`` turns it
            upside down, and ``"x/1000,z/1000,y/1000"`` scales it and swaps two axes.
        first: Whether an array of four axes has ``"people"`` or ``"frames"`` first.

    Raises:
        ReadError: If the file is malformed. It names the file, place and cause.
    """
    return read_recording(path, layout, channels, axes=axes, first=first).clip(
        name=Path(path).stem
    )


def read_recording(
    path: PathArg,
    layout: LayoutArg | None = None,
    channels: str | None = None,
    fallback: Fallback = None,
    axes: str | None = None,
    fps: float | None = None,
    first: str | None = None,
) -> Recording:
    """As :func:`read`, but with tracks, frame numbers and the frame rate.

    ``fps`` takes the place of any that the file gives. ``fallback`` is the layout of a
    file that tells none, or a model's ``reading``.
    """
    hints = Hints.of(layout, channels, fallback, axes, fps, first)
    with reading(path):
        return parse(Path(path), hints)


@np.errstate(all="ignore")  # What overflows is a missing joint.
def parse(path: Path, hints: Hints) -> Recording:
    if path.suffix.lower() in TABLES and not path.is_dir():
        return read_table(path, hints).recording()
    format, parser = _parser(path)
    return parser(own := hints.for_format(format)).hinted(own)


@np.errstate(all="ignore")
def parse_all(path: Path, hints: Hints) -> dict[str, Recording]:
    """A table's samples by name, or else the file's one recording under ""."""
    if path.suffix.lower() not in TABLES or path.is_dir():
        return {"": parse(path, hints)}
    if not (table := read_table(path, hints)).has_samples:
        return {"": table.recording()}
    return {name: recording for name, (_, recording) in table.samples().items()}


@np.errstate(all="ignore")
def read_table(path: Path, hints: Hints, label: str | None = None) -> Table:
    check_size(path.stat().st_size)
    return Table(path.read_bytes(), hints, label)


def frames_in(folder: Path) -> list[Path]:
    """The folder's files, if it is one clip with a file for each frame."""
    return frame_files(folder) or frame_arrays(folder)


def _parser(path: Path) -> tuple[str, Callable[[Hints], Recording]]:
    if path.is_dir():
        if not (files := frames_in(path)):
            raise ValueError("a folder is a clip only if it has a file for each frame")
        if files[0].suffix.lower() == ".npy":
            return "array", partial(read_frame_arrays, files)
        return "openpose", partial(read_openpose, files)
    check_size(path.stat().st_size)
    match path.suffix.lower():
        case ".json":
            return _json_parser(load_json(path.read_bytes()))
        case ".npy":
            return "array", partial(parse_array, load_npy(path.read_bytes()))
        case ".skeleton":
            found = Recording.of_slots(
                *parse_ntu(path.read_bytes()), Layout.named("ntu25")
            )
            return "ntu", lambda _: replace(found, fps=NTU_FPS)
    raise ValueError(f"expected a file ending in one of {list(SUFFIXES)}")


def _json_parser(content: Any) -> tuple[str, Callable[[Hints], Recording]]:
    match content:
        case {"people": _}:
            return "openpose", partial(parse_openpose, [("the frame", 0, content)])
        case {"instance_info": _}:
            return "mmpose", partial(parse_mmpose, content)
        case {"data": list(frames)}:
            return "kinetics", lambda _: parse_kinetics(frames)
        case {"skeletons": list(frames)}:
            found = Recording.of_slots(*parse_skeletons(frames), Layout.named("ucla20"))
            return "nw-ucla", lambda _: found
        case [] | [{"image_id": _}, *_]:
            return "coco", partial(parse_coco, content)
        case [{"instances": _} | {"keypoints": _}, *_]:
            return "mmpose", partial(parse_mmpose, {"instance_info": content})
    raise ValueError(
        "this JSON is none of OpenPose's ('people'), AlphaPose's or COCO's "
        "('image_id'), MMPose's ('instance_info'), Kinetics-skeleton's ('data') or "
        "NW-UCLA's ('skeletons')"
    )
