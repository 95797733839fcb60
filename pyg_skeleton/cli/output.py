"""What the commands print. Users' text stays text: no markup and no escape codes."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from pyg_skeleton._utils.classes import titles
from pyg_skeleton._utils.terminal import printable


def is_main_process() -> bool:
    """Launchers number their processes in this variable."""
    return os.environ.get("RANK", "0") == "0"


def say(text: object) -> None:
    print(printable(text))


def complain(level: str, problem: object) -> None:
    if isinstance(problem, OSError) and problem.filename and problem.strerror:
        problem = f"{problem.filename}: {problem.strerror}"
    print(f"{level}: {printable(problem)}", file=sys.stderr)


def percent(share: float | None, digits: int = 2) -> str:
    return "" if share is None else f"{share:.{digits}%}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned, and never wrapped or cut, so that a row is a line for grep too."""
    table = [
        [printable(v).replace("\n", " ") for v in row] for row in [headings, *rows]
    ]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for row in table:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())


def print_accuracy(metrics: Mapping[str, Any], data: str, split: str = "test") -> None:
    say(
        f"{split.capitalize()} accuracy: {percent(metrics['accuracy'])} (standard "
        f"error {100 * metrics['standard_error']:.1f} points, top-5 "
        f"{percent(metrics['top5'])}) on {metrics['clips']:,} clips; {data}"
    )
    shown = titles(list(shares := metrics["per_class"]))
    worst = min((name for name in shares if shares[name] is not None), key=shares.get)
    text = f"Mean over classes: {percent(metrics['mean_class_accuracy'])}"
    if shares[worst] < 1:
        text += f"; the worst is {shown[worst]}, with {percent(shares[worst])}"
    say(text)
    if duplicates := metrics.get("duplicates"):
        rest = metrics["accuracy_without_duplicates"]
        without = "" if rest is None else f" Without them: {percent(rest)}"
        seen = "equal a training clip, or share frames with one"
        say(f"{duplicates:,} of these clips {seen}.{without}")


def print_events(metrics: Mapping[str, Any], data: str, split: str = "test") -> None:
    rows = ([name, *counts.values()] for name, counts in metrics["per_class"].items())
    print_table(["Class", "Found", "Missed", "False"], rows)
    f1 = ", ".join(f"{metrics[f'f1@{k}']:.3f} at {k}%" for k in (10, 25, 50))
    count = metrics["recordings"]
    say(
        f"{split.capitalize()} F1 by overlap: {f1}, on {metrics['events']:,} events in "
        f"{count:,} recording{'s' * (count != 1)}; {data}"
    )
    accuracy = percent(metrics["accuracy"])
    say(f"Frame accuracy: {accuracy}; edit score: {metrics['edit']:.3f}")
    if duplicates := metrics["duplicates"]:
        say(f"{duplicates:,} of these share frames with a training recording")


def print_study(metrics: Mapping[str, Any]) -> None:
    headings = {
        "accuracy": "Accuracy",
        "mean_class_accuracy": "Mean over classes",
        "clips": "Clips",
    }
    if "f1@50" in metrics:
        headings = {"f1@50": "F1@50", "accuracy": "Frame accuracy", "events": "Events"}
    runs, (main, second, count) = metrics["runs"], headings
    rows = [
        (name, percent(own[main]), percent(own[second]), own[count], own["data"])
        for name, own in runs.items()
    ]
    print_table(["Run", *headings.values(), "Data"], rows)
    say(
        f"Mean {main.replace('f1', 'F1')}: {percent(metrics[main])}, with a standard "
        f"deviation of {100 * metrics['spread']:.1f} points over {len(runs)} runs"
    )


def print_fusion(fusion: Mapping[str, Any], names: Sequence[str]) -> None:
    streams = zip(names, fusion["streams"], fusion["weights"], strict=True)
    rows = [(name, percent(share), f"{weight:g}") for name, share, weight in streams]
    rows.append(("Equal weights", percent(fusion["equal"]), ""))
    rows.append(("Searched weights", percent(fusion["searched"]), fusion["search"]))
    print_table(["Stream", "Accuracy", "Weight"], rows)
