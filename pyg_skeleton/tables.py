"""Text tables as people save them: any usual separator, with titles and empty rows."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

# A comma can be a decimal mark, and a space a part of a name, so these come last.
SEPARATORS = "\t", ";", "|", ",", " "
LINES_SAMPLED = 60


class Row(NamedTuple):
    line: int
    cells: list[str]


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not UTF-8; save it as UTF-8") from None


def find_separator(text: str) -> str:
    """The first that splits most of the first rows."""
    for separator in SEPARATORS:
        sample = islice(read_rows(text, separator), LINES_SAMPLED)
        widths = Counter(len(row.cells) > 1 for row in sample)
        if widths[True] > widths[False]:
            return separator
    return ","


def read_rows(text: str, separator: str | None = None) -> Iterator[Row]:
    """The rows that are not empty, with the spaces around each cell removed."""
    separator = separator or find_separator(text)
    lines = (line.strip(" ") for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(reader.line_num, stripped)
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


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
