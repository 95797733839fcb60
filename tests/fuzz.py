"""Damages small files of each format. Each must soon give a valid result or our error.

python -m tests.fuzz [SECONDS] [SEED]
"""

import pickle
import re
import sys
import time
import warnings
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pyg_skeleton import Layout
from pyg_skeleton.datasets import Splits
from pyg_skeleton.io import read
from tests import writers
from tests.helpers import CHAIN, ntu_text, walker

SLOW_SECONDS = 5
PIECES = [
    *b'- -1 0 1e999 1e30 1,234 nan null true [ [] {} " "a" , ; : #N/A x frame'.split(),
    *(b"", b" ", b"\t", b"\n", b"\n\n", b"\r", b"\xff", b"\0", b"9" * 12, b"99999"),
]
TOKEN = re.compile(rb'"[^"]*"|\[[^\[]*?\]|\{[^{]*?\}|[\w.]+')


def fixtures(folder):
    """By name, a file or a folder, and what reads it."""

    def clip(layout=None, channels=None):
        return lambda path: [read(path, layout, channels)]

    def data_set(layout=CHAIN):
        options = {"layout": layout, "cache_dir": folder / "cache", "log": False}
        return lambda path: list(Splits.open(path, **options)["all"])

    def crowd(joints, dimensions=2):
        return writers.crowd(2, 3, joints, dimensions)

    x, confidence = crowd(3)
    body, seen = crowd(75, 3)
    clips = [(label, own) for label in ("sit", "run") for own in x]
    (folder / "a.skeleton").write_text(ntu_text([[(1, pose)] for pose in walker(2)]))
    (folder / "a.pkl").write_bytes(
        pickle.dumps(
            [
                {
                    "frame_dir": "a",
                    "label": 1,
                    "keypoint": x,
                    "keypoint_score": confidence,
                }
            ],
            5,
        )
    )
    rows = [[n / 10, *pose.ravel()] for n, pose in enumerate(x[0])]
    timed = [["time", *(f"{j}_{axis}" for j in "abc" for axis in "xy")], *rows]
    listed = [["path", "label", "actor"], ["npy.npy", "a", 1], ["other.npy", "b", 2]]
    np.save(folder / "other.npy", body[:, :, :3])
    named = {
        "openpose": (crowd(25), clip()),
        "alphapose": (crowd(17), clip()),
        "mmpose": (crowd(17, 3), clip()),
        "kinetics": (crowd(18), clip()),
        "npy": (crowd(3, 3), clip(CHAIN)),
        "wide": (crowd(3), clip(CHAIN)),
        "long": ((*crowd(3), CHAIN.joints), clip(CHAIN)),
        "deeplabcut": (crowd(3), clip(CHAIN)),
        "sleap": (crowd(3), clip(CHAIN)),
        "trc": ((body[0, :, :3], CHAIN.joints), clip(CHAIN)),
        "holistic": ((body[0], seen[0, :, :33], False), clip()),
        "labelled": ((clips, CHAIN.joints), data_set()),
    }
    found = {
        name: (getattr(writers, name)(folder / name, *arguments), reader)
        for name, (arguments, reader) in named.items()
    }
    stills = writers.labelled(folder / "stills", clips, "abc", None, header=False)
    return found | {
        "ntu": (folder / "a.skeleton", clip(Layout.named("ntu25"))),
        "pickle": (folder / "a.pkl", data_set()),
        "timed": (writers.table(folder / "timed", timed), clip(CHAIN)),
        "numbers": (writers.table(folder / "bare", [r[1:] for r in rows]), clip(CHAIN)),
        "stills": (stills, data_set()),
        "list": (writers.table(folder / "list", listed), data_set()),
    }


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        lines, tokens = content.splitlines(True), list(TOKEN.finditer(content))
        if not tokens:
            break
        start, stop = tokens[rng.integers(len(tokens))].span()
        piece, line = PIECES[rng.integers(len(PIECES))], rng.integers(len(lines))
        match rng.integers(7):
            case 0:
                content = content[:start]
            case 1:
                content = b"".join(lines[:line] + lines[line + 1 :])
            case 2:
                content = b"".join(
                    [*lines[:line], lines[rng.integers(len(lines))], *lines[line:]]
                )
            case 3:
                content = content.replace(content[start:stop], piece)
            case 4:
                start = rng.integers(min(len(content), 200))
                content = content[:start] + piece + content[start + rng.integers(4) :]
            case _:
                content = content[:start] + piece + content[stop:]
    return content


def fuzz(folder, trials, seed=0):
    """Returns how many inputs were read, and how many refused."""
    cases, rng, outcomes = (
        list(fixtures(folder).items()),
        np.random.default_rng(seed),
        [0, 0],
    )
    for trial in trials:
        name, (path, reader) = cases[trial % len(cases)]
        file = min(path.iterdir()) if path.is_dir() else path
        whole, start = file.read_bytes(), time.process_time()
        file.write_bytes(content := damaged(whole, rng))
        try:
            outcomes[check(path, reader)] += 1
            assert time.process_time() - start < SLOW_SECONDS
        except Exception as error:
            error.add_note(
                f"Format {name}, seed {seed}, trial {trial}: {content[:3000]}"
            )
            raise
        finally:
            file.write_bytes(whole)
    return outcomes


def check(path, reader):
    """Whether it was refused, which must be in our words and not in a library's."""
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            clips = reader(path)
    except (ValueError, FileNotFoundError) as error:
        text = str(error)
        foreign = "reshape|broadcast|zero-size|zip\\(|unpack|empty sequence|concatenate"
        if str(path.parent) not in text or re.search(foreign, text.split("pickle")[0]):
            raise
        return True
    for clip in clips:
        assert clip.x.isfinite().all()
        assert (clip.confidence >= 0).all()
        assert not clip.x[clip.confidence == 0].any()
    return False


if __name__ == "__main__":
    seconds, seed = map(int, [*sys.argv[1:], *(180, time.time())[len(sys.argv) - 1 :]])
    end = time.monotonic() + seconds
    with TemporaryDirectory() as scratch:
        trials = takewhile(lambda _: time.monotonic() < end, count())
        print(
            "{:,} inputs were read, and {:,} refused".format(
                *fuzz(Path(scratch), trials, seed)
            )
        )
