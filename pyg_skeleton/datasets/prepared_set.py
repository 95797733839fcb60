"""Sets that other tools have prepared, read a clip at a time and without padding."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from pyg_skeleton._utils.arrays import NPZ_ERRORS, class_numbers
from pyg_skeleton._utils.classes import numbered
from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton._utils.pickles import load_pickle
from pyg_skeleton.datasets.annotated import AnnotatedDataset, of_one_kind
from pyg_skeleton.datasets.caching import About, Preparation
from pyg_skeleton.datasets.dataset import Transform
from pyg_skeleton.datasets.listing import SPLIT_NAMES
from pyg_skeleton.datasets.roles import Entry
from pyg_skeleton.datasets.store import NamedArrays
from pyg_skeleton.io import Recording
from pyg_skeleton.io.arrays import read_header, read_values
from pyg_skeleton.io.channels import split_channels
from pyg_skeleton.io.clip import check_frames, check_shape, mark_missing
from pyg_skeleton.io.hints import Fallback, Hints
from pyg_skeleton.io.poses import place
from pyg_skeleton.layout import LayoutArg

MAX_CLASSES = 100_000
_NTU_NAME = re.compile(r"S\d{3}C\d{3}(P\d{3})R\d{3}A\d{3}")
_ARRAY_NAME = re.compile(r"(train|val|test)_data(_joint)?\.npy")
_SPLIT_NAME = re.compile(rf"(.*?)_?({'|'.join(SPLIT_NAMES)})(\d*)")


class _Clip(NamedTuple):
    """``values`` is ``[M, T, V, C]``; ``layout`` and ``channels`` are the format's."""

    name: str
    label: int
    split: str | None
    values: np.ndarray
    layout: str | None = None
    channels: str | None = None
    is_looped: bool = False
    scores: np.ndarray | None = None
    middle: float = 0.0
    """What was subtracted from fractions of the image, to centre them."""


class PreparedSet(AnnotatedDataset):
    """A data set as pyskl, mmaction2, ST-GCN, 2s-AGCN or CTR-GCN has prepared it.

    Args:
        root: An annotation pickle, CTR-GCN's ``.npz`` file, or the folder of
            ``train_data.npy`` (or ``train_data_joint.npy``) and ``train_label.pkl``.
        protocol: In a pickle with several, such as ``"xsub"`` for ``xsub_train`` and
            ``xsub_val``, or ``"1"`` for ``train1`` and ``test1``.
        split: ``"train"``, ``"val"``, ``"test"`` or ``"all"``.
        transform: Applied to a clip on every access.
        layout: As for :func:`pyg_skeleton.io.read`.
        channels: Likewise.
        fallback: The layout, if the files tell none, or a model's ``reading``.
        axes: As for :func:`pyg_skeleton.io.read`.
        fps: The frames a second.
        **kwargs: The options of :class:`Preparation`.
    """

    def __init__(
        self,
        root: PathArg,
        protocol: str | None = None,
        split: str = "train",
        transform: Transform | None = None,
        layout: LayoutArg | None = None,
        channels: str | None = None,
        fallback: Fallback = None,
        axes: str | None = None,
        fps: float | None = None,
        **kwargs: Any,
    ) -> None:
        hints = Hints.of(layout, channels, fallback, axes, fps).for_format("prepared")
        root = Path(root).expanduser()
        root = root.parent if _ARRAY_NAME.fullmatch(root.name) else root
        self.source = root
        files = sorted(root.glob("*_*.*")) if root.is_dir() else [root]
        stamps = [(file.stat().st_size, file.stat().st_ctime_ns) for file in files]

        def clips(about: About) -> NamedArrays:
            return of_one_kind(_recordings(root, protocol, hints, about), hints, about)

        title = "prepared" + "".join(filter(str.isalnum, protocol or ""))
        state = hints.describe(), protocol, stamps
        store = Preparation(**kwargs).store(title, root, state, clips)
        super().__init__(store, split, transform, seed=0)
        self.mirror_safe = all(map(_NTU_NAME.match, store.names))


