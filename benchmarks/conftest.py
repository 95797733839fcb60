import copy
import time

import pytest
import torch

from benchmarks import measure, peer


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="the full grid")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
        metafunc.parametrize("device", devices)


def pytest_benchmark_update_json(config, benchmarks, output_json):
    output_json["run"] = {
        "full": config.getoption("--full"),
        "torch": torch.__version__,
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "absent": peer.absent_packages(),
        "skipped": config.stash.get(SKIPPED, []),
    }


SKIPPED = pytest.StashKey[list]()


@pytest.fixture(autouse=True, scope="session")
def _wake_the_threads():
    """A process's first parallel work is slow, whatever it is."""
    x, deadline = torch.randn(500, 500), time.perf_counter() + 3
    while time.perf_counter() < deadline:
        x @ x


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def full(request):
    return request.config.getoption("--full")


@pytest.fixture
def mark_skipped(request):
    """Notes, for the report, something that would need too much memory."""
    return request.config.stash.setdefault(SKIPPED, []).append


@pytest.fixture
def race(benchmark, full):
    """Times contestants in turn, round after round, so that a machine's drift
    cannot favour one. Each becomes a benchmark of its own, in one group."""

    def run(contestants, case, notes=None, seconds=0.0, memory=True):
        device = case.get("device", "cpu")
        times, peaks = {name: [] for name in contestants}, {}
        for name, work in contestants.items():
            work()
            # The second warm-up call, after any compiling, also measures memory.
            peaks[name] = measure.peak_bytes(work, device) if memory else None
        deadline, rounds = time.perf_counter() + seconds, 0
        while rounds < (5 if full else 3) or time.perf_counter() < deadline:
            rounds += 1
            for name, work in contestants.items():
                times[name].append(measure.seconds(work, device))

        benchmark._mode = "race"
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

    return run
