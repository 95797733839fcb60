"""NumPy's archives, and the labels that other tools keep in arrays."""

from collections.abc import Sequence
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.lib.npyio import NpzFile

from pyg_skeleton._utils.files import PathArg

NPZ_ERRORS = KeyError, EOFError, BadZipFile, ZlibError, TypeError, MemoryError


def class_numbers(labels: Sequence[Any] | np.ndarray) -> np.ndarray:
    y = np.asarray(labels)
    if y.ndim == 2:
        y = y[:, 0] if y.shape[1] == 1 else y.argmax(1)  # One-hot.
    if y.ndim != 1 or y.dtype.kind not in "fiu" or (y % 1 != 0).any():
        raise ValueError("expected a whole number for each clip")
    return y.astype(np.int64)


def open_npz(path: PathArg) -> NpzFile:
    """Unlike ``numpy.load``, it takes nothing else for one, and never a pickle."""
    return NpzFile(open(path, "rb"), own_fid=True)
