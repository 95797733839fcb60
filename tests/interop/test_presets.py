"""Other tools' checkpoints, converted, against mmaction2's pipelines and networks."""

import pickle

import numpy as np
import pytest
import torch

import pyg_skeleton.transforms as T
from benchmarks import peer
from pyg_skeleton import Layout, Recognizer, SkeletonData
from pyg_skeleton.datasets import NTU, PreparedSet, Splits
from pyg_skeleton.interop.presets import PRESETS, convert
from pyg_skeleton.training import train
from tests import writers
from tests.fusion.test_fusion import Trap
from tests.helpers import CHAIN, TINY, random_clip
from tests.interop.test_interop import SMALL, trained

needs_peer = pytest.mark.skipif(not peer.INSTALLED, reason="needs mmaction2: make peer")
FEATURES = dict(zip(T.STREAMS, ["j", "b", "jm", "bm"], strict=True))


def theirs(network, sample, normalize, dataset, stream):
    """mmaction2's probabilities for a clip that needs no sampling."""
    peer.import_models()
    from mmaction.datasets import transforms

    sample = getattr(transforms, normalize)()(sample)
    x = transforms.GenSkeFeat(dataset, [FEATURES[stream]])(sample)["keypoint"]
    slots = torch.zeros(1, 2, *x.shape[1:])
    slots[0, : len(x)] = torch.from_numpy(x)
    with torch.no_grad():
        return network(slots).softmax(1)


@needs_peer
@pytest.mark.parametrize("stream", T.STREAMS)
def test_3d_preset_equals_mmaction2(generated, tmp_path, stream):
    network = trained("STGCNPlusPlus", down_stages=[3], **SMALL)
    torch.save(network.state_dict(), tmp_path / "model.pth")
    convert(tmp_path / "model.pth", "mmaction2-3d", stream).save(tmp_path / "model")
    recognizer = Recognizer.load(tmp_path / "model")
    for clip in NTU(generated, transform=T.Resample(100))[6:10]:
        sample = {"keypoint": clip.dense().numpy().copy()}
        expected = theirs(network, sample, "PreNormalize3D", "nturgb+d", stream)
        torch.testing.assert_close(
            recognizer.predict(clip), expected, atol=0, rtol=1e-3
        )


@needs_peer
@pytest.mark.parametrize("stream", T.STREAMS)
@pytest.mark.parametrize(
    ("layout", "name"), [("coco17", "coco"), ("openpose18", "openpose")]
)
def test_2d_preset_equals_mmaction2(tmp_path, stream, layout, name):
    layout = Layout.named(layout)
    network = trained("STGCN", layout.num_joints, layout=name, down_stages=[3], **SMALL)
    torch.save(network.state_dict(), tmp_path / "model.pth")
    recognizer = convert(
        tmp_path / "model.pth", "pyskl-2d", stream, layout, None, (640, 480)
    )
    x, confidence = writers.crowd(1, 100, layout.num_joints)
    x[confidence == 0] = 320, 240  # pyskl moves a missing joint there; mmaction2 not.
    clip = SkeletonData.from_dense(x, layout, confidence=confidence)
    sample = {"keypoint": x, "keypoint_score": confidence, "img_shape": (480, 640)}
    expected = theirs(network, sample, "PreNormalize2D", name, stream)
    torch.testing.assert_close(recognizer.predict(clip), expected, atol=0, rtol=1e-3)


@needs_peer
@pytest.mark.parametrize("preset", ["stgcn-ntu", "stgcn-kinetics", "2s-agcn"])
def test_presets_of_300_frames(tmp_path, preset):
    layout, is_2d = Layout.named(PRESETS[preset].layout), PRESETS[preset].needs_image
    graph = "openpose" if is_2d else "nturgb+d"
    network = trained(
        "STGCN", layout.num_joints, layout=graph, down_stages=[3], **SMALL
    )
    torch.save(network.state_dict(), tmp_path / "model.pth")
    size = (340, 256) if is_2d else None
    (member,) = convert(
        tmp_path / "model.pth", preset, "joint", image_size=size
    ).members
    clip = random_clip(layout, frames=7, channels=2 if is_2d else 3)
    clip.x = clip.x * (50 if is_2d else 1)
    (raw,), (x,) = clip.dense(), T.Compose(member.steps)(clip).dense()
    assert x.shape == (300, layout.num_joints, 3)
    if preset == "2s-agcn":
        assert x[7:].equal(x[:-7])
        assert not x[:, 1].any()
        return
    if is_2d:
        raw = torch.cat([raw / torch.tensor(size) - 0.5, torch.ones(7, 18, 1)], -1)
    torch.testing.assert_close(x[:7], raw)
    assert not x[7:].any()


