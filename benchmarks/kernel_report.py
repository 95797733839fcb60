"""Writes the page on kernels, and its plots, from the kept results of each device.

python -m benchmarks.kernel_report benchmarks/results docs/kernels.md
"""

import re
import sys
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks import release
from benchmarks.measure import PRECISIONS
from benchmarks.report import mb, table, with_spread
from benchmarks.results import races, read_all

NAMES = {
    "dense": 'kernel="dense"',
    "spmm": 'reduction="spmm"',
    "scatter": 'reduction="scatter"',
    "segment": 'reduction="segment"',
    "PyG": "PyG's own layer",
}
COLORS = dict(zip(NAMES, ["C0", "C1", "C2", "C4", "0.55"], strict=True))
STYLES = dict.fromkeys(NAMES, "-") | {"segment": "--"}  # It can lie on scatter.
OURS = list(NAMES)[:4]
VIEWS = list(product(["inference", "training"], PRECISIONS))
INTRODUCTION = """# Which kernel?

`GSTConv` and `PartitionConv` take `kernel="dense"` or `"sparse"`, and the sparse
kernel sums with `reduction="spmm"`, `"scatter"` or `"segment"`.
[Layers](layers.md#kernels) explains them. The defaults, `"auto"`, choose between
dense and spmm by the device and the shapes.

This page is made from the files in `benchmarks/results`, one for each device. `make
kernels` measures your own devices, adds their files and writes the page again.

Each case has 64 channels in and out, and a batch of 128 frames (four people) or 8
(one person). Training is a forward and a backward pass. The 543 joints form a random
tree, and the others are real skeletons. Kernels are timed in turn after a warm-up. A
time is the median, ± half the interquartile range; a call of over two seconds is
timed twice. Memory is the peak that torch allocates during a call. PyG's layer is
`TransformerConv` or `RGCNConv` on the same pairs, and is left out where it would
need over 4 GB. The floor is the layer's multiplications at the device's best
measured rate, or its input and output at the rate of a copy. On a CPU,
a call that needs hundreds of MB also pays for faulting that memory in, which varies
from run to run."""
NO_GPU = """## CUDA

**No GPU has been measured.** The rule of `kernel="auto"` for CUDA is therefore an
estimate. [Speed](speed.md#running-the-benchmarks) says how to run the grid on one."""


def cell(entry):
    return "" if entry is None else f"{with_spread(entry)} ({mb(entry)})"


def fastest(group):
    return min((name for name in OURS if name in group), key=lambda n: group[n]["time"])


def in_view(cases, **view):
    return [(case, group) for case, group in cases if view.items() <= case.items()]


def values(cases, key):
    return list(dict.fromkeys(case[key] for case, _ in cases))


def plot(cases, key, unit, label, path):
    layers, joints = values(cases, "layer"), sorted(values(cases, "joints"))
    figure = Figure(figsize=(10, 1 + 1.9 * len(layers)), layout="constrained")
    grid = figure.subplots(
        len(layers), len(VIEWS), sharex=True, sharey="row", squeeze=False
    )
    for row, layer in zip(grid, layers, strict=True):
        row[0].set_ylabel(layer.replace(", ", ",\n"), fontsize=9)
        for axes, (work, precision) in zip(row, VIEWS, strict=True):
            own = in_view(cases, layer=layer, work=work, precision=precision)
            for name, color in COLORS.items():
                points = [
                    (c["joints"], g[name][key] / unit) for c, g in own if name in g
                ]
                if points:
                    axes.loglog(
                        *zip(*sorted(points), strict=True),
                        marker=".",
                        ls=STYLES[name],
                        color=color,
                    )
            axes.set_xticks(joints, map(str, joints), fontsize=8)
            axes.tick_params(labelsize=8)
            axes.minorticks_off()
            axes.grid(alpha=0.3)
    for axes, view in zip(grid[0], VIEWS, strict=True):
        axes.set_title(", ".join(view), fontsize=10)
    lines = [Line2D([], [], marker=".", ls=STYLES[n], color=COLORS[n]) for n in NAMES]
    figure.legend(
        lines, NAMES.values(), loc="outside upper center", ncols=5, fontsize=9
    )
    figure.supxlabel("Joints", fontsize=10)
    figure.supylabel(label, fontsize=10)
    figure.savefig(path, dpi=85)


def advice(cases):
    joints, rows = sorted(values(cases, "joints")), []
    for layer in values(cases, "layer"):
        groups = (in_view(cases, layer=layer, joints=count) for count in joints)
        names = (sorted({fastest(group) for _, group in own}) for own in groups)
        rows.append([layer, *map(" or ".join, names)])
    header = ["Fastest on 128 frames", *(f"{count} joints" for count in joints)]
    note = "Where two are named, it depends on the precision, or on whether you train."
    return f"{table(header, rows)}\n\n{note}"


