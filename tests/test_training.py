import runpy
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, SkeletonData
from pyg_skeleton.datasets import NTU
from pyg_skeleton.models import GSTN, NASTGCN, STGCN
from pyg_skeleton.training import Recipe, evaluate, fit
from tests.helpers import CHAIN, random_clip

EXAMPLES = Path(__file__).parents[1] / "examples"
PREPARE = [T.Center(), T.AlignAxes(), T.Resample(12)]


def clips(*labels, layout=CHAIN):
    return [random_clip(layout, y=y, name=f"clip{i}") for i, y in enumerate(labels)]


def tiny(layout=CHAIN):
    return STGCN(layout, 2, widths=[4])


def test_fit_and_evaluate_give_each_clips_logits(generated):
    train, test = (
        NTU(generated, "xsub60", split, T.Compose(PREPARE))
        for split in ("train", "test")
    )
    model = GSTN(train.layout, train.num_classes, widths=(16, 32))
    result = fit(model, train, test, Recipe(epochs=2, batch_size=8), log=False)
    assert result.test.names == test.names

    again = evaluate(model, test, batch_size=7)
    torch.testing.assert_close(again.logits, result.test.logits, atol=1e-2, rtol=0)
    alone = model.cpu()(test[59].dense())[0]
    torch.testing.assert_close(again.logits[59], alone, atol=1e-2, rtol=0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="runs repeat exactly on CPU only")
@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_seed_repeats_exactly(generated, ntu, num_workers):
    train = NTU(generated, transform=T.Compose([*PREPARE, T.RandomRotate(30)]))

    def weights(seed):
        torch.manual_seed(0)
        model = GSTN(ntu, 60, widths=[8])
        fit(model, train, None, Recipe(2, seed=seed), num_workers, log=False)
        return model.head.weight

    assert weights(0).equal(weights(0))
    assert not weights(0).equal(weights(1))


def test_schedule():
    recipe = Recipe(lr=2, warmup=0.2)
    rates = [recipe.lr_at(progress) for progress in (0.1, 0.2, 0.6, 1)]
    assert rates == pytest.approx([1, 2, 1, 0])


def test_empty_clips_are_named_and_skipped():
    nobody = SkeletonData.from_dense(torch.zeros(6, 3, 3), CHAIN, y=0, name="nobody")
    with pytest.warns(UserWarning, match="nobody: nobody"):
        result = fit(tiny(), [nobody, *clips(0, 1)], [*clips(1), nobody], Recipe(1))
    assert result.test.names == ["clip0"]


def test_bad_labels_and_layouts_stop_before_training(ntu):
    with pytest.raises(ValueError, match="clip1 has the label 2"):
        fit(tiny(), clips(0, 2))
    with pytest.raises(ValueError, match="clip0 has the label None"):
        fit(tiny(), clips(None))
    with pytest.raises(ValueError, match="clip1 is of class 1, which no training"):
        fit(tiny(), clips(0, 0), clips(0, 1))
    with pytest.raises(ValueError, match=r"ntu25.*body25"):
        fit(tiny(ntu), clips(0, 1, layout=Layout.named("body25")))


def test_a_diverging_run_stops():
    with pytest.raises(FloatingPointError, match="epoch"):
        fit(tiny(), clips(0, 1), recipe=Recipe(20, lr=1e30), log=False)


def test_train_ntu_example(generated, tmp_path, monkeypatch, capsys):
    weights = tmp_path / "weights.safetensors"
    options = "--protocol xview60 --model nastgcn --stream bone joint_motion "
    options += f"--widths 8 --frames 8 --epochs 1 --weights {weights}"
    monkeypatch.setattr(sys, "argv", ["", str(generated), *options.split()])
    runpy.run_path(str(EXAMPLES / "train_ntu.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert lines[-2].startswith("Epoch 1/1: loss")
    assert lines[-1].startswith("Test accuracy")
    assert "generated" in lines[-1]
    NASTGCN(Layout.named("ntu25"), 60, 6, [8]).load_state_dict(load_file(weights))


def test_a_test_set_that_cannot_be_scored_stops_before_training():
    model = tiny()
    before = model.head.weight.clone()
    with pytest.raises(ValueError, match="6 to 9 frames"):
        fit(model, clips(0, 1), [*clips(0), random_clip(CHAIN, frames=9, y=1)])
    with pytest.raises(ValueError, match="2 channels"):
        fit(model, clips(0, 1), [random_clip(CHAIN, channels=2, y=1.0)])
    assert model.head.weight.equal(before)


def test_a_short_run_evaluates_with_real_statistics():
    model, train = tiny(), clips(0, 1, 0, 1)
    fit(model, train, recipe=Recipe(1, lr=0, precision="float32"), log=False)
    x = torch.cat([clip.dense() for clip in train])
    evaluated = model.cpu().forward_features(x)
    expected = model.train().forward_features(x)
    torch.testing.assert_close(evaluated, expected, atol=0.1, rtol=0.1)
    assert model.input_norm.momentum == 0.1
