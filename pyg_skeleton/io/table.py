"""Tables of keypoints: wide, with a row for a pose, or long, with one for a joint."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import accumulate, compress, islice
from typing import SupportsIndex

import numpy as np

from pyg_skeleton._utils.classes import canonical
from pyg_skeleton._utils.delimited import (
    as_number,
    cell,
    is_number,
    plain,
    read_columns,
    read_rows,
)
from pyg_skeleton.io import header as h
from pyg_skeleton.io.channels import HOLISTIC, keypoints, unflatten
from pyg_skeleton.io.clip import check_shape, frame_number, mark_missing, track_id
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.joints import match_joints, numbered
from pyg_skeleton.io.poses import last_number
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.io.timing import Timing, seconds, unit_of
from pyg_skeleton.layout.names import words

MAX_TITLE_ROWS = 50


class Table:
    """A table's poses, with the row that each is in and the sample that it belongs to.

    ``label`` names the column of the labels, if it has no usual name.
    """

    def __init__(self, content: bytes, hints: Hints, label: str | None = None) -> None:
        top = list(islice(read_rows(content), MAX_TITLE_ROWS))
        self.header = header = h.find_header(top) or h.bare_header(top)
        self.hints = hints.for_format("table" if header.people else "numbers")
        numbers, self.texts, self.lines = read_columns(
            content, header.row, header.numeric
        )
        self.rows, self.ids = np.arange(len(numbers)), self._column(h.PERSON)
        self.label = (
            [plain(label)]
            if label and header.find([plain(label)]) is not None
            else h.LABEL
        )
        if not header.people:
            values, channels = self._bare(numbers)
        elif header.joint_column is not None:
            values, channels = self._long(numbers)
        else:
            values, channels = self._wide(numbers)
        given = self.hints.channels_of(values.shape[-1])
        is_given = given and (channels is None or len(given) == len(channels))
        self.x, self.confidence = keypoints(values, given if is_given else channels)
        _check_thousands(self.x, content)
        self.frames = self._column(h.FRAME)

    @property
    def has_samples(self) -> bool:
        """Whether it holds several clips or labelled stills, and not one recording."""
        has_time = (
            self.header.find(h.FRAME + h.TIME) is not None and not self._has_images
        )
        is_mixed = len(set(self._column(self.label))) > 1 and not has_time
        return len(set(self._clips())) > 1 or is_mixed or bool(self._restarts().any())

    def recording(self) -> Recording:
        if self.has_samples:
            raise ValueError(
                "it holds several clips or labelled samples. Give it to train, "
                "evaluate or predict, or open it as a SkeletonFolder"
            )
        return self._recording(np.arange(len(self.rows)))

    @np.errstate(all="ignore")  # What overflows is a missing joint.
    def samples(self) -> dict[str, tuple[int, Recording]]:
        """Each clip, or else each row as a still, by name and with its first row."""
        if not self.lines:
            raise ValueError("it has a header and no rows")
        if any(self._clips()):
            sample = self._keys()[self.rows]
        elif (restarts := self._restarts()).any():
            sample = (
                restarts | (np.diff(self._keys(), prepend=0) != 0)[self.rows]
            ).cumsum()
        else:
            return self._named(self.rows, self._stills(), self._column(h.NAME))
        order = sample.argsort(kind="stable")
        poses = np.split(order, np.flatnonzero(np.diff(sample[order])) + 1)
        firsts = self.rows[[own[0] for own in poses]]
        return self._named(firsts, map(self._recording, poses), self._clips())

    def _named(
        self, rows: np.ndarray, recordings: Iterable[Recording], names: list[str]
    ) -> dict[str, tuple[int, Recording]]:
        own = [names[row] for row in rows]
        if not all(own) or len(set(own)) < len(own):
            own = [f"line {self.lines[row]}" for row in rows]
        if len(set(own)) < len(own):
            own = [f"{name}, {who}" for name, who in zip(own, self.ids, strict=True)]
        return dict(zip(own, zip(rows.tolist(), recordings, strict=True), strict=True))

    def _column(self, names: Sequence[str]) -> list[str]:
        at = self.header.find(names)
        return self.texts[at] if at in self.texts else [""] * len(self.lines)

    def _clips(self) -> list[str]:
        """Each row's clip. An empty cell continues the one above."""
        is_labelled = self.header.find(self.label) is not None
        is_timed = self.header.find(["frame", "frameid", *h.TIME]) is not None
        names = [
            *h.CLIP,
            *h.TAKE * is_labelled,
            *h.NAME[:4] * (is_labelled and is_timed),
        ]
        cells = self._column(names)
        return list(accumulate(cells, lambda above, own: own or above, initial=""))[1:]

    def _keys(self) -> np.ndarray:
        """For each row, since clips can be numbered anew for each class or subject."""
        columns = self._clips(), self._column(self.label), self._column(h.SUBJECT)
        codes = _codes(keys := list(zip(*columns, strict=True)))
        spelled = (canonical("\0".join(key)).casefold() for key in dict.fromkeys(keys))
        return _codes(spelled)[codes]

    @property
    def _has_images(self) -> bool:
        return not any(map(is_number, filter(None, self.frames[:99]))) and any(
            self.frames[:99]
        )

    def _restarts(self) -> np.ndarray:
        """The poses at which a labelled table's frames begin again, if they all do."""
        if self.header.find(self.label) is None or len(set(self.ids)) > 1:
            return np.zeros(len(self.rows), bool)
        at = seconds(self.frames if any(self.frames) else self._column(h.TIME))[
            self.rows
        ]
        is_back = np.diff(at, prepend=-np.inf) < 0
        return is_back & (at[is_back] <= at.min(initial=np.inf) + 1).all()

    def _bare(self, numbers: np.ndarray) -> tuple[np.ndarray, str | None]:
        """Joint after joint. A whole number before them is an index or a label."""
        while numbers.shape[1] > 2 and len(numbers) and np.isnan(numbers[:, -1]).all():
            if self.hints.fits(numbers.shape[1]) or numbers.shape[1] in HOLISTIC:
                break
            numbers = numbers[:, :-1]  # After a separator at the end of each line.
        width, first = numbers.shape[1], numbers[:, 0]
        is_whole = (first % 1 == 0).all() and len(first)
        if not self.hints.fits(width) and width not in HOLISTIC and is_whole:
            is_label = first.min() >= 0 and (first.min() <= 1 or first.max() < 100)
            if (np.diff(first) > 0).all() or is_label:
                numbers = numbers[:, 1:]
            if is_label and not (np.diff(first) > 0).all() and not self.texts:
                self.header.row.cells[0] = "label"
                self.texts[0] = [str(int(label)) for label in first]
        try:
            values, self.layout, channels = unflatten(numbers, self.hints)
        except ValueError:
            unflatten(np.zeros((0, width)), self.hints)  # For the count that is seen.
            raise
        self.ids = ["0"] * len(values)
        return values, channels

    def _wide(self, numbers: np.ndarray) -> tuple[np.ndarray, str | None]:
        place_of = {column: at for at, column in enumerate(self.header.numeric)}
        parts = []
        for joints in self.header.people.values():
            own, names = list(joints.values()), list(joints)
            is_series = numbered(list(map(words, names))) == [list(range(len(own)))]
            is_own = self.hints.fits(width := numbers.shape[1])
            if is_series and len(own) > 500 and width in HOLISTIC and not is_own:
                columns = [place_of[at] for joint in own for at in joint.values()]
                values, self.layout, known = unflatten(numbers[:, columns], self.hints)
                return values, known
            self.layout, order = match_joints(names, self.hints)
            axes = "".join(own[order[0]]).removesuffix("c")
            for at in (n for n in order if "".join(own[n]).removesuffix("c") != axes):
                raise ValueError(
                    f"line {self.header.row.line}: joint {names[at]!r} has the "
                    f"channels {''.join(own[at])!r}, and the first joint {axes!r}"
                )
            channels = axes + "c" * any("c" in own[at] for at in order)
            picks = np.array(
                [[place_of.get(own[n].get(c, -1), -1) for c in channels] for n in order]
            )
            parts.append(numbers.take(picks, 1))
            parts[-1][:, picks < 0] = np.nan
        if "" not in self.header.people:
            self.ids = np.repeat(list(self.header.people), len(numbers)).tolist()
            self.rows = np.tile(self.rows, len(parts))
        return parts[0] if len(parts) == 1 else np.concatenate(parts), channels

    def _long(self, numbers: np.ndarray) -> tuple[np.ndarray, str]:
        header, joints = self.header, self.header.people[""]
        columns = joints.get("", next(iter(joints.values())))
        if header.find(h.FRAME + h.TIME) is None:
            raise ValueError(f"line {header.row.line} has no column 'frame'")
        if not any(self.ids) and header.find(["id"]) != header.joint_column:
            self.ids = self._column(["id"])
        texts = self.texts[header.joint_column or 0]
        spelled = {
            text: words(text.removesuffix(".0")) for text in dict.fromkeys(texts)
        }
        names = {own: text.removesuffix(".0") for text, own in spelled.items() if own}
        self.layout, order = (
            match_joints(list(names.values()), self.hints, some=True)
            if names
            else (self.hints.given_layout(), [])
        )
        index = {list(names)[at]: joint for joint, at in enumerate(order) if at >= 0}
        joint = np.array([index.get(spelled[text], -1) for text in texts], np.int64)

        who = {text: track_id(text) for text in set(self.ids)}
        times = self._column(h.FRAME + h.TIME)
        pose = _codes(
            zip(self._keys().tolist(), map(who.get, self.ids), times, strict=True)
        )
        self.rows = np.unique(pose, return_index=True)[1]
        self.ids = [self.ids[row] for row in self.rows]
        check_shape(1, 1, len(self.rows) * self.layout.num_joints)
        rows = np.flatnonzero(joint >= 0)
        cells = pose[rows] * self.layout.num_joints + joint[rows]
        for row in np.delete(rows, np.unique(cells, return_index=True)[1])[:1]:
            cause = f"joint {texts[row]!r} appears twice in its frame"
            raise self._error(row, f"{cause}. Tell people apart in a column 'person'")
        has = np.zeros((len(self.rows), self.layout.num_joints), bool)
        has[pose[rows], joint[rows]] = True
        for row in np.flatnonzero((joint < 0) & np.any(~has, 1).take(pose))[:999]:
            lacking = list(compress(self.layout.joints, ~has[pose[row]]))
            for like in get_close_matches(texts[row].lower(), lacking, 1, 0.75):
                if texts.count(texts[row]) <= max(1, len(self.rows) // 10):
                    raise self._error(
                        row, f"{texts[row]!r} is not a joint. Did you mean {like!r}?"
                    )
        values = np.full((*has.shape, len(columns)), np.nan, np.float32)
        picks = [header.numeric.index(at) for at in columns.values()]
        values[pose[rows], joint[rows]] = numbers[rows][:, picks]
        return values, "".join(columns)

    def _stills(self) -> Iterable[Recording]:
        x, confidence = mark_missing(self.x[None], self.confidence[None])
        whole = Recording(
            x, confidence, self.layout, np.zeros((1, 1), int), ["0"], range(1)
        )
        whole = replace(whole.hinted(self.hints), fps=None)
        for at, count in enumerate(confidence[0].any(1).astype(int).tolist()):
            x, seen = (own[:count, at : at + 1] for own in (whole.x, whole.confidence))
            yield replace(
                whole,
                x=x,
                confidence=seen,
                track=whole.track[:count],
                ids=["0"][:count],
            )

    def _recording(self, poses: np.ndarray) -> Recording:
        rows, who = self.rows[poses], {text: track_id(text) for text in set(self.ids)}
        ids = [who[self.ids[pose]] for pose in poses.tolist()]
        frames, fps, start = self._timing(rows)
        if self.header.joint_column is None and "" in self.header.people:
            self._check_one_clip(rows, frames, _codes(ids))
        found = Recording.of_detections(
            frames, self.x[poses], self.confidence[poses], self.layout, ids
        )
        if self.header.fps:
            fps, start = self.header.fps, -found.frames[0] / self.header.fps
        return replace(found, fps=fps, start=start).hinted(self.hints)

    def _timing(self, rows: np.ndarray) -> Timing:
        clock = self.header.find(h.TIME)
        unit, times = (
            unit_of(cell(self.header.row, clock)),
            self.texts.get(clock or 0, []),
        )
        times = [times[row] for row in rows.tolist()] if clock is not None else []
        if self.header.find(h.FRAME) is not None:
            texts, known = [self.frames[row] for row in rows.tolist()], dict[str, int]()
            parse = last_number if self._has_images else _frame
            for text, row in zip(texts, rows, strict=True):
                try:
                    known[text] = known[text] if text in known else parse(text)
                except ValueError as error:
                    raise self._error(row, str(error)) from None
            frames = np.array([known[text] for text in texts], np.int64)
            return (
                Timing.of_frames(frames, seconds(times), unit)
                if times
                else Timing(frames)
            )
        if "" in times:
            raise self._error(rows[times.index("")], "this row has no time")
        return (
            Timing.of_times(times, unit)
            if times
            else Timing(np.unique(rows, return_inverse=True)[1])
        )

    def _check_one_clip(
        self, rows: np.ndarray, frames: np.ndarray, who: np.ndarray
    ) -> None:
        """Rows must not pass for more people, or more frames, than there are."""
        advice = "Tell clips apart in a column 'clip', and people in a column 'person'"
        if self.header.find(h.FRAME + h.TIME) is None and who.any():
            raise self._error(
                rows[who.argmax()], "several people need a column 'frame'"
            )
        if self.header.find(h.FRAME) is None and not who.any() and len(frames) > 1:
            steps = np.diff(frames) * (np.sign(frames[1] - frames[0]) or 1)
            for at in np.flatnonzero(steps <= 0):
                raise self._error(
                    rows[at + 1], f"the time repeats or starts again. {advice}"
                )
        # Rows of one frame that follow each other are its people.
        starts = np.flatnonzero(np.diff(frames, prepend=-1))
        keys = who * (frames.max(initial=0) + 1) + frames
        for at in np.delete(starts, np.unique(keys[starts], return_index=True)[1]):
            raise self._error(
                rows[at], f"frame {frames[at]} appears more than once. {advice}"
            )

    def _error(self, row: SupportsIndex, cause: str) -> ValueError:
        return ValueError(f"line {self.lines[row]}: {cause}")


def _codes(keys: Iterable[Hashable]) -> np.ndarray:
    """A number for each key, in the order in which they first come."""
    known: dict[Hashable, int] = {}
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int64)


def _frame(text: str) -> int:
    if text.isdecimal() and len(text) < 10:
        return int(text)
    return frame_number(as_number(text) if text and is_number(text) else text)


def _check_thousands(x: np.ndarray, content: bytes) -> None:
    """Refuses an axis that has whole hundreds beside only such numbers as 1,255."""
    for axis in np.abs(x[:999]).reshape(-1, x.shape[-1]).T:
        parts = axis[axis % 1 > 0]
        is_odd = len(parts) and ((parts > 1) & (parts < 10)).all() and (axis > 99).any()
        if is_odd and (found := re.search(rb"\b[1-9][.,][0-9]{3}\b", content)):
            text = found[0].decode()
            raise ValueError(
                f"{text} could be {text[0]}{text[2:]}, with a thousands separator, or "
                "a decimal. Save the numbers without thousands separators"
            )
