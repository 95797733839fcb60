"""Text tables as people save them: any usual separator, with titles and empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

# A comma can be a decimal mark, and a space a part of a name, so these come last.
SEPARATORS = "\t", ";", "|", ",", " "
LINES_SAMPLED = 60
NO_VALUE = "", "na", "n/a", "#n/a", "none", "null", "-"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(content: bytes) -> Iterator[Row]:
    """The rows that are not empty, with the spaces around each cell removed."""
    for separator in SEPARATORS:
        sample = list(islice(_split(content, separator), LINES_SAMPLED))
        # It splits most rows, or under a long title, at least the last two.
        splits = [len(row.cells) > 1 for row in sample]
        if 2 * sum(splits) > len(splits) or sum(splits[-2:]) == 2:
            return _split(content, separator)
    return _split(content, ",")


def _split(content: bytes, separator: str) -> Iterator[Row]:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
    lines = (line.strip(" \n") + "\n" for line in text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := list(map(str.strip, cells))):
                yield Row(reader.line_num, stripped)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8") from None
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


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
        return [_number(text, line) for text in cells]

    def fits(self, cells: Sequence[str]) -> bool:
        try:
            return bool([_number(text, 0) for text in cells])
        except ValueError:
            return False


def _number(text: str, line: int) -> float:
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
