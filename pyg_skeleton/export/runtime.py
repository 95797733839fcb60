"""Running and simplifying graphs in ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import torch

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.export.assemble import INPUTS

ERRORS_ONLY = 3


def open_session(
    model: onnx.ModelProto, options: onnxruntime.SessionOptions | None = None
) -> onnxruntime.InferenceSession:
    options = options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = ERRORS_ONLY
    content = model.SerializeToString()
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Computes all that follows from the weights alone, such as folded batch norms.
    At this level the result is still standard ONNX."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    )
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = path = str(Path(folder, "model.onnx"))
        open_session(model, options)
        return onnx.load(path)


def as_inputs(clips: Sequence[SkeletonData]) -> dict[str, np.ndarray]:
    """The graph's inputs, for clips of one length."""
    slots = max(1, *(clip.num_people for clip in clips))
    shape = len(clips), slots, *clips[0].dense().shape[1:]
    x, confidence = np.zeros(shape, np.float32), np.zeros(shape[:-1], np.float32)
    for row, clip in enumerate(clips):
        x[row, : clip.num_people] = clip.dense()
        confidence[row, : clip.num_people] = clip.dense_confidence()
    return dict(zip(INPUTS, [x, confidence], strict=True))
