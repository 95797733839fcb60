"""Taking a share of clips out of a set, so that they say how a model generalises."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.io.finding import some_of

MAX_SHARE = 0.6
GAP_SHARE = 0.05


@dataclass(frozen=True)
class Holdout:
    """Masks of clips, and how they came about.

    Attributes:
        held: The clips that are taken out.
        gap: Those on neither side, since they lie between two blocks.
        is_grouped: Whether any clip had a group.
        in_runs: Whether runs of stills took the place of groups.
        tied: The number of clips that share frames with another.
        in_blocks: The classes that had too few groups, and were split in blocks.
        whole: The classes that were too small to give any clip.
    """

    held: np.ndarray
    gap: np.ndarray
    is_grouped: bool
    in_runs: bool
    tied: int
    in_blocks: list[int]
    whole: list[int]

    def method(self, group: str) -> str:
        group = "runs of stills" if self.in_runs else group
        ways = [f"by {group}" if self.is_grouped or self.in_runs else "stratified"]
        return " and ".join(ways + ["in blocks"] * bool(self.in_blocks))

    def notes(self, classes: Sequence[str], split: str) -> list[str]:
        notes = []
        if self.tied:
            notes.append(
                f"{self.tied:,} clips share frames with another. No {split} clip "
                "shares any with a training clip"
            )
        if self.in_blocks:
            notes.append(
                f"Too few groups or recordings to keep them apart, so the {split} "
                "clips are a last block, whose accuracy says less about new ones: "
                f"{some_of([classes[n] for n in self.in_blocks])}. A gap of "
                f"{self.gap.sum():,} clips is not used"
            )
        if self.whole:
            names = some_of([classes[n] for n in self.whole])
            notes.append(f"Too few separate clips for any to be {split} clips: {names}")
        return notes


def hold_out(
    labels: Sequence[int],
    groups: Sequence[str | None],
    hashes: Hashes,
    share: float,
    seed: int = 0,
    are_stills: bool = False,
) -> Holdout:
    """About ``share`` of the clips, with some of each class, and some of each left.

    A group stays on one side, and so do clips that share frames. A class that cannot
    be split so gives its last clips, and those just before them are left out. Stills
    that follow each other are near copies, so each run of a class is a group, unless
    there are others.
    """
    y, ties, is_grouped = np.asarray(labels, int), hashes.ties(), any(groups)
    in_runs = are_stills and not is_grouped
    units = units_of(runs_of(y) if in_runs else groups, ties)
    held = np.isin(units, _choose(units, y, share, np.random.default_rng(seed)))

    rows = _rows_of_classes(y)
    lacking = sorted(rows.keys() - set(y[held].tolist()))
    in_blocks = [label for label in lacking if len(rows[label]) > 2]
    while True:
        block, gap = _blocks([rows[label] for label in in_blocks], hashes, share)
        lost = rows.keys() - set(y[~(held | block | gap)].tolist())
        if not lost:
            break
        in_blocks = sorted(set(in_blocks) - lost) if lost & set(in_blocks) else []
    whole = sorted(set(lacking) - set(in_blocks))
    tied = len(np.unique(ties))
    return Holdout(
        held | block, gap & ~held, is_grouped, in_runs, tied, in_blocks, whole
    )


def hold_out_whole(
    labels: Sequence[Sequence[int]],
    groups: Sequence[str | None],
    hashes: Hashes,
    share: float,
) -> Holdout:
    """As :func:`hold_out`, for recordings with these events' labels. None is cut."""
    units = units_of(groups, ties := hashes.ties())
    events = [
        (unit, y) for unit, own in zip(units, labels, strict=True) for y in own or [-1]
    ]
    owners, y = np.array(events).T
    held = np.isin(units, _choose(owners, y, share, np.random.default_rng(0)))
    whole = sorted(set(y.tolist()) - {-1, *y[np.isin(owners, units[held])].tolist()})
    return Holdout(held, held & False, True, False, len(np.unique(ties)), [], whole)


def runs_of(y: np.ndarray) -> list[str]:
    """A group for each run of clips of one class."""
    return list(map(str, np.cumsum(np.diff(y, prepend=-1) != 0)))


def units_of(groups: Sequence[str | None], ties: np.ndarray) -> np.ndarray:
    """A number for each clip, the same for all that belong together."""
    names = {name: n for n, name in enumerate(sorted(set(filter(None, groups))))}
    units = np.array(
        [names[name] if name else len(names) + at for at, name in enumerate(groups)],
        int,
    )
    if ties.size:
        from scipy.sparse import coo_array, csgraph  # Slow to import.

        size = len(names) + len(groups)
        graph = coo_array((np.ones(ties.shape[1]), units[ties]), (size, size))
        units = csgraph.connected_components(graph, directed=False)[1][units]
    return units


def _choose(
    units: np.ndarray, y: np.ndarray, share: float, rng: np.random.Generator
) -> list[int]:
    contents: dict[int, Counter[int]] = defaultdict(Counter)
    for unit, label in zip(units.tolist(), y.tolist(), strict=True):
        contents[unit][label] += 1
    sizes, totals = np.bincount(units).tolist(), Counter(y.tolist())
    chosen, taken, count = [], Counter[int](), 0

    def take(unit: int) -> None:
        """Unless that would leave a class with no clip."""
        nonlocal count
        if all(taken[c] + n < totals[c] for c, n in contents[unit].items()):
            chosen.append(unit)
            taken.update(contents[unit])
            count += sizes[unit]

    # Units of several classes, such as subjects, fill the share together.
    broad = sorted(unit for unit, own in contents.items() if len(own) > 1)
    quota, having = share * sum(sizes[unit] for unit in broad), defaultdict(list)
    for unit in rng.permutation(broad).tolist():
        if count + sizes[unit] / 2 <= quota:
            take(unit)
        for label in contents[unit]:
            having[label].append(unit)

    narrow = defaultdict(list)
    for unit in sorted(contents.keys() - set(broad)):
        narrow[next(iter(contents[unit]))].append(unit)
    for label in sorted(totals):
        own = rng.permutation(narrow[label]).tolist()
        for unit in own:
            if taken[label] + sizes[unit] / 2 <= max(1, round(share * totals[label])):
                take(unit)
        for unit in (
            [] if taken[label] else sorted(own + having[label], key=sizes.__getitem__)
        ):
            if not taken[label] and count + sizes[unit] <= MAX_SHARE * len(y):
                take(unit)
    return chosen


def _rows_of_classes(y: np.ndarray) -> dict[int, list[int]]:
    rows = defaultdict(list)
    for row, label in enumerate(y.tolist()):
        rows[label].append(row)
    return rows


def _blocks(
    classes: list[list[int]], hashes: Hashes, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The last rows of each class, and the gap that parts them from all others."""
    block, gap = np.zeros((2, len(hashes.clips)), bool)
    for rows in classes:
        size, margin = (max(1, round(s * len(rows))) for s in (share, GAP_SHARE))
        block[rows[-size:]] = gap[rows[-size - margin :]] = True
    return block, (gap | hashes.touching(block)) & ~block
