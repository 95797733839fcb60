from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pyg_skeleton._utils.files import check_new
from pyg_skeleton.cli import options, output


def export(
    model: options.Model,
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    int8: Annotated[
        Path | None,
        Option(
            metavar="DATA",
            help="Quantise to int8. It calibrates on this data's training split, and "
            "reports the change in accuracy on its test split.",
        ),
    ] = None,
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    first: options.First = None,
    class_from: options.ClassFrom = None,
    group_from: options.GroupFrom = None,
    split_from: options.SplitFrom = None,
    protocol: options.Protocol = None,
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
    device: Annotated[
        str, Option(help="The device on which the model runs for the check.")
    ] = "cpu",
    force: options.Force = False,
) -> None:
    """Write a model as ONNX, from raw keypoints to probabilities.

    Before the file is written, it is run in ONNX Runtime and compared with the model.
    """
    from pyg_skeleton._utils.devices import pick_device
    from pyg_skeleton.datasets.selection import Selection
    from pyg_skeleton.export import export, int8_change
    from pyg_skeleton.prediction.model import TrainedModel
    from pyg_skeleton.training.evaluation import warn_of_mismatch
    from pyg_skeleton.training.stored import open_for_model

    if out.suffix.lower() != ".onnx":
        raise ValueError(f"{out} must end in .onnx")
    check_new(out, overwrite, inputs=filter(None, [model, layout, int8]))
    recognizer: Any = TrainedModel.load(model, pick_device(device))
    if int8 is not None and recognizer.kind == "detector":
        raise ValueError(f"{model} is a detector, and --int8 is for recognizers")
    change = None
    if int8 is None:
        exported = export(recognizer)
    else:
        data = open_for_model(
            int8,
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
        with options.refusing_mismatch(force):
            warn_of_mismatch(
                recognizer, Selection.of(data.test or data.train, recognizer.classes)
            )
        exported = export(recognizer, data.train or data["test"])
        change = int8_change(recognizer, exported, data.test or data.train)
    exported.save(out)
    output.say(
        f"{out}: {out.stat().st_size / 1e6:.1f} MB. In float32, its probabilities are "
        f"within {exported.error:.0e} of the model's."
    )
    if change is not None:
        output.say(
            f"Accuracy on {change.clips:,} {'test' if data.test else 'training'} "
            f"clips: {change.before:.2%} in float32 and {change.after:.2%} in int8 "
            f"({100 * (change.after - change.before):+.2f} points). The two agree on "
            f"{change.agreement:.2%}."
        )
