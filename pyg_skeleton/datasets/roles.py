"""Which column or folder level is the class, which the group, and which the split."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from pyg_skeleton._utils.classes import NTU_CLASSES, canonical
from pyg_skeleton._utils.delimited import natural, plain
from pyg_skeleton._utils.files import ReadError, reading
from pyg_skeleton.datasets import ntu, nw_ucla
from pyg_skeleton.datasets.listing import Column, Listing, split_named
from pyg_skeleton.io.header import LABEL

SPLIT = "split", "set", "subset", "partition"
_PEOPLE = ["subject", "performer", "participant", "signer", "person", "actor", "user"]
_PEOPLE += ["patient", "player", "athlete", "speaker", "volunteer", "animal", "subj"]
_OTHERS = ["group", "individual", "session", "recording", "video", "sequence", "source"]
_ENDINGS = "", "id", "name", "no", "nr", "num", "number"
SUBJECT = [name + ending for name in _PEOPLE for ending in _ENDINGS]
GROUP = SUBJECT + [name + ending for name in _OTHERS for ending in _ENDINGS]
NONE, NAMES = "none", "names"


class Entry(NamedTuple):
    label: int
    subject: str | None = None
    split: str | None = None


@dataclass(frozen=True)
class Roles:
    """The user's choices: each a column's name, a folder level from 1, or "none". The
    class and the group can also come from NTU's or NW-UCLA's file "names"."""

    class_from: str | int | None = None
    group_from: str | int | None = None
    split_from: str | int | None = None


@dataclass(frozen=True)
class Labels:
    """What a listing comes to.

    Attributes:
        classes: In natural order.
        entries: By each clip's id.
        group: What a group is called.
        notes: What was taken for what, and what was not used.
    """

    classes: list[str]
    entries: dict[str, Entry]
    group: str
    notes: list[str]

    @classmethod
    def of(cls, listing: Listing, roles: Roles) -> Self:
        with reading(listing.source):
            label, group, split = choose_columns(listing, roles)
            splits = _splits(listing, split, label)
            labels = _filled(listing, label, "label")
            groups = _groups(listing, group)
        classes, numbers = _number_classes(label, labels, listing)
        entries = dict(
            zip(listing.paths, map(Entry, numbers, groups, splits), strict=True)
        )

        label = label._replace(values=[classes[number] for number in numbers])
        taken = {"Class": label, "Group": group, "Split": split}
        names = {(c.name, c.level) for c in taken.values() if c is not None}
        rest = listing.columns if listing.is_list else _varied(listing.levels)
        unused = [str(c) for c in rest if (c.name, c.level) not in names]
        notes = [
            f"{role}: {_title(column)}" for role, column in taken.items() if column
        ]
        notes += ["Group: none, so one person can be on both sides"] * (
            not (group or split)
        )
        notes += [f"Not used: {what}" for what in unused + listing.unused]
        is_subject = group and (plain(group.name) in SUBJECT or group.name == NAMES)
        return cls(classes, entries, "subject" if is_subject else "group", notes)


def choose_columns(
    listing: Listing, roles: Roles
) -> tuple[Column, Column | None, Column | None]:
    """Those of the class, the group and the split."""
    label, group, split = (_named(listing, choice) for choice in vars(roles).values())
    free = [c for c in _inner_levels(listing) if c not in (label, group, split)]
    if roles.split_from is None:
        split = (
            _split_column(listing, [label, group])
            if listing.is_list
            else _split_level(listing, free)
        )
    free = [column for column in free if column != split]
    if label is None:
        label = listing.find(LABEL) if listing.is_list else _class_level(listing, free)
    if label is None:
        raise ValueError(
            "it has no column 'label', as a list or a table needs; --class-from "
            "takes another column's name"
        )
    if roles.group_from is None:
        free = _varied([column for column in free if column != label])
        if listing.is_list:
            # Paths often start with the class or the split, under any spelling.
            for known in filter(None, [split, label]):
                same = [c for c in free if _follows_from(c, known)]
                free = [column for column in free if column not in same[:1]]
        usual = listing.find(GROUP)
        found = [
            usual if usual and any(usual.values) else None,
            _from_names(listing)[1],
            *free,
        ]
        group = next((c for c in found if c and c not in (label, split)), None)
    elif group and group.name == NAMES:
        group = _from_names(listing)[1]
    return label, group, split


def _named(listing: Listing, choice: str | int | None) -> Column | None:
    if choice is None:
        return None
    columns = [
        *listing.columns,
        *listing.levels,
        *filter(None, _from_names(listing)[:1]),
    ]
    for column in columns:
        if plain(column.name) == plain(str(choice)):
            return column
    if str(choice).lower() != NONE:
        have = "; ".join(map(str, listing.columns + listing.levels))
        raise ValueError(f"it has no column or folder level {choice!r}, only: {have}")
    return None


def _from_names(listing: Listing) -> tuple[Column | None, Column | None]:
    """The action and the performer, if all files are named as NTU's or NW-UCLA's."""
    names = [path.name for path in listing.paths.values()]
    if all(re.fullmatch(ntu.FILE_NAME, name, re.IGNORECASE) for name in names):
        pairs = [(name[16:20].upper(), name[8:12]) for name in names]
    elif all(re.fullmatch(nw_ucla.FILE_NAME, name) for name in names):
        pairs = [(nw_ucla.ACTIONS.get(n[:3], n[:3]), n[4:7]) for n in names]
    else:
        return None, None
    actions, performers = map(list, zip(*pairs, strict=True))
    return Column(NAMES, actions, -1), Column(NAMES, performers, -1)


def _title(column: Column) -> str:
    return str(column).replace(f"folder level {NAMES}", "the files' names")


def _varied(columns: list[Column]) -> list[Column]:
    return [column for column in columns if len(set(column.values)) > 1]


def _follows_from(column: Column, other: Column) -> bool:
    keys = [canonical(value).casefold() for value in other.values]
    return len(set(zip(keys, column.values, strict=True))) == len(set(keys))


def _inner_levels(listing: Listing) -> list[Column]:
    """Without the folders that unpacking an archive has put around all others."""
    levels, paths = listing.levels, listing.paths.values()
    while (
        levels[1:] and not _varied(levels[:1]) and not split_named(levels[0].values[0])
    ):
        inner = zip(levels[1].values, paths, strict=True)
        if not all(name or path.is_dir() for name, path in inner):
            break
        del levels[0]
    return levels


def _splits_in(column: Column) -> set[str | None]:
    return set(map(split_named, set(column.values)))


def _split_column(listing: Listing, taken: list[Column | None]) -> Column | None:
    """One under a usual name, or any other that has the names of splits."""
    if (usual := listing.find(SPLIT)) and usual not in taken:
        return usual
    others = [c for c in listing.columns if c not in (*taken, listing.find(LABEL))]
    found = [c for c in others if {"train", "test", "val"} >= _splits_in(c)]
    found = found or [c for c in others if "train" in _splits_in(c)]
    if len(found) > 1:
        raise ValueError(
            f"both {found[0]} and {found[1]} name splits. Choose with --split-from"
        )
    levels = [c for c in _varied(listing.levels) if None not in _splits_in(c)]
    return next(iter(found + levels), None)


def _split_level(listing: Listing, levels: list[Column]) -> Column | None:
    """Beside other folders, a lone ``test`` or ``training`` at the top is a class."""
    top = (levels[0].level or 0) + 1 if levels else 0
    for column in levels:
        pairs = zip(column.values, listing.folders, strict=True)
        deep = Column("", [name for name, folders in pairs if len(folders) > top])
        if None not in _splits_in(column) or _splits_in(deep) & {"train", "test"}:
            return column
    return None


def _class_level(listing: Listing, levels: list[Column]) -> Column:
    """The top one, unless the names in a lower one come again from folder to folder."""
    if not levels:  # Only a clip that is a folder can still name a class.
        depth = max(map(len, listing.folders))
        return Column(str(depth + 1), [""] * len(listing.paths), depth)
    top, *lower = levels
    rivals = [column for column in _varied(lower) if _recurs(column, top)]
    if rivals:
        ways = (f"\n  --class-from {c.name} for {c}" for c in [top, *rivals])
        raise ValueError(
            "its folders hold folders of the same names, so they could be <class>/"
            "<subject> or <subject>/<class>. Say which level has the classes, and the "
            f"other is kept on one side of the split:{''.join(ways)}"
        )
    return top


def _recurs(column: Column, top: Column) -> bool:
    """Whether most clips have a name there that is also under another top folder."""
    names, tops = (
        [canonical(name).casefold() for name in column.values],
        defaultdict(set),
    )
    for name, above in zip(names, top.values, strict=True):
        tops[name].add(above)
    return 2 * sum(bool(name) and len(tops[name]) > 1 for name in names) >= len(names)


def _filled(listing: Listing, column: Column, role: str) -> list[str]:
    """Its values. A folder of frames that lies where a class would is that class."""
    values = list(column.values)
    for row, (name, path) in enumerate(listing.paths.items()):
        if values[row]:
            continue
        if listing.is_list:
            raise ValueError(f"line {listing.lines[row]} has no {role} in {column}")
        if not path.is_dir() or len(listing.folders[row]) != column.level:
            raise ReadError(
                f"{path} is not in <split>/<class>/ or <class>/ as the others are: it "
                f"has no class in {column}"
            )
        values[row] = PurePosixPath(name).name
    return values


def _groups(listing: Listing, column: Column | None) -> list[str | None]:
    """Letter case and zeros before a number make no new group."""
    if column is None:
        return [None] * len(listing.paths)
    is_listed = column.level is None
    names = _filled(listing, column, "group") if is_listed else column.values
    return [
        re.sub(r"(?<!\d)0+(?=\d)", "", canonical(n).casefold()) or None for n in names
    ]


def _splits(listing: Listing, column: Column | None, label: Column) -> list[str | None]:
    if column is None:
        return [None] * len(listing.paths)
    known = {name: split_named(name) for name in set(column.values)}
    for row, path in enumerate(listing.paths.values()):
        if known[name := column.values[row]]:
            continue
        if listing.is_list:
            raise ValueError(
                f"line {listing.lines[row]}: {name!r} is not train, val or test"
            )
        is_inner = (column.level or 0) > (label.level or 0)
        raise ReadError(
            f"{path} is not in {'<class>/<split>' if is_inner else '<split>/<class>'}/ "
            "as the others are, where the split is train, val or test. If those "
            "folders are not splits, use --split-from none"
        )
    return [known[name] for name in column.values]


def _number_classes(
    column: Column, labels: list[str], listing: Listing
) -> tuple[list[str], list[int]]:
    """The classes in natural order, and each clip's. Letter case makes no new class,
    unless two folders side by side differ in nothing else."""
    if column.name == NAMES and set(labels) <= set(NTU_CLASSES):
        classes = NTU_CLASSES[: 60 if max(labels) <= NTU_CLASSES[59] else 120]
        return classes, [int(label[1:]) - 1 for label in labels]
    folders = {
        (own[: own.index(label)], canonical(label))
        for label, own in zip(labels, listing.folders, strict=True)
        if label in own
    }
    by_case = len({(above, name.casefold()) for above, name in folders}) < len(folders)
    labels = list(map(canonical, labels))
    keys = labels if by_case else [label.casefold() for label in labels]
    spellings = dict(sorted(zip(keys, labels, strict=True)))
    order = {key: at for at, key in enumerate(sorted(spellings, key=natural))}
    return [spellings[key] for key in order], [order[key] for key in keys]
