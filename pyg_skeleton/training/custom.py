"""A user's own parts of training: a loss, an optimiser and callbacks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from torch import Tensor
from torch.nn import Module, Parameter
from torch.optim import Optimizer

from pyg_skeleton.training.state import Epoch

Loss = Callable[[Tensor, Tensor], Tensor]
OptimizerArg = Optimizer | Callable[[Iterable[Parameter]], Optimizer]


@dataclass
class Progress:
    """Where training stands, as a callback sees it.

    Attributes:
        model: The network that is being trained.
        optimizer: Its optimiser.
        is_main: Whether this is the first process, which alone should write files.
        epoch: The current epoch's number, from 1.
        step: The number of steps that are done, over all epochs.
        loss: The last batch's mean loss, on the device.
        history: The finished epochs. After an epoch, the last is that one.
    """

    model: Module
    optimizer: Optimizer
    is_main: bool
    epoch: int = 0
    step: int = 0
    loss: Tensor = field(default_factory=Tensor)
    history: list[Epoch] = field(default_factory=list)
    is_stopping: bool = False

    def stop(self) -> None:
        """Ends training in all processes. The model is scored and saved as usual."""
        self.is_stopping = True


class Callback:
    """Base of the callbacks that :func:`train` and :func:`fit` take. Override either
    method. They are called in every process."""

    def after_step(self, progress: Progress) -> None:
        """Called after each update of the weights."""
        pass

    def after_epoch(self, progress: Progress) -> None:
        """Called after each epoch, once it has been validated."""
        pass


@dataclass(frozen=True)
class Custom:
    loss: Loss | None = None
    optimizer: OptimizerArg | None = None
    callbacks: Sequence[Callback] = ()

    def __post_init__(self) -> None:
        for own in self.callbacks:
            if not (hasattr(own, "after_step") or hasattr(own, "after_epoch")):
                raise TypeError(
                    f"The callback {own!r} has no 'after_step' or 'after_epoch'"
                )

    @property
    def names(self) -> dict[str, str]:
        """What a run records of them, so that it does not resume without them."""
        given = {"loss": self.loss, "optimizer": self.optimizer}
        parts = {key: getattr(own, "func", own) for key, own in given.items() if own}
        return {k: getattr(v, "__name__", type(v).__name__) for k, v in parts.items()}

    def call(self, moment: str, progress: Progress) -> None:
        for own in self.callbacks:
            if hasattr(own, moment):
                getattr(own, moment)(progress)
