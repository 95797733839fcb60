"""Scoring labelled clips and recordings."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from pyg_skeleton._utils.devices import DeviceArg
from pyg_skeleton._utils.terminal import progress_bar
from pyg_skeleton.datasets.dataset import Clips
from pyg_skeleton.datasets.events import Recordings
from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.datasets.selection import Selection, classes_for, without_transform
from pyg_skeleton.io import Recording
from pyg_skeleton.io.finding import some_of
from pyg_skeleton.nn.freezing.fresh import FreshlyFrozen
from pyg_skeleton.prediction import Detector, Recognizer
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.runs.event_scores import EventScores, Timeline
from pyg_skeleton.runs.profile import MismatchWarning
from pyg_skeleton.runs.scores import Scores
from pyg_skeleton.training.loading import load, ordered_tasks
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.transforms import Compose, SkeletonTransform
from pyg_skeleton.transforms.base import Chain

BATCH_SIZE = 64
MAX_SAMPLINGS = 100
ODD_SHARE = 0.1
# A few batches are loaded before workers would have started.
BATCHES_PER_WORKER = 8


def evaluate(
    model: Recognizer | Module,
    clips: Clips,
    train_set: Clips | None = None,
    samplings: int = 1,
    num_workers: int | None = None,
    log: bool = True,
    device: DeviceArg = None,
) -> Scores:
    """Scores every clip once, in float32.

    The model is left on the device, in evaluation mode.

    Args:
        model: A recognizer, which takes raw clips, or a bare network, which
            takes them as they come.
        clips: A data set or a list of labelled clips. A data set's classes are
            matched to a recognizer's by name.
        train_set: Clips that equal one of these, or share frames with one, are marked
            as duplicates, as are those that a recognizer remembers from its training.
        samplings: For multi-clip testing with a recognizer: the logits are the
            mean over this many choices of each clip's frames.
        num_workers: Loader processes. (default: none on a CPU, up to 8 for a GPU)
        log: Whether to show progress.
        device: (default: CUDA if there is one, and otherwise the CPU)
    """
    if not 1 <= samplings <= (MAX_SAMPLINGS if isinstance(model, Recognizer) else 1):
        raise ValueError(
            f"'samplings' must be 1, or up to {MAX_SAMPLINGS} for a Recognizer (got "
            f"{samplings})"
        )
    processes = Processes.join(device)
    if not isinstance(model, Recognizer):
        split = Selection.of(clips, classes_for(model, clips))
        split.check_fits(model)
        scores = score(frozen_on(model, processes), split, processes, num_workers, log)
    else:
        split, logits = Selection.of(clips, model.classes), []
        warn_of_mismatch(model, split)
        for member in model.to(processes.device).members:
            total = torch.zeros(len(split), len(model.classes))
            for phase in (np.arange(samplings) + 0.5) / samplings:
                own = _shifted(member.steps, phase) if samplings > 1 else member.steps
                prepared = split.through(
                    Compose([model.admit, Chain(own, member.duration)])
                )
                prepared.check_fits(member.network)
                scores = score(member.logits, prepared, processes, num_workers, log)
                total += torch.from_numpy(scores.values)
            logits.append(total / samplings)
        values = model.mean(logits).numpy()
        scores = replace(scores, values=values, classes=model.classes)
    known = (
        []
        if train_set is None
        else [Hashes.of(without_transform(train_set)[0]).to_remember()]
    )
    if isinstance(model, Recognizer) and len(model.trained_on):
        known.append(model.trained_on.numpy())
    if not known:
        return scores
    return replace(scores, duplicate=split.hashes().among(np.concatenate(known)))


def score_events(detector: Detector, split: Recordings) -> EventScores:
    rows = zip(split.names, split.recordings, split.events, strict=True)
    return EventScores([timeline_of(detector, *row) for row in rows], detector.classes)


def timeline_of(
    detector: Detector,
    name: str,
    recording: Recording,
    true: np.ndarray,
    warn: bool = False,
) -> Timeline:
    events, frames = detector.events_in(recording, warn), recording.frames
    found = [
        (
            detector.classes.index(e.label),
            frames.index(e.first_frame),
            frames.index(e.last_frame) + 1,
        )
        for e in events
    ]
    rows, shares = np.array(found, int).reshape(-1, 3), [e.probability for e in events]
    return Timeline(name, frames, true, rows, shares, recording.fps, recording.start)


def evaluate_events(detector: Detector, recordings: Clips) -> EventScores:
    """Finds the events in a split of a list of events, and sets them beside the listed
    ones. Classes are matched by name."""
    warn_of_mismatch(detector, split := Recordings.of(recordings, detector.classes))
    duplicate = split.hashes().among(detector.trained_on.numpy())
    return replace(score_events(detector, split), duplicate=duplicate)


def warn_of_mismatch(model: TrainedModel, split: Selection) -> None:
    """A few odd clips are only named. More of them make a :class:`MismatchWarning`.

    Where some class points every way, as sit-ups do, no single clip is odd. It is then
    enough that most clips are unlike those of their own class.
    """
    odd, unlike = {}, {}
    clips = zip(split.names, split.y.tolist(), split, strict=True)
    for name, label, clip in clips if model.profile else []:
        if own := model.mismatch(clip, label):
            unlike[name] = own
            if own := model.mismatch(clip):
                odd[name] = own
    odd = unlike if 2 * len(unlike) > len(split) else odd
    if not odd:
        return
    axes = Counter(own.axes for own in odd.values()).most_common(1)[0][0]
    example = next(own for own in odd.values() if own.axes == axes)
    formats = getattr(split.clips, "formats", {}).values()
    text = example.explained(next((o["axes"] for o in formats if "axes" in o), None))
    text = f"In {len(odd):,} of {len(split):,} clips ({some_of(list(odd))}), {text}"
    is_many = len(odd) > ODD_SHARE * len(split)
    warnings.warn(text, MismatchWarning if is_many else UserWarning, stacklevel=3)


def frozen_on(model: Module, processes: Processes) -> FreshlyFrozen:
    return FreshlyFrozen(model.to(processes.device).eval())


@torch.no_grad()
def score(
    model: Callable[..., Tensor],
    split: Selection,
    processes: Processes,
    num_workers: int | None,
    log: bool,
) -> Scores:
    tasks = ordered_tasks(split, BATCH_SIZE, processes)
    if num_workers is None and len(tasks) < 2 * BATCHES_PER_WORKER:
        num_workers = 0
    batches = load(split, tasks, processes.device, num_workers)
    with progress_bar(log and processes.is_main) as bar:
        tracked = bar.track(batches, len(tasks), description="Scoring")
        logits = [model(x, person_batch, len(y)) for x, person_batch, y in tracked]
    parts = processes.gather([part.cpu().numpy() for part in logits])
    return Scores(np.concatenate(parts), split.y, split.names)


def _shifted(
    steps: Sequence[SkeletonTransform], phase: float
) -> list[SkeletonTransform]:
    """Only the first step that picks frames still has any to choose from."""
    for at, step in enumerate(steps):
        if hasattr(step, "phase"):
            return [*steps[:at], replace(step, phase=phase), *steps[at + 1 :]]
    return list(steps)
