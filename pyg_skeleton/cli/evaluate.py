from pathlib import Path
from typing import Annotated

from typer import Option

from pyg_skeleton.cli import options, output

MAX_CLASSES_IN_MATRIX = 20


def evaluate(
    model: options.Model,
    data: options.Data,
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    first: options.First = None,
    class_from: options.ClassFrom = None,
    group_from: options.GroupFrom = None,
    split_from: options.SplitFrom = None,
    protocol: options.Protocol = None,
    skip_bad: options.SkipBad = False,
    split: Annotated[
        str, Option(help="test, validation, train, or all of the clips.")
    ] = "test",
    samplings: Annotated[
        int, Option(help="Multi-clip testing: choices of frames to average over.")
    ] = 1,
    out: Annotated[
        Path | None, Option(help="A folder for metrics.json and scores.npz.")
    ] = None,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Score a model on labelled clips.

    Prints top-1, top-5, each class's accuracy and the confusion matrix. Of data with no
    split of its own, it scores the run's test clips, or all if the model never saw it.
    """
    from pyg_skeleton import Recognizer, training
    from pyg_skeleton._utils.classes import titles
    from pyg_skeleton.runs.folder import Run
    from pyg_skeleton.training.stored import open_for_model

    if out is not None:
        Run(out).check_replaceable(overwrite, needed=[model, data])
    recognizer = Recognizer.load(model)
    splits = open_for_model(
        data,
        model,
        recognizer,
        protocol=protocol,
        layout=layout,
        channels=channels,
        axes=axes,
        first=first,
        class_from=class_from,
        group_from=group_from,
        split_from=split_from,
        skip_bad=skip_bad,
    )
    is_known = len(recognizer.trained_on) or splits.has_made_split
    train_set = None if is_known or split in ("train", "all") else splits.train or None
    with options.refusing_mismatch(force):
        scores = training.evaluate(
            recognizer, splits[split], train_set, samplings, workers, device=device
        )
    if not output.is_main_process():
        return
    if out is not None:
        settings = {"model": str(model), "data": splits.source, "split": split}
        with Run(out).replaced(overwrite, settings | {"samplings": samplings}) as run:
            run.finish({"test": scores}, {"data": splits.description})

    metrics, confusion = scores.metrics(), scores.confusion()
    shown = [n for n, row in enumerate(confusion) if row.any() or confusion[:, n].any()]
    columns = shown if len(shown) <= MAX_CLASSES_IN_MATRIX else []
    rows, names = [], titles(recognizer.classes)
    for number in shown:
        name, counts = recognizer.classes[number], confusion[number]
        row = [
            number,
            names[name],
            counts.sum(),
            output.percent(metrics["per_class"][name]),
        ]
        others = counts.copy()
        others[number] = 0
        mistake = names[recognizer.classes[others.argmax()]] if others.any() else ""
        rows.append(row + ([counts[n] or "." for n in columns] or [mistake]))
    last = [f"as {number}" for number in columns] or ["Most often taken for"]
    for note in splits.notes:
        output.say(note)
    output.print_table(["", "Class", "Clips", "Accuracy", *last], rows)
    output.print_accuracy(metrics, splits.description, split)
