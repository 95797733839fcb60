"""Arguments that several commands share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path,
    Argument(
        help="Class folders, a CSV list of clips or events, a table of labelled "
        "keypoints, NTU RGB+D, NW-UCLA, or another tool's prepared set."
    ),
]
Model = Annotated[Path, Argument(help="A model file, or a run folder.")]
Protocol = Annotated[
    str | None,
    Option(help="For NTU: xsub60 (the default), xview60, xsub120 or xset120."),
]
Layout = Annotated[
    str | None,
    Option(
        help="A layout's name, such as coco17, or its JSON file; needed where the "
        "files do not tell it."
    ),
]
Channels = Annotated[
    str | None,
    Option(help="For bare numbers: their order, as in xyc; c is confidence."),
]
Axes = Annotated[
    str | None,
    Option(help="Swap, negate or scale the files' axes: x,-y or x,z,y or x/10,y/10."),
]
First = Annotated[
    str | None,
    Option(help="For an array of four axes: whether people or frames come first."),
]
Fps = Annotated[
    float | None, Option(help="Frames a second, in place of any that the files give.")
]
ClassFrom = Annotated[
    str | None,
    Option(help="The list's column, or the level of folders from 1, with the classes."),
]
GroupFrom = Annotated[
    str | None,
    Option(
        help="Likewise for subjects or other groups that a split keeps whole; or none."
    ),
]
SplitFrom = Annotated[
    str | None, Option(help="Likewise for train, val and test; or none.")
]
Events = Annotated[
    str | None,
    Option(
        help="For a list with starts and ends: detect its events, cut them out as "
        "clips, or ignore those columns."
    ),
]
Device = Annotated[
    str | None, Option(help="Such as cpu or cuda:1; by default, CUDA if there is one.")
]
Force = Annotated[
    bool,
    Option(
        "--force", help="Take keypoints that are plainly unlike the training clips."
    ),
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable clips.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
Workers = Annotated[
    int | None, Option(min=0, help="Loader processes; by default, none on a CPU.")
]


def model_files(model: Path) -> list[Path]:
    """A model file, and the files of the run that it belongs to."""
    from pyg_skeleton.runs.folder import MODEL, Run

    run = Run(model if model.is_dir() else model.parent)
    return [model, run.path / MODEL, *(run.files if run.is_ours else [])]


@contextmanager
def refusing_mismatch(force: bool) -> Iterator[None]:
    """Where Python warns of data that is unlike the training clips, commands stop."""
    from pyg_skeleton.runs.profile import MismatchWarning

    with warnings.catch_warnings(
        action="ignore" if force else "error", category=MismatchWarning
    ):
        try:
            yield
        except MismatchWarning as warning:
            raise ValueError(f"{warning}; --force takes it as it is") from None


def whole_numbers(option: str, text: str) -> tuple[int, ...]:
    if not all(item.isdecimal() and int(item) > 0 for item in _items(text)):
        raise ValueError(f"{option} takes positive whole numbers (got {text!r})")
    return tuple(map(int, _items(text)))


def streams(text: str) -> tuple[str, ...]:
    from pyg_skeleton.transforms import STREAMS

    names = _items(text.lower().replace("-", "_"))
    return STREAMS if names == ["all"] else tuple(names)


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()
