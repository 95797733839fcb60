"""Joints' names, however they are spelt."""

import re
from functools import lru_cache

Words = tuple[str, ...]

_SIDES = {"l": "left", "r": "right"}


@lru_cache(maxsize=2**14)  # The files of a data set share their headings.
def words(heading: str) -> Words:
    """``"LShoulder_X (px)"`` gives left, shoulder and x."""
    heading = re.sub(r"\s*[(\[][^\W\d]{1,12}[)\]]$", "", heading[:200])
    heading = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[LR])(?=[A-Z][a-z])", " ", heading)
    found = re.findall(r"[0-9]+|[^\W\d_]+", heading.casefold())
    return tuple(_SIDES.get(word, word) for word in found)


@lru_cache(maxsize=2**14)
def joint_key(name: str) -> str:
    """The same for all spellings of a joint's name, with the side first or last."""
    return re.sub("^(.+)(left|right)$", r"\2\1", "".join(words(name))) or name
