"""mmaction2, the peer that tests and benchmarks call. `make peer` installs it."""

import io
import sys
import types
from importlib.util import find_spec

import torch

INSTALLED = find_spec("mmaction") is not None
HAS_ONNX = find_spec("onnxruntime") is not None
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


def pipeline(num_frames):
    """Centre, align, take bones, sample frames and pack, as its configs do."""
    import_models()
    from mmaction.datasets import transforms
    from mmengine.dataset import Compose

    steps = [
        transforms.PreNormalize3D(),
        transforms.GenSkeFeat(dataset="nturgb+d", feats=["b"]),
        transforms.UniformSampleFrames(clip_len=num_frames),
        transforms.PoseDecode(),
        transforms.FormatGCNInput(num_person=2),
        transforms.PackActionInputs(),
    ]
    return Compose(steps)


def onnx_options():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads that spin would slow whichever contestant runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def onnx_runtime(network, x):
    """A call that runs the network on ``x`` in ONNX Runtime, with torch's threads."""
    import onnxruntime

    file = io.BytesIO()
    torch.onnx.export(network, (x,), file, input_names=["x"], dynamo=False)
    session = onnxruntime.InferenceSession(file.getvalue(), onnx_options())
    return lambda: session.run(None, {"x": x.numpy()})
