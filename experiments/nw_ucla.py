"""Trains the runs of docs/results.md on NW-UCLA, and writes that page.

Finished runs are kept and interrupted ones resume, so it can be stopped at any time.
A section of the page whose runs are not there stays as it is.
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from experiments.page import write_page
from experiments.plan import RUNS
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import train


def parse_args():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the all_sqe folder or its zip archive")
    parser.add_argument("--runs", type=Path, default=Path("build/results"))
    parser.add_argument("--page", type=Path, default=Path("docs/results.md"))
    parser.add_argument("--only", default="", help="a pattern for the runs' names")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    return parser.parse_args()


def run_one(args, threads, name):
    torch.set_num_threads(threads)
    run = train(args.data, args.runs / name, RUNS[name], resume=True, log=False)
    return f"{name}: done in {run.metrics['seconds']:.0f} s"


def main(args):
    names = [name for name in RUNS if re.search(args.only, name)]
    names = [name for name in names if not Run(args.runs / name).is_finished]
    work = partial(run_one, args, max(1, torch.get_num_threads() // args.jobs))
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        for line in pool.map(work, names):
            print(line, flush=True)
    write_page(args.runs, args.page)
    print(f"Wrote {args.page}")


if __name__ == "__main__":
    main(parse_args())
