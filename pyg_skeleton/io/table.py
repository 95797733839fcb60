"""Tables of keypoints: wide, with a row for a pose, or long, with one for a joint."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from typing import SupportsIndex

import numpy as np

from pyg_skeleton.io.arrays import by_joint, split_channels
from pyg_skeleton.io.clip import (
    MAX_FRAME_NUMBER,
    Arrays,
    check_shape,
    frame_number,
    track_id,
)
from pyg_skeleton.io.headings import (
    Columns,
    full_headings,
    joint_columns,
    lone_confidence,
    match_joints,
    words,
)
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.poses import last_number, place
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.io.timing import UNITS, Timing, seconds, unit_of
from pyg_skeleton.layout import Layout
from pyg_skeleton.tables import Numbers, Row, cell, find_column, read_rows

MAX_TITLE_ROWS = 50
_ENDINGS = "", "id", "index", "idx", "number", "num", "no", "nr", "name", "count"


def _spellings(*stems: str) -> list[str]:
    return [stem + ending for stem in stems for ending in _ENDINGS]


FRAME = _spellings("frame", "frames", "image")
TIME = [
    stem + unit
    for stem in ("time", "timestamp", "t", "times", "")
    for unit in ("", *UNITS)
    if stem or len(unit) > 3
]
JOINT = _spellings("joint", "landmark", "keypoint", "bodypart", "point", "kp")
PERSON = _spellings("track", "person", "individual", "body")
CLIP = _spellings("clip", "video", "sequence")


def parse_table(content: bytes, hints: Hints) -> Recording:
    rows = read_rows(content)
    top = list(islice(rows, MAX_TITLE_ROWS))
    for index, row in enumerate(top):
        with place(f"line {row.line}"):
            headings = full_headings(row, top[index - 1] if index else None)
            joints = joint_columns(headings)
        if joints:
            hints = hints.for_format("table")
            table = _Table(Row(row.line, headings), chain(top[index + 1 :], rows))
            is_long = (
                len(joints) == 1 and table.find([*JOINT, "name", "id"]) is not None
            )
            if is_long or (() in joints and table.find(JOINT) is not None):
                columns = joints.get((), next(iter(joints.values())))
                return _long(table, lone_confidence(headings) | columns, hints)
            layout, names = match_joints(list(joints), hints)
            return _wide(table, [joints[name] for name in names], layout, hints)
    return _bare(top, rows, hints.for_format("numbers"))


@dataclass
class _Table:
    """Reads the rows once. Then ``lines`` has the line number of each."""

    header: Row
    rows: Iterator[Row]

    def find(self, names: Sequence[str]) -> int | None:
        return find_column(self.header, names)

    def read(
        self, numeric: list[int], *keys: int | None
    ) -> tuple[np.ndarray, list[list[str]]]:
        """The numbers in the ``numeric`` columns, and the text in each of ``keys``."""
        width = max(at for at, text in enumerate(self.header.cells, 1) if text)
        clip = self.find(CLIP)
        texts: list[list[str]] = [[] for _ in keys]
        values, numbers, pick = array("f"), Numbers(), itemgetter(*numeric)
        clips: set[str] = set()
        self.lines = array("q")
        for row in self.rows:
            cells = row.cells
            # A row can stop before its first value, when nobody is seen.
            is_short = len(cells) < width and any(cells[min(numeric) :])
            if is_short or any(cells[width:]):
                raise ValueError(f"line {row.line} has {len(cells)} cells, not {width}")
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            if pick(cells) == pick(self.header.cells):  # Appending repeats the header.
                continue
            values.extend(numbers.parse(pick(cells), row.line))
            for column, own in zip(keys, texts, strict=True):
                own.append("" if column is None else cells[column])
            self.lines.append(row.line)
            clips.update(filter(None, [cell(row, clip)]))
            if len(clips) > 1:
                heading = cell(self.header, clip)
                raise self.error(-1, f"{heading!r} has several clips. Give each a file")
        return np.frombuffer(values, np.float32).reshape(-1, len(numeric)), texts

    def timing(self, frames: list[str], times: list[str]) -> Timing:
        """From the cells of the frame column and the time column, if it has them."""
        clock = self.find(TIME)
        unit = unit_of(cell(self.header, clock))
        if self.find(FRAME) is not None:
            return Timing.of_frames(self._each(_frame, frames), seconds(times), unit)
        if clock is None:
            return Timing(np.arange(len(times)))
        if "" in times:
            raise self.error(times.index(""), "it has no time")
        return Timing.of_times(times, unit)

    def _each(self, parse: Callable[[str], int], texts: list[str]) -> np.ndarray:
        known: dict[str, int] = {}
        for text, line in zip(texts, self.lines, strict=True):
            if text not in known:
                with place(f"line {line}"):
                    known[text] = parse(text)
        return np.array([known[text] for text in texts], np.int64)

    def error(self, row: SupportsIndex, cause: str) -> ValueError:
        return ValueError(f"line {self.lines[row]}: {cause}")


def _frame(text: str) -> int:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return last_number(text)
    return frame_number(number)


def _wide(
    table: _Table, joints: list[Columns], layout: Layout, hints: Hints
) -> Recording:
    channels = "".join(joints[0])
    for name, columns in zip(layout.joints, joints, strict=True):
        if "".join(columns) != channels:
            raise ValueError(
                f"line {table.header.line}: joint {name!r} has the channels "
                f"{''.join(columns)!r}, and the first joint {channels!r}"
            )
    numeric = [column for columns in joints for column in columns.values()]
    person = table.find(PERSON)
    keys = table.find(FRAME), table.find(TIME), person
    values, (numbers, times, people) = table.read(numeric, *keys)
    frames, fps, start = table.timing(numbers, times)
    _check_one_clip(table, frames, people)
    x, confidence = _split(by_joint(values, layout), channels, layout, hints)
    ids = list(map(track_id, people))
    found = Recording.of_detections(frames, x, confidence, layout, ids)
    return replace(found, fps=fps, start=start, format=hints.format)


def _check_one_clip(table: _Table, frames: np.ndarray, people: list[str]) -> None:
    """Rows must not pass for more people, or more frames, than there are."""
    who = np.unique([track_id(text) or "" for text in people], return_inverse=True)[1]
    advice = "Give each clip a file, and tell people apart in a column 'person'"
    if table.find(FRAME + TIME) is None and who.any():
        raise table.error(
            int(np.diff(who).nonzero()[0][0]) + 1,
            "several people need a column 'frame'",
        )
    if table.find(FRAME) is None and not who.any() and len(frames) > 1:
        steps = np.diff(frames) * (np.sign(frames[1] - frames[0]) or 1)
        for row in np.flatnonzero(steps <= 0):
            raise table.error(row + 1, f"the time repeats or starts again. {advice}")
    # Rows of one frame that follow each other are its people.
    starts = np.flatnonzero(np.diff(frames, prepend=-1))
    keys = who * (MAX_FRAME_NUMBER + 1) + frames
    for row in np.delete(starts, np.unique(keys[starts], return_index=True)[1]):
        raise table.error(row, f"frame {frames[row]} comes again. {advice}")


def _split(values: np.ndarray, channels: str, layout: Layout, hints: Hints) -> Arrays:
    if len(given := hints.channels_of(len(channels)) or "") == len(channels):
        return split_channels(values, given)
    # A column left empty says nothing, and MediaPipe leaves a hand's at zero.
    last = values[..., -1]
    is_unused = np.isnan(last).all() or (
        layout.name == "hand21" and not (last > 0).any()
    )
    if channels.endswith("c") and is_unused:
        return split_channels(values[..., :-1], channels[:-1])
    return split_channels(values, channels)


def _long(table: _Table, columns: Columns, hints: Hints) -> Recording:
    columns = {channel: columns[channel] for channel in "xyzc" if channel in columns}
    joint, person = table.find([*JOINT, "name", "id"]), table.find(PERSON)
    if person is None and table.find(["id"]) != joint:
        person = table.find(["id"])
    if table.find(FRAME + TIME) is None:
        raise ValueError(f"line {table.header.line} has no column 'frame'")
    keys = table.find(FRAME), table.find(TIME), person, joint
    values, (numbers, times, people, texts) = table.read(list(columns.values()), *keys)
    frames, fps, start = table.timing(numbers, times)

    spelled = {text: words(text.removesuffix(".0")) for text in dict.fromkeys(texts)}
    found = list(dict.fromkeys(filter(None, spelled.values())))
    layout, names = (
        match_joints(found, hints, some=True) if found else (hints.given_layout(), [])
    )
    order = {name: index for index, name in enumerate(names) if name}
    index = {text: order.get(name, -1) for text, name in spelled.items()}
    joints = np.array([index[text] for text in texts], np.int64)

    who, tracks = np.unique(
        [track_id(text) or "" for text in people], return_inverse=True
    )
    who_and_when = tracks * (MAX_FRAME_NUMBER + 1) + frames
    _, firsts, poses = np.unique(who_and_when, return_index=True, return_inverse=True)
    check_shape(1, 1, len(firsts) * layout.num_joints)
    rows = np.flatnonzero(joints >= 0)
    cells = poses[rows] * layout.num_joints + joints[rows]
    for row in np.delete(rows, np.unique(cells, return_index=True)[1])[:1]:
        cause = f"joint {texts[row]!r} comes twice in its frame"
        raise table.error(row, f"{cause}. Tell people apart in a column 'person'")
    dense = np.full((len(firsts), layout.num_joints, len(columns)), np.nan, np.float32)
    dense[poses[rows], joints[rows]] = values[rows]
    x, confidence = _split(dense, "".join(columns), layout, hints)
    ids = list(map(track_id, who[tracks[firsts]].tolist()))
    whole = Recording.of_detections(frames[firsts], x, confidence, layout, ids)
    return replace(whole, fps=fps, start=start, format=hints.format)


def _counts(row: Row) -> bool:
    """Whether it is the header 0, 1, 2 or V1, V2, V3 that pandas or R make up."""
    texts = [text.removeprefix("V") for text in row.cells if text]
    return any(texts == [str(n + first) for n in range(len(texts))] for first in (0, 1))


def _bare(top: list[Row], rest: Iterator[Row], hints: Hints) -> Recording:
    """Rows of numbers alone: joint after joint, perhaps after an index."""
    numeric = [len(row.cells) > 1 and Numbers().fits(row.cells) for row in top]
    start = [*numeric, True].index(True)
    titles, top = top[:start], top[start:]
    if not top:
        raise ValueError(
            "found no header such as 'frame,joint,x,y' or 'frame,nose_x,nose_y', and "
            "no rows of numbers alone"
        )
    layout, first = hints.given_layout(), top[0]
    for row in titles:
        if sum(map(bool, row.cells)) >= 2 * layout.num_joints and not _counts(row):
            raise ValueError(
                f"line {row.line} is neither numbers alone nor a header that names "
                "each joint's x and y, such as 'nose_x'"
            )
    top = top[_counts(first) :]
    width = len(first.cells)
    ends_empty = not any(cell(row, width - 1) for row in [first, *top])
    width -= ends_empty and width % layout.num_joints > 0
    table = _Table(Row(0, ["?"] * width), chain(top, rest))
    values = table.read(list(range(width)))[0]
    if width % layout.num_joints == 1:
        if not (np.diff(values[:, 0]) > 0).all():
            raise ValueError(
                "it has no header, and one column more than the joints take"
            )
        values = values[:, 1:]
    values = by_joint(values, layout)
    x, confidence = split_channels(values, hints.channels_of(values.shape[-1]))
    found = Recording.of_detections(
        range(len(x)), x, confidence, layout, ["0"] * len(x)
    )
    return replace(found, format=hints.format)
