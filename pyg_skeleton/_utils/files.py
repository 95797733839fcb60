"""Writing files so that a crash leaves the old one or the new one, never a part."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathArg = str | os.PathLike[str]


def check_new(path: Path, overwrite: bool, inputs: Iterable[PathArg] = ()) -> None:
    """Refuses, before any work, an output that cannot or should not be written."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path}: there is no folder {path.parent}")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if path.exists() and any(Path(p).exists() and path.samefile(p) for p in inputs):
        raise ValueError(f"{path} is an input, so it cannot be the output")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another, or use --overwrite")


def write_whole(path: PathArg, content: bytes) -> None:
    check_new(path := Path(path), overwrite=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: PathArg, content: object) -> None:
    write_whole(path, f"{json.dumps(content, indent=2)}\n".encode())


def check_version(content: Mapping[str, Any], latest: int) -> None:
    if content["version"] not in range(1, latest + 1):
        raise ValueError(
            f"it has the format version {content['version']}, and this release reads "
            f"up to {latest}. Upgrade pyg-skeleton"
        )


class ReadError(ValueError):
    """A file that cannot be read. The message names it, and the cause."""


@contextmanager
def reading(path: object, *errors: type[Exception]) -> Iterator[None]:
    """Puts the file's name on a ``ValueError``, and on any of ``errors``."""
    errors = (ValueError, *errors)
    try:
        yield
    except ReadError:
        raise
    except RecursionError:
        raise ReadError(f"{path}: it is nested too deeply") from None
    except errors as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ReadError(f"{path}: {cause}") from None
