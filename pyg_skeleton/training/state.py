"""Where training stands after an epoch, which is all that resuming needs."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from pyg_skeleton._utils.files import reading
from pyg_skeleton.runs.model_file import (
    LOAD_ERRORS,
    Tensors,
    load_tensors,
    prefixed,
    save_tensors,
    under,
)

FORMAT = "pyg-skeleton training state"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Epoch:
    """The figures of one epoch.

    Attributes:
        loss: The mean over its training batches.
        accuracy: The same for the accuracy, on augmented clips.
        validation_accuracy: The accuracy on the validation split, if there is one.
        lr: The learning rate of its last step.
        seconds: How long it took.
    """

    loss: float
    accuracy: float
    validation_accuracy: float | None
    lr: float
    seconds: float


@dataclass(frozen=True)
class State:
    tensors: Tensors
    history: list[Epoch]
    numbers: dict[str, Any]
    """What an optimiser keeps that is no tensor, by the same kind of key."""

    @classmethod
    def capture(
        cls,
        model: Module,
        optimizer: Optimizer,
        history: list[Epoch],
        others: Sequence[Tensor] = (),
    ) -> Self:
        """``others`` are any further tensors that training keeps."""
        tensors = prefixed("model", model.state_dict())
        tensors |= {f"other.{at}": own for at, own in enumerate(others)}
        for index, own in optimizer.state_dict()["state"].items():
            tensors |= prefixed(f"optimizer.{index}", own)
        numbers = {k: v for k, v in tensors.items() if not isinstance(v, Tensor)}
        copies = {k: v.clone() for k, v in tensors.items() if k not in numbers}
        return cls(copies, history, deepcopy(numbers))

    def restore(
        self, model: Module, optimizer: Optimizer, others: Sequence[Tensor] = ()
    ) -> None:
        for at, own in enumerate(others):
            own.copy_(self.tensors[f"other.{at}"])
        model.load_state_dict(under("model", self.tensors))
        state: dict[int, dict[str, Any]] = defaultdict(dict)
        for key, value in under("optimizer", self.tensors | self.numbers).items():
            index, _, name = key.partition(".")
            state[int(index)][name] = value
        for at, (name, _) in enumerate(model.named_parameters()):  # Version 1.
            if f"momentum.{name}" in self.tensors:
                state[at]["momentum_buffer"] = self.tensors[f"momentum.{name}"]
        optimizer.load_state_dict(optimizer.state_dict() | {"state": deepcopy(state)})

    def save(self, path: Path) -> None:
        content: dict[str, Any] = {"history": [asdict(epoch) for epoch in self.history]}
        content |= {"numbers": self.numbers}
        save_tensors(path, FORMAT, FORMAT_VERSION, self.tensors, content)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path, *LOAD_ERRORS):
            tensors, content = load_tensors(path, FORMAT, FORMAT_VERSION)
            history = [Epoch(**epoch) for epoch in content["history"]]
            return cls(tensors, history, content.get("numbers", {}))
