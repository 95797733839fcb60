"""A trained model in use: on clips, along recordings, and on live frames."""

from pyg_skeleton.prediction.recognizer import NoPersonError, Recognizer
from pyg_skeleton.prediction.timeline import Prediction, label
from pyg_skeleton.runs.profile import MismatchWarning

__all__ = ["MismatchWarning", "NoPersonError", "Prediction", "Recognizer", "label"]
