from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pyg_skeleton._utils.classes import titles
from pyg_skeleton.cli import options, output

MAX_CLASSES_IN_MATRIX = 20


def evaluate(
    model: options.Model,
    data: options.Data,
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    first: options.First = None,
    fps: options.Fps = None,
    class_from: options.ClassFrom = None,
    group_from: options.GroupFrom = None,
    split_from: options.SplitFrom = None,
    events: options.Events = None,
    protocol: options.Protocol = None,
    skip_bad: options.SkipBad = False,
    split: Annotated[
        str,
        Option(
            help="The clips to score: test, validation or train. For your own data, "
            "it can also be all."
        ),
    ] = "test",
    samplings: Annotated[
        int,
        Option(
            help="Multi-clip testing: average the logits over this many samplings of "
            "each clip's frames."
        ),
    ] = 1,
    out: Annotated[
        Path | None, Option(help="A folder to write metrics.json and scores.npz to.")
    ] = None,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Score a model on labelled clips, or on a list of events.

    For a recognizer it prints top-1, top-5, each class's accuracy and the confusion
    matrix. For a detector it prints F1, frame accuracy, the edit score and each class's
    events.

    If the data has no split of its own, it scores the clips that the run held out. If
    the model was trained on other data, it scores all clips.
    """
    from pyg_skeleton import Detector, training
    from pyg_skeleton._utils.devices import pick_device
    from pyg_skeleton.prediction.model import TrainedModel
    from pyg_skeleton.runs.folder import Run
    from pyg_skeleton.training.stored import open_for_model

    if out is not None:
        Run(out).check_replaceable(overwrite, needed=[model, data])
    trained: Any = TrainedModel.load(model)
    splits = open_for_model(
        data,
        model,
        trained,
        protocol=protocol,
        layout=layout,
        channels=channels,
        axes=axes,
        first=first,
        fps=fps,
        events=events,
        class_from=class_from,
        group_from=group_from,
        split_from=split_from,
        skip_bad=skip_bad,
    )
    is_known = len(trained.trained_on) or splits.has_made_split
    train_set = None if is_known or split in ("train", "all") else splits.train or None
    with options.refusing_mismatch(force):
        if isinstance(trained, Detector):
            detector = trained.to(pick_device(device))
            scores: Any = training.evaluate_events(detector, splits[split])
        else:
            scores = training.evaluate(
                trained, splits[split], train_set, samplings, workers, device=device
            )
    if not output.is_main_process():
        return
    if out is not None:
        settings = {"model": str(model), "data": splits.source, "split": split}
        with Run(out).replaced(overwrite, settings | {"samplings": samplings}) as run:
            run.finish({"test": scores}, {"data": splits.description})
    for note in splits.notes:
        output.say(note)
    metrics = scores.metrics()
    if isinstance(trained, Detector):
        output.print_events(metrics, splits.description, split)
    else:
        _print_classes(scores, metrics)
        output.print_accuracy(metrics, splits.description, split)


def _print_classes(scores: Any, metrics: dict[str, Any]) -> None:
    confusion, classes = scores.confusion(), scores.classes
    shown = [n for n, row in enumerate(confusion) if row.any() or confusion[:, n].any()]
    columns = shown if len(shown) <= MAX_CLASSES_IN_MATRIX else []
    rows, names = [], titles(classes)
    for number in shown:
        name, counts = classes[number], confusion[number]
        row = [
            number,
            names[name],
            counts.sum(),
            output.percent(metrics["per_class"][name]),
        ]
        others = counts.copy()
        others[number] = 0
        mistake = names[classes[others.argmax()]] if others.any() else ""
        rows.append(row + ([counts[n] or "." for n in columns] or [mistake]))
    last = [f"as {number}" for number in columns] or ["Most often taken for"]
    output.print_table(["", "Class", "Clips", "Accuracy", *last], rows)
