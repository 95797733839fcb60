import json
from collections.abc import Sequence
from dataclasses import MISSING, asdict, dataclass, field, fields
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import networkx as nx
import torch
from torch import Tensor

from pyg_skeleton._utils.files import reading
from pyg_skeleton.layout.names import joint_key
from pyg_skeleton.layout.partition import Strategy, partition
from pyg_skeleton.layout.validate import validated

MAX_FILE_BYTES = 16 * 2**20
_BUILTIN = Path(__file__).with_name("builtin")


@dataclass(frozen=True, repr=False)
class Layout:
    """The joints of a skeleton and the bones between them.

    The graph may have cycles, several components and joints without a bone.
    A joint can be given by name wherever an index is expected.

    Args:
        name: What error messages call this layout.
        joints: The joints' names, in the order of the data.
        bones: Pairs of joints, each bone once, in either direction.
        center: The joint that the spatial partition measures distance from.
        flip_pairs: The joints that trade places in a mirror.
        origin: The joint that centring moves to zero. (default: ``center``)
        root: The joint that the bone stream points away from.
            (default: ``center``)
        spine: A lower and an upper joint of the trunk, for axis alignment.
        shoulders: The left and the right shoulder, for axis alignment.
        rough_depth: Whether z is too unreliable to say which way a body points, as
            with MediaPipe, which overstates it severalfold.
    """

    name: str
    joints: Sequence[str]
    bones: Sequence[tuple[int, int]]
    center: int = 0
    flip_pairs: Sequence[tuple[int, int]] = ()
    origin: int | None = None
    root: int | None = None
    spine: tuple[int, int] | None = None
    shoulders: tuple[int, int] | None = None
    rough_depth: bool | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        try:
            vars(self).update(validated(vars(self)))
        except ValueError as error:
            raise ValueError(f"Layout {self.name!r}: {error}") from None

    @staticmethod
    def names() -> list[str]:
        """The names of the built-in layouts."""
        return sorted(path.stem for path in _BUILTIN.glob("*.json"))

    @staticmethod
    @cache
    def named(name: str) -> "Layout":
        """A built-in layout, such as ``"ntu25"`` or ``"coco17"``."""
        if name.lower() not in Layout.names():
            raise ValueError(
                f"Unknown layout {name!r}: it is neither a file nor one of "
                f"{Layout.names()}"
            )
        return Layout.from_json(_BUILTIN / f"{name.lower()}.json")

    @classmethod
    def from_json(cls, path: str | PathLike[str]) -> Self:
        """Reads a JSON object whose keys are the constructor's arguments."""
        with reading(path := Path(path)):
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"a layout file is limited to {MAX_FILE_BYTES} bytes")
            content = json.loads(path.read_bytes())
            if not isinstance(content, dict):
                raise ValueError("expected a JSON object with 'joints' and 'bones'")
            given: dict[str, Any] = {"name": path.stem}
            given |= {key.lower(): value for key, value in content.items()}
            known = {own.name: own.default for own in fields(cls)}
            if unknown := [key for key in given if key not in known]:
                raise ValueError(f"unknown keys {unknown}; the keys are {list(known)}")
            if absent := [k for k in known if known[k] is MISSING and k not in given]:
                raise ValueError(f"missing keys {absent}")
            return cls(**given)

    @classmethod
    def from_networkx(cls, graph: nx.Graph, **kwargs: Any) -> Self:
        """A layout with a joint for each node, in the graph's node order.

        A joint is named by its node's ``name`` attribute, or else by the node
        itself. The constructor's other arguments come from ``kwargs``, or else
        from the graph's attributes.
        """
        names = {node: str(graph.nodes[node].get("name", node)) for node in graph}
        bones = [(names[i], names[j]) for i, j in graph.to_undirected().edges()]
        keys = [own.name for own in fields(cls) if own.name in graph.graph]
        given: dict[str, Any] = {"name": "custom"}
        given |= {key: graph.graph[key] for key in keys}
        given |= {"joints": list(names.values()), "bones": bones}
        return cls(**{**given, **kwargs})

    def subset(self, joints: Sequence[str], name: str | None = None) -> "Layout":
        """A layout of only these joints, in this order, and the bones among them.

        If the centre is left out, the nearest joint that is kept takes its place.
        """
        if unknown := [joint for joint in joints if joint not in self.joints]:
            raise ValueError(f"{self} has no joints named {unknown}")
        new = {self.joints.index(joint): i for i, joint in enumerate(joints)}
        paths = self._paths_from(self.center)
        center = min(new, key=lambda joint: len(paths[joint]), default=0)

        def kept(pair: tuple[int, int] | None) -> tuple[int, int] | None:
            if pair is None or not all(joint in new for joint in pair):
                return None
            return new[pair[0]], new[pair[1]]

        return Layout(
            name=name or f"{self.name}-subset",
            joints=joints,
            bones=list(filter(None, map(kept, self.bones))),
            center=new.get(self.center, new.get(center, 0)),
            flip_pairs=list(filter(None, map(kept, self.flip_pairs))),
            origin=None if self.origin is None else new.get(self.origin),
            root=None if self.root is None else new.get(self.root),
            spine=kept(self.spine),
            shoulders=kept(self.shoulders),
            rough_depth=self.rough_depth,
        )

    def find(self, joints: Sequence[str]) -> list[int]:
        """The index of each of these joints, however it is spelt, or else -1."""
        exact = {name: at for at, name in enumerate(self.joints)}
        alike = {joint_key(name): at for name, at in exact.items()}
        return [exact.get(name, alike.get(joint_key(name), -1)) for name in joints]

    def lacking(self, joints: Sequence[str]) -> list[str]:
        """Those of these joints' names that the layout does not have."""
        return [j for j, at in zip(joints, self.find(joints), strict=True) if at < 0]

    def to_dict(self) -> dict[str, Any]:
        """The content of this layout's JSON file."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def to_networkx(self) -> nx.Graph:
        """An undirected graph on the joint indices, each node with its ``name``."""
        attributes = self.to_dict()
        del attributes["joints"], attributes["bones"]
        graph: nx.Graph = nx.Graph(**attributes)
        graph.add_nodes_from((i, {"name": name}) for i, name in enumerate(self.joints))
        graph.add_edges_from(self.bones)
        return graph

    @property
    def num_joints(self) -> int:
        """The number of joints, V."""
        return len(self.joints)

    @property
    def edge_index(self) -> Tensor:
        """``[2, 2 * bones]``: the bones as listed, then each one reversed."""
        edges = torch.tensor(self._directed_bones, dtype=torch.long)
        return edges.view(-1, 2).t().contiguous()

    @property
    def degree(self) -> Tensor:
        """``[V]``: the number of bones at each joint."""
        return torch.tensor([degree for _, degree in self.to_networkx().degree])

    @property
    def max_degree(self) -> int:
        """The most bones that meet at one joint."""
        return max(degree for _, degree in self.to_networkx().degree)

    @property
    def degree_centrality(self) -> Tensor:
        """``[V]``: the degree as a fraction of the other joints."""
        centrality = nx.degree_centrality(self.to_networkx())
        return torch.tensor([float(value) for value in centrality.values()])

    @property
    def parents(self) -> Tensor:
        """``[V]``: each joint's neighbour towards the root. A root is its own."""
        return torch.tensor(self._parents)

    @property
    def mirror(self) -> Tensor:
        """``[V]``: the joint that each one becomes in a left-right flip."""
        other = dict(self.flip_pairs) | {j: i for i, j in self.flip_pairs}
        return torch.tensor([other.get(i, i) for i in range(self.num_joints)])

    def partition(
        self, strategy: Strategy = "spatial", max_hop: int = 1
    ) -> tuple[Tensor, Tensor, Tensor]:
        """ST-GCN's neighbourhoods, as ``edge_index, edge_type, edge_weight``.

        The edges join all pairs at most ``max_hop`` bones apart: first those of
        :attr:`edge_index`, then longer ones, then self-loops. The weights into
        each joint are equal and sum to one.

        Args:
            strategy: ``"uniform"`` has one type. ``"distance"`` has one for
                each hop count. ``"spatial"`` has 0 for self-loops, then for
                each hop count an inward type (towards the centre, or level) and
                an outward one.
            max_hop: The radius of a neighbourhood.
        """
        depth = [len(path) - 1 for path in self._paths_from(self.center)]
        graph = self.to_networkx()
        return partition(graph, self._directed_bones, depth, strategy, max_hop)

    def spatial_adjacency(self) -> Tensor:
        """The spatial partition as ``[partition, source, target]``, where learned
        graphs start. Each partition's weights into a joint sum to one."""
        (source, target), edge_type, _ = self.partition("spatial")
        adjacency = torch.zeros(3, self.num_joints, self.num_joints)
        adjacency.index_put_((edge_type, source, target), torch.ones(()))
        return adjacency / adjacency.sum(1, keepdim=True).clamp(min=1)

    @property
    def _directed_bones(self) -> list[tuple[int, int]]:
        return [*self.bones, *((j, i) for i, j in self.bones)]

    @cached_property
    def _parents(self) -> list[int]:
        paths = self._paths_from(self.center if self.root is None else self.root)
        return [path[-2:][0] for path in paths]

    def _paths_from(self, start: int) -> list[list[int]]:
        """A shortest path to each joint; other components start at their middle."""
        graph = self.to_networkx()
        paths = {}
        for part in nx.connected_components(graph):
            source = start if start in part else min(nx.center(graph.subgraph(part)))
            paths.update(nx.single_source_shortest_path(graph, source))
        return [paths[joint] for joint in graph]

    def __repr__(self) -> str:
        return f"Layout({self.name!r}, {self.num_joints} joints)"


LayoutArg = Layout | str | PathLike[str]
"""A layout, the name of a built-in one, or the path of a JSON file."""


def find_layout(layout: LayoutArg) -> Layout:
    """A layout as it is, a built-in one by its name, or the one in a JSON file."""
    if isinstance(layout, Layout):
        return layout
    if str(layout).lower() in Layout.names() or not Path(layout).is_file():
        return Layout.named(str(layout))
    return Layout.from_json(layout)
