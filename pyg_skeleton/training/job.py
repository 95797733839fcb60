"""Filling a run folder: with one network, with several that are fused, or with runs."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial

from pyg_skeleton._utils.files import PathArg
from pyg_skeleton._utils.terminal import printable
from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.events import Recordings
from pyg_skeleton.fusion.fused_run import finish_fused
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.folder import (
    HISTORY,
    LAST_GOOD,
    MODEL,
    SETTINGS,
    STATE,
    Run,
)
from pyg_skeleton.training.custom import Custom
from pyg_skeleton.training.detection import epochs_for, plan_detector
from pyg_skeleton.training.evaluation import warn_of_mismatch
from pyg_skeleton.training.loop import Trainer
from pyg_skeleton.training.plan import PlannedNetwork, plan_networks
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.training.recipes import adapted, is_public
from pyg_skeleton.training.record import (
    Record,
    check_same,
    check_same_study,
    describe_init,
    describe_run,
    describe_study,
    resumed_settings,
)
from pyg_skeleton.training.run_data import RunData
from pyg_skeleton.training.state import State
from pyg_skeleton.training.stored import as_stored, stored_split
from pyg_skeleton.training.study import Study, finish_study

PLATEAU_VALIDATION = 0.1
WRITING_SHARE, MAX_WAIT = 0.01, 10.0


@dataclass(frozen=True)
class Job:
    """A run folder to fill. ``stored`` has its settings, if it is resumed."""

    run: Run
    stored: Record
    overwrite: bool
    init: PathArg | None
    source: TrainedModel | None
    processes: Processes
    num_workers: int | None
    log: bool
    custom: Custom

    def say(self, text: object) -> None:
        if self.log and self.processes.is_main:
            print(printable(text), flush=True)

    def study(self, data: Splits, recipe: Recipe, study: Study) -> None:
        trials, processes = study.trials(data, recipe), self.processes
        origin = describe_init(self.init, self.source)
        settings = describe_study(recipe, data, study, list(trials), origin)
        with self._held(settings, partial(check_same_study, settings=settings)) as run:
            for note in data.notes if study.folds else []:
                if note.startswith(("Class", "Group", "Not used")):
                    self.say(note)
            for name, trial in trials.items():
                self.say(f"Run {name}")
                part = Run(run.path / name)
                stored = resumed_settings(part.path, processes)
                job = replace(self, run=part, stored=stored, overwrite=False)
                job.train(trial.data(), trial.recipe)
            processes.on_main(partial(finish_study, run))

    def train(self, data: Splits, recipe: Recipe) -> None:
        processes, stored, source = self.processes, self.stored, self.source
        names = None
        if stored:
            names = processes.on_main(partial(stored_split, self.run.latest, data))
        data = data if names is None else as_stored(data, names, stored)

        # Everything is checked before anything is written.
        recipe = _resolved(recipe, data)
        clips = RunData.of(data, recipe.validation, source, names)
        recipe = _suited(recipe, clips, source is None and stored.get("version") != 1)
        plans: dict[str, PlannedNetwork]
        if data.has_events:
            plans = {"detector": plan_detector(recipe, clips, source)}
        else:
            plans = plan_networks(recipe, clips, source)
        origin = describe_init(self.init, source)
        settings = describe_run(recipe, clips, plans, origin, self.custom)
        with self._held(
            settings, partial(check_same, settings=settings, data=data)
        ) as run:
            self._introduce(clips, next(iter(plans.values())))
            if len(plans) == 1:
                self._train_network(run, clips, *plans.values())
                return
            processes.on_main(partial(run.keep_split, clips.names))
            for name, plan in plans.items():
                self.say(f"Training {name}")
                part = Run(run.path / name)
                own = describe_run(
                    plan.recipe, clips, {name: plan}, origin, self.custom
                )
                processes.on_main(partial(part.write, SETTINGS, own))
                self._train_network(part, clips, plan)
            figures = {"data": clips.record["description"]}
            processes.on_main(partial(finish_fused, run, figures))

    @contextmanager
    def _held(self, settings: Record, check: Callable[[Run], None]) -> Iterator[Run]:
        """The run to work in: a new one, or the stored one if it passes ``check``."""
        with ExitStack() as stack:

            def start() -> Run:
                if not self.stored:
                    new = self.run.replaced(self.overwrite, settings, resumable=True)
                    return stack.enter_context(new)
                check(own := stack.enter_context(self.run.resumed()))
                self.say(f"Resuming {self.run.path}")
                return own

            yield self.processes.on_main(start)

    def _introduce(self, data: RunData, plan: PlannedNetwork) -> None:
        self.say(data)
        if people := plan.member.people:
            self.say(f"  People: the main {people} of each clip; --people changes that")
        if (test := data.splits.get("test")) and self.processes.is_main:
            warn_of_mismatch(plan.model(data), test)

    def _train_network(self, run: Run, data: RunData, plan: PlannedNetwork) -> None:
        processes, path = self.processes, run.path / STATE
        processes.on_main(partial(run.keep_split, data.names))
        if processes.on_main(lambda: run.is_finished):
            return
        state = processes.on_main(lambda: State.load(path) if path.exists() else None)
        network, splits = plan.member.network, plan.splits(data)
        options = self.num_workers, self.log, self.custom, data.classes
        trainer = Trainer(network, plan.recipe, processes, *options)
        held = splits.get("validation")
        validate = partial(plan.validate, data, trainer, held) if held else None

        def keep(state: State) -> None:
            # In this order, so that the history never lacks an epoch that is done.
            run.write(HISTORY, {"epochs": list(map(asdict, state.history))})
            state.save(path)

        try:
            with _sparingly(keep) as offer:
                history = trainer.run(
                    splits["train"],
                    validate,
                    state,
                    lambda state: processes.on_main(partial(offer, state)),
                )
        except FloatingPointError as error:
            processes.on_main(partial(plan.model(data).save, run.path / LAST_GOOD))
            note = f"The last good weights are in {run.path / LAST_GOOD}"
            raise FloatingPointError(f"{error}. {note}") from None

        model, scores = plan.results(data, trainer)
        figures = {
            "data": data.record["description"],
            "seconds": sum(epoch.seconds for epoch in history),
            "hardware": trainer.hardware,
        }
        processes.on_main(partial(model.save, run.path / MODEL))
        processes.on_main(partial(run.finish, scores, figures))


@contextmanager
def _sparingly(keep: Callable[[State], None]) -> Iterator[Callable[[State], None]]:
    """Short epochs would spend their time on writing, so a state may wait for a later
    one to replace it. The last is always kept, however training ends."""
    waiting: list[State] = []
    due = 0.0

    def offer(state: State) -> None:
        nonlocal due
        waiting[:] = [state]
        if (start := time.monotonic()) >= due:
            keep(state)
            waiting.clear()
            due = start + min((time.monotonic() - start) / WRITING_SHARE, MAX_WAIT)

    try:
        yield offer
    finally:
        for state in waiting:
            keep(state)


def _suited(recipe: Recipe, data: RunData, is_new: bool) -> Recipe:
    """With what follows from the training clips. ``data`` gets a note of it."""
    train = data.splits["train"]
    if isinstance(train, Recordings):
        events = {name: sum(map(len, own.labels)) for name, own in data.splits.items()}
        counts = ", ".join(f"{count:,} {name}" for name, count in events.items())
        data.notes.append(f"Those counts are of recordings. Their events: {counts}")
        return recipe.changed(epochs=recipe.epochs or epochs_for(train))
    if recipe.as_published and not is_public(train):
        recipe = adapted(recipe, train.sample(1)[0].x.size(-1))
        steps = ", ".join(type(step).__name__ for step in recipe.steps)
        data.notes.append(f"The paper's steps are adapted to this data: {steps}")
    if is_new and train.are_stills:
        recipe = recipe.changed(frames=1)
        data.notes.append("Frames: 1, since all clips are stills")
    recipe.weights_of(train.y, data.classes)
    return recipe.changed(epochs=recipe.epochs_for(len(train)))


def _resolved(recipe: Recipe, data: Splits) -> Recipe:
    if recipe.flip is None:
        recipe = replace(recipe, flip=getattr(data.train, "mirror_safe", False))
    if recipe.schedule == "plateau" and not recipe.validation:
        recipe = replace(recipe, validation=PLATEAU_VALIDATION)
    return recipe
