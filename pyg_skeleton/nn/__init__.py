"""Layers for skeleton graphs: tensors in, tensors out."""

from pyg_skeleton.nn.channelwise_conv import ChannelwiseConv, all_pairs
from pyg_skeleton.nn.conv_norm import ConvNorm, normalize
from pyg_skeleton.nn.encoding import CentralityEncoding, JointEncoding
from pyg_skeleton.nn.freezing import freeze
from pyg_skeleton.nn.gst_conv import GSTConv
from pyg_skeleton.nn.multi_scale_conv import MultiScaleConv, TemporalBranches
from pyg_skeleton.nn.node_attention import NodeAttention
from pyg_skeleton.nn.partition_conv import PartitionConv
from pyg_skeleton.nn.recent_frames import RecentFrames
from pyg_skeleton.nn.slot_norm import SlotNorm
from pyg_skeleton.nn.temporal_conv import TemporalConv

__all__ = [
    "CentralityEncoding",
    "ChannelwiseConv",
    "ConvNorm",
    "GSTConv",
    "JointEncoding",
    "MultiScaleConv",
    "NodeAttention",
    "PartitionConv",
    "RecentFrames",
    "SlotNorm",
    "TemporalBranches",
    "TemporalConv",
    "all_pairs",
    "freeze",
    "normalize",
]
