"""Which clips a user's data set has, and all that its folders or list say of each."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from pyg_skeleton._utils.delimited import (
    Row,
    cell,
    find_column,
    natural,
    plain,
    read_rows,
    whole_number,
)
from pyg_skeleton._utils.files import ReadError, reading
from pyg_skeleton._utils.outputs import is_predictions
from pyg_skeleton.io.arrays import frame_arrays
from pyg_skeleton.io.clip import check_size
from pyg_skeleton.io.finding import Survey, some_of
from pyg_skeleton.io.formats import SUFFIXES, TABLES
from pyg_skeleton.io.header import LABEL, bare_header, find_header
from pyg_skeleton.io.table import Table

PATH = "path", "filepath", "file", "filename", "clip"
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
HEADER_BYTES = 2**14


class Column(NamedTuple):
    """A column of a list, or a level of folders, with a value or "" for each clip."""

    name: str
    values: list[str]
    level: int | None = None

    def __str__(self) -> str:
        title = (
            f"column {self.name!r}"
            if self.level is None
            else f"folder level {self.name}"
        )
        names = sorted(set(filter(None, self.values)), key=natural)
        return f"{title} ({some_of(names) or 'empty'})"


@dataclass(frozen=True)
class Listing:
    """Folders and lists alike, as a table with a row for each clip.

    Attributes:
        source: The list, or the folder.
        paths: Each clip by its id, which is its path within the set without the
            ending; in natural order.
        folders: The names of the folders that each lies in, from the top.
        columns: A list's, but for that of the paths.
        lines: Where a list has each clip.
        unused: What else the folder holds, in words.
    """

    source: Path
    paths: dict[str, Path]
    folders: list[tuple[str, ...]]
    columns: list[Column]
    lines: list[int]
    unused: list[str]

    @classmethod
    def of(cls, root: Path) -> Self:
        columns: list[Column] = []
        lines: list[int] = []
        if file := find_list(root):
            with reading(file):
                paths, columns, lines = read_list(file)
            unused = _not_listed(root, {file, *paths}) if root.is_dir() else []
            root = file.parent
        else:
            survey = Survey(root)
            loose = survey.unused["clips outside any folder"]
            paths = [path for path in survey.clips if path != root]
            loose += (path for path in paths if path.parent == root and path.is_file())
            paths = [
                p for own in sorted(set(paths) - set(loose)) for p in _stills(own, root)
            ]
            unused = survey.notes
        if not paths:
            raise FileNotFoundError(
                f"{root} has no clips. Expected <class>/<clip> or <split>/<class>/"
                f"<clip>, with files ending in {', '.join(SUFFIXES)}; a CSV list of "
                "path and label; NTU RGB+D; NW-UCLA; or another tool's prepared set"
                + "".join(f"\n  It has {note}" for note in unused)
            )

        rows: dict[str, int] = {}
        for row, path in enumerate(paths):
            if rows.setdefault(name := clip_name(path, root), row) != row:
                raise ReadError(f"{paths[rows[name]]} and {path} are one clip, twice")
        rows = {name: rows[name] for name in sorted(rows, key=natural)}
        return cls(
            file or root,
            {name: paths[row] for name, row in rows.items()},
            [tuple(name.split("/")[:-1]) for name in rows],
            [Column(c.name, [c.values[row] for row in rows.values()]) for c in columns],
            [lines[row] for row in rows.values()] if lines else [],
            unused,
        )

    @classmethod
    def of_table(cls, path: Path, table: Table, rows: dict[str, int]) -> Self:
        """``rows`` has the first of each of the table's samples."""
        headings = table.header.row.cells
        columns = [
            Column(headings[at], [_plain_name(texts[row]) for row in rows.values()])
            for at, texts in table.texts.items()
            if plain(headings[at])
        ]
        lines = [table.lines[row] for row in rows.values()]
        return cls(
            path, dict.fromkeys(rows, path), [()] * len(rows), columns, lines, []
        )

    @property
    def is_list(self) -> bool:
        return bool(self.lines)

    @property
    def levels(self) -> list[Column]:
        """The folders as columns, named by their number from 1."""
        return [
            Column(str(at + 1), ["".join(own[at : at + 1]) for own in self.folders], at)
            for at in range(max(map(len, self.folders)))
        ]

    def find(self, names: Sequence[str]) -> Column | None:
        """The column under the first of these plain names that the list has."""
        at = find_column(Row(1, [column.name for column in self.columns]), names)
        return None if at is None else self.columns[at]


