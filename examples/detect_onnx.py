"""Finds events with an exported detector, using numpy and onnxruntime alone.

python detect_onnx.py detector.onnx recording.npy

The recording is an array of [frames, joints, 2 or 3], with NaN for a missing joint.
"""

import json
import sys

import numpy as np
import onnxruntime


def find_events(path, recording):
    """Yields each event's class, first frame and last frame."""
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    classes, limits = (json.loads(metadata[key]) for key in ("classes", "thresholds"))
    x = np.float32(recording)[None]
    inputs = {"keypoints": x, "confidence": np.ones_like(x[..., 0])}
    probabilities, phases = session.run(None, inputs)

    start, has_reached_end = None, False
    for frame, row in enumerate([*phases, np.zeros(3)]):
        repeats = has_reached_end and row.argmax() == 0
        if start is not None and (row.sum() < limits["end"] or repeats):
            mean = probabilities[start:frame].mean(0)
            is_long = frame - start >= limits["min_frames"]
            if is_long and mean.max() >= limits["min_probability"]:
                yield classes[mean.argmax()], start, frame - 1
            start, has_reached_end = None, False
        if start is None and row.sum() >= limits["start"]:
            start = frame
        has_reached_end |= start is not None and row.argmax() == 2


if __name__ == "__main__":
    for event in find_events(sys.argv[1], np.load(sys.argv[2])):
        print(*event)
