"""One process, or several that a launcher started."""

import atexit
import gc
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import torch
from accelerate import PartialState
from torch import Tensor, distributed
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from pyg_skeleton._utils.devices import DeviceArg, pick_device
from pyg_skeleton._utils.registry import is_built_in


@dataclass(frozen=True)
class Processes:
    """This process's device, and its ``index`` among the ``count`` that train."""

    device: torch.device
    index: int = 0
    count: int = 1

    @classmethod
    def join(cls, device: DeviceArg = None) -> Self:
        """Accelerate only finds the other processes. Its own settings, such as
        ``ACCELERATE_MIXED_PRECISION``, would override the recipe unrecorded."""
        device = pick_device(device)
        state = PartialState(cpu=device.type == "cpu")
        if state.num_processes == 1:
            if device.type == "cuda" and device.index is not None:
                torch.cuda.set_device(device)  # CUDA graphs record the current one.
            return cls(device)
        _leave_at_exit()
        return cls(state.device, state.process_index, state.num_processes)

    @property
    def is_main(self) -> bool:
        return self.index == 0

    def on_main[T](self, work: Callable[[], T]) -> T:
        """Runs ``work`` in the main process. All get its result, or raise its error.

        Machines need no common file system, since only the main one reads and writes.
        """
        if self.count == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except (OSError, ValueError) as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def parallel(self, model: Module) -> Module:
        """The model, with its gradients averaged over all processes."""
        if self.count == 1:
            return model
        devices = None if self.device.type == "cpu" else [self.device]
        is_ours = is_built_in(type(model))
        return DistributedDataParallel(
            model, devices, find_unused_parameters=not is_ours
        )

    def sum(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor

    def any(self, holds: bool) -> bool:
        return holds if self.count == 1 else any(self.gather([holds]))

    def broadcast(self, model: Module) -> None:
        """Gives all processes the main one's buffers."""
        for buffer in model.buffers() if self.count > 1 else []:
            distributed.broadcast(buffer, 0)

    def gather[T](self, items: list[T]) -> list[T]:
        """The items of all processes, in their order."""
        if self.count == 1:
            return items
        lists: list[Any] = [None] * self.count
        distributed.all_gather_object(lists, items)
        return [item for own in lists for item in own]


@cache
def _leave_at_exit() -> None:
    """Gloo's threads abort the process if they outlive the interpreter."""

    @atexit.register
    def leave() -> None:
        if distributed.is_initialized():
            gc.collect()  # A wrapped model holds on to the group.
            distributed.destroy_process_group()
