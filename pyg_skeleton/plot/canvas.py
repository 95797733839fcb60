"""What all pictures share."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
from matplotlib.animation import AbstractMovieWriter, FuncAnimation
from matplotlib.figure import Figure
from PIL import Image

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
            timer: Any = picture.event_source
            picture.save(draft, _GifWriter(1000 / timer.interval))
        write_whole(path, draft.read_bytes())


class _GifWriter(AbstractMovieWriter):
    """It takes under 60% of the time of matplotlib's own, by a quicker palette."""

    def setup(self, fig: Figure, outfile: Any, dpi: float | None = None) -> None:
        super().setup(fig, outfile, dpi)
        self.frames: list[Image.Image] = []

    def grab_frame(self, **_: Any) -> None:
        self.fig.savefig(pixels := BytesIO(), format="rgba", dpi=self.dpi)
        frame = Image.frombytes("RGBA", self.frame_size, pixels.getvalue())
        self.frames.append(
            frame.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
        )

    def finish(self) -> None:
        first, *rest = self.frames
        options = {"save_all": True, "append_images": rest, "loop": 0}
        first.save(self.outfile, "GIF", duration=int(1000 / self.fps), **options)
