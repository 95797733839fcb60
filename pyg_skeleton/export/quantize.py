"""Static int8 for a network's graph. Preprocessing and the head stay in float32."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime import quantization

from pyg_skeleton.data import SkeletonData, dense_batch
from pyg_skeleton.export.parts import quiet

BATCH_SIZE = 8
# The products, and what lies between them, so that values stay in int8 on the way.
OPERATORS = ["Conv", "MatMul", "Add", "Relu", "LeakyRelu"]
OPERATORS += ["Reshape", "Transpose", "Slice", "Split", "Concat"]


def quantize(
    network: onnx.ModelProto, clips: Sequence[SkeletonData]
) -> onnx.ModelProto:
    """``clips`` are preprocessed, and set the range of each activation."""
    with TemporaryDirectory() as folder, quiet():
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(network, source)
        quantization.quantize_static(
            source,
            target,
            _Batches(network, clips),
            quantization.QuantFormat.QDQ,
            OPERATORS,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=_outside_the_blocks(network.graph),
        )
        return onnx.load(target)


def _outside_the_blocks(graph: onnx.GraphProto) -> list[str]:
    """Raw coordinates and pooled features have too wide a range for eight bits."""
    products = [
        at for at, n in enumerate(graph.node) if n.op_type in ("Conv", "MatMul")
    ]
    inner = {output for at in products for output in graph.node[at].output}
    for node in graph.node:
        if node.op_type != "ScatterElements" and inner & set(node.input):
            inner.update(node.output)
    return [node.name for node in graph.node if not inner & set(node.output)]


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, network: onnx.ModelProto, clips: Sequence[SkeletonData]) -> None:
        self.names = [value.name for value in network.graph.input]
        starts = range(0, len(clips), BATCH_SIZE)
        self.batches = (clips[start : start + BATCH_SIZE] for start in starts)

    def get_next(self) -> dict[str, np.ndarray] | None:
        if (clips := next(self.batches, None)) is None:
            return None
        x, person_batch = dense_batch(clips)
        inputs = x.float().numpy(), person_batch.numpy(), np.zeros(len(clips), "f")
        return dict(zip(self.names, inputs, strict=True))
