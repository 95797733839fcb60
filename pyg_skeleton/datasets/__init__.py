"""Data sets of clips, prepared once into a memory-mapped store."""

from pyg_skeleton.datasets.dataset import SkeletonDataset
from pyg_skeleton.datasets.generated import generate_ntu
from pyg_skeleton.datasets.ntu import NTU
from pyg_skeleton.datasets.nw_ucla import NWUCLA

__all__ = ["NTU", "NWUCLA", "SkeletonDataset", "generate_ntu"]
