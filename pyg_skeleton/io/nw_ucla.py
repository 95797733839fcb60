"""NW-UCLA's clips, as the JSON files of the ``all_sqe`` folder."""

from typing import Any

import numpy as np

from pyg_skeleton.io.clip import Arrays, check_frames, infer_missing
from pyg_skeleton.io.poses import load_json

NUM_JOINTS = 20


def parse_nw_ucla(content: bytes) -> Arrays:
    clip = load_json(content)
    if not isinstance(clip, dict) or not isinstance(clip.get("skeletons"), list):
        raise ValueError("expected a JSON object with a list under 'skeletons'")
    return parse_skeletons(clip["skeletons"])


def parse_skeletons(frames: list[Any]) -> Arrays:
    check_frames(len(frames))

    x = np.zeros((1, max(len(frames), 1), NUM_JOINTS, 3), np.float32)
    for number, frame in enumerate(frames):
        try:
            joints = np.array(frame, np.float32)
        except (ValueError, TypeError, OverflowError):
            joints = None
        if joints is None or joints.shape not in [(0,), (NUM_JOINTS, 3)]:
            raise ValueError(
                f"frame {number} of 'skeletons' is not {NUM_JOINTS} joints of 3 numbers"
            )
        if joints.size:
            x[0, number] = joints
    x, seen = infer_missing(x)
    people = int(seen.any())
    return x[:people], seen[:people]
