"""A whole run: from data and a recipe to a folder with a model and its scores."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

from torch.optim import Optimizer

from pyg_skeleton._utils.devices import DeviceArg
from pyg_skeleton._utils.files import PathArg
from pyg_skeleton._utils.terminal import printable
from pyg_skeleton.datasets import Splits
from pyg_skeleton.fusion.fused_run import finish_fused
from pyg_skeleton.prediction.recognizer import Recognizer
from pyg_skeleton.runs.folder import (
    HISTORY,
    LAST_GOOD,
    MODEL,
    SETTINGS,
    STATE,
    VERSION_1_RECIPE,
    Run,
)
from pyg_skeleton.training.custom import Callback, Custom, Loss, OptimizerArg
from pyg_skeleton.training.evaluation import warn_of_mismatch
from pyg_skeleton.training.loop import Trainer
from pyg_skeleton.training.plan import PlannedNetwork, plan_networks
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.training.recipes import adapted, find_recipe, is_public
from pyg_skeleton.training.record import (
    check_same,
    describe_init,
    describe_run,
    init_path,
    resumed_settings,
)
from pyg_skeleton.training.run_data import RunData
from pyg_skeleton.training.state import State
from pyg_skeleton.training.stored import as_stored, open_as_run, stored_split

PLATEAU_VALIDATION = 0.1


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
    **options: Any,
) -> Run:
    """Trains by a recipe, and writes a run folder.

    Args:
        data: Raw clips, or a path for :meth:`Splits.open`.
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
        **options: Arguments of :meth:`Splits.open`, if ``data`` is a path. (default:
            when resuming, the run's)
    """
    if resume and overwrite:
        raise ValueError("A run can be resumed or overwritten, but not both")
    if isinstance(optimizer, Optimizer):
        raise TypeError(
            "train builds the network, so give a function of its parameters"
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
    source = None if init is None else Recognizer.load(init)
    if not isinstance(data, Splits):
        data = open_as_run(data, stored, fallback=source and source.reading, **options)
    elif options:
        raise TypeError(f"{list(options)} are for a path, and the data is open already")
    names = (
        processes.on_main(partial(stored_split, run.latest, data)) if stored else None
    )
    data = data if names is None else as_stored(data, names, stored)

    # Everything is checked before anything is written.
    recipe = _resolved(recipe, data)
    clips = RunData.of(data, recipe.validation, source, names)
    if recipe.as_published and not is_public(clips.splits["train"]):
        recipe = adapted(recipe, clips.splits["train"].sample(1)[0].x.size(-1))
        steps = ", ".join(type(step).__name__ for step in recipe.steps)
        clips.notes.append(f"The paper's steps are adapted to this data: {steps}")
    if (
        source is None
        and stored.get("version") != 1
        and clips.splits["train"].are_stills
    ):
        recipe = recipe.changed(frames=1)
        clips.notes.append("Frames: 1, since all clips are stills")
    recipe.weights_of(clips.splits["train"].y, clips.classes)
    plans, origin = plan_networks(recipe, clips, source), describe_init(init, source)
    settings = describe_run(recipe, clips, plans, origin, custom)
    with ExitStack() as stack:

        def start() -> Run:
            if not stored:
                return stack.enter_context(
                    run.replaced(overwrite, settings, resumable=True)
                )
            check_same(own := stack.enter_context(run.resumed()), settings, data)
            return own

        target = processes.on_main(start)
        session = _Session(clips, processes, num_workers, log, custom)
        if resume:
            session.say(
                f"Resuming {out}"
                if stored
                else f"Starting anew, since {out} holds no run to resume"
            )
        session.introduce(next(iter(plans.values())))
        if len(plans) == 1:
            session.train(target, *plans.values())
            return run
        processes.on_main(partial(target.keep_split, clips.names))
        for name, plan in plans.items():
            session.say(f"Training {name}")
            part = Run(target.path / name)
            own = describe_run(plan.recipe, clips, {name: plan}, origin, custom)
            processes.on_main(partial(part.write, SETTINGS, own))
            session.train(part, plan)
        processes.on_main(partial(finish_fused, target, session.figures))
    return run


@dataclass(frozen=True)
class _Session:
    data: RunData
    processes: Processes
    num_workers: int | None
    log: bool
    custom: Custom

    @property
    def figures(self) -> dict[str, Any]:
        return {"data": self.data.record["description"]}

    def say(self, text: object) -> None:
        if self.log and self.processes.is_main:
            print(printable(text), flush=True)

    def introduce(self, plan: PlannedNetwork) -> None:
        self.say(self.data)
        if people := plan.member.people:
            self.say(f"  People: the main {people} of each clip; --people changes that")
        if (test := self.data.splits.get("test")) and self.processes.is_main:
            warn_of_mismatch(self.data.recognizer(plan.member), test)

    def train(self, run: Run, plan: PlannedNetwork) -> None:
        processes, data, path = self.processes, self.data, run.path / STATE
        processes.on_main(partial(run.keep_split, data.names))
        if processes.on_main(lambda: run.is_finished):
            return
        state = processes.on_main(lambda: State.load(path) if path.exists() else None)
        recognizer = data.recognizer(plan.member)
        network, splits = plan.member.network, plan.splits(data)
        options = self.num_workers, self.log, self.custom, data.classes
        trainer = Trainer(network, plan.recipe, processes, *options)

        def keep(state: State) -> None:
            # In this order, so that the history never lacks an epoch that is done.
            run.write(HISTORY, {"epochs": list(map(asdict, state.history))})
            state.save(path)

        try:
            history = trainer.run(
                splits.pop("train"),
                splits.get("validation"),
                state,
                lambda state: processes.on_main(partial(keep, state)),
            )
        except FloatingPointError as error:
            processes.on_main(partial(recognizer.save, run.path / LAST_GOOD))
            note = f"The last good weights are in {run.path / LAST_GOOD}"
            raise FloatingPointError(f"{error}. {note}") from None

        scores = {
            name: replace(
                trainer.score(split),
                classes=data.classes,
                duplicate=data.duplicate(name),
            )
            for name, split in splits.items()
        }
        figures = self.figures | {
            "seconds": sum(epoch.seconds for epoch in history),
            "hardware": trainer.hardware,
        }
        processes.on_main(partial(recognizer.save, run.path / MODEL))
        processes.on_main(partial(run.finish, scores, figures))


def _resolved(recipe: Recipe, data: Splits) -> Recipe:
    if recipe.flip is None:
        recipe = replace(recipe, flip=getattr(data.train, "mirror_safe", False))
    if recipe.schedule == "plateau" and not recipe.validation:
        recipe = replace(recipe, validation=PLATEAU_VALIDATION)
    return recipe
