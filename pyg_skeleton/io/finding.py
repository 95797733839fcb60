"""Finding the clips in a folder, and accounting for all else that it holds."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from pyg_skeleton._utils.delimited import natural
from pyg_skeleton._utils.files import PathArg
from pyg_skeleton._utils.outputs import SETTINGS, is_predictions, is_run
from pyg_skeleton.io.formats import SUFFIXES, frames_in

NO_KEYPOINTS = "JSON files without keypoints"
EXAMPLES = 3
SMALL_BYTES = 2**14
_KEYPOINT_KEYS = {"people", "instance_info", "data", "skeletons", "keypoints"}


class Survey:
    """The clips at any depth in a folder; or the path, if it is no folder.

    Attributes:
        clips: In natural order.
        unused: All else, by what it is.
    """

    def __init__(self, path: PathArg) -> None:
        self.root = Path(path)
        self.clips: list[Path] = []
        self.unused: dict[str, list[Path]] = defaultdict(list)
        if self.root.is_dir():
            self._walk(self.root, frozenset())
        else:
            self.clips.append(self.root)

    def note(self, kind: str) -> str:
        paths = self.unused[kind]
        names = [path.relative_to(self.root).as_posix() for path in paths[:EXAMPLES]]
        return f"{kind}: {some_of(names, len(paths))}"

    @property
    def notes(self) -> list[str]:
        return [self.note(kind) for kind, paths in self.unused.items() if paths]

    def _walk(self, folder: Path, above: frozenset[Path]) -> None:
        if (real := folder.resolve()) in above:  # Links can run in a circle.
            return
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: natural(entry.name))
        frames = {path.name for path in frames_in(folder)}
        self.clips += [folder] * bool(frames)
        for entry in entries:
            is_hidden = entry.name.startswith((".", "__MACOSX", "__pycache__"))
            if entry.is_dir():
                self._enter(folder / entry.name, is_hidden, above | {real})
            elif not is_hidden and entry.name not in frames:
                path = folder / entry.name
                kind = "files among a clip's frames" if frames else _kind(path)
                (self.unused[kind] if kind else self.clips).append(path)

    def _enter(self, folder: Path, is_hidden: bool, above: frozenset[Path]) -> None:
        if is_hidden or is_run(folder):
            self.unused["hidden folders" if is_hidden else "runs"].append(folder)
            return
        count = len(self.clips)
        self._walk(folder, above)
        if len(self.clips) == count:
            self.unused["folders without clips"].append(folder)


def find_clips(path: PathArg) -> list[Path]:
    """The clips at any depth in a folder, in natural order; or the path, if it is one.

    Hidden files, those of other endings, runs and predictions are left out.
    """
    return Survey(path).clips


def some_of(names: list[str], count: int | None = None) -> str:
    more = (len(names) if count is None else count) - EXAMPLES
    return ", ".join(names[:EXAMPLES]) + f" and {more:,} more" * (more > 0)


def _kind(path: Path) -> str | None:
    """What a file is, if it is plainly no clip. A damaged one is left to its reader."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        return "files with other endings"
    if suffix in (".npy", ".skeleton"):
        return None
    with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        if is_predictions((start := file.read(SMALL_BYTES))[:1024]):
            return "predictions"
        if suffix == ".json" and len(start) < SMALL_BYTES:
            keys = (
                content.keys() if isinstance(content := json.loads(start), dict) else ()
            )
            if (keys or path.name == SETTINGS) and _KEYPOINT_KEYS.isdisjoint(keys):
                return NO_KEYPOINTS
    return None
