"""A detector as ONNX, from raw keypoints to each frame's probabilities."""

from dataclasses import asdict

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.export import Dim
from torch.nn import Module

from pyg_skeleton.data import mask_missing
from pyg_skeleton.export.assemble import INPUTS, OUTPUT, Builder
from pyg_skeleton.export.parts import exported, frozen_for_export
from pyg_skeleton.export.runtime import fold_constants, open_session
from pyg_skeleton.models.causal import PHASES
from pyg_skeleton.prediction import Detector
from pyg_skeleton.prediction.feed import FrameScorer


class _WholeRecording(Module):
    def __init__(self, scorer: FrameScorer) -> None:
        super().__init__()
        self.scorer = scorer

    def forward(self, x: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
        x, confidence = mask_missing(x, confidence)
        ends = 1, self.scorer.look_ahead  # With nobody, as in a feed.
        padded = F.pad(x, (0, 0, 0, 0, *ends)), F.pad(confidence, (0, 0, *ends))
        labels = self.scorer(*padded)[sum(ends) :]
        grid = labels[:, 1:].unflatten(1, (-1, PHASES))
        return grid.sum(2), grid.sum(1)


def detector_model(detector: Detector) -> onnx.ModelProto:
    (member,), joints = detector.members, detector.layout.num_joints
    network = frozen_for_export(member.network).model
    scorer = FrameScorer(network, member.steps, detector.thresholds.smoothing)
    inputs = torch.ones(3, 301, joints, detector.dimensions), torch.ones(3, 301, joints)
    (module := _WholeRecording(scorer))(*inputs)  # It is traced on its first call.
    free = [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}] * 2
    graph = fold_constants(exported(module, inputs, free, "The detector"))

    main, slots = Builder(), ["people", "frames", joints]
    outputs = {OUTPUT: ["frames", len(detector.classes)], "phases": ["frames", PHASES]}
    for name, own in zip(outputs, main.call(graph, *INPUTS), strict=True):
        main.output(own, name)
    shapes = dict(zip(INPUTS, [[*slots, detector.dimensions], slots], strict=True))
    return main.model(shapes, outputs)


def detector_metadata(detector: Detector) -> dict[str, object]:
    history = (
        detector.members[0].network.history + 2 * detector.thresholds.smoothing + 1
    )
    return {
        "thresholds": asdict(detector.thresholds),
        "rate": detector.rate._asdict(),
        "look_ahead": detector.look_ahead,
        "look_back": max(history - detector.look_ahead, detector.look_ahead),
    }


@torch.no_grad()
def detector_error(model: onnx.ModelProto, detector: Detector, clips: list) -> float:
    """The largest difference from the detector's own probabilities."""
    session, eager, errors = open_session(model), _WholeRecording(detector.scorer()), []
    like = next(eager.parameters())
    for clip in clips:
        nodes = clip.dense().float(), clip.dense_confidence().float()
        actual = session.run(
            None, dict(zip(INPUTS, map(Tensor.numpy, nodes), strict=True))
        )
        expected = eager(*(own.to(like) for own in nodes))
        errors += [
            np.abs(a - e.cpu().numpy()).max()
            for a, e in zip(actual, expected, strict=True)
        ]
    return float(np.max(errors))
