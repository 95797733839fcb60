"""Preparing NTU files, loading clips, and a whole epoch, on generated clips."""

import copy
import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice

import numpy as np
import psutil
import pytest
import torch

import pyg_skeleton.transforms as T
from benchmarks import peer, results
from benchmarks.test_networks import FRAMES, build, runner
from pyg_skeleton.data import dense_batch
from pyg_skeleton.datasets import NTU, Splits, generate_ntu
from pyg_skeleton.io import read
from pyg_skeleton.training import Optimization, Recipe, fit
from pyg_skeleton.training.loading import Inputs, load, shuffled_tasks
from pyg_skeleton.training.plan import plan_networks
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.run_data import RunData
from pyg_skeleton.training.step import TrainingStep

CLIPS, BATCH = 500, 16
TRANSFORM = T.Compose(
    [
        T.DropEmptyFrames(),
        T.Center(),
        T.AlignAxes(),
        T.Streams("bone"),
        T.RandomResample(FRAMES),
    ]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Clips of about the length of NTU's, which average some 80 frames."""
    folder = generate_ntu(tmp_path_factory.mktemp("ntu"), 17, frames=(50, 110))
    for path in sorted(folder.glob("*.skeleton"))[CLIPS:]:
        path.unlink()
    return folder


@pytest.fixture(scope="module")
def dataset(folder, tmp_path_factory):
    return NTU(folder, transform=TRANSFORM, cache_dir=tmp_path_factory.mktemp("cache"))


def read_field_by_field(path):
    """The usual reader: a line at a time, and ``float`` on every field."""
    names = [
        "x",
        "y",
        "z",
        "u",
        "v",
        "colour_u",
        "colour_v",
        "qw",
        "qx",
        "qy",
        "qz",
        "state",
    ]
    file, people = io.StringIO(path.read_text()), {}
    for _ in range(int(file.readline())):
        for _ in range(int(file.readline())):
            body = file.readline().split()[0]
            lines = [file.readline().split() for _ in range(int(file.readline()))]
            joints = [dict(zip(names, map(float, line), strict=True)) for line in lines]
            pose = [[joint["x"], joint["y"], joint["z"]] for joint in joints]
            people.setdefault(body, []).append(pose)
    return np.array(list(people.values()), np.float32)


def test_preparation(race, folder):
    paths = sorted(folder.glob("*.skeleton"))
    np.testing.assert_array_equal(read(paths[0]).dense(), read_field_by_field(paths[0]))

    def prepare(workers):
        with tempfile.TemporaryDirectory() as cache:
            NTU(folder, cache_dir=cache, num_workers=workers, log=False)

    cores = torch.get_num_threads()
    contestants = {
        "per-field reader, 1 core": lambda: [read_field_by_field(p) for p in paths],
        "ours, 1 core": lambda: prepare(0),
        f"ours, {cores} workers": lambda: prepare(cores),
    }
    case = {"kind": "pair", "title": f"preparing {CLIPS} NTU files"}
    race(contestants, case, memory=False)


PREPARE = """
import sys
from pyg_skeleton.datasets import NTU
print(flush=True), input()
NTU(sys.argv[1], cache_dir=sys.argv[2], log=False)
print(flush=True), input()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads proportional set sizes")
@pytest.mark.parametrize("clips", [CLIPS, 10 * CLIPS])
def test_preparation_memory(benchmark, pytestconfig, folder, tmp_path, clips):
    many = tmp_path / "many"
    many.mkdir()
    (many / "GENERATED.txt").touch()
    for repeat in range(clips // CLIPS):
        for path in folder.glob("*.skeleton"):
            (many / path.name.replace("R001", f"R{repeat + 1:03}")).symlink_to(path)

    def held(process):
        total = 0
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += member.memory_full_info().pss
        return total

    command = [sys.executable, "-c", PREPARE, many, tmp_path / "cache"]
    with psutil.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        child.stdout.readline()
        samples = [held(child)]
        os.set_blocking(child.stdout.fileno(), False)

        def watch():
            child.stdin.write(b"\n")
            while child.stdout.read(1) is None:
                samples.append(held(child))
                time.sleep(0.05)

        benchmark.pedantic(watch)
        child.stdin.write(b"\n")
    assert child.returncode == 0
    benchmark.extra_info |= {"case": {"kind": "memory", "clips": clips}}
    benchmark.extra_info |= {"contestant": "ours", "peak": max(samples) - samples[0]}
    if kept := pytestconfig.getoption("--results"):
        entry = benchmark.extra_info, benchmark.stats.stats
        results.keep(kept, "cpu", benchmark.name, [entry])


def collate(clips):
    return Inputs(*dense_batch(clips), torch.cat([clip.y for clip in clips]))


def batches(dataset):
    for start in range(0, len(dataset) - BATCH + 1, BATCH):
        yield [dataset[index] for index in range(start, start + BATCH)]


@pytest.mark.skipif(not peer.INSTALLED, reason="needs mmaction2: make peer")
def test_loading(race, dataset):
    raw, pipeline = copy.copy(dataset), peer.pipeline(FRAMES)
    raw.transform = None
    annotations = [
        {"keypoint": clip.dense().numpy(), "total_frames": clip.num_frames, "label": 0}
        for clip in raw
    ]

    def load_theirs():
        for batch in batches(annotations):
            # Its data set copies each annotation, since the pipeline writes to it.
            torch.stack([pipeline(copy.deepcopy(clip))["inputs"] for clip in batch])

    contestants = {
        "mmaction2's pipeline": load_theirs,
        "ours": lambda: [collate(batch) for batch in batches(dataset)],
    }
    title = f"loading {len(dataset) // BATCH * BATCH} clips with augmentation"
    race(contestants, {"kind": "pair", "title": title}, seconds=3, memory=False)


def test_epoch(race, dataset):
    """What the loop and its loader add to the steps themselves."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    clips = dataset.shuffle()[: len(dataset) if device == "cuda" else 8 * BATCH]
    model, settings = build("STGCN"), Optimization(epochs=1, batch_size=BATCH, lr=1e-3)
    precision = (
        "bfloat16" if settings.uses_bfloat16(torch.device(device)) else "float32"
    )
    ready = [collate(batch) for batch in batches(clips)]
    ready = [batch._make(tensor.to(device) for tensor in batch) for batch in ready]
    steps = [runner(model, batch, "training", precision) for batch in ready]
    contestants = {
        "the steps alone": lambda: [step() for step in steps],
        "`fit`, with loading": lambda: fit(model, clips, settings=settings, log=False),
    }
    title = f"an ST-GCN epoch of {len(clips)} clips, {precision}"
    race(contestants, {"kind": "pair", "device": device, "title": title}, memory=False)


def test_augmentation(race, folder, tmp_path):
    """The default recipe's batches, beside its steps."""
    data = Splits.open(folder, cache_dir=tmp_path, log=False)
    clips, recipe = RunData.of(data, 0, None, None), Recipe(flip=True)
    (plan,) = plan_networks(recipe, clips, None).values()
    split, processes = plan.splits(clips)["train"], Processes(torch.device("cpu"))
    tasks = cycle(shuffled_tasks(split, recipe.batch_size, processes, 0, 1))
    loaded = load(split, tasks, processes.device, 0, repeats=True)
    *_, batch = islice(loaded, len(split) // recipe.batch_size)  # The first epoch.
    step = TrainingStep(plan.member.network, recipe, processes)
    contestants = {"a step": lambda: step(batch, 0.01), "loading": lambda: next(loaded)}
    case = {"kind": "pair", "title": "a batch of the default recipe"}
    race(contestants, case, seconds=3, memory=False)
