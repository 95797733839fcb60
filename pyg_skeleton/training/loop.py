"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.utils import get_total_norm

from pyg_skeleton._utils.classes import numbered
from pyg_skeleton._utils.devices import DeviceArg
from pyg_skeleton._utils.terminal import progress_bar
from pyg_skeleton.datasets.dataset import Clips
from pyg_skeleton.datasets.selection import Selection, classes_for
from pyg_skeleton.runs.scores import Scores
from pyg_skeleton.training.averaging import Average, measure_statistics, norms_of
from pyg_skeleton.training.custom import Callback, Custom, Loss, OptimizerArg, Progress
from pyg_skeleton.training.distillation import Teacher
from pyg_skeleton.training.evaluation import frozen_on, score
from pyg_skeleton.training.loading import Inputs, Task, load, shuffled_tasks
from pyg_skeleton.training.optimization import Optimization
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.training.state import Epoch, State
from pyg_skeleton.training.step import TrainingStep

MEASURED = 40
"""The batches on which the norms are measured anew for averaged weights."""


@dataclass(frozen=True)
class Result:
    """What :func:`fit` returns.

    Attributes:
        history: The figures of each epoch.
        test: The scores of the test clips, if there were any.
    """

    history: list[Epoch]
    test: Scores | None


def fit(
    model: Module,
    train_set: Clips,
    test_set: Clips | None = None,
    settings: Optimization | None = None,
    validation_set: Clips | None = None,
    num_workers: int | None = None,
    log: bool = True,
    device: DeviceArg = None,
    loss: Loss | None = None,
    optimizer: OptimizerArg | None = None,
    callbacks: Sequence[Callback] = (),
) -> Result:
    """Trains your own ``model`` in place, and leaves it on the device in evaluation
    mode. It writes no file; :func:`train` does.

    Args:
        model: Any module that is called like a :class:`SkeletonNetwork`.
        train_set: A data set or a list of labelled clips, all of one length.
        test_set: Scored once, after the last epoch, so it cannot steer training.
        settings: (default: ``Optimization()``)
        validation_set: Scored after each epoch.
        num_workers: Loader processes. (default: none on a CPU, up to 8 for a GPU)
        log: Whether to show progress, and a line for each epoch.
        device: (default: CUDA if there is one, and otherwise the CPU)
        loss: Maps logits and labels to a loss, in place of cross-entropy.
        optimizer: One, or a function that makes one of the parameters. Each of its
            groups' rates follows the schedule, from its own value.
        callbacks: Each is a :class:`Callback`.

    Raises:
        FloatingPointError: If training diverges. The model then has the weights
            of the last good epoch.
    """
    classes = classes_for(model, train_set)
    names = numbered(classes) if isinstance(classes, int) else classes
    train = Selection.of(train_set, classes)
    validation, test = (
        None if clips is None else Selection.of(clips, classes)
        for clips in (validation_set, test_set)
    )
    with torch.random.fork_rng(devices=[]):
        for split in filter(None, (train, validation, test)):
            split.check_fits(model)
            split.check_trained_in(train, range(len(names)))
    custom, processes = Custom(loss, optimizer, callbacks), Processes.join(device)
    settings = settings or Optimization()
    trainer = Trainer(model, settings, processes, num_workers, log, custom, names)
    history = trainer.run(
        train, partial(trainer.accuracy, validation) if validation else None
    )
    return Result(history, trainer.score(test) if test else None)


class _Work(NamedTuple):
    """What all epochs of a run share."""

    train: Selection
    validate: Callable[[], float] | None
    epochs: int
    step: TrainingStep
    average: Average

    @property
    def tensors(self) -> list[Tensor]:
        """What resuming needs besides the model and the optimiser."""
        teacher = self.step.teacher
        return [*self.average.means, *([teacher.logits] if teacher else [])]


