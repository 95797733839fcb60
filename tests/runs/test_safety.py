"""Nothing is destroyed, no stored file is trusted, and no platform is assumed."""

import json
import os
import shutil
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from pyg_skeleton import Recognizer
from pyg_skeleton._utils.devices import pick_device
from pyg_skeleton._utils.files import ReadError
from pyg_skeleton.datasets import SkeletonFolder, Splits, caching
from pyg_skeleton.models import STGCN
from pyg_skeleton.nn.fast.replay import Replayed
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import Optimization, fit, train
from tests import actors, writers
from tests.helpers import CHAIN, TINY, TINY_OPTIONS, on_cpu_only, random_clip

APART = replace(TINY, stacked=False, epochs=1)


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "/." not in p.as_posix())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def chain_data():
    return Splits(*([random_clip(CHAIN, y=n % 2) for n in range(4)] for _ in range(2)))


@pytest.mark.parametrize(
    "arguments",
    [
        "predict run clips --out clips/a.json",
        "predict run clips --out clips/frames/3.json",
        "predict run clips --out link.json",
        "predict run clips/a.json --out run/metrics.json",
        "predict run clips/a.json --out run/model.safetensors --format csv",
        "predict run clips/a.json --layout mine.json --out mine.json",
        "convert x --preset y --stream z --classes mine.json --out mine.json",
        "plot clip clips/a.json --out clips/a.json",
        "train clips --recipe run/settings.json --out run",
        "evaluate run/model.safetensors clips --out run",
        "fuse a.npz b.npz --labels run/scores.npz --out run",
    ],
)
def test_no_output_replaces_an_input(cli, trained, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "run")
    os.link(
        actors.tracks(Path("clips/a"), (range(20), actors.act("wave"))), "link.json"
    )
    writers.openpose(Path("clips/frames"), *writers.crowd(1, 4, 25), "{}.json")
    writers.dump(Path("mine.json"), actors.COCO.to_dict())
    before = contents(tmp_path)
    assert "is an input" in cli(*arguments.split(), "--overwrite", status=1)
    assert contents(tmp_path) == before


@on_cpu_only
@pytest.mark.parametrize(
    ("old", "new"), [(APART, replace(TINY, epochs=1)), (TINY, APART)]
)
@pytest.mark.slow
def test_an_old_run_stays_until_the_new_one_is_whole(tmp_path, monkeypatch, old, new):
    data, rename, calls, failing = chain_data(), Path.replace, [], 0

    def replace_or_fail(source, target):
        calls.append(source)
        if len(calls) == failing:
            raise OSError("The disk is full")
        return rename(source, target)

    before = contents(first := train(data, tmp_path / "old", old, log=False).path)
    monkeypatch.setattr(Path, "replace", replace_or_fail)
    whole = train(data, shutil.copytree(first, tmp_path / "new"), new, overwrite=True)
    assert {p.name for p in whole.path.glob(".*")} == {".lock"}
    for failing in range(1, len(calls) + 1):
        calls.clear()
        out = shutil.copytree(first, tmp_path / str(failing))
        with pytest.raises(OSError, match="disk is full"):
            train(data, out, new, overwrite=True, log=False)
        assert contents(out) == before
        if failing > 1:
            train(data, out, resume=True, log=False)
            assert contents(out).keys() == contents(whole.path).keys()
            assert (Run(out).scores().values == whole.scores().values).all()


def test_resuming_says_first_whether_there_is_a_run(cli, generated, tmp_path):
    arguments = (
        "train",
        generated,
        "--out",
        tmp_path / "typo",
        "--resume",
        *TINY_OPTIONS,
    )
    assert cli(*arguments).startswith("Starting anew")
    assert cli(*arguments).startswith("Resuming")


