from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyg_skeleton._utils.files import check_new, reading
from pyg_skeleton.cli import options, output


def convert(
    checkpoint: Annotated[
        Path, Argument(help="A checkpoint of ST-GCN, CTR-GCN, pyskl or mmaction2.")
    ],
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
    preset: Annotated[
        str,
        Option(
            help="The preprocessing that it was trained with: pyskl-3d, pyskl-2d, "
            "pyskl-3d-vanilla, pyskl-2d-vanilla, pyskl-hand, mmaction2-3d, "
            "mmaction2-2d, stgcn-ntu, stgcn-kinetics, 2s-agcn, ctrgcn or dgstgcn."
        ),
    ],
    stream: Annotated[
        str, Option(help="Its input: joint, bone, joint_motion or bone_motion.")
    ],
    layout: Annotated[
        str | None, Option(help="The skeleton, if it is not that of the preset.")
    ] = None,
    classes: Annotated[
        Path | None, Option(help="A text file with a class name on each line.")
    ] = None,
    image_size: Annotated[
        tuple[float, float] | None,
        Option(help="The width and height of your videos, for the 2D body presets."),
    ] = None,
    person_slots: Annotated[
        int | None,
        Option(min=1, help="The number of people that training clips were padded to."),
    ] = None,
    adaptive: Annotated[
        str | None,
        Option(
            help="The gcn_adaptive of pyskl's config: importance or offset. It is "
            "needed only if the weights do not show it."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn another tool's checkpoint into a model file.

    A checkpoint records neither its preprocessing nor its stream, so give both.
    """
    from pyg_skeleton.interop import presets

    check_new(out, overwrite, inputs=filter(None, [checkpoint, classes, layout]))
    names = None
    if classes is not None:
        with reading(classes):
            lines = classes.read_text("utf-8-sig").splitlines()
        names = [line.strip() for line in lines if line.strip()]
    recognizer = presets.convert(
        checkpoint, preset, stream, layout, names, image_size, person_slots, adaptive
    )
    recognizer.save(out)
    output.say(f"{out}: {recognizer}")
