"""A clip of Kinetics-skeleton."""

from typing import Any

from pyg_skeleton.io.clip import frame_number
from pyg_skeleton.io.poses import Poses, numbers, place, triples
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.layout import Layout


def parse_kinetics(frames: list[Any]) -> Recording:
    poses = Poses()
    for index, frame in enumerate(frames):
        with place(f"entry {index} of 'data'"):
            poses.empty_frames.append(number := frame_number(frame["frame_index"]))
            for person in frame["skeleton"]:
                poses.add(number, triples(person, "pose", 2), numbers(person, "score"))
    return poses.recording(Layout.named("openpose18"))
