"""Telling our own outputs from a user's data."""

import json
import re
from contextlib import suppress
from pathlib import Path

SETTINGS = "settings.json"
_PREDICTIONS = re.compile(rb"(?si)file.*person.*first_frame.*last_frame.*probability")


def is_run(folder: Path) -> bool:
    """Whether it is a run, and not a folder with another ``settings.json``."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        keys = json.loads((folder / SETTINGS).read_bytes()).keys()
        return "version" in keys and not keys.isdisjoint(["recipe", "sources", "model"])
    return False


def is_predictions(start: bytes) -> bool:
    """Whether a file that starts like this was written by ``predict --out``."""
    return b"first_frame" in start.lower() and bool(_PREDICTIONS.search(start[:1024]))
