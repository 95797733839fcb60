"""Where training stands after an epoch, which is all that resuming needs."""

from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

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
    """``loss`` and ``accuracy`` are means over the epoch's training batches, and
    ``lr`` is the rate of the last."""

    loss: float
    accuracy: float
    validation_accuracy: float | None
    lr: float
    seconds: float


@dataclass(frozen=True)
class State:
    tensors: Tensors
    history: list[Epoch]

    @classmethod
    def capture(cls, model: Module, optimizer: Optimizer, history: list[Epoch]) -> Self:
        tensors = prefixed("model", model.state_dict())
        for index, own in optimizer.state_dict()["state"].items():
            tensors |= prefixed(f"optimizer.{index}", own)
        return cls({key: tensor.clone() for key, tensor in tensors.items()}, history)

    def restore(self, model: Module, optimizer: Optimizer) -> None:
        model.load_state_dict(under("model", self.tensors))
        state = {}
        for index, (name, _) in enumerate(model.named_parameters()):
            state[index] = under(f"optimizer.{index}", self.tensors)
            if f"momentum.{name}" in self.tensors:  # Version 1.
                state[index] = {"momentum_buffer": self.tensors[f"momentum.{name}"]}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": deepcopy(state)})

    def save(self, path: Path) -> None:
        content = {"history": [asdict(epoch) for epoch in self.history]}
        save_tensors(path, FORMAT, FORMAT_VERSION, self.tensors, content)

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path, *LOAD_ERRORS):
            tensors, content = load_tensors(path, FORMAT, FORMAT_VERSION)
            return cls(tensors, [Epoch(**epoch) for epoch in content["history"]])
