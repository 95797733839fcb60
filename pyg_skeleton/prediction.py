"""Labelling recordings: whole, for each person, or as a timeline of windows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.files import PathArg, reading
from pyg_skeleton.io import Recording, find_clips, read_recording
from pyg_skeleton.layout import LayoutArg
from pyg_skeleton.recognizer import Recognizer


@dataclass(frozen=True)
class Prediction:
    """What happens in a stretch of a recording.

    Attributes:
        source: The file.
        person: The track's id, if the prediction is for one person.
        first_frame: As the file numbers it.
        last_frame: Likewise.
        probabilities: By class, the most likely first; empty if nobody is there.
    """

    source: str
    person: str | None
    first_frame: int
    last_frame: int
    probabilities: dict[str, float]

    @property
    def label(self) -> str | None:
        return next(iter(self.probabilities), None)


def read_all(
    paths: Iterable[PathArg],
    recognizer: Recognizer,
    on_error: Callable[[Exception], object],
    layout: LayoutArg | None = None,
    channels: str | None = None,
) -> Iterator[tuple[str, Recording]]:
    """Each clip at or below these paths that the recognizer can take. What is wrong
    with any other goes to ``on_error``."""
    for path in paths:
        try:
            if not (clips := find_clips(path)):
                raise ValueError(f"{path} has no keypoint files")
        except (OSError, ValueError) as error:
            on_error(error)
            continue
        for clip in clips:
            try:
                recording = read_recording(clip, layout, channels, recognizer.layout)
                with reading(clip):
                    recognizer.check(recording.layout, recording.dimensions)
            except (OSError, ValueError) as error:
                on_error(error)
            else:
                yield str(clip), recording


def label(
    recognizer: Recognizer,
    recordings: Iterable[tuple[str, Recording]],
    per_person: bool = False,
    window: int | None = None,
    stride: int | None = None,
) -> Iterator[Prediction]:
    """Predictions for named recordings, as they come.

    Args:
        recognizer: The model.
        recordings: Each with its name.
        per_person: Whether each track is labelled alone.
        window: If given, each stretch of this many frames is labelled. The last one
            ends with the recording.
        stride: The frames from one window to the next. (default: half a window)
    """
    if any(frames is not None and frames < 1 for frames in (window, stride)):
        raise ValueError("A window and its stride need at least one frame")
    pieces, clips = tee(
        piece
        for source, recording in recordings
        for piece in _pieces(source, recording, per_person, window, stride)
    )
    rows = recognizer.predict_each(clip for _, clip in clips)
    for (blank, _), row in zip(pieces, rows, strict=True):
        if row is None:
            yield blank
        else:
            values, order = row.tolist(), row.argsort(descending=True, stable=True)
            ranked = {recognizer.classes[n]: values[n] for n in order.tolist()}
            yield replace(blank, probabilities=ranked)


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
            blank = Prediction(
                source, person, frames[start], frames[start + size - 1], {}
            )
            yield blank, recording.clip(start, start + size)
