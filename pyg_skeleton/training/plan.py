"""From a recipe to the networks that will be trained, each with its steps."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.layout import Layout
from pyg_skeleton.models import NETWORKS, CompactGCN
from pyg_skeleton.models.registry import arguments_of, build_network, part_of, takes
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.model_file import check_restorable
from pyg_skeleton.training.loop import Trainer
from pyg_skeleton.training.recipe import DEFAULT, Recipe
from pyg_skeleton.training.run_data import CLIPS_MEASURED, RunData
from pyg_skeleton.training.viewpoint import viewpoint_steps
from pyg_skeleton.transforms import (
    DropUnsureJoints,
    MainPeople,
    Resample,
    SkeletonTransform,
)
from pyg_skeleton.transforms.base import Chain


@dataclass(frozen=True)
class PlannedNetwork:
    """A member to be trained, and the steps that make its training input."""

    recipe: Recipe
    member: Member
    training_steps: list[SkeletonTransform]

    def splits(self, data: RunData) -> dict[str, Selection]:
        steps = {"train": [*data.augmentation, *self.training_steps]}
        return {
            name: split.through(
                Chain(steps.get(name, self.member.steps), self.member.duration)
            )
            for name, split in data.splits.items()
        }

    def model(self, data: RunData) -> TrainedModel:
        return data.recognizer(self.member)

    def validate(self, data: RunData, trainer: Trainer, split: Selection) -> float:
        """The accuracy after an epoch."""
        return trainer.accuracy(split)

    def results(self, data: RunData, trainer: Trainer) -> tuple[TrainedModel, dict]:
        """The trained model, and its scores on each split but the training one."""
        return self.model(data), {
            name: replace(
                trainer.score(split),
                classes=data.classes,
                duplicate=data.duplicate(name),
            )
            for name, split in self.splits(data).items()
            if name != "train"
        }

    def describe(self) -> dict[str, Any]:
        return replace(self.member, steps=self.training_steps).describe()


@torch.random.fork_rng(devices=[])
def plan_networks(
    recipe: Recipe, data: RunData, init: TrainedModel | None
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
            if split.check_fits(plan.member.network) != len(data.classes):
                raise ValueError(f"The network must give {len(data.classes)} logits")
        _check_member(plan.member, data)
    return plans


def _check_member(member: Member, data: RunData) -> None:
    """That it will repeat, and that it can be saved once it is trained."""
    (clip,), before = data.splits["train"].sample(1), torch.get_rng_state()
    dimensions = clip.x.size(-1)
    for step in member.steps:
        clip = Chain([step])(clip)
        if not torch.get_rng_state().equal(before):
            raise ValueError(
                f"{step} draws random numbers. Give its class 'is_random = True', so "
                "that it is left out at test time"
            )
    check_restorable(member, dimensions)


def _fresh(recipe: Recipe, data: RunData) -> PlannedNetwork:
    is_filtered = recipe.min_confidence and not recipe.as_published
    unsure = [DropUnsureJoints(recipe.min_confidence)] if is_filtered else []
    first = [*unsure, *_main_people(recipe, data), *recipe.steps]
    steps = with_viewpoint(recipe, data, first, recipe.last_steps)
    clip = data.splits["train"].through(Chain(steps)).sample(1)[0]
    torch.manual_seed(recipe.seed)
    # Stacked streams are of very different scales.
    is_stacked = len(recipe.streams) > 1 and takes(recipe.network, "input_norm")
    arguments = {"input_norm": True} if is_stacked else {}
    if recipe.network == DEFAULT:
        arguments["duration"] = bool(recipe.arguments.get("duration", True))
    channels = clip.x.size(-1) + arguments.get("duration", False)
    network = built(recipe, data, clip.layout, channels, arguments)
    return _planned(recipe, data, network, steps)


def built(
    recipe: Recipe, data: RunData, layout: Layout, channels: int, usual: dict
) -> Any:
    """The recipe's network, with the ``usual`` arguments unless it gives others."""
    sizes = {"num_classes": len(data.classes), "in_channels": channels}
    try:
        arguments = dict(**sizes, **usual | dict(recipe.arguments))
        return build_network(recipe.network, layout, arguments)
    except (TypeError, IndexError, RuntimeError) as error:
        raise ValueError(f"{recipe.network} with {recipe.arguments}: {error}") from None


def _fine_tuned(recipe: Recipe, data: RunData, source: Member) -> PlannedNetwork:
    """The source's network and preprocessing, with the recipe's augmentation, for as
    many people as the new clips have."""
    steps = [step for step in source.steps if not isinstance(step, MainPeople)]
    at = sum(isinstance(step, DropUnsureJoints) for step in steps[:1])
    steps[at:at] = _main_people(recipe, data)
    shaping = [step.role in ("stretch", "fill", "stream") for step in steps]
    at = [*shaping, True].index(True)
    first = [*steps[:at], *(step for step in recipe.steps if step.is_random)]
    steps = with_viewpoint(recipe, data, first, steps[at:])

    torch.manual_seed(recipe.seed)
    return _planned(
        recipe, data, with_new_head(source.network, len(data.classes)), steps
    )


def with_new_head(old: Any, num_classes: int) -> Any:
    arguments = arguments_of(old) | {"num_classes": num_classes}
    network = build_network(NETWORKS.name_of(old), old.layout, arguments)
    head = part_of(network, "head", "Fine-tuning").state_dict(prefix="head.")
    try:
        network.load_state_dict(old.state_dict() | head)
    except RuntimeError as error:
        raise ValueError(
            f"Only the 'head' may depend on the classes: {error}"
        ) from None
    return network


def _main_people(recipe: Recipe, data: RunData) -> list[SkeletonTransform]:
    if recipe.people == 0 or (recipe.people is None and recipe.as_published):
        return []
    return [MainPeople(recipe.people or data.people)]


def with_viewpoint(
    recipe: Recipe,
    data: RunData,
    first: list[SkeletonTransform],
    last: list[SkeletonTransform],
) -> list[SkeletonTransform]:
    # A few frames of each clip are enough, however long it is.
    measured = Chain([*_at_test_time(first), Resample(8, "nearest")])
    clips = data.splits["train"].through(measured).sample(CLIPS_MEASURED)
    return [*first, *viewpoint_steps(recipe, clips), *last]


def _planned(
    recipe: Recipe, data: RunData, network: Any, steps: list[SkeletonTransform]
) -> PlannedNetwork:
    is_timed = isinstance(network, CompactGCN) and network.duration
    duration = data.duration(recipe.min_confidence) if is_timed else None
    member = Member(network, _at_test_time(steps), duration=duration)
    return PlannedNetwork(recipe, member, steps)


def _at_test_time(steps: list[SkeletonTransform]) -> list[SkeletonTransform]:
    return [step for step in steps if not step.is_random]
