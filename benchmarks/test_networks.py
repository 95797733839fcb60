"""Whole networks against their baselines, at equal precision."""

import copy

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import measure, peer
from benchmarks.plain import PlainNetwork
from benchmarks.plain_channelwise import PlainChannelwise
from pyg_skeleton import Layout, models
from pyg_skeleton.nn import freeze
from pyg_skeleton.training import Optimization
from pyg_skeleton.training.loading import Inputs
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.step import TrainingStep

FRAMES, CLASSES = 100, 60
# The number of people in each clip. On a GPU there are four times as many clips.
WORKLOADS = {"NTU mix": [2] * 3 + [1] * 13, "two people": [2] * 16, "one clip": [1]}
CHANNELWISE = ["CTRGCN", "DGSTGCN"]
NETWORKS = ["STGCN", "STGCNPlusPlus", "GSTN", *CHANNELWISE]
WORK = ["training", "inference"]


def build(name, **options):
    return getattr(models, name)(Layout.named("ntu25"), CLASSES, **options)


def inputs(workload, device, tiny=False):
    repeats = 4 if device == "cuda" and workload != "one clip" else 1
    people = torch.tensor(WORKLOADS[workload] * repeats)
    people = people[2:4] if tiny and len(people) > 1 else people
    x = torch.randn(int(people.sum()), 8 if tiny else FRAMES, 25, 3)
    y = torch.randint(CLASSES, people.shape)
    return Inputs(*(t.to(device) for t in (x, torch.repeat_interleave(people), y)))


def padded(batch):
    """As the baselines take it: two slots a clip, the second zero if empty."""
    x = batch.x.new_zeros(len(batch.y), 2, *batch.x.shape[1:])
    second = batch.person_batch.diff(prepend=batch.person_batch[:1] - 1) == 0
    x[batch.person_batch, second.long()] = batch.x
    return x


