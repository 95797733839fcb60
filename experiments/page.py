"""docs/results.md, from the finished runs."""

import math
import statistics
import textwrap

from matplotlib.figure import Figure

from benchmarks.report import table
from experiments.plan import ABLATIONS, FULL, HALF, SEEDS
from pyg_skeleton.fusion.weighting import fuse
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import Recipe

# The GSTN paper's accuracies on NW-UCLA.
PAPER_STREAMS = {"joint": 92.5, "bone": 93.8, "joint_motion": 90.3, "bone_motion": 88.1}
PAPER_EQUAL, PAPER_SEARCHED = 95.7, 95.9
VARIANTS = {
    "whole": ("Both encodings, A and B", 92.5),
    "joint-encoding": ("Joint encoding alone", 92.2),
    "centrality-encoding": ("Centrality encoding alone", 90.9),
    "no-encoding": ("No encoding", 92.5),
    "b-alone": ("B without A", ""),
    "no-matrix": ("Neither A nor B", ""),
}
NETWORKS = {"stgcn": "ST-GCN", "nastgcn": "NA-STGCN"}
SEEDED = ["Each seed", "Mean", "Spread", "Mean without duplicates"]


def prose(text):
    return textwrap.fill(
        " ".join(text.split()), 95, break_long_words=False, break_on_hyphens=False
    )


def percent(share):
    return f"{100 * share:.1f}"


def with_error(metrics):
    rest, clips = (
        metrics["accuracy_without_duplicates"],
        metrics["clips"] - metrics["duplicates"],
    )
    return [
        f"{percent(metrics['accuracy'])} ± {percent(metrics['standard_error'])}",
        f"{percent(rest)} ± {percent(math.sqrt(rest * (1 - rest) / clips))}",
    ]


def seeds_of(folder, name):
    return [Run(folder / f"{name}-{seed}") for seed in SEEDS]


def over_seeds(runs):
    whole = [run.metrics["accuracy"] for run in runs]
    rest = [run.metrics["accuracy_without_duplicates"] for run in runs]
    figures = statistics.mean(whole), statistics.stdev(whole), statistics.mean(rest)
    return [", ".join(map(percent, whole)), *map(percent, figures)]


def trained_on(runs):
    return (
        f"Trained on: {'; '.join(sorted({run.metrics['hardware'] for run in runs}))}."
    )


def outline(recipe):
    sizes = f"{recipe.frames} frames, batches of {recipe.batch_size}"
    return f"{sizes} and {recipe.epochs} epochs"


def introduction(folder):
    metrics = Run(folder / "whole-0").metrics
    return [
        "# Results on NW-UCLA",
        "```sh\npython -m experiments.nw_ucla all_sqe.zip    # trains what is missing, "
        "and writes this page\n```",
        prose(f"""
        Every figure is top-1 accuracy in percent on view 3 ({metrics["clips"]}
        clips), at the last epoch, after training on views 1 and 2.
        **{metrics["duplicates"]} of those clips equal a training clip**, in the
        paper's split too, so each figure is also given without them. ± is the
        sampling error of the test clips, and spread the standard deviation over
        seeds. `experiments/plan.py` has the recipes, which were [chosen on views 1
        and 2](training.md#how-the-default-was-chosen). Nothing has been trained on
        NTU RGB+D; [these commands](training.md#the-papers-ntu-tables) would do it."""),
    ]


def default(folder):
    runs = seeds_of(folder, "default")
    rows = [
        [
            seed,
            *with_error(run.metrics),
            f"{run.metrics['seconds'] / 60:.1f}",
            run.metrics["hardware"],
        ]
        for seed, run in zip(SEEDS, runs, strict=True)
    ]
    _, mean, _, rest = over_seeds(runs)
    rows.append(["**Mean**", f"**{mean}**", f"**{rest}**", "", ""])
    return [
        "## The default recipe",
        prose(f"""
        `pyg-skeleton train all_sqe.zip --out run`: one small ST-GCN++ on stacked
        joints and bones, with {outline(Recipe())}. Our target is 94.5. The
        one-thread runs shared the machine with other work."""),
        table(
            ["Seed", "Accuracy", "Without duplicates", "Minutes", "Trained on"], rows
        ),
    ]


