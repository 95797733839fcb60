"""CTR-GCN and DG-STGCN as the field writes networks: on ``[N, C, T, V]``, with einsum
and a zero-filled second person. Their state dicts have the authors' keys."""

from itertools import pairwise

import torch
from torch import nn

WIDTHS = 64, 64, 64, 64, 128, 128, 128, 256, 256, 256


def conv(c_in, c_out, size=1, stride=1, dilation=1):
    padding = dilation * (size // 2)
    return nn.Conv2d(c_in, c_out, (size, 1), (stride, 1), (padding, 0), (dilation, 1))


def named(**modules):
    chain = nn.Sequential()
    for name, module in modules.items():
        chain.add_module(name, module)
    return chain


def projection(c_in, c_out, stride=1):
    return conv(c_in, c_out, stride=stride), nn.BatchNorm2d(c_out)


def pool(stride):
    return nn.MaxPool2d((3, 1), (stride, 1), (1, 0))


class PlainChannelwise(nn.Module):
    """Takes ``[N, 2, T, V, 3]``."""

    def __init__(self, name, joints=25, classes=60, widths=WIDTHS):
        super().__init__()
        self.is_ctrgcn = name == "ctrgcn"
        sizes = [(3, widths[0], 1)] + [(a, b, 1 + (b > a)) for a, b in pairwise(widths)]
        blocks = [
            Block(self.is_ctrgcn, joints, *own, at > 0) for at, own in enumerate(sizes)
        ]
        norm, head = (
            nn.BatchNorm1d(joints * 3 * (1 + self.is_ctrgcn)),
            nn.Linear(widths[-1], classes),
        )
        if self.is_ctrgcn:
            self.data_bn, self.fc = norm, head
            for at, block in enumerate(blocks, 1):
                self.add_module(f"l{at}", block)
        else:
            self.backbone = named(data_bn=norm, gcn=nn.Sequential(*blocks))
            self.cls_head = named(fc_cls=head)
        self.parts = norm, blocks, head

    def forward(self, x):
        (norm, blocks, head), (n, m, t, v, c) = self.parts, x.shape
        x = norm(x.permute(0, 1, 3, 4, 2).reshape(-1, norm.num_features, t))
        x = x.view(n * m, v, c, t).permute(0, 2, 3, 1).contiguous()
        for block in blocks:
            x = block(x)
        return head(x.mean((2, 3)).view(n, m, -1).mean(1))


class Block(nn.Module):
    def __init__(self, is_ctrgcn, joints, c_in, c_out, stride, has_residual):
        super().__init__()
        if is_ctrgcn:
            self.gcn1, self.tcn1 = (
                Refined(joints, c_in, c_out),
                FourBranches(c_out, stride),
            )
        else:
            self.gcn, self.tcn = (
                Dynamic(joints, c_in, c_out),
                SixBranches(joints, c_out, stride),
            )
        self.residual = nn.Identity() if has_residual else None
        if has_residual and (c_in, stride) != (c_out, 1):
            layer, norm = projection(c_in, c_out, stride)
            self.residual = named(conv=layer, bn=norm)

    def forward(self, x):
        graph, temporal, *_ = self.children()
        h = temporal(graph(x))
        return (h if self.residual is None else h + self.residual(x)).relu()


class Graph(nn.Module):
    def __init__(self, c_in, c_out):
        super().__init__()
        self.bn = nn.BatchNorm2d(c_out)
        self.down = nn.Sequential(*projection(c_in, c_out) * (c_in != c_out))

    def forward(self, x):
        return (self.bn(self.mix(x)) + self.down(x)).relu()


class Refined(Graph):
    def __init__(self, joints, c_in, c_out):
        super().__init__(c_in, c_out)
        hidden = 8 if c_in in (3, 9) else c_in // 8
        sizes = (c_in, hidden), (c_in, hidden), (c_in, c_out), (hidden, c_out)
        self.convs = nn.ModuleList(
            named(**{f"conv{n}": conv(*size) for n, size in enumerate(sizes, 1)})
            for _ in range(3)
        )
        self.PA = nn.Parameter(torch.rand(3, joints, joints) / joints)
        self.alpha = nn.Parameter(torch.full([1], 0.1))

    def mix(self, x):
        out, mean = 0, x.mean(2, keepdim=True)
        for own, shared in zip(self.convs, self.PA, strict=True):
            graph = (
                self.alpha
                * own.conv4((own.conv1(mean).transpose(2, 3) - own.conv2(mean)).tanh())
                + shared
            )
            out = out + torch.einsum("ncuv,nctv->nctu", graph, own.conv3(x))
        return out


class Dynamic(Graph):
    def __init__(self, joints, c_in, c_out, groups=8):
        super().__init__(c_in, c_out)
        inner = c_out // groups * groups
        self.pre, self.post = (
            nn.Sequential(*projection(c_in, inner), nn.ReLU()),
            conv(inner, c_out),
        )
        self.conv1, self.conv2 = conv(c_in, inner), conv(c_in, inner)
        self.A = nn.Parameter(torch.rand(groups, joints, joints) / joints)
        self.alpha, self.beta = (
            nn.Parameter(torch.full([groups], 0.1)) for _ in range(2)
        )

    def mix(self, x):
        mean, groups = x.mean(2, keepdim=True), (len(self.A), -1)
        p, q = (
            own(mean).squeeze(2).unflatten(1, groups)
            for own in (self.conv1, self.conv2)
        )
        attention = torch.einsum("nkcv,nkcw->nkvw", p, q).softmax(2)
        graph = self.alpha[0] * (p[..., None] - q[..., None, :]).tanh()
        graph = graph + (self.A + self.beta[0] * attention).unsqueeze(2)
        mixed = torch.einsum(
            "nkctv,nkcvw->nkctw", self.pre(x).unflatten(1, groups), graph
        )
        return self.post(mixed.flatten(1, 2))


class FourBranches(nn.Module):
    def __init__(self, channels, stride):
        super().__init__()
        width = channels // 4
        ends = [
            [named(conv=conv(width, width, 5, stride, d), bn=nn.BatchNorm2d(width))]
            for d in (1, 2)
        ]
        ends.append([pool(stride), nn.BatchNorm2d(width)])
        self.branches = nn.ModuleList(
            nn.Sequential(*projection(channels, width), nn.ReLU(), *end) for end in ends
        )
        self.branches.append(nn.Sequential(*projection(channels, width, stride)))

    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], 1)


class SixBranches(nn.Module):
    def __init__(self, joints, channels, stride):
        super().__init__()
        narrow = channels // 6
        widths = [channels - 5 * narrow, *[narrow] * 4]
        ends = [
            named(conv=conv(w, w, 3, stride, d)) for d, w in enumerate(widths[:4], 1)
        ]
        self.branches = nn.ModuleList(
            nn.Sequential(*projection(channels, width), nn.ReLU(), end)
            for width, end in zip(widths, [*ends, pool(stride)], strict=True)
        )
        self.branches.append(conv(channels, narrow, stride=stride))
        self.add_coeff = nn.Parameter(torch.zeros(joints))
        self.transform = nn.Sequential(
            nn.BatchNorm2d(channels), nn.ReLU(), conv(channels, channels)
        )
        self.bn = nn.BatchNorm2d(channels)

    def forward(self, x):
        x = torch.cat([x, x.mean(3, keepdim=True)], 3)
        h = torch.cat([branch(x) for branch in self.branches], 1)
        return self.bn(self.transform(h[..., :-1] + h[..., -1:] * self.add_coeff))
