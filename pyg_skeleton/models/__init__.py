"""Networks that classify clips."""

from collections.abc import Callable

from pyg_skeleton.models.gstn import GSTN
from pyg_skeleton.models.nastgcn import NASTGCN
from pyg_skeleton.models.network import SkeletonNetwork
from pyg_skeleton.models.stgcn import STGCN
from pyg_skeleton.models.stgcn_plus_plus import STGCNPlusPlus

NETWORKS: dict[str, Callable[..., SkeletonNetwork]] = {
    "gstn": GSTN,
    "stgcn": STGCN,
    "nastgcn": NASTGCN,
    "stgcn++": STGCNPlusPlus,
}
"""The networks by their names in recipes and model files."""

__all__ = ["GSTN", "NASTGCN", "NETWORKS", "STGCN", "STGCNPlusPlus", "SkeletonNetwork"]
