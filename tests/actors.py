"""A stick figure in COCO's joints and an image's pixels, with actions to learn."""

import numpy as np

from pyg_skeleton import Layout, SkeletonData
from pyg_skeleton.training import Recipe
from tests.writers import dump

COCO = Layout.named("coco17")
ACTIONS = "crouch", "idle", "walk", "wave"
QUICK = Recipe().changed(widths=(12, 24), frames=10, epochs=40, batch_size=8)
QUICK_OPTIONS = ["--widths", "12,24", "--frames", 10, "--epochs", 40, "--batch-size", 8]
# Eyes, ears, shoulders, elbows, wrists, hips, knees and ankles, for a height of one.
_ACROSS = [0.02, 0.04, 0.11, 0.14, 0.15, 0.07, 0.07, 0.08]
_UP = [0.95, 0.94, 0.82, 0.64, 0.48, 0.52, 0.28, 0.02]
POSE = np.array(
    [
        (0, -0.93),
        *((s * x, -y) for x, y in zip(_ACROSS, _UP, strict=True) for s in (1, -1)),
    ]
)


def act(action, seed=0, frames=20, height=None, at=None):
    """``[frames, 17, 2]``."""
    rng = np.random.default_rng([seed, ACTIONS.index(action)])
    time = np.linspace(0, 1, frames)[:, None]
    x, swing = POSE + rng.normal(0, 0.004, (frames, 17, 2)), 4 * time * (1 - time)
    if action == "wave":
        x[:, [8, 10], 1] -= swing * [0.25, 0.6]
    elif action == "crouch":
        x[:, :13, 1] += swing * 0.25
    elif action == "walk":
        x[..., 0] += 0.6 * time
    at = rng.uniform(600, 900, 2) if at is None else at
    return (x * (height or rng.uniform(300, 500)) + at).astype(np.float32)


def falling(frames=40):
    """It stands for the first fifth, and then lies."""
    angle = np.clip(np.linspace(-4, 16, frames), 0, 1)[:, None] * np.pi / 2
    x, y = (400 * POSE).T
    turned = (
        x * np.cos(angle) - y * np.sin(angle),
        x * np.sin(angle) + y * np.cos(angle),
    )
    return (np.stack(turned, -1) + 700).astype(np.float32)


def clip(x, **kwargs):
    return SkeletonData.from_dense(x, COCO, **kwargs)


def save(path, x):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path.with_suffix(".npy"), x)
    return path.with_suffix(".npy")


def folders(root, count, change=lambda x: x, actions=ACTIONS, seed=0):
    for action in actions:
        for number in range(count):
            save(root / action / str(number), change(act(action, seed + number)))
    return root


def tracks(path, *people, ids=True):
    """AlphaPose's JSON, of people who each are their frame numbers and poses."""
    path.parent.mkdir(parents=True, exist_ok=True)
    detections = [
        {
            "image_id": int(frame),
            "keypoints": np.c_[pose, np.full(17, 0.9)].ravel().tolist(),
        }
        | ({"track_id": track} if ids else {})
        for track, (frames, poses) in enumerate(people)
        for frame, pose in zip(frames, poses, strict=True)
    ]
    return dump(path.with_suffix(".json"), detections)
