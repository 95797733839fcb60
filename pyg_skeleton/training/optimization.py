import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
import torch

RATES = {"sgd": 0.1, "adamw": 3e-3}
CUT = 0.1
AVERAGED_RATE = 0.25
PLATEAU_THRESHOLD = 1e-4


@dataclass(frozen=True)
class Optimization:
    """How weights are learned: by default by SGD with Nesterov momentum, on
    cross-entropy.

    Args:
        epochs: The number of passes over the training set, or ``None`` for more on a
            small set than on a large one: see :meth:`epochs_for`.
        batch_size: The number of clips in a step, over all processes.
        lr: The learning rate at the end of the warm-up. (default: 0.1 for SGD, and
            0.003 for AdamW)
        momentum: The Nesterov momentum, or AdamW's first beta.
        weight_decay: The L2 penalty on all parameters, or AdamW's decoupled decay.
        warmup: The fraction of all steps over which the rate rises from zero.
        schedule: ``"cosine"`` decays the rate to zero. ``"steps"`` cuts it to a
            tenth at each of ``milestones``, and ``"plateau"`` whenever
            validation accuracy has not risen for more than ``patience`` epochs.
        milestones: Fractions of all steps.
        patience: A number of epochs.
        floor: The lowest rate that plateaus lead to, as a fraction of ``lr``. A
            plateau at that rate ends training.
        label_smoothing: The label smoothing of the loss.
        precision: ``"auto"`` is bfloat16 where the hardware has it natively.
            Weights stay in float32 either way.
        compile: Whether to train through ``torch.compile``.
        seed: Decides shuffling, augmentation and dropout.
        optimizer: ``"sgd"`` or ``"adamw"``.
        class_weights: A factor for each class's loss, in order or by name, or
            ``"balanced"`` for the inverse of its number of training clips. They are
            scaled so that the mean over the training clips is one.
        batch_transforms: If set to :obj:`False`, training transforms one clip after
            another, and draws its random numbers in that order.
        averaging: The final weights are the mean over this last fraction of all steps.
            The cosine then stops falling at a quarter of ``lr``.
        distillation: The weight of a second loss, by which each clip's logits are drawn
            to their running mean over earlier epochs.
    """

    epochs: int | None = 60
    batch_size: int = 16
    lr: float = cast(float, None)
    momentum: float = 0.9
    weight_decay: float = 5e-4
    warmup: float = 0.08
    schedule: Literal["cosine", "steps", "plateau"] = "cosine"
    milestones: tuple[float, ...] = ()
    patience: int = 12
    label_smoothing: float = 0.1
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False
    seed: int = 0
    floor: float = 1e-3
    optimizer: str = "sgd"
    class_weights: str | Sequence[float] | Mapping[str, float] | None = None
    batch_transforms: bool = True
    averaging: float = 0.0
    distillation: float = 0.0

    def __post_init__(self) -> None:
        vars(self)["optimizer"] = str(self.optimizer).lower()
        self._require_one_of("optimizer", list(RATES))
        if self.lr is None:
            vars(self)["lr"] = RATES[self.optimizer]
        if isinstance(self.class_weights, str):
            self._require_one_of("class_weights", ["balanced"])
        for name, least in {"epochs": 1, "batch_size": 1, "seed": 0}.items():
            if (value := getattr(self, name)) is None and name == "epochs":
                continue
            self._require(name, isinstance(value, int), "a whole number")
            self._require(name, value >= least, f"at least {least}")
        for name in "lr", "weight_decay", "patience", "distillation":
            self._require(name, 0 <= getattr(self, name) < 1e38, "zero or more")
        for name in "momentum", "warmup", "label_smoothing", "floor", "averaging":
            self._require(name, 0 <= getattr(self, name) < 1, "from 0 to below 1")
        fractions = all(0 < milestone < 1 for milestone in self.milestones)
        self._require("milestones", fractions, "fractions of the run")
        used = self.schedule == "steps" or not self.milestones
        self._require("milestones", used, "empty unless the schedule is 'steps'")
        self._require_one_of("schedule", ["cosine", "steps", "plateau"])
        self._require_one_of("precision", ["auto", "float32", "bfloat16"])

    def epochs_for(self, clips: int) -> int:
        """Unless ``epochs`` is given, the number of steps grows with the square root of
        the number of training clips: 1,000 clips take 101 epochs."""
        return self.epochs or int(np.clip(round(3200 / math.sqrt(clips)), 30, 250))

    def lr_at(self, progress: float, accuracies: Sequence[float] = ()) -> float:
        """The rate when this fraction of training is done, and validation has given
        these accuracies."""
        if progress < self.warmup:
            return self.lr * progress / self.warmup
        if self.schedule == "steps":
            return self.lr * CUT ** sum(progress >= at for at in self.milestones)
        if self.schedule == "plateau":
            return self.lr * max(CUT ** self._plateaus(accuracies), self.floor)
        decayed = (progress - self.warmup) / (1 - self.warmup)
        lowest = AVERAGED_RATE if self.averaging else 0
        return self.lr * max((1 + math.cos(math.pi * decayed)) / 2, lowest)

    def has_converged(self, accuracies: Sequence[float]) -> bool:
        """Whether a plateau has come when the rate was at its floor already."""
        if self.schedule != "plateau" or not (count := self._plateaus(accuracies)):
            return False
        return CUT ** (count - 1) < self.floor * (1 + 1e-9)

    def weights_of(self, y: np.ndarray, classes: Sequence[str]) -> torch.Tensor | None:
        """Each class's weight, for these training labels."""
        given, counts = self.class_weights, np.bincount(y, minlength=len(classes))
        if given is None:
            return None
        if isinstance(given, Mapping):
            self._require("class_weights", set(given) <= set(classes), f"for {classes}")
            given = [given.get(name, 1.0) for name in classes]
        weights = (
            1 / counts.clip(1) if isinstance(given, str) else np.array(given, float)
        )
        fits = weights.shape == counts.shape and weights.min() >= 0
        wanted = f"{len(classes)} numbers from zero up"
        self._require(
            "class_weights", bool(fits and 0 < weights @ counts < math.inf), wanted
        )
        return torch.tensor(weights / weights[y].mean(), dtype=torch.float32)

    def uses_bfloat16(self, device: torch.device) -> bool:
        if self.precision != "auto":
            return self.precision == "bfloat16"
        if device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        has = torch.cpu.get_capabilities().get
        return device.type == "cpu" and bool(has("avx512_bf16") or has("amx_bf16"))

    def _plateaus(self, accuracies: Sequence[float]) -> int:
        best, stale, count = -math.inf, 0, 0
        for accuracy in accuracies:
            improved = accuracy > best + PLATEAU_THRESHOLD
            best, stale = (accuracy, 0) if improved else (best, stale + 1)
            if stale > self.patience:
                stale, count = 0, count + 1
        return count

    def _require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise ValueError(f"{name!r} must be {what} (got {getattr(self, name)!r})")

    def _require_one_of(self, name: str, choices: Sequence[object]) -> None:
        self._require(name, getattr(self, name) in choices, f"one of {list(choices)}")
