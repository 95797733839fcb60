"""What must hold on a GPU. Each test also runs on the CPU."""

import copy

import pytest
import torch
from torch_geometric.data import Batch

import pyg_skeleton.transforms as T
from pyg_skeleton.datasets import NTU
from pyg_skeleton.models import CTRGCN, DGSTGCN, GSTN, NASTGCN, STGCN, STGCNPlusPlus
from pyg_skeleton.nn import GSTConv, PartitionConv, freeze
from pyg_skeleton.training import Optimization, fit
from pyg_skeleton.training.loading import Inputs
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.step import TrainingStep
from tests.helpers import (
    AWKWARD,
    CHAIN,
    KERNELS,
    assert_same_with_gradients,
    error,
    random_clip,
    randomize,
)
from tests.oracles import gst_loop, partition_loop

HERE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = pytest.mark.parametrize("device", [HERE])
every_model = pytest.mark.parametrize(
    "cls", [GSTN, STGCN, NASTGCN, STGCNPlusPlus, CTRGCN, DGSTGCN]
)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("options", [{}, {"per_clip": True, "hops": 2}], ids=str)
def test_gst_conv(device, kernel, options):
    conv = randomize(GSTConv(3, 8, 7, **kernel, **options)).to(device)
    batch = Batch.from_data_list([random_clip(AWKWARD, 2), random_clip(AWKWARD)])
    batch = T.SkeletonGraph()(batch).to(device)
    x, edge_index = batch.dense().requires_grad_(), AWKWARD.edge_index.to(device)
    out = conv(x, edge_index)
    assert_same_with_gradients(out, gst_loop(conv, x, AWKWARD), [x, *conv.parameters()])
    ids = {key: batch[key] for key in ("joint", "frame", "person")}
    torch.testing.assert_close(
        conv(batch.x, batch.edge_index, **ids), out.flatten(0, 2)
    )


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("kernel", KERNELS)
def test_partition_conv(device, kernel):
    conv = randomize(PartitionConv(3, 8, **kernel)).to(device)
    x = torch.randn(2, 3, 7, 3, device=device, requires_grad=True)
    inputs = [x, *(tensor.to(device) for tensor in AWKWARD.partition())]
    expected = partition_loop(conv, *inputs)
    assert_same_with_gradients(conv(*inputs), expected, [x, *conv.parameters()])


@every_model
@pytest.mark.usefixtures("float64")
def test_networks_agree_with_the_cpu(device, cls):
    model = randomize(cls(AWKWARD, 4, widths=(8, 12)))
    x = torch.randn(2, 5, 7, 3, requires_grad=True)
    out = copy.deepcopy(model).to(device)(x.to(device))
    assert_same_with_gradients(out.cpu(), model(x), [x], 1e-8)


@every_model
def test_a_step_never_waits_for_the_device(device, cls):
    model = cls(AWKWARD, 4, widths=(8, 12))
    inputs = Inputs(
        torch.randn(3, 6, 7, 3), torch.tensor([0, 0, 1]), torch.tensor([1, 2])
    )
    # Reading a value of a meta tensor is an error, on any machine.
    x, person_batch, _ = (tensor.to("meta") for tensor in inputs)
    copy.deepcopy(model).to("meta")(x, person_batch, 2).sum().backward()

    step = TrainingStep(model, Optimization(), Processes.join())
    inputs = Inputs(*(tensor.to(device) for tensor in inputs))
    step(inputs, 0.05)
    step(inputs, 0.05)  # On a GPU, this one is recorded.
    forbid = torch.cuda.set_sync_debug_mode if device == "cuda" else lambda mode: None
    forbid("error")
    try:
        totals = step(inputs, 0.05)
    finally:
        forbid("default")
    assert totals[2] == 2


@pytest.mark.parametrize("cls", [GSTN, STGCN, NASTGCN])
def test_learns_generated_actions(device, cls, generated):
    transform = T.Compose([T.Center(), T.AlignAxes(), T.Resample(12)])
    train, test = (NTU(generated, "xsub60", s, transform) for s in ("train", "test"))
    model = cls(train.layout, train.num_classes, widths=(16, 32))
    result = fit(
        model, train, test, Optimization(20, batch_size=8), num_workers=0, log=False
    )
    assert model.head.weight.device.type == device
    assert result.history[-1].loss < result.history[0].loss / 2
    assert result.test.accuracy > 0.6  # Chance is 0.1.


@every_model
def test_a_replayed_step_does_what_a_launched_one_does(device, cls):
    """Two batch shapes in turn, under a changing rate. A hook rules out replays."""
    clips = [random_clip(AWKWARD, 1 + (i < 2), y=i % 2) for i in range(8)]
    replayed, settings = cls(AWKWARD, 2, widths=(8, 12)), Optimization(4, 4, lr=0.01)
    launched, calls = copy.deepcopy(replayed.double()), []
    launched.register_forward_hook(lambda *_: calls.append(1))
    for clip in clips:
        clip.x = clip.x.double()
    for model in replayed, launched:
        fit(model, clips, None, settings, num_workers=0, log=False)
    assert len(calls) == 1 + 8  # The first sets the norms' statistics.
    torch.testing.assert_close(replayed.state_dict(), launched.state_dict())


@pytest.mark.compile
def test_compiled_training_follows_eager(device):
    clips = [random_clip(CHAIN, 1 + i % 2, y=i % 2) for i in range(8)]
    model, losses = STGCN(CHAIN, 2, widths=[4]), []
    for compiled in False, True:
        recipe = Optimization(3, batch_size=4, precision="float32", compile=compiled)
        result = fit(
            copy.deepcopy(model), clips, None, recipe, num_workers=0, log=False
        )
        losses.append([epoch.loss for epoch in result.history])
    assert losses[1] == pytest.approx(losses[0], rel=1e-2)


@every_model
@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-2), (torch.bfloat16, 0.1)])
def test_a_frozen_copy_on_each_call(device, cls, dtype, tolerance):
    """On a GPU, the second call of a size is recorded and later ones are replayed."""
    model = randomize(cls(AWKWARD, 4, widths=(8, 12))).eval()
    fast = freeze(model, dtype).to(device)
    inputs = [torch.randn(people, 6, 7, 3) for people in (9, 1, 10, 1, 9, 1, 10)]
    outputs = [fast(x.to(device)) for x in inputs]
    for x, out in zip(inputs, outputs, strict=True):
        assert error(out.cpu(), model.double()(x.double())) < tolerance
    with pytest.raises(ValueError, match="NaN"):
        fast(torch.full_like(inputs[0], torch.nan).to(device))
