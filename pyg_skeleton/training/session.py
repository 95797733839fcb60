"""A whole run: from data and a recipe to a folder with a model and its scores."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from accelerate import Accelerator

from pyg_skeleton import __version__
from pyg_skeleton.datasets import Splits
from pyg_skeleton.files import PathArg
from pyg_skeleton.fused_run import finish_fused
from pyg_skeleton.progress import printable
from pyg_skeleton.recognizer import Recognizer
from pyg_skeleton.run import HISTORY, LAST_GOOD, MODEL, SETTINGS, STATE, Run
from pyg_skeleton.training.loop import Trainer
from pyg_skeleton.training.plan import PlannedData, PlannedNetwork, plan_networks
from pyg_skeleton.training.processes import make_accelerator, on_main
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.training.state import State

PLATEAU_VALIDATION = 0.1


def train(
    data: Splits | PathArg,
    out: PathArg,
    recipe: Recipe | None = None,
    init: PathArg | None = None,
    resume: bool = False,
    overwrite: bool = False,
    num_workers: int | None = None,
    log: bool = True,
) -> Run:
    """Trains by a recipe, on a GPU if there is one, and writes a run folder.

    Args:
        data: Raw clips, or a path for :meth:`Splits.open`.
        out: The run folder.
        recipe: (default: ``Recipe()``, or when resuming, the run's)
        init: A model file to fine-tune. Its networks and preprocessing take the
            place of the recipe's, and each gets a new head.
        resume: Goes on from the last finished epoch, if ``out`` holds a run.
        overwrite: Replaces the run in ``out``.
        num_workers: Loader processes. (default: none on a CPU, up to 8 for a GPU)
        log: Whether to show progress, and a line for each epoch.
    """
    if resume and overwrite:
        raise ValueError("A run can be resumed or overwritten, but not both")
    run, accelerator = Run(out), make_accelerator()
    with ExitStack() as stack:
        stored = on_main(accelerator, partial(_claim, run, resume, overwrite, init))
        if stored is not None:
            recipe = recipe or Recipe.from_dict(stored["recipe"])
            init = init or stored["init"]

        source = None if init is None else Recognizer.load(init)
        if not isinstance(data, Splits):
            fallback = None if source is None else source.layout
            data = Splits.open_as(
                data, (stored or {}).get("data", {}), fallback=fallback
            )
        recipe = _resolved(recipe or Recipe(), data)
        planned = PlannedData.of(data, recipe.validation, source)
        plans = plan_networks(recipe, planned, source)
        settings = _settings(recipe, planned, plans, init, source)
        if stored is not None:
            _check_same(run, stored, settings)

        def start() -> None:
            stack.enter_context(run.locked())
            if _claim(run, resume, overwrite, init) is None:
                old = [part.path.name for part in run.parts] if run.is_started else []
                for name in set(settings["parts"]) - set(old):
                    Run(run.path / name).check_replaceable(False)
                run.clear()
                run.write(SETTINGS, settings)

        on_main(accelerator, start)
        session = _Session(planned, accelerator, num_workers, log)
        session.say(_introduction(planned))
        if len(plans) == 1:
            session.train(run, *plans.values())
        else:
            for name, plan in plans.items():
                session.say(f"Training {name}")
                own = _settings(plan.recipe, planned, {name: plan}, init, source)
                part = Run(run.path / name)
                on_main(accelerator, partial(part.write, SETTINGS, own))
                session.train(part, plan)
            on_main(accelerator, partial(finish_fused, run, session.figures))
    return run


def stored_settings(out: PathArg) -> dict[str, Any]:
    """Those of the run to resume, for all processes; none if it has not started."""
    return (
        on_main(make_accelerator(), partial(_claim, Run(out), True, False, None)) or {}
    )


@dataclass(frozen=True)
class _Session:
    data: PlannedData
    accelerator: Accelerator
    num_workers: int | None
    log: bool

    @property
    def figures(self) -> dict[str, Any]:
        return {"data": self.data.record["description"]}

    def say(self, text: str) -> None:
        if self.log and self.accelerator.is_main_process:
            print(printable(text), flush=True)

    def train(self, run: Run, plan: PlannedNetwork) -> None:
        accelerator, data, path = self.accelerator, self.data, run.path / STATE
        if on_main(accelerator, lambda: run.is_finished):
            return
        state = on_main(
            accelerator, lambda: State.load(path) if path.exists() else None
        )
        recognizer = data.recognizer(plan.member)
        network, splits = plan.member.network, plan.splits(data)
        trainer = Trainer(network, plan.recipe, accelerator, self.num_workers, self.log)

        def keep(state: State) -> None:
            # In this order, so that the history never lacks an epoch that is done.
            run.write(HISTORY, {"epochs": list(map(asdict, state.history))})
            state.save(path)

        try:
            history = trainer.run(
                splits.pop("train"),
                splits.get("validation"),
                state,
                lambda state: on_main(accelerator, partial(keep, state)),
            )
        except FloatingPointError as error:
            on_main(accelerator, partial(recognizer.save, run.path / LAST_GOOD))
            note = f"The last good weights are in {run.path / LAST_GOOD}"
            raise FloatingPointError(f"{error}. {note}") from None

        scores = {
            name: replace(
                trainer.score(split),
                classes=data.classes,
                duplicate=data.duplicate[name],
            )
            for name, split in splits.items()
        }
        figures = self.figures | {
            "seconds": sum(epoch.seconds for epoch in history),
            "hardware": trainer.hardware,
        }
        on_main(accelerator, partial(recognizer.save, run.path / MODEL))
        on_main(accelerator, partial(run.finish, scores, figures))


def _claim(
    run: Run, resume: bool, overwrite: bool, init: PathArg | None
) -> dict[str, Any] | None:
    """The settings of the run to resume, if there is one."""
    run.check_replaceable(resume or overwrite, needed=[init] if init else [])
    if not (resume and run.is_started):
        return None
    if "recipe" not in run.settings:
        raise ValueError(f"{run.path} has no training to resume")
    return run.settings


def _resolved(recipe: Recipe, data: Splits) -> Recipe:
    if recipe.flip is None:
        recipe = replace(recipe, flip=getattr(data.train, "mirror_safe", False))
    if recipe.schedule == "plateau" and not recipe.validation:
        recipe = replace(recipe, validation=PLATEAU_VALIDATION)
    return recipe


def _settings(
    recipe: Recipe,
    data: PlannedData,
    plans: dict[str, PlannedNetwork],
    init: PathArg | None,
    source: Recognizer | None,
) -> dict[str, Any]:
    weights = hashlib.sha256()
    for member in source.members if source else []:
        for tensor in member.network.state_dict().values():
            weights.update(tensor.numpy().tobytes())
    used = recipe.to_dict()
    for key in (
        ["network", "arguments", "streams", "stacked", "frames"] if source else []
    ):
        del used[key]
    settings = {
        "release": __version__,
        "recipe": used,
        "data": data.record,
        "classes": data.classes,
        "layout": next(iter(plans.values())).member.network.layout.to_dict(),
        "init": init and str(Run(init).path.resolve()),
        "init_sha256": init and weights.hexdigest(),
        "networks": [plan.describe() for plan in plans.values()],
        "parts": list(plans) if len(plans) > 1 else [],
    }
    return json.loads(json.dumps(settings))


def _check_same(run: Run, stored: dict[str, Any], settings: dict[str, Any]) -> None:
    old, new = stored["recipe"], settings["recipe"]
    changes = [f"{k} {old.get(k)} is now {new[k]}" for k in new if old.get(k) != new[k]]
    if stored["data"]["sha256"] != settings["data"]["sha256"]:
        changes.append("the clips or their labels differ")
    if stored["layout"] != settings["layout"]:
        changes.append("the layout differs")
    if stored["init_sha256"] != settings["init_sha256"]:
        changes.append("the model to start from differs")
    if changes:
        raise ValueError(f"{run.path} cannot resume: {'; '.join(changes)}")


def _introduction(data: PlannedData) -> str:
    counts = [f"{len(split):,} {name}" for name, split in data.splits.items()]
    text = f"{data.record['description']}: {len(data.classes)} classes; "
    text += f"clips: {', '.join(counts)}"
    if "held_out" in data.record:
        text += (
            f". Validation clips are held out of training, {data.record['held_out']}"
        )
    return text
