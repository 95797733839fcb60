from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pyg_skeleton.datasets.caching import Preparation
from pyg_skeleton.datasets.dataset import SkeletonDataset, Transform, check_choice
from pyg_skeleton.datasets.raw import by_clip_name, find_files
from pyg_skeleton.io.nw_ucla import parse_nw_ucla
from pyg_skeleton.layout import Layout

DATA_URL = "https://github.com/Uason-Chen/CTR-GCN"
FILE_NAME = r"a\d\d_s\d\d_e\d\d_v\d\d\.json"
VIEWS = {"train": (1, 2), "test": (3,)}
ACTIONS = {
    "a01": "pick up with one hand",
    "a02": "pick up with two hands",
    "a03": "drop trash",
    "a04": "walk around",
    "a05": "sit down",
    "a06": "stand up",
    "a08": "donning",
    "a09": "doffing",
    "a11": "throw",
    "a12": "carry",
}


class NWUCLA(SkeletonDataset):
    """Northwestern-UCLA Multiview Action 3D, from `"Cross-view Action Modeling,
    Learning and Recognition" <https://arxiv.org/abs/1405.2941>`_.

    In the standard split, 95 of the 464 test clips equal a training clip.

    Args:
        root: The ``all_sqe`` folder of JSON clips, its zip archive, or a folder
            that holds either.
        split: ``"train"`` is views 1 and 2, and ``"test"`` is view 3.
        transform: Applied to a clip on every access.
        views: The camera views to take, in place of the split's.
        **kwargs: The options of :class:`Preparation`.
    """

    mirror_safe = True

    def __init__(
        self,
        root: str | PathLike[str],
        split: Literal["train", "test"] = "train",
        transform: Transform | None = None,
        views: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("split", split, list(VIEWS))
        self.views = VIEWS[split] if views is None else tuple(views)
        for view in self.views:
            check_choice("views", view, (1, 2, 3))
        root = Path(root).expanduser()

        files = by_clip_name(find_files(root, FILE_NAME))
        if not files:
            raise FileNotFoundError(
                f"No NW-UCLA clips in {root}. Get 'all_sqe' by the link in the README "
                f"of {DATA_URL}, and put that folder or its zip archive there"
            )
        for name, file in files.items():
            if name[:3] not in ACTIONS:
                raise ValueError(f"{file}: NW-UCLA has no action {name[:3]}")
        store = Preparation(**kwargs).store_of_bytes(
            "NW-UCLA", root, files, parse_nw_ucla
        )
        classes = list(ACTIONS.values())
        super().__init__(store, Layout.named("ucla20"), classes, transform)

    def includes(self, name: str) -> bool:
        return int(name[-2:]) in self.views

    def label(self, name: str) -> int:
        return list(ACTIONS).index(name[:3])

    def subject(self, name: str) -> str:
        return name[4:7]
