"""Data sets whose labels and splits are listed, and not written in the clips' names."""

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pyg_skeleton._utils.files import ReadError
from pyg_skeleton.data import Rate
from pyg_skeleton.datasets.caching import About
from pyg_skeleton.datasets.dataset import SkeletonDataset, Transform, check_choice
from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.datasets.holdout import Holdout, hold_out
from pyg_skeleton.datasets.roles import Entry
from pyg_skeleton.datasets.store import ClipStore, NamedArrays
from pyg_skeleton.io import Recording
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.layout import Layout

SPLITS = "train", "val", "test", "all"
TEST_SHARE = 0.2


class _Division(NamedTuple):
    splits: dict[str, str]
    method: str
    notes: tuple[str, ...] = ()


class AnnotatedDataset(SkeletonDataset):
    """Its store's ``about`` has ``classes``, ``entries`` and all of ``of_one_kind``.

    Where there is no test split, the validation split takes its place, as it does in
    the field's tools. Where there is neither, a fifth of the clips is held out.
    """

    def __init__(
        self, store: ClipStore, split: str, transform: Transform | None, seed: int
    ) -> None:
        self.split, self.seed = _checked(split), seed
        layout = Layout(**store.about["layout"])
        super().__init__(store, layout, store.about["classes"], transform)
        self.formats = store.about["formats"]

    @property
    def method(self) -> str:
        """How the splits came about, in words."""
        return self._division.method

    @property
    def split_notes(self) -> list[str]:
        """What a user should know of a split that was made here."""
        return list(self._division.notes)

    @property
    def gap(self) -> list[str]:
        return [name for name, own in self._division.splits.items() if own == "gap"]

    @property
    def has_own_splits(self) -> bool:
        return any(self._entry(n).split in ("val", "test") for n in self.store.names)

    def with_split(self, split: str) -> Self:
        """Another split of the same data, without looking at the files again."""
        other = copy.copy(self)
        other.split, other._indices = _checked(split), None
        if "_division" in vars(self):
            other._division = self._division
        return other

    def includes(self, name: str) -> bool:
        return self.split == "all" or self.split == self._division.splits[name]

    def label(self, name: str) -> int:
        return self._entry(name).label

    def subject(self, name: str) -> str | None:
        return self._entry(name).subject

    def rate(self, name: str) -> Rate:
        return Rate(*self.store.about["timing"].get(name, ()))

    def _entry(self, name: str) -> Entry:
        return Entry(*self.store.about["entries"][name])

    def _hold_out(self, names: list[str], hashes: Hashes, share: float) -> Holdout:
        labels, groups = list(map(self.label, names)), list(map(self.subject, names))
        people, frames = self.store.shapes[:, :2].T
        are_stills = bool((frames[people > 0] == 1).all())
        return hold_out(labels, groups, hashes, share, self.seed, are_stills)

    @cached_property
    def _division(self) -> _Division:
        splits = {name: self._entry(name).split or "train" for name in self.store.names}
        if "test" in splits.values() or "train" not in splits.values():
            if "test" not in splits.values():
                splits = dict.fromkeys(splits, "test")
            return _Division(splits, "with its own splits")
        if "val" in splits.values():
            splits = {name: s.replace("val", "test") for name, s in splits.items()}
            return _Division(splits, "with its validation split as the test split")

        rows = np.flatnonzero(self.store.shapes[:, 0])
        names = [self.store.names[row] for row in rows]
        hashes = Hashes.of_arrays(self.store[row][0] for row in rows.tolist())
        out = self._hold_out(names, hashes, TEST_SHARE)
        splits |= {names[at]: "test" for at in np.flatnonzero(out.held)}
        splits |= {names[at]: "gap" for at in np.flatnonzero(out.gap)}
        method = f"split {out.method(self.group)} with seed {self.seed}"
        notes = out.notes(self.classes, "test")
        return _Division(
            splits,
            method if out.held.any() else "too small for a test split",
            tuple(notes),
        )


def of_one_kind(
    recordings: Iterable[tuple[str, Recording]], hints: Hints, about: About
) -> NamedArrays:
    """The clips' arrays, which must agree in layout and dimensions. ``about`` gets
    their ``layout``, their ``timing``, and the options of their ``formats``."""
    kinds: dict[tuple[Layout, int], list[str]] = {}
    about.update(timing={}, formats={})
    for name, recording in recordings:
        if "layout" not in about:
            about["layout"] = recording.layout.to_dict()
        if recording.format not in about["formats"]:
            options = hints.for_format(recording.format).options
            if recording.dimensions == 3 and recording.format in ("array", "numbers"):
                options = {
                    "channels": "xyz",
                    **options,
                }  # Another file may not show it.
            about["formats"][recording.format] = options
        if recording.fps or recording.frames.step > 1:
            about["timing"][name] = recording.frames.step, recording.fps
        if recording.dimensions:
            kinds.setdefault((recording.layout, recording.dimensions), []).append(name)
        yield name, recording.arrays()
    if len(kinds) > 1:
        counts = (
            f"{len(names)} of {layout.name} in {dimensions}D, such as {names[0]}"
            for (layout, dimensions), names in kinds.items()
        )
        raise ReadError(f"The clips are of different kinds: {'; '.join(counts)}")
    for layout, _ in kinds:  # That of an empty clip was only a guess.
        about["layout"] = layout.to_dict()


def _checked(split: str) -> str:
    check_choice("split", split := split.replace("validation", "val"), SPLITS)
    return split
