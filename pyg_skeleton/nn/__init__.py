"""Layers for skeleton graphs: tensors in, tensors out."""

from pyg_skeleton.nn.encoding import CentralityEncoding, JointEncoding
from pyg_skeleton.nn.gst_conv import GSTConv
from pyg_skeleton.nn.node_attention import NodeAttention
from pyg_skeleton.nn.partition_conv import PartitionConv
from pyg_skeleton.nn.temporal_conv import TemporalConv

__all__ = [
    "CentralityEncoding",
    "GSTConv",
    "JointEncoding",
    "NodeAttention",
    "PartitionConv",
    "TemporalConv",
]
