"""Whole networks in ``torch_geometric.explain``, to score their bones."""

import copy

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.explain import Explainer, GNNExplainer

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.models import GSTN, STGCN, SkeletonNetwork


class ExplainableNetwork(Module):
    """A network with the call that PyG's explainers make, on one clip:
    ``(clip.x, self.edge_index, num_frames=clip.num_frames)``.

    An edge mask then has one entry for each direction of each bone, which all
    frames and blocks share. An entry of zero is the same as deleting that edge.

    Attributes:
        edge_index: The network's bones. For imported weights these are the
            checkpoint's, which can differ from the layout's.
    """

    edge_index: Tensor

    def __init__(self, model: SkeletonNetwork) -> None:
        super().__init__()
        if not isinstance(model, GSTN | STGCN):
            raise ValueError(
                f"{type(model).__name__} has no bones to score: its graph is learned, "
                "with a weight for every pair of joints"
            )
        if isinstance(model, STGCN) and model.max_hop > 1:
            raise ValueError(
                f"With max_hop={model.max_hop}, an edge spans several bones, so a mask "
                "over bones has no meaning"
            )
        self.model = model
        self.train(model.training)
        source, target = model.edge_index
        bones = model.edge_index[:, source != target]
        self.register_buffer("edge_index", bones, persistent=False)

    def forward(self, x: Tensor, edge_index: Tensor, num_frames: int) -> Tensor:
        if not edge_index.equal(self.edge_index):
            raise ValueError("Pass this module's own 'edge_index' to the explainer")
        joints = self.model.layout.num_joints
        return self.model(x.reshape(-1, num_frames, joints, x.size(-1)))


def explain_bones(
    model: SkeletonNetwork, clip: SkeletonData, epochs: int = 100
) -> dict[tuple[str, str], float]:
    """How much the predicted class rests on each bone, from 0 to 1, highest first.

    A score is the mean of GNNExplainer's mask over the bone's two directions.

    Args:
        model: A :class:`GSTN`, :class:`STGCN` or :class:`NASTGCN`.
        clip: One clip, preprocessed for the model.
        epochs: The number of steps that GNNExplainer takes.
    """
    if clip.layout != model.layout:
        raise ValueError(f"The model is for {model.layout}, the clip {clip.layout}")
    if clip.person_batch().unique().tolist() != [0]:
        raise ValueError("Explain one clip at a time, with somebody in it")
    # The explainer would leave gradients in the caller's model.
    network = ExplainableNetwork(copy.deepcopy(model)).requires_grad_(False)
    explainer = Explainer(
        network,
        GNNExplainer(epochs),
        explanation_type="model",
        edge_mask_type="object",
        model_config={
            "mode": "multiclass_classification",
            "task_level": "graph",
            "return_type": "raw",
        },
    )
    bones = network.edge_index
    with torch.enable_grad():
        found = explainer(clip.x.to(bones.device), bones, num_frames=clip.num_frames)

    masks: dict[tuple[str, str], list[float]] = {}
    for edge, mask in zip(bones.t().tolist(), found.edge_mask.tolist(), strict=True):
        first, second = (model.layout.joints[joint] for joint in sorted(edge))
        masks.setdefault((first, second), []).append(mask)
    scores = {bone: sum(values) / len(values) for bone, values in masks.items()}
    return dict(sorted(scores.items(), key=lambda item: -item[1]))
