"""A recognizer as one ONNX file, from raw keypoints to probabilities."""

from pyg_skeleton._utils.extras import require_extra

require_extra("export")

from pyg_skeleton.export.exporter import Export, export, int8_change  # noqa: E402

__all__ = ["Export", "export", "int8_change"]
