"""Packages that only some features need."""

from importlib.util import find_spec

EXTRAS = {"plot": ["matplotlib"], "export": ["onnx", "onnxruntime", "onnxscript"]}


def require_extra(extra: str) -> None:
    if absent := [name for name in EXTRAS[extra] if find_spec(name) is None]:
        raise ModuleNotFoundError(
            f"This needs {', '.join(absent)}: pip install 'pyg-skeleton[{extra}]'",
            name=absent[0],
        )
