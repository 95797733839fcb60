"""Labels a clip with an exported model, using only numpy and onnxruntime.

    python run_onnx.py model.onnx clip.npy

The clip is [frames, joints, coordinates] or [people, frames, joints, coordinates], as
tracked and unnormalised as the training clips were, with NaN or zeros for a missing
joint. One more value after a joint's coordinates is its confidence.
"""

import json
import sys

import numpy as np
import onnxruntime


def seen_joints(x: np.ndarray) -> np.ndarray:
    """Zero is padding, unless a pose is centred on that one joint."""
    at_zero = (x == 0).all(-1)
    is_centred = (at_zero.sum(-1) == 1) & (x < 0).any((-2, -1))
    return np.isfinite(x).all(-1) & (~at_zero | is_centred[..., None])


def main(model: str, clip: str) -> None:
    session = onnxruntime.InferenceSession(model)
    metadata = session.get_modelmeta().custom_metadata_map
    classes, axes = (json.loads(metadata.get(k, "null")) for k in ("classes", "axes"))

    values = np.array(np.load(clip), np.float32, ndmin=4)
    dimensions = session.get_inputs()[0].shape[-1]
    x, scores = values[..., :dimensions], values[..., dimensions:].prod(-1)
    confidence = np.where(seen_joints(x), np.nan_to_num(scores), 0)
    confidence[confidence.sum(-1) < 0.08 * (confidence > 0).sum(-1)] = (
        0  # No real pose.
    )
    if axes:  # The model was trained on arrays that were read with --axes.
        x = x @ np.array(axes, np.float32)

    # [clips, people, frames, joints, coordinates], with the longest seen person first.
    order = np.argsort(-confidence.any(-1).sum(-1), kind="stable")
    keypoints, confidence = x[None, order], confidence[None, order]
    inputs = {"keypoints": keypoints, "confidence": confidence}
    (probabilities,) = session.run(None, inputs)[0]

    if probabilities.any():
        print(f"{classes[probabilities.argmax()]} ({probabilities.max():.1%})")
    else:
        print("There is no person in this clip")


if __name__ == "__main__":
    main(*sys.argv[1:])
