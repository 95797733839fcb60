"""docs/accuracy.md, from the figures of the suite's runs."""

import numpy as np

from benchmarks.report import table
from experiments.page import percent, prose
from experiments.suite_plan import (
    ABLATION,
    ABLATION_STEPS,
    ABOUT,
    DESIGN,
    PARTS,
    RELEASE,
    SETS,
)


def grid(figures, name, split, key="accuracy"):
    """``[seeds, sets]``, of the seeds that have run on all sets."""
    rows = []
    while all(keys := [figures.get(f"{name} {split} {s} {len(rows)}") for s in SETS]):
        rows.append([own[key] for own in keys])
    return np.array(rows).reshape(-1, len(SETS))


def summary(figures, split, titles):
    rows = []
    for name, title in titles.items():
        if not len(own := grid(figures, name, split)):
            continue
        spread = f" ± {percent(own.mean(1).std(ddof=1))}" if len(own) > 1 else ""
        seconds = grid(figures, name, split, "seconds").sum(1).mean()
        mean = f"**{percent(own.mean())}**{spread}"
        rows.append(
            [title, *map(percent, own.mean(0)), mean, len(own), f"{seconds:,.0f}"]
        )
    return table(["Recipe", *SETS.values(), "Mean", "Seeds", "Seconds"], rows)


def recipes(figures):
    titles = {"default": "`default`", "accurate": "`accurate`", "stgcn++": "`stgcn++`"}
    titles[RELEASE] = f"`stgcn++`, as the default of {RELEASE}"
    rest = {
        title: grid(figures, name, "test", "accuracy_without_duplicates")[:, 0]
        for name, title in titles.items()
    }
    without = "; ".join(f"{k}: {percent(v.mean())}" for k, v in rest.items() if len(v))
    return [
        "## The recipes",
        prose("""
        Each figure is top-1 accuracy in percent on the test split, after the last
        epoch. ± is the standard deviation of the mean over seeds. Seconds are the
        processor time for all five sets, on one thread of an AMD EPYC in bfloat16,
        while its other core was busy."""),
        summary(figures, "test", titles),
        prose(f"""
        The sampling error of a test split is from 0.4 points (Penn Action) to 2.5
        (SBU). 95 of NW-UCLA's 464 test clips equal a training clip. Without them its
        figures are {without}."""),
    ]


def ablation(figures):
    grids = [grid(figures, name, "validation") for name in ABLATION]
    if (seeds := min(map(len, grids))) < 2:
        return []
    means = np.stack([own[:seeds].mean(1) for own in grids])
    # Each seed has its own fold, whose difficulty is no noise in a difference.
    noise = means - means.mean(0) - means.mean(1, keepdims=True) + means.mean()
    error = np.sqrt(np.square(noise).sum() / (len(means) - 1) / (seeds - 1) / seeds)
    paper, *normed = means.mean(1)
    effects = np.array(normed) @ (2 * np.array(DESIGN) - 1) / (len(DESIGN) / 2)
    rows = [
        [title, f"{100 * effect:+.1f} ± {percent(2 * error / np.sqrt(len(DESIGN)))}"]
        for title, effect in zip(PARTS.values(), effects, strict=True)
    ]
    change = f"{100 * (normed[0] - paper):+.1f} ± {percent(error * np.sqrt(2))}"
    saturated = [grid(figures, name, "validation", "saturated") for name in ABLATION]
    titles = dict(zip(ABLATION, ["The paper's formula", "`qk_norm`"], strict=False))
    return [
        "## What GSTN's parts add",
        prose(f"""
        A small GSTN (two blocks of 32 channels, {ABLATION_STEPS} steps) was trained on
        two thirds of each training split and scored on the rest, with another third for
        each seed. After training, {saturated[0].mean():.0%} of the tanh's outputs were
        beyond ±0.95 under the paper's formula. With `qk_norm=True` that share was
        {max(own.max() for own in saturated[1:]):.1%} at most, and accuracy changed by
        {change} points."""),
        summary(figures, "validation", titles),
        prose(f"""
        With `qk_norm`, {len(DESIGN)} combinations of the four parts were trained, in
        {len(DESIGN) * seeds * len(SETS)} runs. A part's effect is the mean accuracy of
        the combinations that have it, less that of the others, with its standard
        error."""),
        table(["Part", "Effect, in points"], rows),
        prose("""
        An effect of less than twice its standard error could be chance."""),
    ]


def introduction():
    commands = [
        "default accurate --test",
        f"{RELEASE} --test --seeds 1",
        "ablation",
        "mine.json    # your own recipe, on folds of the training splits",
    ]
    lines = "\n".join(f"python -m experiments.suite DATA {own}" for own in commands)
    return [
        "# Accuracy on five data sets",
        f"```sh\n{lines}\n```",
        prose("""
        These commands train what is missing, and write this page. `DATA` holds
        `nw_ucla.zip` and, for each other set, `suite/NAME.zip` with a folder of that
        name that has the clips, a `clips.csv` and a `layout.json`.
        `experiments/suite.json` has every run's figures."""),
        table(["Set", "Content", "Training / test clips", "Made by"], ABOUT),
        prose("""
        `default` and `accurate` were chosen on parts of the training splits, held out
        by view or subject where there is one. None of their settings depends on which
        set it is. An earlier form of `default` was scored on the test splits once, and
        its gap on NW-UCLA led to a further search on validation clips, so its figures
        may be slightly optimistic. `accurate` was scored once."""),
    ]


def write_page(figures, page):
    parts = [*introduction(), *recipes(figures), *ablation(figures)]
    page.write_text("\n\n".join(parts) + "\n", "utf-8")
