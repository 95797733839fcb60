"""Finding a run's data and split again, to resume it or to score its model."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyg_skeleton._utils.files import PathArg
from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.annotated import AnnotatedDataset
from pyg_skeleton.datasets.dataset import Clips
from pyg_skeleton.datasets.events import find_event_list
from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.io import read_recording
from pyg_skeleton.io.finding import some_of
from pyg_skeleton.prediction import Detector
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.event_scores import EventScores
from pyg_skeleton.runs.folder import Names, Run
from pyg_skeleton.training import version_1
from pyg_skeleton.training.evaluation import evaluate_events, timeline_of


def open_as_run(path: PathArg, settings: dict[str, Any], **options: Any) -> Splits:
    """:meth:`Splits.open`, with any option not given as in a run's ``settings``."""
    source = settings.get("data", {})
    if settings.get("version") == 1:
        source = source | version_1.roles(Path(path).expanduser(), settings)
        source["events"] = "ignore"
        options["fallback"] = version_1.reading(settings)
    return Splits.open_as(path, source, **options)


def stored_split(run: Run, data: Splits) -> Names | None:
    if run.settings["version"] == 1:
        return version_1.split(run, data)
    return run.split


def as_stored(data: Splits, names: Names, settings: dict[str, Any]) -> Splits:
    """The data, split as a run had it. A clip that it did not have is for training,
    where the data's hash will show it."""
    if not isinstance(data.train, AnnotatedDataset):
        return data
    unused, test = set(names["unused"]), set(names["test"])
    splits: dict[str, Any] = {
        key: clips.only(set(clips.names) - unused) or None
        for key, clips in data.present.items()
        if isinstance(clips, AnnotatedDataset)
    }
    if data.has_made_split:
        whole = data.train.with_split("all")
        rest = set(whole.names) - test - unused
        splits = {"train": whole.only(rest), "test": whole.only(test) or None}
    notes = [f"Not used, as before: {some_of(names['unused'])}"] * bool(unused)
    description = settings["data"]["description"]
    return replace(
        data,
        **splits,
        classes=settings["classes"],
        description=description,
        notes=notes,
    )


def open_for_model(
    path: PathArg, model: PathArg, recognizer: TrainedModel, **options: Any
) -> Splits:
    """Labelled clips to score a model on, read as its training files were.

    If they have no split of their own, the test split is the one that the model's run
    stored; or else the clips that it was not trained on, which may be all.
    """
    run = Run(model if Path(model).is_dir() else Path(model).parent)
    settings = run.settings if run.is_finished and run.is_ours else {}
    settings = settings if "recipe" in settings else {}
    is_same = settings.get("data", {}).get("path") == str(
        Path(path).expanduser().resolve()
    )
    options["fallback"] = recognizer.reading
    if not (is_same or options.get("events")):
        options["events"] = "detect" if recognizer.kind == "detector" else None
    data = open_as_run(path, settings if is_same else {}, **options)
    if data.has_events and recognizer.kind != "detector":
        data = open_as_run(path, {}, **options | {"events": "cut"})
    if not isinstance(data.train, AnnotatedDataset):
        return data
    if not data.has_made_split:
        names = stored_split(run, data) if is_same else None
        return data if names is None else _with_validation(data, names, settings)

    whole = data.train.with_split("all")
    seen = np.isin(Hashes.of(whole).clips, recognizer.trained_on.numpy())
    is_known = seen.mean() > 0.5
    # A mended reader can change every hash of an older run's clips.
    if (is_known and settings) or (
        is_same and (seen.any() or settings["version"] == 1)
    ):
        names = stored_split(run, data)
        if names and set(names["test"]) & set(whole.names):
            _warn_of_changes(whole.names, names)
            return _with_validation(data, names, settings)
    test: Clips = whole
    method = "all clips"
    if is_known and not seen.all():
        test = whole.index_select(np.flatnonzero(~seen))
        method = "the clips that the model was not trained on"
    notes = [n for n in data.notes if n.startswith(("Class", "Not used"))]
    train = whole.index_select(np.flatnonzero(seen)) if is_known else whole
    description = f"{Path(path).name}, {method}"
    return replace(data, train=train, test=test, description=description, notes=notes)


def score_file(
    path: Path, model: PathArg, detector: Detector, split: str, **options: Any
) -> EventScores:
    """A detector's events in a split of a list, or in one recording with no labels."""
    if find_event_list(path, "detect"):
        data = open_for_model(path, model, detector, **options)
        return evaluate_events(detector, data[split])
    recording = read_recording(path, fallback=detector.reading, **options)
    none = np.zeros((0, 3), int)
    return EventScores(
        [timeline_of(detector, path.stem, recording, none, True)], detector.classes
    )


def _with_validation(data: Splits, names: Names, settings: dict[str, Any]) -> Splits:
    """As stored, with the clips that the run held out of training as a split too."""
    stored = replace(as_stored(data, names, settings), classes=data.classes)
    stored = replace(stored, notes=data.notes) if not data.has_made_split else stored
    if not (names["validation"] and isinstance(stored.train, AnnotatedDataset)):
        return stored
    train, held = stored.train, set(names["validation"])
    validation = stored.validation or train.only(held)
    return replace(
        stored, train=train.only(set(train.names) - held), validation=validation
    )


def _warn_of_changes(present: list[str], names: Names) -> None:
    known = {name for own in names.values() for name in own}
    if new := [name for name in present if name not in known]:
        text = f"These clips came after the run, and are not scored: {some_of(new)}"
        warnings.warn(text, stacklevel=3)
    if gone := sorted(set(names["test"]) - set(present)):
        warnings.warn(f"These test clips are gone: {some_of(gone)}", stacklevel=3)
