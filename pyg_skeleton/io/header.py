"""What each column of a table is: a joint's channel, or text about the row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from pyg_skeleton._utils.delimited import (
    Row,
    as_number,
    cell,
    find_column,
    is_number,
    plain,
)
from pyg_skeleton.io.poses import place
from pyg_skeleton.io.timing import UNITS
from pyg_skeleton.layout.names import Words, words

Joints = dict[str, dict[str, int]]
"""By each joint's name, its columns by channel: x, y, and perhaps z and c."""

# Where a joint has several kinds of confidence, the earlier here is taken.
CONFIDENCES = ["confidence", "conf", "score", "visibility", "vis", "likelihood"]
CONFIDENCES += ["probability", "prob", "c", "v", "s", "p"]
CHANNEL_WORDS = "x", "y", "z", *CONFIDENCES
_UNITS = "px", "pixel", "pixels", "mm", "cm", "m", "norm", "coord", "pos", "position"


def _spellings(*stems: str) -> list[str]:
    endings = "", "name", "id", "index", "idx", "number", "num", "no", "nr", "count"
    return [stem + ending for stem in stems for ending in endings]


FRAME = _spellings("frame", "frames", "image")
TIME = [stem + unit for stem in ("time", "timestamp", "t") for unit in ("", *UNITS)]
TIME += [unit for unit in UNITS if len(unit) > 3]
JOINT = _spellings("joint", "landmark", "keypoint", "bodypart", "point", "kp")
PERSON = _spellings("track", "person", "individual", "body")
CLIP = _spellings("clip", "video", "sequence")
TAKE = _spellings("seq", "sample", "trial", "take", "recording", "repetition", "rep")
LABEL = _spellings("label", "class", "action", "gesture", "activity", "category")
LABEL += ["target", "pose", "posename", "sign", "exercise"]
SUBJECT = _spellings("subject", "participant", "performer", "actor", "signer", "user")
NAME = "filename", "file", "path", "filepath", "imagepath", *FRAME


@dataclass
class Header:
    """A table's headings, on the line after which its rows begin.

    Attributes:
        people: The joints of each individual that has columns of its own, or of "".
            Without any, the columns that have no heading are bare numbers.
        fps: The frame rate, if a title gives it.
    """

    row: Row
    people: dict[str, Joints] = field(default_factory=dict)
    fps: float | None = None

    def find(self, names: Sequence[str]) -> int | None:
        return find_column(self.row, names)

    @property
    def numeric(self) -> list[int]:
        joints = [joint for own in self.people.values() for joint in own.values()]
        bare = [at for at, text in enumerate(self.row.cells) if not text]
        return sorted({at for joint in joints for at in joint.values()}) or bare

    @property
    def joint_column(self) -> int | None:
        """That which says what joint a row is, in a long table."""
        joints = self.people.get("", {})
        if len(joints) == 1:
            return self.find([*JOINT, "name", "id"])
        return self.find(JOINT) if "" in joints else None


def find_header(top: Sequence[Row]) -> Header | None:
    """The first row that names an x and a y, with what the rows above it add."""
    for at, row in enumerate(top):
        with place(f"line {row.line}"):
            headings, owners = _headings(row, top[:at])
            people = {
                who: _joints(
                    [h * (o == who) for h, o in zip(headings, owners, strict=True)]
                )
                for who in dict.fromkeys(owners)
            }
        if people := {who: own for who, own in people.items() if own}:
            while not headings[-1]:
                headings.pop()
            return Header(Row(row.line, headings), people, _rate(top[:at]))
    return None


def bare_header(top: Sequence[Row]) -> Header:
    """For rows of numbers, whose first or last cells can be a name and a label."""
    counts = [sum(map(is_number, row.cells)) for row in top]
    starts = (
        at
        for at, (row, count) in enumerate(zip(top, counts, strict=True))
        if count == len(row.cells) > 1
        or (count > max(3, len(row.cells) - 4) and sum(map(bool, row.cells)) > 2)
    )
    if (start := next(starts, None)) is None:
        raise ValueError(
            "found no header such as 'frame,joint,x,y' or 'frame,nose_x,nose_y', and "
            "no rows of numbers alone"
        )
    first, rows = top[start], top[start + _counts(top[start]) :]
    for row in top[:start]:
        if sum(map(bool, row.cells)) >= max(4, len(first.cells) - 2) and not _counts(
            row
        ):
            raise ValueError(
                f"line {row.line} is neither numbers alone nor a header that names "
                "each joint's x and y, such as 'nose_x'"
            )
    headings = [""] * len(first.cells)
    ends = {*range(len(headings))[:2], *range(len(headings))[-2:]}
    texts = [
        n for n in sorted(ends) if rows and not any(is_number(cell(r, n)) for r in rows)
    ]
    # Names differ from row to row, and labels do not.
    texts.sort(key=lambda n: len({cell(row, n) for row in rows}))
    for column, name in zip(texts, ["label", "filename", "3", "4"], strict=False):
        headings[column] = name
    if headings.count("") < 2:
        raise ValueError(f"line {first.line} has too few numbers for a pose")
    return Header(Row(first.line - (not _counts(first)), headings))


