"""Recordings of the stick figure, in which it waves and crouches now and then."""

import numpy as np

from tests import actors

CLASSES = ["crouch", "wave"]
QUICK = ["--epochs", 3, "--widths", "8,32", "--batch-size", 8, "--frames", 64]


def recording(seed, count=6, touching=0.4, slow=1):
    """``[frames, 17, 2]``, and each event's class, first frame and last."""
    rng, parts, events = np.random.default_rng(seed), [], []
    place = {"height": rng.uniform(300, 500), "at": rng.uniform(600, 900, 2)}
    label = None
    for number in range(count + 1):
        if number in (0, count) or rng.random() > touching:
            label, frames = rng.choice(CLASSES).item(), slow * rng.integers(10, 30)
            parts.append(actors.act("idle", seed + number, frames, **place))
        if number < count:
            start, frames = sum(map(len, parts)), slow * int(rng.integers(18, 28))
            parts.append(actors.act(label, seed + number, frames, **place))
            events.append((label, start, start + frames - 1))
    return np.concatenate(parts), events


def event_list(root, count=10, **options):
    lines = ["path,label,start,end"]
    for number in range(count):
        x, events = recording(number, **options)
        actors.save(root / f"take{number}", x)
        lines += [f"take{number}.npy,{label},{a},{b}" for label, a, b in events]
    (path := root / "events.csv").write_text("\n".join(lines))
    return path


def matches(found, true, slack=6):
    return len(found) == len(true) and all(
        own.label == label
        and abs(own.first_frame - first) <= slack
        and abs(own.last_frame - last) <= slack
        for own, (label, first, last) in zip(found, true, strict=True)
    )
