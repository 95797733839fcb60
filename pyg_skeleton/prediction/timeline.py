"""Labelling recordings: whole, for each person, by windows or by events."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import Any

from pyg_skeleton._utils.files import reading
from pyg_skeleton.data import SkeletonData
from pyg_skeleton.io import Recording
from pyg_skeleton.io.formats import parse_all
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.prediction.detector import Detector
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.prediction.recognizer import Recognizer
from pyg_skeleton.runs.profile import MismatchWarning
from pyg_skeleton.transforms.temporal import MAX_LENGTH, Resample

TOO_LONG = 3
JUDGED = 64


@dataclass(frozen=True)
class Prediction:
    """What happens in a stretch of a recording.

    Attributes:
        source: The file.
        person: The track's id, if the prediction is for one person.
        first_frame: As the file numbers it.
        last_frame: Likewise.
        probabilities: By class, the most likely first; empty if nobody is there.
        first_second: The time of the first frame, if the frame rate is known.
        last_second: Likewise.
        note: What a reader should know, such as that not all people counted.
    """

    source: str
    person: str | None
    first_frame: int
    last_frame: int
    probabilities: dict[str, float]
    first_second: float | None = None
    last_second: float | None = None
    note: str | None = None

    @property
    def label(self) -> str | None:
        """The most likely class, or ``None`` if nobody is there."""
        return next(iter(self.probabilities), None)


def read_all(
    clips: Iterable[Path],
    model: TrainedModel,
    on_error: Callable[[Exception], object],
    force: bool = False,
    **options: Any,
) -> Iterator[tuple[str, Recording]]:
    """Each of these files, or each sample of a table, that the model can take,
    read as its training files were but for ``options``. What is wrong with any other
    goes to ``on_error``; that
    it is unlike the training clips too, unless ``force`` is set."""
    hints = Hints.of(fallback=model.reading, **options)
    for clip in clips:
        try:
            with reading(clip):
                found = parse_all(clip, hints)
                first, *_ = tried = list(found.values())[:: 1 + len(found) // JUDGED]
                model.check(
                    first.layout,
                    first.x.shape[-1] if any(r.ids for r in tried) else None,
                )
                odd = [] if force else [model.mismatch(r.clip()) for r in tried]
                if 2 * len(reasons := list(filter(None, odd))) > len(tried):
                    text = reasons[0].explained(hints.for_format(first.format).axes)
                    raise ValueError(f"{text}. Use --force to go on anyway")
        except (OSError, ValueError) as error:
            on_error(error)
        else:
            yield from (
                (f"{clip}: {n}" if n else str(clip), r) for n, r in found.items()
            )


def label(
    recognizer: Recognizer,
    recordings: Iterable[tuple[str, Recording]],
    per_person: bool = False,
    window: int | None = None,
    stride: int | None = None,
    timeline: bool = False,
    warn: bool = True,
) -> Iterator[Prediction]:
    """Predictions for named recordings, as they come.

    Args:
        recognizer: The model.
        recordings: Each with its name.
        per_person: Whether each track is labelled alone.
        window: If given, each stretch of this many frames is labelled. The last one
            ends with the recording.
        stride: The frames from one window to the next. (default: half a window)
        timeline: Without a ``window``, takes one that covers the time that a training
            clip did. A model of stills labels each frame in any case.
        warn: Whether to warn of a recording that is unlike the training clips.
    """
    if any(frames is not None and frames < 1 for frames in (window, stride)):
        raise ValueError("A window and its stride need at least one frame")

    def cut(source: str, whole: Recording) -> Iterator[tuple[Prediction, SkeletonData]]:
        if warn and (odd := recognizer.mismatch(whole.clip())):
            warnings.warn(
                f"In {source}, {odd.explained()}", MismatchWarning, stacklevel=2
            )
        pace = recognizer.pace(whole.frames.step, whole.fps)
        size = window or (max(1, round(recognizer.window * pace)) if timeline else None)
        size = 1 if recognizer.is_for_stills else size
        if window is not None:
            recognizer.check_window(window, pace)
        for blank, clip in _pieces(source, whole, per_person, size, stride):
            note = _note(recognizer, clip, None if size else pace)
            yield replace(blank, note=note), _at_pace(recognizer, clip, pace)

    pieces, clips = tee(piece for pair in recordings for piece in cut(*pair))
    windows = bool(window or timeline)
    rows = recognizer.predict_each((clip for _, clip in clips), False, windows)
    for (blank, _), row in zip(pieces, rows, strict=True):
        if row is None:
            yield replace(blank, note="no person")
        else:
            values, order = row.tolist(), row.argsort(descending=True, stable=True)
            ranked = {recognizer.classes[n]: values[n] for n in order.tolist()}
            yield replace(blank, probabilities=ranked)


def find_events(
    detector: Detector, recordings: Iterable[tuple[str, Recording]], per_person: bool
) -> Iterator[Prediction]:
    """A prediction for each event; and one without a label for a recording, or with
    ``per_person`` a track, that has none."""
    for source, whole in recordings:
        for recording in whole.people() if per_person and whole.ids else [whole]:
            person = None if recording is whole else recording.ids[0]
            events, frames = detector.events_in(recording, warn=False), recording.frames
            rows = [(e.first_frame, e.last_frame, e.probabilities) for e in events]
            note = None if events else "no events" if whole.ids else "no person"
            for first, last, ranked in rows or [(frames[0], frames[-1], {})]:
                times = recording.seconds(first), recording.seconds(last)
                yield Prediction(source, person, first, last, ranked, *times, note)


def _note(recognizer: Recognizer, clip: SkeletonData, pace: float | None) -> str | None:
    """``pace`` is given for a whole recording, whose length is then judged too."""
    notes = []
    if (people := recognizer.people) and clip.num_people > people:
        notes.append(f"counted the main {people} of {clip.num_people} people")
    if pace and recognizer.profile:
        frames = int(clip.dense_confidence().any(-1).any(0).sum())
        if frames > TOO_LONG * recognizer.profile.longest * pace:
            notes.append("far longer than any training clip, so try --timeline")
    return "; ".join(notes) or None


def _at_pace(recognizer: Recognizer, clip: SkeletonData, pace: float) -> SkeletonData:
    """At the training clips' frame rate, for a model that does not stretch clips."""
    if abs(pace - 1) < 0.1 or not any(m.keeps_speed for m in recognizer.members):
        return clip
    return Resample(min(max(1, round(clip.num_frames / pace)), MAX_LENGTH))(clip)


def _pieces(
    source: str,
    whole: Recording,
    per_person: bool,
    window: int | None,
    stride: int | None,
) -> Iterator[tuple[Prediction, SkeletonData]]:
    per_person = per_person and bool(whole.ids)
    for recording in whole.people() if per_person else [whole]:
        frames, person = recording.frames, recording.ids[0] if per_person else None
        size = min(window or len(frames), len(frames))
        last = len(frames) - size
        for start in [*range(0, last, stride or max(1, size // 2)), last]:
            ends = frames[start], frames[start + size - 1]
            first, end = map(recording.seconds, ends)
            blank = Prediction(source, person, *ends, {}, first, end)
            yield blank, recording.clip(start, start + size)
