"""A trained model as users hold it: raw clips in, class probabilities out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import tee
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch_geometric.data import Batch

from pyg_skeleton.data import SkeletonData, dense_batch
from pyg_skeleton.io.arrays import as_people
from pyg_skeleton.io.clip import MAX_FRAMES
from pyg_skeleton.prediction.live import LiveWindow
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.profile import Profile

BATCH_SIZE = 64
BATCH_NODES = 10**6


class NoPersonError(ValueError):
    """A clip with nobody in it, which has no class."""


class Recognizer(TrainedModel):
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

    kind = "recognizer"

    def __init__(
        self,
        members: Sequence[Member],
        classes: Sequence[str],
        dimensions: int,
        window: int = 64,
        trained_on: Tensor | None = None,
        profile: Profile | None = None,
    ) -> None:
        super().__init__(members, classes, dimensions, trained_on, profile)
        self.window = window
        if not isinstance(window, int) or not 0 < window <= MAX_FRAMES:
            raise ValueError(
                f"A model has a window of 1 to {MAX_FRAMES:,} frames (got {window})"
            )
        self.reset()

    @property
    def settings(self) -> dict[str, Any]:
        return {"window": self.window}

    @staticmethod
    def _arguments(settings: dict[str, Any]) -> dict[str, Any]:
        return {"window": settings["window"]}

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
    def people(self) -> int | None:
        """How many of a clip's people count; ``None`` if all do."""
        return max((m.people for m in self.members), key=lambda n: n or math.inf)

    @property
    def is_for_stills(self) -> bool:
        """Whether it was trained on single frames."""
        return self.profile is not None and self.profile.longest == 1

    @property
    def shortest_window(self) -> int:
        """The fewest frames that it can label. A model that pads clips with zeros
        cannot tell shorter ones apart."""
        length = max(member.zero_filled_length for member in self.members)
        return max(1, min(length, self.window) // 2)

    def pace(self, step: int = 1, fps: float | None = None) -> float:
        """How many frames cover the time of one training frame, in a recording that
        has every ``step``-th frame of ``fps`` a second."""
        if self.profile is None:
            return 1.0
        if fps and self.profile.seconds:
            return self.profile.seconds * fps / step / self.window
        return self.profile.step / step

    def check_window(self, window: int, pace: float = 1.0) -> None:
        if self.shortest_window > 1 and window < self.shortest_window * pace:
            raise ValueError(
                f"A window of {window} frames is too short for this model. It pads "
                "clips with empty frames, and would give the same class to all such "
                f"windows. Use {math.ceil(self.shortest_window * pace)} or more"
            )

    def predict(self, clips: SkeletonData | Iterable[SkeletonData]) -> Tensor:
        """Probabilities of shape ``[clips, classes]`` for raw clips, on the CPU.

        Raises:
            NoPersonError: If a clip has nobody in it.
        """
        rows = self._rows(clips, self.predict_each)
        return torch.stack(rows) if rows else torch.zeros(0, len(self.classes))

    def embed(self, clips: SkeletonData | Iterable[SkeletonData]) -> Tensor:
        """The features before the classifier, as ``[clips, features]`` on the CPU.
        Those of fused networks are concatenated.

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
        live.push(*self._poses(people, channels, axes))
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
        """Forgets the live frames. If ``window`` is given, :meth:`update` labels that
        many frames from now on."""
        self.check_window(window := self.window if window is None else window)
        self._live = LiveWindow(window)

    def mean(self, logits: Sequence[Tensor]) -> Tensor:
        """The weighted mean of each member's logits."""
        if len(logits) == len(self.members) == 1:
            return logits[0]
        weights = [member.weight for member in self.members]
        parts = [weight * part for weight, part in zip(weights, logits, strict=True)]
        return torch.stack(parts).sum(0) / sum(weights)

    @torch.inference_mode()
    def _prepared(self, clips: list[SkeletonData], windows: bool) -> list[tuple | None]:
        """For each clip, each member's input, unless any has nobody in it."""
        seen = [clip for clip in clips if clip.num_people]
        each = zip(
            *(own.prepare_all(seen, windows) for own in self.members), strict=True
        )
        rows = (row if all(own.num_people for own in row) else None for row in each)
        return [next(rows) if clip.num_people else None for clip in clips]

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
        for raw in self._batches(clips, warn):
            batch = self._prepared(raw, windows)
            own = zip(*filter(None, batch), strict=True)
            inputs = [(*dense_batch(part), len(part)) for part in own]
            rows: Iterator[Tensor] = iter(run(inputs) if inputs else [])
            yield from (None if clip is None else next(rows) for clip in batch)

    def _batches(self, clips: Iterable[SkeletonData], warn: bool) -> Iterator[list]:
        batch, nodes = [], 0
        for clip in clips:
            if warn:
                self._warn(clip, clip.get("name", "a clip"))
            batch.append(self.admit(clip))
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
