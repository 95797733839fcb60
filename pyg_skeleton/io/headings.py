"""What the headings of a table of keypoints mean."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from pyg_skeleton.io.hints import Hints
from pyg_skeleton.layout import Layout
from pyg_skeleton.tables import Row

Words = tuple[str, ...]
Columns = dict[str, int]
"""The columns of one joint, by channel: x, y, and perhaps z and c."""

# Where a joint has several kinds of confidence, the earlier here is taken.
CONFIDENCES = ["confidence", "conf", "score", "visibility", "vis", "likelihood"]
CONFIDENCES += ["probability", "prob", "c", "v", "s", "p"]
CHANNEL_WORDS = "x", "y", "z", *CONFIDENCES
_UNITS = "px", "pixel", "pixels", "mm", "cm", "m", "norm", "coord", "pos", "position"
_SIDES = {"l": "left", "r": "right"}


@lru_cache(maxsize=2**14)  # The files of a data set share their headings.
def words(heading: str) -> Words:
    """``"LShoulder_X (px)"`` gives left, shoulder and x."""
    heading = re.sub(r"\s*[(\[][^\W\d]{1,12}[)\]]$", "", heading[:200])
    heading = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[LR])(?=[A-Z][a-z])", " ", heading)
    found = re.findall(r"[0-9]+|[^\W\d_]+", heading.casefold())
    return tuple(_SIDES.get(word, word) for word in found)


def joint_key(name: str) -> str:
    """The same for all spellings of a joint's name."""
    return "".join(words(name)) or name


def joint_columns(headings: Sequence[str]) -> dict[Words, Columns]:
    """The columns of each joint that has an x and a y. In a long table, the one such
    joint has no name."""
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
                raise ValueError(f"the column {repeated[joint]!r} comes twice")
            scores = [columns[word] for word in CONFIDENCES if word in columns]
            joints[joint] = {axis: columns[axis] for axis in "xyz" if axis in columns}
            joints[joint] |= {"c": scores[0]} if scores else {}
    return joints


def lone_confidence(headings: Sequence[str]) -> Columns:
    """A long table's confidence, whose heading need not be like those of x and y."""
    spelled_out = [word for word in CONFIDENCES if len(word) > 1]
    found = (
        at
        for word in spelled_out
        for at, text in enumerate(headings)
        if word in words(text)
    )
    return dict(zip("c", found, strict=False))


def full_headings(row: Row, above: Row | None) -> list[str]:
    """Where a row only repeats x, y, z, the joints are named above it, or unnamed."""
    if sum(words(cell) == ("x",) for cell in row.cells) < 2:
        return row.cells
    names = above.cells if above and sum(map(bool, above.cells)) > 1 else []
    headings, joint, count = [], None, 0
    for column, cell in enumerate(row.cells):
        if words(cell) == ("x",):
            joint = names[column] if column < len(names) else str(count)
            count += 1
        is_channel = joint is not None and cell.casefold() in CHANNEL_WORDS
        headings.append(f"{joint} {cell}" if is_channel else cell)
    return headings


def match_joints(
    joints: Sequence[Words], hints: Hints, some: bool = False
) -> tuple[Layout, list[Words]]:
    """The layout, and for each of its joints, the one of ``joints`` that it is.

    With ``some``, named joints can be a part of the given layout's; others are ``()``.
    """
    spellings = [{"".join(joint): joint for joint in joints}]
    # As in PoseLandmark.NOSE.
    places = zip(*joints, strict=False)
    if prefix := len(list(takewhile(lambda place: len(set(place)) == 1, places))):
        spellings.append({"".join(joint[prefix:]): joint for joint in joints})

    built_in = [Layout.named(name) for name in Layout.names()]
    whole = [layout for layout in built_in if layout.num_joints == len(joints)]
    given = hints.layout or hints.fallback
    for layout in filter(None, [given, *whole]):
        names = list(map(joint_key, layout.joints))
        for spelling in spellings:
            if len(set(names)) == len(names) and spelling.keys() >= set(names):
                return layout, [spelling[name] for name in names]
    for spelling in spellings if some and given else []:
        if spelling.keys() <= set(
            names := list(map(joint_key, hints.given_layout().joints))
        ):
            return hints.given_layout(), [spelling.get(name, ()) for name in names]
    if series := _numbered(joints):
        sizes = [len(numbered) for numbered in series]
        layout = hints.given_layout(sizes[0] if len(series) == 1 else None)
        if sizes.count(layout.num_joints) == 1:
            return layout, series[sizes.index(layout.num_joints)]
        if sum(sizes) == layout.num_joints:
            return layout, [joint for numbered in series for joint in numbered]
        if all(len(joint) > 1 for joint in joints) and sum(sizes) == len(joints):
            raise ValueError(
                f"its joints are numbered in series of {sizes}, and it cannot be told "
                f"which are the {layout.num_joints} of {layout.name!r}"
            )
    layout = hints.given_layout()
    lacking = [name for name in layout.joints if joint_key(name) not in spellings[-1]]
    raise ValueError(
        f"it has no x and y for the joints {lacking[:8]} of {layout.name!r}; its own "
        f"are named like {' '.join(joints[0])!r}"
    )


def _numbered(joints: Sequence[Words]) -> list[list[Words]]:
    """Each series of joints that differ only in a number, which runs from 0 or 1."""
    series: dict[Words, dict[int, Words]] = defaultdict(dict)
    for joint in joints:
        if places := [at for at, word in enumerate(joint) if word.isdigit()]:
            at = places[-1]
            series[joint[:at] + joint[at + 1 :]][int(joint[at])] = joint
    for numbered in series.values():
        first = min(1, *numbered)
        if gaps := set(range(first, first + len(numbered))) - numbered.keys():
            raise ValueError(f"its joints are numbered, and it lacks joint {min(gaps)}")
    return [[joints[n] for n in sorted(joints)] for joints in series.values()]
