"""A trained model as users hold it: raw clips in, class probabilities out."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch_geometric.data import Batch

from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton.data import SkeletonData, dense_batch, looks_like_confidence
from pyg_skeleton.io import read_recording
from pyg_skeleton.io.arrays import as_people
from pyg_skeleton.io.clip import MAX_FRAMES
from pyg_skeleton.io.hints import Reading
from pyg_skeleton.layout import Layout
from pyg_skeleton.prediction.live import LiveWindow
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
BATCH_SIZE = 64
BATCH_NODES = 10**6


class NoPersonError(ValueError):
    """A clip with nobody in it, which has no class."""


class Recognizer:
    """One network or several fused ones, with their preprocessing and class names.

    Args:
        members: The networks, all of one layout. Their logits are averaged, by
            weight.
        classes: The name of each class.
        dimensions: The number of coordinates of a joint in a raw clip.
        window: The usual length of a raw training clip, which timelines and live
            prediction take at a time.
        trained_on: 64-bit hashes of the clips and poses that training saw, by which
            evaluation finds them among test clips.
        profile: What the training clips were like. Without it, nothing is checked.
    """

    def __init__(
        self,
        members: Sequence[Member],
        classes: Sequence[str],
        dimensions: int,
        window: int = 64,
        trained_on: Tensor | None = None,
        profile: Profile | None = None,
    ) -> None:
        self.members, self.classes = list(members), list(classes)
        self.dimensions, self.window = dimensions, window
        self.trained_on = torch.zeros(0).long() if trained_on is None else trained_on
        self.profile = profile
        if not isinstance(window, int) or not 0 < window <= MAX_FRAMES:
            raise ValueError(
                f"A model has a window of 1 to {MAX_FRAMES:,} frames (got {window})"
            )
        self.reset()
        if len(set(classes)) < len(classes):
            raise ValueError("Each class needs a name of its own")
        if not sum(member.weight for member in members) > 0:
            raise ValueError("A recognizer needs a network of positive weight")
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
            if content["version"] == 1 and "mediapipe" in content["layout"]["name"]:
                content["layout"]["rough_depth"] = True
            layout = Layout(**content["layout"])
            members = [
                restore(description, layout, under(index, tensors))
                for index, description in enumerate(content["members"])
            ]
            sizes = content["dimensions"], content["window"]
            facts = content.get("profile")  # Version 1 has none.
            known = tensors["trained_on"].clone(), facts and Profile(**facts)
            recognizer = cls(members, content["classes"], *sizes, *known)
        return recognizer.to(device)

    def save(self, path: PathArg) -> None:
        tensors = {"trained_on": self.trained_on}
        for index, member in enumerate(self.members):
            check_restorable(member, self.dimensions)
            tensors |= prefixed(index, member.network.state_dict())
        content = {
            "classes": self.classes,
            "layout": self.layout.to_dict(),
            "dimensions": self.dimensions,
            "window": self.window,
            "profile": self.profile and asdict(self.profile),
            "members": [member.describe() for member in self.members],
        }
        save_tensors(path, FORMAT, FORMAT_VERSION, tensors, content)

    @classmethod
    def fused(cls, parts: Sequence["Recognizer"], weights: Sequence[float]) -> Self:
        """One recognizer whose logits are the weighted mean of the parts'."""
        first, members = parts[0], []
        for part, weight in zip(parts, weights, strict=True):
            if (part.classes, part.dimensions) != (first.classes, first.dimensions):
                raise ValueError(f"{part} and {first} differ in classes or dimensions")
            scale = weight / sum(member.weight for member in part.members)
            members += [replace(m, weight=m.weight * scale) for m in part.members]
        trained_on = torch.cat([part.trained_on for part in parts]).unique()
        profiles = filter(None, (part.profile for part in parts))
        profile = max(profiles, key=lambda own: bool(own.sizes), default=None)
        sizes = first.dimensions, first.window
        return cls(members, first.classes, *sizes, trained_on, profile)

    @property
    def layout(self) -> Layout:
        return self.members[0].network.layout

    @property
    def people(self) -> int | None:
        """How many of a clip's people count; ``None`` if all do."""
        return max((m.people for m in self.members), key=lambda n: n or math.inf)

    @property
    def is_for_stills(self) -> bool:
        return self.profile is not None and self.profile.longest == 1

    @property
    def reading(self) -> Reading:
        """As a reader's ``fallback``, it reads files as the training files were."""
        return Reading(self.layout, self.profile.formats if self.profile else {})

    @property
    def shortest_window(self) -> int:
        """To a model that fills clips up with zeros, shorter ones all look alike."""
        length = max(member.zero_filled_length for member in self.members)
        return max(1, min(length, self.window) // 2)

    def read(self, path: PathArg, **options: Any) -> SkeletonData:
        """One clip, read as the training files of its format were, but for any of the
        ``options`` of :func:`pyg_skeleton.io.read`."""
        recording = read_recording(path, fallback=self.reading, **options)
        return recording.clip(name=Path(path).stem)

    def pace(self, step: int = 1, fps: float | None = None) -> float:
        """How many frames cover the time of one training frame, in a recording that
        has every ``step``-th frame of ``fps`` a second."""
        if self.profile is None:
            return 1.0
        if fps and self.profile.seconds:
            return self.profile.seconds * fps / step / self.window
        return self.profile.step / step

    def mismatch(self, clip: SkeletonData, label: int | None = None) -> Mismatch | None:
        """How a whole raw clip is plainly unlike the training clips, or those of the
        class ``label``, if it is."""
        return self.profile.mismatch(self.admit(clip), label) if self.profile else None

    def check_window(self, window: int, pace: float = 1.0) -> None:
        if self.shortest_window > 1 and window < self.shortest_window * pace:
            raise ValueError(
                f"A window of {window} frames is too short for this model. It fills "
                "clips up with empty frames, which would drown so few, and give one "
                f"class to all. Take {math.ceil(self.shortest_window * pace)} or more"
            )

    def to(self, device: torch.device | str) -> Self:
        for member in self.members:
            member.network.to(device)
        return self

    def predict(self, clips: SkeletonData | Iterable[SkeletonData]) -> Tensor:
        """Probabilities of shape ``[clips, classes]`` for raw clips, on the CPU.

        Raises:
            NoPersonError: If a clip has nobody in it.
        """
        rows = self._rows(clips, self.predict_each)
        return torch.stack(rows) if rows else torch.zeros(0, len(self.classes))

    def embed(self, clips: SkeletonData | Iterable[SkeletonData]) -> Tensor:
        """What the head takes for each raw clip, as ``[clips, features]`` on the CPU.
        Fused networks' features stand side by side.

        Raises:
            NoPersonError: If a clip has nobody in it.
        """
        rows = self._rows(clips, partial(self._each, self._features))
        return torch.stack(rows) if rows else torch.zeros(0, 0)

    def predict_each(
        self, clips: Iterable[SkeletonData], warn: bool = True, windows: bool = False
    ) -> Iterator[Tensor | None]:
        """Each clip's probabilities as they come, or ``None`` if it has no person.

        ``warn`` is whether to warn of a :meth:`mismatch`, which suits whole files.
        ``windows`` says that the clips are cut from longer recordings, so that their
        duration is not the action's.
        """
        return self._each(self._probabilities, clips, warn, windows)

    def update(
        self, frame: ArrayLike, channels: str | None = None, axes: str | None = None
    ) -> Tensor | None:
        """Takes the next frame of a live feed, and labels the latest ``window`` ones.

        Args:
            frame: ``[V, C]`` or ``[people, V, C]``, in the model's layout and any order
                of people; empty if nobody is seen. A feed is no file, so the options
                that the training files were read with do not apply to it.
            channels: As for :func:`pyg_skeleton.io.read`.
            axes: Likewise.

        Returns:
            ``[classes]`` probabilities, or ``None`` while the window has no person.
        """
        live, people = self._live, as_people(frame, self.layout)
        if self.dimensions == people.shape[-1] == 3 and not looks_like_confidence(
            people
        ):
            channels = channels or "xyz"  # One frame's depths can all be within 0 to 1.
        live.push(people, self.layout, channels, axes, self.check)
        window = live.clip(self.layout) if live.count >= self.shortest_window else None
        if window is None:
            return None
        if not live.is_judged and len(live.poses) >= live.length:
            live.is_judged = True
            self._warn(SkeletonData().set_dense(*window), "the first live frames", axes)
        with torch.inference_mode():
            xs = [member.prepare_window(window).x for member in self.members]
        inputs = [(x, torch.zeros(len(x), dtype=torch.long), 1) for x in xs]
        return self._probabilities(inputs)[0] if all(map(len, xs)) else None

    def reset(self, window: int | None = None) -> None:
        """Forgets the live frames. From now on ``window`` of them count, if given."""
        self.check_window(window := self.window if window is None else window)
        self._live = LiveWindow(window)

    def mean(self, logits: Sequence[Tensor]) -> Tensor:
        """The weighted mean of each member's logits."""
        if len(logits) == len(self.members) == 1:
            return logits[0]
        weights = [member.weight for member in self.members]
        parts = [weight * part for weight, part in zip(weights, logits, strict=True)]
        return torch.stack(parts).sum(0) / sum(weights)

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

    def _warn(self, clip: SkeletonData, name: str, axes: str | None = None) -> None:
        if mismatch := self.mismatch(clip):
            text = f"In {name}, {mismatch.explained(axes)}"
            warnings.warn(text, MismatchWarning, stacklevel=4)

    @torch.inference_mode()
    def _prepared(
        self, clip: SkeletonData, is_window: bool
    ) -> list[SkeletonData] | None:
        """Each member's input, unless any has nobody in it."""
        if not (clip := self.admit(clip)).num_people:
            return None
        inputs = [member.prepare(clip, is_window) for member in self.members]
        return inputs if all(own.num_people for own in inputs) else None

    def _rows(self, clips: Any, each: Callable[..., Iterator[Any]]) -> list[Tensor]:
        if isinstance(clips, SkeletonData):
            clips = clips.to_data_list() if isinstance(clips, Batch) else [clips]
        clips, named = tee(clips)
        rows: list[Tensor] = []
        for clip, row in zip(named, each(clips), strict=True):
            if row is None:
                name = clip.get("name", f"clip {len(rows)}")
                raise NoPersonError(f"There is no person in {name}")
            rows.append(row)
        return rows

    def _each(
        self,
        run: Callable[[list], Tensor],
        clips: Iterable[SkeletonData],
        warn: bool = True,
        windows: bool = False,
    ) -> Iterator[Tensor | None]:
        """``run`` takes each member's batch, and gives a row for each clip."""
        for batch in self._batches(clips, warn, windows):
            own = zip(*filter(None, batch), strict=True)
            inputs = [(*dense_batch(part), len(part)) for part in own]
            rows: Iterator[Tensor] = iter(run(inputs) if inputs else [])
            yield from (None if clip is None else next(rows) for clip in batch)

    def _batches(
        self, clips: Iterable[SkeletonData], warn: bool, windows: bool
    ) -> Iterator[list]:
        batch, nodes = [], 0
        for clip in clips:
            if warn:
                self._warn(clip, clip.get("name", "a clip"))
            batch.append(self._prepared(clip, windows))
            nodes += clip.num_nodes
            if len(batch) == BATCH_SIZE or nodes > BATCH_NODES:
                yield batch
                batch, nodes = [], 0
        yield batch

    def _probabilities(self, inputs: list[tuple]) -> Tensor:
        with torch.inference_mode():
            pairs = zip(self.members, inputs, strict=True)
            logits = [member.logits(*own).cpu() for member, own in pairs]
        return self.mean(logits).softmax(1)

    def _features(self, inputs: list[tuple]) -> Tensor:
        pairs = zip(self.members, inputs, strict=True)
        return torch.cat(
            [member.features(*own).flatten(1).cpu() for member, own in pairs], 1
        )

    def __repr__(self) -> str:
        networks = " + ".join(type(member.network).__name__ for member in self.members)
        return (
            f"Recognizer({networks}, {self.layout.name} in {self.dimensions}D, "
            f"{len(self.classes)} classes)"
        )
