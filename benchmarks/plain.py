"""GSTN, ST-GCN and ST-GCN++ as the field writes networks: plain PyTorch on
``[N, C, T, V]``, with einsum and a zero-filled second person.

Each copies the weights of one of our networks, so it is both a baseline for the
benchmarks and an oracle for the tests.
"""

import copy

import torch
import torch.nn.functional as F
from torch import nn

from pyg_skeleton.models import GSTN
from pyg_skeleton.nn import MultiScaleConv


def conv2d(weight, bias, stride=1, dilation=1):
    """From an ``[out, in]`` or ``[out, time, in]`` weight."""
    weight = weight.view(len(weight), -1, weight.size(-1)).transpose(1, 2)
    out, inputs, size = weight.shape
    conv = nn.Conv2d(
        inputs, out, (size, 1), (stride, 1), (dilation * (size // 2), 0), (dilation, 1)
    )
    conv.load_state_dict({"weight": weight.unsqueeze(-1), "bias": bias})
    return conv


def norm2d(norm):
    plain = nn.BatchNorm2d(norm.num_features)
    plain.load_state_dict(norm.state_dict())
    return plain


def conv_norm(module):
    if isinstance(module, nn.Identity):
        return nn.Identity()
    conv = module.conv
    return nn.Sequential(
        conv2d(conv.weight, conv.bias, conv.stride), norm2d(module.norm)
    )


class PlainNetwork(nn.Module):
    """Takes ``[N, M, T, V, C]``, like the peer."""

    def __init__(self, model):
        super().__init__()
        self.input_norm = copy.deepcopy(model.input_norm)
        if isinstance(model, GSTN):
            stem = [conv_norm(model.stem), nn.LeakyReLU(0.1)]
            blocks = [*stem, *(PlainGSTBlock(b, model.layout) for b in model.blocks)]
        else:
            blocks = [PlainSTGCNBlock(block, model) for block in model.blocks]
        self.blocks = nn.Sequential(*blocks)
        self.head = copy.deepcopy(model.head)

    def forward(self, x):
        n, m, t, v, c = x.shape
        x = x.permute(0, 1, 3, 4, 2).reshape(n * m, v * c, t)
        if self.input_norm is not None:
            x = self.input_norm(x)
        x = self.blocks(x.view(n * m, v, c, t).permute(0, 2, 3, 1).contiguous())
        return self.head(x.mean((2, 3)).view(n, m, -1).mean(1))


class PlainGSTBlock(nn.Module):
    def __init__(self, block, layout):
        super().__init__()
        gst, joints = block.attention, layout.num_joints
        adjacency = torch.zeros(joints, joints)
        adjacency[tuple(layout.edge_index)] = 1
        self.register_buffer("adjacency", adjacency)
        self.register_buffer("degree", layout.degree)
        self.register_buffer("position", gst.joint_encoding(torch.arange(joints)))
        self.centrality = nn.Parameter(gst.centrality_encoding.weight.detach().clone())
        self.mask = nn.Parameter(gst.mask.detach().clone())
        self.query_key = conv2d(
            torch.cat([gst.lin_query.weight, gst.lin_key.weight]),
            torch.cat([gst.lin_query.bias, gst.lin_key.bias]),
        )
        self.out = nn.Sequential(
            conv2d(gst.lin_out.weight, gst.lin_out.bias), norm2d(block.attention_norm)
        )
        self.feed_forward = conv_norm(block.feed_forward)
        self.temporal = conv_norm(block.temporal)
        skips = block.attention_skip, block.feed_forward_skip, block.temporal_skip
        self.skips = nn.ModuleList(map(conv_norm, skips))

    def forward(self, x):
        n, _, t, v = x.shape
        y = x + (self.position + self.centrality[self.degree]).t().unsqueeze(1)
        query, key = self.query_key(y).view(n, 2, len(self.mask), -1, t, v).unbind(1)
        score = torch.einsum("nhdti,nhdtj->nhij", query, key) / (t * key.size(2) ** 0.5)
        attention = torch.tanh(score + self.adjacency) + self.mask
        h = torch.einsum("nctj,nhij->nhcti", x, attention).reshape(n, -1, t, v)
        h = F.leaky_relu(self.out(h) + self.skips[0](x), 0.1)
        h = F.leaky_relu(self.feed_forward(h) + self.skips[1](x), 0.1)
        return F.leaky_relu(self.temporal(h) + self.skips[2](h), 0.1)


class PlainSTGCNBlock(nn.Module):
    def __init__(self, block, model):
        super().__init__()
        graph, joints = block.graph_conv, model.layout.num_joints
        zeros = torch.zeros(graph.num_partitions, joints, joints)
        edges = (model.edge_type, *model.edge_index)
        weights = getattr(model, "edge_weight", torch.ones(len(model.edge_type)))
        self.register_buffer("adjacency", zeros.index_put(edges, weights))
        self.importance = nn.Parameter(
            zeros.index_put(edges, block.edge_importance.detach())
        )
        weight = graph.weight.transpose(0, 1).flatten(0, 1)
        self.graph_conv = conv2d(weight, graph.bias.flatten())
        self.graph_norm = norm2d(block.graph_norm)
        self.graph_skip = (
            None if block.graph_skip is None else conv_norm(block.graph_skip)
        )
        is_branched = isinstance(block.temporal, MultiScaleConv)
        self.temporal = (PlainMultiScale if is_branched else conv_norm)(block.temporal)
        self.skip = None if block.skip is None else conv_norm(block.skip)

    def forward(self, x):
        n, _, t, v = x.shape
        h = self.graph_conv(x).view(n, len(self.adjacency), -1, t, v)
        h = torch.einsum("nkctv,kvw->nctw", h, self.adjacency * self.importance)
        h = self.graph_norm(h.contiguous())
        h = self.temporal(
            F.relu(h if self.graph_skip is None else h + self.graph_skip(x))
        )
        return F.relu(h if self.skip is None else h + self.skip(x))


class PlainMultiScale(nn.Module):
    """With one convolution to start all branches, which favours the baseline."""

    def __init__(self, layer):
        super().__init__()
        self.widths, self.stride = layer.widths, layer.stride
        self.entry, self.exit = conv_norm(layer.entry), conv_norm(layer.exit)
        self.norm = norm2d(layer.norm)
        self.branches = nn.ModuleList(
            conv2d(own.weight, own.bias, own.stride, own.dilation)
            for own in layer.dilated
        )
        self.branches.append(nn.MaxPool2d((3, 1), (layer.stride, 1), (1, 0)))

    def forward(self, x):
        *inputs, direct = self.entry(x).split(self.widths, 1)
        parts = [own(F.relu(h)) for own, h in zip(self.branches, inputs, strict=True)]
        h = torch.cat([*parts, direct[:, :, :: self.stride]], 1)
        return self.exit(F.relu(self.norm(h)))
