"""A new network from these layers and PyG's, trained on generated actions."""

from tempfile import TemporaryDirectory

import torch
from torch.nn import Linear, ReLU
from torch_geometric.loader import DataLoader
from torch_geometric.nn import BatchNorm, GATConv, Sequential, global_max_pool

import pyg_skeleton.transforms as T
from pyg_skeleton.datasets import NTU, generate_ntu
from pyg_skeleton.nn import GSTConv, PartitionConv


def classify(model, batch):
    graph = batch.edge_index, batch.edge_type, None, batch.joint, batch.frame
    return model(batch.x, *graph, batch.batch)


def main(folder, epochs=10):
    streams, graph = T.Streams("joint", "joint_motion"), T.SkeletonGraph()
    transform = T.Compose([T.Center(), T.AlignAxes(), T.Resample(12), streams, graph])
    train_set = NTU(folder, "xsub60", "train", transform, cache_dir=folder)
    test_set = NTU(folder, "xsub60", "test", transform, cache_dir=folder)

    layers = [
        (BatchNorm(6), "x -> x"),
        (PartitionConv(6, 32, graph.num_edge_types), "x, edges, edge_type -> x"),
        *[BatchNorm(32), ReLU()],
        (GSTConv(32, 32, num_joints=25), "x, edges, edge_weight, joint, frame -> x"),
        *[BatchNorm(32), ReLU()],
        (GATConv(32, 16, heads=4), "x, edges -> x"),
        *[BatchNorm(64), ReLU()],
        (global_max_pool, "x, batch -> x"),
        Linear(64, train_set.num_classes),
    ]
    model = Sequential("x, edges, edge_type, edge_weight, joint, frame, batch", layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)

    for epoch in range(1, epochs + 1):
        for batch in DataLoader(train_set, batch_size=16, shuffle=True):
            loss = torch.nn.functional.cross_entropy(classify(model, batch), batch.y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"Epoch {epoch}: loss of the last batch {loss.item():.3f}")

    batch = next(iter(DataLoader(test_set, batch_size=len(test_set))))
    with torch.no_grad():
        correct = classify(model.eval(), batch).argmax(1) == batch.y
    print(
        f"Accuracy on unseen performers: {correct.float().mean():.1%} (generated data)"
    )


if __name__ == "__main__":  # PyG's Sequential imports this file again.
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        main(generate_ntu(folder))
