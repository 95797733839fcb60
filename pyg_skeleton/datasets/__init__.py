"""Data sets of clips, prepared once into a memory-mapped store."""

from pyg_skeleton.datasets.dataset import SkeletonDataset
from pyg_skeleton.datasets.folder import SkeletonFolder
from pyg_skeleton.datasets.generated import generate_ntu
from pyg_skeleton.datasets.ntu import NTU
from pyg_skeleton.datasets.nw_ucla import NWUCLA
from pyg_skeleton.datasets.prepared_set import PreparedSet
from pyg_skeleton.datasets.splits import Splits

__all__ = [
    "NTU",
    "NWUCLA",
    "PreparedSet",
    "SkeletonDataset",
    "SkeletonFolder",
    "Splits",
    "generate_ntu",
]
