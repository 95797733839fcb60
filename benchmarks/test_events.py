"""The default detector, live and on an hour's recording."""

from itertools import cycle

import pytest
import torch

import pyg_skeleton.transforms as T
from benchmarks import release
from pyg_skeleton import Detector, Layout
from pyg_skeleton.io import read_recording
from pyg_skeleton.models import CausalGCN
from pyg_skeleton.runs.member import Member
from tests import writers

HOUR, CLASSES = 30 * 3600, list("abcdefghij")
COCO = Layout.named("coco17")


def default_detector(depth=5):
    network = CausalGCN(COCO, len(CLASSES), 8, depth=depth)
    member = Member(network, [T.DropUnsureJoints(0.05), T.CausalStreams()])
    return Detector([member], CLASSES, 2)


def updates(detector, frames, count=20):
    frames = cycle(frames)
    return lambda: [detector.update(next(frames)) for _ in range(count)]


@pytest.mark.parametrize("depth", [5, 7])
def test_update(race, depth):
    """The window goes through the same frozen network, and is already a tensor."""
    detector, ((frames,), _) = default_detector(depth), writers.crowd(1, 300, 17)
    scorer = detector.scorer()
    length = scorer.network.history + 2 * scorer.smoothing + 2
    x = torch.from_numpy(frames[None, :length]).double()
    seen = torch.ones_like(x[..., 0])
    contestants = {
        f"a window of {length} frames for each": torch.inference_mode()(
            lambda: [scorer(x, seen) for _ in range(20)]
        ),
        "`update`": updates(detector, frames),
        "`detect` on that window": lambda: [
            detector.detect(frames[:length]) for _ in range(20)
        ],
    }
    case = {"kind": "pair", "title": f"20 live frames of a detector of depth {depth}"}
    race(contestants, case, seconds=4, memory=False)


def test_update_after_an_hour(race):
    (frames,), _ = writers.crowd(1, 300, 17)
    new, old = default_detector(), default_detector()
    updates(old, frames, HOUR)()
    contestants = {
        "at first": updates(new, frames),
        "after an hour": updates(old, frames),
    }
    case = {"kind": "growth", "title": "20 live frames of a detector"}
    race(contestants, case, seconds=3, memory=False)


@pytest.mark.skipif(not release.is_available(), reason="needs the git history")
def test_detect(race, tmp_path):
    path = writers.npy(tmp_path / "a", *writers.crowd(1, HOUR, 17))
    old, recipe = release.module("recognizer"), release.module("training").Recipe()
    theirs = release.module("io").read_recording(path, "coco17", "xyc")
    network = release.module("models").STGCNPlusPlus(
        theirs.layout, len(CLASSES), 4, **recipe.arguments
    )
    steps = [step for step in recipe.steps if not step.is_random] + recipe.last_steps
    recognizer = old.Recognizer([old.Member(network, steps)], CLASSES, 2, 60)
    label = release.module("prediction").label
    detector, ours = default_detector(), read_recording(path, COCO, "xyc")
    contestants = {
        f"the timeline of {release.COMMIT}, by two-second windows": lambda: list(
            label(recognizer, [("a", theirs)], window=60)
        ),
        "`detect`": lambda: detector.detect(ours),
    }
    race(contestants, {"kind": "pair", "title": "an hour's recording"}, memory=False)