def _counts(row: Row) -> bool:
    """Whether it is the header 0, 1, 2 or V1, V2, V3 that pandas or R make up."""
    texts = [text.removeprefix("V") for text in row.cells if text]
    return any(texts == [str(n + first) for n in range(len(texts))] for first in (0, 1))


def _headings(row: Row, above: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Each column's heading, and whose it is. Where a row only repeats x, y and z,
    the joints are named above it or unnamed, and individuals above those."""
    channels = [
        "".join(w for w in words(text) if not w.isdigit()) for text in row.cells
    ]
    starts = [at for at, channel in enumerate(channels) if channel == "x"]
    names = next((r for r in above[::-1] if all(cell(r, at) for at in starts)), None)
    is_plain = sum(words(text) == ("x",) for text in row.cells) > 1
    if not (is_plain or (names and len(starts) > 1)):
        return list(row.cells), [""] * len(row.cells)
    owners = next((r for r in above if plain(r.cells[0]) == "individuals"), Row(0, []))
    headings = [text or cell(names or row, at) for at, text in enumerate(row.cells)]
    whose = [""] * len(headings)
    for count, (start, stop) in enumerate(pairwise([*starts, len(headings)])):
        for at in (n for n in range(start, stop) if channels[n] in CHANNEL_WORDS):
            name = cell(names, at) or cell(names, start) if names else count
            headings[at] = f"{name} {channels[at]}"
            whose[at] = cell(owners, at)
    # DeepLabCut's individual "single" has landmarks that belong to no animal.
    return [
        h * (o != "single") or "-" * bool(h)
        for h, o in zip(headings, whose, strict=True)
    ], whose


def _joints(headings: Sequence[str]) -> Joints:
    """Each that has an x and a y. In a long table, the one such joint has no name."""
    found: dict[Words, dict[str, int]] = defaultdict(dict)
    repeated = {}
    for column, heading in enumerate(headings):
        parts = words(heading)
        if len(parts) > 1 and parts[-1] in _UNITS and parts[-2] in CHANNEL_WORDS:
            parts = parts[:-1]
        if parts and parts[-1] in CHANNEL_WORDS:
            joint, channel = parts[:-1], parts[-1]
        elif parts and parts[0] in CHANNEL_WORDS:
            joint, channel = parts[1:], parts[0]
        else:
            continue
        if found[joint].setdefault(channel, column) != column:
            repeated[joint] = heading
    joints = {}
    for joint, columns in found.items():
        if {"x", "y"} <= columns.keys():
            if joint in repeated:
                raise ValueError(f"the column {repeated[joint]!r} appears twice")
            own = {axis: columns[axis] for axis in "xyz" if axis in columns}
            scores = [columns[word] for word in CONFIDENCES if word in columns]
            # As the file spells it: the heading of x, less its first or last letter.
            text = headings[own["x"]]
            spelled = (name.strip(" _.:-") for name in (text[:-1], text[1:]))
            name = next((n for n in spelled if words(n) == joint), "_".join(joint))
            joints[name] = own | dict(zip("c", scores, strict=False))
    if len(joints) == 1 or "" in joints:  # A long table's confidence can have any name.
        long = [word for word in CONFIDENCES if len(word) > 1]
        others = [
            n for w in long for n, text in enumerate(headings) if w in words(text)
        ]
        if others:
            joints.get("", next(iter(joints.values()))).setdefault("c", others[0])
    return joints


def _rate(titles: Sequence[Row]) -> float | None:
    """A number under or after a word such as ``DataRate``, as in a .trc file."""
    for row, below in pairwise([*titles, Row(0, [])]):
        for at, text in enumerate(row.cells):
            if plain(text) in ("datarate", "framerate", "fps"):
                for value in filter(None, [cell(row, at + 1), cell(below, at)]):
                    if is_number(value) and 0 < (fps := as_number(value)) < 1e5:
                        return fps
    return None
