"""Score and label files, ours and those of ST-GCN, 2s-AGCN, CTR-GCN, pyskl and
mmaction2."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyg_skeleton._utils.arrays import NPZ_ERRORS, class_numbers, open_npz
from pyg_skeleton._utils.delimited import (
    Row,
    cell,
    find_column,
    read_rows,
    whole_number,
)
from pyg_skeleton._utils.files import PathArg, reading
from pyg_skeleton._utils.pickles import load_pickle
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.runs.scores import Scores

MAX_TABLE_BYTES = 256 * 2**20
LABEL_COLUMNS = "label", "labels", "gtlabel", "truelabel", "target", "y", "class"
ID_COLUMNS = "name", "names", "clip", "clipid", "id", "file", "filename", "path"

Labels = tuple[list[str] | None, np.ndarray]


def read_scores(path: PathArg, labels: PathArg | None = None) -> Scores:
    """Reads one stream's scores.

    Args:
        path: A run folder, our ``.npz`` file, another tool's pickle, or an ``.npy``
            array of ``[clips, classes]``.
        labels: A file of labels: a text table, an ``.npy`` array, CTR-GCN's ``.npz``
            data, ST-GCN's label pickle, or pyskl's annotations.
    """
    path = Path(path)
    if path.is_dir():
        if (scores := Run(path).scores()) is None:
            raise ValueError(f"{path} was trained without test clips")
    elif path.suffix.lower() == ".npz":
        scores = Scores.load(path)
    else:
        with reading(path, KeyError, TypeError, EOFError):
            scores = _from_other_tool(_load(path))
    if labels is None:
        return scores
    with reading(labels, *NPZ_ERRORS):
        return _labelled(scores, *_read_labels(Path(labels), scores))


def _load(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return np.array(np.lib.format.open_memmap(path, "r"))
    with open(path, "rb") as file:
        return load_pickle(file)


def _from_other_tool(content: Any) -> Scores:
    if not isinstance(content, dict | list | np.ndarray) or not len(content):
        raise ValueError("expected a list or a dictionary with scores for each clip")
    names, y, rows = None, None, list(content)
    if isinstance(content, dict):
        names, rows = [_clip_id(key) for key in content], list(content.values())
    elif isinstance(rows[0], dict):  # mmaction2
        if "gt_label" in rows[0]:
            y = class_numbers([np.ravel(row["gt_label"]).item() for row in rows])
        rows = [row["pred_score"] for row in rows]
    if len({np.shape(row) for row in rows}) > 1:
        raise ValueError("its clips have scores for different numbers of classes")
    values = np.array(rows)
    if values.dtype.kind not in "fiu":
        raise ValueError("expected a vector of numbers for each clip")
    values = values.astype(np.result_type(values, np.float32))
    scores = Scores(values, y, names)
    if values.min() >= 0 and np.allclose(values.sum(1), 1, atol=0.01):
        scores = replace(scores, kind="probabilities")

    # Keys such as 0, 1, 2 or test_0, test_1 are positions, and no ids.
    places = [name.removeprefix("test_") for name in names or []]
    if set(places) == set(map(str, range(len(scores)))):
        return replace(scores.take(np.argsort(list(map(int, places)))), names=None)
    return scores


def _clip_id(key: object) -> str:
    return str(key).removesuffix(".skeleton")


def _labelled(scores: Scores, names: list[str] | None, y: np.ndarray) -> Scores:
    if names is not None and scores.names is not None:
        by_name = dict(zip(names, y, strict=True))
        if len(by_name) < len(names):
            raise ValueError(f"{len(names) - len(by_name)} of its ids are repeats")
        if lacking := [name for name in scores.names if name not in by_name]:
            raise ValueError(
                f"it has no label for {len(lacking)} of the {len(scores)} scored "
                f"clips, such as {lacking[0]!r}"
            )
        y = np.array([by_name[name] for name in scores.names])
    labelled = replace(scores, y=y)
    if scores.y is not None and (differing := np.count_nonzero(scores.y != y)):
        raise ValueError(f"{differing} labels differ from those beside the scores")
    return labelled


def _read_labels(path: Path, scores: Scores) -> Labels:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        with open_npz(path) as file:
            return None, class_numbers(file["y_test"])
    if suffix not in (".npy", ".pkl", ".pickle"):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_TABLE_BYTES:,} bytes")
        return _from_table(list(read_rows(path.read_bytes())))
    content = _load(path)
    if isinstance(content, dict):
        return _from_annotations(content, scores)
    if len(content) == 2 and np.ndim(content[0]) == 1 and suffix != ".npy":
        return [_clip_id(name) for name in content[0]], class_numbers(content[1])
    return None, class_numbers(content)


def _from_annotations(content: dict[str, Any], scores: Scores) -> Labels:
    clips = content["annotations"]
    if scores.names is None:
        splits = {
            frozenset(s) for s in content["split"].values() if len(s) == len(scores)
        }
        if len(splits) != 1:
            raise ValueError(f"{len(splits)} of its splits have {len(scores)} clips")
        wanted = splits.pop()
        clips = [clip for clip in clips if clip["frame_dir"] in wanted]
    return [c["frame_dir"] for c in clips], class_numbers([c["label"] for c in clips])


def _from_table(rows: list[Row]) -> Labels:
    """Labels are under their heading, or else last, after ids if those are text."""
    label = ids = None
    for index, row in enumerate(rows):
        if (label := find_column(row, LABEL_COLUMNS)) is not None:
            ids, rows = find_column(row, ID_COLUMNS), rows[index + 1 :]
            break
    else:
        label = max((_last_filled(row) for row in rows[-1:]), default=0)
        numeric = [whole_number(cell(row, label)) is not None for row in rows]
        rows = rows[[*numeric, True].index(True) :]
        if rows and label and whole_number(rows[0].cells[label - 1]) is None:
            ids = label - 1
    if not rows:
        raise ValueError("found no column of class numbers")

    labels = []
    for row in rows:
        if (number := whole_number(cell(row, label))) is None:
            raise ValueError(
                f"line {row.line}: {cell(row, label)!r} is not a class number"
            )
        labels.append(number)
    names = None if ids is None else [_clip_id(cell(row, ids)) for row in rows]
    return names, np.array(labels)


def _last_filled(row: Row) -> int:
    return max(index for index, text in enumerate(row.cells) if text)
