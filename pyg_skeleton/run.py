"""The folder that holds a training run, or a fusion of runs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from pyg_skeleton.files import PathArg, check_version, reading, write_json
from pyg_skeleton.scores import Scores

FORMAT_VERSION = 1
SETTINGS, HISTORY, METRICS = "settings.json", "history.json", "metrics.json"
MODEL, LAST_GOOD, STATE = (f"{n}.safetensors" for n in ("model", "last_good", "state"))
SCORES = {"test": "scores.npz", "validation": "validation_scores.npz"}


class Run:
    """A run folder. ``settings.json`` is written first and ``metrics.json`` last."""

    def __init__(self, path: PathArg) -> None:
        self.path = Path(path)

    @property
    def is_started(self) -> bool:
        return (self.path / SETTINGS).is_file()

    @property
    def is_finished(self) -> bool:
        return (self.path / METRICS).is_file()

    @property
    def has_history(self) -> bool:
        return (self.path / HISTORY).is_file()

    @property
    def settings(self) -> dict[str, Any]:
        return self._read(SETTINGS)

    @property
    def metrics(self) -> dict[str, Any]:
        return self._read(METRICS)

    @property
    def history(self) -> list[dict[str, Any]]:
        """The figures of each finished epoch."""
        return self._read(HISTORY)["epochs"]

    @property
    def parts(self) -> list["Run"]:
        """The runs inside this one: one for each stream, if they train apart."""
        names = self.settings.get("parts", [])
        return [Run(self.path / Path(name).name) for name in names if name.strip(".")]

    def scores(self, split: str = "test") -> Scores | None:
        """The scores of ``"test"`` or ``"validation"``, if the run has that split."""
        if not self.is_finished:
            raise FileNotFoundError(f"{self.path} holds no finished run")
        path = self.path / SCORES[split]
        return Scores.load(path) if path.exists() else None

    def write(self, name: str, content: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / name, {"version": FORMAT_VERSION, **content})

    def finish(self, scores: dict[str, Scores], figures: dict[str, Any]) -> None:
        """Writes each split's scores, and the test figures with these others."""
        for split, values in scores.items():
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
        for path in needed:
            if Path(path).resolve().is_relative_to(self.path.resolve()):
                raise ValueError(f"{path} is an input, so {self.path} cannot be output")
        if not asked:
            ways = "--resume or --overwrite" if "recipe" in settings else "--overwrite"
            raise FileExistsError(
                f"{self.path} already holds a run. Choose another folder, or use {ways}"
            )

    def clear(self) -> None:
        """Removes the run's own files, and no others."""
        if not self.is_started:
            return
        for name in METRICS, STATE, HISTORY, MODEL, LAST_GOOD, *SCORES.values():
            (self.path / name).unlink(missing_ok=True)
        for part in self.parts:
            part.clear()
            with suppress(OSError):
                part.path.rmdir()
        (self.path / SETTINGS).unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise FileExistsError(f"Another process is using {self.path}") from None
        with lock:
            yield

    @contextmanager
    def replaced(self, asked: bool, settings: dict[str, Any]) -> Iterator[Self]:
        """Holds the folder, newly started with these settings."""
        with self.locked():
            self.check_replaceable(asked)
            old = self.settings.get("parts", []) if self.is_started else []
            for name in set(settings.get("parts", [])) - set(old):
                Run(self.path / name).check_replaceable(False)
            self.clear()
            self.write(SETTINGS, settings)
            yield self

    def _read(self, name: str) -> dict[str, Any]:
        with reading(self.path / name, KeyError, TypeError):
            content = json.loads((self.path / name).read_bytes())
            check_version(content, FORMAT_VERSION)
        return content

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"
