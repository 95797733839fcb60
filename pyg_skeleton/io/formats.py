"""Telling a file's format, and finding the clips in a folder."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.files import PathArg, reading
from pyg_skeleton.io.arrays import parse_npy
from pyg_skeleton.io.clip import Hints, check_size
from pyg_skeleton.io.coco import parse_coco
from pyg_skeleton.io.kinetics import parse_kinetics
from pyg_skeleton.io.mmpose import parse_mmpose
from pyg_skeleton.io.ntu import parse_ntu
from pyg_skeleton.io.nw_ucla import parse_skeletons
from pyg_skeleton.io.openpose import frame_files, parse_openpose, read_openpose
from pyg_skeleton.io.poses import load_json
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.io.table import parse_table
from pyg_skeleton.layout import Layout, LayoutArg
from pyg_skeleton.run import SETTINGS

SUFFIXES = ".json", ".csv", ".tsv", ".npy", ".skeleton"


def read(
    path: PathArg, layout: LayoutArg | None = None, channels: str | None = None
) -> SkeletonData:
    """Reads one clip, in any of the formats of docs/formats.md.

    Args:
        path: A file, or a folder of OpenPose's frames.
        layout: A layout, its name or its file. It is needed where the format does
            not tell it, and otherwise picks joints by name.
        channels: For bare numbers: ``"xy"``, ``"xyz"``, ``"xyc"`` or ``"xyzc"``,
            where c is confidence. (default: three are x, y and z)

    Raises:
        ReadError: If the file is malformed. It names the file, place and cause.
    """
    return read_recording(path, layout, channels).clip(name=Path(path).stem)


def read_recording(
    path: PathArg,
    layout: LayoutArg | None = None,
    channels: str | None = None,
    fallback: Layout | None = None,
) -> Recording:
    """As :func:`read`, but with tracks and frame numbers. ``fallback`` is the layout
    of a file that tells none."""
    hints = Hints.of(layout, channels, fallback)
    with reading(path):
        return parse(Path(path), hints)


def parse(path: Path, hints: Hints) -> Recording:
    with np.errstate(all="ignore"):  # What overflows is a missing joint.
        recording = _parse(path, hints)
    return recording if hints.layout is None else recording.under(hints.layout)


def _parse(path: Path, hints: Hints) -> Recording:
    if path.is_dir():
        if not (files := frame_files(path)):
            raise ValueError("a folder is a clip only if it has OpenPose's JSON files")
        return read_openpose(files, hints)
    check_size(path.stat().st_size)
    match path.suffix.lower():
        case ".json":
            return _parse_json(load_json(path.read_bytes()), hints)
        case ".csv" | ".tsv" | ".txt":
            return parse_table(path.read_bytes(), hints)
        case ".npy":
            return parse_npy(path.read_bytes(), hints)
        case ".skeleton":
            arrays = parse_ntu(path.read_bytes())
            return Recording.of_slots(*arrays, Layout.named("ntu25"))
    raise ValueError(f"expected a file ending in one of {list(SUFFIXES)}")


def _parse_json(content: Any, hints: Hints) -> Recording:
    match content:
        case {"people": _}:
            return parse_openpose([("the frame", 0, content)], hints)
        case {"instance_info": _}:
            return parse_mmpose(content, hints)
        case {"data": list(frames)}:
            return parse_kinetics(frames)
        case {"skeletons": list(frames)}:
            return Recording.of_slots(*parse_skeletons(frames), Layout.named("ucla20"))
        case [] | [{"image_id": _}, *_]:
            return parse_coco(content, hints)
        case [{"instances": _} | {"keypoints": _}, *_]:
            return parse_mmpose({"instance_info": content}, hints)
    raise ValueError(
        "this JSON is none of OpenPose's ('people'), AlphaPose's or COCO's "
        "('image_id'), "
        "MMPose's ('instance_info'), Kinetics-skeleton's ('data') or NW-UCLA's "
        "('skeletons')"
    )


def find_clips(path: PathArg) -> list[Path]:
    """The clips at any depth in a folder, in natural order; or the path, if it is one.

    Hidden files, and those of other endings, are left out.
    """
    return list(_clips(Path(path), set()))


def _clips(path: Path, visited: set[Path]) -> Iterator[Path]:
    if not path.is_dir() or frame_files(path):
        yield path
    elif path.resolve() not in visited:  # Links can run in a circle.
        for entry in visible(path):
            if entry.suffix.lower() in SUFFIXES or entry.is_dir():
                yield from _clips(
                    entry, visited | {path.resolve()} if entry.is_dir() else visited
                )


def visible(folder: Path) -> list[Path]:
    """What a folder holds, but for hidden files and for runs that were put there."""
    entries = (
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith((".", "__MACOSX", "__pycache__"))
        and not (entry / SETTINGS).is_file()
    )
    return sorted(entries, key=lambda entry: natural(entry.name))


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key under which clip2 comes before clip10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name
