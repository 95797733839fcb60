import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self, cast

from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton._utils.registry import is_built_in
from pyg_skeleton.models import NETWORKS
from pyg_skeleton.models.registry import takes
from pyg_skeleton.runs.folder import upgraded
from pyg_skeleton.training.optimization import Optimization
from pyg_skeleton.transforms import (
    STREAMS,
    Center,
    DropEmptyFrames,
    NormalizeScale,
    RandomCrop,
    RandomScale,
    RandomShear,
    Resample,
    SkeletonTransform,
    Streams,
)
from pyg_skeleton.transforms.describe import build_step, describe_step

DEFAULT, NARROW = "stgcn++", {"widths": (48, 48, 96, 96, 192)}


@dataclass(frozen=True, kw_only=True)
class Recipe(Optimization):
    """All that decides a run but its data. The defaults suit small data sets.

    A clip goes through ``steps``, is turned and flipped, is resampled to ``frames``
    and becomes a stream. At test time, all that is random is left out.

    Args:
        network: The name of a registered network. (default: a narrow ``"stgcn++"``,
            whose widths stay unless ``arguments`` has others)
        arguments: Of the network's constructor, such as ``widths``. (default: narrow
            widths for our networks, and none for a user's)
        streams: Any of :data:`STREAMS`.
        stacked: Whether one network takes all streams as channels. If not, each
            has a network of its own, and these are fused.
        frames: The length that every clip is brought to.
        steps: Transforms, in order.
        turn: The largest random rotation about the vertical, in degrees. Which
            axis that is, is measured on the training clips.
        tilt: The largest about the axis from left to right.
        roll: The largest about the third axis, which is the only one in 2D.
        flip: Whether to mirror half of the clips. (default: only in NTU RGB+D and
            NW-UCLA, whose classes have no side)
        validation: The share of training clips to hold out, if the data has no
            validation split. Whole performers are taken where they are known.
        people: How many of a clip's people count, or 0 for all. (default: as many as
            the training clips have)
        min_confidence: A joint whose confidence is lower counts as missing.
        as_published: Whether the ``steps`` are a paper's. On NTU RGB+D and NW-UCLA
            nothing is then added to them, and for other data they are adapted.
        **kwargs: The settings of :class:`Optimization`.
    """

    epochs: int = 150
    batch_size: int = 32
    weight_decay: float = 2e-3

    network: str = ""
    arguments: Mapping[str, Any] = cast(dict, None)
    streams: tuple[str, ...] = ("joint", "bone")
    stacked: bool = True
    frames: int = 24
    steps: tuple[SkeletonTransform, ...] = (
        DropEmptyFrames(),
        Center(),
        NormalizeScale(),
        RandomCrop((0.7, 1.0)),
        RandomScale((0.9, 1.1)),
        RandomShear(0.25),
    )
    turn: float = 60.0
    tilt: float = 30.0
    roll: float = 10.0
    flip: bool | None = None
    validation: float = 0.0
    people: int | None = None
    min_confidence: float = 0.05
    as_published: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.network:
            vars(self).update(
                network=DEFAULT, arguments=NARROW | dict(self.arguments or {})
            )
        vars(self)["network"] = NETWORKS.spelt(str(self.network))
        is_ours = is_built_in(NETWORKS[self.network])
        if self.arguments is None:
            vars(self)["arguments"] = dict(NARROW) if is_ours else {}
        self._require_one_of("flip", [None, True, False])
        self._require_one_of("stacked", [True, False])
        known = bool(self.streams) and set(self.streams) <= set(STREAMS)
        self._require("streams", known, f"some of {list(STREAMS)}")
        self._require("streams", len(set(self.streams)) == len(self.streams), "unique")
        self._require("frames", isinstance(self.frames, int), "a whole number")
        self._require("validation", 0 <= self.validation < 1, "from 0 to below 1")
        is_count = isinstance(self.people, int) and self.people >= 0
        self._require("people", is_count or self.people is None, "a whole number")
        self._require("min_confidence", self.min_confidence >= 0, "zero or more")
        self._require_one_of("as_published", [True, False])
        for name in "turn", "tilt", "roll":
            self._require(name, 0 <= getattr(self, name) <= 180, "0 to 180 degrees")
        self.to_dict()  # What cannot be stored is refused before it is trained.

    def changed(self, widths: Sequence[int] | None = None, **settings: Any) -> Self:
        """A copy with those of the settings that are not ``None``.

        Another of our networks keeps the widths, strides and dropout, and another
        ``optimizer`` has its own rate. A step that gives clips the old number of
        ``frames`` gives them the new one.
        """
        given = {key: value for key, value in settings.items() if value is not None}
        arguments = dict(given.get("arguments", self.arguments))
        network = NETWORKS.spelt(given.get("network", self.network))
        if network != self.network and "arguments" not in given:
            shared = ["widths", "strides", "dropout"] * is_built_in(NETWORKS[network])
            kept = (key for key in shared if key in arguments and takes(network, key))
            arguments = {key: arguments[key] for key in kept}
        elif (
            "network" not in given and network == DEFAULT and "widths" in self.arguments
        ):
            arguments.setdefault("widths", self.arguments["widths"])
        if given.get("optimizer", self.optimizer).lower() != self.optimizer:
            given.setdefault("lr", None)
        if "frames" in given and "steps" not in given:
            given["steps"] = tuple(
                replace(step, num_frames=given["frames"])
                if getattr(step, "num_frames", None) == self.frames
                else step
                for step in self.steps
            )
        if widths is not None:
            arguments["widths"] = tuple(widths)
        given["arguments"] = arguments
        return replace(self, **given)

    @property
    def parts(self) -> dict[str, Self]:
        """A recipe for each network, by the name of its stream."""
        if self.stacked:
            return {"+".join(self.streams): self}
        return {name: replace(self, streams=(name,)) for name in self.streams}

    @property
    def last_steps(self) -> list[SkeletonTransform]:
        return [Resample(self.frames), Streams(*self.streams)]

    def to_dict(self) -> dict[str, Any]:
        """The content of this recipe's JSON file."""
        steps = [describe_step(step) for step in self.steps]
        content = vars(self) | {"arguments": dict(self.arguments), "steps": steps}
        return json.loads(json.dumps(content))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Settings that ``content`` lacks keep their defaults."""
        known = [field.name for field in fields(cls)]
        given: dict[str, Any] = {
            key.lower(): tuple(value) if isinstance(value, list) else value
            for key, value in content.items()
        }
        if unknown := [key for key in given if key not in known]:
            raise ValueError(f"unknown settings {unknown}; the settings are {known}")
        if "steps" in given:
            given["steps"] = tuple(map(build_step, given["steps"]))
        return cls(**given)

    @classmethod
    def from_json(cls, path: PathArg) -> Self:
        """Reads a JSON object of settings, or a run's ``settings.json``."""
        with reading(path, KeyError, TypeError, AttributeError):
            content = upgraded(json.loads(Path(path).read_bytes()))
            return cls.from_dict(content.get("recipe", content))
