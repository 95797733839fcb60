"""The runs behind docs/results.md, each a recipe under its folder's name."""

from dataclasses import replace

import pyg_skeleton.transforms as T
from pyg_skeleton.training import RECIPES, Recipe

SEEDS = 0, 1, 2

HALF = Recipe(
    network="gstn",
    arguments={"widths": (32, 32, 64, 64, 64, 128, 128, 128)},
    streams=("joint",),
    frames=24,
    steps=(
        T.DropEmptyFrames(),
        T.Center(),
        T.NormalizeScale(),
        T.RandomCrop((0.7, 1.0)),
        T.RandomScale((0.9, 1.1)),
    ),
    turn=60.0,
    tilt=30.0,
    roll=10.0,
    epochs=60,
    batch_size=16,
    lr=0.1,
    weight_decay=5e-4,
)
NINE_BLOCKS = {
    "widths": (32, 32, 32, 64, 64, 64, 128, 128, 128),
    "first_residual": True,
}
ATTENTION = {
    name: replace(HALF, network=name, arguments=NINE_BLOCKS)
    for name in ("stgcn", "nastgcn")
}
TEN_BLOCKS = {"widths": (32, 32, 32, 32, 64, 64, 64, 128, 128, 128)}
CHANNELWISE = {
    name: replace(HALF, network=name, arguments=TEN_BLOCKS)
    for name in ("ctrgcn", "dgstgcn")
}


FULL = Recipe(
    network="gstn",
    arguments={},
    frames=52,
    epochs=100,
    batch_size=16,
    weight_decay=1e-3,
)
STREAMS = {f"full-{name}": replace(FULL, streams=(name,)) for name in T.STREAMS}


def seeded(recipes):
    return {
        f"{name}-{seed}": replace(recipe, seed=seed)
        for seed in SEEDS
        for name, recipe in recipes.items()
    }


PAPER = RECIPES["gstn-ucla"].changed(widths=HALF.arguments["widths"])
RUNS = {"paper": PAPER} | STREAMS | seeded(ATTENTION) | CHANNELWISE
