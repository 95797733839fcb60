"""One process, or several that a launcher started."""

import atexit
import gc
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

T = TypeVar("T")


def make_accelerator() -> Accelerator:
    # Told so, accelerate also joins CPU processes that a launcher started.
    accelerator = Accelerator(cpu=not torch.accelerator.is_available())
    if accelerator.num_processes > 1:
        atexit.register(_leave_group)
    return accelerator


def _leave_group() -> None:
    """Gloo's threads abort the process if they outlive the interpreter."""
    if torch.distributed.is_initialized():
        gc.collect()  # A wrapped model holds on to the group.
        torch.distributed.destroy_process_group()


def on_main(accelerator: Accelerator, work: Callable[[], T]) -> T:
    """Runs ``work`` in the main process. All get its result, or raise its error.

    Machines need no common file system, since only the main one reads and writes.
    """
    if accelerator.num_processes == 1:
        return work()
    outcome: list[Any] = [None, None]
    if accelerator.is_main_process:
        try:
            outcome[0] = work()
        except (OSError, ValueError) as error:
            outcome[1] = error
    result, failure = broadcast_object_list(outcome)
    if failure is not None:
        raise failure
    return result
