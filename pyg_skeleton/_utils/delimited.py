"""Text tables as people save them: any usual separator, with titles and empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

# A comma can be a decimal mark, and a space a part of a name, so these come last.
SEPARATORS = "\t", ";", "|", ",", " "
LINES_SAMPLED = 60
LINES_AT_ONCE = 2000
LARGE_BYTES = (
    2**19
)  # Below this, importing and calling pandas costs more than it saves.
NO_VALUE = "", "na", "n/a", "#n/a", "none", "null", "-"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(content: bytes) -> Iterator[Row]:
    """The rows that are not empty, with the spaces around each cell removed."""
    return _split(_lines(content), _separator(content))


Columns = tuple[np.ndarray, dict[int, list[str]], list[int]]


def read_columns(content: bytes, header: Row, numeric: list[int]) -> Columns:
    """The rows below a header: the numbers in these columns, in rising order; the text
    in each other column; and each row's line."""
    separator, numbers, pick = _separator(content), Numbers(), itemgetter(*numeric)
    others = sorted({*range(len(header.cells))} - {*numeric})
    if len(content) > LARGE_BYTES:
        with suppress(ValueError):
            return _read_regular(content, separator, header.line, numeric, others)
    source = _split(islice(_lines(content), header.line, None), separator, header.line)
    rows, texts = (
        _whole_rows(source, header, numeric),
        {at: list[str]() for at in others},
    )
    parts, lines = [np.zeros((0, len(numeric)), np.float32)], list[int]()
    while block := list(islice(rows, LINES_AT_ONCE)):
        values = [numbers.parse(pick(row.cells), row.line) for row in block]
        parts.append(np.array(values, np.float32))
        for at, column in texts.items():
            column += (row.cells[at] for row in block)
        lines += (row.line for row in block)
    return np.concatenate(parts), texts, lines


def _read_regular(
    content: bytes, separator: str, skip: int, numeric: list[int], others: list[int]
) -> Columns:
    """Through pandas, which is many times as fast, but would fill up a short row."""
    import pandas

    file, kinds = io.BytesIO(content), dict.fromkeys(numeric, "f4")
    start = sum(map(len, islice(file, skip)))
    table = pandas.read_csv(
        file,
        sep=separator,
        header=None,
        dtype=kinds | dict.fromkeys(others, "O"),
        na_values=dict.fromkeys(numeric, ("", "nan", "NaN", "NA")),
        keep_default_na=False,
        skip_blank_lines=False,
    )
    rows, width = len(table), len(numeric) + len(others)
    count = np.count_nonzero(np.frombuffer(content, "B")[start:] == ord(separator))
    if separator == " " or table.shape[1] != width or count != rows * (width - 1):
        raise ValueError("its rows are irregular")
    values = np.ascontiguousarray(table[numeric].to_numpy())
    texts = {at: list(map(str.strip, table[at].tolist())) for at in others}
    for row in np.flatnonzero(np.isnan(values[:, 0])):
        if np.isnan(values[row]).all() and not any(own[row] for own in texts.values()):
            raise ValueError("it has an empty row")
    return values, texts, list(range(skip + 1, skip + 1 + rows))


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
