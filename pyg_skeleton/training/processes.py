"""One process, or several that a launcher started."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

T = TypeVar("T")


def make_accelerator() -> Accelerator:
    # Told so, accelerate also joins CPU processes that a launcher started.
    return Accelerator(cpu=not torch.accelerator.is_available())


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
