import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, Recognizer, SkeletonData
from pyg_skeleton.datasets import NTU
from pyg_skeleton.export import export
from pyg_skeleton.export.runtime import as_inputs, open_session
from pyg_skeleton.interop.presets import PRESETS
from pyg_skeleton.models import GSTN, NASTGCN, STGCN, STGCNPlusPlus
from pyg_skeleton.runs.member import Member
from pyg_skeleton.training import train
from tests import actors
from tests.helpers import TINY, TINY_OPTIONS, randomize

EXAMPLE = Path(__file__).parents[1] / "examples" / "run_onnx.py"
NTU25 = Layout.named("ntu25")
COUNTING = [T.DropUnsureJoints(0.05), T.MainPeople(2)]
DEFAULT = [
    *COUNTING,
    T.DropEmptyFrames(),
    T.Center(),
    T.NormalizeScale(),
    T.Resample(10),
]
OTHERS = [T.Center("each"), T.AlignAxes(), T.NormalizeRange(), T.Crop(0.8), T.Flip()]
# Between them, every network and every step that is not random.
MEMBERS = {
    "gstn": [(GSTN, {}, [*DEFAULT, T.Streams("bone_motion")])],
    "gstn, per frame": [
        (
            GSTN,
            {"per_clip": False, "hops": 2},
            [*OTHERS, T.Loop(9), T.Resample(6, "nearest")],
        )
    ],
    "stgcn++": [
        (STGCNPlusPlus, {"person_slots": 2}, PRESETS["pyskl-3d"].steps("bone"))
    ],
    "fused": [
        (
            STGCN,
            {"kernel": "sparse"},
            [T.Crop(30), T.Center(), T.FitLength(14, "zeros")],
        ),
        (NASTGCN, {}, DEFAULT),
    ],
}


def recognizer(members):
    built = []
    for weight, (cls, options, steps) in enumerate(members, 1):
        network = randomize(cls(NTU25, 4, widths=(6, 12), **options))
        for _ in range(30):  # With real statistics, the softmax does not saturate.
            network(torch.randn(3, 8, 25, 3))
        built.append(Member(network, steps, weight))
    return Recognizer(built, list("abcd"), 3)


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.slow
def test_any_batch_matches_the_eager_model(name):
    model = recognizer(MEMBERS[name])
    exported = export(model)
    session = open_session(exported.model)
    for clips, people, frames in (1, 1, 1), (3, 4, 2), (5, 2, 61), (2, 1, 400):
        x, confidence = (
            torch.randn(clips, people, frames, 25, 3),
            torch.rand(clips, people, frames, 25),
        )
        x[torch.rand(x.shape) < 0.02] = torch.nan
        confidence[0, : people - 1] = 0  # Empty slots come first here.
        confidence[-1, :, : frames // 3] = 0  # Only this clip starts with nobody.
        inputs = {"keypoints": x.numpy(), "confidence": confidence.numpy()}
        expected = model.predict(
            SkeletonData.from_dense(x[n], NTU25, confidence=confidence[n])
            for n in range(clips)
        )
        assert expected.max() < 0.999
        np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=2e-5)

    for nobody in [0], [0, 1]:
        inputs["confidence"][nobody] = 0
        sums = session.run(None, inputs)[0].sum(1)
        assert sums.tolist() == pytest.approx([0, 2 - len(nobody)])
    kinds = [node.op_type for node in exported.model.graph.node]
    assert kinds.count("BatchNormalization") <= kinds.count("Scan")  # The inputs'.
    assert {node.domain for node in exported.model.graph.node} == {""}
    assert b"pyg_skeleton/" not in exported.model.SerializeToString()


def test_a_mismatch_is_not_reported_as_success(cli, tmp_path, monkeypatch):
    recognizer([(STGCN, {}, [T.Resample(4)])]).save(tmp_path / "model")
    apply = T.Resample.apply

    def otherwise_when_exported(self, x, confidence, layout):
        return apply(
            self, -x if torch.compiler.is_exporting() else x, confidence, layout
        )

    monkeypatch.setattr(T.Resample, "apply", otherwise_when_exported)
    out = tmp_path / "model.onnx"
    assert "differ" in cli("export", tmp_path / "model", "--out", out, status=1)
    assert not out.exists()


@pytest.mark.slow
def test_int8_from_the_command_to_a_program_without_torch(cli, generated, tmp_path):
    recipe = TINY.changed(network="stgcn++", widths=(24, 48), epochs=12)
    run, out = (
        train(generated, tmp_path / "run", recipe, log=False),
        tmp_path / "a.onnx",
    )
    output = cli("export", run.path, "--out", out, "--int8", generated)
    assert "60 test clips" in output

    model, clips, eager = (
        onnx.load(out),
        NTU(generated, split="test"),
        Recognizer.load(run.path),
    )
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (Layout(**metadata["layout"]), metadata["classes"]) == (NTU25, clips.classes)
    assert "QuantizeLinear" in {node.op_type for node in model.graph.node}
    (scan,) = (node for node in model.graph.node if node.op_type == "Scan")
    assert b"QuantizeLinear" not in scan.SerializeToString()
    session = open_session(model)
    rows = np.concatenate([session.run(None, as_inputs([clip]))[0] for clip in clips])
    assert np.abs(rows - eager.predict(clips).numpy()).sum(1).mean() < 0.1
    assert f"{(rows.argmax(1) == clips.y.numpy()).mean():.2%} in int8" in output

    np.save(tmp_path / "clip.npy", clips[0].dense()[0])
    command = [sys.executable, "-X", "importtime", EXAMPLE, out, tmp_path / "clip.npy"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(clips.classes[rows[0].argmax()])
    assert " torch" not in done.stderr
    assert " pyg_skeleton" not in done.stderr
    weights = [
        onnx.numpy_helper.to_array(tensor)
        for tensor in model.graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8
    ]
    # Then two products with bytes fit in 16 bits, as x86 without VNNI needs.
    assert 60 < max(np.abs(weight.astype(int)).max() for weight in weights) <= 64


@pytest.mark.slow
def test_the_example_reads_an_array_as_predict_does(cli, tmp_path, capsys):
    data, run = actors.folders(tmp_path / "data", 3), tmp_path / "run"
    options = "--layout", "coco17", "--axes", "y,-x", *TINY_OPTIONS
    cli("train", data, "--out", run, *options)
    cli("export", run, "--out", tmp_path / "a.onnx")
    x = np.zeros((4, 50, 17, 2), np.float32)
    x[1, :5], x[2, :20] = actors.act("idle", frames=5), actors.act("wave")
    x[2, :, 3], x[2, 4, 9] = 0, np.nan
    path = actors.save(tmp_path / "padded", x)
    (record,) = json.loads(cli("predict", run, path, "--format", "json"))
    example = runpy.run_path(str(EXAMPLE))
    example["main"](str(tmp_path / "a.onnx"), path)
    assert (
        capsys.readouterr().out == f"{record['label']} ({record['probability']:.1%})\n"
    )
