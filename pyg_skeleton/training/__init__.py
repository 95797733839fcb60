"""The training loop and its evaluation."""

from pyg_skeleton.training.evaluation import Evaluation, evaluate
from pyg_skeleton.training.loop import Epoch, Result, fit
from pyg_skeleton.training.recipe import Recipe

__all__ = ["Epoch", "Evaluation", "Recipe", "Result", "evaluate", "fit"]