def streams(folder):
    runs = [Run(folder / f"full-{name}") for name in PAPER_STREAMS]
    scores = [run.scores() for run in runs]
    honest, fitted = fuse(scores), fuse(scores, fit_on_test=True)
    rows = [
        [name.replace("_", " ").capitalize(), paper, *with_error(run.metrics)]
        for (name, paper), run in zip(PAPER_STREAMS.items(), runs, strict=True)
    ]
    weights = ", ".join(map(str, fitted.weights))
    rows += [
        ["**Fused, equal weights**", PAPER_EQUAL, *with_error(honest.scores.metrics())],
        ["Fused, search cross-fitted", "", percent(honest.searched), ""],
        [
            f"Fused, fitted on the test clips ({weights}): optimistic",
            PAPER_SEARCHED,
            *with_error(fitted.scores.metrics()),
        ],
    ]
    return [
        "## Full-size GSTN",
        prose(f"""
        One seed, with {outline(FULL)}, and the default recipe's schedule and
        augmentation. The paper trains for up to 200 epochs on a plateau schedule. It
        names no validation data, so that schedule and its fusion weights seem to
        follow the test clips. {trained_on(runs)}"""),
        table(["Stream", "Paper", "Ours", "Without duplicates"], rows),
    ]


def ablations(folder):
    runs = {name: seeds_of(folder, name) for name in ABLATIONS}
    rows = [[*VARIANTS[name], *over_seeds(own)] for name, own in runs.items()]
    return [
        "## GSTN's encodings and matrices",
        prose(f"""
        Half width, on joints, with {outline(HALF)}. The paper's figures are for its
        full-size network, and it varies the matrices on NTU only.
        {trained_on([run for own in runs.values() for run in own])}"""),
        table(["Variant", "Paper", *SEEDED], rows),
        verdict({VARIANTS[name][0]: own for name, own in runs.items()}),
    ]


def node_attention(folder, image):
    runs = {title: seeds_of(folder, name) for name, title in NETWORKS.items()}
    figure = Figure((6, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="epoch", ylabel="training loss")
    for color, (title, own) in enumerate(runs.items()):
        for seed, run in enumerate(own):
            losses = [epoch["loss"] for epoch in run.history]
            axes.plot(
                range(1, len(losses) + 1),
                losses,
                f"C{color}",
                lw=1,
                label=None if seed else title,
            )
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(image, dpi=90)
    return [
        "## ST-GCN against NA-STGCN",
        prose(f"""
        Nine blocks of half width each, under the recipe above. The NA-STGCN paper
        reports 4.3 points more than ST-GCN on NTU 60 X-Sub, and nothing on NW-UCLA.
        {trained_on([run for own in runs.values() for run in own])}"""),
        table(
            ["Network", *SEEDED],
            [[title, *over_seeds(own)] for title, own in runs.items()],
        ),
        verdict(runs),
        f"![The training loss of three seeds of each network]({image.name})",
    ]


def channelwise(folder):
    runs = {"CTR-GCN": Run(folder / "ctrgcn"), "DG-STGCN": Run(folder / "dgstgcn")}
    rows = [
        [title, *with_error(run.metrics), f"{run.metrics['seconds'] / 60:.0f}"]
        for title, run in runs.items()
    ]
    return [
        "## CTR-GCN and DG-STGCN",
        prose(f"""
        Ten blocks of half width each, on joints, under the same recipe and with one
        seed. Published figures for the full-size CTR-GCN on joints are about 94.
        {trained_on(runs.values())}"""),
        table(["Network", "Accuracy", "Without duplicates", "Minutes"], rows),
    ]


def verdict(runs):
    """Each row against the first, by the noise of all rows' seeds together."""
    accuracies = {
        k: [run.metrics["accuracy"] for run in own] for k, own in runs.items()
    }
    variance = statistics.mean(map(statistics.variance, accuracies.values()))
    noise = math.sqrt(2 * variance / len(SEEDS))
    first, *means = map(statistics.mean, accuracies.values())
    apart = [
        k
        for k, mean in zip(list(runs)[1:], means, strict=True)
        if abs(mean - first) > 2 * noise
    ]
    return prose(f"""
        Seeds alone give a difference of two means a standard error of
        {percent(noise)} points. More than twice that from the first row:
        {"; ".join(apart) or "none"}.""")


def write_page(folder, page):
    parts = [
        *introduction(folder),
        *default(folder),
        *streams(folder),
        *ablations(folder),
    ]
    parts += node_attention(folder, page.with_suffix(".png"))
    parts += channelwise(folder)
    page.write_text("\n\n".join(parts) + "\n", "utf-8")
