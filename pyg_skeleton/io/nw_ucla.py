"""NW-UCLA's clips, as the JSON files of the ``all_sqe`` folder."""

import json

import numpy as np

from pyg_skeleton.io.clip import Arrays, check_frames, infer_missing

NUM_JOINTS = 20


def parse_nw_ucla(content: bytes) -> Arrays:
    try:
        clip = json.loads(content)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(clip, dict) or not isinstance(clip.get("skeletons"), list):
        raise ValueError("expected a JSON object with a list under 'skeletons'")
    frames = clip["skeletons"]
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
