import math
from dataclasses import dataclass
from typing import Literal

import torch


@dataclass(frozen=True)
class Recipe:
    """How to train: SGD with Nesterov momentum, linear warm-up and cosine decay.

    Args:
        epochs: The number of passes over the training set.
        batch_size: The number of clips in a step, in each process.
        lr: The learning rate at the end of the warm-up.
        momentum: The Nesterov momentum.
        weight_decay: The L2 penalty, on all parameters.
        warmup: The fraction of all steps that the warm-up takes.
        label_smoothing: The label smoothing of the cross-entropy loss.
        precision: ``"auto"`` is bfloat16 where the hardware has it natively.
            Weights stay in float32 either way.
        compile: Whether to train through ``torch.compile``, with CUDA graphs on
            a GPU.
        seed: Decides shuffling, augmentation and dropout.
    """

    epochs: int = 60
    batch_size: int = 16
    lr: float = 0.1
    momentum: float = 0.9
    weight_decay: float = 5e-4
    warmup: float = 0.08
    label_smoothing: float = 0.1
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.batch_size < 1 or not 0 <= self.warmup < 1:
            raise ValueError(
                f"{self} needs positive 'epochs' and 'batch_size', and 'warmup' below 1"
            )
        if self.precision not in ("auto", "float32", "bfloat16"):
            raise ValueError(f"Unknown precision {self.precision!r}")

    def lr_at(self, progress: float) -> float:
        """The learning rate when this fraction of training is done."""
        if progress < self.warmup:
            return self.lr * progress / self.warmup
        decayed = (progress - self.warmup) / (1 - self.warmup)
        return self.lr * (1 + math.cos(math.pi * decayed)) / 2

    def uses_bfloat16(self, device: torch.device) -> bool:
        if self.precision != "auto":
            return self.precision == "bfloat16"
        if device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        has = torch.cpu.get_capabilities().get
        return device.type == "cpu" and bool(has("avx512_bf16") or has("amx_bf16"))
