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
        help="A folder with a subfolder for each class, a CSV list of clips or events, "
        "a table of labelled keypoints, NTU RGB+D, NW-UCLA, or a data set prepared by "
        "pyskl, mmaction2, ST-GCN or CTR-GCN."
    ),
]
Model = Annotated[Path, Argument(help="A model file, or a run folder.")]
Protocol = Annotated[
    str | None,
    Option(
        help="The split of NTU RGB+D: xsub60 (the default), xview60, xsub120 or "
        "xset120."
    ),
]
Layout = Annotated[
    str | None,
    Option(
        help="The skeleton: a name such as coco17, or a layout's JSON file. It is "
        "needed if the files do not name their joints."
    ),
]
Channels = Annotated[
    str | None,
    Option(
        help="The order of each joint's values in an array or a table without a "
        "header, such as xyz or xyc, where c is the confidence."
    ),
]
Axes = Annotated[
    str | None,
    Option(
        help="Negate, swap or scale the files' axes, as in x,-y or x,z,y or x/10,y/10."
    ),
]
First = Annotated[
    str | None,
    Option(help="The first axis of an array with four axes: people or frames."),
]
Fps = Annotated[
    float | None,
    Option(help="The frame rate. It overrides the one in the files, if they have one."),
]
ClassFrom = Annotated[
    str | None,
    Option(
        help="Where the classes are: the name of a column, or a level of folders, "
        "counted from 1 at the top."
    ),
]
GroupFrom = Annotated[
    str | None,
    Option(
        help="Where the subjects or other groups are: a column, a level of folders, "
        "or none. A group is never divided between training and testing."
    ),
]
SplitFrom = Annotated[
    str | None,
    Option(
        help="Where the names train, val and test are: a column, a level of folders, "
        "or none."
    ),
]
Events = Annotated[
    str | None,
    Option(
        help="What to do with a list that has start and end columns: detect finds "
        "events (the default), cut takes each event as a clip, and ignore takes each "
        "file as a clip."
    ),
]
Device = Annotated[
    str | None,
    Option(
        help="The device, such as cpu or cuda:1. The default is CUDA if it is "
        "available."
    ),
]
Force = Annotated[
    bool,
    Option(
        "--force",
        help="Accept keypoints whose direction or size is unlike that of the training "
        "clips.",
    ),
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable clips.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
Workers = Annotated[
    int | None,
    Option(
        min=0,
        help="The number of processes that load data. The default is none on a CPU, "
        "and up to 8 with a GPU.",
    ),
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
            raise ValueError(f"{warning}. Use --force to go on anyway") from None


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
