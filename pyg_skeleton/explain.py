"""The numbers that show what a network makes of one preprocessed clip."""

import copy
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.utils import scatter

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.models import GSTN, STGCN, CompactGCN, SkeletonNetwork
from pyg_skeleton.models.registry import part_of
from pyg_skeleton.nn import GSTConv, NodeAttention

PATH_STEPS = 32


@torch.no_grad()
def class_activation(model: SkeletonNetwork, clip: SkeletonData, target: int) -> Tensor:
    """``[M, T', V]``: what each person, frame and joint adds to a class's logit.

    T' is the length after the strides. The mean is the logit less its bias; with
    ``person_slots``, once the empty slots are counted too. A :class:`CompactGCN`
    merges the joints early, so its map has integrated gradients, from the joints' usual
    features to this clip's. Its mean is about what the logit gains on that way.
    """
    model, purpose = _evaluating(model), "An activation map"
    if isinstance(model, CompactGCN):
        return _gradient_activation(model, _input(model, clip), target).cpu()
    features = part_of(model, "forward_features", purpose)(_input(model, clip))
    weight = getattr(part_of(model, "head", purpose), "weight", torch.empty(0))
    if features.dim() != 4 or weight.shape[1:] != features.shape[3:]:
        raise ValueError(
            f"{purpose} needs features as [people, frames, joints, channels], and a "
            "linear 'head' on those channels"
        )
    return (features[: clip.num_people] @ weight[target]).cpu()


@torch.enable_grad()
def _gradient_activation(model: CompactGCN, x: Tensor, target: int) -> Tensor:
    change = model.forward_joints(x).detach() - model.usual_joints
    total = torch.zeros_like(change)
    for step in range(PATH_STEPS):
        joints = (
            model.usual_joints + change * (step + 0.5) / PATH_STEPS
        ).requires_grad_()
        logits = model.forward_head(model.forward_merged(joints, x))
        total += torch.autograd.grad(logits[0, target], joints)[0]
    return (total * change).sum(-1) * change.shape[:3].numel() / PATH_STEPS


def attention_maps(model: SkeletonNetwork, clip: SkeletonData) -> Tensor:
    """``[layers, M, heads, target, source]``; maps for each frame are averaged."""
    maps, joints = [], model.layout.num_joints
    for (source, target), alpha in _returned(
        model, clip, GSTConv, "return_attention_weights"
    ):
        alpha = alpha.reshape(clip.num_people, -1, *alpha.shape[-2:]).mean(1)
        maps.append(alpha.new_zeros(len(alpha), alpha.size(-1), joints, joints))
        maps[-1][..., target, source] = alpha.mT
    return torch.stack(maps).cpu()


def node_gates(model: SkeletonNetwork, clip: SkeletonData) -> Tensor:
    """``[layers, M, V]``: the factor that node attention gives each joint."""
    return torch.stack(_returned(model, clip, NodeAttention, "return_gates")).cpu()


@torch.no_grad()
def _returned(
    model: SkeletonNetwork, clip: SkeletonData, kind: type[Module], flag: str
) -> list[Any]:
    """What each layer of this kind also returns when it is called with ``flag``."""
    model, found = _evaluating(model), []

    def ask(layer: Module, args: Any) -> None:
        found.append(layer.forward(*args, **{flag: True})[1])

    layers = [module for module in model.modules() if isinstance(module, kind)]
    if not layers:
        raise ValueError(f"This {type(model).__name__} has no {kind.__name__} layer")
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(ask))
        model(x := _input(model, clip), x.new_zeros(len(x), dtype=torch.long), 1)
    return found


def _evaluating(model: SkeletonNetwork) -> SkeletonNetwork:
    """A pass in training mode would change the caller's batch-norm statistics."""
    return copy.deepcopy(model).eval() if model.training else model


def _input(model: SkeletonNetwork, clip: SkeletonData) -> Tensor:
    if clip.layout != model.layout:
        raise ValueError(
            f"The model is for {model.layout}, but the clip is {clip.layout}"
        )
    if clip.person_batch().unique().tolist() != [0]:
        raise ValueError("Explain one clip at a time, with somebody in it")
    return clip.dense().to(next(model.parameters()))


class ExplainableNetwork(Module):
    """A network with the call that PyG's explainers make, on one clip:
    ``(clip.x, self.edge_index, num_frames=clip.num_frames)``.

    An edge mask then has one entry for each direction of each bone, which all
    frames and blocks share. An entry of zero is the same as deleting that edge. In a
    :class:`CompactGCN`, whose joints also reach the head without any edge, a joint's
    features fade to their usual values as the edges into it are masked.

    Attributes:
        edge_index: The network's bones. For imported weights these are the
            checkpoint's, which can differ from the layout's.
    """

    edge_index: Tensor

    def __init__(self, model: SkeletonNetwork) -> None:
        super().__init__()
        if not isinstance(model, CompactGCN | GSTN | STGCN):
            raise ValueError(
                f"{type(model).__name__} has no bones to score: that needs a fixed "
                "graph of bones, as the default network, GSTN and ST-GCN have, and not "
                "a learned one"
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
        model, joints = self.model, self.model.layout.num_joints
        x = x.reshape(-1, num_frames, joints, x.size(-1))
        if not isinstance(model, CompactGCN):
            return model(x)
        mask = model.graph.edge_mask(model.edge_index, joints, x)[: edge_index.size(1)]
        lost = scatter(1 - mask, edge_index[1], dim_size=joints, reduce="mean")
        features = model.forward_joints(x).lerp(model.usual_joints, lost.unsqueeze(1))
        return model.forward_head(model.forward_merged(features, x))


def explain_bones(
    model: SkeletonNetwork, clip: SkeletonData, epochs: int = 100
) -> dict[tuple[str, str], float]:
    """How much the predicted class rests on each bone, from 0 to 1, highest first.

    A score is the mean of GNNExplainer's mask over the bone's two directions.

    Args:
        model: A :class:`CompactGCN`, :class:`GSTN`, :class:`STGCN` or
            :class:`NASTGCN`.
        clip: One clip, preprocessed for the model.
        epochs: The number of steps that GNNExplainer takes.
    """
    x = _input(model, clip).flatten(0, 2)
    # The explainer would leave gradients in the caller's model.
    network = ExplainableNetwork(copy.deepcopy(model)).requires_grad_(False)
    explainer = Explainer(
        network,
        # With no push towards 0 or 1, a bone's random start does not decide its score.
        GNNExplainer(epochs, lr=0.1, edge_size=0.05, edge_ent=0.0),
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
        found = explainer(x, bones, num_frames=clip.num_frames)

    masks: dict[tuple[str, str], list[float]] = {}
    for edge, mask in zip(bones.t().tolist(), found.edge_mask.tolist(), strict=True):
        first, second = (model.layout.joints[joint] for joint in sorted(edge))
        masks.setdefault((first, second), []).append(mask)
    scores = {bone: sum(values) / len(values) for bone, values in masks.items()}
    return dict(sorted(scores.items(), key=lambda item: -item[1]))
