"""Each command in a process of its own, on a small and a large input."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from pyg_skeleton.datasets import generate_ntu
from pyg_skeleton.io import read
from pyg_skeleton.runs.scores import Scores
from tests.oracles import noisy_scores

FUSE = "fuse" + " {0}0.npz {0}1.npz {0}2.npz {0}3.npz"
COMMANDS = {
    "`--help`": {"The commands": "--help", "Of `train`": "train --help"},
    "`train`, for one epoch": {
        "90 clips": "train few --epochs 1 --out out --overwrite",
        "1,200 clips": "train many --epochs 1 --out out --overwrite",
    },
    "`evaluate`": {
        "30 clips": "evaluate run few",
        "600 clips": "evaluate run many",
    },
    "`predict`": {
        "One clip": "predict run clip.npy",
        "1,200 files": "predict run many",
    },
    "`predict --timeline`": {
        "One clip": "predict run clip.npy --timeline",
        "An hour": "predict run hour.npy --timeline",
    },
    "`fuse`, of four streams": {
        "464 clips": FUSE.format("few"),
        "50,919 clips": FUSE.format("many"),
    },
    "`plot clip`": {
        "A strip": "plot clip clip.npy --layout ntu25 --out a.png --overwrite",
        "An hour as a GIF": "plot clip hour.npy --layout ntu25 --out a.gif --overwrite",
    },
    "`export`": {
        "In float32": "export run --out a.onnx --overwrite",
        "In int8": "export run --out a.onnx --overwrite --int8 many",
    },
}


def run(folder, line):
    command = [sys.executable, "-m", "pyg_skeleton", *line.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    for name, performers, clips in ("few", 3, 464), ("many", 40, 50_919):
        generate_ntu(folder / name, performers)
        values, y = noisy_scores(4, clips, 120, seed=0, skill=5.5)
        for number, own in enumerate(values):
            Scores(own, y).save(folder / f"{name}{number}.npz")
    clip = read(min(folder.glob("few/*.skeleton"))).dense()[0].numpy()
    np.save(folder / "clip.npy", clip)
    np.save(folder / "hour.npy", np.resize(clip, (30 * 3600, *clip.shape[1:])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYG_SKELETON_CACHE", str(folder / "cache"))
        run(folder, "train few --epochs 1 --out run")
        yield folder


@pytest.mark.parametrize("title", COMMANDS)
def test_command(race, folder, title):
    contestants = {k: partial(run, folder, line) for k, line in COMMANDS[title].items()}
    race(contestants, {"kind": "growth", "title": title}, memory=False)
