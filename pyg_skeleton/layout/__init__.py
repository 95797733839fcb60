"""Which joints a skeleton has, and how they connect."""

from pyg_skeleton.layout.layout import Layout
from pyg_skeleton.layout.partition import Strategy, num_partitions

__all__ = ["Layout", "Strategy", "num_partitions"]
