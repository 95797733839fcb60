"""Training, from a whole run down to the bare loop, and evaluation."""

from pyg_skeleton.training.custom import Callback, Progress
from pyg_skeleton.training.evaluation import evaluate, evaluate_events
from pyg_skeleton.training.loop import Result, fit
from pyg_skeleton.training.optimization import Optimization
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.training.recipes import RECIPES, find_recipe
from pyg_skeleton.training.session import train
from pyg_skeleton.training.state import Epoch

__all__ = [
    "RECIPES",
    "Callback",
    "Epoch",
    "Optimization",
    "Progress",
    "Recipe",
    "Result",
    "evaluate",
    "evaluate_events",
    "find_recipe",
    "fit",
    "train",
]
