"""A trained model that finds events, in whole recordings and in live frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pyg_skeleton._utils.files import PathArg
from pyg_skeleton.data import Rate, SkeletonData
from pyg_skeleton.io import Recording, read_recording
from pyg_skeleton.io.arrays import as_people
from pyg_skeleton.io.clip import Arrays
from pyg_skeleton.io.hints import check_fps
from pyg_skeleton.nn.freezing.fresh import FreshlyFrozen
from pyg_skeleton.prediction.events import Decoder, Event, Found, Thresholds
from pyg_skeleton.prediction.feed import Feed, FrameScorer
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.profile import POSES_JUDGED, Profile

CHUNK_NODES = 20_000
MAX_PACE = 100
LIVE_FRAMES_JUDGED = 64


class Detector(TrainedModel):
    """A network that labels each frame, with its preprocessing and class names.

    It computes in float64, so that rounding cannot make :meth:`update` and
    :meth:`detect` disagree.

    Args:
        members: One member, whose network is a :class:`CausalGCN`.
        classes: The name of each class, without the background.
        dimensions: The number of coordinates of a joint in a raw recording.
        thresholds: How probabilities become events.
        rate: The frame rate of the training recordings.
        trained_on: As for :class:`Recognizer`.
        profile: Likewise.
    """

    kind = "detector"
    _live: "_Stream | None"
    _first_poses: list[Arrays] | None
    """Those of a live feed, until they have been compared with the training ones."""

    def __init__(
        self,
        members: Sequence[Member],
        classes: Sequence[str],
        dimensions: int,
        thresholds: Thresholds | None = None,
        rate: Rate | None = None,
        trained_on: Tensor | None = None,
        profile: Profile | None = None,
    ) -> None:
        super().__init__(members, classes, dimensions, trained_on, profile)
        if len(members) != 1 or not hasattr(members[0].network, "forward_people"):
            raise ValueError("A detector has one network, which labels each frame")
        self.thresholds, self.rate = thresholds or Thresholds(), rate or Rate()
        check_fps(self.rate.fps)
        self._frozen = FreshlyFrozen(members[0].network, dtype=torch.float64)
        self.reset()

    @property
    def settings(self) -> dict[str, Any]:
        return {"thresholds": asdict(self.thresholds), "rate": self.rate._asdict()}

    @staticmethod
    def _arguments(settings: dict[str, Any]) -> dict[str, Any]:
        thresholds, rate = (
            Thresholds(**settings["thresholds"]),
            Rate(**settings["rate"]),
        )
        return {"thresholds": thresholds, "rate": rate}

    @property
    def look_ahead(self) -> int:
        """How many later frames are needed to label a frame, smoothing included."""
        return self.members[0].network.delay + self.thresholds.smoothing

    @property
    def label(self) -> str | None:
        """The class of the live event that is going on, as far as it has shown, or
        ``None``. It lags by :attr:`look_ahead` frames."""
        number = self._live.decoder.label if self._live else None
        return None if number is None else self.classes[number]

    def detect(
        self,
        recording: Recording | SkeletonData | PathArg | ArrayLike,
        channels: str | None = None,
        axes: str | None = None,
    ) -> list[Event]:
        """The events of anybody in a recording, in order.

        Args:
            recording: A file, which is read as the training files were; what a reader
                has made of one; or an array of ``[people, T, V, C]`` or ``[T, V, C]``,
                whose frames count as those of :meth:`update` do.
            channels: For a file or an array, as for :func:`pyg_skeleton.io.read`.
            axes: Likewise.
        """
        if isinstance(recording, str | PathLike):
            recording = read_recording(recording, None, channels, self.reading, axes)
        if isinstance(recording, Recording | SkeletonData):
            return self.events_in(recording)
        array, joints = np.asarray(recording), self.layout.num_joints
        array = array[None] if array.ndim == 3 else array
        if array.ndim != 4 or array.shape[2] != joints:
            raise ValueError(
                f"A recording of {self.layout.name!r} is [people, frames, {joints}, "
                f"channels] or [frames, {joints}, channels] (got {list(array.shape)})"
            )

        def nodes(part: np.ndarray) -> Arrays:
            frames = part.swapaxes(0, 1).astype(np.float32)
            x, confidence = self._poses(frames, channels, axes)
            return x.swapaxes(0, 1), confidence.swapaxes(0, 1)

        self._judge(nodes(_sample(array)), "the recording", axes)
        return _Stream(self, self.rate).run(map(nodes, _chunks(array)))

    def events_in(
        self, recording: Recording | SkeletonData, warn: bool = True
    ) -> list[Event]:
        """:meth:`detect` for what a reader gives. ``warn`` is whether to warn of a
        :meth:`mismatch`."""
        if isinstance(recording, Recording):
            x, seen = np.asarray(recording.x), np.asarray(recording.confidence)
            frames, rate = recording.frames, recording.rate
        else:
            tensors = recording.dense(), recording.dense_confidence()
            x, seen = (np.asarray(own.detach().cpu()) for own in tensors)
            frames, rate = range(x.shape[1]), recording.clip_shape.rate or self.rate
        if not len(x):
            return []
        self.check(recording.layout, x.shape[-1])
        joints = recording.layout.find(self.layout.joints)
        if warn:
            few = _sample(x)[:, :, joints], _sample(seen)[:, :, joints]
            self._judge(few, "the recording")
        parts = zip(_chunks(x), _chunks(seen), strict=True)
        stream = _Stream(self, rate, frames)
        return stream.run((a[:, :, joints], b[:, :, joints]) for a, b in parts)

    def update(
        self, frame: ArrayLike, channels: str | None = None, axes: str | None = None
    ) -> list[Event]:
        """Takes the next frame of a live feed, and returns any event that has ended.

        The arguments are those of :meth:`Recognizer.update`. With those of
        :meth:`flush`, the events are exactly those that :meth:`detect` finds.
        """
        x, confidence = self._poses(as_people(frame, self.layout), channels, axes)
        if self._live is None:
            self._live = _Stream(self, self._live_rate)
        if len(x) and (first := self._first_poses) is not None:
            first.append((x, confidence))
            if len(first) == LIVE_FRAMES_JUDGED:
                self._first_poses, parts = None, zip(*first, strict=True)
                poses, seen = (np.concatenate(own)[None] for own in parts)
                self._judge((poses, seen), "the first live frames", axes)
        return self._live.push(x[:, None], confidence[:, None])

    def flush(self) -> list[Event]:
        """Ends the live feed, and returns its last events. Another can then start."""
        live, self._live, self._first_poses = self._live, None, []
        return live.finish() if live else []

    def reset(self, fps: float | None = None) -> None:
        """Forgets the live frames. The next come at ``fps`` a second, if that is given,
        and otherwise at the training recordings' rate."""
        check_fps(fps)
        if fps and not self.rate.fps:
            raise ValueError(
                "This detector's training files had no frame rate to match"
            )
        self._live_rate = Rate(1, fps) if fps else self.rate
        self._live = None
        self._first_poses = []

    def scorer(self) -> FrameScorer:
        """The frozen network, with all that goes before and after it for a frame."""
        network, (member,) = self._frozen.current().model, self.members
        return FrameScorer(network, member.steps, self.thresholds.smoothing)

    def _judge(self, nodes: Arrays, name: str, axes: str | None = None) -> None:
        x, confidence = map(torch.from_numpy, nodes)
        if confidence.any():
            self._warn(SkeletonData().set_dense(x, confidence, self.layout), name, axes)


