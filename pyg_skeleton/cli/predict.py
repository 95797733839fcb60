import csv
import io
import json
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pyg_skeleton.cli import options, output
from pyg_skeleton.files import check_new, write_whole

if TYPE_CHECKING:
    from pyg_skeleton.prediction import Prediction

Record = dict[str, Any]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def predict(
    model: options.Model,
    paths: Annotated[list[Path], Argument(help="Keypoint files, or folders of them.")],
    per_person: Annotated[
        bool, Option("--per-person", help="Label each person alone.")
    ] = False,
    timeline: Annotated[
        bool, Option("--timeline", help="Label a long recording in windows.")
    ] = False,
    window: Annotated[
        int | None,
        Option(min=1, help="Frames in a window; by default, a usual training clip's."),
    ] = None,
    stride: Annotated[
        int | None, Option(min=1, help="Frames between windows; by default, half.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many classes to give.")] = 3,
    layout: options.Layout = None,
    channels: options.Channels = None,
    format: Annotated[
        Format | None, Option(case_sensitive=False, help="By default, --out's ending.")
    ] = None,
    out: Annotated[Path | None, Option(help="A .json or .csv file to write.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Label recordings.

    A file that cannot be read is reported, the others are labelled, and the exit
    status is 1.
    """
    import torch

    from pyg_skeleton import Recognizer
    from pyg_skeleton.io.clip import Hints
    from pyg_skeleton.prediction import label, read_all

    if out is not None:
        check_new(out, overwrite, inputs=[model, *paths])
        format = format or Format.__members__.get(out.suffix.lower()[1:])
        if format in (None, Format.table):
            raise ValueError(f"{out} must end in .json or .csv, or --format say which")
    hints, errors = Hints.of(layout, channels, None), []
    recognizer = Recognizer.load(model, "cuda" if torch.cuda.is_available() else "cpu")
    if timeline or stride:
        window = window or recognizer.window

    def report(error: Exception) -> None:
        errors.append(error)
        output.complain("error", error)

    recordings = read_all(paths, recognizer, report, hints.layout, channels)
    predictions = label(recognizer, recordings, per_person, window, stride)
    records = [_record(prediction, top) for prediction in predictions]
    if format in (None, Format.table):
        _print(records, per_person)
    elif records:
        text = _as_json(records) if format == Format.json else _as_csv(records)
        if out is None:
            print(text, end="")
        else:
            write_whole(out, text.encode(errors="backslashreplace"))
    raise Exit(bool(errors))


def _record(prediction: "Prediction", top: int) -> Record:
    best = list(prediction.probabilities.items())[:top]
    return {
        "file": prediction.source,
        "person": prediction.person,
        "first_frame": prediction.first_frame,
        "last_frame": prediction.last_frame,
        "label": prediction.label,
        "probability": best[0][1] if best else None,
        "top": dict(best),
        "note": None if best else "no person",
    }


def _print(records: list[Record], per_person: bool) -> None:
    rows = []
    for record in records:
        others = list(record["top"].items())[1:]
        rows.append(
            [
                record["file"],
                *[record["person"] or ""] * per_person,
                f"{record['first_frame']}-{record['last_frame']}",
                record["label"] or "(no person)",
                output.percent(record["probability"], 1),
                ", ".join(f"{name} {share:.1%}" for name, share in others),
            ]
        )
    if rows:
        headings = ["File", *["Person"] * per_person, "Frames", "Class", "Probability"]
        output.print_table([*headings, "Next"], rows)


def _as_json(records: list[Record]) -> str:
    return f"{json.dumps(records, indent=2)}\n"


def _as_csv(records: list[Record]) -> str:
    ranks = range(2, max(len(record["top"]) for record in records) + 1)
    plain = [key for key in records[0] if key != "top"]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        plain + [f"{k}_{n}" for n in ranks for k in ("label", "probability")]
    )
    for record in records:
        others = [value for pair in list(record["top"].items())[1:] for value in pair]
        others += [None] * (2 * len(ranks) - len(others))
        writer.writerow(_inert([*(record[key] for key in plain), *others]))
    return text.getvalue()


def _inert(cells: Iterable[object]) -> list[object]:
    """A spreadsheet runs a cell that starts like a formula, unless a quote is first."""
    texts = (
        output.printable(cell) if isinstance(cell, str) else cell for cell in cells
    )
    return [
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@")
        else cell
        for cell in texts
    ]
