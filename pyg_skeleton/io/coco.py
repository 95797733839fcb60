"""COCO keypoint results, as AlphaPose writes them too: one list for all frames."""

from typing import Any

from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.poses import Poses, last_number, place, triples
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.layout import Layout

MODELS = {17: "coco17", 26: "halpe26", 133: "wholebody133", 136: "halpe136"}


def parse_coco(detections: list[Any], hints: Hints) -> Recording:
    poses = Poses()
    images: dict[int, object] = {}
    for index, person in enumerate(detections):
        with place(f"detection {index}"):
            number, pose = (
                last_number(image := person["image_id"]),
                triples(person, "keypoints"),
            )
            if images.setdefault(number, image) != image:
                raise ValueError(
                    f"{image!r} and {images[number]!r} are both frame {number}"
                )
            track = person.get("track_id", person.get("idx"))
            poses.add(number, pose[:, :2], pose[:, 2], track)
    if poses.num_joints is None:
        return poses.recording(hints.layout or hints.fallback or Layout.named("coco17"))
    return poses.recording(hints.over(MODELS.get(poses.num_joints), poses.num_joints))
