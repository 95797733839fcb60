"""What comes after training: fusion, long recordings, live frames and export."""

from functools import partial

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
    our_runner,
    padded,
)
from pyg_skeleton import Layout, Recognizer, SkeletonData, models
from pyg_skeleton.fusion.grid_search import GRID, combinations, count_correct
from pyg_skeleton.io import read_recording
from pyg_skeleton.prediction.timeline import label
from pyg_skeleton.runs.member import Member
from pyg_skeleton.training import Recipe
from pyg_skeleton.transforms.duration import Duration
from tests import writers
from tests.oracles import fusion_loop, noisy_scores

COCO = Layout.named("coco17")
FRAMES_A_MINUTE = 30 * 60
NAMES = list(map(str, range(CLASSES)))


def default_model(layout, dimensions):
    recipe = Recipe()
    channels = dimensions * len(recipe.streams) + 1
    network = models.CompactGCN(layout, CLASSES, channels, duration=True)
    first = T.DropUnsureJoints(recipe.min_confidence), T.MainPeople(1), *recipe.steps
    steps = [step for step in first if not step.is_random] + recipe.last_steps
    return Recognizer([Member(network, steps, 1, Duration(60))], NAMES, dimensions, 60)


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


def write_trc(path, x, confidence):
    return writers.trc(path, x[0][..., [0, 1, 0]], COCO.joints)


def write_vectors(path, x, confidence):
    return writers.holistic(path, x[0], confidence[0, :, :33], face=False)


# The writer, layout, dimensions and channels of each reader.
READERS = {
    "AlphaPose JSON": (writers.alphapose, "coco17", 2, None),
    "MMPose JSON": (writers.mmpose, "h36m17", 2, None),
    "Kinetics JSON": (writers.kinetics, "openpose18", 2, None),
    "OpenPose's folder": (writers.openpose, "body25", 2, None),
    "a wide table": (writers.wide, "coco17", 2, None),
    "a long table": (writers.long, "coco17", 2, None),
    "DeepLabCut's table": (writers.deeplabcut, "coco17", 2, None),
    "a .trc file": (write_trc, "coco17", 2, None),
    "an array": (writers.npy, "coco17", 2, "xyc"),
    "a folder of frames": (write_vectors, "mediapipe75", 3, None),
}


@pytest.mark.parametrize("name", READERS)
def test_readers(race, tmp_path, name):
    """One person in each frame, and no track ids where the format can do without."""
    (write, layout, dimensions, channels), contestants = READERS[name], {}
    for frames in 500, 50_000:
        arrays = writers.crowd(1, frames, Layout.named(layout).num_joints, dimensions)
        path = write(tmp_path / str(frames), *arrays)
        contestants[f"{frames:,} frames"] = partial(
            read_recording, path, layout, channels
        )
    race(contestants, {"kind": "growth", "title": f"reading {name}"}, memory=False)


@pytest.mark.parametrize("digits", [6, 17])
def test_a_large_table(race, tmp_path, digits):
    pandas, layout = pytest.importorskip("pandas"), Layout.named("mediapipe33")
    rng, path = np.random.default_rng(0), tmp_path / "a.csv"
    values = rng.uniform(0.1, 0.9, 132) + rng.normal(0, 0.01, (100_000, 132))
    names = [f"{joint}_{axis}" for joint in layout.joints for axis in "xyzv"]
    header = ",".join(["frame", *names])
    np.savetxt(
        path,
        np.c_[: len(values), values],
        f"%.{digits}g",
        ",",
        header=header,
        comments="",
    )
    contestants = {
        "pandas.read_csv": partial(pandas.read_csv, path),
        "ours": partial(read_recording, path),
    }
    title = f"a table of 100,000 rows and 33 joints, with {digits} digits"
    race(contestants, {"kind": "pair", "title": title}, memory=False)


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


@pytest.mark.parametrize("name", NETWORKS[:3])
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
    contestants["ours, frozen, float32"] = our_runner(
        network, batch, "inference", "float32"
    )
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
