import pytest
import torch
from safetensors.torch import load, save
from torch_geometric.loader import DataLoader

from benchmarks.plain import PlainNetwork
from pyg_skeleton import Layout
from pyg_skeleton.models import GSTN, NASTGCN, STGCN, STGCNPlusPlus
from tests.helpers import (
    AWKWARD,
    assert_same_with_gradients,
    random_clip,
    randomize,
)

every_model = pytest.mark.parametrize("cls", [GSTN, STGCN, NASTGCN, STGCNPlusPlus])
WIDTHS = (8, 8, 12)


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_gstn_has_the_papers_size(ntu):
    model = GSTN(ntu, 60, widths=(64, 64, 128, 128, 256, 256, 256, 256))
    assert count(model) == pytest.approx(3.80e6, rel=0.01)


def test_stgcn_has_the_official_size(ntu):
    # The official importance matrices are 3 x 25 x 25, of which 73 entries act.
    assert count(STGCN(ntu, 60)) == 3_098_832 - 10 * (3 * 25 * 25 - 73)
    # Ours has a scale and a shift more on the 229 channels of the sixth branches.
    assert count(STGCNPlusPlus(ntu, 60)) == 1_403_144 + 2 * 229


@pytest.mark.parametrize(
    ("cls", "blocks", "strided"),
    [(GSTN, 8, [2, 5]), (STGCN, 10, [4, 7]), (NASTGCN, 9, [3, 6])],
)
def test_default_blocks(ntu, cls, blocks, strided):
    strides = [block.temporal.conv.stride for block in cls(ntu, 60).blocks]
    assert strides == [2 if i in strided else 1 for i in range(blocks)]


@every_model
@pytest.mark.usefixtures("float64")
def test_a_batch_equals_one_clip_at_a_time(cls, ntu):
    model = randomize(cls(ntu, 5, widths=WIDTHS)).eval()
    clips = [random_clip(ntu, people) for people in (1, 3, 2)]
    batch = next(iter(DataLoader(clips, batch_size=3)))
    alone = torch.cat([model(clip.dense()) for clip in clips])
    torch.testing.assert_close(model(batch.dense(), batch.person_batch()), alone)
    torch.testing.assert_close(model(batch.dense(), batch.person_batch(), 3), alone)


@every_model
@pytest.mark.parametrize(("channels", "frames"), [(2, 1), (12, 7)])
def test_any_layout_channels_and_length(cls, channels, frames):
    model = cls(AWKWARD, 4, channels, widths=WIDTHS, strides=(1, 3, 2))
    x = random_clip(AWKWARD, 2, frames, channels).dense()
    assert model.forward_features(x).shape == (2, -(-frames // 6), 7, 12)
    model(x).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@every_model
@pytest.mark.usefixtures("float64")
def test_both_kernels_give_one_network(cls):
    dense = randomize(cls(AWKWARD, 4, widths=WIDTHS, kernel="dense"))
    sparse = cls(AWKWARD, 4, widths=WIDTHS, kernel="sparse")
    sparse.load_state_dict(dense.state_dict(keep_vars=True), assign=True)
    x = torch.randn(2, 5, 7, 3)
    assert_same_with_gradients(sparse(x), dense(x), list(dense.parameters()))


@every_model
def test_graph_tensors_follow_dtype_and_device(cls, ntu):
    model, x = cls(ntu, 5, widths=WIDTHS), torch.randn(2, 4, 25, 3)
    for dtype in torch.float64, torch.bfloat16:
        assert model.to(dtype)(x.to(dtype)).dtype == dtype
    person_batch = torch.arange(2, device="meta")
    assert model.float().to("meta")(x.to("meta"), person_batch, 2).shape == (2, 5)


@every_model
def test_weights_round_trip_into_a_model_built_on_meta(cls, ntu):
    model, x = randomize(cls(ntu, 5, widths=WIDTHS)).eval(), torch.randn(2, 4, 25, 3)
    with torch.device("meta"):
        restored = cls(ntu, 5, widths=WIDTHS)
    restored.to_empty(device="cpu").eval().load_state_dict(
        load(save(model.state_dict()))
    )
    assert restored(x).equal(model(x))


@every_model
def test_reset_parameters_forgets_everything(cls, ntu):
    fresh, used = cls(ntu, 5, widths=WIDTHS), randomize(cls(ntu, 5, widths=WIDTHS))
    for model in fresh, used:
        torch.manual_seed(1)
        model.reset_parameters()
    torch.testing.assert_close(used.state_dict(), fresh.state_dict())


@every_model
def test_wrong_input_is_refused_early(cls, ntu):
    model = cls(ntu, 5, widths=WIDTHS)
    with pytest.raises(ValueError, match=r"25 joints.*has 17"):
        model(random_clip(Layout.named("coco17")).dense())
    with pytest.raises(ValueError, match=r"in_channels=3.*2 channels"):
        model(random_clip(ntu, channels=2).dense())
    with pytest.raises(ValueError, match=r"batch.dense\(\)"):
        model(random_clip(ntu).x)
    with pytest.raises(ValueError, match="3 widths and 2 strides"):
        cls(ntu, 5, widths=WIDTHS, strides=(1, 2))


def test_dropout_acts_only_in_training(ntu):
    model, x = STGCN(ntu, 5, widths=WIDTHS, dropout=0.5), torch.randn(2, 4, 25, 3)
    assert not model(x).equal(model(x))
    assert model.eval()(x).equal(model(x))


@pytest.mark.parametrize("cls", [GSTN, STGCN, STGCNPlusPlus])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.usefixtures("float64")
def test_matches_the_plain_pytorch_network(cls, training, ntu):
    model = randomize(cls(ntu, 5, widths=WIDTHS)).train(training)
    plain = PlainNetwork(model).train(training)
    x = torch.randn(3, 2, 9, 25, 3, requires_grad=True)
    out = model(x.flatten(0, 1), torch.arange(6) // 2)
    assert_same_with_gradients(out, plain(x), [x], 1e-9)
