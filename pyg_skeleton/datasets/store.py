"""One memory-mapped file of unpadded clips, with an index."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyg_skeleton.io.clip import Arrays

FORMAT_VERSION = 4
"""Raise it when the files' format changes, or what a reader returns."""

NamedArrays = Iterable[tuple[str, Arrays]]


class ClipStore:
    """The folder ``path``, with two files. It appears only when both are whole.

    ``clips.bin`` has each clip's coordinates and then its confidence, as
    little-endian float32. ``index.json`` has the format's ``version``, and each
    clip's ``[M, T, V, C]`` under ``shapes``, by name and in order. ``about`` is
    the data set's own.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, clips: NamedArrays, about: Mapping[str, Any] | None = None) -> None:
        """``about`` is read after the last clip, so ``clips`` can still fill it in."""
        draft = self.path.with_suffix(".partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            shapes = {}
            with open(draft / "clips.bin", "wb") as file:
                for name, (x, confidence) in clips:
                    shapes[name] = x.shape
                    file.write(np.asarray(x, "<f4").tobytes())
                    file.write(np.asarray(confidence, "<f4").tobytes())
                file.flush()
                os.fsync(file.fileno())
            index = {"version": FORMAT_VERSION, "shapes": shapes, "about": about}
            (draft / "index.json").write_text(json.dumps(index), "utf-8")
            shutil.rmtree(self.path, ignore_errors=True)
            draft.rename(self.path)
            self.__dict__ = {"path": self.path}  # Forgets what was read before.
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def is_complete(self) -> bool:
        """If so, the store is open."""
        try:
            return len(self._values) == self._offsets[-1]
        except (OSError, ValueError):
            return False

    def open(self) -> Self:
        """Maps the files now, so that a newer store cannot take them away."""
        _ = self._values
        return self

    @property
    def about(self) -> dict[str, Any]:
        return self._index["about"]

    @cached_property
    def names(self) -> list[str]:
        return list(self._index["shapes"])

    @cached_property
    def shapes(self) -> np.ndarray:
        return np.array(list(self._index["shapes"].values()), np.int64).reshape(-1, 4)

    def __getitem__(self, row: int) -> Arrays:
        x, confidence = self.view(row)
        return x.copy(), confidence.copy()

    def view(self, row: int) -> Arrays:
        """Read-only, and read from the disk only where it is used."""
        shape = self.shapes[row].tolist()
        values = self._values[self._offsets[row] : self._offsets[row + 1]]
        split = len(values) // (shape[3] + 1) * shape[3]
        return values[:split].reshape(shape), values[split:].reshape(shape[:3])

    @cached_property
    def _index(self) -> dict[str, Any]:
        return json.loads((self.path / "index.json").read_bytes())

    @cached_property
    def _offsets(self) -> np.ndarray:
        sizes = self.shapes[:, :3].prod(1) * (self.shapes[:, 3] + 1)
        return np.concatenate([[0], sizes.cumsum()])

    @cached_property
    def _values(self) -> np.ndarray:
        if self._offsets[-1] == 0:  # An empty file cannot be mapped.
            return np.zeros(0, np.float32)
        return np.asarray(np.memmap(self.path / "clips.bin", "<f4", mode="r"))

    def __getstate__(self) -> dict[str, Any]:
        # A loader's workers map the file themselves.
        return {"path": self.path}
