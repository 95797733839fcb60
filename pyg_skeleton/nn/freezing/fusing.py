"""Moving what follows a convolution into it: batch norm, an addition, an activation."""

import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx, nn

from pyg_skeleton.nn.freezing.convolution import Affine, scale_and_shift
from pyg_skeleton.nn.freezing.lowering import is_watched

Node = Any  # An `fx.Node`, whose arguments can be nearly anything.

_NAMESPACES = torch, F, operator
_TO_ROWS = [("flatten", 0, -2), ("flatten", 0, 2)]
_TO_IMAGE, _FROM_IMAGE = ("permute", 0, 3, 1, 2), ("permute", 0, 2, 3, 1)


def fuse(root: fx.GraphModule) -> None:
    for node in list(root.graph.nodes):
        for rule in _unchanged, _norm, _round_trip, _addition, _activation:
            if node.args and (same := rule(node)) is not None:
                node.replace_all_uses_with(same)
                _erase(node)
                break


# Each rule gives the earlier node that now has this node's value, if it applies.


def _unchanged(node: Node) -> Any:
    is_off = _name(node) == "dropout" and node.kwargs.get("training") is False
    return node.args[0] if is_off or _name(node) in ("Identity", "Dropout") else None


def _norm(node: Node) -> Any:
    view, norm = node.args[0], _module(node)
    if _name(node) == "BatchNorm1d":
        is_rows = _call(view)[:2] in (("view", -1), ("reshape", -1))
        fits = _call(view) in _TO_ROWS or (is_rows and len(view.args) == 3)
    else:
        fits = _name(node) == "BatchNorm2d" and _call(view) == _TO_IMAGE
    if not (fits and norm.track_running_stats and _has_one_reader(view)):
        return None
    source = view.args[0]
    if not (isinstance(source, fx.Node) and source.meta.get("is_operator")):
        return None
    if (conv := _open_convolution(source)) is None or len(source.args) > 1:
        if not _has_one_reader(source):
            return None
        conv = _affine_after(source, Affine(norm.running_var, norm.num_features))
    if conv.width != norm.num_features:
        return None
    conv.then(*scale_and_shift(norm))
    return view


def _round_trip(node: Node) -> Any:
    """The change of shape for a norm that is gone, and the change back."""
    view, back = node.args[0], _call(node)
    if _name(view) not in ("flatten", "view", "reshape", "permute"):
        return None
    source = view.args[0]
    if _name(view) == "permute":
        return source if (_call(view), back) == (_TO_IMAGE, _FROM_IMAGE) else None
    if back in (("view_as", source), ("reshape_as", source)):
        return source
    if len(back) == 2 and back[0] in ("view", "reshape"):
        is_shape = _call(back[1]) in (("size",), ("getattr", "shape"))
        return source if is_shape and back[1].args[0] is source else None
    return None


def _addition(node: Node) -> Any:
    host, terms = node.prev, node.args
    if _name(node) not in ("add", "add_", "iadd") or node.kwargs or host not in terms:
        return None
    other = terms[0] if terms[1] is host else terms[1]
    if not isinstance(other, fx.Node) or other is host or len(host.args) > 1:
        return None
    changes_another = _name(node) != "add" and host is not terms[0]
    if changes_another or len(host.users) > 1 or not _open_convolution(host):
        return None
    host.args = *host.args, other
    return host


def _activation(node: Node) -> Any:
    name = _name(node).lower().replace("_", "")
    if name not in ("relu", "leakyrelu") or not (
        conv := _open_convolution(node.args[0])
    ):
        return None
    given = [*node.args[1:], node.kwargs.get("negative_slope", 0.01)][0]
    slope = 0 if name == "relu" else getattr(_module(node), "negative_slope", given)
    if not isinstance(slope, int | float):
        return None
    conv.slope = float(slope)
    return node.args[0]


def _affine_after(source: Node, affine: Affine) -> Affine:
    """For a norm that has no convolution to go into."""
    source.graph.owning_module.add_submodule(name := f"affine_{source.name}", affine)
    with source.graph.inserting_after(source):
        node = source.graph.call_module(name, (source,))
    source.replace_all_uses_with(node, lambda user: user is not node)
    node.meta["is_operator"] = True
    return affine


def _open_convolution(node: Any) -> Affine | None:
    """One that has no activation yet, and whose values go to a single place."""
    conv = _module(node)
    is_open = isinstance(conv, Affine) and conv.slope is None
    return conv if is_open and _has_one_reader(node) else None


def _has_one_reader(node: Node) -> bool:
    def takes_only_the_shape(user: fx.Node) -> bool:
        if _name(user) in ("view_as", "reshape_as"):
            return user.args[0] is not node
        return _name(user) == "size" or _call(user) == ("getattr", "shape")

    return sum(not takes_only_the_shape(user) for user in node.users) == 1


def _erase(node: Node) -> None:
    """With the views and sizes that only it needed."""
    inputs = node.all_input_nodes
    node.graph.erase_node(node)
    for own in inputs:
        views = "flatten", "view", "reshape", "permute", "size", "getattr", "getitem"
        if not own.users and not own._erased and _name(own) in views:
            _erase(own)


def _module(node: Any) -> Any:
    if getattr(node, "op", None) != "call_module":
        return None
    return node.graph.owning_module.get_submodule(node.target)


def _name(node: Any) -> str:
    """That of a method, or of one of torch's own functions or unwatched modules."""
    if not isinstance(node, fx.Node):
        return ""
    if node.op == "call_method":
        return str(node.target)
    if module := _module(node):
        name = type(module).__name__
        is_own = type(module) is getattr(nn, name, None) and not is_watched(module)
        return name if is_own else ""
    name = getattr(node.target, "__name__", "")
    known = getattr, *(getattr(space, name, None) for space in _NAMESPACES)
    return name if node.target in known else ""


def _call(node: Any) -> tuple:
    """The name, and all arguments after the first."""
    return (_name(node), *node.args[1:]) if _name(node) and not node.kwargs else ()
