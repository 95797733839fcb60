"""Pictures of clips, of what a model attends to, and of runs, as matplotlib figures."""

from pyg_skeleton._utils.extras import require_extra

require_extra("plot")

# ruff: noqa: E402
from pyg_skeleton.plot.canvas import save
from pyg_skeleton.plot.clips import animation, poses
from pyg_skeleton.plot.insight import activation, attention, bone_scores, gates
from pyg_skeleton.plot.layouts import partitions
from pyg_skeleton.plot.runs import confusion, curves
from pyg_skeleton.plot.timelines import events

__all__ = [
    "activation",
    "animation",
    "attention",
    "bone_scores",
    "confusion",
    "curves",
    "events",
    "gates",
    "partitions",
    "poses",
    "save",
]
