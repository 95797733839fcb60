"""Matching a file's joints to a layout's, by their names or their numbers."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import takewhile

from pyg_skeleton.io.hints import Hints
from pyg_skeleton.layout import Layout
from pyg_skeleton.layout.names import Words, joint_key, words

# What Kinect, OpenPose and MediaPipe call joints that the built-in layouts have.
_MAKERS = {
    "spinebase|hipcenter|midhip": "pelvis",
    "spinemid": "spine",
    "spineshoulder|shouldercenter": "thorax",
    "handwrist": "handroot",
    "pose(landmark)?|finger|hand(?=thumb|index|middle|ring|pinky)": "",
    "pinky(?=.)": "little",
    "(?<=thumb)cmc|(?<!thumb)mcp": "1",
    "mcp|pip": "2",
    "(?<=thumb)ip|dip": "3",
    "(?<!hand)tip": "4",
}


@lru_cache(maxsize=2**14)
def _makers_key(name: str) -> str:
    key = joint_key(name)
    for theirs, ours in _MAKERS.items():
        key = re.sub(theirs, ours, key)
    return key


def match_joints(
    names: Sequence[str], hints: Hints, some: bool = False
) -> tuple[Layout, list[int]]:
    """The layout, and for each of its joints, which of ``names`` it is.

    With ``some``, named joints can be a part of the given layout's; others are -1.
    """
    joints, given = list(map(words, names)), hints.layout or hints.fallback
    places = zip(*joints, strict=False)  # A shared start, as in PoseLandmark.NOSE.
    prefix = len(list(takewhile(lambda place: len(set(place)) == 1, places)))
    spellings: list[tuple[Callable[[str], str], dict[str, int]]] = [
        (key, {key(" ".join(joint[skip:])): at for at, joint in enumerate(joints)})
        for key in (joint_key, _makers_key)
        for skip in sorted({0, prefix})
    ]
    built_in = map(Layout.named, Layout.names())
    whole = [layout for layout in built_in if layout.num_joints == len(joints)]
    options = [(layout, False) for layout in filter(None, [given, *whole])]
    for layout, is_part in options + ([(given, True)] if some and given else []):
        for key, found in spellings:
            wanted = list(map(key, layout.joints))
            fits = (
                found.keys() <= set(wanted) if is_part else found.keys() >= set(wanted)
            )
            if fits and len(set(wanted)) == len(wanted):
                return layout, [found.get(name, -1) for name in wanted]

    series = numbered(joints)
    sizes = [len(own) for own in series]
    if given and sizes.count(given.num_joints) == 1:
        return given, series[sizes.index(given.num_joints)]
    if given and sum(sizes) == given.num_joints:
        return given, [joint for own in series for joint in own]
    if sizes == [len(joints)]:
        hints.given_layout(len(joints))
    cause = f"its joints are those of none of the layouts {Layout.names()}"
    if given and sum(sizes) == len(joints):
        cause = f"it cannot be told which of its series of {sizes} joints are {given}"
    elif given:
        lacking = [j for j in given.joints if joint_key(j) not in spellings[0][1]]
        cause = f"it has no x and y for the joints {lacking[:8]} of {given.name!r}"
    raise ValueError(
        f"{cause}. Give the layout: save this as layout.json, add each bone as a pair "
        f"of names, and pass --layout layout.json\n"
        + json.dumps({"joints": list(names), "bones": []}, ensure_ascii=False)
    )


def numbered(joints: Sequence[Words]) -> list[list[int]]:
    """Each series of joints that differ only in a number, which runs from 0 or 1."""
    series: dict[Words, dict[int, int]] = defaultdict(dict)
    for index, joint in enumerate(joints):
        if places := [at for at, word in enumerate(joint) if word.isdigit()]:
            at = places[-1]
            series[joint[:at] + joint[at + 1 :]][int(joint[at])] = index
    for own in series.values():
        first = min(1, *own)
        gaps = set(range(first, first + len(own))) - own.keys()
        if gaps and len(own) == len(joints):
            raise ValueError(f"its joints are numbered, and it lacks joint {min(gaps)}")
    runs = (own for own in series.values() if max(own) - min(1, *own) < len(own))
    return [[own[number] for number in sorted(own)] for own in runs]
