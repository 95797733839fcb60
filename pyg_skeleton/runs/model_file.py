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
from torch.nn.parameter import is_lazy

from pyg_skeleton._utils.files import PathArg, check_version, write_whole
from pyg_skeleton.data import SkeletonData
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
    tensors = {
        key: tensor.cpu().contiguous().clone() for key, tensor in tensors.items()
    }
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
    # With room for weights that a constructor replaces or ties.
    left, thread = 4 * sum(own.numel() for own in state.values()) + 10**5, get_ident()

    def count(module: Module, name: str, parameter: Parameter) -> None:
        nonlocal left
        if get_ident() == thread and not is_lazy(parameter):  # The hook is global.
            left -= parameter.numel()
        if left < 0:
            raise ValueError("its network's sizes need more weights than it holds")

    # Loading leaves the user's seed alone.
    with torch.random.fork_rng([]), register_module_parameter_registration_hook(count):
        member = Member.build(description, layout)
    member.network.load_state_dict(state)
    return member


@torch.no_grad()
def check_restorable(member: Member, dimensions: int) -> None:
    """Raises an error unless the member would come back from a file as it is."""
    network, name = member.network, type(member.network).__name__
    description, like = (
        json.loads(json.dumps(member.describe())),
        next(network.parameters()),
    )
    advice = "Its constructor's arguments and its state_dict must say all about it"
    try:
        twin = restore(description, network.layout, network.state_dict())
    except LOAD_ERRORS as error:
        raise ValueError(f"{name} would not load again. {advice}: {error}") from None
    twin.network.to(like).load_state_dict(network.state_dict())
    shape, logits = (2, 32, network.layout.num_joints, dimensions), []
    for own in member, twin:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            clip = own.prepare(
                SkeletonData.from_dense(torch.randn(shape), network.layout)
            )
            x, person_batch = clip.dense().to(like), clip.person_batch().to(like.device)
            logits.append(own.network.eval()(x, person_batch, 1))
    if not torch.allclose(logits[0], logits[1], rtol=1e-3, atol=1e-4, equal_nan=True):
        raise ValueError(f"{name} would give other logits when loaded. {advice}")
