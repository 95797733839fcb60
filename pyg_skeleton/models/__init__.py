"""Networks that classify clips or find events, and parts to build one's own from."""

from pyg_skeleton.models.network import SkeletonNetwork
from pyg_skeleton.models.parts import WIDTHS, ResidualBlock, block_sizes, shortcut
from pyg_skeleton.models.registry import NETWORKS, register_network

# isort: split

from pyg_skeleton.models.causal import CausalGCN
from pyg_skeleton.models.compact import CompactGCN
from pyg_skeleton.models.ctrgcn import CTRGCN
from pyg_skeleton.models.dgstgcn import DGSTGCN
from pyg_skeleton.models.gstn import GSTN
from pyg_skeleton.models.nastgcn import NASTGCN
from pyg_skeleton.models.stgcn import STGCN
from pyg_skeleton.models.stgcn_plus_plus import STGCNPlusPlus

__all__ = [
    "CTRGCN",
    "DGSTGCN",
    "GSTN",
    "NASTGCN",
    "NETWORKS",
    "STGCN",
    "WIDTHS",
    "CausalGCN",
    "CompactGCN",
    "ResidualBlock",
    "STGCNPlusPlus",
    "SkeletonNetwork",
    "block_sizes",
    "register_network",
    "shortcut",
]