def test_a_flat_accuracy_ends_the_plateau_schedule_at_its_floor():
    twin = random_clip(CHAIN)
    twins = [twin.clone().update({"y": torch.tensor([y])}) for y in (0, 1)]
    settings = Optimization(50, lr=1e-12, warmup=0, schedule="plateau", patience=0)
    history = fit(STGCN(CHAIN, 2, widths=[4]), twins, None, settings, twins).history
    assert [e.lr * 1e12 for e in history] == pytest.approx([1, 1, 0.1, 0.01, 0.001])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, c: t["0.head.bias"].fill_(torch.nan), "'0.head.bias' has NaN"),
        (lambda t, c: t["0.graph_norm.running_var"].fill_(-1), "is negative"),
        (lambda t, c: c["members"][0]["arguments"].update(widths=[10**9]), "'widths'"),
        (
            lambda t, c: c["members"][0]["arguments"].update(widths=[10**5]),
            "more weights",
        ),
        (
            lambda t, c: c["members"][0]["arguments"].update(widths=[12] * 10**5),
            "more weights",
        ),
        (
            lambda t, c: c["members"][0]["steps"][-2].update(num_frames=10**9),
            "num_frames",
        ),
        (lambda t, c: c["members"][0].update(weight=float("nan")), "NaN"),
        (lambda t, c: c.update(window=10**9), "window"),
        (lambda t, c: c["profile"].update(step=0), "out of range"),
    ],
)
def test_a_model_file_is_not_trusted(trained, tmp_path, change, message):
    tensors = {
        k: v.clone() for k, v in load_file(trained / "model.safetensors").items()
    }
    with safe_open(trained / "model.safetensors", "pt") as file:
        ((kind, text),) = file.metadata().items()
    change(tensors, content := json.loads(text))
    save_file(tensors, tmp_path / "bad.safetensors", {kind: json.dumps(content)})
    with pytest.raises(ReadError, match=rf"bad\.safetensors: .*{message}"):
        Recognizer.load(tmp_path / "bad.safetensors")


def test_a_built_cache_is_never_written_to(tmp_path, cache, monkeypatch):
    names = SkeletonFolder(actors.folders(tmp_path, 2), layout="coco17").names
    before = contents(cache)
    monkeypatch.delattr(caching, "FileLock")  # Permissions would not stop root.
    monkeypatch.delattr(Path, "mkdir")
    assert SkeletonFolder(tmp_path, layout="coco17").names == names
    assert contents(cache) == before


@on_cpu_only
def test_accelerates_environment_changes_nothing(tmp_path, monkeypatch):
    data, recipe = chain_data(), replace(TINY, precision="float32")
    plain = train(data, tmp_path / "plain", recipe)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "inductor")
    other = train(data, tmp_path / "other", recipe)
    assert (other.scores().values == plain.scores().values).all()


@on_cpu_only
def test_only_a_safe_device_is_picked(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    assert pick_device().type == "cpu"
    monkeypatch.undo()
    data = trained.with_name("clips")
    for arguments in [
        ("train", data, "--out", tmp_path / "run"),
        ("evaluate", trained, data),
        ("predict", trained, data),
        ("export", trained, "--out", tmp_path / "a.onnx"),
        (
            "plot",
            "activation",
            trained,
            data / "walk/0.npy",
            "--out",
            tmp_path / "a.png",
        ),
    ]:
        for name in "cuda:7", "gpu", "meta":
            assert f"no device {name!r}" in cli(*arguments, "--device", name, status=1)
    assert "walk" in cli("predict", trained, data / "walk/0.npy", "--device", "CPU")


def test_a_failed_capture_goes_on_with_plain_launches(monkeypatch):
    @contextmanager
    def failing_capture(*_):
        yield
        raise RuntimeError("operation not permitted when stream is capturing")

    streams = []
    cuda = SimpleNamespace(
        graph=failing_capture,
        CUDAGraph=object,
        device=nullcontext,
        graph_pool_handle=object,
        current_stream=lambda: "usual",
        set_stream=streams.append,
    )
    monkeypatch.setattr(torch, "cuda", cuda)
    replayed = Replayed()
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        outputs = [replayed(torch.neg, torch.tensor(n)) for n in range(4)]
    assert (outputs, streams) == ([0, -1, -2, -3], ["usual"])
