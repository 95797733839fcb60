"""A trained model in use: on clips, along recordings, and on live frames."""

from pyg_skeleton.prediction.detector import Detector
from pyg_skeleton.prediction.events import Event, Thresholds
from pyg_skeleton.prediction.recognizer import NoPersonError, Recognizer
from pyg_skeleton.prediction.timeline import Prediction, label
from pyg_skeleton.runs.profile import MismatchWarning

__all__ = [
    "Detector",
    "Event",
    "MismatchWarning",
    "NoPersonError",
    "Prediction",
    "Recognizer",
    "Thresholds",
    "label",
]