@dataclass
class Trainer:
    """All randomness follows from the seed and the epoch's number, so a run that
    resumes goes the way that an unbroken one does."""

    model: Module
    settings: Optimization
    processes: Processes
    num_workers: int | None
    log: bool
    custom: Custom
    classes: Sequence[str]

    def __post_init__(self) -> None:
        self.log = self.log and self.processes.is_main

    @torch.random.fork_rng(devices=[])
    def run(
        self,
        train: Selection,
        validate: Callable[[], float] | None,
        state: State | None = None,
        on_epoch: Callable[[State], object] = lambda state: None,
    ) -> list[Epoch]:
        """Trains from ``state`` or the start, and hands on each new state.
        ``validate`` gives the accuracy after an epoch."""
        settings, model, device = self.settings, self.model, self.processes.device
        if settings.schedule == "plateau" and validate is None:
            raise ValueError("The plateau schedule needs validation clips")
        if not settings.batch_transforms and train.transform is not None:
            train = replace(train, transform=partial(train.transform))  # Hides steps.
        work = self._work(train, validate)
        first, optimizer = self._tasks(train, 1)[:1], work.step.optimizer
        if state is None:
            self._seed(0)
            if not any(getattr(n, "num_batches_tracked", 0) for n in norms_of(model)):
                # A new norm's variance of one fades too slowly for a short run.
                measure_statistics(model, load(train, first, device, 0))
            state = State.capture(model, optimizer, [], work.tensors)
        if self.processes.count > 1:
            # Gradients are summed in another order in the first step than later,
            # so a step that is undone comes first.
            work.step(next(load(train, first, device, 0)), share=0)
        state.restore(model, optimizer, work.tensors)

        # One loader serves all epochs, so that its workers never wait or restart.
        numbers = range(len(state.history) + 1, work.epochs + 1)
        tasks = chain.from_iterable(self._tasks(train, number) for number in numbers)
        batches = load(train, tasks, device, self.num_workers, True)
        progress = Progress(model, optimizer, self.processes.is_main)
        for number in numbers:
            if settings.has_converged(_accuracies(state.history)):
                if self.log:
                    print("Stopping: the lowest learning rate has reached a plateau")
                break
            progress.epoch, progress.history = number, list(state.history)
            if (epoch := self._epoch(work, batches, progress)) is None:
                state.restore(model.eval(), optimizer)
                raise FloatingPointError(
                    f"Training diverged in epoch {number}. Lower the learning rate, "
                    "or normalise the clips"
                )
            progress.history.append(epoch)
            stops = self._tell("after_epoch", progress)
            state = State.capture(
                model, optimizer, [*state.history, epoch], work.tensors
            )
            on_epoch(state)
            if self.log:
                print(f"Epoch {number}/{work.epochs}: {_summary(epoch)}", flush=True)
            if stops:
                break
        model.eval()
        return state.history

    @property
    def hardware(self) -> str:
        device, count = self.processes.device, self.processes.count
        name = f"{device.type.upper()}, {torch.get_num_threads()} threads"
        if device.type == "cuda":
            name = torch.cuda.get_device_name(device)
        precision = "bfloat16" if self.settings.uses_bfloat16(device) else "float32"
        return f"{f'{count} x ' * (count > 1)}{name}, {precision}"

    def score(self, split: Selection) -> Scores:
        model = frozen_on(self.model, self.processes)
        return score(model, split, self.processes, self.num_workers, self.log)

    def accuracy(self, split: Selection) -> float:
        """Unfrozen, since freezing after each epoch would cost more than it saves."""
        loading = self.processes, self.num_workers, self.log
        return score(self.model.eval(), split, *loading).accuracy

    def _work(self, train: Selection, validate: Callable[[], float] | None) -> _Work:
        settings, teacher = self.settings, None
        if settings.distillation:
            sizes = int(train.rows.max()) + 1, len(self.classes)
            teacher = Teacher(*sizes, self.processes.device)
        weights = settings.weights_of(train.y, self.classes)
        step = TrainingStep(
            self.model, settings, self.processes, self.custom, weights, teacher
        )
        epochs = settings.epochs_for(len(train))
        steps = epochs * len(self._tasks(train, 1))
        average = Average(self.model, settings.averaging, steps)
        return _Work(train, validate, epochs, step, average)

    def _epoch(
        self, work: _Work, batches: Iterator[Inputs], progress: Progress
    ) -> Epoch | None:
        """Returns ``None`` if the loss or a weight is no longer finite."""
        train, validate, epochs, step, average = work
        start, done = time.perf_counter(), progress.epoch - 1
        device = self.processes.device
        accuracies = _accuracies(progress.history)
        schedule, tasks = replace(self.settings, lr=1), self._tasks(train, done + 1)
        count, totals = len(tasks), torch.zeros(3, device=device)
        rows = torch.from_numpy(np.stack([task.rows for task in tasks])).to(device)
        self._seed(done + 1)
        self.model.train()
        if step.teacher:
            step.teacher.start_epoch(done, epochs, self.settings.distillation)
        with progress_bar(self.log) as bar:
            title, own = f"Epoch {done + 1}/{epochs}", islice(batches, count)
            for index, inputs in enumerate(bar.track(own, count, description=title)):
                share = schedule.lr_at(
                    (done + (index + 0.5) / count) / epochs, accuracies
                )
                totals += (sums := step(inputs, share, rows[index]))
                progress.step = done * count + index + 1
                average.after(progress.step)
                if self.custom.callbacks:
                    progress.loss = sums[0] / sums[2]
                    if self._tell("after_step", progress):
                        break
        if step.teacher:
            step.teacher.end_epoch(self.processes)
        if average.steps and progress.step == epochs * count:
            self._take_average(work, min(MEASURED, progress.step))
        loss, correct, clips = self.processes.sum(totals).tolist()
        # Each process has its own batch-norm statistics, and the main one's are kept.
        self.processes.broadcast(self.model)
        floats = [t for t in self.model.state_dict().values() if t.is_floating_point()]
        if not math.isfinite(loss + get_total_norm(floats).item()):
            return None
        accuracy = validate() if validate else None
        seconds = time.perf_counter() - start
        return Epoch(
            loss / clips, correct / clips, accuracy, share * step.peaks[0], seconds
        )

    def _take_average(self, work: _Work, batches: int) -> None:
        work.average.install()
        later = (self._tasks(work.train, work.epochs + 1 + n) for n in range(batches))
        tasks = islice(chain.from_iterable(later), batches)
        measure_statistics(
            self.model, load(work.train, tasks, self.processes.device, 0)
        )

    def _tell(self, moment: str, progress: Progress) -> bool:
        """Calls the callbacks, and returns whether to stop."""
        if self.custom.callbacks:
            was_training = self.model.training
            self.custom.call(moment, progress)
            if self.model.training != was_training:  # A callback has scored the model.
                self.model.train(was_training)
            progress.is_stopping = self.processes.any(progress.is_stopping)
        return progress.is_stopping

    def _tasks(self, train: Selection, number: int) -> list[Task]:
        size, seed = self.settings.batch_size, self.settings.seed
        return shuffled_tasks(train, size, self.processes, seed, number)

    def _seed(self, number: int) -> None:
        entropy = [self.settings.seed, number, self.processes.index]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))


def _accuracies(history: list[Epoch]) -> list[float]:
    return [epoch.validation_accuracy or 0.0 for epoch in history]


def _summary(epoch: Epoch) -> str:
    text = f"loss {epoch.loss:.3f}, training accuracy {epoch.accuracy:.1%}"
    if epoch.validation_accuracy is not None:
        text += f", validation accuracy {epoch.validation_accuracy:.1%}"
    return f"{text}, {epoch.seconds:.1f} s"
