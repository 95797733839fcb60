import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton._utils.registry import is_built_in
from pyg_skeleton.models import NETWORKS, CausalGCN
from pyg_skeleton.models.registry import takes
from pyg_skeleton.runs.folder import upgraded
from pyg_skeleton.training.optimization import Optimization
from pyg_skeleton.transforms import (
    STREAMS,
    Center,
    DropEmptyFrames,
    NormalizeScale,
    RandomCrop,
    RandomDrift,
    RandomDropJoints,
    RandomScale,
    RandomShear,
    RandomWarp,
    Resample,
    SkeletonTransform,
    Streams,
)
from pyg_skeleton.transforms.describe import build_step, describe_step

DEFAULT, DETECTOR = "compact", "causal"
NARROW = {"widths": (48, 48, 96, 96, 192)}
_PLACED = DropEmptyFrames(), Center(), NormalizeScale()
_FOR_THE_DEFAULT: dict[str, Any] = {
    "epochs": None,
    "batch_size": 16,
    "arguments": {},
    "streams": STREAMS,
    "frames": 16,
    "steps": (
        *_PLACED,
        RandomCrop((0.7, 1.0)),
        RandomWarp(0.5),
        RandomScale((0.9, 1.1)),
        RandomShear(0.15),
        RandomDropJoints(0.1),
    ),
    "turn": 45.0,
    "tilt": 20.0,
    "roll": 7.0,
    "flip": False,
    "averaging": 0.4,
    "distillation": 1.0,
}
FOR_OTHER_NETWORKS: dict[str, Any] = {
    "epochs": 150,
    "batch_size": 32,
    "arguments": NARROW,
    "streams": ("joint", "bone"),
    "frames": 24,
    "steps": (
        *_PLACED,
        RandomCrop((0.7, 1.0)),
        RandomScale((0.9, 1.1)),
        RandomShear(0.25),
    ),
    "turn": 60.0,
    "tilt": 30.0,
    "roll": 10.0,
    "flip": None,
    "averaging": 0.0,
    "distillation": 0.0,
}
_FOR_THE_DETECTOR: dict[str, Any] = _FOR_THE_DEFAULT | {
    "frames": 128,
    "steps": (RandomShear(0.25), RandomDrift(0.1), RandomDropJoints(0.1)),
    "turn": 30.0,
    "tilt": 15.0,
    "roll": 15.0,
    "distillation": 0.0,
}
_BY_NETWORK: Any = None


