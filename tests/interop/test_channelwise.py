"""CTR-GCN and DG-STGCN, against their authors' logits and a plain form of each."""

import copy

import pytest
import safetensors.torch
import torch

from benchmarks.plain_channelwise import PlainChannelwise
from pyg_skeleton import Layout, Recognizer, SkeletonData
from pyg_skeleton.interop import from_state_dict
from pyg_skeleton.models import CTRGCN, DGSTGCN
from pyg_skeleton.nn import freeze
from pyg_skeleton.training import RECIPES, train
from tests.helpers import error, randomize

both = pytest.mark.parametrize("name", ["ctrgcn", "dgstgcn"])


def assert_same_logits(model, padded, expected):
    present = padded.flatten(2).any(2)
    for own in model, freeze(model):
        logits = own(padded[present], present.nonzero()[:, 0])
        assert (logits - expected).abs().max() < 1e-4 * expected.abs().max()


def test_the_papers_parameter_counts(ntu):
    counts = [
        sum(p.numel() for p in c(ntu, 60).parameters()) for c in (CTRGCN, DGSTGCN)
    ]
    assert counts == [1_446_672, 1_701_172]


@both
def test_the_authors_logits(name, real_data, ntu, cli, tmp_path):
    weights = safetensors.torch.load_file(
        path := real_data(f"reference/{name}.safetensors")
    )
    padded, expected = weights.pop("_input"), weights.pop("_logits")
    assert_same_logits(from_state_dict(weights, ntu), padded, expected)
    plain = PlainChannelwise(name, widths=_widths(weights)).eval()
    plain.load_state_dict(weights)
    torch.testing.assert_close(plain(padded), expected, atol=1e-4, rtol=1e-4)

    torch.save(weights, path := tmp_path / "weights.pt")
    cli(
        "convert",
        path,
        "--preset",
        name,
        "--stream",
        "joint",
        "--out",
        tmp_path / "model",
    )
    model = Recognizer.load(tmp_path / "model")
    assert_same_logits(model.members[0].network, padded, expected)
    assert model.predict(SkeletonData.from_dense(padded[0], ntu)).shape == (1, 60)


def _widths(weights):
    first = weights.get(
        "l1.gcn1.bn.weight", weights.get("backbone.gcn.0.gcn.bn.weight")
    )
    return [len(first) * n for n in (1, 1, 1, 1, 2, 2, 2, 4, 4, 4)]


@both
@pytest.mark.parametrize("widths", [(12, 12, 28), (20, 44)])
@pytest.mark.usefixtures("float64")
def test_other_widths_and_gradients(name, widths):
    plain, layout = (
        randomize(PlainChannelwise(name, 17, 5, widths)),
        Layout.named("coco17"),
    )
    model = from_state_dict(plain.state_dict(), layout)
    padded = torch.randn(3, 2, 7, 17, 3)
    padded[1, 1] = 0
    assert_same_logits(model, padded, plain.eval()(padded))

    x, model = torch.randn(3, 2, 7, 17, 3, requires_grad=True), copy.deepcopy(model)
    model.pool.slots = 1
    outs = model.train()(x.flatten(0, 1), torch.arange(6) // 2), plain.train()(x)
    assert (
        error(*(torch.autograd.grad(out.square().sum(), x)[0] for out in outs)) < 1e-8
    )


@both
@pytest.mark.slow
def test_the_ntu_recipe_trains_and_exports(name, generated, tmp_path):
    sizes = {"widths": (8, 16), "frames": 8, "epochs": 2, "streams": ("joint",)}
    run = train(
        generated, tmp_path / "run", RECIPES[f"{name}-ntu"].changed(**sizes), log=False
    )
    pytest.importorskip("onnx")
    from pyg_skeleton.export import export

    assert export(Recognizer.load(run.path)).error < 1e-4
