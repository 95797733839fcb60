import re
import warnings
from os import PathLike
from os.path import dirname
from pathlib import Path
from typing import Any, Literal

from pyg_skeleton._utils.classes import NTU_CLASSES
from pyg_skeleton.data import Rate
from pyg_skeleton.datasets.caching import Preparation
from pyg_skeleton.datasets.dataset import SkeletonDataset, Transform, check_choice
from pyg_skeleton.datasets.generated import MARKER
from pyg_skeleton.datasets.raw import RawFile, RawReader, by_clip_name, find_files
from pyg_skeleton.io.ntu import NTU_FPS, parse_ntu
from pyg_skeleton.layout import Layout

DATA_URL = "https://rose1.ntu.edu.sg/dataset/actionRecognition/"
LISTS_URL = "https://github.com/shahroudy/NTURGB-D"
ARCHIVES = "nturgbd_skeletons_s001_to_s017.zip", "nturgbd_skeletons_s018_to_s032.zip"
PROTOCOLS = "xsub60", "xview60", "xsub120", "xset120"
LAST_SETUP_OF_60 = 17
TRAINING_PERFORMERS = frozenset([
    1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38,
    45, 46, 47, 49, 50, 52, 53, 54, 55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83,
    84, 85, 86, 89, 91, 92, 93, 94, 95, 97, 98, 100, 103,
])  # fmt: skip

_NAME = re.compile(r"S(\d{3})C(\d{3})P(\d{3})R\d{3}A(\d{3})", re.IGNORECASE)
FILE_NAME = rf"{_NAME.pattern}\.skeleton"
_LIST = r"NTU.*missing_skeletons.*\.txt"


class NTU(SkeletonDataset):
    """NTU RGB+D 60 and 120, from `"NTU RGB+D: A Large Scale Dataset for 3D Human
    Activity Analysis" <https://arxiv.org/abs/1604.02808>`_ and its `extension
    <https://arxiv.org/abs/1905.04757>`_.

    Clips are as recorded: in metres, of any length, with one or two people. The
    official lists of clips with missing skeletons are applied if they lie in
    ``root`` or beside it.

    Args:
        root: A folder of ``.skeleton`` files or of the official zip archives,
            or one archive.
        protocol: ``"xsub60"``, ``"xview60"``, ``"xsub120"`` or ``"xset120"``.
        split: ``"train"`` or ``"test"``.
        transform: Applied to a clip on every access.
        **kwargs: The options of :class:`Preparation`.

    Attributes:
        generated: Whether the files come from :func:`generate_ntu`.
    """

    mirror_safe = True

    def __init__(
        self,
        root: str | PathLike[str],
        protocol: str = "xsub60",
        split: Literal["train", "test"] = "train",
        transform: Transform | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("protocol", protocol, PROTOCOLS)
        check_choice("split", split, ("train", "test"))
        self.protocol, self.split = protocol, split
        root, size = Path(root).expanduser(), _num_classes(protocol)

        found = find_files(root, rf"{FILE_NAME}|{_LIST}|{MARKER}")
        self.generated = _is_generated(found)
        clips = by_clip_name(file for file in found if _NAME.match(file.name))
        files = {n.upper(): f for n, f in clips.items() if self.split_of(n, protocol)}
        if not files:
            raise FileNotFoundError(
                f"No NTU RGB+D {size} clips in {root}. Request the skeleton data at "
                f"{DATA_URL}, and put {' and '.join(ARCHIVES[: size // 60])} in that "
                "folder, unpacked or not"
            )
        if not self.generated:
            _check_both_halves(root, files, size)
            for name in _listed_as_missing(root, found, size):
                files.pop(name, None)

        store = Preparation(**kwargs).store_of_bytes(
            f"NTU-{size}", root, files, parse_ntu
        )
        super().__init__(store, Layout.named("ntu25"), NTU_CLASSES[:size], transform)

    @staticmethod
    def split_of(name: str, protocol: str) -> Literal["train", "test"] | None:
        """The split of a clip such as ``"S001C002P003R002A013"``, if it has one."""
        check_choice("protocol", protocol, PROTOCOLS)
        setup, camera, performer, action = _numbers(name)
        if not 1 <= action <= 120:
            raise ValueError(f"Clip {name.upper()}: NTU's actions run from 1 to 120")
        if _num_classes(protocol) == 60 and (setup > LAST_SETUP_OF_60 or action > 60):
            return None
        if protocol == "xview60":
            return "train" if camera != 1 else "test"
        if protocol == "xset120":
            return "train" if setup % 2 == 0 else "test"
        return "train" if performer in TRAINING_PERFORMERS else "test"

    def includes(self, name: str) -> bool:
        return self.split_of(name, self.protocol) == self.split

    def label(self, name: str) -> int:
        return _numbers(name)[3] - 1

    def subject(self, name: str) -> str:
        return f"P{_numbers(name)[2]:03}"

    def rate(self, name: str) -> Rate:
        return Rate(fps=NTU_FPS)


def _num_classes(protocol: str) -> int:
    return 60 if protocol.endswith("60") else 120


def _numbers(name: str) -> list[int]:
    """A clip's setup, camera, performer and action."""
    if not (match := _NAME.match(name)):
        raise ValueError(f"{name!r} is not an NTU name such as S001C002P003R002A013")
    return [int(number) for number in match.groups()]


def _is_generated(found: list[RawFile]) -> bool:
    marked = {dirname(str(file)) for file in found if file.name == MARKER}
    for file in found if marked else []:
        if _NAME.match(file.name) and dirname(str(file)) not in marked:
            raise ValueError(
                f"{min(marked)} has generated clips, which would mix with {file}. "
                "Move that folder out of the data set's"
            )
    return bool(marked)


def _check_both_halves(root: Path, files: dict[str, RawFile], size: int) -> None:
    halves = {_numbers(name)[0] > LAST_SETUP_OF_60 for name in files}
    if size == 120 and len(halves) == 1:
        warnings.warn(
            f"{root} lacks the clips of {ARCHIVES[not halves.pop()]}, so this is only "
            "half of NTU RGB+D 120",
            stacklevel=3,
        )


def _listed_as_missing(root: Path, found: list[RawFile], size: int) -> set[str]:
    is_list = re.compile(_LIST, re.IGNORECASE).fullmatch
    lists = [file for file in found if is_list(file.name)]
    for path in root.absolute().parent.glob("*"):
        if is_list(path.name):
            lists += find_files(path, _LIST)
    # The list for 120 includes the one for 60.
    if not any(size == 60 or "120" in file.name for file in lists):
        warnings.warn(
            f"NTU_RGBD{'120' if size == 120 else ''}_samples_with_missing_skeletons.txt"
            f" is not in or beside {root}, so this split differs from the standard "
            f"one. Get the list from {LISTS_URL}",
            stacklevel=3,
        )
    names: set[str] = set()
    for file in lists:
        text = RawReader().read(file).decode("latin-1")
        listed = {match.group().upper() for match in _NAME.finditer(text)}
        if not listed:
            raise ValueError(f"{file} names no clips. Get it again from {LISTS_URL}")
        names |= listed
    return names
