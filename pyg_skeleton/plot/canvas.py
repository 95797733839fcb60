"""What all pictures share."""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from pyg_skeleton._utils.files import PathArg, write_whole
from pyg_skeleton._utils.terminal import printable

MAX_LABEL = 48

# As a decorator. Users' names stay text, even with dollar signs in them.
styled = matplotlib.rc_context(
    {
        "text.parse_math": False,
        "text.usetex": False,
        "font.size": 9,
        "axes.titlesize": 9,
        "figure.titlesize": 10,
        "legend.frameon": False,
        "axes.formatter.useoffset": False,  # A tick shows its whole number.
    }
)


def new_figure(width: float, height: float) -> Figure:
    """Outside pyplot, so it needs no display and no closing."""
    return Figure((width, height), dpi=110, layout="constrained")


def label(text: object) -> str:
    text = printable(text).replace("\n", " ")
    return text if len(text) <= MAX_LABEL else f"…{text[1 - MAX_LABEL :]}"


@styled
def save(picture: Figure | FuncAnimation, path: PathArg) -> None:
    """Writes a figure in the format of the path's ending, or an animation as a GIF."""
    suffix = Path(path).suffix.lower()
    endings = (
        [".png", ".svg", ".pdf", ".jpg"] if isinstance(picture, Figure) else [".gif"]
    )
    if suffix not in endings:
        raise ValueError(f"{path} must end in {' or '.join(endings)}")
    with TemporaryDirectory() as folder:
        draft = Path(folder, f"picture{suffix}")
        if isinstance(picture, Figure):
            picture.savefig(draft, bbox_inches="tight")
        else:
            picture.save(draft, "pillow")
        write_whole(path, draft.read_bytes())
