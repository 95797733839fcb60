"""Classes by name, so that a file can refer to one without importing anything."""

from typing import Any


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("pyg_skeleton.")


class Registry(dict[str, Any]):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def add(self, name: str, cls: type) -> None:
        """A class can come again, as in a notebook, but not take another's name."""
        old = self.get(name, cls)
        is_ours = old is not cls and is_built_in(old)
        if is_ours or old.__name__ != cls.__name__:
            raise ValueError(f"There is a {self.kind} named {name!r} already")
        self[name] = cls

    def spelt(self, name: str) -> str:
        """The registered name that differs at most in letter case and hyphens."""
        loose = {own.lower().replace("-", ""): own for own in self}
        return name if name in self else loose.get(name.lower().replace("-", ""), name)

    def name_of(self, instance: object) -> str:
        for name, cls in self.items():
            if cls is type(instance):
                return name
        raise ValueError(
            f"{type(instance).__name__} cannot be stored, since it is not a registered "
            f"{self.kind}. Decorate its class with register_{self.kind}"
        )

    def __missing__(self, name: str) -> Any:
        raise ValueError(
            f"Unknown {self.kind} {name!r}. Import the module that registers it, with "
            f"--import on the command line, or choose from {sorted(self)}"
        )
