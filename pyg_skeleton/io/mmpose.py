"""The JSON files of MMPose's demos and inferencer."""

from typing import Any

import numpy as np

from pyg_skeleton.io.clip import frame_number
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.poses import Poses, numbers, place
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.layout import Layout

# Where the detector finds nobody, the demos guess a pose in a box of score 1.
GUESSED = 0.2
DATASETS = {
    "coco": "coco17",
    "coco_wholebody": "wholebody133",
    "h36m": "h36m17",
    "halpe26": "halpe26",
    **dict.fromkeys(["onehand10k", "coco_wholebody_hand", "freihand"], "hand21"),
}


def parse_mmpose(content: dict[str, Any], hints: Hints) -> Recording:
    poses = Poses()
    with place("'instance_info'"):
        frames = list(content["instance_info"])
        if frames and "keypoints" in frames[0]:  # Of one image.
            frames = [{"frame_id": 0, "instances": frames}]
    for index, frame in enumerate(frames):
        with place(f"frame entry {index}"):
            poses.empty_frames.append(number := frame_number(frame["frame_id"]))
            for person in frame["instances"]:
                x = numbers(person, "keypoints")
                scored = "keypoint_scores" in person
                scores = (
                    numbers(person, "keypoint_scores") if scored else np.ones(len(x))
                )
                is_ghost = person.get("bbox_score") == 1 and scores.mean() < GUESSED
                scores = scores * (not is_ghost)
                poses.add(number, x, scores, person.get("track_id"))
    with place("'meta_info'"):
        layout = _layout(content.get("meta_info", {}))
    return poses.recording(layout or hints.given_layout(poses.num_joints))


def _layout(meta: dict[str, Any]) -> Layout | None:
    if meta.get("dataset_name") in DATASETS:
        return Layout.named(DATASETS[meta["dataset_name"]])
    if "keypoint_id2name" not in meta:
        return None
    names = meta["keypoint_id2name"]
    bones, flips = (
        sorted({(min(pair), max(pair)) for pair in meta.get(key, [])})
        for key in ("skeleton_links", "flip_pairs")
    )
    joints = [names[str(index)] for index in range(len(names))]
    return Layout(meta.get("dataset_name", "mmpose"), joints, bones, flip_pairs=flips)
