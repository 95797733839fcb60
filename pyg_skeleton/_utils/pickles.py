"""Other tools' pickles, read through an allow-list so that they run no code."""

import codecs
import io
import pickle
from collections import OrderedDict
from typing import IO, Any

import numpy as np


def load_pickle(file: IO[bytes]) -> Any:
    """Plain containers, numbers and text, and arrays or tensors as NumPy arrays.

    Raises:
        ValueError: If the file is damaged, or holds anything else.
    """
    try:
        return _Unpickler(file, encoding="latin1").load()  # Python 2 wrote some.
    except Exception as error:  # A damaged pickle can raise nearly anything.
        cause = str(error) or type(error).__name__
        raise ValueError(f"cannot be read as a pickle of plain data: {cause}") from None


class _Dtype:
    """NumPy's own would take object types, whose bytes it follows as pointers."""

    def __init__(self, code: str, *flags: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biufSU":
            raise ValueError(f"it holds an array of type {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *head, dtype, fortran, content = state
        super().__setstate__((*head, dtype.dtype, fortran, content))


def _from_buffer(
    content: Any, dtype: _Dtype, shape: Any, order: Any, axes: Any = None
) -> np.ndarray:
    values = np.frombuffer(content, dtype.dtype)
    if order == "K":  # Stored with its axes in another order.
        return values.reshape(shape).transpose(axes)
    return values.reshape(shape, order=order)


def _scalar(dtype: _Dtype, content: bytes | str) -> Any:
    content = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(content, dtype.dtype).item() if content else ""


def _storage(content: bytes) -> Any:
    import torch

    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *rest: Any) -> Any:
    import torch

    values = torch.empty(0, dtype=storage.dtype).set_(storage)
    tensor = values.as_strided(size, stride, offset)
    if tensor.numel() > values.numel():
        raise ValueError("a tensor claims more values than it holds")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


_ALLOWED: dict[str, Any] = {
    "_codecs.encode": lambda text, encoding: codecs.encode(text, "latin1"),
    "__builtin__.bytes": lambda: b"",
    "collections.OrderedDict": lambda *items: OrderedDict(*items),
    "collections.defaultdict": lambda *_: {},
    **dict.fromkeys(["builtins.list", "builtins.dict"]),  # Only ever its argument.
    "numpy.dtype": _Dtype,
    "numpy.ndarray": None,  # Only ever an argument of `_reconstruct`.
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.storage._load_from_bytes": _storage,
}


class _Unpickler(pickle._Unpickler):
    """The one in C, and this one's byte arrays, fill any size that a file claims."""

    def load_bytearray8(self: Any) -> None:
        self.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: load_bytearray8}

    def find_class(self, module: str, name: str) -> Any:
        key = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if key not in _ALLOWED:
            raise ValueError(f"it asks for {key!r}, which could run code")
        return _ALLOWED[key]
