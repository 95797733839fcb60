"""The model file: weights as safetensors, and all else as JSON in its metadata."""

import json
from collections.abc import Mapping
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
from pyg_skeleton.runs.member import Member

LOAD_ERRORS = SafetensorError, KeyError, TypeError, AttributeError, RuntimeError
MAX_SIZE = 10**6
Tensors = dict[str, Tensor]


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
