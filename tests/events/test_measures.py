from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_skeleton.runs.event_scores import EventScores, Timeline


@st.composite
def segments(draw):
    cuts = sorted(draw(st.sets(st.integers(0, 40), max_size=9)))
    rows = [(draw(st.integers(-1, 1)), a, b) for a, b in pairwise(cuts)]
    return [row for row in rows if row[0] >= 0]


def scores_of(*pairs):
    arrays = [[np.array(own, int).reshape(-1, 3) for own in pair] for pair in pairs]
    return EventScores([Timeline("", range(40), *own) for own in arrays], "ab")


@cache
def distance(a, b):
    if not (a and b):
        return len(a + b)
    swap = distance(a[1:], b[1:]) + (a[0] != b[0])
    return min(swap, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)


def plain_hits(true, found, overlap):
    taken = set()
    for label, *own in found:
        frames, best, match = set(range(*own)), 0, None
        for row in true:
            other = set(range(*row[1:]))
            share = len(frames & other) / len(frames | other)
            if row[0] == label and share > best:
                best, match = share, row
        if best >= overlap:
            taken.add(match)
    return len(taken)


@given(st.lists(st.tuples(segments(), segments()), min_size=1, max_size=3))
def test_measures_equal_their_definitions(pairs):
    metrics, edits, right = scores_of(*pairs).metrics(), [], 0
    for pair in pairs:
        a, b = (tuple(row[0] for row in own) for own in pair)
        edits.append(1 - distance(a, b) / max(len(a), len(b), 1))
        a, b = ({t: c for c, *ends in own for t in range(*ends)} for own in pair)
        right += sum(a.get(t) == b.get(t) for t in range(40))
    assert metrics["edit"] == pytest.approx(np.mean(edits))
    assert metrics["accuracy"] == pytest.approx(right / (40 * len(pairs)))
    total = sum(len(own) for pair in pairs for own in pair)
    for percent in 10, 25, 50:
        hits = sum(plain_hits(*pair, percent / 100) for pair in pairs)
        assert metrics[f"f1@{percent}"] == (2 * hits / total if total else 1)


def test_rows_that_touch_are_two_events_and_a_hit_has_no_second_choice():
    true = [(0, 0, 10), (0, 10, 20)]
    merged = scores_of((true, [(0, 0, 20)])).metrics()
    assert merged["accuracy"] == 1
    assert merged["edit"] == 0.5
    assert merged["per_class"]["a"] == {"found": 1, "missed": 1, "false": 0}
    assert scores_of((true, [(0, 0, 3), (0, 3, 13)])).f1(10) == 0.5
