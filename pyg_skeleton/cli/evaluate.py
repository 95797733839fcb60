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
) -> None:
    """Score a model on labelled clips.

    Prints top-1, top-5, each class's accuracy and the confusion matrix.
    """
    from pyg_skeleton import Recognizer, training
    from pyg_skeleton.run import Run

    if out is not None:
        Run(out).check_replaceable(overwrite, needed=[model, data])
    recognizer = Recognizer.load(model)
    splits = options.open_for(
        model,
        recognizer,
        data,
        protocol=protocol,
        layout=layout,
        channels=channels,
        skip_bad=skip_bad,
    )
    train_set = (
        None
        if len(recognizer.trained_on) or split in ("train", "all")
        else splits.train
    )
    scores = training.evaluate(recognizer, splits[split], train_set, samplings, workers)
    if not output.is_main_process():
        return
    if out is not None:
        settings = {"model": str(model), "data": splits.source, "split": split}
        with Run(out).replaced(overwrite, settings | {"samplings": samplings}) as run:
            run.finish({"test": scores}, {"data": splits.description})

    metrics, confusion = scores.metrics(), scores.confusion()
    shown = [n for n, row in enumerate(confusion) if row.any() or confusion[:, n].any()]
    columns = shown if len(shown) <= MAX_CLASSES_IN_MATRIX else []
    rows = []
    for number in shown:
        name, counts = recognizer.classes[number], confusion[number]
        row = [number, name, counts.sum(), output.percent(metrics["per_class"][name])]
        others = counts.copy()
        others[number] = 0
        mistake = recognizer.classes[others.argmax()] if others.any() else ""
        rows.append(row + ([counts[n] or "." for n in columns] or [mistake]))
    last = [f"as {number}" for number in columns] or ["Most often taken for"]
    output.print_table(["", "Class", "Clips", "Accuracy", *last], rows)
    output.print_accuracy(metrics, splits.description, split)
