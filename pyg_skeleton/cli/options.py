"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from pyg_skeleton import Recognizer
    from pyg_skeleton.datasets import Splits

Data = Annotated[
    Path,
    Argument(
        help="Class folders, a CSV list of clips, NTU RGB+D, NW-UCLA, or another "
        "tool's prepared set."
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
    str | None, Option(help="For bare numbers: xy, xyz, xyc or xyzc; c is confidence.")
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable clips.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
Workers = Annotated[
    int | None, Option(min=0, help="Loader processes; by default, none on a CPU.")
]


def open_for(
    model: Path, recognizer: "Recognizer", data: Path, **given: Any
) -> "Splits":
    """Data to score a model on. If its run trained on that, it is read as then."""
    from pyg_skeleton.datasets import Splits
    from pyg_skeleton.run import Run

    run = Run(model if model.is_dir() else model.parent)
    source = run.settings.get("data", {}) if run.is_finished else {}
    source = source if source.get("path") == str(data.resolve()) else {}
    return Splits.open_as(data, source, fallback=recognizer.layout, **given)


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
