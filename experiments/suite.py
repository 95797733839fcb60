"""Runs recipes over five real data sets, and writes docs/accuracy.md.

Each run's figures go into a JSON file as soon as it ends, and an interrupted run
resumes, so this can be stopped at any time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
from filelock import FileLock

from experiments.suite_page import summary, write_page
from experiments.suite_plan import ABLATION, ABLATION_STEPS, RELEASE, SETS, SHIPPED
from pyg_skeleton import Recognizer, explain
from pyg_skeleton._utils.files import write_whole
from pyg_skeleton.datasets import Splits
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import find_recipe, train
from pyg_skeleton.training.study import Study

FOLDS = 3
SATURATED = 0.95
AT_THE_RELEASE = """
import sys, time
from pyg_skeleton.datasets import Splits
from pyg_skeleton.training import Recipe, train
path, layout, out, seed = sys.argv[1:]
data, start = Splits.open(path, layout=layout or None), time.process_time()
train(data, out, Recipe(seed=int(seed)), resume=True, log=False)
print(time.process_time() - start)
"""


def parse_args():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has nw_ucla.zip and suite/*.zip")
    parser.add_argument(
        "recipes",
        nargs="+",
        help=f"names or JSON files; 'ablation' for GSTN's variants; {RELEASE} for that "
        "commit's default",
    )
    parser.add_argument("--test", action="store_true", help="for recipes that ship")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--runs", type=Path, default=Path("build/suite"))
    parser.add_argument("--figures", type=Path, default=Path("experiments/suite.json"))
    parser.add_argument("--page", type=Path, default=Path("docs/accuracy.md"))
    args = parser.parse_args()
    args.recipes = [
        own
        for name in args.recipes
        for own in (ABLATION if name == "ablation" else [name])
    ]
    if args.test and not set(args.recipes) <= {*SHIPPED, RELEASE}:
        parser.error(
            f"Only {list(SHIPPED)} and {RELEASE} are scored on the test splits"
        )
    if RELEASE in args.recipes and not args.test:
        parser.error(f"{RELEASE} needs --test")
    return args


def locate(args, name):
    """A set's path and layout."""
    if name == "nw_ucla":
        return args.data / "nw_ucla.zip", None
    folder = args.runs / "data" / name
    with FileLock(args.runs / "data.lock"):
        if not folder.exists():
            shutil.unpack_archive(args.data / "suite" / f"{name}.zip", folder.parent)
    return folder / "clips.csv", folder / "layout.json"


def run_one(args, key):
    """On one thread. Each seed validates on another fold of the training split."""
    torch.set_num_threads(1)
    name, _, which, seed = key.rsplit(" ", 3)
    (path, layout), out = locate(args, which), args.runs / key.replace("/", "_")
    is_resumed, figures = Run(out).is_started, {}
    if name == RELEASE:
        seconds = run_release(args, path, layout, out, seed)
    else:
        recipe = (ABLATION.get(name) or find_recipe(name)).changed(seed=int(seed))
        data = Splits.open(path, layout=layout)
        if not args.test:
            trials = list(Study(folds=FOLDS).trials(data, recipe).values())
            data = trials[int(seed) % FOLDS].data()
        if name in ABLATION:
            steps = len(data.train) // recipe.batch_size
            recipe = recipe.changed(epochs=round(ABLATION_STEPS / steps))
        start = time.process_time()
        train(data, out, recipe, resume=True, log=False)
        seconds = time.process_time() - start
        if name in ABLATION:
            figures["saturated"] = saturation(Recognizer.load(out), data.test)
    metrics = Run(out).metrics
    figures |= {k: metrics[k] for k in ("accuracy", "accuracy_without_duplicates")}
    figures["seconds"] = metrics["seconds"] if is_resumed else seconds
    with FileLock(args.runs / "figures.lock"):
        write_figures(args.figures, read_figures(args.figures) | {key: figures})
    return f"{key}: {metrics['accuracy']:.1%} in {figures['seconds']:.0f} s"


def run_release(args, path, layout, out, seed):
    with FileLock(args.runs / "release.lock"):
        if not (source := (args.runs / RELEASE).resolve()).exists():
            archive = source.with_suffix(".tar")
            subprocess.run(["git", "archive", "-o", archive, RELEASE], check=True)
            shutil.unpack_archive(archive, source)
    command = [
        sys.executable,
        "-P",
        "-c",
        AT_THE_RELEASE,
        path,
        layout or "",
        out,
        seed,
    ]
    changes = {"PYTHONPATH": source, "PYG_SKELETON_CACHE": source / "cache"}
    changes["OMP_NUM_THREADS"] = "1"
    return float(subprocess.check_output(command, env=os.environ | changes))


def saturation(model, clips):
    """The share of a GSTN's tanh outputs that are near to 1 or -1."""
    (member,), shares = model.members, []
    network = member.network
    masks = [block.attention.mask for block in network.blocks]
    for clip in clips[:: 1 + len(clips) // 32]:
        maps = explain.attention_maps(network, member.prepare(clip))
        for own, mask in zip(maps, masks, strict=True):
            tanh = own if mask is None else own - mask.detach()
            shares.append((tanh.abs() > SATURATED).float().mean())
    return float(torch.stack(shares).mean())


def read_figures(path):
    return json.loads(path.read_bytes()) if path.exists() else {}


def write_figures(path, figures):
    lines = (
        f"{json.dumps(key)}: {json.dumps({k: round(v, 4) for k, v in own.items()})}"
        for key, own in sorted(figures.items())
    )
    write_whole(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def main(args):
    split, known = "test" if args.test else "validation", read_figures(args.figures)
    keys = [
        f"{name} {split} {which} {seed}"
        for seed in range(args.seeds)
        for name in args.recipes
        for which in SETS
    ]
    args.runs.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        for line in pool.map(
            partial(run_one, args), [k for k in keys if k not in known]
        ):
            print(line, flush=True)
    figures = read_figures(args.figures)
    print(summary(figures, split, {name: name for name in args.recipes}))
    write_page(figures, args.page)


if __name__ == "__main__":
    main(parse_args())
