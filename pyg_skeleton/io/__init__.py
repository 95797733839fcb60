"""Readers of keypoint files."""

from os import PathLike
from pathlib import Path

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.files import ReadError
from pyg_skeleton.io.clip import check_size
from pyg_skeleton.io.ntu import parse_ntu
from pyg_skeleton.io.nw_ucla import parse_nw_ucla
from pyg_skeleton.layout import Layout

__all__ = ["ReadError", "read"]

_FORMATS = {".skeleton": (parse_ntu, "ntu25"), ".json": (parse_nw_ucla, "ucla20")}


def read(path: str | PathLike[str], layout: Layout | None = None) -> SkeletonData:
    """Reads one clip: an NTU RGB+D ``.skeleton`` or an NW-UCLA ``.json`` file.

    Args:
        path: The file.
        layout: A layout to use in place of the format's own.

    Raises:
        ReadError: If the file is malformed. It names the file and the cause.
    """
    path = Path(path)
    if path.suffix.lower() not in _FORMATS:
        raise ReadError(f"{path}: expected a file ending in one of {list(_FORMATS)}")
    parse, layout_name = _FORMATS[path.suffix.lower()]
    try:
        check_size(path.stat().st_size)
        x, confidence = parse(path.read_bytes())
        layout = layout or Layout.named(layout_name)
        return SkeletonData.from_dense(x, layout, confidence=confidence, name=path.stem)
    except ValueError as error:
        raise ReadError(f"{path}: {error}") from None
