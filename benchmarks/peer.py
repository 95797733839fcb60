"""mmaction2, the peer that tests and benchmarks call. `make peer` installs it."""

import sys
import types
from importlib.util import find_spec

import torch

INSTALLED = find_spec("mmaction") is not None
NETWORKS = {
    "STGCN": ("STGCN", "stgcn_spatial", {}),
    "STGCNPlusPlus": (
        "STGCN",
        "spatial",
        {"gcn_adaptive": "init", "gcn_with_res": True, "tcn_type": "mstcn"},
    ),
    "2s-AGCN": ("AAGCN", "spatial", {"gcn_attention": False}),
}


def import_models():
    # Its wheel lacks this subpackage, which `mmaction.models` imports.
    missing = types.ModuleType("mmaction.models.localizers")
    missing.__all__ = []
    sys.modules.setdefault(missing.__name__, missing)
    import mmaction.models

    return mmaction.models


class PeerNetwork(torch.nn.Module):
    """A backbone and head under their checkpoint names, on ``[N, M, T, V, C]``."""

    def __init__(self, name, num_classes=60, layout="nturgb+d", width=256, **options):
        super().__init__()
        models = import_models()
        backbone, mode, defaults = NETWORKS[name]
        graph = {"layout": layout, "mode": mode}
        self.backbone = getattr(models, backbone)(graph, **defaults | options)
        self.cls_head = models.GCNHead(num_classes, width)

    def forward(self, x):
        return self.cls_head(self.backbone(x))
