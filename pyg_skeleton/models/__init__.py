"""Networks that classify clips."""

from pyg_skeleton.models.gstn import GSTN
from pyg_skeleton.models.nastgcn import NASTGCN
from pyg_skeleton.models.network import SkeletonNetwork
from pyg_skeleton.models.stgcn import STGCN
from pyg_skeleton.models.stgcn_plus_plus import STGCNPlusPlus

__all__ = ["GSTN", "NASTGCN", "STGCN", "STGCNPlusPlus", "SkeletonNetwork"]