def is_prepared(path: Path) -> bool:
    if path.is_dir():
        return any(_ARRAY_NAME.fullmatch(file.name) for file in path.glob("*.npy"))
    is_array = _ARRAY_NAME.fullmatch(path.name) is not None
    return is_array or path.suffix.lower() in (".pkl", ".pickle", ".npz")


def _recordings(
    root: Path, protocol: str | None, hints: Hints, about: About
) -> Iterator[tuple[str, Recording]]:
    entries = about["entries"] = {}
    with reading(root, *NPZ_ERRORS, AttributeError):
        if root.is_file() and root.suffix.lower() != ".npz":
            clips = _annotations(root, protocol)
        elif protocol is not None:
            raise ValueError(f"it holds one protocol, and none named {protocol!r}")
        else:
            clips = _arrays(root) if root.is_dir() else _archive(root)
        for clip in clips:
            if clip.name in entries:
                raise ValueError(f"it has the clip {clip.name} twice")
            try:
                with place(f"{root}: clip {clip.name}"), np.errstate(all="ignore"):
                    recording = _recording(clip, hints)
            except ValueError as error:
                about["bad"].append(str(error))
                continue
            subject = match[1] if (match := _NTU_NAME.match(clip.name)) else None
            entries[clip.name] = Entry(clip.label, subject, clip.split)
            yield clip.name, recording
        if not entries and not about["bad"]:
            raise ValueError("it has no clips")
    last = max((entry.label for entry in entries.values()), default=0)
    about["classes"] = numbered(last + 1)


def _recording(clip: _Clip, hints: Hints) -> Recording:
    if not 0 <= clip.label < MAX_CLASSES:
        raise ValueError(f"its label {clip.label} is not from 0 to {MAX_CLASSES:,}")
    if clip.values.ndim != 4 or not clip.values.shape[1]:
        raise ValueError(
            f"{clip.values.shape} is not [people, frames, joints, channels]"
        )
    check_shape(*clip.values.shape[:3])
    values, joints = clip.values, clip.values.shape[2]
    if clip.scores is not None:
        if clip.scores.shape != values.shape[:3]:
            raise ValueError(f"{clip.scores.shape} scores do not fit {values.shape}")
        values = np.concatenate([values, clip.scores[..., None]], -1)
    values = _unpadded(values, clip.is_looped)
    layout = hints.over(clip.layout, joints)
    # A layout of the user's own says that this is not the set that the format suggests.
    channels = (
        clip.channels if clip.scores is not None or layout.name == clip.layout else None
    )
    x, confidence = split_channels(
        values, hints.channels_of(values.shape[-1]) or channels
    )
    x, confidence = mark_missing(x, confidence)
    if channels and x.shape[-1] == 2:
        x = x + np.float32(clip.middle) * (confidence > 0)[..., None]
    return Recording.of_slots(x, confidence, layout).hinted(hints)


def _unpadded(values: np.ndarray, is_looped: bool) -> np.ndarray:
    values = np.array(values, np.float32)
    # CTR-GCN's NTU 120 fills an empty slot with a copy of the first person.
    if len(values) == 2 and np.array_equal(*values):
        values = values[:1]
    for person in values if is_looped else []:
        repeats = np.flatnonzero((person == person[0]).all((1, 2)))[1:]
        periods = (at for at in repeats if np.array_equal(person[at:], person[:-at]))
        person[next(periods, len(person)) :] = 0
    filled = np.flatnonzero(values.reshape(*values.shape[:2], -1).any((0, 2)))
    return values[:, : filled.max(initial=0) + 1]


def _annotations(path: Path, protocol: str | None) -> Iterator[_Clip]:
    """pyskl and mmaction2."""
    with open(path, "rb") as file:
        content = load_pickle(file)
    if isinstance(content, list):
        content = {"annotations": content}
    splits = _splits(content.get("split", {}), protocol)
    found = {splits.get(_name(item)) for item in content["annotations"]}
    for split in set(splits.values()) - found:
        raise ValueError(f"none of the clips of its {split} split has an annotation")
    for item in content["annotations"]:
        if (name := _name(item)) not in splits and splits:
            continue
        values = np.atleast_1d(item["keypoint"])
        label = int(class_numbers([item["label"]])[0])
        clip = _Clip(name, label, splits.get(name), values, _ntu_layout(name, values))
        if "keypoint_score" in item:
            clip = clip._replace(
                layout="coco17" if values.shape[2:] == (17, 2) else clip.layout,
                channels="xyz"[: values.shape[-1]] + "c",
                scores=np.asarray(item["keypoint_score"]),
            )
        yield clip


