"""Readers of keypoint files."""

from pyg_skeleton._utils.files import ReadError
from pyg_skeleton.io.arrays import from_frames
from pyg_skeleton.io.finding import find_clips
from pyg_skeleton.io.formats import read, read_recording
from pyg_skeleton.io.recording import Recording

__all__ = [
    "ReadError",
    "Recording",
    "find_clips",
    "from_frames",
    "read",
    "read_recording",
]
