"""A data set's splits together, and telling from its files what kind it is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

from pyg_skeleton._utils.classes import numbered
from pyg_skeleton._utils.files import PathArg, ReadError
from pyg_skeleton.data import SkeletonData
from pyg_skeleton.datasets import ntu, nw_ucla
from pyg_skeleton.datasets.annotated import AnnotatedDataset
from pyg_skeleton.datasets.dataset import (
    Clips,
    SkeletonDataset,
    Transform,
    check_choice,
)
from pyg_skeleton.datasets.events import EventClips, EventRecordings, find_event_list
from pyg_skeleton.datasets.folder import SkeletonFolder
from pyg_skeleton.datasets.listing import find_list, holds_keypoints, split_named
from pyg_skeleton.datasets.ntu import NTU
from pyg_skeleton.datasets.nw_ucla import NWUCLA
from pyg_skeleton.datasets.prepared_set import PreparedSet, is_prepared
from pyg_skeleton.datasets.raw import find_files
from pyg_skeleton.datasets.roles import NAMES, Roles
from pyg_skeleton.io.axes import change_axes
from pyg_skeleton.io.finding import Survey, some_of
from pyg_skeleton.io.hints import Fallback, Hints
from pyg_skeleton.layout import Layout, LayoutArg
from pyg_skeleton.transforms import Compose, ConvertLayout

OPTIONS: tuple[str, ...] = (
    "protocol",
    "layout",
    "channels",
    "axes",
    "fps",
    "skip_bad",
    "first",
    "events",
)
OPTIONS += tuple(vars(Roles()))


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
        notes: What was taken as class, group and split, and what was not used.
    """

    train: Clips
    test: Clips | None = None
    validation: Clips | None = None
    classes: list[str] = field(default_factory=list)
    description: str = "your clips"
    source: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.classes:
            return
        if isinstance(self.train, SkeletonDataset):
            classes = self.train.classes
        else:
            labels = [int(clip.y) for clip in self.train if clip.y is not None]
            classes = numbered(max(labels, default=0) + 1)
        object.__setattr__(self, "classes", classes)

    def __getitem__(self, name: str) -> Clips:
        """The ``"train"``, ``"validation"`` or ``"test"`` split, which must exist; or
        ``"all"`` of a user's folder."""
        if name == "all" and isinstance(self.train, AnnotatedDataset):
            return self.train.with_split("all")
        if name not in (present := self.present):
            raise ValueError(f"This data has no {name!r} split, only {list(present)}")
        return present[name]

    @property
    def present(self) -> dict[str, Clips]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: clips for name, clips in splits.items() if clips is not None}

    @property
    def has_events(self) -> bool:
        """Whether these are whole recordings, with events to find."""
        return isinstance(self.train, EventRecordings)

    @property
    def has_made_split(self) -> bool:
        """Whether the data gave no split, so that the one here was made by us."""
        train, test = self.train, self.test
        if not isinstance(train, AnnotatedDataset) or train.has_own_splits:
            return False
        if not self.source:  # Put together by a user, perhaps of two sets.
            is_same = (
                isinstance(test, AnnotatedDataset)
                and test.store.path == train.store.path
            )
            return is_same and train.split == "train" and test.split == "test"  # type: ignore[union-attr]
        return True

    @property
    def unused(self) -> list[str]:
        """The clips in the gaps of a split that was made in blocks."""
        if not (isinstance(self.train, AnnotatedDataset) and self.has_made_split):
            return []
        return self.train.gap

    @classmethod
    def open(
        cls,
        path: PathArg,
        protocol: str | None = None,
        layout: LayoutArg | None = None,
        channels: str | None = None,
        fallback: Fallback = None,
        axes: str | None = None,
        fps: float | None = None,
        class_from: str | int | None = None,
        group_from: str | int | None = None,
        split_from: str | int | None = None,
        first: str | None = None,
        events: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """The splits of whatever lies at ``path``: NTU RGB+D, NW-UCLA, a
        :class:`PreparedSet`, a :class:`SkeletonFolder` or a list of events.

        Args:
            path: A folder or a file.
            protocol: One of NTU's (default: ``"xsub60"``) or of a prepared set's.
            layout: As for :func:`pyg_skeleton.io.read`.
            channels: Likewise.
            fallback: The layout of files that tell none, or a model's ``reading``.
            axes: As for :class:`SkeletonFolder`, and so are ``fps``, ``class_from``,
                ``group_from``, ``split_from`` and ``first``.
            events: What becomes of a list with starts and ends. ``"detect"``, the
                default, gives whole recordings to train a detector on. ``"cut"`` makes
                each event a clip, and ``"ignore"`` each file.
            **kwargs: The options of :class:`Preparation`.
        """
        path = Path(path).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"{path}: there is no such file or folder")
        hints = Hints.of(layout, channels, fallback, axes, fps, first)
        check_choice("events", events or "detect", ["detect", "cut", "ignore"])
        roles = vars(Roles(class_from, group_from, split_from))
        options = {"channels": channels, "axes": axes, "fps": fps}
        source = {
            "path": str(path.resolve()),
            "protocol": protocol,
            "layout": hints.layout and hints.layout.to_dict(),
            "skip_bad": kwargs.get("skip_bad", False),
            "first": first,
            "events": events,
            **options,
            **roles,
        }
        kind, notes = _kind(path, protocol, roles)
        if protocol is not None and kind in (NWUCLA, SkeletonFolder):
            raise ValueError(f"{path} has no protocols, so none named {protocol!r}")
        if kind in (NTU, NWUCLA):
            train, test, name = _benchmark(kind, path, protocol, hints, kwargs)
            return cls(train, test, None, [], name, source, notes)

        reading: dict[str, Any] = options | {
            "layout": hints.layout,
            "fallback": fallback,
        }
        listed: AnnotatedDataset
        if kind is PreparedSet:
            listed = PreparedSet(path, protocol, **kwargs, **reading)
        elif events != "ignore" and (file := find_event_list(path, events)):
            items = EventClips if events == "cut" else EventRecordings
            listed = items(file, hints, Roles(**roles), **kwargs)
            notes = listed.notes
        else:
            listed = SkeletonFolder(path, first=first, **kwargs, **reading, **roles)
            notes = listed.notes
        name, notes = f"{path.name}, {listed.method}", notes + listed.split_notes
        held, validation = (listed.with_split(s) or None for s in ("test", "val"))
        return cls(listed, held, validation, [], name, source, notes)

    @classmethod
    def open_as(cls, path: PathArg, source: Mapping[str, Any], **options: Any) -> Self:
        """:meth:`open`, with any option not given as in an earlier ``source``."""
        before = {key: source[key] for key in OPTIONS if source.get(key)}
        if "layout" in before:
            before["layout"] = Layout(**before["layout"])
        given = {k: v for k, v in options.items() if v is not None and v is not False}
        return cls.open(path, **before | given)


