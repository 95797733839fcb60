"""What is imported before a command runs: PyG, and the user's own modules."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

WITHOUT_PYG = {"fuse"}
Imports = Annotated[
    list[str] | None,
    Option(
        "--import",
        metavar="MODULE",
        help="A Python file or module that registers your networks and transforms.",
    ),
]


def import_pyg() -> None:
    """Its million objects live as long as the process. Keeping the garbage collector
    off them, now and at exit, saves a quarter of a short command's time."""
    if "torch_geometric" not in sys.modules:
        # Triton would list those objects as leaks, once Python itself has finished.
        atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))
        gc.disable()
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            import_module("torch_geometric")  # Its use of torch.jit is not the user's.
        gc.freeze()
        gc.enable()


def import_all(imports: Imports = None) -> None:
    for name in imports or []:
        if name.endswith(".py") or Path(name).is_file():
            _import_file(Path(name).resolve(strict=True))
        else:
            sys.path.append(str(Path.cwd()))
            import_module(name)


def with_imports(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with that option too."""

    @wraps(command)
    def run(imports: list[str] | None = None, **arguments: Any) -> None:
        if command.__name__ not in WITHOUT_PYG:
            import_pyg()
        import_all(imports)
        command(**arguments)

    option = Parameter(
        "imports", Parameter.KEYWORD_ONLY, default=None, annotation=Imports
    )
    own = signature(command)
    vars(run)["__signature__"] = own.replace(
        parameters=[*own.parameters.values(), option]
    )
    run.__annotations__ = command.__annotations__ | {"imports": Imports}
    return run


def _import_file(path: Path) -> None:
    """Under its own name if that is free, so that loader processes find it too."""
    name = path.stem
    while name in sys.modules and getattr(sys.modules[name], "__file__", "") != str(
        path
    ):
        name += "_"
    if name in sys.modules:
        return
    if not (spec := spec_from_file_location(name, path)) or not spec.loader:
        raise ValueError(f"{path} is not a Python file")
    sys.path.append(str(path.parent))
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
