"""What recognizers and detectors share: their file, and which keypoints they take."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton.data import SkeletonData, looks_like_confidence
from pyg_skeleton.io import read_recording
from pyg_skeleton.io.axes import change_axes
from pyg_skeleton.io.channels import keypoints
from pyg_skeleton.io.clip import Arrays, check_shape, mark_missing
from pyg_skeleton.io.hints import Reading
from pyg_skeleton.layout import Layout
from pyg_skeleton.runs.folder import MODEL, Run
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.model_file import (
    LOAD_ERRORS,
    check_restorable,
    load_tensors,
    prefixed,
    restore,
    save_tensors,
    under,
)
from pyg_skeleton.runs.profile import Mismatch, MismatchWarning, Profile
from pyg_skeleton.transforms import ConvertLayout

FORMAT = "pyg-skeleton model"
FORMAT_VERSION = 2


class TrainedModel:
    """Base of :class:`Recognizer` and :class:`Detector`. Its own :meth:`load` gives
    whichever of them a file holds."""

    kinds: ClassVar[dict[str, Any]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.kinds.setdefault(cls.kind, cls)

    def __init__(
        self,
        members: Sequence[Member],
        classes: Sequence[str],
        dimensions: int,
        trained_on: Tensor | None,
        profile: Profile | None,
    ) -> None:
        self.members, self.classes = list(members), list(classes)
        self.dimensions, self.profile = dimensions, profile
        self.trained_on = torch.zeros(0).long() if trained_on is None else trained_on
        if len(set(classes)) < len(classes):
            raise ValueError("Each class needs a name of its own")
        if not sum(member.weight for member in members) > 0:
            raise ValueError(f"A {self.kind} needs a network of positive weight")
        for member in members:
            network = member.network.eval()
            if network.layout != self.layout or network.num_classes != len(classes):
                raise ValueError(
                    f"A network for {network.layout} and {network.num_classes} classes "
                    f"cannot join one for {self.layout} and {len(classes)} classes"
                )

    @classmethod
    def load(cls, path: PathArg, device: torch.device | str = "cpu") -> Self:
        """Reads a model file, or the one in a run folder. It runs no code."""
        if Path(path).is_dir():
            Run(path).require_single()
            path = Path(path, MODEL)
        with reading(path, *LOAD_ERRORS):
            tensors, content = load_tensors(path, FORMAT, FORMAT_VERSION)
            kind = content.get("kind", "recognizer")  # Version 1 has no other.
            if getattr(cls, "kind", kind) != kind:
                raise ValueError(f"it holds a {kind}, and this needs a {cls.kind}")
            if content["version"] == 1 and "mediapipe" in content["layout"]["name"]:
                content["layout"]["rough_depth"] = True
            layout = Layout(**content["layout"])
            members = [
                restore(description, layout, under(index, tensors))
                for index, description in enumerate(content["members"])
            ]
            facts = content.get("profile")  # Version 1 has none.
            own = cls.kinds[kind] if cls is TrainedModel else cls
            model = own(
                members,
                content["classes"],
                content["dimensions"],
                **own._arguments(content),
                trained_on=tensors["trained_on"].clone(),
                profile=facts and Profile(**facts),
            )
        return model.to(device)

    def save(self, path: PathArg) -> None:
        """Writes the model file, which holds no code."""
        tensors = {"trained_on": self.trained_on}
        for index, member in enumerate(self.members):
            check_restorable(member, self.dimensions)
            tensors |= prefixed(index, member.network.state_dict())
        content = {
            "kind": self.kind,
            "classes": self.classes,
            "layout": self.layout.to_dict(),
            "dimensions": self.dimensions,
            **self.settings,
            "profile": self.profile and asdict(self.profile),
            "members": [member.describe() for member in self.members],
        }
        save_tensors(path, FORMAT, FORMAT_VERSION, tensors, content)

    @property
    def settings(self) -> dict[str, Any]:
        """What only this kind of model has, as plain data."""
        raise NotImplementedError

    @staticmethod
    def _arguments(settings: dict[str, Any]) -> dict[str, Any]:
        """The constructor's, from :attr:`settings`."""
        raise NotImplementedError

    @property
    def layout(self) -> Layout:
        """The layout of the keypoints that it takes."""
        return self.members[0].network.layout

    @property
    def reading(self) -> Reading:
        """The options that the training files were read with. A reader takes them as
        its ``fallback``."""
        return Reading(self.layout, self.profile.formats if self.profile else {})

    def to(self, device: torch.device | str) -> Self:
        """Moves the networks to a device, and returns this model."""
        for member in self.members:
            member.network.to(device)
        return self

    def read(self, path: PathArg, **options: Any) -> SkeletonData:
        """Reads one clip, with the options that the training files of its format had.
        ``options`` override them, and are those of :func:`pyg_skeleton.io.read`."""
        recording = read_recording(path, fallback=self.reading, **options)
        return recording.clip(name=Path(path).stem)

    def mismatch(self, clip: SkeletonData, label: int | None = None) -> Mismatch | None:
        """How a raw clip's direction or size differs from that of the training clips,
        or from those of the class ``label``. It is ``None`` if the clip fits."""
        return self.profile.mismatch(self.admit(clip), label) if self.profile else None

    def check(self, layout: Layout, dimensions: int | None) -> None:
        """Raises an error unless such clips convert to the model's, by joint name."""
        if layout is not self.layout and (
            lacking := layout.lacking(self.layout.joints)
        ):
            raise ValueError(
                f"These keypoints are {layout}, and the model is for {self.layout}, "
                f"whose joints {lacking[:8]} they lack. If they are those joints "
                "under other names, read them with the model's layout"
            )
        if dimensions not in (None, self.dimensions):
            raise ValueError(
                f"The model is for {self.dimensions}D keypoints, and these are "
                f"{dimensions}D. If their last channel is a confidence, give the "
                "channels"
            )

    def admit(self, clip: SkeletonData) -> SkeletonData:
        """The clip in this model's layout."""
        self.check(clip.layout, clip.x.size(-1) if clip.num_people else None)
        return clip if clip.layout == self.layout else ConvertLayout(self.layout)(clip)

    def _poses(
        self, people: np.ndarray, channels: str | None, axes: str | None
    ) -> Arrays:
        """Coordinates and confidence, from live frames of ``[..., people, V, C]``."""
        if not people.size:
            x = np.zeros((*people.shape[:-1], self.dimensions), np.float32)
            return x, x[..., 0]
        check_shape(people.shape[-3], 1, self.layout.num_joints)
        is_3d = self.dimensions == people.shape[-1] == 3
        if not channels and is_3d and not looks_like_confidence(people):
            channels = "xyz"  # One frame's depths can all be within 0 to 1.
        x, confidence = mark_missing(*keypoints(people, channels, is_whole=False))
        self.check(self.layout, x.shape[-1])
        return change_axes(x, axes), confidence

    def _warn(self, clip: SkeletonData, name: str, axes: str | None = None) -> None:
        if mismatch := self.mismatch(clip):
            text = f"In {name}, {mismatch.explained(axes)}"
            warnings.warn(text, MismatchWarning, stacklevel=4)

    def __repr__(self) -> str:
        networks = " + ".join(type(member.network).__name__ for member in self.members)
        return (
            f"{type(self).__name__}({networks}, {self.layout.name} in "
            f"{self.dimensions}D, {len(self.classes)} classes)"
        )
