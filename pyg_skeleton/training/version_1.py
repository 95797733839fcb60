"""The migration for runs of format version 1, which did not store their split. It is
worked out again by that version's rules, so nothing here may change."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyg_skeleton._utils.classes import canonical
from pyg_skeleton.datasets import PreparedSet, SkeletonFolder, Splits
from pyg_skeleton.datasets.annotated import AnnotatedDataset
from pyg_skeleton.datasets.listing import Column, Listing, find_list
from pyg_skeleton.datasets.prepared_set import is_prepared
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.io.hints import Reading
from pyg_skeleton.layout import Layout
from pyg_skeleton.runs.folder import SETTINGS, Names, Run

_PEOPLE = "subject", "performer", "participant", "signer", "person"
_SUBJECT = [name + ending for name in _PEOPLE for ending in ("", "id")]
_PUBLIC = "NTU RGB+D, ", "NW-UCLA, ", "generated data, "


def roles(path: Path, settings: dict[str, Any]) -> dict[str, str]:
    """The options under which a folder or a list reads as it did."""
    description = settings["data"]["description"]
    if not path.exists() or is_prepared(path) or description.startswith(_PUBLIC):
        return {}
    chosen = {"group_from": "none"}
    if not description.endswith(("own splits", "as the test split")):
        chosen["split_from"] = "none"
    if not find_list(path) and (level := _labels(Listing.of(path), settings)):
        chosen["class_from"] = level.name
    return chosen


def reading(settings: dict[str, Any]) -> Reading:
    """Three bare numbers were a depth, unless the channels were given."""
    formats = {key: {"channels": "xyz"} for key in ("array", "numbers", "prepared")}
    return Reading(Layout(**settings["layout"]), formats)


def split(run: Run, data: Splits) -> Names:
    settings, train = run.settings, data.train
    names: Names = {"validation": [], "test": [], "unused": []}
    if not isinstance(train, AnnotatedDataset):
        clips = Selection.of(train, data.classes)
        rows = dict(
            zip(
                clips.names,
                zip(clips.y.tolist(), clips.subjects(), strict=True),
                strict=True,
            )
        )
    else:
        train = train.with_split("all") if data.has_made_split else train
        rows, names["unused"] = _rows(train, settings)
    if data.has_made_split:
        scores, seed = run.is_finished and run.scores(), getattr(train, "seed", 0)
        tested = scores.names if scores else None
        names["test"] = list(tested or _hold_out(rows, 0.2, seed))
        rows = _without(rows, names["test"])
    if "held_out" in settings["data"]:
        names["validation"] = _hold_out(rows, settings["recipe"]["validation"], 0)
    return names | {"train": list(_without(rows, names["validation"]))}


def is_untouched(run: Run, data: Splits) -> bool:
    """Whether no file has changed since the run began. If its clips differ all the
    same, a reader has been mended since, and that must not stop it from resuming."""
    if isinstance(data.train, SkeletonFolder):
        listing = Listing.of(data.train.source)
        paths = [*listing.paths.values(), *[listing.source] * listing.is_list]
    elif isinstance(data.train, PreparedSet):
        paths = [data.train.source]
    else:
        return False
    start = (run.path / SETTINGS).stat().st_mtime
    paths += [part for path in paths if path.is_dir() for part in path.iterdir()]
    return all(path.stat().st_mtime <= start for path in paths)


Rows = dict[str, tuple[int, str | None]]


def _rows(clips: AnnotatedDataset, settings: dict[str, Any]) -> tuple[Rows, list[str]]:
    """The label and subject of each clip with a person; and the clips it never saw."""
    names = [
        n for n, people in zip(clips.names, clips.num_people, strict=True) if people
    ]
    if not isinstance(clips, SkeletonFolder):
        return {name: (clips.label(name), clips.subject(name)) for name in names}, []
    listing, classes = Listing.of(clips.source), settings["classes"]
    numbers = {name.casefold(): number for number, name in enumerate(classes)}
    numbers |= {name: number for number, name in enumerate(classes)}
    labels, subjects = _labels(listing, settings), listing.find(_SUBJECT)
    rows, unused = {}, []
    for row, (name, path) in enumerate(listing.paths.items()):
        label = labels.values[row] if labels else ""
        number = numbers.get(label, numbers.get(label.casefold()))
        folders = [] if listing.is_list else path.parents[: len(listing.folders[row])]
        if number is None or any((folder / SETTINGS).is_file() for folder in folders):
            unused.append(name)
        else:
            rows[name] = number, subjects and subjects.values[row].casefold()
    return {name: rows[name] for name in names if name in rows}, unused


def _labels(listing: Listing, settings: dict[str, Any]) -> Column | None:
    if listing.is_list:
        return listing.find(["label", "class", "classname", "action"])
    wanted = _keys(settings["classes"])
    return next((c for c in listing.levels if wanted <= _keys(c.values)), None)


def _keys(names: Sequence[str]) -> set[str]:
    return {canonical(name).casefold() for name in set(names)}


def _without(rows: Rows, names: list[str]) -> Rows:
    taken = set(names)
    return {name: row for name, row in rows.items() if name not in taken}


def _hold_out(rows: Rows, share: float, seed: int) -> list[str]:
    """Whole subjects if all are known, and otherwise some clips of each class."""
    labels, subjects = zip(*rows.values(), strict=True)
    rng, y = np.random.default_rng(seed), np.asarray(labels)
    held = np.zeros(len(y), bool)
    if None not in subjects:
        who, left = np.asarray(subjects), Counter(labels)
        for subject in rng.permutation(np.unique(who)):
            theirs = who == subject
            counts = Counter(y[theirs].tolist())
            nearer = held.sum() + theirs.sum() / 2 <= share * len(y) or not held.any()
            if nearer and all(left[label] > count for label, count in counts.items()):
                held |= theirs
                left -= counts
    for label in [] if held.any() else np.unique(y):
        own = rng.permutation(np.flatnonzero(y == label))
        held[own[: min(max(1, round(share * len(own))), len(own) - 1)]] = True
    return [name for name, is_held in zip(rows, held, strict=True) if is_held]
