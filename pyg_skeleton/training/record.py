"""A run's ``settings.json``: what goes into it, and whether a run may resume."""

import hashlib
import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pyg_skeleton import __version__
from pyg_skeleton._utils.files import PathArg
from pyg_skeleton.datasets import Splits
from pyg_skeleton.layout import Layout
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import version_1
from pyg_skeleton.training.custom import Custom
from pyg_skeleton.training.plan import PlannedNetwork
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.recipe import Recipe
from pyg_skeleton.training.run_data import RunData
from pyg_skeleton.training.study import Study

Record = dict[str, Any]
DECIDED_BY_INIT = "network", "arguments", "streams", "stacked", "frames"


def resumed_settings(out: PathArg, processes: Processes) -> Record:
    """Those of the run in ``out``, for all processes; none if it has not started."""
    run = Run(out)
    settings = processes.on_main(lambda: run.is_started and run.latest.settings)
    if settings and "recipe" not in settings:
        raise ValueError(f"{run.path} has no training to resume")
    return settings or {}


def describe_init(path: PathArg | None, model: TrainedModel | None) -> Record | None:
    if path is None or model is None:
        return None
    weights = hashlib.sha256()
    for member in model.members:
        for tensor in member.network.state_dict().values():
            weights.update(tensor.numpy().tobytes())
    return {"path": str(Path(path).resolve()), "sha256": weights.hexdigest()}


def describe_run(
    recipe: Recipe,
    data: RunData,
    plans: dict[str, PlannedNetwork],
    init: Record | None,
    custom: Custom,
) -> Record:
    unused = DECIDED_BY_INIT if init else ()
    settings = {
        "release": __version__,
        "recipe": {k: v for k, v in recipe.to_dict().items() if k not in unused},
        "data": data.record,
        "classes": data.classes,
        "layout": next(iter(plans.values())).member.network.layout.to_dict(),
        "init": init,
        "custom": custom.names
        | {"transforms": [type(s).__name__ for s in data.augmentation]},
        "networks": [plan.describe() for plan in plans.values()],
        "parts": list(plans) if len(plans) > 1 else [],
    }
    return json.loads(json.dumps(settings))  # As it will be read back.


def describe_study(
    recipe: Recipe, data: Splits, study: Study, names: list[str], init: Record | None
) -> Record:
    return {
        "release": __version__,
        "recipe": recipe.to_dict(),
        "data": {"description": data.description, **data.source},
        "init": init,
        "study": asdict(study),
        "parts": names,
    }


def init_path(settings: Record) -> str | None:
    return (settings.get("init") or {}).get("path")


def check_same_study(run: Run, settings: Record) -> None:
    """Each of its runs checks the clips."""
    changes = _recipe_changes(run.settings, settings)
    if run.settings["parts"] != settings["parts"] and not changes:
        changes.append("the folds differ")
    _refuse(run, changes)


def check_same(run: Run, settings: Record, data: Splits) -> None:
    changes = _recipe_changes(stored := run.settings, settings)
    if stored["data"]["sha256"] != settings["data"]["sha256"]:
        is_alike = stored["data"]["clips"] == settings["data"]["clips"]
        if stored["version"] == 1 and is_alike and version_1.is_untouched(run, data):
            warnings.warn(
                "The run resumes, but this release reads some of its clips "
                "differently from the one that started it",
                stacklevel=3,
            )
        else:
            changes.append("the clips or their labels differ")
    if (own := stored.get("custom", {"transforms": []})) != settings["custom"]:
        changes.append(f"it had {own} from Python, and now {settings['custom']}")
    if Layout(**stored["layout"]) != Layout(**settings["layout"]):
        changes.append("the layout differs")
    if len({(own["init"] or {}).get("sha256") for own in (stored, settings)}) > 1:
        changes.append("the model to start from differs")
    _refuse(run, changes)


def _recipe_changes(stored: Record, settings: Record) -> list[str]:
    old, new = stored["recipe"], settings["recipe"]
    return [f"{k} {old.get(k)} is now {new[k]}" for k in new if old.get(k) != new[k]]


def _refuse(run: Run, changes: list[str]) -> None:
    if changes:
        raise ValueError(f"{run.path} cannot resume: {'; '.join(changes)}")
