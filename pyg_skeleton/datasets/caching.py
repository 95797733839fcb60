"""Turning raw files into a store: once, in parallel, and again if they change."""

import hashlib
import os
import shutil
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch.utils.data import DataLoader

from pyg_skeleton._utils.files import PathArg, ReadError
from pyg_skeleton._utils.terminal import progress_bar
from pyg_skeleton._utils.workers import worker_options
from pyg_skeleton.datasets.raw import RawFile, RawReader
from pyg_skeleton.datasets.store import FORMAT_VERSION, ClipStore, NamedArrays
from pyg_skeleton.io.clip import Arrays

About = dict[str, Any]

FILES_PER_TASK = 32
MAX_ALIKE = 20


@dataclass(frozen=True)
class Preparation:
    """The options that all data sets take.

    Args:
        cache_dir: Where stores go. (default: ``$PYG_SKELETON_CACHE``, or the user's
            cache folder)
        num_workers: Parsing processes. (default: as many as torch has threads)
        log: Whether to show a progress bar in a terminal.
        skip_bad: Whether to leave out unreadable clips with a warning, where
            otherwise they are an error.
    """

    cache_dir: PathArg | None = None
    num_workers: int | None = None
    log: bool = True
    skip_bad: bool = False

    def store(
        self,
        title: str,
        root: Path,
        state: object,
        clips: Callable[[About], NamedArrays],
    ) -> ClipStore:
        """The store for this ``state`` of the raw files. If there is none, it is made
        of ``clips``, and replaces any older one of this title and root.

        ``clips`` adds what is wrong with a clip to ``about["bad"]``.
        """
        cache_dir = self.cache_dir or os.environ.get("PYG_SKELETON_CACHE") or _usual()
        cache = Path(cache_dir).expanduser().resolve()
        home = cache / f"{title}-{_digest(root.resolve())}"
        store = ClipStore(home / _digest((FORMAT_VERSION, state)))

        if not self._is_ready(store):  # A cache that is built needs no writing.
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{home}.lock"):
                if not self._is_ready(store := ClipStore(store.path)):
                    about: About = {"bad": []}
                    store.write(self._checked(clips(about), about["bad"]), about)
                    for other in set(home.iterdir()) - {store.open().path}:
                        shutil.rmtree(other, ignore_errors=True)
        if bad := store.about["bad"]:
            text = "\n  ".join([f"Skipping {len(bad)} unreadable clips:", *bad])
            warnings.warn(text, stacklevel=3)
        return store

    def store_of_bytes(
        self,
        title: str,
        root: Path,
        files: dict[str, RawFile],
        parse: Callable[[bytes], Arrays],
    ) -> ClipStore:
        state = [(name, file.size, file.stamp) for name, file in files.items()]
        read = partial(_parse_bytes, RawReader(), parse)
        return self.store(
            title, root, state, lambda about: self.parse(title, files, read, about)
        )

    def parse[T](
        self,
        title: str,
        files: dict[str, RawFile],
        parse: Callable[[RawFile], T],
        about: About,
    ) -> Iterator[tuple[str, T]]:
        """Parses the files in parallel, and yields the good ones in order."""
        workers = self.num_workers
        if workers is None:
            # A few files are read before processes would have started.
            workers = min(torch.get_num_threads(), len(files) // (4 * FILES_PER_TASK))
        # A loader is an ordered parallel map that reads only a little ahead.
        tasks = DataLoader(
            _ParsedFiles(list(files.values()), parse),
            batch_size=FILES_PER_TASK,
            collate_fn=list,
            generator=torch.Generator(),
            **worker_options(workers if workers > 1 else 0),
        )
        results = (result for task in tasks for result in task)
        with progress_bar(self.log) as bar:
            names = bar.track(files, description=f"Preparing {title}")
            for name, result in zip(names, results, strict=True):
                if isinstance(result, str):
                    about["bad"].append(result)
                else:
                    yield name, result

    def _is_ready(self, store: ClipStore) -> bool:
        return store.is_complete() and (self.skip_bad or not store.about["bad"])

    def _checked(self, clips: NamedArrays, bad: list[str]) -> NamedArrays:
        good = 0
        for clip in clips:
            good += 1
            if self.skip_bad or not bad:
                yield clip
        if bad and not (self.skip_bad and good):
            count = f"{len(bad)} of the {len(bad) + good} files cannot be read"
            advice = "; --skip-bad leaves them out" if good else ""
            raise ReadError("\n  ".join([f"{count}{advice}:", *_grouped(bad)]))


def _usual() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("pyg_skeleton", appauthor=False)


def _grouped(errors: list[str]) -> list[str]:
    """Where many files fail for one cause, as for lack of a layout, it is said once."""
    by_cause = defaultdict(list)
    for error in errors:
        by_cause[error.rpartition(": ")[2]].append(error)
    lines = []
    for same in by_cause.values():
        shown = 1 if "\n" in same[0] else MAX_ALIKE  # It offers a layout to fill in.
        lines += same[:shown]
        if len(same) > shown:
            lines.append(f"... and {len(same) - shown} more for the same cause")
    return lines


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _parse_bytes(
    reader: RawReader, parse: Callable[[bytes], Arrays], file: RawFile
) -> Arrays:
    return parse(reader.read(file))


class _ParsedFiles(torch.utils.data.Dataset):
    """What each file holds, or else what is wrong with it."""

    def __init__(self, files: list[RawFile], parse: Callable[[RawFile], Any]) -> None:
        self.files = files
        self.parse = parse

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        try:
            return self.parse(self.files[index])
        except (OSError, ValueError) as error:
            return f"{self.files[index]}: {getattr(error, 'strerror', None) or error}"
