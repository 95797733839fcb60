"""Which joints a skeleton has, and how they connect."""

from pyg_skeleton.layout.layout import Layout, LayoutArg, find_layout
from pyg_skeleton.layout.partition import Strategy, num_partitions

__all__ = ["Layout", "LayoutArg", "Strategy", "find_layout", "num_partitions"]