def _name(item: dict[str, Any]) -> str:
    is_older = "frame_dir" not in item and "filename" in item
    return str(item["filename" if is_older else "frame_dir"])


def _splits(lists: dict[str, list[str]], protocol: str | None) -> dict[str, str]:
    protocols: dict[str, dict[str, str]] = {}
    for key, names in lists.items():
        if match := _SPLIT_NAME.fullmatch(key.lower()):
            splits = protocols.setdefault(match[1] + match[3], {})
            for name in map(str, names):
                split = SPLIT_NAMES[match[2]]
                if "train" in {splits.setdefault(name, split), split} != {"train"}:
                    raise ValueError(f"clip {name} is in training and in another split")
    unknown = [key for key in lists if not _SPLIT_NAME.fullmatch(key.lower())]
    if unknown and all(set(own.values()) <= {"train"} for own in protocols.values()):
        raise ValueError(f"its splits {unknown} are not named train, val or test")
    if protocol is None and len(protocols) <= 1:
        return next(iter(protocols.values()), {})
    for name in protocol or "", re.sub("(60|120)$", "", protocol or "xsub"):
        if name in protocols:
            return protocols[name]
    raise ValueError(f"choose a protocol of {list(protocols)}")


def _arrays(folder: Path) -> Iterator[_Clip]:
    """ST-GCN and 2s-AGCN: ``[N, C, T, V, M]``, with a pickle of names and labels."""
    for path in sorted(folder.glob("*.npy")):
        if not (match := _ARRAY_NAME.fullmatch(path.name)):
            continue
        split, labels = match[1], folder / f"{match[1]}_label.pkl"
        with reading(labels, TypeError), open(labels, "rb") as file:
            names, y = load_pickle(file)
            y = class_numbers(y)
        with reading(path), open(path, "rb") as file:
            for name, label, row in zip(names, y, _rows(file, len(y), 5), strict=True):
                name, values = os.path.splitext(str(name))[0], row.transpose(3, 1, 2, 0)
                if not (layout := _ntu_layout(name, values)):
                    name = f"{split}/{name}"
                channels, middle = None, 0.0
                if values.shape[2:] == (18, 3):  # Kinetics.
                    layout, channels, middle = "openpose18", "xyc", 0.5
                yield _Clip(
                    name,
                    int(label),
                    split,
                    values,
                    layout,
                    channels,
                    bool(match[2]),
                    None,
                    middle,
                )


def _archive(path: Path) -> Iterator[_Clip]:
    """CTR-GCN: ``[N, T, M x V x C]`` of NTU's two people, with one-hot labels."""
    with ZipFile(path) as archive:
        for split in "train", "test":
            with archive.open(f"y_{split}.npy") as file:
                shape, is_fortran, dtype = read_header(file)
                y = class_numbers(read_values(file, shape, dtype, is_fortran))
            with archive.open(f"x_{split}.npy") as file:
                for index, row in enumerate(_rows(file, len(y), 3)):
                    if row.shape[1] != 150:
                        raise ValueError(f"a frame has {row.shape[1]} values, not 150")
                    values = row.reshape(-1, 2, 25, 3).swapaxes(0, 1)
                    yield _Clip(
                        f"{split}_{index}", int(y[index]), split, values, "ntu25"
                    )


def _rows(file: IO[bytes], count: int, axes: int) -> Iterator[np.ndarray]:
    shape, is_fortran, dtype = read_header(file)
    if len(shape) != axes or shape[0] != count or is_fortran:
        raise ValueError(
            f"expected {count} clips, one for each label, in a row-major array of "
            f"{axes} axes (got {list(shape)})"
        )
    check_frames(shape[axes // 2])
    return (read_values(file, shape[1:], dtype) for _ in range(count))


def _ntu_layout(name: str, values: np.ndarray) -> str | None:
    return "ntu25" if _NTU_NAME.match(name) and values.shape[2:] == (25, 3) else None
