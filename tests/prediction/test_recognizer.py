import copy
import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch_geometric.data import Batch

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, Recognizer, SkeletonData
from pyg_skeleton._utils.files import ReadError
from pyg_skeleton.models import GSTN, STGCN
from pyg_skeleton.prediction.recognizer import NoPersonError
from pyg_skeleton.runs.member import Member
from pyg_skeleton.training import Optimization, evaluate, fit
from tests.helpers import AWKWARD, BUILT_IN, CHAIN, on_cpu_only, random_clip, randomize

STEPS = [T.Center(), T.NormalizeScale(), T.Resample(6)]
CLASSES = ["a", "b", "c"]


def recognizer(layout=AWKWARD, cls=GSTN, stream="joint", **kwargs):
    network = randomize(cls(layout, 3, widths=(8, 12), **kwargs))
    return Recognizer([Member(network, [*STEPS, T.Streams(stream)])], CLASSES, 3)


@pytest.fixture
def clips():
    return [random_clip(AWKWARD, 1 + i % 2, 3 + 9 * i, y=i % 3) for i in range(4)]


@pytest.mark.parametrize(
    ("cls", "kwargs"),
    [
        *((cls, {}) for cls in BUILT_IN.values()),
        (GSTN, {"heads": 2, "per_clip": False, "adjacency": False}),
        (STGCN, {"partition": torch.rand(2, 7, 7), "person_slots": 2}),
    ],
)
def test_a_model_file_gives_the_same_probabilities(tmp_path, clips, cls, kwargs):
    original = recognizer(cls=cls, **kwargs)
    original.save(tmp_path / "model.safetensors")
    loaded = Recognizer.load(tmp_path / "model.safetensors")
    assert (loaded.layout, loaded.classes) == (AWKWARD, CLASSES)
    assert loaded.predict(clips).equal(original.predict(clips))


@on_cpu_only
def test_evaluate_and_predict_agree_and_clips_stay_apart(clips):
    model, before = recognizer(), clips[1].x.clone()
    together = model.predict(clips)
    torch.testing.assert_close(together.sum(1), torch.ones(4))
    torch.testing.assert_close(
        evaluate(model, clips).softmax().values, together.numpy()
    )
    torch.testing.assert_close(model.predict(Batch.from_data_list(clips)), together)
    alone = model.predict(clips[1])
    model.predict(clips[0])
    assert model.predict(clips[1]).equal(alone)
    torch.testing.assert_close(alone[0], together[1])
    assert clips[1].x.equal(before)
    assert model.predict([]).shape == (0, 3)


def test_fused_recognizers_average_logits_by_weight(tmp_path, clips):
    parts = [recognizer(), recognizer(cls=STGCN, stream="bone"), recognizer()]
    inner = Recognizer.fused(parts[:2], [3, 1])
    Recognizer.fused([inner, parts[2]], [0.4, 0.6]).save(tmp_path / "fused")
    logits = [part.predict(clips).log() for part in parts]
    expected = (0.3 * logits[0] + 0.1 * logits[1] + 0.6 * logits[2]).softmax(1)
    actual = Recognizer.load(tmp_path / "fused").predict(clips)
    torch.testing.assert_close(actual, expected)


@on_cpu_only
def test_multi_clip_testing_averages_over_frames():
    # Of 12 frames, one sampling takes six from the even ones, and one the odd ones.
    model, clip = recognizer(), random_clip(AWKWARD, frames=12, y=0)
    network = model.members[0].network
    model = Recognizer([Member(network, [T.Resample(6)])], CLASSES, 3)
    expected = (network(clip.dense()[:, ::2]) + network(clip.dense()[:, 1::2])) / 2
    actual = evaluate(model, [clip], samplings=2).values
    np.testing.assert_allclose(actual, expected.detach(), atol=1e-5)


def test_layouts_convert_by_name_or_are_both_named():
    coco, whole = Layout.named("coco17"), Layout.named("wholebody133")
    model, clip = recognizer(coco), random_clip(whole)
    body = SkeletonData.from_dense(clip.dense()[:, :, :17], coco)
    assert model.predict(clip).equal(model.predict(body))
    with pytest.raises(ValueError, match=r"body25.*ntu25"):
        recognizer(Layout.named("ntu25")).predict(random_clip(Layout.named("body25")))
    with pytest.raises(ValueError, match=r"3D.*2D"):
        model.predict(random_clip(coco, channels=2))


def test_nobody_gets_no_class():
    nobody = SkeletonData.from_dense(torch.zeros(4, 7, 3), AWKWARD, name="empty")
    with pytest.raises(NoPersonError, match="no person in empty"):
        recognizer().predict([nobody])


def test_bad_model_files_are_named(tmp_path):
    path = tmp_path / "model.safetensors"
    recognizer().save(path)
    whole, tensors = path.read_bytes(), load_file(path)
    tensors = {key: tensor.clone() for key, tensor in tensors.items()}
    with safe_open(path, "pt") as file:
        ((kind, text),) = file.metadata().items()

    def refused(message):
        with pytest.raises(ReadError, match=rf"(?s)model\.safetensors.*{message}"):
            Recognizer.load(path)

    path.write_bytes(whole[:-9])
    refused("not a whole")
    torch.save(tensors, path)
    refused("not a whole")
    save_file(tensors, path)
    refused("not a pyg-skeleton model")
    save_file(tensors, path, {kind: json.dumps(json.loads(text) | {"version": 3})})
    refused("version 3")
    save_file(tensors, path, {kind: text.replace('"Center"', '"exec"')})
    refused("Unknown transform")
    del tensors["0.head.weight"]
    save_file(tensors, path, {kind: text})
    refused("Missing key")


def test_a_users_own_class_is_not_saved_as_its_parent(tmp_path):
    class Mine(GSTN):
        pass

    with pytest.raises(ValueError, match="Mine cannot be stored"):
        recognizer(cls=Mine).save(tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())


CLIPS = [random_clip(CHAIN, y=n % 3) for n in range(4)]


def _by_hand(network):
    network.blocks[0].graph_conv.weight.data.neg_()


def _new_head(network):
    network.head = torch.nn.Linear(8, 3)


@pytest.mark.parametrize(
    "change",
    [
        lambda network: fit(network, CLIPS, None, Optimization(1, 4), log=False),
        lambda network: network.load_state_dict(
            STGCN(CHAIN, 3, widths=[8]).state_dict()
        ),
        lambda network: randomize(network.double()),
        lambda network: network.head.register_forward_hook(lambda *own: -own[2]),
        _by_hand,
        _new_head,
    ],
)
def test_predictions_follow_the_network(change):
    network = randomize(STGCN(CHAIN, 3, widths=[8]))
    recognizer = Recognizer([Member(network, [])], list("abc"), 3)
    before = recognizer.predict(CLIPS[0])
    change(network)
    after = recognizer.predict(CLIPS[0])
    assert not torch.allclose(after.float(), before)
    x = CLIPS[0].dense().to(network.head.weight)
    torch.testing.assert_close(after, network(x).softmax(1).cpu())
    torch.testing.assert_close(copy.deepcopy(recognizer).predict(CLIPS[0]), after)
