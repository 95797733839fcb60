"""Wrote the folder ``version_1``. It needs the package as it was at commit 866b3dc:

PYTHONPATH=CHECKOUT_OF_866b3dc python tests/released/make_version_1.py
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import torch
from clips import clip, write_data
from safetensors.torch import save_file

from pyg_skeleton import Layout, Recognizer, SkeletonData
from pyg_skeleton.datasets import Splits
from pyg_skeleton.export import export
from pyg_skeleton.models import NETWORKS
from pyg_skeleton.training import Recipe, train
from pyg_skeleton.training.state import State

OUT = Path(__file__).resolve().with_name("version_1")
TINY = Recipe(precision="float32").changed(epochs=3, batch_size=4, frames=6)
TINY = TINY.changed(network="stgcn", widths=[4])
RUNS = {
    "folders": ("folders", TINY.changed(validation=0.25)),
    "subject": ("subject.csv", TINY.changed(stacked=False, validation=0.25)),
    "actor": ("actor.csv", TINY.changed(schedule="plateau", patience=0)),
}


def stop_after(epochs, save=State.save):
    left = iter(range(epochs - 1))

    def save_and_stop(state, path):
        save(state, path)
        if next(left, None) is None:
            raise KeyboardInterrupt

    return patch.object(State, "save", save_and_stop)


os.chdir(write_data(Path(mkdtemp())))
shutil.rmtree(OUT, ignore_errors=True)
for name, (path, recipe) in RUNS.items():
    data = Splits.open(path, layout="coco17", channels="xyc")
    data.source["path"] = path  # The tests put the data's place before it.
    train(data, OUT / name / "finished", recipe)
    with stop_after(2 if recipe.stacked else 4), suppress(KeyboardInterrupt):
        train(data, OUT / name / "interrupted", recipe)
for lock in OUT.rglob(".lock"):
    lock.unlink()

coco, recognizer = Layout.named("coco17"), Recognizer.load(OUT / "folders/finished")
arrays = [clip(50), clip(51, people=2)]
clips = [SkeletonData.from_dense(a[..., :2], coco, None, a[..., 2]) for a in arrays]
expected = {"probabilities": recognizer.predict(clips).tolist()}
export(recognizer).save(OUT / "model.onnx")

chain = Layout("chain", ["a", "b", "c"], [(0, 1), (1, 2)])
x = torch.arange(72.0).view(2, 4, 3, 3).sin()
for name, cls in NETWORKS.items():
    torch.manual_seed(0)
    network = cls(chain, 2, widths=(6, 8))
    network(x)
    state = {key: value.contiguous() for key, value in network.state_dict().items()}
    save_file(state, OUT / f"{cls.__name__}.safetensors")
    expected[name] = network.eval()(x).tolist()
(OUT / "expected.json").write_text(json.dumps(expected) + "\n")
