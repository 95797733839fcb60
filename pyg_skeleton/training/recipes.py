"""The built-in recipes. docs/papers.md says which values the papers leave open."""

import re
from dataclasses import replace
from pathlib import Path

import pyg_skeleton.transforms as T
from pyg_skeleton._utils.files import PathArg
from pyg_skeleton.datasets import PreparedSet
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.layout import Layout
from pyg_skeleton.training.recipe import FOR_OTHER_NETWORKS, Recipe

_PUBLIC = re.compile(r"S\d{3}C\d{3}P\d{3}R\d{3}A\d{3}|a\d\d_s\d\d_e\d\d_v\d\d")

_CENTRED = T.DropEmptyFrames(), T.Center()
_AS_IN_THE_PAPERS = Recipe(
    as_published=True,
    network="gstn",
    arguments={},
    stacked=False,
    turn=0,
    tilt=0,
    roll=0,
    flip=False,
    lr=0.1,
    weight_decay=5e-4,
    warmup=0,
    label_smoothing=0,
)

RECIPES = {
    "default": Recipe(),
    "accurate": Recipe(
        members=(
            {},
            {"streams": ["bone", "bone_motion"]},
            {"frames": 32, "arguments": {"widths": [48, 128, 128, 256]}},
            {
                "network": "gstn",
                "arguments": {
                    "widths": [32, 64, 128],
                    "kernel_size": 5,
                    "qk_norm": True,
                    "heads": 2,
                },
            },
            {"network": "ctrgcn", "arguments": {"widths": [32, 64, 64, 128]}},
        )
    ),
    "stgcn++": Recipe(network="stgcn++"),
    "gstn-ntu": replace(
        _AS_IN_THE_PAPERS,
        network="gstn",
        streams=T.STREAMS,
        steps=(T.DropEmptyFrames(), T.Center("each"), T.AlignAxes()),
        frames=128,
        epochs=60,
        batch_size=64,
        schedule="steps",
        milestones=(20 / 60, 40 / 60),
    ),
    "gstn-ucla": replace(
        _AS_IN_THE_PAPERS,
        network="gstn",
        streams=T.STREAMS,
        steps=(T.RandomRotate((60, 60, 0)), T.NormalizeRange(), T.RandomResample(52)),
        frames=52,
        epochs=200,
        batch_size=16,
        schedule="plateau",
        patience=12,
        validation=0.1,
    ),
    "nastgcn": replace(
        _AS_IN_THE_PAPERS,
        network="nastgcn",
        arguments={"dropout": 0.5},
        streams=("joint",),
        steps=(T.FitLength(300, "zeros"),),
        frames=300,
        epochs=80,
        batch_size=16,
        weight_decay=1e-4,
        schedule="steps",
        milestones=(10 / 80, 50 / 80),
    ),
    "ctrgcn-ntu": replace(
        _AS_IN_THE_PAPERS,
        network="ctrgcn",
        streams=T.STREAMS,
        steps=(*_CENTRED, T.RandomCrop((0.5, 1.0)), T.RandomRotate(17.2)),
        frames=64,
        epochs=65,
        batch_size=64,
        weight_decay=4e-4,
        warmup=5 / 65,
        schedule="steps",
        milestones=(35 / 65, 55 / 65),
    ),
    "dgstgcn-ntu": replace(
        _AS_IN_THE_PAPERS,
        network="dgstgcn",
        streams=T.STREAMS,
        steps=(*_CENTRED, T.RandomRotate(11.5), T.RandomResample(100)),
        frames=100,
        epochs=150,
        batch_size=128,
    ),
}
"""The built-in recipes by their names."""


def is_public(clips: Selection) -> bool:
    """Whether these are NTU RGB+D's or NW-UCLA's 3D clips, in any form."""
    (clip,) = clips.sample(1)
    if (
        clip.layout not in map(Layout.named, ["ntu25", "ucla20"])
        or clip.x.size(-1) != 3
    ):
        return False
    return isinstance(clips.clips, PreparedSet) or all(map(_PUBLIC.search, clips.names))


def adapted(recipe: Recipe, dimensions: int) -> Recipe:
    """A paper's recipe for other data, whose place, unit and dimensions are free."""
    steps: list[T.SkeletonTransform] = [
        T.DropEmptyFrames(),
        T.Center(),
        T.NormalizeScale(),
    ]
    for step in recipe.steps:
        if isinstance(step, T.RandomRotate) and dimensions == 2:
            step = T.RandomRotate(FOR_OTHER_NETWORKS["roll"])
        # Alignment and centring each frame would erase falling and walking.
        if step.role not in ("clean", "place", "scale"):
            steps.append(step)
    return replace(recipe, steps=tuple(steps), as_published=False)


def find_recipe(name: PathArg) -> Recipe:
    """A built-in recipe by its name, or the one in a JSON file."""
    if str(name).lower() in RECIPES:
        return RECIPES[str(name).lower()]
    if not Path(name).is_file():
        raise ValueError(
            f"The recipe {str(name)!r} is neither a file nor one of {list(RECIPES)}"
        )
    return Recipe.from_json(name)
