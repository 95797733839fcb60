"""Joining the traced graphs into one model, from keypoints to probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from pyg_skeleton.export.parts import OPSET, Preprocessing

IR_VERSION = 9
INPUTS = "keypoints", "confidence"
OUTPUT = "probabilities"


class Builder:
    """Collects nodes, and names their outputs."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix, self.count = prefix, 0
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def name(self) -> str:
        self.count += 1
        return f"{self.prefix}{self.count}"

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """An input that is not a name is a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        results = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def call(self, model: onnx.ModelProto, *inputs: str) -> list[str]:
        """Copies a graph in."""
        graph = compose.add_prefix_graph(model.graph, f"{self.name()}/")
        for given, own in zip(inputs, graph.input, strict=True):
            self.nodes.append(helper.make_node("Identity", [given], [own.name]))
        for node in graph.node:  # They have stack traces, with this machine's paths.
            del node.metadata_props[:]
            node.ClearField("doc_string")
        self.nodes += graph.node
        self.constants += graph.initializer
        return [output.name for output in graph.output]

    def graph(
        self, name: str, inputs: dict[str, Any], outputs: dict[str, Any]
    ) -> onnx.GraphProto:
        """The ends are float tensors, each with its shape or ``None``."""
        first, last = (
            [
                helper.make_tensor_value_info(k, TensorProto.FLOAT, v)
                for k, v in end.items()
            ]
            for end in (inputs, outputs)
        )
        return helper.make_graph(self.nodes, name, first, last, self.constants)

    def output(self, own: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [own], [name]))

    def model(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> onnx.ModelProto:
        return helper.make_model(
            self.graph("pyg_skeleton", inputs, outputs),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="pyg-skeleton",
        )

    def _constant(self, value: Any) -> str:
        array = np.array(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, self.name()))
        return self.constants[-1].name


def assemble(
    members: Sequence[tuple[Preprocessing, onnx.ModelProto, float]],
    joints: int,
    dimensions: int,
    classes: int,
) -> onnx.ModelProto:
    """Takes each member's preprocessing graphs, network and share of the logits."""
    main, logits, anybody = Builder(), [], []
    for (stages, timed), network, share in members:
        # A clip at a time, as it is eagerly: each can have its own empty frames.
        body = Builder(f"{main.name()}/")
        ends = nodes = [body.name(), body.name()]
        for stage in stages:
            nodes = body.call(stage, *nodes)
        if timed is not None:
            nodes = [*body.call(timed, nodes[0], *ends), nodes[1]]
        filled = body.op("Sign", body.op("ReduceSum", nodes[1], [1, 2], keepdims=0))
        # Older runtimes cannot infer these ranks.
        ranks = {nodes[0]: [None] * 4, filled: [None]}
        graph = body.graph("clip", dict.fromkeys(ends), ranks)
        x, filled = main.op("Scan", *INPUTS, outputs=2, body=graph, num_scan_inputs=2)

        anybody.append(main.op("ReduceMax", filled, [1], keepdims=0))
        # A batch of nobody at all still gets one slot through, as layers need one.
        nobody = main.op("Sub", 1.0, main.op("ReduceMax", filled))
        places = main.op("NonZero", main.op("Add", filled, nobody))
        people = main.op("GatherND", x, main.op("Transpose", places))
        (own,) = main.call(network, people, main.op("Gather", places, 0), anybody[-1])
        logits.append(main.op("Mul", own, share))
    known = main.op("Unsqueeze", main.op("Min", *anybody), [1])
    softmax = main.op("Softmax", main.op("Sum", *logits), axis=1)
    main.output(main.op("Mul", softmax, known), OUTPUT)

    slots = ["clips", "people", "frames", joints]
    inputs = dict(zip(INPUTS, [[*slots, dimensions], slots], strict=True))
    return main.model(inputs, {OUTPUT: ["clips", classes]})
