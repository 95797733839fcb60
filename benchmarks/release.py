"""The last release under another name, so that it can be timed in the same process."""

import shutil
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

COMMIT, NAME = "866b3dc", "released_skeleton"
ROOT = Path(__file__).parents[1]


@cache
def is_available():
    """It needs git and the project's history, unless it has been unpacked before."""
    folder = ROOT / "build" / "release"
    if not (folder / NAME).exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = ["git", "archive", "-o", folder / "a.tar", COMMIT, "pyg_skeleton"]
        if not shutil.which("git") or subprocess.run(command, cwd=ROOT).returncode:
            return False
        shutil.unpack_archive(folder / "a.tar", folder)
        for file in (folder / "pyg_skeleton").rglob("*.py"):
            file.write_bytes(file.read_bytes().replace(b"pyg_skeleton", NAME.encode()))
        (folder / "pyg_skeleton").rename(folder / NAME)
    sys.path.append(str(folder))
    return True


def module(name):
    return import_module(f"{NAME}.{name}")