class _Stream:
    """A recording's way from frames to events. ``frames`` has its frames' numbers."""

    def __init__(
        self, detector: Detector, rate: Rate, frames: range = range(2**62)
    ) -> None:
        if not 1 / MAX_PACE <= (pace := rate.over(detector.rate)) <= MAX_PACE:
            raise ValueError(
                f"This recording has {pace:.3g} times the training frame rate, which "
                "is too far from it. Check --fps"
            )
        pace = 1 if abs(pace - 1) < 0.1 else pace  # Training has varied speed by more.
        self.feed = Feed(detector.scorer(), detector.dimensions, pace)
        self.decoder = Decoder(len(detector.classes), detector.thresholds)
        self.classes, self.frames = detector.classes, frames

    def run(self, parts: Iterator[Arrays]) -> list[Event]:
        return [event for part in parts for event in self.push(*part)] + self.finish()

    def push(self, x: np.ndarray, confidence: np.ndarray) -> list[Event]:
        return self._named(self.decoder.push(self.feed.push(x, confidence)))

    def finish(self) -> list[Event]:
        return self._named(self.decoder.push(self.feed.finish()) + self.decoder.close())

    def _named(self, found: list[Found]) -> list[Event]:
        events = []
        for own in found:
            start, stop = (math.ceil(at * self.feed.pace) for at in own[:2])
            if frames := self.frames[start : min(stop, self.feed.received)]:
                events.append(own.named(self.classes, frames[0], frames[-1]))
        return events


def _chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    size = max(16, CHUNK_NODES // max(1, len(array) * array.shape[2]))
    return (array[:, at : at + size] for at in range(0, array.shape[1], size))


def _sample(array: np.ndarray) -> np.ndarray:
    return array[:, :: 1 + array.shape[1] // POSES_JUDGED]