@dataclass(frozen=True, kw_only=True)
class Recipe(Optimization):
    """All the settings of a run except its data. The defaults suit small data sets.

    A clip goes through ``steps``, is rotated and flipped, is resampled to ``frames``
    and becomes a stream. At test time, all that is random is left out.

    The defaults depend on the network. The default network and the detector each have
    their own, and all other networks have those of the ``stgcn++`` recipe.

    Args:
        network: The name of a registered network. (default: ``"compact"``)
        arguments: Keywords for the network's constructor, such as ``widths``.
            (default: narrow widths for the published networks)
        streams: Any of :data:`STREAMS`.
        stacked: Whether one network takes all streams as channels. If not, each
            has a network of its own, and these are fused.
        frames: The length that every clip is brought to.
        steps: Transforms, in order.
        turn: The largest random yaw, in degrees. The vertical axis is measured on
            the training clips.
        tilt: The largest random pitch.
        roll: The largest random roll, which is the only rotation in 2D.
        flip: Whether to mirror half of the clips. (default: not for the default
            network; for others, only in NTU RGB+D and NW-UCLA, whose classes have no
            side)
        validation: The share of training clips to hold out, if the data has no
            validation split. Whole performers are taken where they are known.
        people: How many of a clip's people count, or 0 for all. (default: as many as
            the training clips have)
        min_confidence: A joint whose confidence is lower counts as missing.
        as_published: Whether the ``steps`` are a paper's. On NTU RGB+D and NW-UCLA
            nothing is then added to them, and for other data they are adapted.
        members: For an ensemble, each network's changes to this recipe. Each has a seed
            of its own too, and they are fused.
        **kwargs: The settings of :class:`Optimization`.
    """

    epochs: int | None = _BY_NETWORK
    batch_size: int = _BY_NETWORK
    weight_decay: float = 2e-3
    averaging: float = _BY_NETWORK
    distillation: float = _BY_NETWORK

    network: str = ""
    arguments: Mapping[str, Any] = _BY_NETWORK
    streams: tuple[str, ...] = _BY_NETWORK
    stacked: bool = True
    frames: int = _BY_NETWORK
    steps: tuple[SkeletonTransform, ...] = _BY_NETWORK
    turn: float = _BY_NETWORK
    tilt: float = _BY_NETWORK
    roll: float = _BY_NETWORK
    flip: bool | None = _BY_NETWORK
    validation: float = 0.0
    people: int | None = None
    min_confidence: float = 0.05
    as_published: bool = False
    members: tuple[Mapping[str, Any], ...] = ()
    _filled: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The settings that were not given, so that a copy can have them anew."""

    def __post_init__(self) -> None:
        self._fill()
        super().__post_init__()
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
        if self.members:
            self._require("stacked", self.stacked, "true if there are 'members'")
            for part in self.parts.values():
                self._require(
                    "members", part.stacked and not part.members, "one network each"
                )

    def _fill(self) -> None:
        own = vars(self)
        own.update({k: None for k, v in self._filled.items() if own[k] == v})
        network = NETWORKS.spelt(str(self.network or DEFAULT))
        usual = _FOR_THE_DEFAULT if network == DEFAULT else FOR_OTHER_NETWORKS
        usual = _FOR_THE_DETECTOR if issubclass(NETWORKS[network], CausalGCN) else usual
        is_ours = is_built_in(NETWORKS[network])
        usual = usual | {"arguments": dict(usual["arguments"]) if is_ours else {}}
        filled = {key: value for key, value in usual.items() if own[key] is None}
        own.update(filled, network=network, _filled=deepcopy(filled))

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
        if given.get("optimizer", self.optimizer).lower() != self.optimizer:
            given.setdefault("lr", None)
        if "frames" in given and "steps" not in {*given, *self._filled}:
            given["steps"] = tuple(
                replace(step, num_frames=given["frames"])
                if getattr(step, "num_frames", None) == self.frames
                else step
                for step in self.steps
            )
        if widths is not None:
            arguments["widths"] = tuple(widths)
        if widths is not None or "arguments" not in self._filled:
            given["arguments"] = arguments
        filled = {k: v for k, v in self._filled.items() if k not in given}
        return replace(self, **given, _filled=filled)

    @property
    def parts(self) -> dict[str, Self]:
        """A recipe for each network, by its number or the name of its stream."""
        if self.members:
            one = replace(self, members=(), _filled={})
            first = self.seed * len(self.members)
            return {
                f"network{at + 1}": one.changed(seed=first + at, **_settings(own))
                for at, own in enumerate(self.members)
            }
        if self.stacked:
            return {"+".join(self.streams): self}
        return {name: replace(self, streams=(name,)) for name in self.streams}

    @property
    def last_steps(self) -> list[SkeletonTransform]:
        return [Resample(self.frames), Streams(*self.streams)]

    def to_dict(self) -> dict[str, Any]:
        """The content of this recipe's JSON file."""
        steps = [describe_step(step) for step in self.steps]
        content = {name: getattr(self, name) for name in _names()}
        content |= {"arguments": dict(self.arguments), "steps": steps}
        return json.loads(json.dumps(content))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Settings that ``content`` lacks keep their defaults."""
        return cls(**_settings(content))

    @classmethod
    def from_json(cls, path: PathArg) -> Self:
        """Reads a JSON object of settings, or a run's ``settings.json``."""
        with reading(path, KeyError, TypeError, AttributeError):
            content = upgraded(json.loads(Path(path).read_bytes()))
            return cls.from_dict(content.get("recipe", content))


def _names() -> list[str]:
    return [own.name for own in fields(Recipe) if not own.name.startswith("_")]


def _settings(content: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments of :class:`Recipe`, from their form in JSON."""
    given: dict[str, Any] = {
        key.lower(): tuple(value) if isinstance(value, list) else value
        for key, value in content.items()
    }
    if unknown := [key for key in given if key not in _names()]:
        raise ValueError(f"unknown settings {unknown}; the settings are {_names()}")
    if "steps" in given:
        given["steps"] = tuple(map(build_step, given["steps"]))
    return given
