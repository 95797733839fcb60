"""Tables of keypoints: wide, with a row for a pose, or long, with one for a joint."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter

import numpy as np

from pyg_skeleton.io.arrays import by_joint, split_channels
from pyg_skeleton.io.clip import MAX_FRAME_NUMBER, Hints, check_shape, frame_number
from pyg_skeleton.io.headings import (
    Columns,
    full_headings,
    joint_columns,
    match_joints,
    words,
)
from pyg_skeleton.io.poses import last_number, place
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.layout import Layout
from pyg_skeleton.tables import Numbers, Row, cell, find_column, read_rows

MAX_TITLE_ROWS = 50
_ENDINGS = "", "id", "index", "idx", "number", "num", "no", "nr", "name"


def _spellings(*stems: str) -> list[str]:
    return [stem + ending for stem in stems for ending in _ENDINGS]


FRAME = _spellings("frame", "frames", "image")
TIME = [
    "time",
    "timestamp",
    "t",
    "times",
    "timems",
    "timestampms",
    "timesec",
    "seconds",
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
            table = _Table(Row(row.line, headings), chain(top[index + 1 :], rows))
            is_long = (
                len(joints) == 1 and table.find([*JOINT, "name", "id"]) is not None
            )
            if is_long or (() in joints and table.find(JOINT) is not None):
                return _long(table, joints.get((), next(iter(joints.values()))), hints)
            layout, names = match_joints(list(joints), hints)
            return _wide(table, [joints[name] for name in names], layout)
    return _bare(top, rows, hints)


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
        width, needed = len(self.header.cells), max(numeric) + 1
        clip = self.find(CLIP)
        texts: list[list[str]] = [[] for _ in keys]
        values, numbers, pick = array("f"), Numbers(), itemgetter(*numeric)
        self.lines, clips = array("q"), set()
        for row in self.rows:
            cells = row.cells
            # A row can stop before its first value, when nobody is seen.
            if any(cells[width:]) or (
                len(cells) < needed and any(cells[min(numeric) :])
            ):
                raise ValueError(f"line {row.line} has {len(cells)} cells, not {width}")
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            if pick(cells) == pick(self.header.cells):  # Appending repeats the header.
                continue
            values.extend(numbers.parse(pick(cells), row.line))
            for column, own in zip(keys, texts, strict=True):
                own.append("" if column is None else cells[column])
            self.lines.append(row.line)
            clips.add(cell(row, clip))
        if len(clips - {""}) > 1:
            heading = cell(self.header, clip)
            raise ValueError(
                f"the column {heading!r} has several clips. Give each a file"
            )
        return np.frombuffer(values, np.float32).reshape(-1, len(numeric)), texts

    def frames(self, texts: list[str]) -> np.ndarray:
        """Frame numbers from the frame column, the order of times, or that of rows."""
        if self.find(FRAME) is None and self.find(TIME) is None:
            return np.arange(len(texts))
        is_time = self.find(FRAME) is None
        known: dict[str, float] = {}
        for text, line in zip(texts, self.lines, strict=True):
            if text not in known:
                with place(f"line {line}"):
                    known[text] = _time(text, len(known)) if is_time else _frame(text)
        numbers = np.array([known[text] for text in texts])
        return np.unique(numbers, return_inverse=True)[1] if is_time else numbers


def _frame(text: str) -> int:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return last_number(text)
    return frame_number(number)


def _time(text: str, position: int) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:  # A clock's time, which the rows are taken to follow.
        return position


def _wide(table: _Table, joints: list[Columns], layout: Layout) -> Recording:
    channels = "".join(joints[0])
    for name, columns in zip(layout.joints, joints, strict=True):
        if "".join(columns) != channels:
            raise ValueError(
                f"line {table.header.line}: joint {name!r} has the channels "
                f"{''.join(columns)!r}, and the first joint {channels!r}"
            )
    numeric = [column for columns in joints for column in columns.values()]
    person = table.find(PERSON)
    values, (times, people) = table.read(numeric, table.find(FRAME + TIME), person)
    frames = table.frames(times)
    if person is None:
        if table.find(FRAME) is None:  # A coarse clock gives two rows one time.
            frames = frames.argsort(kind="stable").argsort()
        _check_one_pass(frames, table)
    x, confidence = split_channels(by_joint(values, layout), channels)
    return Recording.of_detections(frames, x, confidence, layout, _ids(people))


def _check_one_pass(frames: np.ndarray, table: _Table) -> None:
    starts = np.flatnonzero(np.diff(frames, prepend=-1))
    again = np.setdiff1d(
        starts, starts[np.unique(frames[starts], return_index=True)[1]]
    )
    if len(again):
        raise ValueError(
            f"line {table.lines[again[0]]}: frame {frames[again[0]]} comes again. Give "
            "each clip a file, or each person a value in a column 'person'"
        )


def _long(table: _Table, columns: Columns, hints: Hints) -> Recording:
    joint, person = table.find([*JOINT, "name", "id"]), table.find(PERSON)
    if person is None and table.find(["id"]) != joint:
        person = table.find(["id"])
    if (time := table.find(FRAME + TIME)) is None:
        raise ValueError(f"line {table.header.line} has no column 'frame'")
    values, (times, people, texts) = table.read(
        list(columns.values()), time, person, joint
    )
    frames = table.frames(times)

    spelled = {text: words(text.removesuffix(".0")) for text in dict.fromkeys(texts)}
    found = list(dict.fromkeys(filter(None, spelled.values())))
    layout, names = match_joints(found, hints) if found else (hints.given_layout(), [])
    order = {name: index for index, name in enumerate(names)}
    index = {text: order.get(name, -1) for text, name in spelled.items()}
    joints = np.array([index[text] for text in texts], np.int64)

    who, tracks = np.unique(people, return_inverse=True)
    keys = tracks * (MAX_FRAME_NUMBER + 1) + frames
    _, firsts, poses = np.unique(keys, return_index=True, return_inverse=True)
    check_shape(1, 1, len(firsts) * layout.num_joints)
    rows = np.flatnonzero(joints >= 0)
    cells = poses[rows] * layout.num_joints + joints[rows]
    for row in np.delete(rows, np.unique(cells, return_index=True)[1])[:1]:
        raise ValueError(
            f"line {table.lines[row]}: joint {texts[row]!r} comes twice in its frame. "
            "Tell people apart in a column 'person'"
        )
    dense = np.full((len(firsts), layout.num_joints, len(columns)), np.nan, np.float32)
    dense[poses[rows], joints[rows]] = values[rows]
    x, confidence = split_channels(dense, "".join(columns))
    ids = _ids(who[tracks[firsts]].tolist())
    return Recording.of_detections(frames[firsts], x, confidence, layout, ids)


def _ids(texts: list[str]) -> list[str | None]:
    return [None if text in ("", "-1") else text for text in texts]


def _bare(top: list[Row], rest: Iterator[Row], hints: Hints) -> Recording:
    """Rows of numbers alone: joint after joint, perhaps after an index."""
    numeric = [len(row.cells) > 1 and Numbers().fits(row.cells) for row in top]
    top = top[[*numeric, True].index(True) :]
    if not top:
        raise ValueError(
            "found no header such as 'frame,joint,x,y' or 'frame,nose_x,nose_y', and "
            "no rows of numbers alone"
        )
    layout, first = hints.given_layout(), top[0]
    counting = [text for text in first.cells if text]
    if counting == list(map(str, range(len(counting)))):  # pandas' default header.
        top = top[1:]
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
    x, confidence = split_channels(by_joint(values, layout), hints.channels)
    return Recording.of_detections(range(len(x)), x, confidence, layout, ["0"] * len(x))