@needs_peer
def test_a_whole_mmengine_checkpoint_runs_no_code(cli, tmp_path):
    from mmengine.logging import MessageHub

    hub = MessageHub("hub")
    hub.update_scalar("loss", 0.5)
    checkpoint = {
        "state_dict": trained("STGCN", down_stages=[3], **SMALL).state_dict(),
        "message_hub": hub.state_dict(),
        "meta": {"best": np.float64(0.9), "trap": Trap(str(tmp_path / "ran"))},
    }
    torch.save(checkpoint, tmp_path / "model.pth")
    (tmp_path / "names.txt").write_text("".join(f"class {n}\r\n" for n in range(60)))
    command = ["convert", tmp_path / "model.pth", "--out", tmp_path / "model"]
    assert "--preset" in cli(*command, "--stream", "bone", status=2)
    assert "--stream" in cli(*command, "--preset", "pyskl-3d", status=2)
    command += ["--stream", "bone", "--classes", tmp_path / "names.txt"]
    assert "image" in cli(*command, "--preset", "pyskl-2d", status=1)
    assert "25 joints" in cli(*command, "--preset", "pyskl-hand", status=1)
    cli(*command, "--preset", "pyskl-3d")
    assert Recognizer.load(tmp_path / "model").classes[59] == "class 59"
    assert not (tmp_path / "ran").exists()


def test_a_file_that_is_no_checkpoint_is_named(cli, tmp_path):
    for content in b"", b"text", b"PK\x03\x04 cut short":
        (tmp_path / "model.pth").write_bytes(content)
        options = "--preset", "pyskl-3d", "--stream", "joint", "--out", tmp_path / "out"
        assert "model.pth: " in cli(
            "convert", tmp_path / "model.pth", *options, status=1
        )


def test_the_real_hand_model_converts_and_fine_tunes(real_data, tmp_path):
    convert(real_data("pyskl_hagrid.pth"), "pyskl-hand", "joint").save(
        tmp_path / "hand"
    )
    clips = [random_clip(Layout.named("hand21"), channels=2, y=y) for y in (0, 1)]
    assert Recognizer.load(tmp_path / "hand").predict(clips).shape == (2, 40)
    run = train(Splits(clips), tmp_path / "run", TINY, init=tmp_path / "hand")
    assert Recognizer.load(run.path).predict(clips).shape == (2, 2)


@pytest.mark.parametrize("frames", [1, 4, 6, 18])
def test_fit_length(frames):
    clip = random_clip(CHAIN, frames=frames)
    taken = [1, 4, 7, 10, 13, 16] if frames == 18 else [i % frames for i in range(6)]
    assert T.FitLength(6)(clip).dense().equal(clip.dense()[:, taken])
    filled = T.FitLength(6, "zeros")(clip)
    assert filled.dense_confidence()[0, :, 0].tolist() == [i < frames for i in range(6)]


@pytest.mark.parametrize("unit", [1, 640])
def test_the_hand_preset_scales_only_pixels(unit):
    clip = SkeletonData.from_dense(unit * torch.rand(10, 21, 2), Layout.named("hand21"))
    x, (low, high) = clip.x, clip.x.aminmax(dim=0)
    expected = x if unit == 1 else (x - (low + high) / 2) / (high - low) * 2
    torch.testing.assert_close(
        T.Compose(PRESETS["pyskl-hand"].steps("joint"))(clip).x, expected
    )


@pytest.mark.parametrize("size", [(1, 1), (340, 256)])
def test_kinetics_arrays_are_centred_once(tmp_path, size):
    values = np.random.default_rng(0).uniform(-0.5, 0.5, (1, 3, 300, 18, 1))
    values[:, 2] = 0.9
    values[:, :, :, 4] = 0
    np.save(tmp_path / "train_data.npy", values)
    (tmp_path / "train_label.pkl").write_bytes(pickle.dumps((["a.json"], [0])))
    steps = PRESETS["stgcn-kinetics"].steps("joint", *size)
    x = T.Compose(steps)(PreparedSet(tmp_path, split="all")[0]).dense()
    np.testing.assert_allclose(x, values[0].transpose(3, 1, 2, 0), atol=1e-6)


def test_the_vanilla_preset_normalises_and_then_fills_with_zeros(generated):
    clip = NTU(generated)[0]
    x, usual = (
        T.Compose(PRESETS[name].steps("bone_motion"))(clip).dense()
        for name in ("pyskl-3d-vanilla", "pyskl-3d")
    )
    assert x.size(1) == 300
    assert x[:, : clip.num_frames].equal(usual[:, : clip.num_frames])
    assert not x[:, clip.num_frames :].any()
