"""Finding and reading raw files, loose or inside zip archives."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from pyg_skeleton._utils.files import ReadError
from pyg_skeleton.io.clip import check_size


class RawFile(NamedTuple):
    path: str
    member: str | None
    """Its name inside the archive at ``path``, if it is in one."""
    size: int
    stamp: int
    """Changes when the content does: a checksum, or the time of the change."""

    @property
    def name(self) -> str:
        return os.path.basename(self.member or self.path)

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path


class RawReader:
    """Reads raw files, opening each archive once. Use one in each process."""

    def __init__(self) -> None:
        self._archives: dict[str, ZipFile] = {}

    def read(self, file: RawFile) -> bytes:
        check_size(file.size)
        if file.member is None:
            return Path(file.path).read_bytes()
        if file.path not in self._archives:
            self._archives[file.path] = ZipFile(file.path)
        try:
            with self._archives[file.path].open(file.member) as member:
                return member.read(file.size + 1)
        except (BadZipFile, EOFError, RuntimeError, zlib.error) as error:
            raise ValueError(f"cannot be unpacked: {error}") from None


def find_files(root: Path, pattern: str) -> list[RawFile]:
    """The files whose whole name matches, in any letter case: at any depth below
    ``root``, and in the zip archives there. ``root`` may be an archive itself."""
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    found = []
    for path in [str(root)] if root.is_file() else _walk(root):
        name = os.path.basename(path)
        if matches(name):
            stat = os.stat(path)
            stamp = stat.st_mtime_ns + stat.st_ctime_ns
            found.append(RawFile(path, None, stat.st_size, stamp))
        elif name.lower().endswith(".zip") and not name.startswith("."):
            found += (file for file in _members(path) if matches(file.name))
    return found


def by_clip_name(files: Iterable[RawFile]) -> dict[str, RawFile]:
    """Files by their lower-case stem. An unpacked file hides its archived copy."""
    clips: dict[str, RawFile] = {}
    for file in sorted(files, key=lambda file: file.member is not None):
        first = clips.setdefault(file.name.rpartition(".")[0].lower(), file)
        same_kind = (first.member is None) == (file.member is None)
        if first is not file and same_kind and _differ(first, file):
            raise ReadError(f"{first} and {file} are two versions of one clip")
    return dict(sorted(clips.items()))


def _differ(first: RawFile, second: RawFile) -> bool:
    if first.member is not None:
        return (first.size, first.stamp) != (second.size, second.stamp)
    return RawReader().read(first) != RawReader().read(second)


def _walk(root: Path) -> Iterator[str]:
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if os.path.realpath(folder) in visited:
            subfolders.clear()
            continue
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (os.path.join(folder, name) for name in sorted(names))


def _members(path: str) -> list[RawFile]:
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
    except BadZipFile as error:
        raise ReadError(f"{path}: {error}; was its download cut short?") from None
    return [RawFile(path, m.filename, m.file_size, m.CRC) for m in members]
