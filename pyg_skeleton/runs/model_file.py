"""The model file: weights as safetensors, and all else as JSON in its metadata."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import get_ident
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.modules.module import register_module_parameter_registration_hook

from pyg_skeleton._utils.files import PathArg, check_version, write_whole
from pyg_skeleton.layout import Layout
from pyg_skeleton.models import NETWORKS, SkeletonNetwork
from pyg_skeleton.transforms import (
    FitLength,
    Loop,
    MainPeople,
    NormalizeRange,
    NormalizeScale,
    SkeletonTransform,
)
from pyg_skeleton.transforms.describe import build_step, describe_step

LOAD_ERRORS = SafetensorError, KeyError, TypeError, AttributeError, RuntimeError
MAX_SIZE = 10**6
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Member:
    """A network, the steps that make its input from a raw clip, and its weight in
    the mean of a recognizer's logits."""

    network: SkeletonNetwork
    steps: Sequence[SkeletonTransform]
    weight: float = 1.0

    @property
    def people(self) -> int | None:
        """How many of a clip's people count; ``None`` if all do."""
        return min(
            (s.count for s in self.steps if isinstance(s, MainPeople)), default=None
        )

    @property
    def ignores_unit(self) -> bool:
        return any(step.role == "scale" for step in self.steps)

    @property
    def keeps_speed(self) -> bool:
        """Whether a short clip is filled up, where otherwise it is stretched."""
        return any(step.role == "fill" for step in self.steps)

    @property
    def zero_filled_length(self) -> int:
        """The length that a short clip is filled up to with empty frames, or 0."""
        fitting = (step for step in self.steps if isinstance(step, FitLength))
        return max((s.num_frames for s in fitting if s.fill == "zeros"), default=0)

    def describe(self) -> dict[str, Any]:
        """Everything but the layout and the network's tensors, as plain data."""
        names = {cls: name for name, cls in NETWORKS.items()}
        if type(self.network) not in names:
            raise ValueError(
                f"A model file holds one of {list(NETWORKS)}, and no "
                f"{type(self.network).__name__}: loading it would have to run code"
            )
        return {
            "network": names[type(self.network)],
            "arguments": self.network.arguments,
            "steps": [describe_step(step) for step in self.steps],
            "weight": self.weight,
        }

    @classmethod
    def build(cls, description: dict[str, Any], layout: Layout) -> "Member":
        """The described member, with fresh weights."""
        network = NETWORKS[description["network"]](layout, **description["arguments"])
        steps = [build_step(step) for step in description["steps"]]
        return cls(network, steps, float(description["weight"]))


def save_tensors(
    path: PathArg, kind: str, version: int, tensors: Tensors, content: Mapping[str, Any]
) -> None:
    _check_tensors(tensors)
    metadata = {kind: json.dumps({"version": version, **content})}
    tensors = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(tensors, metadata))


def load_tensors(path: PathArg, kind: str, version: int) -> tuple[Tensors, Any]:
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path}: there is no such file")
    try:
        file = safe_open(path, "pt")
    except SafetensorError as error:
        raise ValueError(f"this is not a whole {kind} file ({error})") from None
    with file:
        if kind not in (file.metadata() or {}):
            raise ValueError(f"this is a safetensors file, but not a {kind} file")
        content = json.loads(file.metadata()[kind], parse_constant=_refuse_number)
        check_version(content, version)
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    _check_tensors(tensors)
    return tensors, content


def _check_tensors(tensors: Tensors) -> None:
    for key, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise ValueError(f"the tensor {key!r} has NaN or infinite values")
        if key.endswith("running_var") and (tensor < 0).any():
            raise ValueError(f"the variance {key!r} is negative")


def _refuse_number(text: str) -> None:
    raise ValueError(f"its description has the number {text}")


def prefixed(prefix: object, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}.{key}": tensor for key, tensor in tensors.items()}


def under(prefix: object, tensors: Tensors) -> Tensors:
    """Undoes :func:`prefixed`, and leaves out the other tensors."""
    start = f"{prefix}."
    return {k.removeprefix(start): v for k, v in tensors.items() if k.startswith(start)}


def restore(description: dict[str, Any], layout: Layout, state: Tensors) -> Member:
    """A description that asks for more than ``state`` holds is refused unbuilt."""
    for key, value in description["arguments"].items():
        sizes = value if isinstance(value, list) else [value]
        if any(isinstance(size, int) and size > MAX_SIZE for size in sizes):
            raise ValueError(f"its network's {key!r} is over the limit of {MAX_SIZE:,}")
    left, thread = sum(tensor.numel() for tensor in state.values()), get_ident()

    def count(module: Module, name: str, parameter: Parameter) -> None:
        nonlocal left
        left -= parameter.numel() * (get_ident() == thread)  # The hook is global.
        if left < 0:
            raise ValueError("its network's sizes need more weights than it holds")

    # Loading leaves the user's seed alone.
    with torch.random.fork_rng([]), register_module_parameter_registration_hook(count):
        member = Member.build(description, layout)
    member.network.load_state_dict(state)
    return member
