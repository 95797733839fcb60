import numpy as np
import pytest
import torch
import torch_geometric.typing
from hypothesis import strategies as st

from pyg_skeleton import Layout, SkeletonData
from pyg_skeleton.models import NETWORKS
from pyg_skeleton.training import Recipe

needs_scatter = pytest.mark.skipif(
    not torch_geometric.typing.WITH_TORCH_SCATTER, reason="needs torch-scatter"
)
KERNELS = [
    pytest.param({"kernel": "dense"}, id="dense"),
    pytest.param({"kernel": "sparse", "reduction": "spmm"}, id="spmm"),
    pytest.param({"kernel": "sparse", "reduction": "scatter"}, id="scatter"),
    pytest.param(
        {"kernel": "sparse", "reduction": "segment"}, id="segment", marks=needs_scatter
    ),
]
on_cpu_only = pytest.mark.skipif(
    torch.cuda.is_available(), reason="runs repeat exactly on a CPU only"
)
BUILT_IN = {
    n: c
    for n, c in NETWORKS.items()
    if c.__module__.startswith("pyg_skeleton.") and n != "causal"
}
TINY = Recipe(
    epochs=2, batch_size=8, frames=8, network="gstn", arguments={"widths": (8,)}
)
TINY_OPTIONS = ["--epochs", "2", "--batch-size", "8", "--frames", "8", "--widths", "8"]
CHAIN = Layout("chain", ["a", "b", "c"], [(0, 1), (1, 2)], center=0)
# A triangle with a tail, a second component, and a last joint with no bone.
AWKWARD = Layout("awkward", list("abcdefg"), [(0, 1), (1, 2), (2, 0), (2, 3), (4, 5)])


@st.composite
def layouts(draw, max_joints=7):
    count = draw(st.integers(1, max_joints))
    pairs = [(i, j) for i in range(count) for j in range(i)]
    bones = draw(st.lists(st.sampled_from(pairs), unique=True)) if pairs else []
    center = draw(st.integers(0, count - 1))
    return Layout("drawn", [f"j{i}" for i in range(count)], bones, center)


def random_clip(layout, people=1, frames=6, channels=3, **kwargs):
    x = torch.randn(people, frames, layout.num_joints, channels)
    return SkeletonData.from_dense(x, layout, **kwargs)


def randomize(module):
    """Moves every parameter and batch-norm statistic off its symmetric start."""
    with torch.no_grad():
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 1.5)
            elif tensor.requires_grad or name.endswith("running_mean"):
                tensor.add_(0.1 * torch.randn_like(tensor))
    return module


def error(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm()).item()


def assert_same_with_gradients(actual, expected, inputs, tolerance=1e-10):
    close = {"atol": tolerance, "rtol": tolerance}
    torch.testing.assert_close(actual, expected, **close)
    seed = torch.randn_like(expected)
    gradients = (
        torch.autograd.grad(out, inputs, seed, materialize_grads=True)
        for out in (actual, expected)
    )
    torch.testing.assert_close(*gradients, **close)


def ntu_text(frames, image="100.5"):
    """An NTU file from a list of frames, each a list of (id, [25, 3] joints)."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for body, joints in bodies:
            lines += [f"{body} 0 1 1 1 1 0 0.1 0.2 2", "25"]
            rest = f"{image} " * 4 + "0 0 0 1 2"
            lines += [f"{x} {y} {z} {rest}" for x, y, z in np.asarray(joints).tolist()]
    return "\r\n".join(lines) + "\r\n"


def walker(frames, speed=0.05, seed=0):
    """``[frames, 25, 3]``: a tall body that drifts along x."""
    pose = np.random.default_rng(seed).uniform(
        [-0.2, -0.9, 2.9], [0.2, 0.9, 3.1], (25, 3)
    )
    drift = np.arange(frames)[:, None, None] * np.array([speed, 0, 0])
    return (pose + drift).astype(np.float32)
