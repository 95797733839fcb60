"""The data that the stored runs were trained on, in whole numbers so that it is the
same on every machine."""

import numpy as np


def clip(number, people=1):
    """``[people, frames, 17, xyc]``. The second person is small, still and first."""
    frame, joint = np.ogrid[: 8 + number % 3, :17]
    x = 300 + joint * 37 % 90 + frame * (number % 2 * 8 - 4) + number
    y = 100 + joint * 20 + (frame * joint + number) ** 2 % 7
    confidence = np.where((frame + joint) % 11, 0.75, 1 / 1024)
    actor = np.stack([x, y, confidence], -1)
    bystander = np.broadcast_to(actor[:1] // [4, 4, 1] + [0, 0, 0.5], actor.shape)
    return np.stack([bystander, actor][-people:]).astype(np.float32)


def write_data(folder):
    """``folders/<class>/<subject>/<clip>``, and two lists of those clips."""
    rows = []
    for number in range(24):
        label, subject = ["left", "right"][number % 2], f"s{number // 4}"
        path = folder / "folders" / label / subject / f"{number}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, clip(number, people=1 + (number % 5 == 0)))
        rows.append(f"{path.relative_to(folder).as_posix()},{label},{subject}\n")
    for column in "subject", "actor":
        (folder / f"{column}.csv").write_text(
            "".join([f"path,label,{column}\n", *rows])
        )
    return folder
