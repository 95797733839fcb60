"""A whole run: from data and a recipe to a folder with a model and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from torch.optim import Optimizer

from pyg_skeleton._utils.devices import DeviceArg
from pyg_skeleton._utils.files import PathArg
from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.folds import FoldCount
from pyg_skeleton.models import NETWORKS
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.folder import VERSION_1_RECIPE, Run
from pyg_skeleton.training.custom import Callback, Custom, Loss, OptimizerArg
from pyg_skeleton.training.detection import recipe_for
from pyg_skeleton.training.job import Job
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.training.recipes import find_recipe
from pyg_skeleton.training.record import init_path, resumed_settings
from pyg_skeleton.training.stored import open_as_run
from pyg_skeleton.training.study import Study


def train(
    data: Splits | PathArg,
    out: PathArg,
    recipe: Recipe | PathArg | None = None,
    init: PathArg | None = None,
    resume: bool = False,
    overwrite: bool = False,
    num_workers: int | None = None,
    log: bool = True,
    device: DeviceArg = None,
    loss: Loss | None = None,
    optimizer: OptimizerArg | None = None,
    callbacks: Sequence[Callback] = (),
    changes: Mapping[str, Any] | None = None,
    repeats: int | None = None,
    folds: FoldCount | None = None,
    **options: Any,
) -> Run:
    """Trains by a recipe, and writes a run folder.

    Args:
        data: Raw clips, or a path for :meth:`Splits.open`. A list of events trains a
            detector.
        out: The run folder.
        recipe: A recipe, its name or its file. (default: ``Recipe()``, or when
            resuming, the run's)
        init: A model file to fine-tune. Its networks and preprocessing take the
            place of the recipe's, and each gets a new head.
        resume: Goes on from the last finished epoch, if ``out`` holds a run.
        overwrite: Replaces the run in ``out``, once the new one is finished.
        num_workers: Loader processes. (default: none on a CPU, up to 8 for a GPU)
        log: Whether to show progress, and a line for each epoch.
        device: (default: CUDA if there is one, and otherwise the CPU)
        loss: Maps logits and labels to a loss, in place of cross-entropy.
        optimizer: A function that makes one of the parameters. Each of its
            groups' rates follows the schedule, from its own value.
        callbacks: Each is a :class:`Callback`.
        changes: Arguments of :meth:`Recipe.changed`.
        repeats: Trains with this many seeds, from the recipe's on. Each run gets a
            folder in ``out``, whose metrics have their mean and spread.
        folds: Likewise for cross-validation with this many folds, which keep groups
            whole. ``"all"`` leaves out each group, such as a subject, in turn. A test
            split that the data came with takes no part.
        **options: Arguments of :meth:`Splits.open`, if ``data`` is a path. (default:
            when resuming, the run's)
    """
    if resume and overwrite:
        raise ValueError("A run can be resumed or overwritten, but not both")
    if isinstance(optimizer, Optimizer):
        raise TypeError(
            "train builds the network itself, so 'optimizer' must be a function that "
            "takes the parameters"
        )
    custom = Custom(loss, optimizer, callbacks)
    run, processes = Run(out), Processes.join(device)
    inputs = [init] if resume else [init, recipe, data, options.get("layout")]
    paths = [own for own in inputs if isinstance(own, str | PathLike)]
    processes.on_main(partial(run.check_replaceable, resume or overwrite, paths))
    stored = resumed_settings(out, processes) if resume else {}
    if recipe is None:
        recipe = Recipe.from_dict(stored.get("recipe", {}))
    elif not isinstance(recipe, Recipe):
        recipe = find_recipe(recipe)
    recipe = recipe.changed(**changes) if changes else recipe
    if stored.get("version") == 1:
        recipe = replace(recipe, **VERSION_1_RECIPE)
    init = init or init_path(stored)
    source = None if init is None else TrainedModel.load(init)
    if source is not None:  # Settings that were not given follow its network.
        network = NETWORKS.name_of(source.members[0].network)
        recipe = replace(recipe, network=network, members=())
    if not isinstance(data, Splits):
        data = open_as_run(data, stored, fallback=source and source.reading, **options)
    elif options:
        raise TypeError(f"{list(options)} are for a path, and the data is open already")
    if source is not None and (source.kind == "detector") != data.has_events:
        needs = "clips" if data.has_events else "a list of events"
        raise ValueError(
            f"{init} is a {source.kind}, and can be fine-tuned on {needs} alone"
        )
    recipe = recipe_for(recipe, data.has_events)
    before = Study(**stored.get("study", {}))
    study = Study(
        before.repeats if repeats is None else repeats,
        before.folds if folds is None else folds,
    )
    if stored and study != before:
        raise ValueError(f"{out} cannot resume: {before} is now {study}")
    job = Job(run, stored, overwrite, init, source, processes, num_workers, log, custom)
    if resume and not stored:
        job.say(f"Starting anew, since {out} holds no run to resume")
    if study == Study():
        job.train(data, recipe)
    else:
        job.study(data, recipe, study)
    return run
