"""Gathering poses from the JSON formats, one person in one frame at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from pyg_skeleton.io.clip import MAX_FRAME_NUMBER, frame_number, track_id
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.layout import Layout


def load_json(content: bytes) -> Any:
    try:
        return json.loads(content, object_hook=_packed)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _packed(item: dict[str, Any]) -> dict[str, Any]:
    """Keypoints become arrays as they are parsed, in an eighth of the memory."""
    if isinstance(item.get("keypoints"), list):
        with suppress(ValueError):  # Its reader reports that, with the place.
            item["keypoints"] = numbers(item, "keypoints")
    return item


def numbers(item: dict[str, Any], key: str) -> np.ndarray:
    try:
        return np.asarray(item[key], np.float32)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"{key!r} is not a list of numbers") from None


def triples(item: dict[str, Any], key: str, width: int = 3) -> np.ndarray:
    """A flat list of coordinates and a confidence for each joint, as ``[V, width]``."""
    values = numbers(item, key)
    if values.size % width or values.ndim != 1:
        raise ValueError(
            f"{key!r} is not a flat list of {width} numbers for each joint"
        )
    return values.reshape(-1, width)


def last_number(name: object) -> int:
    """The frame of a name such as ``clip2_0017.jpg``."""
    if not isinstance(name, str):
        return frame_number(name)
    if not (
        found := re.findall(r"[0-9]+", re.sub(r"\.[a-z]\w*$", "", name, flags=re.I))
    ):
        raise ValueError(f"{name[:40]!r} has no frame number")
    digits = found[-1].lstrip("0") or "0"
    return frame_number(
        int(digits) if len(digits) <= len(str(MAX_FRAME_NUMBER)) else digits
    )


@contextmanager
def place(where: str) -> Iterator[None]:
    """Says where in the file a structure is not what it should be."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{where} lacks {error}") from None
    except (TypeError, AttributeError, IndexError):
        raise ValueError(f"{where} does not have this format's structure") from None
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None


class Poses:
    def __init__(self) -> None:
        self.frames: list[int] = []
        self.empty_frames: list[int] = []
        self.ids: list[str | None] = []
        self.x: list[np.ndarray] = []
        self.confidence: list[np.ndarray] = []

    def add(
        self, frame: int, x: np.ndarray, confidence: np.ndarray, track: object = None
    ) -> None:
        if x.ndim != 2 or x.shape[1] not in (2, 3) or confidence.shape != x.shape[:1]:
            raise ValueError(
                "expected two or three coordinates and a score for each joint"
            )
        if self.x and x.shape != self.x[0].shape:
            raise ValueError(
                f"it has {len(x)} joints in {x.shape[1]}D, and the first person "
                f"{len(self.x[0])} in {self.x[0].shape[1]}D"
            )
        self.frames.append(frame)
        self.ids.append(track_id(track))
        self.x.append(x)
        self.confidence.append(confidence)

    @property
    def num_joints(self) -> int | None:
        return len(self.x[0]) if self.x else None

    def recording(self, layout: Layout) -> Recording:
        Hints(layout).given_layout(self.num_joints)
        x = np.array(self.x) if self.x else np.zeros((0, layout.num_joints, 2))
        confidence = np.array(self.confidence).reshape(x.shape[:2])
        return Recording.of_detections(
            self.frames, x, confidence, layout, self.ids, self.empty_frames
        )
