import copy
import time

import pytest
import torch

from benchmarks import measure, results
from pyg_skeleton.training import Optimization

WARM_UP_SECONDS = 0.2
SHORT_SECONDS = 0.1
SLOW_SECONDS = 2
"""A first call that takes longer gains nothing from a warm-up, and so counts."""


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="more rounds, compiled baselines"
    )
    parser.addoption("--device", help="cpu or cuda (default: each that there is)")
    parser.addoption("--tiny", action="store_true", help="a rehearsal, at a tiny size")
    parser.addoption("--results", help="a folder that keeps each result as it comes")
    parser.addoption("--seconds", type=float, help="start no comparison after this")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
        asked = metafunc.config.getoption("--device")
        metafunc.parametrize("device", [asked] if asked else devices)


@pytest.fixture(scope="session")
def started(pytestconfig):
    """A process's first parallel work is slow, whatever it is."""
    x, start = torch.randn(500, 500), time.perf_counter()
    while time.perf_counter() < start + 3 and not pytestconfig.getoption("--tiny"):
        x @ x
    return start


@pytest.fixture(autouse=True)
def _prepare(request, pytestconfig, started):
    case = getattr(request.node, "callspec", None)
    if case and case.params.get("precision") == "bfloat16":
        is_native = Optimization().uses_bfloat16(torch.device(case.params["device"]))
        if not (is_native or pytestconfig.getoption("--tiny")):
            pytest.skip("this device only emulates bfloat16")
    limit = pytestconfig.getoption("--seconds")
    if limit and time.perf_counter() > started + limit:
        pytest.skip("out of time")
    torch.manual_seed(0)


@pytest.fixture
def full(pytestconfig):
    return pytestconfig.getoption("--full")


@pytest.fixture
def tiny(pytestconfig):
    return pytestconfig.getoption("--tiny")


@pytest.fixture
def race(benchmark, pytestconfig, full, tiny):
    """Times contestants in turn, round after round, so that a machine's drift
    cannot favour one. Each becomes a benchmark of its own, in one group."""

    def run(contestants, case, notes=None, seconds=0.0, memory=True, check=None):
        device = case.get("device", "cpu")
        times, peaks, quick = {name: [] for name in contestants}, {}, {}
        is_warm = device == "cpu"
        for name, work in contestants.items():
            outputs = []
            first = measure.seconds(lambda w=work, o=outputs: o.append(w()), device)
            if check:
                check(name, outputs.pop())
            del outputs
            is_warm &= first > SLOW_SECONDS
            start = time.perf_counter()
            peaks[name] = measure.peak_bytes(work, device) if memory else None
            second = time.perf_counter() - start
            if case["kind"] == "kernel" and min(first, second) > SLOW_SECONDS:
                times[name] += [first, second]
            else:
                quick[name] = work

        def rounds(count, duration):
            deadline = time.perf_counter() + duration * (not tiny)
            while quick and (count > 0 or time.perf_counter() < deadline):
                count -= 1
                for name, work in quick.items():
                    duration = measure.seconds(work, device)
                    # A short call pays for memory that the one before it has freed.
                    for _ in range(2 if duration < SHORT_SECONDS else 0):
                        duration = measure.seconds(work, device)
                    yield name, duration

        if not is_warm:
            list(rounds(0 if memory else 1, WARM_UP_SECONDS))
        for name, duration in rounds(5 if full and not tiny else 3, seconds):
            times[name].append(duration)

        benchmark._mode, entries = "race", []
        for name, durations in times.items():
            # pytest-benchmark has no public way to record timings taken in turn.
            entry = copy.copy(benchmark)
            entry.name, entry.fullname = (
                f"{entry.name} {name}",
                f"{entry.fullname} {name}",
            )
            entry.group = benchmark.name
            entry.extra_info = {"case": case, "contestant": name, "peak": peaks[name]}
            entry.extra_info |= (notes or {}).get(name, {})
            stats = entry._make_stats(1)
            for duration in durations:
                stats.update(duration)
            entries.append((entry.extra_info, stats.stats))
        if folder := pytestconfig.getoption("--results"):
            results.keep(folder, device, benchmark.name, entries)

    return run
