"""Data sets from a list of events: whole recordings, or the clips cut out of them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton.datasets.annotated import AnnotatedDataset, of_one_kind
from pyg_skeleton.datasets.caching import About, Preparation
from pyg_skeleton.datasets.dataset import Clips
from pyg_skeleton.datasets.event_list import EventList, Listed, find_limits
from pyg_skeleton.datasets.folder import parse_file, raw_file
from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.datasets.holdout import Holdout, hold_out_whole
from pyg_skeleton.datasets.listing import find_list, holds_keypoints, read_list
from pyg_skeleton.datasets.roles import Entry, Roles
from pyg_skeleton.datasets.selection import Selection, class_numbers
from pyg_skeleton.datasets.store import NamedArrays
from pyg_skeleton.io import Recording
from pyg_skeleton.io.hints import Hints

Item = tuple[str, Recording, list[tuple[int, range]]]
"""A name, a recording, and the class and frame numbers of each of its events."""


def find_event_list(path: Path, asked: str | None) -> Path | None:
    """The list that ``path`` is or holds, if it has starts and ends."""
    if holds_keypoints(path) or not (file := find_list(path)):
        return None
    with reading(file):
        paths, columns, _ = read_list(file)
    # Predictions for whole clips have a first and a last frame too.
    names = [column.name for column in columns]
    is_whole = len(set(paths)) == len(paths) and "probability" in names and not asked
    return file if find_limits(columns) and not is_whole else None


class EventClips(AnnotatedDataset):
    """Each listed event as a clip. Those of one recording stay on one side of a split.

    Args:
        file: A list with ``path``, ``label``, ``start`` and ``end``.
        hints: How its files are read.
        roles: Which columns have the class, the group and the split.
        **kwargs: The options of :class:`Preparation`.
    """

    is_numbered = False

    def __init__(
        self, file: PathArg, hints: Hints, roles: Roles, **kwargs: Any
    ) -> None:
        file, preparation = Path(file), Preparation(**kwargs)
        listed = EventList.read(file, roles)
        self.group, self.notes = listed.group, listed.notes
        files = {name: raw_file(own.path) for name, own in listed.recordings.items()}

        def items(about: About) -> Iterator[tuple[str, Recording]]:
            parse = partial(parse_file, hints)
            for name, whole in preparation.parse(file.name, files, parse, about):
                own = listed.recordings[name]
                with reading(file):
                    parts = list(_tracks(name, whole, own, about["unseen"]))
                for key, part, events in (i for p in parts for i in self._items(*p)):
                    label = self._label(events)
                    about["entries"][key] = Entry(label, own.group, own.split)
                    about["frames"][key] = part.frames.start, part.start
                    about["events"][key] = [
                        (n, part.frames.index(f[0]), part.frames.index(f[-1]) + 1)
                        for n, f in events
                    ]
                    yield key, part

        def clips(about: About) -> NamedArrays:
            about.update(
                classes=listed.classes, entries={}, events={}, frames={}, unseen=[]
            )
            return of_one_kind(items(about), hints, about)

        state = hints.describe(), listed, [own[2:] for own in files.values()]
        store = preparation.store(type(self).__name__, file, state, clips)
        if unseen := store.about["unseen"]:
            text = f"Leaving out events in which there is nobody: {'; '.join(unseen)}"
            warnings.warn(text, stacklevel=2)
        if not any(store.about["events"].values()):
            raise ValueError(f"{file} has no event with a person in it")
        super().__init__(store, "train", None, 0)

    def _items(self, name: str, whole: Recording, events: list) -> list[Item]:
        return [
            (f"{name}@{frames[0]}-{frames[-1]}", whole.part(frames), [(label, frames)])
            for label, frames in events
        ]

    def _label(self, events: list[tuple[int, range]]) -> int:
        return events[0][0]


class EventRecordings(EventClips):
    """Each listed recording whole; or if its rows name people, each of its tracks."""

    def events(self, name: str) -> np.ndarray:
        """A row for each event: its class, and the start and stop of its slice."""
        return np.array(self.store.about["events"][name], int).reshape(-1, 3)

    def recording(self, row: int) -> Recording:
        """The recording at this place, mapped from the store and not copied."""
        stored = self._rows[self.indices()[row]]
        name, (x, confidence) = self.store.names[stored], self.store.view(stored)
        (step, fps), (first, start) = self.rate(name), self.store.about["frames"][name]
        frames = range(first, first + x.shape[1] * int(step), int(step))
        track = np.broadcast_to(np.arange(len(x))[:, None], x.shape[:2])
        ids = list(map(str, range(len(x))))
        return Recording(
            x, confidence, self.layout, track, ids, frames, None, fps, start
        )

    def _items(self, name: str, whole: Recording, events: list) -> list[Item]:
        return [(name, replace(whole, person=None), events)]

    def _label(self, events: list[tuple[int, range]]) -> int:
        return 0

    def _hold_out(self, names: list[str], hashes: Hashes, share: float) -> Holdout:
        labels = [self.events(name)[:, 0].tolist() for name in names]
        return hold_out_whole(labels, list(map(self.subject, names)), hashes, share)


def _tracks(
    name: str, whole: Recording, listed: Listed, unseen: list[str]
) -> Iterator[Item]:
    """The recording, or if its rows name people, each track. ``unseen`` gets the rows
    for which there is nobody."""
    rows = listed.located(whole) if whole.ids else []
    people = (
        {own.ids[0]: own for own in whole.people()}
        if rows and rows[0][0].person
        else {"": whole}
    )
    kept = set()
    for person, part in people.items() if whole.ids else []:
        events, span = [], part.frames
        for row, frames in rows:
            both = range(
                max(frames[0], span[0]), min(frames[-1], span[-1]) + 1, span.step
            )
            if row.person == person and both:
                events.append((row.label, both))
                kept.add(row.line)
        yield f"{name}#{person}" if person else name, part, events
    if lines := [str(span.line) for span in listed.spans if span.line not in kept]:
        unseen.append(f"{name}, on line {', '.join(lines)}")


@dataclass(frozen=True)
class Recordings(Selection):
    """Some of an :class:`EventRecordings`. ``listed`` has the events of each of its
    rows, with their classes numbered as the model's are."""

    listed: Sequence[np.ndarray] = field(default_factory=list)

    @classmethod
    def of(cls, clips: Clips, classes: Sequence[str] | int) -> Self:
        if not isinstance(clips, EventRecordings):
            raise ValueError(
                "A detector needs a list of events, with 'start' and 'end'"
            )
        listed = [clips.events(name) for name in clips.names]
        names = [n for n, own in zip(clips.names, listed, strict=True) for _ in own]
        y = np.concatenate(listed)[:, 0].tolist()
        numbers = iter(class_numbers(clips, classes, names, y))
        for own in listed:
            own[:, 0] = [next(numbers) for _ in own]
        return replace(super().of(clips, 1), listed=listed)

    @property
    def events(self) -> list[np.ndarray]:
        return [self.listed[row] for row in self.rows]

    @property
    def recordings(self) -> list[Recording]:
        assert isinstance(self.clips, EventRecordings)
        return [self.clips.recording(int(row)) for row in self.rows]

    @property
    def labels(self) -> list[list[int]]:
        return [own[:, 0].tolist() for own in self.events]

    @property
    def truth(self) -> bytes:
        return b"|".join(own.astype("<i8").tobytes() for own in self.events)

    def hold_out(self, hashes: Hashes, share: float) -> Holdout:
        return hold_out_whole(self.labels, self.subjects(), hashes, share)
