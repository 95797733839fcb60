"""docs/results.md, from the finished runs."""

import math
import statistics
import textwrap
from contextlib import suppress
from functools import partial

from matplotlib.figure import Figure

from benchmarks.report import table
from experiments.plan import FULL, HALF, SEEDS
from pyg_skeleton.fusion.weighting import fuse
from pyg_skeleton.runs.folder import Run

# The GSTN paper's accuracies on NW-UCLA.
PAPER_STREAMS = {"joint": 92.5, "bone": 93.8, "joint_motion": 90.3, "bone_motion": 88.1}
PAPER_EQUAL, PAPER_SEARCHED = 95.7, 95.9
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


def introduction():
    return [
        "# The published networks on NW-UCLA",
        "```sh\npython -m experiments.nw_ucla all_sqe.zip    # trains what is missing, "
        "and writes this page\n```",
        prose("""
        Every figure is top-1 accuracy in percent on view 3 (464 clips), at the last
        epoch, after training on views 1 and 2. **95 of those clips equal a training
        clip**, in the paper's split too, so each figure is also given without them. ±
        is the sampling error of the test clips, and spread the standard deviation over
        seeds. `experiments/plan.py` has the recipes. [Another page](accuracy.md) has
        the default recipe, and our other recipes. Nothing has been trained
        on NTU RGB+D; [these commands](reproducing.md) would do it."""),
    ]


def paper(folder):
    run = Run(folder / "paper")
    rows = [
        [
            name.replace("_", " ").capitalize(),
            theirs,
            *with_error(part.metrics),
            len(part.history),
        ]
        for (name, theirs), part in zip(PAPER_STREAMS.items(), run.parts, strict=True)
    ]
    rows.append(["**Fused**", PAPER_SEARCHED, *with_error(run.metrics), ""])
    return [
        prose(f"""
        `--recipe gstn-ucla` at half width, with one seed. The paper names no validation
        data, so its plateau schedule and its fusion weights seem to follow the test
        clips. Ours follow one subject, who is held out of training. The accuracy on so
        few clips is noisy, so the rate is cut early, and training ends long before the
        limit of 200 epochs. {trained_on([run])}"""),
        table(["Stream", "Paper", "Ours", "Without duplicates", "Epochs"], rows),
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
        prose(f"""
        One seed, with {outline(FULL)}, and the schedule and augmentation of the
        `stgcn++` recipe. {trained_on(runs)}"""),
        table(["Stream", "Paper", "Ours", "Without duplicates"], rows),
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
        prose(f"""
        Nine blocks of half width each, on joints, with {outline(HALF)}. The
        NA-STGCN paper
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
    sections = {
        "GSTN under the paper's recipe": paper,
        "Full-size GSTN": streams,
        "ST-GCN against NA-STGCN": partial(
            node_attention, image=page.with_suffix(".png")
        ),
        "CTR-GCN and DG-STGCN": channelwise,
    }
    text = page.read_text("utf-8") if page.exists() else ""
    bodies = dict(own.strip().split("\n\n", 1) for own in text.split("\n## ")[1:])
    parts = introduction()
    for title, section in sections.items():
        with suppress(FileNotFoundError):
            bodies[title] = "\n\n".join(section(folder))
        parts += [f"## {title}", bodies[title]] if title in bodies else []
    page.write_text("\n\n".join(parts) + "\n", "utf-8")
