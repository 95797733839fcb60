from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pyg_skeleton.datasets.dataset import Transform
from pyg_skeleton.datasets.listed import Entry, ListedDataset, of_one_kind
from pyg_skeleton.datasets.listing import list_clips, number_classes
from pyg_skeleton.datasets.prepare import About, Preparation
from pyg_skeleton.datasets.raw import RawFile
from pyg_skeleton.datasets.store import Clips
from pyg_skeleton.files import PathArg
from pyg_skeleton.io import Recording
from pyg_skeleton.io.clip import Hints
from pyg_skeleton.io.formats import parse
from pyg_skeleton.layout import Layout, LayoutArg


class SkeletonFolder(ListedDataset):
    """Your own labelled clips, in any format that :func:`pyg_skeleton.io.read` takes.

    With no split given, a fifth of the clips becomes the test split: whole subjects
    if they are known, and otherwise some of each class. ``method`` says which.

    Args:
        root: A folder of ``<class>/<clip>`` or ``{train,val,test}/<class>/<clip>``,
            or a CSV list with the columns ``path``, ``label``, and optionally
            ``subject`` and ``split``.
        split: ``"train"``, ``"val"``, ``"test"`` or ``"all"``.
        transform: Applied to a clip on every access.
        layout: As for :func:`pyg_skeleton.io.read`.
        channels: Likewise.
        fallback: The layout of files that tell none.
        seed: Decides the split, where none is given.
        **kwargs: The options of :class:`Preparation`.
    """

    def __init__(
        self,
        root: PathArg,
        split: str = "train",
        transform: Transform | None = None,
        layout: LayoutArg | None = None,
        channels: str | None = None,
        fallback: Layout | None = None,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        root, preparation = Path(root).expanduser(), Preparation(**kwargs)
        hints, listed = Hints.of(layout, channels, fallback), list_clips(root)
        classes, labels = number_classes(listed)
        files = {name: _raw(clip.path) for name, clip in listed.items()}
        entries = {
            name: Entry(label, clip.subject, clip.split)
            for (name, clip), label in zip(listed.items(), labels, strict=True)
        }

        def clips(about: About) -> Clips:
            about.update(classes=classes, entries=entries)
            parsed = preparation.parse(root.name, files, partial(_parse, hints), about)
            return of_one_kind(parsed, about)

        state = hints.describe(), classes, entries, [f[2:] for f in files.values()]
        store = preparation.store("folder", root, state, clips)
        super().__init__(store, split, transform, seed)


def _raw(path: Path) -> RawFile:
    size = stamp = 0
    with suppress(OSError):  # Reading it will say what is wrong.
        for part in [path, *(path.iterdir() if path.is_dir() else [])]:
            stat = part.stat()
            size += stat.st_size
            stamp += stat.st_mtime_ns + stat.st_ctime_ns
    return RawFile(str(path), None, size, stamp)


def _parse(hints: Hints, file: RawFile) -> Recording:
    return parse(Path(file.path), hints)