def clip_name(path: Path, root: Path) -> str:
    own = path.relative_to(root) if path.is_relative_to(root) else path
    return (own if path.is_dir() else own.with_suffix("")).as_posix()


def holds_keypoints(path: Path) -> bool:
    """Whether it is a table of keypoints, and not a list of files."""
    if not path.is_file() or path.suffix.lower() not in TABLES:
        return False
    with reading(path):
        top = list(islice(read_rows(_start(path, 2**22)), 50))
        if header := find_header(top):
            # A list can have a place, such as box_x and box_y.
            joints = next(iter(header.people.values()))
            return len(joints) > 2 or header.find(PATH[:4]) is None
        with suppress(ValueError):
            return not any(_plain_cells(r) & set(PATH) for r in top) and bool(
                bare_header(top)
            )
    return False


def _stills(clip: Path, root: Path) -> list[Path]:
    """Arrays of one frame that lie directly in a class's folder are a clip each."""
    names = clip.relative_to(root).parts
    is_class = sum(not split_named(name) for name in names) == 1
    return (is_class and clip.is_dir() and frame_arrays(clip)) or [clip]


def split_named(name: str) -> str | None:
    """The split that a name such as ``Training_set`` stands for, if any."""
    return SPLIT_NAMES.get(re.sub("(set|data|split)$", "", plain(name)))


def _start(path: Path, size: int = HEADER_BYTES) -> bytes:
    with open(path, "rb") as file:
        return file.read(size).decode(errors="ignore").encode()


def find_list(root: Path) -> Path | None:
    """The list of clips that ``root`` is, or holds. Predictions count only if named."""
    if root.is_file():
        return root if root.suffix.lower() in (".csv", ".tsv", ".txt") else None
    tables = sorted(filter(Path.is_file, root.glob("[!.]*.[cCtT][sS][vV]")))
    lists = list(islice(filter(_is_list, tables), 2))
    if len(lists) > 1:
        raise ValueError(f"{lists[0]} and {lists[1]} both list clips. Name one of them")
    return lists[0] if lists else None


def _is_list(path: Path) -> bool:
    with reading(path):
        has_header = any(map(_is_header, read_rows(start := _start(path))))
    return has_header and not is_predictions(start) and not holds_keypoints(path)


def _is_header(row: Row) -> bool:
    return find_column(row, PATH) is not None and find_column(row, LABEL) is not None


def read_list(
    file: Path, with_tracks: bool = False
) -> tuple[list[Path], list[Column], list[int]]:
    check_size(file.stat().st_size)
    rows = list(read_rows(content := file.read_bytes()))
    named = [
        row for row in rows[:100] if _plain_cells(row) & set(PATH) and row.cells[1:]
    ]
    if (header := next(filter(_is_header, rows), next(iter(named), None))) is None:
        raise ValueError("a list of clips needs a header with 'path' and 'label'")
    rows, at = rows[rows.index(header) + 1 :], find_column(header, PATH)
    for row in rows:
        if not cell(row, at):
            raise ValueError(f"line {row.line} has no path")
        if any(row.cells[len(header.cells) :]):
            raise ValueError(f"line {row.line} has more cells than the header")
    texts = [cell(row, at).replace("\\", "/") for row in rows]
    folder, skipped = file.parent, {at}
    if is_predictions(content[:HEADER_BYTES]):
        # Its people are tracks, and its paths start where the command was run.
        skipped.add(None if with_tracks else find_column(header, ["person"]))
        folder = folder if all((folder / t).exists() for t in texts) else Path()
    columns = [
        Column(name, [_plain_name(cell(row, column)) for row in rows])
        for column, name in enumerate(header.cells)
        if column not in skipped and name
    ]
    return [folder / text for text in texts], columns, [row.line for row in rows]


def _plain_cells(row: Row) -> set[str]:
    return set(map(plain, row.cells))


def _plain_name(text: str) -> str:
    """Without the ways in which a spreadsheet varies spaces and whole numbers."""
    number = None if text.isdecimal() else whole_number(text)
    return " ".join(text.split()) if number is None else str(number)


def _not_listed(root: Path, listed: set[Path]) -> list[str]:
    survey = Survey(root)
    survey.unused = {
        "files that the list lacks": [p for p in survey.clips if p not in listed]
    }
    return survey.notes
