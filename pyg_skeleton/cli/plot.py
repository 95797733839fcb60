from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from pyg_skeleton._utils.files import check_new
from pyg_skeleton.cli import options, output

if TYPE_CHECKING:
    from pyg_skeleton import Recognizer, SkeletonData

plot = Typer(
    help="Draw clips, layouts, runs, events, and what a model attends to.",
    no_args_is_help=True,
)

Clip = Annotated[
    Path, Argument(help="A keypoint file, or a folder with a file for each frame.")
]
Out = Annotated[Path, Option(help="The .png, .svg, .pdf or .jpg file to write.")]
Count = Annotated[int, Option(min=1, help="The number of poses to draw.")]
Member = Annotated[
    int, Option(min=0, help="The network of a fused model to draw, counted from 0.")
]


@plot.command(no_args_is_help=True)
def clip(
    clip: Clip,
    out: Annotated[Path, Option(help="A picture to write, or a .gif file to animate.")],
    poses: Count = 8,
    fps: options.Fps = None,
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    first: options.First = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a clip as a strip of poses, or as an animation."""
    from pyg_skeleton.io import read_recording

    draw = _plots(out, overwrite, clip, layout)
    recording = read_recording(clip, layout, channels, None, axes, fps, first)
    data, frames = recording.clip(name=clip.stem), recording.frames
    captions = [
        f"frame {n}"
        + ("" if (time := recording.seconds(n)) is None else f"\n{time:.2f} s")
        for n in frames
    ]
    if out.suffix.lower() != ".gif":
        _save(draw.poses(data, poses, captions), out)
        return
    rate = recording.fps / frames.step if recording.fps else 30
    _save(draw.animation(data, min(rate, 100), captions), out)


@plot.command(no_args_is_help=True)
def layout(
    layout: Annotated[str, Argument(help="A layout's name, or its JSON file.")],
    out: Out,
    strategy: Annotated[
        str, Option(help="The partition: spatial, distance or uniform.")
    ] = "spatial",
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a layout's joints and partitions."""
    from pyg_skeleton.layout import find_layout

    _save(_plots(out, overwrite, layout).partitions(find_layout(layout), strategy), out)


@plot.command(no_args_is_help=True)
def activation(
    model: options.Model,
    clip: Clip,
    out: Out,
    compare: Annotated[
        list[Path] | None, Option(help="Another model, to draw below the first.")
    ] = None,
    target: Annotated[
        str | None,
        Option(
            "--class", help="The class to explain. The default is the predicted one."
        ),
    ] = None,
    poses: Count = 8,
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    first: options.First = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Draw what each joint and frame adds to a class."""
    from pyg_skeleton import Recognizer
    from pyg_skeleton._utils.devices import pick_device

    draw = _plots(out, overwrite, model, clip, layout, *compare or [])
    one, data = _load(
        model, clip, device, layout=layout, channels=channels, axes=axes, first=first
    )
    others = {str(p): Recognizer.load(p, pick_device(device)) for p in compare or []}
    models = {str(model): one} | others if others else one
    _save(draw.activation(models, data, target, poses), out)


def _add_picture_of_one_network(name: str, picture: str, summary: str) -> None:
    @plot.command(name, help=summary, no_args_is_help=True)
    def command(
        model: options.Model,
        clip: Clip,
        out: Out,
        member: Member = 0,
        layout: options.Layout = None,
        channels: options.Channels = None,
        axes: options.Axes = None,
        first: options.First = None,
        overwrite: options.Overwrite = False,
        device: options.Device = None,
    ) -> None:
        draw = getattr(_plots(out, overwrite, model, clip, layout), picture)
        loaded = _load(
            model,
            clip,
            device,
            layout=layout,
            channels=channels,
            axes=axes,
            first=first,
        )
        _save(draw(*loaded, member), out)


_add_picture_of_one_network("attention", "attention", "Draw a GSTN's attention maps.")
_add_picture_of_one_network(
    "gates", "gates", "Draw an NA-STGCN's node-attention gates."
)
_add_picture_of_one_network("bones", "bone_scores", "Draw GNNExplainer's bone scores.")


@plot.command(no_args_is_help=True)
def curves(
    runs: Annotated[list[Path], Argument(help="Run folders.")],
    out: Out,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the loss and accuracy by epoch."""
    from pyg_skeleton.runs.folder import Run

    _save(_plots(out, overwrite).curves({str(run): Run(run) for run in runs}), out)


@plot.command(no_args_is_help=True)
def confusion(
    scores: Annotated[Path, Argument(help="A run folder, or a score file.")],
    out: Out,
    labels: Annotated[
        Path | None, Option(help="A file of labels, if the scores have none.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the confusion matrix of test scores."""
    from pyg_skeleton.fusion.score_files import read_scores

    _save(
        _plots(out, overwrite, scores, labels).confusion(read_scores(scores, labels)),
        out,
    )


@plot.command(no_args_is_help=True)
def events(
    model: options.Model,
    data: Annotated[Path, Argument(help="A list of events, or one recording.")],
    out: Out,
    split: Annotated[
        str, Option(help="The part of a list to draw: test, validation, train or all.")
    ] = "test",
    layout: options.Layout = None,
    channels: options.Channels = None,
    axes: options.Axes = None,
    first: options.First = None,
    fps: options.Fps = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Draw found events along time, beside the true ones."""
    from pyg_skeleton import Detector
    from pyg_skeleton._utils.devices import pick_device
    from pyg_skeleton.training.stored import score_file

    draw = _plots(out, overwrite, model, data, layout)
    detector = Detector.load(model, pick_device(device))
    reading = {"layout": layout, "channels": channels, "axes": axes, "first": first}
    _save(
        draw.events(score_file(data, model, detector, split, fps=fps, **reading)), out
    )


def _plots(out: Path, overwrite: bool, *inputs: Path | str | None) -> Any:
    check_new(out, overwrite, filter(None, inputs))
    from pyg_skeleton import plot

    return plot


def _load(
    model: Path, clip: Path, device: str | None, **options: str | None
) -> tuple["Recognizer", "SkeletonData"]:
    from pyg_skeleton import Recognizer
    from pyg_skeleton._utils.devices import pick_device

    recognizer = Recognizer.load(model, pick_device(device))
    return recognizer, recognizer.read(clip, **options)


def _save(picture: Any, out: Path) -> None:
    from pyg_skeleton.plot import save

    save(picture, out)
    output.say(f"Wrote {out}")
