"""Static int8 for a network's graph. Its first layers and its head stay in float32."""

import copy
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnxruntime import quantization

from pyg_skeleton.data import SkeletonData, dense_batch
from pyg_skeleton.export.parts import quiet

BATCH_SIZE = 8
FLOAT_PRODUCTS = 6
# The products, and what lies between them, so that values stay in int8 on the way.
OPERATORS = ["Conv", "MatMul", "Add", "Relu", "LeakyRelu"]
OPERATORS += ["Reshape", "Transpose", "Slice", "Split", "Concat"]


def quantize(
    network: onnx.ModelProto, clips: Sequence[SkeletonData]
) -> onnx.ModelProto:
    """``clips`` are preprocessed, and set the range of each activation."""
    with TemporaryDirectory() as folder, quiet():
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(_with_matrices_as_inputs(network), source)
        quantization.quantize_static(
            source,
            target,
            _Batches(network, clips),
            quantization.QuantFormat.QDQ,
            OPERATORS,
            per_channel=True,
            # Without VNNI, x86 adds pairs of products in 16 bits, which seven-bit
            # weights cannot overflow.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=_kept_in_float(network.graph),
        )
        return onnx.load(target)


def _with_matrices_as_inputs(network: onnx.ModelProto) -> onnx.ModelProto:
    """A constant left operand, as a graph's matrix is, would be quantised as a weight,
    and ONNX Runtime has no int8 product for that."""
    network = copy.deepcopy(network)
    constants = {constant.name for constant in network.graph.initializer}
    for node in list(network.graph.node):
        if node.op_type == "MatMul" and node.input[0] in constants:
            name = f"{node.output[0]}/matrix"
            passed = onnx.helper.make_node("Identity", node.input[:1], [name], name)
            node.input[0] = name
            network.graph.node.insert(0, passed)
    return network


def _kept_in_float(graph: onnx.GraphProto) -> list[str]:
    """The first products, whose rounding errors all others amplify, and what follows
    from none. Convolutions along time cost too much to be among them."""
    products = [node for node in graph.node if node.op_type in ("Conv", "MatMul")]
    later = products[min(FLOAT_PRODUCTS, (len(products) + 1) // 2) :]
    inner = {output for node in later for output in node.output}
    for node in graph.node:
        if node.op_type != "ScatterElements" and inner & set(node.input):
            inner.update(node.output)
    outer = (node for node in graph.node if not inner & set(node.output))
    return [node.name for node in outer if node.op_type != "Conv"]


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
