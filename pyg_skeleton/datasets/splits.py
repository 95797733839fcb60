"""A data set's splits together, and telling from its files what kind it is."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pyg_skeleton.datasets import ntu, nw_ucla
from pyg_skeleton.datasets.dataset import Clips, SkeletonDataset
from pyg_skeleton.datasets.raw import find_files
from pyg_skeleton.files import PathArg


@dataclass(frozen=True)
class Splits:
    """Raw clips to train, test and validate on: data sets, or lists of clips.

    Args:
        train: The training clips.
        test: Scored once, after training.
        validation: Without it, a recipe that needs some takes training clips.
        classes: The name of each class. (default: the data set's, or numbers)
        description: What the logs and the run's files call this data.
        source: The arguments of :meth:`open`, if that made it.
    """

    train: Clips
    test: Clips | None = None
    validation: Clips | None = None
    classes: list[str] = field(default_factory=list)
    description: str = "your clips"
    source: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.classes:
            return
        if isinstance(self.train, SkeletonDataset):
            classes = self.train.classes
        else:
            labels = [int(clip.y) for clip in self.train if clip.y is not None]
            classes = [str(label) for label in range(max(labels, default=0) + 1)]
        object.__setattr__(self, "classes", classes)

    def __getitem__(self, name: str) -> Clips:
        """The ``"train"``, ``"validation"`` or ``"test"`` split, which must exist."""
        if name not in (present := self.present):
            raise ValueError(f"This data has no {name!r} split, only {list(present)}")
        return present[name]

    @property
    def present(self) -> dict[str, Clips]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: clips for name, clips in splits.items() if clips is not None}

    @classmethod
    def open(cls, path: PathArg, protocol: str | None = None) -> Self:
        """The splits of NTU RGB+D or NW-UCLA, whichever lies at ``path``.

        Args:
            path: A folder or an archive.
            protocol: One of NTU's. (default: ``"xsub60"``)
        """
        path = Path(path).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"{path}: there is no such file or folder")
        source = {"path": str(path.resolve()), "protocol": protocol}
        if find_files(path, ntu.FILE_NAME):
            train = ntu.NTU(path, protocol or "xsub60", "train")
            test = ntu.NTU(path, train.protocol, "test")
            name = "generated data, not NTU RGB+D" if train.generated else "NTU RGB+D"
            return cls(train, test, None, [], f"{name}, {train.protocol}", source)
        if find_files(path, nw_ucla.FILE_NAME):
            if protocol is not None:
                raise ValueError(f"{path} is NW-UCLA, which has no {protocol!r}")
            splits = nw_ucla.NWUCLA(path, "train"), nw_ucla.NWUCLA(path, "test")
            return cls(*splits, description="NW-UCLA, view 3", source=source)
        raise FileNotFoundError(f"{path} has no clips of NTU RGB+D or NW-UCLA")