class Padded(torch.nn.Module):
    """A baseline under our networks' call, so that both share one training step."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x, person_batch, batch_size):
        return self.network(x)


def runner(model, batch, work, precision, compiled=False):
    """A call that does the work once, on a copy of the model."""
    device, model = batch.x.device.type, copy.deepcopy(model).to(batch.x.device)
    if work == "training":
        settings = Optimization(precision=precision, compile=compiled)
        step = TrainingStep(model, settings, Processes(torch.device(device)))
        return lambda: step(batch, 0.01)
    model.eval()
    if compiled:
        model.compile(mode="reduce-overhead" if device == "cuda" else None)

    @torch.no_grad()
    def infer():
        with measure.autocast(device, precision):
            return model(batch.x, batch.person_batch, len(batch.y))

    return infer


def our_runner(model, batch, work, precision):
    if work == "training":
        return runner(model, batch, work, precision)
    frozen = freeze(model, getattr(torch, precision)).to(batch.x.device)
    return lambda: frozen(batch.x, batch.person_batch, len(batch.y))


def baseline_runner(network, batch, *args, **kwargs):
    return runner(Padded(network), batch._replace(x=padded(batch)), *args, **kwargs)


def calibrated(model):
    """Gives batch norm real statistics, without which inference overflows."""
    with torch.no_grad():
        for _ in range(30):
            model(torch.randn(2, 8, 25, 3))
    return model


def check(model, batch, precision):
    """The fast path against the plain one, which float64 takes."""
    fast = our_runner(model, batch, "inference", precision)()
    last = batch.x[batch.person_batch == len(batch.y) - 1].double()
    plain = copy.deepcopy(model).to(last.device).double().eval()(last)
    measure.assert_close(fast[-1:], plain, precision)


def floor(model, batch, work, precision):
    """By direct convolution on the people who are present."""
    with FlopCounterMode(display=False) as counter:
        copy.deepcopy(model).to("meta")(batch.x.to("meta"))
    flops = counter.get_total_flops() * (3 if work == "training" else 1)
    return measure.floor(batch.x.device.type, precision, flops)


def compare(race, device, name, work, precision, workloads, compiled, tiny=False):
    model = calibrated(build(name))
    if name in CHANNELWISE:
        source, network = "plain PyTorch", PlainChannelwise(name.lower())
    elif name != "GSTN" and peer.INSTALLED and device == "cpu" and not tiny:
        source, network = "mmaction2", peer.PeerNetwork(name)
    else:
        source, network = "plain PyTorch", PlainNetwork(model)

    batches = {workload: inputs(workload, device, tiny) for workload in workloads}
    # A zero-filled person costs what a real one does, so one timing serves all.
    first = batches[workloads[0]]
    contestants = {"eager": baseline_runner(network, first, work, precision)}
    if compiled:
        contestants["compiled"] = baseline_runner(network, first, work, precision, True)
    has_onnx = peer.HAS_ONNX and not tiny
    if has_onnx and (device, work, precision) == ("cpu", "inference", "float32"):
        contestants["ONNX Runtime"] = peer.onnx_runtime(network.eval(), padded(first))
    notes = {}
    for workload, batch in batches.items():
        check(model, batch, precision)
        contestants[workload] = our_runner(model, batch, work, precision)
        notes[workload] = floor(model, batch, work, precision)
    if (work, precision) == ("inference", "float32"):
        label = f"{workloads[0]}, not frozen"
        contestants[label] = runner(model, first, work, precision)
        notes[label] = notes[workloads[0]]
    if compiled and work == "training" and (device == "cuda" or tiny):
        label = f"{workloads[0]}, compiled"
        contestants[label] = runner(model, first, work, precision, compiled=True)
        notes[label] = notes[workloads[0]]

    case = {"kind": "network", "device": device, "network": name, "baseline": source}
    race(contestants, case | {"work": work, "precision": precision}, notes, seconds=3)


@pytest.mark.parametrize("precision", measure.PRECISIONS)
@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("name", NETWORKS)
def test_batches(race, full, tiny, device, name, work, precision):
    torch.compiler.reset()
    # Compiling every baseline takes longer than the whole default run.
    with torch.compiler.set_stance("force_eager" if tiny else "default"):
        compare(
            race, device, name, work, precision, ["NTU mix", "two people"], full, tiny
        )


@pytest.mark.parametrize("name", NETWORKS[:3])
def test_latency(race, full, device, name):
    torch.compiler.reset()
    compare(race, device, name, "inference", "float32", ["one clip"], compiled=full)


@pytest.mark.parametrize("precision", measure.PRECISIONS)
@pytest.mark.parametrize("work", WORK)
def test_node_attention(race, device, work, precision):
    attended, batch = calibrated(build("NASTGCN")), inputs("NTU mix", device)
    check(attended, batch, precision)
    widths = [block.graph_conv.out_channels for block in attended.blocks]
    plain = calibrated(build("STGCN", widths=widths, first_residual=True))
    contestants = {
        "ST-GCN of the same depth": our_runner(plain, batch, work, precision),
        "NA-STGCN": our_runner(attended, batch, work, precision),
    }
    case = {"kind": "pair", "device": device, "title": f"{work}, {precision}"}
    race(contestants, case, seconds=4)


@pytest.mark.skipif(not peer.INSTALLED, reason="needs mmaction2: make peer")
def test_gstn_against_2s_agcn(race, device):
    """The GSTN paper's Table 8: each network at its own clip length."""
    batch = inputs("NTU mix", device)

    def lasting(frames):
        return batch._replace(
            x=batch.x.new_empty(len(batch.x), frames, 25, 3).normal_()
        )

    gstn = calibrated(build("GSTN", widths=(64, 64, 128, 128, 256, 256, 256, 256)))
    agcn, work = peer.PeerNetwork("2s-AGCN"), ("inference", "float32")
    contestants = {
        "2s-AGCN (mmaction2, eager), 300 frames": baseline_runner(
            agcn, lasting(300), *work
        ),
        "GSTN (3.8 M), 128 frames": our_runner(gstn, lasting(128), *work),
    }
    race(contestants, {"kind": "pair", "device": device, "title": "inference, float32"})
