"""Text tables as people save them: any usual separator, with titles and empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

# A comma can be a decimal mark, and a space a part of a name, so these come last.
SEPARATORS = "\t", ";", "|", ",", " "
LINES_SAMPLED = 60
LINES_AT_ONCE = 2000
EMPTY = "+nAn"  # Stands in for an empty cell, in a spelling that no file has.
NO_VALUE = "", "na", "n/a", "#n/a", "none", "null", "-"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(content: bytes) -> Iterator[Row]:
    """The rows that are not empty, with the spaces around each cell removed."""
    return _split(_lines(content), _separator(content))


def read_columns(
    content: bytes, header: Row, numeric: list[int]
) -> tuple[np.ndarray, dict[int, list[str]], list[int]]:
    """The rows below a header: the numbers in these columns, in rising order; the text
    in each other column; and each row's line."""
    separator, width, numbers = _separator(content), len(header.cells), Numbers()
    texts: dict[int, list[str]] = {
        at: [] for at in sorted({*range(width)} - {*numeric})
    }
    parts, lines = [np.zeros((0, len(numeric)), np.float32)], list[int]()
    source, start = islice(_lines(content), header.line, None), header.line
    while block := list(islice(source, LINES_AT_ONCE)):
        if (clean := _read_clean(block, separator, width, texts)) is not None:
            values, own = clean, range(start + 1, start + len(block) + 1)
            for at in np.flatnonzero(values % 1 > 0)[: "." not in numbers.marks]:
                numbers.parse(["0.5"], own[at // len(numeric)])
            lines += own
        else:
            rows = list(_whole_rows(_split(block, separator, start), header, numeric))
            pick = itemgetter(*numeric)
            values = np.array([numbers.parse(pick(r.cells), r.line) for r in rows], "f")
            for at, column in texts.items():
                column += (row.cells[at] for row in rows)
            lines += (row.line for row in rows)
        parts.append(values.reshape(-1, len(numeric)))
        start += len(block)
    return np.concatenate(parts), texts, lines


def _read_clean(
    block: list[str], separator: str, width: int, texts: dict[int, list[str]]
) -> np.ndarray | None:
    """Lines with nothing irregular in them, through NumPy's parser, which is several
    times as fast. Their text is added to ``texts``."""
    runs = [list(own) for _, own in groupby(range(width), texts.__contains__)]
    dtype = [
        (str(own[0]), "O" if own[0] in texts else "f4", (len(own),)) for own in runs
    ]
    options: dict[str, Any] = {
        "delimiter": separator,
        "quotechar": '"',
        "comments": None,
    }
    if separator == " " or not all(line.strip(separator + ' "\n') for line in block):
        return None
    try:
        table = np.loadtxt(block, dtype, ndmin=1, **options)
    except ValueError:
        empty = re.compile(f"(?<=[{separator}])(?=[{separator}\n])")
        try:
            table = np.loadtxt(
                [empty.sub(EMPTY, own) for own in block], dtype, ndmin=1, **options
            )
        except ValueError:
            return None
    if len(table) != len(block):
        return None
    for own in (run for run in runs if run[0] in texts):
        for at, cells in zip(own, table[str(own[0])].T.tolist(), strict=True):
            texts[at] += (text.strip() * (text != EMPTY) for text in cells)
    return np.hstack([table[str(own[0])] for own in runs if own[0] not in texts])


def _whole_rows(rows: Iterable[Row], header: Row, numeric: list[int]) -> Iterator[Row]:
    width = len(header.cells)
    for line, cells in rows:
        # A row can stop before its first value, when nobody is seen.
        if (len(cells) < width and any(cells[numeric[0] :])) or any(cells[width:]):
            raise ValueError(f"line {line} has {len(cells)} cells, not {width}")
        # Appending to a file repeats its header.
        if not (any(header.cells) and cells[:width] == header.cells):
            yield Row(line, cells + [""] * (width - len(cells)))


def _separator(content: bytes) -> str:
    start = list(islice(filter(str.strip, _lines(content)), 4 * LINES_SAMPLED))
    for separator in SEPARATORS:
        sample = list(islice(_split(start, separator), LINES_SAMPLED))
        # It splits most rows, or under a long title, at least the last two.
        splits = [len(row.cells) > 1 for row in sample]
        if 2 * sum(splits) > len(splits) or sum(splits[-2:]) == 2:
            return separator
    return ","


def _lines(content: bytes) -> Iterator[str]:
    try:
        yield from io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8") from None


def _split(lines: Iterable[str], separator: str, start: int = 0) -> Iterator[Row]:
    lines = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := list(map(str.strip, cells))):
                yield Row(start + reader.line_num, stripped)
    except csv.Error as error:
        raise ValueError(f"line {start + reader.line_num}: {error}") from None


class Numbers:
    """Reads one table's numbers, with decimal points or commas. No value is NaN."""

    def __init__(self) -> None:
        self.marks: dict[str, int] = {}

    def parse(self, cells: Sequence[str], line: int) -> list[float]:
        joined = "\0".join(cells)
        for mark in ".,":
            if mark in joined:
                self.marks.setdefault(mark, line)
        if len(self.marks) > 1:
            raise ValueError(
                f"line {self.marks['.']} has a point among its numbers and line "
                f"{self.marks[',']} a comma, so either could be the decimal mark. Save "
                "them with one, and no thousands separator"
            )
        texts = joined.replace(",", ".").split("\0") if "," in joined else cells
        try:
            if len(texts) == len(cells):
                return list(map(float, texts))
        except ValueError:
            pass
        return [as_number(text, line) for text in cells]


def is_number(text: str) -> bool:
    """Or a mark for no value, such as an empty cell."""
    try:
        as_number(text)
    except ValueError:
        return False
    return True


def as_number(text: str, line: int = 0) -> float:
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if text.casefold() in NO_VALUE:
            return math.nan
        raise ValueError(f"line {line}: {text[:40]!r} is not a number") from None


def whole_number(text: str) -> int | None:
    """Also as spreadsheets and NumPy write one: 3.0, 3,00 or 3e+00."""
    if not re.fullmatch(r"\+?[0-9]{1,15}([.,][0-9]*)?(e\+?0?[0-9])?", text.lower()):
        return None
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() and number < 2**53 else None


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key under which clip2 comes before clip10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def plain(heading: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, heading.casefold()))


def find_column(header: Row, names: Sequence[str]) -> int | None:
    """The column under the first of these plain names that the header has."""
    headings = [plain(cell) for cell in header.cells]
    for name in names:
        if headings.count(name) > 1:
            raise ValueError(f"line {header.line} has the column {name!r} twice")
        if name in headings:
            return headings.index(name)
    return None


def cell(row: Row, column: int | None) -> str:
    return "" if column is None or column >= len(row.cells) else row.cells[column]
