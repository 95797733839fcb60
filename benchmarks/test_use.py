"""What comes after training: fusion, long recordings, live frames and export."""

import numpy as np
import pytest

import pyg_skeleton.transforms as T
from benchmarks import peer
from benchmarks.test_networks import (
    CLASSES,
    FRAMES,
    NETWORKS,
    build,
    calibrated,
    inputs,
    padded,
    runner,
)
from pyg_skeleton import Layout, Recognizer, SkeletonData, models
from pyg_skeleton.checkpoint import Member
from pyg_skeleton.grid_search import GRID, combinations, count_correct
from pyg_skeleton.io import read_recording
from pyg_skeleton.prediction import label
from pyg_skeleton.training import Recipe
from tests import writers
from tests.oracles import fusion_loop, noisy_scores

FRAMES_A_MINUTE = 30 * 60
NAMES = list(map(str, range(CLASSES)))


def default_model(layout, dimensions):
    recipe = Recipe()
    channels = dimensions * len(recipe.streams)
    network = models.NETWORKS[recipe.network](
        layout, CLASSES, channels, **recipe.arguments
    )
    steps = [step for step in recipe.steps if not step.is_random] + recipe.last_steps
    return Recognizer([Member(network, steps)], NAMES, dimensions, window=60)


@pytest.mark.parametrize("skill", [5.5, 2.5])
def test_fusion(race, skill):
    """NTU 120's test split; streams as good as the papers', and far worse ones."""
    values, y = noisy_scores(4, 50_919, 120, seed=0, skill=skill)
    candidates, counts = combinations(GRID, 4), {}
    contestants = {
        "a NumPy loop": lambda: counts.update(
            loop=fusion_loop(values, y, candidates.tolist())
        ),
        "ours": lambda: counts.update(
            ours=count_correct(list(values), y, candidates).tolist()
        ),
    }
    accuracy = np.mean(values.argmax(2) == y)
    title = f"625 fusions of 50,919 clips and 120 classes, streams {accuracy:.0%} right"
    race(contestants, {"kind": "pair", "title": title}, memory=False)
    assert counts["ours"] == counts["loop"]


@pytest.mark.parametrize("writer", ["alphapose", "wide"])
def test_long_recordings(race, tmp_path, writer):
    """One person in each frame, and no track ids."""
    layout, paths = Layout.named("coco17"), {}
    for minutes in 6, 60:
        arrays = writers.crowd(1, minutes * FRAMES_A_MINUTE, layout.num_joints)
        paths[minutes] = getattr(writers, writer)(tmp_path / str(minutes), *arrays)
    contestants = {
        f"{minutes} minutes": lambda path=path: read_recording(path, layout)
        for minutes, path in paths.items()
    }
    title = f"reading {'AlphaPose JSON' if writer == 'alphapose' else 'a wide table'}"
    race(contestants, {"kind": "growth", "title": title}, memory=False)


def test_timeline(race, tmp_path):
    layout, contestants = Layout.named("coco17"), {}
    recognizer = default_model(layout, 2)
    for minutes in 6, 60:
        arrays = writers.crowd(1, minutes * FRAMES_A_MINUTE, layout.num_joints)
        recording = read_recording(writers.npy(tmp_path / "a", *arrays), layout, "xyc")
        contestants[f"{minutes} minutes"] = lambda named=("a", recording): list(
            label(recognizer, [named], window=recognizer.window)
        )
    title = "a timeline of two-second windows, each second"
    race(contestants, {"kind": "growth", "title": title}, memory=False)


def test_live(race):
    contestants = {}
    for name, dimensions in ("coco17", 2), ("mediapipe33", 3):
        recognizer = default_model(layout := Layout.named(name), dimensions)
        (frames,), _ = writers.crowd(
            1, recognizer.window, layout.num_joints, dimensions
        )
        for frame in frames:
            recognizer.update(frame)
        contestants[name] = lambda r=recognizer, frame=frames[0]: r.update(frame)
    case = {"kind": "growth", "title": "a live update for one person"}
    race(contestants, case, seconds=4, memory=False)


@pytest.mark.parametrize("name", NETWORKS)
def test_export(race, name):
    """On the NTU mix. Ours in ONNX Runtime includes preprocessing; the others not."""
    pytest.importorskip("onnxruntime")
    from pyg_skeleton.export import export
    from pyg_skeleton.export.runtime import as_inputs, open_session

    network, batch = calibrated(build(name)), inputs("NTU mix", "cpu")
    steps = [T.DropEmptyFrames(), T.Center(), T.Resample(FRAMES)]
    recognizer = Recognizer([Member(network, steps)], NAMES, 3)
    clips = [SkeletonData.from_dense(x, network.layout) for x in padded(batch)]
    feed, contestants = as_inputs(clips), {}
    if name == "STGCN" and peer.INSTALLED:
        theirs = peer.onnx_runtime(peer.PeerNetwork(name).eval(), padded(batch))
        contestants["mmaction2 in ONNX Runtime, float32"] = theirs
    contestants["ours, eager, float32"] = runner(network, batch, "inference", "float32")
    for precision, calibration in ("float32", None), ("int8", clips[:4]):
        session = open_session(
            export(recognizer, calibration).model, peer.onnx_options()
        )
        contestants[f"ours, exported, {precision}"] = lambda s=session: s.run(
            None, feed
        )
    race(
        contestants,
        {"kind": "pair", "title": f"{name} inference"},
        seconds=3,
        memory=False,
    )
