"""A list of when things happened: its rows, and the frames that each one covers."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

from pyg_skeleton._utils.delimited import natural, plain, whole_number
from pyg_skeleton._utils.files import reading
from pyg_skeleton.datasets.listing import Column, Listing, clip_name, read_list
from pyg_skeleton.datasets.roles import Labels, Roles, choose_columns
from pyg_skeleton.io import Recording
from pyg_skeleton.io.finding import some_of
from pyg_skeleton.io.timing import UNITS, seconds

# What a heading's ending says of bare numbers: that they are frames, or their seconds.
_UNITS = {"frame": None, "": None, "time": 1.0, "second": 1.0, **UNITS}
_UNITS |= {f"time{name}": unit for name, unit in UNITS.items()}
_HEADINGS = [
    {
        own: unit
        for end, unit in _UNITS.items()
        for w in words
        for own in (w + end, end + w)
    }
    for words in (
        ["start", "begin", "onset", "first"],
        ["end", "stop", "offset", "last"],
    )
]


class Span(NamedTuple):
    """A row: its first and last frame numbers, or its start and end in seconds."""

    line: int
    label: int
    start: float
    end: float
    is_timed: bool
    person: str

    def frames(self, recording: Recording) -> range:
        """The numbers of the recording's frames that it covers. An end time is the
        first moment after it, so that the next row can start at the same time."""
        frames, fps = recording.frames, recording.fps
        first, stop, slack = self.start, self.end + 1, 0.0
        extent = f"the frames {frames[0]} to {frames[-1]}"
        if self.is_timed:
            if fps is None:
                raise ValueError(
                    f"line {self.line} has times, and its recording has no frame rate. "
                    "Give --fps"
                )
            first, stop = ((t - recording.start) * fps for t in (self.start, self.end))
            slack = frames.step  # Times are rounded.
            ends = (recording.seconds(n) for n in (frames[0], frames[-1] + frames.step))
            extent = "the seconds {:g} to {:g}".format(*ends)
        if first < frames[0] - slack or stop > frames[-1] + frames.step + slack:
            raise ValueError(
                f"line {self.line}: {self.start:g} to {self.end:g} is outside its "
                f"recording, which has {extent}. If the files are clips that are cut "
                "already, use --events ignore"
            )
        low, high = (
            math.ceil(round((at - frames[0]) / frames.step, 3)) for at in (first, stop)
        )
        low = min(max(low, 0), len(frames) - 1)
        return frames[low : max(high, low + 1)]


class Listed(NamedTuple):
    """What a list says of one recording."""

    path: Path
    group: str
    split: str | None
    spans: list[Span]

    def located(self, recording: Recording) -> list[tuple[Span, range]]:
        """Each row with its frames, in order of person and time."""
        named = [span for span in self.spans if span.person]
        for span in self.spans if named else []:
            if span.person not in recording.ids:
                has = f"the track {span.person!r}" if span.person else "no person"
                raise ValueError(
                    f"line {span.line} names {has}, and its recording has the tracks "
                    f"{some_of(list(recording.ids))}. Give a track in all of its rows "
                    "or in none; a column of performers is called 'subject'"
                )
        rows = [(span, span.frames(recording)) for span in self.spans]
        rows.sort(key=lambda row: (row[0].person, row[1].start))
        for (first, early), (second, late) in pairwise(rows):
            if first.person == second.person and late[0] <= early[-1]:
                raise ValueError(
                    f"line {first.line} and line {second.line} overlap: both have "
                    "frame "
                    f"{late[0]}. An end frame belongs to its event"
                )
        return rows


@dataclass(frozen=True)
class EventList:
    """Attributes: the ``recordings`` by their ids, and the rest as in ``Labels``."""

    classes: list[str]
    recordings: dict[str, Listed]
    group: str
    notes: list[str]

    @classmethod
    def read(cls, file: Path, roles: Roles) -> Self:
        with reading(file):
            paths, columns, lines = read_list(file, with_tracks=True)
            if not (limits := find_limits(columns)) or not paths:
                raise ValueError("a list of events needs rows with 'start' and 'end'")
            names = [clip_name(path, file.parent) for path in paths]
            others = [c for c in columns if not _is_limit(c)]
            folders = [tuple(name.split("/")[:-1]) for name in names]
            rows = dict(zip(map(str, lines), paths, strict=True))
            listing = Listing(file, rows, folders, others, lines, [])
            tracks = listing.find(["person", "track", "personid", "trackid"])
            if tracks and plain(tracks.name) != plain(str(roles.group_from)):
                others.remove(tracks)
            else:
                tracks = None
            label = choose_columns(listing, roles)[0]
            if not (any_label := next(filter(None, label.values), None)):
                raise ValueError(f"it has no event, since {label.name!r} is empty")
            filled = label._replace(values=[own or any_label for own in label.values])
            listing = replace(
                listing, columns=[filled if c == label else c for c in others]
            )
            labels = Labels.of(listing, roles)

            recordings: dict[str, Listed] = {}
            subjects = _joined(names, [e.subject for e in labels.entries.values()])
            for row, (number, _, split) in enumerate(labels.entries.values()):
                name, line = names[row], lines[row]
                own = Listed(paths[row], subjects[name], split, [])
                if (own := recordings.setdefault(name, own)).split != split:
                    raise ValueError(
                        f"line {line} puts {name} in {split}, and an earlier line puts "
                        f"it in {own.split}. A recording stays whole"
                    )
                if own.path != paths[row]:
                    raise ValueError(f"{own.path} and {paths[row]} have one name")
                if not label.values[row] and any(c.values[row] for c in limits):
                    raise ValueError(f"line {line} has a start or an end, and no label")
                if label.values[row]:
                    person = tracks.values[row] if tracks else ""
                    own.spans.append(
                        Span(line, number, *_limits(limits, row, line), person)
                    )
        has_groups = any(entry.subject for entry in labels.entries.values())
        notes = [note for note in labels.notes if not note.startswith("Group: none")]
        notes.insert(1, f"Events: columns {limits[0].name!r} and {limits[1].name!r}")
        recordings = {
            name: recordings[name] for name in sorted(recordings, key=natural)
        }
        group = labels.group if has_groups else "recording"
        return cls(labels.classes, recordings, group, notes)


def find_limits(columns: list[Column]) -> list[Column]:
    """The columns of starts and ends, if there are both. Frames come before times."""
    named = {plain(column.name): column for column in columns}
    found = [[named[key] for key in own if key in named] for own in _HEADINGS]
    return [own[0] for own in found] if all(found) else []


def _is_limit(column: Column) -> bool:
    return any(plain(column.name) in own for own in _HEADINGS)


def _limits(columns: list[Column], row: int, line: int) -> tuple[float, float, bool]:
    """A row's start and end, and whether they are times."""
    values, kinds = [], set()
    for column, units in zip(columns, _HEADINGS, strict=True):
        text = column.values[row]
        unit = 1.0 if ":" in text else units[plain(column.name)]
        value = whole_number(text) if unit is None else seconds([text])[0] * unit
        if value is None or not 0 <= value < 1e12 or text.startswith("-"):
            wanted = (
                "a time"
                if unit
                else "a frame number. Times are mm:ss, or under 'start_seconds'"
            )
            raise ValueError(
                f"line {line}: {column.name!r} is {text[:40]!r}, which is not {wanted}"
            )
        values.append(float(value))
        kinds.add(unit is not None)
    start, end = (column.values[row] for column in columns)
    if len(kinds) > 1:
        raise ValueError(
            f"line {line} mixes a frame number with a time: {start} and {end}"
        )
    if values[1] < values[0]:
        raise ValueError(f"line {line} ends at {end}, before it starts at {start}")
    return values[0], values[1], kinds.pop()


def _joined(names: list[str], subjects: list[str | None]) -> dict[str, str]:
    """Each recording's group. Subjects who share a recording are in one."""
    joined: dict[str, str] = {}

    def root(group: str) -> str:
        while group in joined:
            group = joined[group]
        return group

    groups: dict[str, str] = {}
    for name, subject in zip(names, subjects, strict=True):
        first = root(groups.setdefault(name, subject or name))
        if (other := root(subject or name)) != first:
            joined[other] = first
    return {name: root(group) for name, group in groups.items()}
