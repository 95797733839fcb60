"""A data set's splits together, and telling from its files what kind it is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pyg_skeleton.datasets import ntu, nw_ucla
from pyg_skeleton.datasets.dataset import Clips, SkeletonDataset
from pyg_skeleton.datasets.folder import SkeletonFolder
from pyg_skeleton.datasets.listed import ListedDataset
from pyg_skeleton.datasets.listing import find_list
from pyg_skeleton.datasets.ntu import NTU
from pyg_skeleton.datasets.nw_ucla import NWUCLA
from pyg_skeleton.datasets.prepared import PreparedSet, is_prepared
from pyg_skeleton.datasets.raw import find_files
from pyg_skeleton.files import PathArg, ReadError
from pyg_skeleton.io import find_clips
from pyg_skeleton.layout import Layout, LayoutArg, find_layout
from pyg_skeleton.transforms import ConvertLayout


@dataclass(frozen=True)
class Splits:
    """Raw clips to train, test and validate on: data sets, or lists of clips.

    Args:
        train: The training clips.
        test: Scored once, after training.
        validation: Without it, a recipe that needs some takes training clips.
        classes: The name of each class. (default: the data set's, or numbers)
        description: What the logs and the run's files call this data.
        source: The arguments of :meth:`open`, if that made it.
    """

    train: Clips
    test: Clips | None = None
    validation: Clips | None = None
    classes: list[str] = field(default_factory=list)
    description: str = "your clips"
    source: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.classes:
            return
        if isinstance(self.train, SkeletonDataset):
            classes = self.train.classes
        else:
            labels = [int(clip.y) for clip in self.train if clip.y is not None]
            classes = [str(label) for label in range(max(labels, default=0) + 1)]
        object.__setattr__(self, "classes", classes)

    def __getitem__(self, name: str) -> Clips:
        """The ``"train"``, ``"validation"`` or ``"test"`` split, which must exist; or
        ``"all"`` of a user's folder."""
        if name == "all" and isinstance(self.train, ListedDataset):
            return self.train.with_split("all")
        if name not in (present := self.present):
            raise ValueError(f"This data has no {name!r} split, only {list(present)}")
        return present[name]

    @property
    def present(self) -> dict[str, Clips]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: clips for name, clips in splits.items() if clips is not None}

    @classmethod
    def open(
        cls,
        path: PathArg,
        protocol: str | None = None,
        layout: LayoutArg | None = None,
        channels: str | None = None,
        fallback: Layout | None = None,
        **kwargs: Any,
    ) -> Self:
        """The splits of whatever lies at ``path``: NTU RGB+D, NW-UCLA, a
        :class:`PreparedSet` or a :class:`SkeletonFolder`.

        Args:
            path: A folder or a file.
            protocol: One of NTU's (default: ``"xsub60"``) or of a prepared set's.
            layout: As for :func:`pyg_skeleton.io.read`.
            channels: Likewise.
            fallback: The layout of files that tell none.
            **kwargs: The options of :class:`Preparation`.
        """
        path = Path(path).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"{path}: there is no such file or folder")
        chosen = None if layout is None else find_layout(layout)
        source = {
            "path": str(path.resolve()),
            "protocol": protocol,
            "layout": chosen and chosen.to_dict(),
            "channels": channels,
            "skip_bad": kwargs.get("skip_bad", False),
        }
        kind, hints = _kind(path, protocol), (chosen, channels, fallback)
        if protocol is not None and kind in (NWUCLA, SkeletonFolder):
            raise ValueError(f"{path} has no protocols, so none named {protocol!r}")
        listed: ListedDataset
        if kind is PreparedSet:
            listed = PreparedSet(path, protocol, "train", None, *hints, **kwargs)
        elif kind is SkeletonFolder:
            listed = SkeletonFolder(path, "train", None, *hints, **kwargs)
        else:
            *splits, name = _benchmark(kind, path, protocol, chosen, kwargs)
            return cls(splits[0], splits[1], description=name, source=source)
        test, validation = (listed.with_split(s) or None for s in ("test", "val"))
        return cls(
            listed, test, validation, [], f"{path.name}, {listed.method}", source
        )

    @classmethod
    def open_as(cls, path: PathArg, source: Mapping[str, Any], **options: Any) -> Self:
        """:meth:`open`, with any option not given as in an earlier ``source``."""
        keys = "protocol", "layout", "channels", "skip_bad"
        before = {key: source[key] for key in keys if source.get(key)}
        if "layout" in before:
            before["layout"] = Layout(**before["layout"])
        return cls.open(path, **before | {k: v for k, v in options.items() if v})


def _kind(path: Path, protocol: str | None) -> type[SkeletonDataset]:
    if is_prepared(path):
        return PreparedSet
    if find_list(path):
        return SkeletonFolder
    for kind, pattern in (NTU, ntu.FILE_NAME), (NWUCLA, nw_ucla.FILE_NAME):
        try:
            files = find_files(path, pattern)
        except ReadError:  # A broken archive, which beside class folders is no matter.
            if path.is_file() or not find_clips(path):
                raise
            break
        folders = {Path(file.path).parent for file in files if file.member is None}
        # Clips that a user has sorted into class folders take their labels from those.
        official = re.compile(r"ntu|skeleton|all_sqe|^s\d+$", re.IGNORECASE)
        own = {folder.name for folder in folders if not official.search(folder.name)}
        if files and (protocol or len(own) < 2):
            return kind
    return SkeletonFolder


def _benchmark(
    kind: type[SkeletonDataset],
    path: Path,
    protocol: str | None,
    layout: Layout | None,
    options: dict[str, Any],
) -> tuple[SkeletonDataset, SkeletonDataset, str]:
    train: SkeletonDataset
    test: SkeletonDataset
    if kind is NWUCLA:
        train, test = NWUCLA(path, "train", **options), NWUCLA(path, "test", **options)
        name = "NW-UCLA, view 3"
    else:
        protocol = protocol or "xsub60"
        train = NTU(path, protocol, "train", **options)
        test = NTU(path, protocol, "test", **options)
        name = "generated data, not NTU RGB+D" if train.generated else "NTU RGB+D"
        name = f"{name}, {protocol}"
    if layout is not None and layout != train.layout:
        train.transform = test.transform = ConvertLayout(layout)
    return train, test, name