def findings(cases):
    def ratios(slow, quick):
        return [g[slow]["time"] / g[quick]["time"] for _, g in cases if slow in g]

    regrets = np.array([g[c["auto"]]["time"] / g[fastest(g)]["time"] for c, g in cases])
    worst = cases[regrets.argmax()][0]
    keys = "work", "precision"
    lines = [
        f'`kernel="auto"` is within 10% of the fastest in {(regrets <= 1.1).sum()} '
        f"of {len(cases)} cases. At worst it takes {regrets.max():.2f} times as long "
        f"({worst['layer']}, {worst['joints']} joints, a {worst['batch']} batch, "
        f"{', '.join(worst[key] for key in keys)})."
    ]
    for name in "scatter", "segment":
        if own := ratios(name, "spmm"):
            lines.append(
                f'`reduction="{name}"` takes {min(own):.2g} to {max(own):.0f} times '
                f"as long as spmm, and {np.median(own):.1f} times in the median case."
            )
    return "\n".join(f"- {line}" for line in lines)


def torch_scatter(results):
    rows = []
    for case, group in races(results, "operator"):
        (own, first), *forms = group.items()
        ratios = (f"{entry['time'] / first['time']:.1f}" for _, entry in forms)
        rows.append([f"`{case['title']}` over torch's `{own}`", *ratios])
    title = "### torch-scatter's operators: their time as a ratio, in each layout"
    return (
        rows
        and f"{title}\n\n{table(['Operator', *(f'`{n}`' for n, _ in forms)], rows)}"
    )


def against_release(cases):
    rows = []
    for case, group in cases:
        if old := group.get("release"):
            name = {"GSTConv, all pairs": "dense", "GSTConv, hops=2": "spmm"}.get(
                case["layer"], case["auto"]
            )
            new, pyg = group[name], "Partition" in case["layer"] and group["PyG"]
            rows.append(
                [
                    *(case["layer"], name, case["joints"]),
                    f"**{old['time'] / new['time']:.2f}x**",
                    f"{new['peak'] / old['peak']:.2f}",
                    f"{pyg['time'] / new['time']:.2f}x" if pyg else "",
                ]
            )
    header = [
        "Layer",
        "Kernel",
        "Joints",
        "Speed-up",
        "Share of its memory",
        "Speed-up over `RGCNConv`",
    ]
    title = f"### Against {release.COMMIT}: training in float32, on 128 frames"
    return rows and f"{title}\n\n{table(header, rows)}"


def times(cases, work, precision):
    own = in_view(cases, work=work, precision=precision)
    rows = [
        [
            *(case["layer"], case["joints"]),
            *(cell(group.get(name)) for name in NAMES),
            case["auto"],
            f"{group[case['auto']]['time'] / case['floor']:.1f}",
        ]
        for case, group in own
    ]
    header = ["Layer", "Joints", *NAMES, "auto", "auto / floor"]
    title = f"### {work.capitalize()} in {precision}: ms (MB), on 128 frames"
    return rows and f"{title}\n\n{table(header, rows)}"


def section(results, page):
    cases, name = races(results, "kernel"), results["device"]
    cases.sort(key=lambda race: (race[0]["layer"], race[0]["joints"]))
    if not (large := in_view(cases, batch="large")):
        return []
    versions = sorted({entry["torch"] for _, g in cases for entry in g.values()})
    slug, images = re.sub(r"\W+", "-", name.lower()), []
    for title, *axis in [
        ("time", "time", 1e-3, "Milliseconds for 128 frames"),
        ("memory", "peak", 2**20, "Peak MB for 128 frames"),
    ]:
        plot(large, *axis, path := page.with_name(f"{page.stem}-{slug}-{title}.png"))
        images.append(
            f"![Each kernel's {title} against the number of joints]({path.name})"
        )
    return [
        f"## {name}",
        f"Measured with torch {' and '.join(versions)}.",
        *(advice(large), findings(cases), *images, against_release(large)),
        torch_scatter(results),
        *(times(large, *view) for view in VIEWS),
    ]


def main(folder, page):
    devices, page = read_all(folder), Path(page)
    parts = [INTRODUCTION, *(part for own in devices for part in section(own, page))]
    if all(
        case["device"] == "cpu" for own in devices for case, _ in races(own, "kernel")
    ):
        parts.insert(1, NO_GPU)
    page.write_text("\n\n".join(filter(None, parts)) + "\n", "utf-8")
    print(f"Wrote {page}")


if __name__ == "__main__":
    main(*sys.argv[1:])
