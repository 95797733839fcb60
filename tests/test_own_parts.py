"""A user's network, transforms, loss, optimiser and callbacks, through the pipeline."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pyg_skeleton.transforms as T
from pyg_skeleton import Recognizer
from pyg_skeleton.data import dense_batch
from pyg_skeleton.datasets import NTU, Splits
from pyg_skeleton.explain import class_activation
from pyg_skeleton.models import NETWORKS, STGCN, register_network
from pyg_skeleton.nn.fast import tiles
from pyg_skeleton.runs.member import Member
from pyg_skeleton.training import Callback, Optimization, Recipe, evaluate, fit, train
from tests import own_parts
from tests.helpers import AWKWARD, CHAIN, TINY, on_cpu_only, random_clip, randomize
from tests.own_parts import Mine, Noise, Squash

STEPS = T.Center(), Squash(1.5), Noise(0.1)
RECIPE = Recipe(network="mynet", arguments={"gain": 2}, steps=STEPS, epochs=3, frames=8)
quietly = partial(train, log=False)


def clips(*labels):
    return [
        random_clip(CHAIN, 1 + n % 2, y=y, name=f"c{n}") for n, y in enumerate(labels)
    ]


def weights(run):
    return Recognizer.load(run.path).members[0].network.state_dict()


class Interrupt(Callback):
    def after_step(self, progress):
        if progress.epoch == 3:
            raise KeyboardInterrupt


@pytest.mark.slow
def test_every_command(cli, generated, tmp_path):
    recipe, run = tmp_path / "recipe.json", tmp_path / "run"
    recipe.write_text(json.dumps(replace(RECIPE, stacked=False).to_dict()))
    clip, parts = min(generated.glob("*.skeleton")), own_parts.__file__
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [
        *launch,
        "--nproc-per-node",
        "2",
        "-m",
        "pyg_skeleton",
        "--import",
        parts,
    ]
    subprocess.run(
        [*command, "train", generated, "--recipe", recipe, "--out", run], check=True
    )
    command = [sys.executable, "-m", "pyg_skeleton", "predict", run, clip]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert "Unknown network 'My-Net'. Import the module" in refused.stderr

    imports = "--import", "tests.own_parts"
    accuracy = json.loads((run / "metrics.json").read_text())["accuracy"]
    assert f"{accuracy:.2%}" in cli("evaluate", run, generated, *imports)
    cli("fuse", run / "joint", run / "bone", "--out", tmp_path / "fused", *imports)
    assert clip.name in cli(*imports, "predict", tmp_path / "fused", clip)
    cli("train", generated, "--init", run, "--epochs", 1, "--out", tmp_path / "tuned")
    arguments = "plot", "activation", run, clip, "--out", tmp_path / "a.png", *imports
    assert "needs 'forward_features', which Mine lacks" in cli(*arguments, status=1)
    pytest.importorskip("onnx")
    assert "within" in cli("export", run / "joint", "--out", tmp_path / "a.onnx")


@on_cpu_only
@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        (RECIPE.changed(optimizer="AdamW", class_weights="balanced"), {}),
        (
            RECIPE,
            {
                "loss": F.multi_margin_loss,
                "optimizer": partial(torch.optim.NAdam, lr=0.01),
            },
        ),
    ],
)
def test_it_resumes_exactly(generated, tmp_path, recipe, options):
    data = Splits.open(generated)
    whole = quietly(data, tmp_path / "whole", recipe, **options)
    with pytest.raises(KeyboardInterrupt):
        quietly(data, tmp_path / "run", recipe, callbacks=[Interrupt()], **options)
    with pytest.raises(ValueError, match=r"cannot resume.*l1_loss"):
        quietly(data, tmp_path / "run", resume=True, loss=F.l1_loss)
    resumed = quietly(data, tmp_path / "run", resume=True, **options)
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)
    scores = evaluate(Recognizer.load(whole.path), data.test, log=False)
    assert scores.values == pytest.approx(whole.scores().values, abs=1e-5)


def test_a_loss_and_an_optimiser_do_what_they_do_in_a_plain_loop():
    data, models = clips(0, 1, 1, 0), []
    for _ in range(2):
        torch.manual_seed(0)
        model = STGCN(CHAIN, 2, widths=[4])
        groups = [{"params": model.head.parameters(), "lr": 0.5}]
        groups += [{"params": model.blocks.parameters()}]
        models.append((model, torch.optim.SGD(groups, lr=0.02)))
    (ours, optimizer), (plain, theirs) = models
    settings = Optimization(2, 4, warmup=0, schedule="steps", precision="float32")
    fit(
        ours,
        data,
        None,
        settings,
        log=False,
        loss=F.multi_margin_loss,
        optimizer=optimizer,
    )
    for _ in range(2):
        F.multi_margin_loss(
            plain(*dense_batch(data)), torch.tensor([0, 1, 1, 0])
        ).backward()
        theirs.step()
        theirs.zero_grad()
    torch.testing.assert_close(list(ours.cpu().parameters()), list(plain.parameters()))


@pytest.mark.parametrize("given", ["balanced", [1, 3], {"1": 3}])
def test_class_weights(given):
    model, data, y = (
        STGCN(CHAIN, 2, widths=[4]),
        clips(0, 0, 0, 1),
        torch.tensor([0, 0, 0, 1]),
    )
    nn.init.normal_(model.head.bias, std=3)
    expected = F.cross_entropy(model(*dense_batch(data)), y, torch.tensor([1.0, 3]))
    settings = Optimization(
        1, 4, label_smoothing=0, precision="float32", class_weights=given
    )
    (epoch,) = fit(model, data, None, settings, log=False).history
    assert epoch.loss == pytest.approx(expected.item(), rel=1e-3)
    with pytest.raises(ValueError, match="2 numbers"):
        fit(model, data, None, replace(settings, class_weights=[1]), log=False)


def test_callbacks_see_each_step_and_can_stop(tmp_path):
    seen = []

    class Watch(Callback):
        def after_step(self, progress):
            seen.append((progress.epoch, progress.step, progress.model.training))
            progress.model.eval()
            if progress.step == 3:
                progress.stop()

        def after_epoch(self, progress):
            seen.append(len(progress.history))

    data = Splits(clips(0, 1, 0, 1), clips(0, 1))
    run = quietly(
        data, tmp_path, TINY.changed(epochs=9, batch_size=2), callbacks=[Watch()]
    )
    assert seen == [(1, 1, True), (1, 2, True), 1, (2, 3, True), 2]
    assert (len(run.history), len(run.scores())) == (2, 2)


def test_any_module_trains_and_all_norms_start_alike():
    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.BatchNorm2d(3), nn.BatchNorm1d(3)
            self.lin = nn.LazyLinear(2)

        def forward(self, x, person_batch, batch_size):
            h = self.first(x.permute(0, 3, 1, 2)).mean((2, 3)) + self.second(
                x.mean((1, 2))
            )
            return self.lin(h.new_zeros(batch_size, 3).index_add(0, person_batch, h))

    model, data = Plain(), clips(0, 1, 0, 1)
    for clip in data:
        clip.x += 50 + 5 * clip.y
    result = fit(model, data, data, Optimization(8, 4), log=False)
    assert result.test.accuracy == evaluate(model, data, log=False).accuracy == 1
    for norm in model.first, model.second:
        assert norm.running_mean.min() > 50


def test_a_data_sets_transform_is_refused_unless_it_augments(generated, tmp_path):
    def data(transform):
        return Splits(
            NTU(generated, "xsub60", "train", transform),
            NTU(generated, "xsub60", "train"),
        )

    with pytest.raises(ValueError, match=r"Center.*model file would lack"):
        quietly(data(T.Compose([Noise(), T.Center()])), tmp_path / "a", TINY)
    recipe = TINY.changed(epochs=3)
    with pytest.raises(KeyboardInterrupt):
        quietly(data(Noise()), tmp_path / "b", recipe, callbacks=[Interrupt()])
    run = quietly(data(Noise()), tmp_path / "b", resume=True)
    assert run.scores().duplicate.all()
    assert (
        run.history[0]["loss"]
        != quietly(data(None), tmp_path / "c", recipe).history[0]["loss"]
    )


def test_a_random_transform_must_say_so(generated, tmp_path):
    @T.register_transform
    class Forgetful(Noise):
        is_random = False

    with pytest.raises(ValueError, match="is_random = True"):
        quietly(generated, tmp_path, TINY.changed(steps=(Forgetful(),)))


def test_a_model_comes_back_the_same_or_is_not_saved(tmp_path):
    class Narrow(STGCN):
        def __init__(self, layout, num_classes, **options):
            super().__init__(layout, num_classes, **{"widths": [4], **options})

    def saved(network):
        network(*dense_batch(clips(0)))
        before = Recognizer([Member(randomize(network), [])], ["a", "b"], 3)
        before.save(tmp_path / "model")
        torch.testing.assert_close(
            Recognizer.load(tmp_path / "model").predict(clip := clips(0)),
            before.predict(clip),
        )

    with pytest.raises(ValueError, match="register_network"):
        saved(Narrow(CHAIN, 2))
    saved(register_network("narrow")(Narrow)(CHAIN, 2, kernel_size=3, strides=[2]))
    saved(network := Mine(CHAIN, 2, gain=3))
    network.gain = 4
    with pytest.raises(ValueError, match="other logits"):
        saved(network)
    with pytest.raises(ValueError, match="'act' cannot be stored"):
        saved(Mine(CHAIN, 2, act=nn.Tanh))
    with pytest.raises(ValueError, match="already"):
        register_network("stgcn")(Narrow)
    del NETWORKS["narrow"]


def test_what_needs_more_of_a_network_says_so(tmp_path):
    @register_network("headless")
    class Headless(nn.Module):
        def __init__(self, layout, num_classes, in_channels):
            super().__init__()
            self.lin = nn.Linear(in_channels, num_classes)

        def forward(self, x, person_batch=None, batch_size=None):
            people = [x[person_batch == n] for n in range(batch_size)]
            return torch.stack([self.lin(own.mean((0, 1, 2))) for own in people])

    data = Splits(clips(0, 1, 0, 1))
    run = quietly(data, tmp_path / "run", TINY.changed(network="headless"))
    model = Recognizer.load(run.path)
    with pytest.raises(ValueError, match="Fine-tuning needs 'head'"):
        quietly(data, tmp_path / "tuned", TINY, init=run.path)
    with pytest.raises(ValueError, match="An embedding needs 'head'"):
        model.embed(data.train)
    pytest.importorskip("onnx")
    from pyg_skeleton.export import export

    with pytest.raises(ValueError, match="Headless cannot be exported"):
        export(model)


@pytest.mark.parametrize(
    "name", ["gstn", "stgcn", "nastgcn", "stgcn++", "ctrgcn", "dgstgcn"]
)
@torch.no_grad()
def test_features_and_the_head(name):
    slots = {} if name == "gstn" else {"person_slots": 2}
    for options in {}, slots:
        model = randomize(NETWORKS[name](AWKWARD, 3, widths=(8, 16), **options)).eval()
        data = [random_clip(AWKWARD, people) for people in (2, 1, 3)]
        x, person_batch = dense_batch(data)
        logits = model(x, person_batch)
        features = model.forward_features(x, *[person_batch] * (name == "ctrgcn"))
        torch.testing.assert_close(
            model.forward_head(features, person_batch, 3), logits
        )
        assert class_activation(model, data[0], 0).shape == (2, 3, 7)
        recognizer = Recognizer([Member(model, [])] * 2, list("abc"), 3)
        first, second = recognizer.embed(data).chunk(2, dim=1)
        torch.testing.assert_close(model.head(first), logits)
        model.head = nn.Identity()
        torch.testing.assert_close(model(x, person_batch), second)


def test_blocks_that_mix_people_need_no_gradients(monkeypatch):
    class Social(STGCN):
        def run_blocks(self, x):
            return super().run_blocks(x - x.mean(0))

    monkeypatch.setattr(tiles, "CPU_TILE_BYTES", 6000)
    model, x = randomize(Social(AWKWARD, 3, widths=[8])).eval(), torch.randn(9, 9, 7, 3)
    expected = model(x, torch.arange(9))
    with torch.no_grad():
        torch.testing.assert_close(model(x, torch.arange(9)), expected)


def test_only_the_published_networks_are_narrowed():
    narrow, dropout = {"widths": (48, 48, 96, 96, 192)}, {"dropout": 0.2}
    for name in "stgcn", "stgcn++":
        assert Recipe(network=name, arguments=dropout).arguments == dropout
        assert Recipe(network=name).arguments == narrow
    assert (
        Recipe(network="mynet").arguments
        == Recipe().changed(network="mynet").arguments
        == {}
    )
