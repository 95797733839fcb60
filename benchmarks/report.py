"""Turns pytest-benchmark's JSON into a Markdown report.

python -m benchmarks.report results.json report.md
"""

import json
import sys
from pathlib import Path

from benchmarks.results import races

NO_GPU = "**CUDA was not measured** in this run; see [Speed](speed.md#on-a-gpu)."


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def ms(entry):
    time = 1e3 * entry["time"]
    return f"{time:,.0f}" if time >= 100 else f"{time:.3g}"


def mb(entry):
    size = entry["peak"] / 2**20
    return f"{size:,.0f}" if size >= 1 else f"{size:.1f}"


def summary(results):
    if "device" in results:  # A file of benchmarks/results.
        return f"{results['device']}. Times are medians, in milliseconds."
    run, cpu = results["run"], results["machine_info"]["cpu"]
    lines = [
        f"{cpu.get('brand_raw', 'A CPU')}, {run['threads']} threads; torch "
        f"{run['torch']}. Times are "
        "medians, in milliseconds.",
        f"GPU: {run['gpu']}." if run["gpu"] else NO_GPU,
    ]
    rates = {}
    for case, group in races(results, "network"):
        for source in group.values():
            if "flops" in source:
                rates[case["device"], case["precision"]] = source
    lines += [
        f"Ceiling on {device} in {precision}: {rate['flops'] / 1e9:,.0f} GFLOP/s, and "
        f"{rate['bandwidth'] / 1e9:,.0f} GB/s for a copy."
        for (device, precision), rate in rates.items()
    ]
    if run["absent"]:
        lines.append(f"Not installed, so skipped: {', '.join(run['absent'])}.")
    return "\n".join(f"- {line}" for line in lines)


def networks(results):
    rows = []
    for case, group in races(results, "network"):
        theirs = {name: entry for name, entry in group.items() if "floor" not in entry}
        best = min(theirs, key=lambda name: theirs[name]["time"])
        # ONNX Runtime's memory is not torch's, so it is not seen.
        leanest = min(
            (e for e in theirs.values() if e["peak"]), key=lambda e: e["peak"]
        )
        rows += [
            [
                f"{case['network']}, {case['device']}",
                f"{case['work']}, {case['precision']}",
                workload,
                ms(theirs["eager"]),
                f"{ms(theirs[best])} ({best})",
                ms(ours),
                f"**{theirs[best]['time'] / ours['time']:.2f}x**",
                f"{ours['time'] / ours['floor']:.2f}",
                f"{mb(ours)} / {mb(leanest)}",
            ]
            for workload, ours in group.items()
            if workload not in theirs
        ]
    header = ["Network", "Work", "Clips", "Baseline, eager", "Baseline, best", "Ours"]
    header += ["Speed-up", "Ours / floor", "Peak MB, ours / leanest baseline"]
    sources = {
        case["network"]: case["baseline"] for case, _ in races(results, "network")
    }
    baselines = "; ".join(f"{source} for {name}" for name, source in sources.items())
    return rows and f"Baselines: {baselines}.\n\n{table(header, rows)}"


def pairs(results):
    rows = []
    for case, group in races(results, "pair"):
        (reference, first), *others = group.items()
        title = f"{case['title']}, {case.get('device', 'cpu')}"
        for name, entry in others:
            ratio = f"**{first['time'] / entry['time']:.2f}x**"
            rows.append([title, reference, ms(first), name, ms(entry), ratio])
    text = table(["Work", "Reference", "Time", "Contestant", "Time", "Speed-up"], rows)
    memory = [
        f"{mb(group['ours'])} MB for {case['clips']:,} clips"
        for case, group in races(results, "memory")
    ]
    if memory:
        text += "\n\nPeak memory above the imports while preparing, workers included: "
        text += f"{' and '.join(memory)}."
    return rows and text


def growth(results):
    rows = []
    for case, group in races(results, "growth"):
        (small, first), (large, second) = group.items()
        ratio = f"{second['time'] / first['time']:.1f}"
        rows.append([case["title"], small, ms(first), large, ms(second), ratio])
    return rows and table(["Work", "Small", "Time", "Large", "Time", "Ratio"], rows)


def main(source, target):
    results, target = json.loads(Path(source).read_bytes()), Path(target)
    sections = {
        "# Benchmark report": summary(results),
        "## Networks": networks(results),
        "## Other comparisons": pairs(results),
        "## Small and large inputs": growth(results),
    }
    text = "\n\n".join(f"{title}\n\n{body}" for title, body in sections.items() if body)
    target.write_text(text + "\n", "utf-8")
    print(f"Wrote {target}")


if __name__ == "__main__":
    main(*sys.argv[1:])
