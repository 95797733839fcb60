from pathlib import Path
from typing import Annotated

from typer import Option

from pyg_skeleton.cli import options, output
from pyg_skeleton.files import check_new


def export(
    model: options.Model,
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    int8: Annotated[
        Path | None,
        Option(
            metavar="DATA",
            help="Quantise: calibrate on this data's training split, and report the "
            "change on its test split.",
        ),
    ] = None,
    layout: options.Layout = None,
    channels: options.Channels = None,
    protocol: options.Protocol = None,
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as ONNX, from raw keypoints to probabilities.

    It is checked against the model itself in ONNX Runtime first.
    """
    from pyg_skeleton import Recognizer
    from pyg_skeleton.export import export, int8_change

    if out.suffix.lower() != ".onnx":
        raise ValueError(f"{out} must end in .onnx")
    check_new(out, overwrite, inputs=[model])
    recognizer, change = Recognizer.load(model), None
    if int8 is None:
        exported = export(recognizer)
    else:
        data = options.open_for(
            model,
            recognizer,
            int8,
            protocol=protocol,
            layout=layout,
            channels=channels,
            skip_bad=skip_bad,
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
