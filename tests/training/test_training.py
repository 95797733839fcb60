import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim.lr_scheduler import MultiStepLR, ReduceLROnPlateau

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, SkeletonData
from pyg_skeleton.datasets import NTU
from pyg_skeleton.models import GSTN, STGCN
from pyg_skeleton.nn.fast.replay import Replayed
from pyg_skeleton.training import Optimization, evaluate, fit
from tests.fake_cuda import FakeCuda
from tests.helpers import CHAIN, random_clip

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
    result = fit(model, train, test, Optimization(epochs=2, batch_size=8), log=False)
    assert result.test.names == test.names

    again = evaluate(model, test)
    torch.testing.assert_close(again.values, result.test.values, atol=1e-2, rtol=0)
    alone = model.cpu()(test[59].dense())[0]
    torch.testing.assert_close(
        again.values[59], alone.detach().numpy(), atol=1e-2, rtol=0
    )


def test_schedule():
    recipe = Optimization(lr=2, warmup=0.2)
    rates = [recipe.lr_at(progress) for progress in (0.1, 0.2, 0.6, 1)]
    assert rates == pytest.approx([1, 2, 1, 0])


def test_steps_cut_the_rate_as_torch_does():
    settings = Optimization(warmup=0, schedule="steps", milestones=(20 / 60, 40 / 60))
    optimizer = torch.optim.SGD([torch.zeros(1)], settings.lr)
    oracle = MultiStepLR(optimizer, [20, 40])
    for epoch in range(60):
        for part in 0.001, 0.999:
            rate = settings.lr_at((epoch + part) / 60)
            assert rate == pytest.approx(oracle.get_last_lr()[0])
        optimizer.step()
        oracle.step()


@given(st.lists(st.sampled_from([0.5, 0.50005, 0.6, 0.7, 0.8]), max_size=20))
def test_plateaus_cut_the_rate_as_torch_does(accuracies):
    settings = Optimization(warmup=0, schedule="plateau", patience=2)
    optimizer = torch.optim.SGD([torch.zeros(1)], settings.lr)
    oracle = ReduceLROnPlateau(optimizer, "max", 0.1, 2, 1e-4, "abs", 0, 1e-4, eps=0)
    for accuracy in accuracies:
        oracle.step(accuracy)
    expected = optimizer.param_groups[0]["lr"]
    assert settings.lr_at(0.5, accuracies) == pytest.approx(expected)


def test_a_plateau_follows_validation_and_never_the_test_set():
    settings = Optimization(4, lr=1e-12, warmup=0, schedule="plateau", patience=0)
    with pytest.raises(ValueError, match="needs validation"):
        fit(tiny(), clips(0, 1), clips(0, 1), settings)
    # Twin clips of different classes hold the accuracy at a half.
    twin = random_clip(CHAIN).dense()
    twins = [SkeletonData.from_dense(twin, CHAIN, y=y) for y in (0, 1)]
    history = fit(tiny(), clips(0, 1), None, settings, validation_set=twins).history
    assert [epoch.validation_accuracy for epoch in history] == [0.5] * 4
    assert [epoch.lr * 1e12 for epoch in history] == pytest.approx([1, 1, 0.1, 0.01])


def test_empty_clips_are_named_and_skipped():
    nobody = SkeletonData.from_dense(torch.zeros(6, 3, 3), CHAIN, y=0, name="nobody")
    with pytest.warns(UserWarning, match="nobody: nobody"):
        result = fit(
            tiny(), [nobody, *clips(0, 1)], [*clips(1), nobody], Optimization(1)
        )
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


def test_a_diverging_run_stops_with_finite_weights():
    model = tiny()
    with pytest.raises(FloatingPointError, match="epoch"):
        fit(model, clips(0, 1), settings=Optimization(20, lr=1e30), log=False)
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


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
    fit(model, train, settings=Optimization(1, lr=0, precision="float32"), log=False)
    x = torch.cat([clip.dense() for clip in train])
    evaluated = model.cpu().forward_features(x)
    expected = model.train().forward_features(x)
    torch.testing.assert_close(evaluated, expected, atol=0.1, rtol=0.1)
    assert model.input_norm.momentum == 0.1


def test_the_loss_is_cross_entropy_against_smoothed_labels():
    model, data = tiny(), clips(0, 1, 1, 0)
    with torch.no_grad():
        model.head.bias += torch.tensor([2.0, 0])
    x = torch.cat([clip.dense() for clip in data])
    logs = model(x, torch.arange(4)).log_softmax(1)
    targets = torch.tensor([[0.85, 0.15], [0.15, 0.85]])[[0, 1, 1, 0]]
    settings = Optimization(1, 4, label_smoothing=0.3, precision="float32")
    (epoch,) = fit(model, data, None, settings, log=False).history
    assert epoch.loss == pytest.approx(-(targets * logs).sum(1).mean().item(), rel=1e-3)


def test_replays_take_each_calls_input_and_keep_their_output(monkeypatch):
    """With a stand-in for CUDA, whose graph runs again the operators that it saw."""
    replayed, calls, weight = Replayed(), [], torch.zeros(())

    def step(x):
        calls.append(len(x))
        return x * weight.add_(1)

    monkeypatch.setattr(torch, "cuda", FakeCuda())
    inputs = [torch.randn(size) for size in (2, 3, 2, 2, 3, 2, 3)]
    outputs = [replayed(step, x) for x in inputs]
    assert calls == [2, 3, 2, 3]
    torch.testing.assert_close(outputs, [x * n for n, x in enumerate(inputs, 1)])
