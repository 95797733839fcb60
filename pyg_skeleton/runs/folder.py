"""The folder that holds a training run, or a fusion of runs."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pyg_skeleton._utils.files import PathArg, check_version, reading, write_json
from pyg_skeleton._utils.outputs import SETTINGS, is_run
from pyg_skeleton.runs.event_scores import EventScores
from pyg_skeleton.runs.scores import Scores, mean_of

FORMAT_VERSION = 2
HISTORY, METRICS = "history.json", "metrics.json"
SPLIT, DRAFT, LOCK = "split.json", ".next", ".lock"
MODEL, LAST_GOOD, STATE = (f"{n}.safetensors" for n in ("model", "last_good", "state"))
SCORES = {"test": "scores.npz", "validation": "validation_scores.npz"}
VERSION_1_RECIPE: dict[str, Any] = {
    "people": 0,
    "min_confidence": 0.0,
    "as_published": False,
    "floor": 0.0,
    "optimizer": "sgd",
    "class_weights": None,
    "batch_transforms": False,
    "averaging": 0.0,
    "distillation": 0.0,
    "members": [],
}
"""How version 1 went, in the settings that it lacks."""

Names = dict[str, list[str]]
"""The ids of the ``train``, ``validation``, ``test`` and ``unused`` clips."""


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """A run's JSON with all that its version lacks. It keeps that version's number."""
    if content.get("version") == 1 and "recipe" in content:
        return content | {"recipe": VERSION_1_RECIPE | content["recipe"]}
    if content.get("version") == 1 and "per_class" in content:
        return content | {"mean_class_accuracy": mean_of(content["per_class"])}
    return content


class Run:
    """A run folder. ``settings.json`` is written first and ``metrics.json`` last."""

    def __init__(self, path: PathArg) -> None:
        self.path = Path(path)

    @property
    def is_started(self) -> bool:
        return (self.path / SETTINGS).is_file()

    @property
    def is_finished(self) -> bool:
        """Whether training has ended and the model is written."""
        return (self.path / METRICS).is_file()

    @property
    def is_ours(self) -> bool:
        return is_run(self.path)

    @property
    def latest(self) -> "Run":
        """The run that is to replace this one, if that was interrupted; or this one."""
        draft = Run(self.path / DRAFT)
        return draft if draft.is_started else self

    @property
    def files(self) -> list[Path]:
        """The run's own files and its parts', in the order of their writing."""
        if not self.is_started:
            return []
        names = SPLIT, HISTORY, STATE, LAST_GOOD, MODEL, *SCORES.values(), METRICS
        inner = [file for part in self.parts for file in part.files]
        own = [self.path / name for name in names if (self.path / name).exists()]
        return [self.path / SETTINGS, *inner, *own]

    @property
    def split(self) -> Names | None:
        """The ids of the clips in each split."""
        if not (self.path / SPLIT).is_file():
            return None
        with reading(self.path / SPLIT, KeyError, TypeError):
            content = self._read(SPLIT)
            return {
                k: list(content[k]) for k in ("train", "validation", "test", "unused")
            }

    def keep_split(self, names: Names) -> None:
        if not (self.path / SPLIT).exists():
            self.write(SPLIT, names)

    @property
    def has_history(self) -> bool:
        return (self.path / HISTORY).is_file()

    @property
    def settings(self) -> dict[str, Any]:
        """The content of ``settings.json``."""
        return self._read(SETTINGS)

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of ``metrics.json``."""
        return self._read(METRICS)

    @property
    def history(self) -> list[dict[str, Any]]:
        """The figures of each finished epoch."""
        return self._read(HISTORY)["epochs"]

    @property
    def parts(self) -> list["Run"]:
        """The runs inside this one: one for each network, seed or fold."""
        names = self.settings.get("parts", [])
        return [Run(self.path / Path(name).name) for name in names if name.strip(".")]

    def scores(self, split: str = "test") -> Scores | None:
        """The scores of ``"test"`` or ``"validation"``, if the run has that split."""
        if not self.is_finished:
            raise FileNotFoundError(f"{self.path} holds no finished run")
        self.require_single()
        if "events" in self.metrics:
            raise ValueError(f"{self.path} is a detector's run, which scores no clips")
        path = self.path / SCORES[split]
        return Scores.load(path) if path.exists() else None

    def require_single(self) -> None:
        """Repeats and folds have no model and no scores of their own."""
        if (
            not (self.path / MODEL).exists()
            and self.is_ours
            and "study" in self.settings
        ):
            raise ValueError(
                f"{self.path} holds several runs. Choose one, such as "
                f"{self.parts[0].path}"
            )

    def write(self, name: str, content: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / name, {"version": FORMAT_VERSION, **content})

    def finish(
        self, scores: Mapping[str, Scores | EventScores], figures: dict[str, Any]
    ) -> None:
        """Writes each split's scores, and the test figures with these others."""
        for split, values in scores.items():
            if isinstance(values, Scores):
                values.save(self.path / SCORES[split])
        if "validation" in scores:
            figures = {"validation_accuracy": scores["validation"].accuracy} | figures
        test = scores["test"].metrics() if "test" in scores else {"accuracy": None}
        self.write(METRICS, test | figures)
        (self.path / STATE).unlink(missing_ok=True)

    def check_replaceable(self, asked: bool, needed: Iterable[PathArg] = ()) -> None:
        """Refuses a folder that holds anything but a run, a run unless that was
        ``asked`` for, and a run that holds any of the ``needed`` files."""
        if not self.is_started:
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise FileExistsError(f"{self.path} is neither empty nor a run folder")
            return
        settings = self.settings  # Refuses another program's file of that name.
        if not self.is_ours:
            raise FileExistsError(f"{self.path} is neither empty nor a run folder")
        own = {p.resolve() for file in self.files for p in (file, file.parent)}
        for path in needed:
            if Path(path).resolve() in own:
                raise ValueError(f"{path} is an input, so {self.path} cannot be output")
        if not asked:
            ways = "--resume or --overwrite" if "recipe" in settings else "--overwrite"
            raise FileExistsError(
                f"{self.path} already holds a run. Choose another folder, or use {ways}"
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK).acquire(timeout=0)
        except Timeout:
            raise FileExistsError(f"Another process is using {self.path}") from None
        with lock:
            yield

    @contextmanager
    def replaced(
        self, asked: bool, settings: dict[str, Any], resumable: bool = False
    ) -> Iterator["Run"]:
        """Holds the folder, and gives a run that is newly started with these settings.
        If there is an old one, it stays until the new one is whole."""
        with self.locked():
            self.check_replaceable(asked)
            if not self.is_started:
                self.write(SETTINGS, settings)
                yield self
                return
            old = self.settings.get("parts", [])
            for name in set(settings.get("parts", [])) - set(old):
                Run(self.path / name).check_replaceable(False)
            shutil.rmtree((draft := Run(self.path / DRAFT)).path, ignore_errors=True)
            try:
                draft.write(SETTINGS, settings)
                yield draft
                self._adopt(draft)
            finally:
                if not resumable:
                    shutil.rmtree(draft.path, ignore_errors=True)

    @contextmanager
    def resumed(self) -> Iterator["Run"]:
        """Holds the folder, and gives the run in it that was worked on last."""
        with self.locked():
            yield (latest := self.latest)
            if latest is not self:
                self._adopt(latest)

    def _adopt(self, draft: "Run") -> None:
        """By renaming alone, which is undone if it fails. Other files stay."""
        old, aside = self.files, draft.path / ".old"
        moves = [(file, aside / file.relative_to(self.path)) for file in reversed(old)]
        moves += [(f, self.path / f.relative_to(draft.path)) for f in draft.files]
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
        shutil.rmtree(draft.path, ignore_errors=True)
        for folder in sorted({file.parent for file in old} - {self.path}, reverse=True):
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                folder.rmdir()

    def _read(self, name: str) -> dict[str, Any]:
        with reading(self.path / name, KeyError, TypeError):
            content = json.loads((self.path / name).read_bytes())
            check_version(content, FORMAT_VERSION)
            return upgraded(content)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"
