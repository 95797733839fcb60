"""One network of a model, with its preprocessing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import torch.nn.functional as F

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout
from pyg_skeleton.models import NETWORKS
from pyg_skeleton.models.registry import arguments_of, build_network, part_of
from pyg_skeleton.nn.freezing.fresh import FreshlyFrozen
from pyg_skeleton.transforms import FitLength, MainPeople, SkeletonTransform
from pyg_skeleton.transforms.base import Chain
from pyg_skeleton.transforms.describe import build_step, describe_step
from pyg_skeleton.transforms.duration import Duration
from pyg_skeleton.transforms.running import Dense, through, through_all


@dataclass(frozen=True)
class Member:
    """A network, the steps that make its input from a raw clip, and its weight in
    the mean of a recognizer's logits. ``duration`` adds a channel to that input."""

    network: Any
    steps: Sequence[SkeletonTransform]
    weight: float = 1.0
    duration: Duration | None = None

    def prepare(self, clip: SkeletonData) -> SkeletonData:
        return Chain(self.steps, self.duration)(clip)

    def prepare_all(
        self, clips: list[SkeletonData], are_windows: bool
    ) -> list[SkeletonData]:
        """Windows have one length, so they are transformed together."""
        if not (are_windows and clips):
            return list(map(self.prepare, clips))
        outs = through_all(self.steps, list(map(Dense.of, clips)))
        return [SkeletonData().set_dense(*self._as_usual(out)) for out in outs]

    def prepare_window(self, window: Dense) -> Dense:
        return self._as_usual(through(self.steps, window))

    def _as_usual(self, out: Dense) -> Dense:
        """A window's length says nothing of the action's, so it counts as the usual."""
        return out._replace(x=F.pad(out.x, [0, 1])) if self.duration else out

    @cached_property
    def logits(self) -> FreshlyFrozen:
        """Called like the network, on a batch of prepared clips."""
        return FreshlyFrozen(self.network)

    @cached_property
    def features(self) -> FreshlyFrozen:
        """Like :attr:`logits`, but gives what the network's head takes."""
        part_of(self.network, "head", "An embedding")
        return FreshlyFrozen(self.network, without="head")

    @property
    def people(self) -> int | None:
        """How many of a clip's people count; ``None`` if all do."""
        return min(
            (s.count for s in self.steps if isinstance(s, MainPeople)), default=None
        )

    @property
    def ignores_unit(self) -> bool:
        return any(step.role == "scale" for step in self.steps)

    @property
    def keeps_speed(self) -> bool:
        """Whether a short clip is filled up, where otherwise it is stretched."""
        return any(step.role == "fill" for step in self.steps)

    @property
    def zero_filled_length(self) -> int:
        """The length that a short clip is filled up to with empty frames, or 0."""
        fitting = (step for step in self.steps if isinstance(step, FitLength))
        return max((s.num_frames for s in fitting if s.fill == "zeros"), default=0)

    def describe(self) -> dict[str, Any]:
        """Everything but the layout and the network's tensors, as plain data."""
        return {
            "network": NETWORKS.name_of(self.network),
            "arguments": arguments_of(self.network),
            "steps": [describe_step(step) for step in self.steps],
            "weight": self.weight,
            "duration": self.duration and asdict(self.duration),
        }

    @classmethod
    def build(cls, description: dict[str, Any], layout: Layout) -> "Member":
        """The described member, with fresh weights."""
        network = build_network(
            description["network"], layout, description["arguments"]
        )
        steps = [build_step(step) for step in description["steps"]]
        duration = description.get("duration")  # Version 1 has none.
        weight = float(description["weight"])
        return cls(network, steps, weight, duration and Duration(**duration))
