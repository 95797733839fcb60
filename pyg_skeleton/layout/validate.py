"""Checks on a layout's fields, with errors that name the joint or bone."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

MAX_JOINTS = 4096


def validated(fields: dict[str, Any]) -> dict[str, Any]:
    """The same fields as tuples, with each joint given by its index."""
    if not isinstance(fields["name"], str):
        raise ValueError("'name' must be text")
    if fields["rough_depth"] not in (None, True, False):
        raise ValueError("'rough_depth' must be true or false")
    names = _joint_names(fields["joints"])
    indices = {name: index for index, name in enumerate(names)}

    def joint(value: Any, what: str) -> int:
        if isinstance(value, str) and value in indices:
            return indices[value]
        # Other tools write an index as 3.0 or "3".
        index = str(value).removesuffix(".0")
        if index.isdecimal() and int(index) < len(names):
            return int(index)
        raise ValueError(
            f"{what} refers to joint {value!r}, which is neither a name in "
            f"'joints' nor an index from 0 to {len(names) - 1}"
        )

    def pair(value: Any, kind: str) -> tuple[int, int]:
        what = f"{kind} {value!r}"
        ends = [joint(end, what) for end in _listed(value, what)]
        if len(ends) != 2:
            raise ValueError(f"{what} must have exactly two joints")
        if ends[0] == ends[1]:
            raise ValueError(f"{what} joins {names[ends[0]]!r} to itself")
        return ends[0], ends[1]

    bones = tuple(pair(bone, "bone") for bone in _listed(fields["bones"], "'bones'"))
    for i, j in _repeated(tuple(sorted(bone)) for bone in bones):
        raise ValueError(
            f"bone ({i}, {j}) between {names[i]!r} and {names[j]!r} is listed twice"
        )
    flips = _listed(fields["flip_pairs"], "'flip_pairs'")
    flip_pairs = tuple(pair(flip, "flip pair") for flip in flips)
    for i in _repeated(end for flip in flip_pairs for end in flip):
        raise ValueError(f"joint {names[i]!r} is in more than one flip pair")

    result = {**fields, "joints": names, "bones": bones, "flip_pairs": flip_pairs}
    result["center"] = joint(fields["center"], "'center'")
    optional = {"origin": joint, "root": joint, "spine": pair, "shoulders": pair}
    for key, check in optional.items():
        if fields[key] is not None:
            result[key] = check(fields[key], repr(key))
    return result


def _joint_names(joints: Any) -> tuple[str, ...]:
    names = _listed(joints, "'joints'")
    if not 1 <= len(names) <= MAX_JOINTS:
        raise ValueError(f"it needs 1 to {MAX_JOINTS} joints (got {len(names)})")
    for name in names:
        if not isinstance(name, str):
            raise ValueError(f"joint {name!r} must be a name, as text")
    for name in _repeated(names):
        raise ValueError(f"joint {name!r} is listed twice")
    return tuple(names)


def _listed(value: Any, what: str) -> list[Any]:
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        raise ValueError(f"{what} must be a list")
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _repeated(values: Iterable[Any]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]
