"""OpenPose's JSON files, one for each frame."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pyg_skeleton.io.clip import check_frames, check_size
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.poses import Poses, last_number, load_json, place, triples
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.layout import Layout

BODIES = {25: "body25", 18: "openpose18"}
EXTRAS = {"hand_left": 21, "hand_right": 21, "face": 70}


def frame_files(folder: Path) -> list[Path]:
    """The folder's frames, if it is one clip of OpenPose's; otherwise nothing."""
    files = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() == ".json" and path.name[0] != "."
    )
    if named := [path for path in files if path.stem.lower().endswith("_keypoints")]:
        files = named
    # More than one is tried, so that a damaged first file hides nothing.
    for path in filter(Path.is_file, files[:3]):
        with open(path, "rb") as file:
            if re.search(rb'"people"\s*:', file.read(256)):
                return [path for path in files if re.search("[0-9]", path.stem)]
    return []


def read_openpose(files: list[Path], hints: Hints) -> Recording:
    check_frames(len(files))
    check_size(sum(path.stat().st_size for path in files))
    videos = {re.sub(r"[0-9]+(?=[^0-9]*$)", "#", path.stem.lower()) for path in files}
    if len(videos) > 1:
        raise ValueError(
            f"it has frames of {len(videos)} videos, such as {sorted(videos)[:2]}. "
            "Give each a folder of its own"
        )
    return parse_openpose(_frames(files), hints)


def _frames(files: list[Path]) -> Iterable[tuple[str, int, Any]]:
    taken: dict[int, str] = {}
    for path in files:
        with place(path.name):
            number, content = last_number(path.name), load_json(path.read_bytes())
            if taken.setdefault(number, path.name) != path.name:
                raise ValueError(f"it is frame {number}, and so is {taken[number]}")
        yield path.name, number, content


def parse_openpose(frames: Iterable[tuple[str, int, Any]], hints: Hints) -> Recording:
    """Reads the body. A layout with 42 joints more adds the left and the right hand,
    and one with 112 more the face too."""
    flat, deep, given = Poses(), Poses(), hints.layout or hints.fallback
    for name, number, content in frames:
        flat.empty_frames.append(number)
        with place(name):
            for person in content["people"]:
                if len(pose := _pose(person, given)):
                    own = deep if pose.shape[1] == 4 else flat
                    own.add(number, pose[:, :-1], pose[:, -1], person.get("person_id"))
    # In a recording in 3D, a pose that could not be triangulated is nobody.
    poses, deep.empty_frames = deep if deep.x else flat, flat.empty_frames
    if poses.num_joints in BODIES:
        return poses.recording(Layout.named(BODIES[poses.num_joints]))
    if not poses.x:
        return poses.recording(given or Layout.named("body25"))
    return poses.recording(hints.given_layout(poses.num_joints))


def _pose(person: dict[str, Any], layout: Layout | None) -> np.ndarray:
    ending, width = "_keypoints_2d", 3
    if person.get("pose_keypoints_3d"):
        ending, width = "_keypoints_3d", 4
    elif "pose_keypoints" in person:
        ending = "_keypoints"
    parts = [triples(person, f"pose{ending}", width)]
    wanted = 0 if layout is None else layout.num_joints - len(parts[0])
    for part, size in list(EXTRAS.items())[: {42: 2, 112: 3}.get(wanted, 0)]:
        parts.append(triples(person, f"{part}{ending}", width))
        if len(parts[-1]) != size:
            raise ValueError(f"the layout needs {size} joints in '{part}{ending}'")
    return np.concatenate(parts)
