"""Data sets whose labels and splits are listed, and not written in the clips' names."""

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

from pyg_skeleton.datasets.dataset import SkeletonDataset, Transform, check_choice
from pyg_skeleton.datasets.holdout import hold_out
from pyg_skeleton.datasets.prepare import About
from pyg_skeleton.datasets.store import Clips, ClipStore
from pyg_skeleton.files import ReadError
from pyg_skeleton.io import Recording
from pyg_skeleton.layout import Layout

SPLITS = "train", "val", "test", "all"
TEST_SHARE = 0.2


class Entry(NamedTuple):
    label: int
    subject: str | None = None
    split: str | None = None


class ListedDataset(SkeletonDataset):
    """Its store has ``layout``, ``classes`` and ``entries`` in ``about``.

    Where there is no test split, the validation split takes its place, as it does in
    the field's tools. Where there is neither, a fifth of the clips is held out.
    """

    def __init__(
        self, store: ClipStore, split: str, transform: Transform | None, seed: int
    ) -> None:
        self.split, self.seed = _checked(split), seed
        layout = Layout(**store.about["layout"])
        super().__init__(store, layout, store.about["classes"], transform)

    @property
    def method(self) -> str:
        """How the splits came about, in words."""
        return self._division[1]

    def with_split(self, split: str) -> Self:
        """Another split of the same data, without looking at the files again."""
        other = copy.copy(self)
        other.split, other._indices = _checked(split), None
        return other

    def includes(self, name: str) -> bool:
        return self.split in ("all", self._division[0][name])

    def label(self, name: str) -> int:
        return self._entry(name).label

    def subject(self, name: str) -> str | None:
        return self._entry(name).subject

    def _entry(self, name: str) -> Entry:
        return Entry(*self.store.about["entries"][name])

    @cached_property
    def _division(self) -> tuple[dict[str, str], str]:
        splits = {name: self._entry(name).split or "train" for name in self.store.names}
        if "test" in splits.values() or "train" not in splits.values():
            if "test" not in splits.values():
                splits = dict.fromkeys(splits, "test")
            return splits, "with its own splits"
        if "val" in splits.values():
            splits = {name: s.replace("val", "test") for name, s in splits.items()}
            return splits, "with its validation split as the test split"

        people = self.store.shapes[:, 0]
        names = [name for name, count in zip(splits, people, strict=True) if count]
        labels, subjects = list(map(self.label, names)), list(map(self.subject, names))
        held, how = hold_out(labels, subjects, TEST_SHARE, self.seed)
        splits |= {name: "test" for name, out in zip(names, held, strict=True) if out}
        if not held.any():
            return splits, "too small for a test split"
        return splits, f"split {how} with seed {self.seed}"


def of_one_kind(recordings: Iterable[tuple[str, Recording]], about: About) -> Clips:
    """The clips' arrays, which must agree in layout and dimensions."""
    kinds: dict[tuple[Layout, int], list[str]] = {}
    for name, recording in recordings:
        about.setdefault("layout", recording.layout.to_dict())
        if recording.dimensions:
            kinds.setdefault((recording.layout, recording.dimensions), []).append(name)
        yield name, (recording.x, recording.confidence)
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
