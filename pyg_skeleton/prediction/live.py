"""The latest frames of a live feed."""

from collections import deque

import numpy as np
import torch

from pyg_skeleton.io import Recording
from pyg_skeleton.io.clip import check_shape
from pyg_skeleton.io.tracking import Tracker
from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.running import Dense


class LiveWindow:
    """Holds ``length`` frames at most, with people linked by position."""

    def __init__(self, length: int) -> None:
        if length < 1:
            raise ValueError(f"A window needs at least one frame (got {length})")
        self.length, self.count, self.tracker = length, 0, Tracker()
        self.is_judged = False
        self.poses: deque[tuple[int, int, np.ndarray, np.ndarray]] = deque()

    def push(self, x: np.ndarray, confidence: np.ndarray) -> None:
        """Adds a frame's ``[people, V, C]``, or if it is refused, changes nothing."""
        if len(x):
            check_shape(len(x), self.length, x.shape[1])
            x, confidence = x[confidence.any(1)], confidence[confidence.any(1)]
            tracks = self.tracker.update(self.count, x, confidence)
            self.poses.extend(
                zip([self.count] * len(x), tracks, x, confidence, strict=True)
            )
        self.count += 1
        while self.poses and self.poses[0][0] < self.count - self.length:
            self.poses.popleft()

    def clip(self, layout: Layout) -> Dense | None:
        if not self.poses:
            return None
        frames, tracks, x, confidence = zip(*self.poses, strict=True)
        held = range(max(0, self.count - self.length), self.count)
        nodes = np.array(x), np.array(confidence)
        if len(frames) == len(held) and len(set(tracks)) == 1:  # Nobody to place.
            tensors = (
                torch.as_tensor(own[None], dtype=torch.get_default_dtype())
                for own in nodes
            )
            return Dense(next(tensors), next(tensors), layout)
        recording = Recording.of_detections(
            frames, *nodes, layout, tracks, held, linked=True
        )
        return Dense.of(recording.clip())
