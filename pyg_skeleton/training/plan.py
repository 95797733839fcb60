"""From a recipe and data to what will be trained, with every check made first."""

import hashlib
import statistics
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from pyg_skeleton.checkpoint import Member
from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.holdout import hold_out
from pyg_skeleton.models import NETWORKS, SkeletonNetwork
from pyg_skeleton.recognizer import Recognizer
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.training.split import Split, classes_of
from pyg_skeleton.training.viewpoint import viewpoint_steps
from pyg_skeleton.transforms import (
    Compose,
    FitLength,
    Loop,
    Resample,
    SkeletonTransform,
    Streams,
)
from pyg_skeleton.transforms.toolboxes import ToolboxStream

CLIPS_MEASURED = 256
# Augmentation comes before the first of these.
SHAPING = FitLength | Loop | Resample | Streams | ToolboxStream


@dataclass(frozen=True)
class PlannedData:
    """Checked splits by name, and which clips of each equal a training clip."""

    splits: dict[str, Split]
    duplicate: dict[str, np.ndarray]
    classes: list[str]
    dimensions: int
    window: int
    seen: torch.Tensor
    record: dict[str, Any]

    @classmethod
    def of(cls, data: Splits, share: float, init: Recognizer | None) -> Self:
        classes = classes_of(data.train, len(data.classes))
        if len(classes) < 2:
            raise ValueError(f"Training needs two classes or more (got {data.classes})")
        splits = {
            name: Split.of(clips, classes) for name, clips in data.present.items()
        }
        record: dict[str, Any] = {"description": data.description, **data.source}
        if share and "validation" not in splits:
            whole = splits["train"]
            held, record["held_out"] = hold_out(
                whole.y.tolist(), whole.subjects(), share
            )
            splits |= {"train": whole.where(~held), "validation": whole.where(held)}
        digests = {name: split.digests() for name, split in splits.items()}
        seen = np.concatenate([own for name, own in digests.items() if name != "test"])
        if "validation" in splits:
            # A copy of a test clip must not pick a learning rate or a fusion weight.
            clean = ~np.isin(digests["validation"], digests.get("test", []))
            splits["validation"] = _apart(
                splits["validation"].where(clean), splits.get("test")
            )
            digests["validation"] = digests["validation"][clean]

        fingerprint = hashlib.sha256(ascii(data.classes).encode())
        for name, split in splits.items():
            split.check_trained_in(splits["train"], data.classes)
            fingerprint.update(digests[name].tobytes() + split.y.tobytes())
        record["clips"] = {name: len(split) for name, split in splits.items()}
        record["sha256"] = fingerprint.hexdigest()
        if init is not None:
            seen = np.concatenate([seen, init.trained_on.numpy()])
        duplicate = {
            name: np.isin(own, seen if name == "test" else digests["train"])
            for name, own in digests.items()
        }
        if init is not None:
            splits = {name: split.through(init.admit) for name, split in splits.items()}
        sample = splits["train"].sample(CLIPS_MEASURED)
        window = statistics.median_high(clip.num_frames for clip in sample)
        sizes = sample[0].x.size(-1), window
        return cls(
            splits,
            duplicate,
            data.classes,
            *sizes,
            torch.from_numpy(np.unique(seen)),
            record,
        )

    def recognizer(self, member: Member) -> Recognizer:
        return Recognizer(
            [member], self.classes, self.dimensions, self.window, self.seen
        )


def _apart(validation: Split, test: Split | None) -> Split:
    """With names that no test clip has, since fusion tells them apart by name."""
    if not validation:
        raise ValueError("There are too few training clips to hold any out")
    if test is None or set(test.names).isdisjoint(validation.names):
        return validation
    return replace(
        validation, names=[f"validation/{name}" for name in validation.names]
    )


@dataclass(frozen=True)
class PlannedNetwork:
    """A member to be trained, and the steps that make its training input."""

    recipe: Recipe
    member: Member
    training_steps: list[SkeletonTransform]

    def splits(self, data: PlannedData) -> dict[str, Split]:
        return {
            name: split.through(
                Compose(self.training_steps if name == "train" else self.member.steps)
            )
            for name, split in data.splits.items()
        }

    def describe(self) -> dict[str, Any]:
        return replace(self.member, steps=self.training_steps).describe()


@torch.random.fork_rng(devices=[])
def plan_networks(
    recipe: Recipe, data: PlannedData, init: Recognizer | None
) -> dict[str, PlannedNetwork]:
    """Each network by name: the recipe's, or when fine-tuning, those of ``init``."""
    if init is None:
        plans = {name: _fresh(part, data) for name, part in recipe.parts.items()}
    else:
        plans = {
            f"network{number}": _fine_tuned(recipe, data, member)
            for number, member in enumerate(init.members, 1)
        }
    for plan in plans.values():
        for split in plan.splits(data).values():
            split.check_fits(plan.member.network)
    return plans


def _fresh(recipe: Recipe, data: PlannedData) -> PlannedNetwork:
    steps = _with_viewpoint(recipe, data, list(recipe.steps), recipe.last_steps)
    clip = data.splits["train"].through(Compose(steps)).sample(1)[0]
    torch.manual_seed(recipe.seed)
    # Stacked streams are of very different scales.
    arguments = {"input_norm": True} if len(recipe.streams) > 1 else {}
    arguments |= recipe.arguments
    try:
        network = NETWORKS[recipe.network](
            clip.layout, len(data.classes), clip.x.size(-1), **arguments
        )
    except (TypeError, IndexError, RuntimeError) as error:
        raise ValueError(f"{recipe.network} with {recipe.arguments}: {error}") from None
    return _planned(recipe, network, steps)


def _fine_tuned(recipe: Recipe, data: PlannedData, source: Member) -> PlannedNetwork:
    """The source's network and preprocessing, with the recipe's augmentation."""
    old, steps = source.network, list(source.steps)
    shaping = [isinstance(step, SHAPING) for step in steps]
    at = [*shaping, True].index(True)
    first = [*steps[:at], *(step for step in recipe.steps if step.is_random)]
    steps = _with_viewpoint(recipe, data, first, steps[at:])

    torch.manual_seed(recipe.seed)
    arguments: dict[str, Any] = old.arguments | {"num_classes": len(data.classes)}
    network = type(old)(old.layout, **arguments)
    head = network.head.state_dict(prefix="head.")
    network.load_state_dict(old.state_dict() | head)
    return _planned(recipe, network, steps)


def _with_viewpoint(
    recipe: Recipe,
    data: PlannedData,
    first: list[SkeletonTransform],
    last: list[SkeletonTransform],
) -> list[SkeletonTransform]:
    # A few frames of each clip are enough, however long it is.
    measured = Compose([*_at_test_time(first), Resample(8, "nearest")])
    clips = data.splits["train"].through(measured).sample(CLIPS_MEASURED)
    return [*first, *viewpoint_steps(recipe, clips), *last]


def _planned(
    recipe: Recipe, network: SkeletonNetwork, steps: list[SkeletonTransform]
) -> PlannedNetwork:
    return PlannedNetwork(recipe, Member(network, _at_test_time(steps)), steps)


def _at_test_time(steps: list[SkeletonTransform]) -> list[SkeletonTransform]:
    return [step for step in steps if not step.is_random]
