"""The commands train, evaluate and fuse, and the example that trains."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from pyg_skeleton import Recognizer
from pyg_skeleton.runs.folder import Run
from tests.helpers import TINY_OPTIONS

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_train_fuse_and_evaluate(cli, generated, tmp_path):
    joint, bone, fused, scored = (tmp_path / n for n in ("joint", "bone", "all", "out"))
    for run in joint, bone:
        options = ["--streams", run.name.upper(), "--validation", 0.3, *TINY_OPTIONS]
        output = cli("train", generated, "--out", run, *options)
        assert f"Test accuracy: {Run(run).metrics['accuracy']:.2%}" in output
        assert "generated data" in output

    output = cli("fuse", joint, bone, "--out", fused, "--grid", 0, 1, 0.5)
    assert "Equal weights" in output
    assert "fitted on validation scores" in output
    assert len(Recognizer.load(fused).members) == 2
    output = cli("evaluate", fused, generated, "--out", scored)
    assert "A055" in output
    assert Run(scored).metrics["confusion"] == Run(fused).metrics["confusion"]

    assert "already holds a run" in cli("fuse", joint, bone, "--out", fused, status=1)
    assert "is an input" in cli(
        "fuse", joint, bone, "--out", bone, "--overwrite", status=1
    )
    assert "is an input" in cli(
        "evaluate", bone, generated, "--out", bone, "--overwrite", status=1
    )
    output = cli("fuse", joint, bone, "--out", fused, "--overwrite", "--fit-on-test")
    assert "optimistic" in output
    assert Run(fused).metrics["optimistic"]
    assert "optimistic too" in cli("fuse", fused, joint, status=1)
    cli("fuse", scored, joint, "--out", tmp_path / "without a model")
    options = "--out", joint / "model.safetensors", "--overwrite"
    assert ".onnx" in cli("export", joint, *options, status=1)


def test_evaluate_knows_what_a_model_was_trained_on(cli, generated, tmp_path):
    cli("train", generated, "--out", tmp_path, "--protocol", "xview60", *TINY_OPTIONS)
    output = cli("evaluate", tmp_path / "model.safetensors", generated)
    assert "xview60" in output
    assert "equal a training clip" not in output
    output = cli("evaluate", tmp_path, generated, "--protocol", "xsub60")
    assert "40 of these clips equal a training clip" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere --out run", "nowhere: there is no such"),
        ("train {} --out run --recipe gstn", "gstn-ntu"),
        ("train {} --out run --streams bones", "'streams' must be"),
        ("train {} --out run --widths 8,x", "--widths takes"),
        ("train {} --out run --epochs 0", "'epochs' must be"),
        ("train {} --out run --frames 0", "at least one frame"),
        ("train {} --out run --protocol xsub", "xsub60"),
        ("train {} --out run --init model --widths 8", "--init takes the network"),
        ("evaluate model.safetensors {}", "model.safetensors: there is no such"),
        ("fuse a.pkl", "two streams"),
        ("fuse a.pkl b.pkl", "a.pkl: No such file"),
    ],
)
def test_mistakes_get_one_line(
    cli, generated, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    output = cli(*arguments.format(generated).split(), status=1)
    assert output.startswith("error: ")
    assert message in output
    assert not list(tmp_path.iterdir())


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "pyg_skeleton", "train", "-h"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--resume" in done.stdout
    assert "torch" not in done.stderr


def test_train_ntu_example(generated, tmp_path, monkeypatch, capsys):
    options = ["--protocol", "xview60", "--model", "nastgcn", "--out", str(tmp_path)]
    options += ["--stream", "bone", "joint_motion", *TINY_OPTIONS]
    monkeypatch.setattr(sys, "argv", ["", str(generated), *options])
    runpy.run_path(str(EXAMPLES / "train_ntu.py"), run_name="__main__")
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("Test accuracy")
    assert "generated" in last
    assert "NASTGCN + NASTGCN" in repr(Recognizer.load(tmp_path))
