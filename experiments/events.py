"""Trains the default detector on two real sets, and prints the table of docs/events.md.

Each run has a folder and resumes, so this can be stopped at any time.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import torch

from benchmarks.report import table
from pyg_skeleton.training import train

SETS = {"sfinge_recordings": "SFINGE 3D", "precog": "PRECOG"}
KEYS = {"f1@10": "F1@10", "f1@25": "F1@25", "f1@50": "F1@50", "edit": "Edit"}
KEYS |= {"accuracy": "Frame accuracy"}


def row(args, name):
    if not (folder := args.runs / name).exists():
        shutil.unpack_archive(args.data / "suite" / f"{name}.zip", args.runs)
    data, options = folder / "events.csv", {"layout": folder / "layout.json"}
    out = args.runs / f"{name} runs"
    runs = train(data, out, resume=True, log=False, repeats=3, **options).parts
    values = np.array([[run.metrics[key] for key in KEYS] for run in runs])
    means = zip(values.mean(0), values.std(0, ddof=1), strict=True)
    cells = [f"{mean:.3f} ± {spread:.3f}" for mean, spread in means]
    seconds = np.mean([run.metrics["seconds"] for run in runs])
    return [SETS[name], runs[0].metrics["events"], *cells, f"{seconds:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has suite/NAME.zip for each set")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--runs", type=Path, default=Path("build/events"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    rows = [row(args, name) for name in args.sets]
    print(table(["Set", "Test events", *KEYS.values(), "Seconds"], rows))
