"""Clips written in each format, as its own tool writes them."""

import json

import numpy as np


def crowd(people, frames, joints, dimensions=2, seed=0):
    """``x`` and ``confidence`` of people who stand apart and sway, in pixels."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(50, 150, (people, 1, joints, dimensions))
    x = x + rng.uniform(-3, 3, (people, frames, joints, dimensions))
    x[..., 0] += 400 * np.arange(people)[:, None, None]
    confidence = rng.uniform(0.1, 1, x.shape[:-1])
    confidence[..., 1:][rng.random((people, frames, joints - 1)) < 0.1] = 0
    x[confidence == 0] = 0
    return x.round(2).astype(np.float32), confidence.round(2).astype(np.float32)


def detections(x, confidence):
    """Each frame's ``(person, x, confidence)``, in a changing order."""
    for frame in range(x.shape[1]):
        people = np.roll(np.flatnonzero(confidence[:, frame].any(1)), frame)
        yield frame, [(int(m), x[m, frame], confidence[m, frame]) for m in people]


def flat(x, confidence):
    return np.column_stack([x, confidence]).ravel().tolist()


def dump(path, content):
    path.write_text(json.dumps(content))
    return path


def openpose(path, x, confidence, name="video_{:012}_keypoints.json"):
    path.mkdir()
    for frame, people in detections(x, confidence):
        people = [
            {"person_id": [-1], "pose_keypoints_2d": flat(*p[1:])} for p in people
        ]
        dump(path / name.format(frame), {"version": 1.3, "people": people})
    return path


def alphapose(path, x, confidence, tracked=False):
    results = [
        {
            "image_id": f"{frame}.jpg",
            "keypoints": flat(*pose),
            "idx": [7 + m if tracked else 0.0],
        }
        for frame, people in detections(x, confidence)
        for m, *pose in people
    ]
    return dump(path.with_suffix(".json"), sorted(results, key=lambda r: r["image_id"]))


def mmpose(path, x, confidence):
    frames = [
        {
            "frame_id": frame + 1,
            "instances": [
                {"keypoints": pose.tolist(), "keypoint_scores": scores.tolist()}
                for _, pose, scores in people
            ],
        }
        for frame, people in detections(x, confidence)
    ]
    content = {"meta_info": {"dataset_name": "h36m"}, "instance_info": frames}
    return dump(path.with_suffix(".json"), content)


def kinetics(path, x, confidence):
    frames = [
        {
            "frame_index": frame + 1,
            "skeleton": [
                {"pose": pose.ravel().tolist(), "score": scores.tolist()}
                for _, pose, scores in people
            ],
        }
        for frame, people in detections(x, confidence)
    ]
    return dump(path.with_suffix(".json"), {"data": frames, "label": "waving"})


def npy(path, x, confidence):
    np.save(path.with_suffix(".npy"), np.concatenate([x, confidence[..., None]], -1))
    return path.with_suffix(".npy")


def table(path, rows):
    lines = (",".join(map(str, row)) for row in rows)
    path.with_suffix(".csv").write_text("\n".join(lines) + "\n")
    return path.with_suffix(".csv")


def cells(joint, score):
    return [*joint, score] if score else [""] * (len(joint) + 1)


def wide(path, x, confidence, joints=None, heading="{joint}_{axis}"):
    axes = [*"xyz"[: x.shape[-1]], "visibility"]
    joints = joints or [f"L{number}" for number in range(x.shape[2])]
    rows = [["frame", *(heading.format(joint=j, axis=a) for j in joints for a in axes)]]
    for frame, people in detections(x, confidence):
        for _, *pose in people:
            rows.append(
                [frame, *(c for p in zip(*pose, strict=True) for c in cells(*p))]
            )
    return table(path, rows)


def long(path, x, confidence, joints=None):
    rows = [["frame", "person", "joint", *"xyz"[: x.shape[-1]], "confidence"]]
    for frame, people in detections(x, confidence):
        for person, pose, scores in people:
            for index, joint in enumerate(joints or range(len(pose))):
                rows.append([frame, person, joint, *cells(pose[index], scores[index])])
    return table(path, rows)


def deeplabcut(path, x, confidence):
    columns = [
        (f"animal{person}", f"part{joint}", axis)
        for person in range(len(x))
        for joint in range(x.shape[2])
        for axis in ("x", "y", "likelihood")
    ] + [("single", "corner", axis) for axis in ("x", "y", "likelihood")]
    who, what, axes = zip(*columns, strict=True)
    rows = [["scorer", *["net"] * len(who)], ["individuals", *who]]
    rows += [["bodyparts", *what], ["coords", *axes]]
    for frame in range(x.shape[1]):
        joints = zip(
            x[:, frame].reshape(-1, 2), confidence[:, frame].ravel(), strict=True
        )
        rows.append([frame, *(c for joint in joints for c in cells(*joint)), 5, 5, 1])
    return table(path, rows)


def sleap(path, x, confidence):
    nodes = [
        f"n{joint}.{axis}"
        for joint in range(x.shape[2])
        for axis in ("x", "y", "score")
    ]
    rows = [["track", "frame_idx", "instance.score", *nodes]]
    for frame, people in detections(x, confidence):
        for person, *pose in people:
            values = (c for joint in zip(*pose, strict=True) for c in cells(*joint))
            rows.append([f"track_{person}", frame, 0.9, *values])
    return table(path, rows)


def frames_first(path, x, confidence):
    return npy(path, x.swapaxes(0, 1), confidence.swapaxes(0, 1))


def trc(path, x, joints, fps=60):
    """Of ``[frames, joints, 3]``, with NaN for a missing marker."""
    rows = [
        ["PathFileType", 4, "(X/Y/Z)", path.name],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [fps, fps, len(x), len(joints), "m"],
        ["Frame#", "Time", *(text for joint in joints for text in (joint, "", ""))],
        ["", "", *(f"{axis}{n + 1}" for n in range(len(joints)) for axis in "XYZ")],
        [],
        *([n + 1, f"{n / fps:.3f}", *pose.ravel()] for n, pose in enumerate(x)),
    ]
    text = "".join("\t".join(map(str, row)).replace("nan", "") + "\n" for row in rows)
    path.with_suffix(".trc").write_text(text)
    return path.with_suffix(".trc")


def holistic(path, x, visibility, face=True):
    """Of ``[frames, 75, 3]`` and the pose's ``[frames, 33]``: a vector a frame."""
    path.mkdir(parents=True)
    for frame, (pose, seen) in enumerate(zip(x, visibility, strict=True)):
        parts = np.column_stack([pose[:33], seen]), np.ones(468 * 3 * face), pose[33:]
        np.save(path / f"{frame}.npy", np.concatenate([p.ravel() for p in parts]))
    return path


def labelled(path, clips, joints, clip_column="video", header=True):
    """Of pairs of a label and ``[frames, joints, 2]``, as one table."""
    rows = [
        [
            *filter(None, [clip_column]),
            "label",
            *(f"{j}_{a}" for j in joints for a in "xy"),
        ]
    ]
    for number, (label, x) in enumerate(clips):
        name = [f"v{number}"] * bool(clip_column)
        rows += ([*name, label, *pose.ravel()] for pose in x)
    return table(path, rows[not header :])
