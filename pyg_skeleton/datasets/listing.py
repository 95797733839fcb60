"""Which clips a user's data set has, by its folders or by a list, and their labels."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pyg_skeleton.files import ReadError, reading
from pyg_skeleton.io.clip import check_size
from pyg_skeleton.io.formats import SUFFIXES, find_clips, natural, visible
from pyg_skeleton.tables import Row, cell, find_column, plain, read_rows, whole_number

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
PATH = "path", "filepath", "file", "filename", "clip"
LABEL = "label", "class", "classname", "action"
_PEOPLE = "subject", "performer", "participant", "signer", "person"
SUBJECT = [name + ending for name in _PEOPLE for ending in ("", "id")]
SPLIT = "split", "set", "subset", "partition"
HEADER_BYTES = 2**14


class Listed(NamedTuple):
    path: Path
    label: str
    subject: str | None = None
    split: str | None = None


def list_clips(root: Path) -> dict[str, Listed]:
    """Each clip by its id, which is its path within the set, without the ending."""
    if file := find_list(root):
        with reading(file):
            root, clips = file.parent, list(_from_list(file))
    else:
        clips = list(_from_folders(root)) if root.is_dir() else []
    if not clips:
        raise FileNotFoundError(
            f"{root} has no clips. Expected <class>/<clip> or <split>/<class>/<clip>, "
            f"with files ending in {', '.join(SUFFIXES)}; a CSV list of path and "
            "label; NTU RGB+D; NW-UCLA; or another tool's prepared set"
        )
    named: dict[str, Listed] = {}
    for clip in clips:
        path = (
            clip.path.relative_to(root) if clip.path.is_relative_to(root) else clip.path
        )
        name = (path if clip.path.is_dir() else path.with_suffix("")).as_posix()
        if named.setdefault(name, clip) is not clip:
            raise ReadError(f"{named[name].path} and {clip.path} are one clip, twice")
    return dict(sorted(named.items(), key=lambda item: natural(item[0])))


def number_classes(clips: dict[str, Listed]) -> tuple[list[str], list[int]]:
    """The classes in natural order, and each clip's. Letter case makes no new class,
    unless two folders side by side differ in nothing else."""
    labels = [clip.label for clip in clips.values()]
    folders = {(c.split, c.label) for c in clips.values() if c.label in c.path.parts}
    by_case = len({(split, name.casefold()) for split, name in folders}) < len(folders)
    keys = labels if by_case else [label.casefold() for label in labels]
    spellings = dict(sorted(zip(keys, labels, strict=True)))
    order = {key: at for at, key in enumerate(sorted(spellings, key=natural))}
    return [spellings[key] for key in order], [order[key] for key in keys]


def find_list(root: Path) -> Path | None:
    """The list of clips that ``root`` is, or holds."""
    if root.is_file():
        return root if root.suffix.lower() in (".csv", ".tsv", ".txt") else None
    tables = [path for path in visible(root) if path.suffix.lower() in (".csv", ".tsv")]
    lists = list(islice(filter(_is_list, tables), 2))
    if len(lists) > 1:
        raise ValueError(f"{lists[0]} and {lists[1]} both list clips. Name one of them")
    return lists[0] if lists else None


def _is_list(path: Path) -> bool:
    with open(path, "rb") as file:
        start = file.read(HEADER_BYTES).decode(errors="ignore").encode()
    with reading(path):
        return any(map(_is_header, read_rows(start)))


def _is_header(row: Row) -> bool:
    return None not in (find_column(row, PATH), find_column(row, LABEL))


def _from_list(file: Path) -> Iterator[Listed]:
    check_size(file.stat().st_size)
    rows = read_rows(file.read_bytes())
    if (header := next(filter(_is_header, rows), None)) is None:
        raise ValueError("a list of clips needs a header with 'path' and 'label'")
    wanted = {
        "path": PATH,
        "label": LABEL,
        "subject": SUBJECT,
        "split": SPLIT,
    }
    columns = {key: find_column(header, names) for key, names in wanted.items()}
    for row in rows:
        cells = {key: cell(row, at) for key, at in columns.items() if at is not None}
        if empty := [key for key, text in cells.items() if not text]:
            raise ValueError(f"line {row.line} has no {empty[0]}")
        if any(row.cells[len(header.cells) :]):
            raise ValueError(f"line {row.line} has more cells than the header")
        if (split := cells.get("split")) and not split_named(split):
            raise ValueError(f"line {row.line}: {split!r} is not train, val or test")
        path = file.parent / cells["path"].replace("\\", "/")
        subject = _plain_name(cells.get("subject", "")).casefold() or None
        label = _plain_name(cells["label"])
        yield Listed(path, label, subject, split_named(split or ""))


def _plain_name(text: str) -> str:
    """Without the ways in which a spreadsheet varies spaces and whole numbers."""
    number = None if text.isdecimal() else whole_number(text)
    return " ".join(text.split()) if number is None else str(number)


def split_named(name: str) -> str | None:
    """The split that a name such as ``Training_set`` stands for, if any."""
    return SPLIT_NAMES.get(re.sub("(set|data|split)$", "", plain(name)))


def _from_folders(root: Path) -> Iterator[Listed]:
    clips = {path: path.relative_to(root).parts[:-1] for path in find_clips(root)}
    clips = {path: folders for path, folders in clips.items() if folders}
    while _has_wrapper(set(clips.values())):
        clips = {path: folders[1:] for path, folders in clips.items()}
    level = _level_of_splits(set(clips.values()))
    for path, folders in clips.items():
        if level is None:
            yield Listed(path, folders[0])
        elif len(folders) > 1 and (split := split_named(folders[level])):
            yield Listed(path, folders[1 - level], None, split)
        else:
            form = ["<split>/<class>", "<class>/<split>"][level]
            raise ReadError(
                f"{path} is not in {form}/ as the others are, where the split is "
                "train, val or test"
            )


def _has_wrapper(places: set[tuple[str, ...]]) -> bool:
    """Unpacking an archive puts its folders in one more."""
    is_deep = all(len(folders) > 1 for folders in places)
    is_one = len({folders[0] for folders in places}) == 1
    return is_deep and is_one and _level_of_splits(places) != 0


def _level_of_splits(places: set[tuple[str, ...]]) -> int | None:
    """Whether the splits' folders are above the classes' (0) or inside them (1)."""
    deep = [folders for folders in places if len(folders) > 1]
    for level in 0, 1:
        if any(split_named(folders[level]) for folders in deep):
            return level
    return 0 if all(split_named(folders[0]) for folders in places) else None
