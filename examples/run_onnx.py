"""Labels a clip with an exported model, using only numpy and onnxruntime.

    python run_onnx.py model.onnx clip.npy

The clip is [frames, joints, coordinates] or [people, frames, joints, coordinates], as
tracked and unnormalised as the training clips were, with NaN for a missing joint.
"""

import json
import sys

import numpy as np
import onnxruntime


def main(model: str, clip: str) -> None:
    session = onnxruntime.InferenceSession(model)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])

    # [clips, people, frames, joints, coordinates]
    keypoints = np.array(np.load(clip), np.float32, ndmin=5)
    confidence = np.ones(keypoints.shape[:-1], np.float32)  # Or your estimator's.
    inputs = {"keypoints": keypoints, "confidence": confidence}
    (probabilities,) = session.run(None, inputs)[0]

    if probabilities.any():
        print(f"{classes[probabilities.argmax()]} ({probabilities.max():.1%})")
    else:
        print("There is no person in this clip")


if __name__ == "__main__":
    main(*sys.argv[1:])
