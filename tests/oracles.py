"""The papers' formulas as plain loops. They share only weights with the package."""

import math

import networkx as nx
import numpy as np
import torch


def standardised(x):
    variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
    return (x - mean) / (variance + 1e-5).sqrt()


def gst_loop(conv, x, layout):
    """``x`` is ``[P, T, V, C]``."""
    people, frames, joints, channels = x.shape
    graph = nx.Graph(list(layout.bones))
    graph.add_nodes_from(range(joints))
    distance = dict(nx.all_pairs_shortest_path_length(graph))

    encoded = []
    for v in range(joints):
        y = x[:, :, v]
        if conv.joint_encoding is not None:
            waves = [
                (math.cos if c % 2 else math.sin)(
                    (v + 1) / 1e4 ** (c // 2 * 2 / channels)
                )
                for c in range(channels)
            ]
            y = y + x.new_tensor(waves)
        if conv.centrality_encoding is not None:
            y = y + conv.centrality_encoding.weight[graph.degree[v]]
        encoded.append(y)
    queries = [conv.lin_query(y).view(people, frames, conv.heads, -1) for y in encoded]
    keys = [conv.lin_key(y).view(people, frames, conv.heads, -1) for y in encoded]

    rows = []
    for i in range(joints):
        heads = []
        for h in range(conv.heads):
            total = torch.zeros_like(x[:, :, i])
            for j in range(joints):
                if conv.hops and distance[i].get(j, math.inf) > conv.hops:
                    continue
                query, key = queries[i][:, :, h], keys[j][:, :, h]
                if conv.qk_norm:
                    query, key = (
                        standardised(query),
                        standardised(key) / math.sqrt(key.size(-1)),
                    )
                score = (query * key).sum(-1, keepdim=True) / math.sqrt(key.size(-1))
                if conv.per_clip:
                    score = score.mean(1, keepdim=True)
                a = float(conv.adjacency and graph.has_edge(i, j))
                b = 0 if conv.mask is None else conv.mask[h, i, j]
                total = total + (torch.tanh(score + a) + b) * x[:, :, j]
            heads.append(total)
        rows.append(conv.lin_out(torch.cat(heads, -1)))
    return torch.stack(rows, 2)


def partition_loop(conv, x, edge_index, edge_type, edge_weight):
    rows = [x.new_zeros(*x.shape[:-2], conv.out_channels) for _ in range(x.size(-2))]
    for (j, i), k, weight in zip(
        edge_index.t().tolist(), edge_type.tolist(), edge_weight, strict=True
    ):
        message = x[..., j, :] @ conv.weight[:, k].t()
        rows[i] = rows[i] + weight * (
            message + (0 if conv.bias is None else conv.bias[k])
        )
    return torch.stack(rows, -2)


def temporal_loop(conv, x):
    frames = []
    for t in range(0, x.size(-3), conv.stride):
        total = conv.bias
        for k in range(conv.kernel_size):
            source = t + (k - conv.kernel_size // 2) * conv.dilation
            if 0 <= source < x.size(-3):
                total = total + x[..., source, :, :] @ conv.weight[:, k].t()
        frames.append(total)
    return torch.stack(frames, -3)


def fusion_loop(streams, y, candidates):
    """The correct clips under each combination, as the field's scripts count them."""
    counts = []
    for weights in candidates:
        fused = sum(w * stream for w, stream in zip(weights, streams, strict=True))
        counts.append(int((fused.argmax(1) == y).sum()))
    return counts


def noisy_scores(streams, clips, classes, seed, skill=2.0):
    """``[streams, clips, classes]`` logits that share some of their errors; labels."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=clips)
    noise = rng.standard_normal((streams + 1, clips, classes), np.float32)
    values = noise[0] + noise[1:]
    values[:, np.arange(clips), y] += skill
    return values, y


def channelwise_loop(conv, x, edge_index, edge_type, weight):
    """``x`` is ``[P, T, V, C]`` and ``weight`` is ``[P, E, F]``."""
    out, bias = x.new_zeros(*x.shape[:-1], conv.out_channels), conv.bias
    for edge, (source, target) in enumerate(edge_index.t().tolist()):
        k, own = edge_type[edge], weight[:, None, edge]
        if conv.weigh == "input":
            out[:, :, target] += (own * x[:, :, source]) @ conv.weight[k].t()
        else:
            value = x[:, :, source] @ conv.weight[k].t()
            out[:, :, target] += own * (value + bias.view(-1, conv.out_channels)[k])
    return out + bias if conv.weigh == "input" else out
