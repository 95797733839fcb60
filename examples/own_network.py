"""A new layer and a new augmentation, from their definition to an ONNX file.

python own_network.py NEW_FOLDER
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import Linear, ModuleList

import pyg_skeleton.transforms as T
from pyg_skeleton import Recognizer, nn
from pyg_skeleton.datasets import generate_ntu
from pyg_skeleton.export import export
from pyg_skeleton.models import ResidualBlock, SkeletonNetwork, register_network
from pyg_skeleton.training import Recipe, train


class GatedBones(torch.nn.Module):
    """A graph convolution in which each person gates each bone, channel by channel."""

    def __init__(self, layout, c_in, c_out):
        super().__init__()
        edge_index, edge_type, _ = layout.partition("spatial")
        self.register_buffer("edge_index", edge_index)
        self.register_buffer("edge_type", edge_type)
        self.gate = Linear(c_in, c_out)
        self.conv = nn.ChannelwiseConv(c_in, c_out, num_partitions=3)

    def forward(self, x):
        pose, (source, target) = x.mean(1), self.edge_index
        gates = self.gate(pose[:, source] - pose[:, target]).sigmoid()
        return self.conv(x, self.edge_index, self.edge_type, gates)


@register_network("gated")
class Gated(SkeletonNetwork):
    def __init__(self, layout, num_classes, in_channels=3, width=32):
        super().__init__(layout, num_classes, in_channels, [width], input_norm=True)
        self.blocks = ModuleList(
            ResidualBlock(
                GatedBones(layout, c, width), nn.ConvNorm(width, width, 5), c, width
            )
            for c in (in_channels, width)
        )


@T.register_transform
@dataclass
class Jitter(T.SkeletonTransform):
    """Adds noise to each joint that is seen."""

    sigma: float = 0.01
    is_random = takes_batches = True

    def apply(self, x, confidence, layout):
        return T.zero_missing(x + self.sigma * torch.randn_like(x), confidence)


def main(folder):
    steps = T.Center(), T.AlignAxes(), T.NormalizeScale(), Jitter(0.02)
    recipe = Recipe(
        network="gated", steps=steps, turn=10, tilt=10, frames=12, epochs=25
    )
    run = train(generate_ntu(folder / "clips", 6), folder / "run", recipe, log=False)
    print(
        f"Accuracy on unseen performers: {run.metrics['accuracy']:.1%} (generated data)"
    )
    export(Recognizer.load(run.path)).save(folder / "gated.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
