"""Turns pytest-benchmark's JSON into a Markdown report, with a plot beside it.

python -m benchmarks.report results.json report.md
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

KERNELS = {"dense": "C0", "scatter": "C1", "segment": "C2", "PyG": "0.6"}
MAIN_VIEW = {"batch": "large", "precision": "float32", "work": "forward and backward"}
NO_GPU = "**CUDA was not measured** in this run; see [Speed](speed.md#on-a-gpu)."


def races(results, kind):
    """Each comparison of a kind: its case, and its entries by contestant."""
    groups = defaultdict(dict)
    for benchmark in results["benchmarks"]:
        entry = benchmark["extra_info"] | {"time": benchmark["stats"]["median"]}
        if entry["case"]["kind"] == kind:
            groups[benchmark["group"] or benchmark["name"]][entry["contestant"]] = entry
    return [(next(iter(group.values()))["case"], group) for group in groups.values()]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def ms(entry):
    time = 1e3 * entry["time"]
    return f"{time:,.0f}" if time >= 100 else f"{time:.3g}"


def mb(entry):
    return f"{entry['peak'] / 2**20:,.0f}"


def summary(results):
    run, cpu = results["run"], results["machine_info"]["cpu"]
    lines = [
        f"{cpu.get('brand_raw', 'A CPU')}, {run['threads']} threads; torch "
        f"{run['torch']}; the {'full' if run['full'] else 'default'} grid. Times are "
        "medians, in milliseconds.",
        f"GPU: {run['gpu']}." if run["gpu"] else NO_GPU,
    ]
    rates = {}
    for case, group in races(results, "kernel") + races(results, "network"):
        for source in case, *group.values():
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


def in_main_view(case):
    return MAIN_VIEW.items() <= case.items()


def kernels(results, image):
    cases, rows, regrets, segment_gains = races(results, "kernel"), [], [], []
    for case, group in cases:
        ours = [entry["time"] for name, entry in group.items() if name != "PyG"]
        chosen = group[case["auto"]]
        regrets.append((chosen["time"] / min(ours), case))
        if "segment" in group:
            segment_gains.append(group["scatter"]["time"] / group["segment"]["time"])
        if in_main_view(case):
            key = [case["layer"], case["joints"], case["batch"]]
            cells = [
                f"{ms(group[name])} ({mb(group[name])})"
                if name in group
                else ("over 4 GB" if [*key, name] in results["run"]["skipped"] else "")
                for name in KERNELS
            ]
            floor = f"{chosen['time'] / case['floor']:.1f}"
            rows.append(
                [f"{key[0]}, {case['device']}", key[1], *cells, case["auto"], floor]
            )
    if not rows:
        return None
    plot([race for race in cases if in_main_view(race[0])], image)
    close = sum(regret <= 1.1 for regret, _ in regrets)
    worst, case = max(regrets, key=lambda regret: regret[0])
    where = ", ".join(
        str(case[key]) for key in ["device", "layer", "joints", *MAIN_VIEW]
    )
    parts = [
        f"![Dense and sparse kernels by number of joints]({image.name})",
        "Forward and backward in float32, on 128 frames of 64 channels, with peak MB "
        "in brackets. PyG is `TransformerConv` or `RGCNConv` on the same pairs. "
        '"Over 4 GB" is an estimate for the whole batch at once, as on a GPU.',
        table(["Layer", "Joints", *KERNELS, "auto", "auto / floor"], rows),
        f'`kernel="auto"` is within 10% of the better kernel in {close} of all '
        f"{len(cases)} cases. At worst it takes {worst:.2f} times as long ({where}).",
    ]
    if segment_gains:
        parts.append(
            f"torch-scatter's segments run at {min(segment_gains):.2f} to "
            f"{max(segment_gains):.2f} times the speed of scatter."
        )
    return "\n\n".join(parts)


def plot(cases, path):
    panels = defaultdict(lambda: defaultdict(list))
    for case, group in cases:
        for name, entry in group.items():
            point = case["joints"], 1e3 * entry["time"]
            panels[f"{case['layer']} ({case['device']})"][name].append(point)
    rows = -(-len(panels) // 3)
    figure = Figure(figsize=(10, 2.8 * rows), layout="constrained")
    axes = figure.subplots(rows, 3, sharex=True, sharey=True, squeeze=False)
    joints = sorted({case["joints"] for case, _ in cases})
    for ax, (title, lines) in zip(axes.flat, panels.items(), strict=False):
        for name, points in lines.items():
            ax.loglog(*zip(*points, strict=True), "o-", color=KERNELS[name], label=name)
        ax.set_title(title, fontsize=10)
        ax.set_xticks(joints, map(str, joints))
        ax.minorticks_off()
        ax.grid(alpha=0.3)
    axes.flat[0].legend()
    figure.supxlabel("Joints", fontsize=10)
    figure.supylabel("Forward and backward, ms", fontsize=10)
    figure.savefig(path, dpi=90)


def main(source, target):
    results, target = json.loads(Path(source).read_bytes()), Path(target)
    sections = {
        "# Benchmark report": summary(results),
        "## Networks": networks(results),
        "## Other comparisons": pairs(results),
        "## Small and large inputs": growth(results),
        "## Kernels": kernels(results, target.with_suffix(".png")),
    }
    text = "\n\n".join(f"{title}\n\n{body}" for title, body in sections.items() if body)
    target.write_text(text + "\n", "utf-8")
    print(f"Wrote {target}")


if __name__ == "__main__":
    main(*sys.argv[1:])
