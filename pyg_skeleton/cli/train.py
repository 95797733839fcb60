from pathlib import Path
from typing import Annotated

from typer import Option

from pyg_skeleton.cli import options, output


def train(
    data: options.Data,
    out: Annotated[Path, Option(help="The run folder to write.")],
    recipe: Annotated[
        str | None,
        Option(
            help="The network and its training settings: default, accurate, stgcn++, "
            "gstn-ntu, gstn-ucla, nastgcn, ctrgcn-ntu, dgstgcn-ntu, or a JSON file."
        ),
    ] = None,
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
    network: Annotated[
        str | None,
        Option(
            help="The network: compact, gstn, stgcn, nastgcn, stgcn++, ctrgcn, "
            "dgstgcn, or one that you have registered."
        ),
    ] = None,
    widths: Annotated[
        str | None, Option(help="The channels of each block, such as 32,64,128.")
    ] = None,
    streams: Annotated[
        str | None,
        Option(
            help="The input features: all, or some of "
            "joint,bone,joint_motion,bone_motion."
        ),
    ] = None,
    stacked: Annotated[
        bool | None,
        Option(
            "--stacked/--apart",
            help="Stack the streams as the channels of one network, or train a "
            "separate network on each.",
        ),
    ] = None,
    frames: Annotated[
        int | None, Option(help="The number of frames that each clip is resampled to.")
    ] = None,
    epochs: Annotated[
        int | None, Option(help="The number of passes over the training clips.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="The clips in a batch, over all processes together.")
    ] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    optimizer: Annotated[str | None, Option(help="Either sgd or adamw.")] = None,
    class_weights: Annotated[
        str | None,
        Option(help="Give balanced for a loss in which rare classes weigh more."),
    ] = None,
    flip: Annotated[
        bool | None,
        Option(
            help="Mirror half of the training clips. Leave it off if left and right "
            "tell your classes apart."
        ),
    ] = None,
    people: Annotated[
        int | None,
        Option(
            min=0,
            help="How many people of a clip the model uses, or 0 for all. The default "
            "is as many as the training clips usually have.",
        ),
    ] = None,
    validation: Annotated[
        float | None,
        Option(help="The share of training clips to hold out, such as 0.1."),
    ] = None,
    precision: Annotated[
        str | None,
        Option(
            help="float32, bfloat16, or auto, which is bfloat16 if the hardware has it."
        ),
    ] = None,
    compile: Annotated[
        bool | None, Option(help="Compile the network with torch.compile.")
    ] = None,
    seed: Annotated[
        int | None,
        Option(help="The seed of the weights, the batches and the augmentation."),
    ] = None,
    repeats: Annotated[
        int | None,
        Option(
            help="Train with this many seeds, and report the mean and the standard "
            "deviation."
        ),
    ] = None,
    folds: Annotated[
        str | None,
        Option(
            help="Cross-validate with this many folds, which keep each subject whole. "
            "Give all to leave out one subject at a time."
        ),
    ] = None,
    init: Annotated[
        Path | None, Option(help="A model file or run folder to fine-tune.")
    ] = None,
    resume: Annotated[
        bool,
        Option(
            "--resume", help="Continue the run at --out from its last finished epoch."
        ),
    ] = False,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    device: options.Device = None,
) -> None:
    """Train a model, and score it on the test split.

    Labelled clips train a recognizer, and a list of events trains a detector. The
    options from --network to --seed override the recipe's settings.
    """
    from pyg_skeleton import training
    from pyg_skeleton.runs.folder import MODEL

    if init and (network or widths or streams or frames or stacked is not None):
        raise ValueError(
            "--init takes the network, its widths, streams and frames from the model, "
            "so leave those options out"
        )
    changes = dict(  # noqa: C408
        network=network,
        widths=options.whole_numbers("--widths", widths) if widths else None,
        streams=streams and options.streams(streams),
        stacked=stacked,
        frames=frames,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        optimizer=optimizer,
        class_weights=class_weights,
        flip=flip,
        people=people,
        validation=validation,
        precision=precision,
        compile=compile,
        seed=seed,
    )
    run = training.train(
        data,
        out,
        recipe,
        init,
        resume,
        overwrite,
        workers,
        device=device,
        changes=changes,
        repeats=repeats,
        folds=folds and (int(folds) if folds.isdecimal() else folds.lower()),
        protocol=protocol,
        layout=layout,
        channels=channels,
        axes=axes,
        first=first,
        fps=fps,
        class_from=class_from,
        group_from=group_from,
        split_from=split_from,
        events=events,
        skip_bad=skip_bad,
    )
    if not output.is_main_process():
        return
    if "runs" in (metrics := run.metrics):
        output.print_study(metrics)
        output.say(f"Each run and its model has a folder in {out}")
        return
    if "fusion" in metrics:
        output.print_fusion(metrics["fusion"], metrics["fusion"]["names"])
    if "events" in metrics:
        output.print_events(metrics, metrics["data"])
    elif metrics["accuracy"] is not None:
        output.print_accuracy(metrics, metrics["data"])
    output.say(f"The model is in {out / MODEL}")