def _kind(
    path: Path, protocol: str | None, roles: dict[str, Any]
) -> tuple[type[SkeletonDataset], list[str]]:
    """The kind of data set, and for a public one, notes. It can fill in ``roles``."""
    is_chosen = any(role is not None for role in roles.values())
    if is_prepared(path):
        if is_chosen:
            raise ValueError(f"{path} is a prepared set, with no columns or folders")
        return PreparedSet, []
    if find_list(path) or holds_keypoints(path) or roles["class_from"] is not None:
        return SkeletonFolder, []
    for kind, pattern in (NTU, ntu.FILE_NAME), (NWUCLA, nw_ucla.FILE_NAME):
        try:
            files = find_files(path, pattern)
        except ReadError:  # A broken archive, which beside class folders is no matter.
            if path.is_file() or not Survey(path).clips:
                raise
            break
        if not files:
            continue
        survey, is_named = Survey(path), re.compile(pattern, re.IGNORECASE).fullmatch
        others = [p for p in survey.clips if p != path and not is_named(p.name)]
        if len(others) > len(files) and not protocol:
            break
        places = {p.parent.relative_to(path).parts for p in survey.clips if p != path}
        is_split = all(any(map(split_named, folders)) for folders in places or [()])
        if is_chosen or (is_split and not (protocol or others)):
            roles["class_from"] = NAMES
            break
        survey.unused = {"clips under other names": others}
        notes = [f"Not used: {note}" for note in survey.notes]
        if len(places) > 1:
            names = some_of(sorted("/".join(folders) or "." for folders in places))
            notes.append(
                f"Not used: folders ({names}); --class-from makes them classes"
            )
        return kind, ["Class, group and split: the files' names", *notes]
    return SkeletonFolder, []


def _benchmark(
    kind: type[SkeletonDataset],
    path: Path,
    protocol: str | None,
    hints: Hints,
    options: dict[str, Any],
) -> tuple[SkeletonDataset, SkeletonDataset, str]:
    train: SkeletonDataset
    test: SkeletonDataset
    if kind is NWUCLA:
        train, test = NWUCLA(path, "train", **options), NWUCLA(path, "test", **options)
        name, hints = "NW-UCLA, view 3", hints.for_format("nw-ucla")
    else:
        protocol = protocol or "xsub60"
        train = NTU(path, protocol, "train", **options)
        test = NTU(path, protocol, "test", **options)
        name = "generated data, not NTU RGB+D" if train.generated else "NTU RGB+D"
        name, hints = f"{name}, {protocol}", hints.for_format("ntu")
    steps: list[Transform] = [partial(_with_axes, hints.axes)] if hints.axes else []
    if hints.layout is not None and hints.layout != train.layout:
        steps.append(ConvertLayout(hints.layout))
    train.transform = test.transform = Compose(steps) if steps else None
    train.formats = test.formats = {hints.format: hints.options}
    return train, test, name


def _with_axes(axes: str, clip: SkeletonData) -> SkeletonData:
    clip.x = torch.from_numpy(change_axes(clip.x.numpy(), axes))
    return clip
