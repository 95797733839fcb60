from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.base import Nodes, SkeletonTransform, zero_missing


@dataclass
class ConvertLayout(SkeletonTransform):
    """Converts a clip to another layout, by joint name.

    To keep a part of the body, convert to a :meth:`Layout.subset`.

    Args:
        layout: The layout to convert to.
        allow_missing: If set to :obj:`True`, a joint that the clip's layout
            lacks is marked as missing, where otherwise it is an error.
    """

    layout: Layout
    allow_missing: bool = False
    selects_nodes = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        lacking = layout.lacking(self.layout.joints)
        if len(lacking) > (self.layout.num_joints - 1 if self.allow_missing else 0):
            raise ValueError(
                f"Cannot convert {layout.name!r} to {self.layout.name!r}: it has no "
                f"joints named {lacking}"
            )
        source = torch.tensor(layout.find(self.layout.joints), device=x.device)
        return zero_missing(x[..., source, :], confidence[..., source] * (source >= 0))

    def output_layout(self, layout: Layout) -> Layout:
        return self.layout
