"""Turning raw files into a store: once, in parallel, and again if they change."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from filelock import FileLock
from torch.utils.data import DataLoader

from pyg_skeleton.datasets.raw import RawFile, RawReader
from pyg_skeleton.datasets.store import FORMAT_VERSION, ClipStore
from pyg_skeleton.files import ReadError
from pyg_skeleton.io.clip import Arrays
from pyg_skeleton.progress import progress_bar

Parser = Callable[[bytes], Arrays]

FILES_PER_TASK = 32
MAX_ERRORS_SHOWN = 50


def prepare(
    title: str,
    root: Path,
    files: dict[str, RawFile],
    parse: Parser,
    cache_dir: str | os.PathLike[str] | None = None,
    num_workers: int | None = None,
    log: bool = True,
) -> ClipStore:
    """The store of ``files``, which replaces any older one of this title and root."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "pyg_skeleton")
    cache_dir = cache_dir or os.environ.get("PYG_SKELETON_CACHE") or usual
    cache = Path(cache_dir).expanduser().resolve()
    home = cache / f"{title}-{_digest(root.resolve())}"
    state = [(name, file.size, file.stamp) for name, file in files.items()]
    store = ClipStore(home / _digest((FORMAT_VERSION, state)))

    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home}.lock"):
        if not store.is_complete():
            store.write(_parse_all(title, files, parse, num_workers, log))
            for other in home.iterdir():
                if other != store.path:
                    shutil.rmtree(other, ignore_errors=True)
        return store.open()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _parse_all(
    title: str,
    files: dict[str, RawFile],
    parse: Parser,
    num_workers: int | None,
    log: bool,
) -> Iterator[tuple[str, Arrays]]:
    if num_workers is None:
        # A few files are read before processes would have started.
        num_workers = min(torch.get_num_threads(), len(files) // (4 * FILES_PER_TASK))
    # A loader is an ordered parallel map that reads only a little ahead.
    tasks = DataLoader(
        _ParsedFiles(list(files.values()), parse),
        batch_size=FILES_PER_TASK,
        num_workers=num_workers if num_workers > 1 else 0,
        collate_fn=list,
        generator=torch.Generator(),
    )
    results = (result for task in tasks for result in task)
    errors = []
    with progress_bar(log) as bar:
        names = bar.track(files, description=f"Preparing {title}")
        for name, result in zip(names, results, strict=True):
            if isinstance(result, str):
                errors.append(result)
            elif not errors:
                yield name, result
    if errors:
        count = f"{len(errors)} of the {len(files)} files cannot be read:"
        raise ReadError("\n  ".join([count, *errors[:MAX_ERRORS_SHOWN]]))


class _ParsedFiles(torch.utils.data.Dataset):
    """Each file's arrays, or else what is wrong with it."""

    def __init__(self, files: list[RawFile], parse: Parser) -> None:
        self.files = files
        self.parse = parse
        self.reader = RawReader()

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Arrays | str:
        try:
            return self.parse(self.reader.read(self.files[index]))
        except (OSError, ValueError) as error:
            return f"{self.files[index]}: {error}"
