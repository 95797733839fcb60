import csv
import io
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pyg_skeleton._utils.classes import actions, titles
from pyg_skeleton._utils.files import check_new, write_whole
from pyg_skeleton.cli import options, output

if TYPE_CHECKING:
    from pyg_skeleton.prediction.timeline import Prediction

Record = dict[str, Any]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def predict(
    model: options.Model,
    paths: Annotated[list[Path], Argument(help="Keypoint files, or folders of them.")],
    per_person: Annotated[
        bool, Option("--per-person", help="Label each person separately.")
    ] = False,
    timeline: Annotated[
        bool, Option("--timeline", help="Label a long recording in sliding windows.")
    ] = False,
    window: Annotated[
        int | None,
        Option(
            min=1,
            help="The frames in a window. By default it lasts as long as the median "
            "training clip.",
        ),
    ] = None,
    stride: Annotated[
        int | None,
        Option(min=1, help="The frames between windows. The default is half a window."),
    ] = None,
    top: Annotated[
        int, Option(min=1, help="How many of the most likely classes to show.")
    ] = 3,
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    first: options.First = None,
    fps: options.Fps = None,
    format: Annotated[
        Format | None,
        Option(
            case_sensitive=False,
            help="The output format. The default follows the extension of --out.",
        ),
    ] = None,
    out: Annotated[Path | None, Option(help="A .json or .csv file to write.")] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Label recordings, or find and count their events.

    Each file is read with the options that the training files of its format had. A file
    that cannot be read, or whose keypoints are unlike the training clips, is reported.
    The other files are still labelled, and the exit status is then 1.
    """
    from pyg_skeleton import Detector
    from pyg_skeleton._utils.devices import pick_device
    from pyg_skeleton.io.formats import frames_in
    from pyg_skeleton.prediction.model import TrainedModel
    from pyg_skeleton.prediction.timeline import find_events, label, read_all

    errors: list[Exception] = []

    def report(error: Exception) -> None:
        errors.append(error)
        output.complain("error", error)

    clips = _find(paths, report)
    if out is not None:
        frames = (file for clip in clips if clip.is_dir() for file in frames_in(clip))
        inputs = [*options.model_files(model), *clips, *frames, Path(layout or model)]
        check_new(out, overwrite, inputs)
        format = format or Format.__members__.get(out.suffix.lower()[1:])
        if format in (None, Format.table):
            raise ValueError(
                f"{out} must end in .json or .csv, unless you give --format"
            )
    trained: Any = TrainedModel.load(model, pick_device(device))
    if (is_detector := isinstance(trained, Detector)) and (window or stride):
        raise ValueError(f"{model} is a detector, which has no --window or --stride")
    recordings = read_all(
        clips,
        trained,
        report,
        force,
        layout=layout,
        channels=channels,
        axes=axes,
        first=first,
        fps=fps,
    )
    if is_detector:
        found = list(find_events(trained, recordings, per_person))
    else:
        windows = window, stride, timeline or stride is not None
        found = list(label(trained, recordings, per_person, *windows, warn=False))
    records = _records(found, top, actions(trained.classes))
    # A recording without events gets no row.
    rows = [own for own in records if own["label"] or not is_detector]
    if format in (None, Format.table):
        _print(rows, titles(trained.classes))
    elif records:
        text = _as_json(rows) if format == Format.json else _as_csv(records[0], rows)
        if out is None:
            print(text, end="")
        else:
            write_whole(out, text.encode(errors="backslashreplace"))
            output.say(f"Wrote {out}")
    if is_detector and found:
        is_piped = out is None and format not in (None, Format.table)
        with redirect_stdout(sys.stderr if is_piped else sys.stdout):
            _print_counts(found, trained.classes)
    raise Exit(bool(errors))


def _find(paths: list[Path], report: Callable[[Exception], None]) -> list[Path]:
    from pyg_skeleton.io.finding import NO_KEYPOINTS, Survey

    clips = []
    for path in paths:
        try:
            survey = Survey(path)
        except OSError as error:
            report(error)
            continue
        clips += survey.clips
        if not survey.clips:
            report(
                ValueError(
                    "; it has ".join([f"{path} has no keypoint files", *survey.notes])
                )
            )
        elif NO_KEYPOINTS in survey.unused:
            output.complain(
                "warning", f"not used in {path}: {survey.note(NO_KEYPOINTS)}"
            )
    return clips


def _records(
    predictions: list["Prediction"], top: int, actions: dict[str, str]
) -> list[Record]:
    """All with the same keys. Seconds are there if any file has a frame rate."""
    is_timed = any(one.first_second is not None for one in predictions)
    records = []
    for one in predictions:
        best = list(one.probabilities.items())[:top]
        times = {"first_second": one.first_second, "last_second": one.last_second}
        record = {
            "file": one.source,
            "person": one.person,
            "first_frame": one.first_frame,
            "last_frame": one.last_frame,
            **{key: t and round(t, 3) for key, t in times.items() if is_timed},
            "label": one.label,
            **({"action": actions.get(one.label or "")} if actions else {}),
            "probability": best[0][1] if best else None,
            "top": dict(best),
            "note": one.note,
        }
        records.append(record)
    return records


def _print(records: list[Record], names: dict[str, str]) -> None:
    rows = []
    for record in records:
        others = list(record["top"].items())[1:]
        first, last = record.get("first_second"), record.get("last_second")
        rows.append(
            {
                "File": record["file"],
                "Person": record["person"] or "",
                "Frames": f"{record['first_frame']}-{record['last_frame']}",
                "Seconds": "" if first is None else f"{first:.2f}-{last:.2f}",
                "Class": names.get(record["label"], "(no person)"),
                "Probability": output.percent(record["probability"], 1),
                "Next": ", ".join(f"{names[name]} {p:.1%}" for name, p in others),
                "Note": (record["label"] and record["note"]) or "",
            }
        )
    if rows:
        headings = [key for key in rows[0] if any(row[key] for row in rows)]
        output.print_table(headings, ([row[key] for key in headings] for row in rows))


def _print_counts(found: list["Prediction"], classes: list[str]) -> None:
    counts = defaultdict[tuple, Counter](Counter)
    for one in found:
        counts[one.source, one.person][one.label] += 1
    rows = []
    for (source, person), own in counts.items():
        text = ", ".join(f"{name}: {own[name]}" for name in classes if own[name])
        where = source if person is None else f"{source}, person {person}"
        rows.append([where, sum(own[name] for name in classes), text])
    output.say("")
    output.print_table(["File", "Events", "Of each class"], rows)


def _as_json(records: list[Record]) -> str:
    return f"{json.dumps(records, indent=2)}\n"


def _as_csv(example: Record, records: list[Record]) -> str:
    ranks = range(2, max((len(own["top"]) for own in records), default=0) + 1)
    plain = [key for key in example if key != "top"]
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
