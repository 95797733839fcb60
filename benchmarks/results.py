"""Results that are kept: pytest-benchmark's JSON, trimmed, in one file for each device.

A comparison replaces its own entries in its device's file as soon as it ends. So an
interrupted run loses nothing, and a run on a CPU leaves a GPU's figures alone.
"""

import json
import platform
import re
from functools import cache
from pathlib import Path

import torch
from cpuinfo import get_cpu_info

from pyg_skeleton._utils.files import write_whole

FOLDER = Path(__file__).with_name("results")
STATS = "median", "q1", "q3", "rounds"


@cache
def device_name(device):
    if device == "cuda":
        return torch.cuda.get_device_name()
    # A virtual machine can give all generations of a processor one name.
    vectors = torch.backends.cpu.get_cpu_capability()
    name = get_cpu_info().get("brand_raw") or platform.machine()
    return f"{name}, {vectors}, {torch.get_num_threads()} threads"


def keep(folder, device, group, entries):
    """``entries`` are the ``extra_info`` and ``stats`` of one group's benchmarks."""
    name = device_name(device)
    path = Path(folder, re.sub(r"\W+", "-", name.lower()).strip("-") + ".json")
    old = json.loads(path.read_bytes())["benchmarks"] if path.exists() else []
    new = [
        {
            "group": group,
            "extra_info": info | {"torch": torch.__version__},
            "stats": {key: getattr(stats, key) for key in STATS},
        }
        for info, stats in entries
    ]
    kept = [own for own in old if own["group"] != group] + new
    lines = ",\n".join(json.dumps(_rounded(own), separators=",:") for own in kept)
    text = f'{{"device": {json.dumps(name)}, "benchmarks": [\n{lines}\n]}}\n'
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, text.encode())


def read_all(folder):
    return [
        json.loads(path.read_bytes()) for path in sorted(Path(folder).glob("*.json"))
    ]


def races(results, kind):
    """Each comparison of a kind: its case, and its entries by contestant."""
    groups = {}
    for benchmark in results["benchmarks"]:
        entry = benchmark["extra_info"] | benchmark["stats"]
        if entry["case"]["kind"] == kind:
            group = groups.setdefault(benchmark["group"], {})
            group[entry["contestant"]] = entry | {"time": entry["median"]}
    return [(next(iter(group.values()))["case"], group) for group in groups.values()]


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(own) for key, own in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
