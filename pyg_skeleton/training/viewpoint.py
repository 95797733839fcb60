"""Augmenting the camera's point of view, whichever way the data's axes lie."""

from collections.abc import Sequence

import torch

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.transforms import RandomFlip, RandomRotate, SkeletonTransform


def viewpoint_steps(
    recipe: Recipe, clips: Sequence[SkeletonData]
) -> list[SkeletonTransform]:
    up, across = find_axes(clips)
    degrees = [recipe.roll]
    if clips[0].x.size(-1) == 3:
        degrees *= 3
        degrees[up], degrees[across] = recipe.turn, recipe.tilt
    steps: list[SkeletonTransform] = [RandomRotate(degrees)] if any(degrees) else []
    return [*steps, RandomFlip(axis=across)] if recipe.flip else steps


def find_axes(clips: Sequence[SkeletonData]) -> tuple[int, int]:
    """The axis along which a pose is longest, and of the others, the one along which
    left and right joints lie farthest apart."""
    x = torch.cat([clip.dense().flatten(0, 1) for clip in clips])
    seen = torch.cat([clip.dense_confidence().flatten(0, 1) for clip in clips])
    x = x.where(seen.unsqueeze(-1) > 0, torch.nan)
    # An image has x across. So has MediaPipe, whose overstated depth would mislead.
    if x.size(-1) < 3 or clips[0].layout.rough_depth:
        return 1, 0
    up = int((x - x.nanmean(1, keepdim=True)).abs().nansum((0, 1)).argmax())
    width = (x - x[:, clips[0].layout.mirror]).abs().nansum((0, 1))
    width[up] = -1
    return up, int(width.argmax())
