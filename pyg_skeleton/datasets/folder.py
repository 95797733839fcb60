from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton.datasets.annotated import AnnotatedDataset, of_one_kind
from pyg_skeleton.datasets.caching import About, Preparation
from pyg_skeleton.datasets.dataset import Transform
from pyg_skeleton.datasets.listing import Listing, holds_keypoints
from pyg_skeleton.datasets.raw import RawFile
from pyg_skeleton.datasets.roles import Labels, Roles
from pyg_skeleton.datasets.store import NamedArrays
from pyg_skeleton.io import Recording
from pyg_skeleton.io.formats import parse, read_table
from pyg_skeleton.io.hints import Fallback, Hints
from pyg_skeleton.layout import LayoutArg


class SkeletonFolder(AnnotatedDataset):
    """Your own labelled clips, in any format that :func:`pyg_skeleton.io.read` takes.

    With no split given, about a fifth of the clips becomes the test split. A group,
    such as a subject or a subfolder, stays on one side, and so do clips that share
    frames. ``method`` says how it went, and ``notes`` what was taken for what.

    Args:
        root: A folder of ``<class>/<clip>``, perhaps with a level for groups and one
            for ``train``, ``val`` and ``test``; or a CSV list with the columns
            ``path``, ``label``, and optionally ``subject`` and ``split``; or one
            table of labelled keypoints, with stills or many clips.
        split: ``"train"``, ``"val"``, ``"test"`` or ``"all"``.
        transform: Applied to a clip on every access.
        layout: As for :func:`pyg_skeleton.io.read`.
        channels: Likewise.
        fallback: The layout of files that tell none, or a model's ``reading``.
        seed: Decides the split, where none is given.
        axes: As for :func:`pyg_skeleton.io.read`.
        fps: The frames a second, in place of any that the files give.
        class_from: The column, or the level of folders from 1, that has the classes.
            (default: as the names suggest)
        group_from: Likewise for the groups, or ``"none"``.
        split_from: Likewise for the splits.
        first: As for :func:`pyg_skeleton.io.read`.
        **kwargs: The options of :class:`Preparation`.
    """

    is_numbered = False

    def __init__(
        self,
        root: PathArg,
        split: str = "train",
        transform: Transform | None = None,
        layout: LayoutArg | None = None,
        channels: str | None = None,
        fallback: Fallback = None,
        seed: int = 0,
        axes: str | None = None,
        fps: float | None = None,
        class_from: str | int | None = None,
        group_from: str | int | None = None,
        split_from: str | int | None = None,
        first: str | None = None,
        **kwargs: Any,
    ) -> None:
        root, preparation = Path(root).expanduser(), Preparation(**kwargs)
        hints = Hints.of(layout, channels, fallback, axes, fps, first)
        recordings: dict[str, Recording] = {}
        if holds_keypoints(root):
            with reading(root):
                table = read_table(root, hints, str(class_from or ""))
                samples = table.samples()
            recordings = {name: own for name, (_, own) in samples.items()}
            listing = Listing.of_table(
                root, table, {n: row for n, (row, _) in samples.items()}
            )
            files = {"": raw_file(root)}
        else:
            listing = Listing.of(root)
            files = {name: raw_file(path) for name, path in listing.paths.items()}
        labels = Labels.of(listing, Roles(class_from, group_from, split_from))
        classes, entries = labels.classes, labels.entries
        self.source, self.group, self.notes = root, labels.group, labels.notes

        def clips(about: About) -> NamedArrays:
            about.update(classes=classes, entries=entries)
            parsed = preparation.parse(
                root.name, files, partial(parse_file, hints), about
            )
            return of_one_kind(recordings.items() or parsed, hints, about)

        state = hints.describe(), classes, entries, [f[2:] for f in files.values()]
        store = preparation.store("folder", root, state, clips)
        super().__init__(store, split, transform, seed)


def raw_file(path: Path) -> RawFile:
    size = stamp = 0
    with suppress(OSError, ValueError):  # Reading it will say what is wrong.
        for part in [path, *(path.iterdir() if path.is_dir() else [])]:
            stat = part.stat()
            size += stat.st_size
            stamp += stat.st_mtime_ns + stat.st_ctime_ns
    return RawFile(str(path), None, size, stamp)


def parse_file(hints: Hints, file: RawFile) -> Recording:
    return parse(Path(file.path), hints)
