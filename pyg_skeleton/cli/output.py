"""What the commands print. Users' text stays text: no markup and no escape codes."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pyg_skeleton.progress import printable

UNWRAPPED = 10_000


def is_main_process() -> bool:
    """Launchers number their processes in this variable."""
    return os.environ.get("RANK", "0") == "0"


def say(text: object) -> None:
    print(printable(text))


def complain(level: str, problem: object) -> None:
    if isinstance(problem, OSError) and problem.filename and problem.strerror:
        problem = f"{problem.filename}: {problem.strerror}"
    print(f"{level}: {printable(problem)}", file=sys.stderr)


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else UNWRAPPED).print(table)


def print_accuracy(metrics: Mapping[str, Any], data: str, split: str = "test") -> None:
    say(
        f"{split.capitalize()} accuracy: {percent(metrics['accuracy'])} (standard "
        f"error {100 * metrics['standard_error']:.1f} points, top-5 "
        f"{percent(metrics['top5'])}) on {metrics['clips']:,} clips; {data}"
    )
    if duplicates := metrics.get("duplicates"):
        rest = metrics["accuracy_without_duplicates"]
        without = "" if rest is None else f" Without them: {percent(rest)}"
        say(f"{duplicates:,} of these clips equal a training clip.{without}")


def print_fusion(fusion: Mapping[str, Any], names: Sequence[str]) -> None:
    streams = zip(names, fusion["streams"], fusion["weights"], strict=True)
    rows = [(name, percent(share), f"{weight:g}") for name, share, weight in streams]
    rows.append(("Equal weights", percent(fusion["equal"]), ""))
    rows.append(("Searched weights", percent(fusion["searched"]), fusion["search"]))
    print_table(["Stream", "Accuracy", "Weight"], rows)
