"""NTU RGB+D's ``.skeleton`` text files."""

from collections import defaultdict

import numpy as np

from pyg_skeleton.io.bodies import Track, select_people
from pyg_skeleton.io.clip import Arrays, check_frames, infer_missing

NTU_FPS = 30.0
NUM_JOINTS = 25
BODY_FIELDS = 10
JOINT_FIELDS = 12

# loadtxt counts all twelve fields of a line, but converts only x, y and z.
_JOINT_LINE = np.dtype([("xyz", np.float32, 3), ("rest", "S1", JOINT_FIELDS - 3)])


def parse_ntu(content: bytes) -> Arrays:
    """The one or two real people in a file, the one who moves most first."""
    lines = _Lines(content.decode("utf-8-sig"))
    num_frames = lines.count("the number of frames")
    check_frames(num_frames)

    sightings: dict[str, list[tuple[int, int]]] = defaultdict(list)
    starts: list[int] = []
    for frame in range(num_frames):
        for _ in range(lines.count("the number of bodies")):
            # Ids stay text: as floats, neighbouring ones would round together.
            body = lines.fields(BODY_FIELDS, "a body's header")[0]
            while sightings[body] and sightings[body][-1][0] == frame:
                body += "'"
            sightings[body].append((frame, len(starts)))
            if (joints := lines.count("the number of joints")) != NUM_JOINTS:
                raise lines.error(f"expected {NUM_JOINTS} joints, not {joints}")
            starts.append(lines.skip(NUM_JOINTS))
    if lines.position < len(lines.text):
        lines.position += 1
        raise lines.error(f"text follows the last of the {num_frames} frames")

    x, seen = infer_missing(_coordinates(lines, starts))
    tracks = []
    for sighting in sightings.values():
        frames, rows = np.array(sighting).T
        visible = seen[rows].any(1)
        if visible.any():
            tracks.append(Track(frames[visible], x[rows[visible]], seen[rows[visible]]))
    return select_people(tracks, max(num_frames, 1), NUM_JOINTS)


class _Lines:
    """A cursor over the lines that are not blank."""

    def __init__(self, text: str) -> None:
        self.all = text.splitlines()
        self.text = list(filter(str.strip, self.all))
        self.position = 0

    def skip(self, count: int) -> int:
        """Moves on by ``count`` lines, and returns where they start."""
        self.position += count
        if self.position > len(self.text):
            raise ValueError(f"line {max(len(self.all), 1)}: the file is cut off")
        return self.position - count

    def fields(self, count: int, what: str) -> list[str]:
        fields = self.text[self.skip(1)].split()
        if len(fields) != count:
            raise self.error(f"{what} has {len(fields)} fields, not {count}")
        return fields

    def count(self, what: str) -> int:
        line = self.text[self.skip(1)].strip()
        if not line.isdecimal() or len(line) > 20:
            raise self.error(f"expected {what}, found {line[:40]!r}")
        return int(line)

    def error(self, cause: str) -> ValueError:
        """An error at the line last read."""
        numbers = [i for i, line in enumerate(self.all, 1) if line.strip()]
        return ValueError(f"line {numbers[self.position - 1]}: {cause}")


def _coordinates(lines: _Lines, starts: list[int]) -> np.ndarray:
    """``[sightings, V, 3]``, from the joint lines that begin at each start."""
    if not starts:
        return np.zeros((0, NUM_JOINTS, 3), np.float32)
    rows = []
    for start in starts:
        rows += lines.text[start : start + NUM_JOINTS]
    try:
        return _load(rows).reshape(-1, NUM_JOINTS, 3)
    except ValueError:
        for start in starts:
            lines.position = start
            for line in lines.text[start : start + NUM_JOINTS]:
                xyz = " ".join(lines.fields(JOINT_FIELDS, "a joint")[:3])
                try:
                    _load([line])
                except ValueError:
                    raise lines.error(f"{xyz[:60]!r} is not three numbers") from None
        raise


def _load(rows: list[str]) -> np.ndarray:
    table = np.loadtxt(rows, _JOINT_LINE, comments=None, ndmin=1)
    return np.ascontiguousarray(table["xyz"])
