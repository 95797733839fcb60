"""How a loader starts its worker processes."""

import sys
from multiprocessing import get_start_method
from typing import Any


def worker_options(count: int) -> dict[str, Any]:
    """For a ``DataLoader``, which on Linux forks unless the program asks to spawn.

    Under the default of Python 3.14, each worker would import torch again, which takes
    seconds and half a gigabyte, and would also run an unguarded script again.
    """
    forks = sys.platform == "linux" and get_start_method(allow_none=True) != "spawn"
    context = "fork" if count and forks else None
    return {"num_workers": count, "multiprocessing_context": context}
