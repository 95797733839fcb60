"""Writes the benchmark report, from the kept results of each device.

python -m benchmarks.report benchmarks/results docs/benchmarks.md
"""

import sys
from operator import itemgetter
from pathlib import Path

from benchmarks.results import races, read_all

INTRODUCTION = """# Benchmark report

`make bench` measures your own devices, and writes this page from the files in
`benchmarks/results`. [Speed](speed.md#method) has the method. Times are medians in
milliseconds, ± half the interquartile range. The contestants of one comparison are
timed in the same run, but different comparisons can come from different runs."""
TITLES = {
    "STGCN": "ST-GCN",
    "STGCNPlusPlus": "ST-GCN++",
    "CTRGCN": "CTR-GCN",
    "DGSTGCN": "DG-STGCN",
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def ms(entry):
    time = 1e3 * entry["time"]
    return f"{time:,.0f}" if time >= 100 else f"{time:.3g}"


def mb(entry):
    size = entry["peak"] / 2**20
    return f"{size:,.0f}" if size >= 1 else f"{size:.1f}"


def with_spread(entry):
    return f"{ms(entry)} ±{(entry['q3'] - entry['q1']) / 2 / entry['time']:.0%}"


def best_rates(results):
    """By precision. Each run measures the device anew, and a busy machine reads low."""
    entries = (own["extra_info"] for own in results["benchmarks"])
    rated = sorted((own for own in entries if "flops" in own), key=itemgetter("flops"))
    return {own["case"]["precision"]: own for own in rated}


def summary(results):
    versions = sorted({own["extra_info"]["torch"] for own in results["benchmarks"]})
    lines = [f"Measured with torch {' and '.join(versions)}."] + [
        f"In {precision} it multiplies at {rate['flops'] / 1e9:,.0f} GFLOP/s at best, "
        f"and copies {rate['bandwidth'] / 1e9:,.0f} GB/s."
        for precision, rate in best_rates(results).items()
    ]
    return "\n".join(lines)


def networks(results, work):
    rows, rates = [], best_rates(results)
    for case, group in races(results, "network"):
        rate = rates[case["precision"]]["flops"]
        theirs = {name: entry for name, entry in group.items() if "floor" not in entry}
        best = min(theirs, key=lambda name: theirs[name]["time"])
        # ONNX Runtime's memory is not torch's, so it is not seen.
        leanest = min(
            (e for e in theirs.values() if e["peak"]), key=lambda e: e["peak"]
        )
        rows += [
            [
                *(TITLES.get(case["network"], case["network"]), case["precision"]),
                *(workload, with_spread(theirs["eager"])),
                f"{with_spread(theirs[best])} ({case['baseline']}, {best})",
                with_spread(ours),
                f"**{theirs[best]['time'] / ours['time']:.2f}x**",
                f"{ours['time'] * rate / (ours['floor'] * ours['flops']):.1f}",
                f"{mb(ours)} / {mb(leanest)}",
            ]
            for workload, ours in group.items()
            if workload not in theirs and case["work"] == work
        ]
    header = ["Network", "Precision", "Clips", "Baseline, eager", "Baseline, best"]
    header += ["Ours", "Speed-up", "Ours / floor", "Peak MB, ours / baseline"]
    return rows and table(header, sorted(rows, key=lambda row: row[:2]))


def pairs(results):
    rows = []
    for case, group in races(results, "pair"):
        (reference, first), *others = group.items()
        for name, entry in others:
            ratio = f"**{first['time'] / entry['time']:.2f}x**"
            times = reference, with_spread(first), name, with_spread(entry)
            rows.append([case["title"], *times, ratio])
    header = ["Work", "Reference", "Time", "Contestant", "Time", "Speed-up"]
    return rows and table(header, rows)


def growth(results):
    rows = []
    for case, group in races(results, "growth"):
        (small, first), (large, second) = group.items()
        ratio = f"{second['time'] / first['time']:.1f}"
        rows.append([case["title"], small, ms(first), large, ms(second), ratio])
    return rows and table(["Work", "Small", "Time", "Large", "Time", "Ratio"], rows)


def memory(results):
    rows = [[f"{c['clips']:,}", mb(g["ours"])] for c, g in races(results, "memory")]
    return rows and table(["Clips", "Peak MB above the imports, with workers"], rows)


def main(folder, page):
    parts = [INTRODUCTION]
    for results in read_all(folder):
        sections = {
            "Training": networks(results, "training"),
            "Inference": networks(results, "inference"),
            "Other comparisons": pairs(results),
            "Small and large inputs": growth(results),
            "Memory while a data set is prepared": memory(results),
        }
        if found := [
            f"### {name}\n\n{body}" for name, body in sections.items() if body
        ]:
            parts += [f"## {results['device']}", summary(results), *found]
    Path(page).write_text("\n\n".join(parts) + "\n", "utf-8")
    print(f"Wrote {page}")


if __name__ == "__main__":
    main(*sys.argv[1:])
