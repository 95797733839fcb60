import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
import torch

from pyg_skeleton._utils.files import PathArg, write_whole
from pyg_skeleton.data import SkeletonData
from pyg_skeleton.datasets.dataset import Clips
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.export.assemble import assemble
from pyg_skeleton.export.detector import (
    detector_error,
    detector_metadata,
    detector_model,
)
from pyg_skeleton.export.parts import network_graph, preprocessing_graphs
from pyg_skeleton.export.quantize import quantize
from pyg_skeleton.export.runtime import as_inputs, fold_constants, open_session
from pyg_skeleton.io.axes import axes_matrix
from pyg_skeleton.prediction import Detector, Recognizer
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.profile import MismatchWarning

FORMAT_VERSION = 2
TOLERANCE = 1e-3
CALIBRATION_CLIPS = 256
# The frames, and the people of each clip, of the batches that an export is checked on.
CHECKS = (1, [1]), (9, [2, 1, 3]), (350, [1, 2])


@dataclass(frozen=True)
class Export:
    """A checked model.

    Attributes:
        model: The ONNX model.
        error: In float32, the largest difference from an eager probability.
    """

    model: onnx.ModelProto
    error: float

    def save(self, path: PathArg) -> None:
        """Writes the ONNX file."""
        write_whole(path, self.model.SerializeToString())

    def predict(self, clips: Iterable[SkeletonData]) -> np.ndarray:
        """``[clips, classes]`` from ONNX Runtime, for clips in the model's layout."""
        session = open_session(self.model)
        return np.concatenate([session.run(None, as_inputs([c]))[0] for c in clips])


def export(
    recognizer: Recognizer | Detector, calibration: Clips | None = None
) -> Export:
    """Exports a model, and checks in ONNX Runtime that the results are the same.

    Args:
        recognizer: A recognizer or a detector.
        calibration: Raw clips. If given, a recognizer is quantised to int8, with
            ranges from up to 256 of them.
    """
    if isinstance(recognizer, Detector):
        if calibration is not None:
            raise ValueError("A detector cannot be quantised to int8")
        return _export_detector(recognizer)
    total = sum(member.weight for member in recognizer.members)
    parts = []
    for member in recognizer.members:
        stages, x = preprocessing_graphs(member, recognizer.dimensions)
        network = fold_constants(network_graph(member.network, x))
        parts.append((stages, network, member.weight / total))
    error = _check(model := _whole(recognizer, parts), recognizer)
    if calibration is None:
        return Export(model, error)

    count = min(len(calibration), CALIBRATION_CLIPS)
    rows = np.linspace(0, len(calibration) - 1, count).round().astype(int).tolist()
    clips = [recognizer.admit(calibration[row]) for row in rows]
    if not (clips := [clip for clip in clips if clip.num_people]):
        raise ValueError("Calibration needs a clip with a person in it")
    for at, member in enumerate(recognizer.members):
        stages, network, share = parts[at]
        inputs = list(map(member.prepare, clips))
        parts[at] = stages, quantize(network, inputs), share
    return Export(_whole(recognizer, parts), error)


class Change(NamedTuple):
    """Accuracies, and the share of clips that both forms give one class."""

    clips: int
    before: float
    after: float
    agreement: float


def int8_change(recognizer: Recognizer, exported: Export, clips: Clips) -> Change:
    """Compares a quantised export with its model on labelled clips. The result has the
    number of ``clips``, the accuracy ``before`` and ``after``, and the share on which
    the two agree, as ``agreement``."""
    split = Selection.of(clips, recognizer.classes).through(recognizer.admit)
    with warnings.catch_warnings(action="ignore", category=MismatchWarning):
        before = recognizer.predict(split).argmax(1).numpy()
    after = exported.predict(split).argmax(1)
    shares = (
        (a == b).mean()
        for a, b in [(before, split.y), (after, split.y), (before, after)]
    )
    return Change(len(split), *map(float, shares))


def _export_detector(detector: Detector) -> Export:
    model = _described(detector_model(detector), detector, detector_metadata(detector))
    rng = np.random.default_rng(0)
    clips = [_made_up(detector, n, frames, rng) for frames, own in CHECKS for n in own]
    return Export(model, _tolerated(detector_error(model, detector, clips)))


def _whole(recognizer: Recognizer, parts: list) -> onnx.ModelProto:
    joints, classes = recognizer.layout.num_joints, recognizer.classes
    metadata = {
        "window": recognizer.window,
        "seconds": recognizer.profile and recognizer.profile.seconds,
        "people": recognizer.people,
    }
    model = assemble(parts, joints, recognizer.dimensions, len(classes))
    return _described(model, recognizer, metadata)


def _described(
    model: onnx.ModelProto, source: TrainedModel, own: dict
) -> onnx.ModelProto:
    metadata = {
        "version": FORMAT_VERSION,
        "kind": source.kind,
        "classes": source.classes,
        "layout": source.layout.to_dict(),
        "axes": _array_axes(source),
        **own,
    }
    onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in metadata.items()})
    onnx.checker.check_model(model)
    return model


def _array_axes(model: TrainedModel) -> list[list[float]] | None:
    """The matrix that the model's training arrays were multiplied by when read."""
    axes = model.reading.formats.get("array", {}).get("axes")
    return axes and axes_matrix(axes).tolist()


def _check(model: onnx.ModelProto, recognizer: Recognizer) -> float:
    session, errors, rng = open_session(model), [], np.random.default_rng(0)
    for frames, people in CHECKS:
        clips = [_made_up(recognizer, count, frames, rng) for count in people]
        nobody = torch.zeros(len(recognizer.classes))
        rows = [
            nobody if row is None else row
            for row in recognizer.predict_each(clips, warn=False)
        ]
        actual = session.run(None, as_inputs(clips))[0]
        errors.append(np.abs(actual - torch.stack(rows).numpy()).max())
    return _tolerated(float(np.max(errors)))


def _tolerated(error: float) -> float:
    if not error <= TOLERANCE:
        raise ValueError(
            f"The export's probabilities differ from the model's by {error:.2g}"
        )
    return error


def _made_up(
    recognizer: TrainedModel, people: int, frames: int, rng: np.random.Generator
) -> SkeletonData:
    """Poses that sway, with some joints missing and some frames empty."""
    joints = recognizer.layout.num_joints, recognizer.dimensions
    x = rng.normal(0, 0.3, (people, 1, *joints)) + rng.normal(
        0, 0.03, (frames, *joints)
    )
    confidence = rng.random(x.shape[:-1])
    confidence[confidence < 0.05] = confidence[
        :, rng.integers(frames, size=frames // 8)
    ] = 0
    return SkeletonData.from_dense(x, recognizer.layout, confidence=confidence)
