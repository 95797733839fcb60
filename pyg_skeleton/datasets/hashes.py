"""Hashes of clips and of their poses, which show copies and shared frames."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from pyg_skeleton.data import SkeletonData

# A pose is still if it lasts this many frames, or this many times the usual pose.
STILL_FRAMES, STILL_RATIO = 8, 2.5
# In one recording a pose has one successor, or two if that was also cut at half rate.
MAX_NEIGHBOURS = 2
MAX_REMEMBERED = 2**17


@dataclass(frozen=True)
class Hashes:
    """64-bit hashes of coordinates. Model files hold these, so they must not change.

    Attributes:
        clips: One for each clip.
        poses: One for each person in each frame, but for empty frames, still poses,
            and poses that clips pass through on different ways, such as a rest pose.
        owners: The clip that each of ``poses`` is in, in rising order.
    """

    clips: np.ndarray
    poses: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, clips: Iterable[SkeletonData]) -> Self:
        return cls.of_arrays(c.dense().detach().cpu().float().numpy() for c in clips)

    @classmethod
    def of_arrays(cls, clips: Iterable[np.ndarray]) -> Self:
        """Takes each clip's ``[M, T, V, C]`` coordinates in float32."""
        digests, people, owners = [], [], []
        for index, x in enumerate(clips):
            digest = hashlib.sha256(str(list(x.shape)).encode() + x.tobytes()).digest()
            digests.append(int.from_bytes(digest[:8], "little", signed=True))
            if len(x):
                bits = (x + np.float32(0)).reshape(*x.shape[:2], -1).view(np.uint32)
                people += list(bits @ _factors(bits.shape[-1]))
                owners += [index] * len(x)
        poses, person = _telling_poses(people)
        return cls(np.array(digests, np.int64), poses, np.array(owners, int)[person])

    def where(self, mask: np.ndarray) -> "Hashes":
        kept = mask[self.owners]
        owners = (mask.cumsum() - 1)[self.owners[kept]]
        return Hashes(self.clips[mask], self.poses[kept], owners)

    def among(self, known: np.ndarray) -> np.ndarray:
        """Whether each clip, or any of its poses, is among these hashes."""
        found = np.isin(self.clips, known)
        found[self.owners[np.isin(self.poses, known)]] = True
        return found

    def touching(self, mask: np.ndarray) -> np.ndarray:
        """Whether each clip is one of these, equals one, or shares a pose with one."""
        own = self.where(mask)
        return self.among(np.concatenate([own.clips, own.poses]))

    def ties(self) -> np.ndarray:
        """``[2, pairs]``: enough pairs of clips to connect all that touch."""
        owners = np.concatenate([np.arange(len(self.clips)), self.owners])
        order = (hashes := np.concatenate([self.clips, self.poses])).argsort()
        pairs = np.stack([owners[order][:-1], owners[order][1:]])
        return pairs[:, (np.diff(hashes[order]) == 0) & (pairs[0] != pairs[1])]

    def to_remember(self) -> np.ndarray:
        """All clips and poses; of a large set, evenly spaced poses and each clip's
        first and last, which any window that overlaps its ends has too."""
        kept = np.arange(len(self.poses)) % (1 + len(self.poses) // MAX_REMEMBERED) == 0
        changes = np.diff(self.owners, prepend=-1, append=-1) != 0
        kept |= changes[:-1] | changes[1:]
        return np.concatenate([self.clips, self.poses[kept]])


@cache
def _factors(count: int) -> np.ndarray:
    return np.frombuffer(hashlib.shake_128(b"pose").digest(8 * count), "<u8") | 1


def _telling_poses(people: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From each person's hash in each frame, those that tell a recording; and whose."""
    poses = np.concatenate([*people, np.zeros(0, np.uint64)]).view(np.int64)
    person = np.repeat(np.arange(len(people)), [len(own) for own in people]).astype(int)
    poses, person = poses[poses != 0], person[poses != 0]
    starts = np.flatnonzero(np.diff(poses, prepend=0) | np.diff(person, prepend=-1))
    lengths = np.diff(starts, append=len(poses))
    poses, person = poses[starts], person[starts]

    runs, frames = np.bincount(person)[person], np.bincount(person, lengths)[person]
    is_still = lengths >= np.minimum(STILL_FRAMES, STILL_RATIO * frames / runs)
    is_still |= (runs == 1) & (lengths > 1)
    kinds, kind = np.unique(poses, return_inverse=True)
    is_common = np.bincount(kind, is_still, len(kinds)) > 0
    steps = np.unique((kind[:-1] * len(kinds) + kind[1:])[np.diff(person) == 0])
    for end in np.divmod(steps, max(len(kinds), 1)):
        is_common |= np.bincount(end, minlength=len(kinds)) > MAX_NEIGHBOURS
    return poses[~is_common[kind]], person[~is_common[kind]]
