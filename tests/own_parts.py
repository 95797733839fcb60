"""A user's module: a network that knows nothing of ours, and two transforms."""

from dataclasses import dataclass

import torch
from torch import nn
from torch_geometric.nn import global_mean_pool

import pyg_skeleton.transforms as T
from pyg_skeleton.models import register_network
from pyg_skeleton.nn import PartitionConv, TemporalConv


@register_network("My-Net")
class Mine(nn.Module):
    def __init__(self, skeleton, classes, channels=3, width=8, act=nn.ReLU, **options):
        super().__init__()
        for name, tensor in zip("abc", skeleton.partition(), strict=True):
            self.register_buffer(name, tensor.clone(), persistent=False)
        self.graph, self.temporal = (
            PartitionConv(-1, width),
            TemporalConv(width, width, 3),
        )
        self.norm, self.act, self.gain = (
            nn.BatchNorm2d(width),
            act(),
            options.get("gain", 1),
        )
        self.head, self.unused = nn.Linear(width, classes), nn.Linear(1, 1)

    def forward(self, x, person_batch=None, batch_size=None):
        h = self.temporal(self.graph(x, self.a, self.b, self.c)).permute(0, 3, 1, 2)
        h = self.act(self.norm(h)).mean((2, 3)) * self.gain
        return self.head(global_mean_pool(h, person_batch, batch_size))


@T.register_transform
@dataclass
class Noise(T.SkeletonTransform):
    sigma: float = 0.01
    is_random = True

    def apply(self, x, confidence, layout):
        return T.zero_missing(x + self.sigma * torch.randn_like(x), confidence)


@T.register_transform
class Squash(T.SkeletonTransform):
    def __init__(self, limit=2.0):
        self.limit = limit

    def apply(self, x, confidence, layout):
        return x.clamp(-self.limit, self.limit), confidence
