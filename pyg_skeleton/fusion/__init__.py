"""Fusing streams by their scores, which needs no torch."""

from pyg_skeleton.fusion.weighting import Fusion, fuse

__all__ = ["Fusion", "fuse"]
