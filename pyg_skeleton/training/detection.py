"""Where training a detector differs: its plan, its thresholds and its scores."""

import math
import statistics
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch

from pyg_skeleton.data import Rate
from pyg_skeleton.datasets.events import Recordings
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.models import NETWORKS, CausalGCN
from pyg_skeleton.models.causal import MAX_DEPTH
from pyg_skeleton.prediction import Detector, Thresholds
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.model_file import check_restorable
from pyg_skeleton.training.crops import Crops
from pyg_skeleton.training.evaluation import score_events
from pyg_skeleton.training.loop import Trainer
from pyg_skeleton.training.plan import (
    PlannedNetwork,
    built,
    with_new_head,
    with_viewpoint,
)
from pyg_skeleton.training.recipe import DEFAULT, DETECTOR, Recipe
from pyg_skeleton.training.run_data import RunData
from pyg_skeleton.transforms import CausalStreams, ConvertLayout, DropUnsureJoints
from pyg_skeleton.transforms.base import Chain

STEPS_OF_AN_EPOCH = 100
LEAST_DEPTH = 5
NOT_FOR_EVENTS = (
    "members",
    "streams",
    "stacked",
    "people",
    "class_weights",
    "distillation",
    "as_published",
)


def recipe_for(recipe: Recipe, has_events: bool) -> Recipe:
    """On a list of events, the default network gives way to the detector's."""
    if has_events and recipe.network == DEFAULT:
        recipe = recipe.changed(network=DETECTOR)
    if issubclass(NETWORKS[recipe.network], CausalGCN) != has_events:
        raise ValueError(
            f"The network {recipe.network!r} classifies clips, and this is a list of "
            "events. --events cut makes a clip of each"
            if has_events
            else f"The network {recipe.network!r} needs a list of events, with 'start' "
            "and 'end'"
        )
    for name in NOT_FOR_EVENTS if has_events else ():
        if getattr(recipe, name) != getattr(Recipe(network=DETECTOR), name):
            raise ValueError(
                f"A detector has no use for the recipe's {name!r}. --events cut trains "
                "a classifier on the listed events"
            )
    return recipe


def epochs_for(train: Recordings) -> int:
    """They grow with the square root of the number of events: 200 take 21."""
    events = sum(map(len, train.events))
    return int(np.clip(round(1.5 * math.sqrt(events)), 15, 200))


@dataclass(frozen=True)
class PlannedDetector(PlannedNetwork):
    rate: Rate
    thresholds: Thresholds

    def model(self, data: RunData) -> Detector:
        member, seen = self.member, torch.from_numpy(data.seen)
        facts = self.thresholds, self.rate, seen, replace(data.profile, sizes=None)
        return Detector([member], data.classes, data.dimensions, *facts)

    def splits(self, data: RunData) -> dict[str, Selection]:
        network, train = self.member.network, _recordings(data.splits["train"])
        frames = max(self.recipe.frames, 2 * network.history + 4)
        is_same = getattr(train.clips, "layout", None) == network.layout
        steps = [ConvertLayout(network.layout)] * (not is_same) + self.training_steps
        crops = Crops(train, steps, frames, network.delay, self.rate)
        rows = np.arange(STEPS_OF_AN_EPOCH * self.recipe.batch_size)
        return data.splits | {"train": Selection([], rows, [], 0 * rows, None, crops)}

    def validate(self, data: RunData, trainer: Trainer, split: Selection) -> float:
        return score_events(self.model(data), _recordings(split)).accuracy

    def results(self, data: RunData, trainer: Trainer) -> tuple[TrainedModel, dict]:
        detector = self.model(data)
        if validation := data.splits.get("validation"):
            detector.thresholds = _fitted(detector, _recordings(validation))
        return detector, {
            name: replace(
                score_events(detector, _recordings(split)),
                duplicate=data.duplicate(name),
            )
            for name, split in data.splits.items()
            if name != "train"
        }


@torch.random.fork_rng(devices=[])
def plan_detector(recipe: Recipe, data: RunData, init: Any) -> PlannedDetector:
    """Its network sees far enough back for nine in ten of the training events."""
    train = _recordings(data.splits["train"])
    rates = [own.rate for own in train.recordings]
    rate = statistics.mode(rates)
    lengths = np.concatenate(
        [
            (own[:, 2] - own[:, 1]) / own_rate.over(rate)
            for own, own_rate in zip(train.events, rates, strict=True)
        ]
    )
    short, long = np.quantile(lengths, [0.05, 0.9])
    y = np.concatenate(train.events)[:, 0]
    short = min(short, *(np.median(lengths[y == label]) for label in np.unique(y)))
    first = [DropUnsureJoints(recipe.min_confidence), *recipe.steps]
    for step in recipe.steps:
        if not step.is_random or hasattr(step, "pick"):
            raise ValueError(
                f"A detector's steps must be random, and leave time alone (got {step})"
            )
    steps = with_viewpoint(recipe, data, first, [CausalStreams()])
    fixed = [step for step in steps if not step.is_random]
    torch.manual_seed(recipe.seed)
    if init is None:
        depth = int(np.clip(math.ceil(math.log2(long / 2)), LEAST_DEPTH, MAX_DEPTH))
        (clip,) = train.through(Chain(fixed)).sample(1)
        network = built(recipe, data, clip.layout, clip.x.size(-1), {"depth": depth})
    else:
        network = with_new_head(init.members[0].network, len(data.classes))
    if network.layout.num_joints < 2:
        raise ValueError("A detector needs two joints or more, to tell a body's size")
    check_restorable(member := Member(network, fixed), data.dimensions)
    thresholds = Thresholds(min_frames=max(1, round(0.6 * short)))
    return PlannedDetector(recipe, member, steps, rate, thresholds)


def _fitted(detector: Detector, validation: Recordings) -> Thresholds:
    """The shortest and the least likely event to keep, for the best F1 at 50% overlap.
    Of thresholds that do as well, those nearest to the usual ones win."""
    usual = detector.thresholds
    detector.thresholds = replace(usual, min_frames=1, min_probability=0)
    scores = score_events(detector, validation)

    def f1(thresholds: Thresholds) -> float:
        timelines = []
        for own in scores.timelines:
            pace = Rate(own.frames.step, own.fps).over(detector.rate)
            kept = map(
                thresholds.keep, np.diff(own.found)[:, 1] / pace, own.probabilities
            )
            timelines.append(own._replace(found=own.found[list(kept)]))
        return replace(scores, timelines=timelines).f1()

    options = (
        replace(
            usual,
            min_frames=round(usual.min_frames * a),
            min_probability=round(usual.min_probability * b, 2),
        )
        for a, b in product([1, 1.5, 0.5, 2], [1, 1.33, 0.67, 1.67, 2])
    )
    return max(options, key=f1)


def _recordings(split: Selection) -> Recordings:
    assert isinstance(split, Recordings)
    return split
