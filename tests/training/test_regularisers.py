"""Weight averaging and self-distillation."""

import numpy as np
import pytest
import torch

from pyg_skeleton.datasets import Splits
from pyg_skeleton.models import CompactGCN
from pyg_skeleton.training import Callback, Optimization, fit, train
from pyg_skeleton.training.distillation import Teacher
from pyg_skeleton.training.processes import Processes
from tests import actors
from tests.helpers import CHAIN, on_cpu_only, random_clip
from tests.training.test_study import Interrupt


def test_the_final_weights_are_the_mean_and_the_norms_suit_them():
    class Keep(Callback):
        def after_step(self, progress):
            seen[progress.step] = progress.model.head.weight.detach().clone()

    seen, clips = {}, [random_clip(CHAIN, y=n % 2) for n in range(8)]
    model = CompactGCN(CHAIN, 2, widths=(4, 4))
    settings = Optimization(20, 8, averaging=0.5, precision="float32")
    history = fit(
        model, clips, None, settings, log=False, device="cpu", callbacks=[Keep()]
    ).history
    torch.testing.assert_close(model.head.weight, (seen[12] + seen[16] + seen[20]) / 3)
    assert history[-1].lr == pytest.approx(settings.lr / 4)
    joints = model.forward_joints(torch.cat([clip.dense() for clip in clips]))
    mean = model.merge.conv(joints.flatten(2).unsqueeze(2)).mean((0, 1, 2))
    torch.testing.assert_close(model.merge.norm.running_mean, mean, atol=0.01, rtol=0)


def test_the_teacher_is_a_running_mean_of_the_epochs_that_saw_a_clip():
    teacher, epochs = Teacher(3, 4, torch.device("cpu")), torch.randn(2, 2, 4)
    for done, rows in enumerate([[0, 1], [1, 2]]):
        teacher.start_epoch(done, 20, 1.0)
        assert teacher.loss(epochs[done], torch.tensor(rows)) == 0
        teacher.end_epoch(Processes.join("cpu"))
    means = torch.stack(
        [epochs[0, 0], 0.8 * epochs[0, 1] + 0.2 * epochs[1, 0], epochs[1, 1]]
    )
    torch.testing.assert_close(teacher.logits, means)

    teacher.start_epoch(10, 20, 3.0)
    logits = torch.randn(3, 4, requires_grad=True)
    teacher.loss(logits, torch.arange(3)).backward()
    torch.testing.assert_close(
        logits.grad, (logits / 2).softmax(1) - (means / 2).softmax(1)
    )


@on_cpu_only
def test_both_resume_exactly(tmp_path):
    data = Splits.open(actors.folders(tmp_path / "clips", 5), layout="coco17")

    def run(out, epochs, **changes):
        recipe, stop = actors.QUICK.changed(epochs=16, **changes), [Interrupt(epochs)]
        return (
            train(data, tmp_path / out, recipe, resume=True, callbacks=stop, log=False)
            .scores()
            .values
        )

    with pytest.raises(KeyboardInterrupt):
        run("broken", 14)
    assert np.array_equal(run("broken", 4), whole := run("whole", 99))
    assert not np.allclose(run("plain", 99, distillation=0.0), whole)
