"""Time, memory, and the hardware's floor."""

import time
from functools import cache

import torch
import torch.nn.functional as F

PRECISIONS = ["float32", "bfloat16"]


def autocast(device, precision):
    return torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16")


def seconds(work, device):
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - start


def peak_bytes(work, device):
    """The most that torch holds during a call, above what it held before."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events = (e for e in profile.kineto_results.events() if e.name() == "[memory]")
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


@cache
def ceilings(device, precision):
    """The best rates measured here, in operations and in bytes copied a second."""
    options = {"dtype": getattr(torch, precision), "device": device}
    width = 512 if device == "cpu" else 4096
    x = torch.randn(16, 25, 25, width, **options).permute(0, 3, 1, 2)
    weight = torch.randn(width, width, 1, 1, **options)
    source, target = torch.ones(2, width * 2**17, **options)

    def best(work):
        return min(seconds(work, device) for _ in range(30))

    return {
        "flops": 2 * x.numel() * width / best(lambda: F.conv2d(x, weight)),
        "bandwidth": 2 * source.nbytes / best(lambda: target.copy_(source)),
    }


def floor(device, precision, flops, num_bytes=0):
    """Notes for the report: the least time that this much work can take."""
    rates = ceilings(device, precision)
    return {
        "floor": max(flops / rates["flops"], num_bytes / rates["bandwidth"]),
        **rates,
    }


def assert_close(actual, expected, precision):
    error = (actual.double() - expected.double()).norm() / expected.double().norm()
    # cuDNN runs float32 convolutions in TF32 by default.
    exact = 1e-4 if actual.is_cpu else 1e-2
    assert error < (exact if precision == "float32" else 0.1), f"relative error {error}"
