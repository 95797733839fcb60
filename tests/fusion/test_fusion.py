import itertools
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_skeleton._utils.files import ReadError
from pyg_skeleton.fusion.grid_search import GRID, combinations, count_correct, spaced
from pyg_skeleton.fusion.score_files import read_scores
from pyg_skeleton.fusion.weighting import fuse, join, search
from pyg_skeleton.runs.scores import Scores
from tests.oracles import fusion_loop, noisy_scores

NAMES = [f"clip{number}" for number in range(40)]


def streams(count=2, seed=0, names=NAMES):
    values, y = noisy_scores(count, len(names), 5, seed)
    return [Scores(stream, y, names) for stream in values]


@settings(max_examples=80)
@given(
    count=st.integers(1, 4),
    classes=st.integers(1, 9),
    grid=st.sampled_from([GRID, (0, 0.5, 1), (1,), (0.1, 30)]),
    form=st.sampled_from(["plain", "tied", "float64", "huge", "offset"]),
    seed=st.integers(0, 99),
)
def test_counts_equal_a_plain_loop(count, classes, grid, form, seed):
    values, y = noisy_scores(count, 60, classes, seed)
    values = {
        "plain": values,
        "tied": (values / 2).round(),
        "float64": values.astype(float),
        "huge": values * 1e30,
        "offset": values + 1e7,  # Rounding decides.
    }[form]
    candidates = combinations(grid, count)
    actual = count_correct(list(values), y, candidates)
    assert actual.tolist() == fusion_loop(values, y, candidates.tolist())


def test_memory_does_not_grow_with_clips_times_combinations():
    values, y = noisy_scores(4, 8000, 60, seed=0)
    tracemalloc.start()
    count_correct(list(values), y, combinations(GRID, 4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # All fused scores would take 1,200 MB.


def test_ties_go_to_the_most_equal_weights_and_then_the_first():
    same = streams(1) * 3
    assert search(same) == [0.3, 0.3, 0.3]
    # Only a ratio above 1.1 gets this clip right, and 0.7 to 0.6 is the nearest.
    pair = [Scores(np.array([row]), np.array([0])) for row in ([1, 0.0], [0, 1.1])]
    assert search(pair) == [0.7, 0.6]


def test_an_absurd_grid_is_refused():
    assert spaced(0.3, 0.7, 0.1) == list(GRID)
    with pytest.raises(ValueError, match="100,000 combinations"):
        fuse(streams(12))
    for grid in (0, 1, 1e-12), (0, 1, 0), (1, 0, 0.1), (0, float("nan"), 1):
        with pytest.raises(ValueError, match=r"[Ss]teps of"):
            spaced(*grid)


def test_weights_are_fitted_on_validation_scores():
    test, validation = streams(3), streams(3, 1, [f"v{name}" for name in NAMES])
    fusion = fuse(test, validation)
    assert fusion.weights == search(validation) != search(test)
    values = [stream.values for stream in test]
    expected = fusion_loop(values, test[0].y, [fusion.weights, [1, 1, 1]])
    assert [fusion.searched * 40, fusion.equal * 40] == pytest.approx(expected)
    with pytest.raises(ValueError, match="include test clips"):
        fuse(test, test)


def test_only_an_explicit_fit_on_test_is_optimistic():
    """On scores that know nothing, honest figures stay at chance."""
    rng, honest, optimistic = np.random.default_rng(0), [], []
    for _ in range(20):
        y = rng.integers(2, size=60)
        noise = [Scores(rng.normal(size=(60, 2)), y) for _ in range(4)]
        default, fitted = fuse(noise), fuse(noise, fit_on_test=True)
        assert default.weights == [1] * 4
        assert "optimistic" in fitted.search
        honest.append(default.searched - default.equal)
        optimistic.append(fitted.searched - fitted.equal)
    assert abs(np.mean(honest)) < 0.025 < 0.05 < np.mean(optimistic)


def test_scores_join_by_id():
    first, second = streams()
    shuffled = second.take(np.random.default_rng(0).permutation(40))
    assert np.array_equal(join([first, shuffled])[1].values, second.values)
    assert fuse([shuffled, first]).searched == fuse([second, first]).searched


def test_scores_that_do_not_match_are_refused_with_counts():
    first, second = streams()
    bare = replace(second, names=None)
    cases = {
        "repeats 1 of its 40": replace(second, names=[*NAMES[:-1], NAMES[0]]),
        "lacks 2 of the first's 40 clip ids, and has 0": second.take(np.arange(38)),
        "lacks 1 .* has 1 others": replace(second, names=[*NAMES[:-1], "other"]),
        r"number of clips: \[40, 38\]": bare.take(np.arange(38)),
        "disagree on 40 of 40 labels": replace(bare, y=(bare.y + 1) % 5),
        "Logits cannot be fused": second.softmax(),
        "number of classes": replace(second, values=np.tile(second.values, 2)),
    }
    for message, other in cases.items():
        with pytest.raises(ValueError, match=message):
            fuse([first, other])
    with pytest.raises(ValueError, match="which order"):
        fuse([first, second.take(np.arange(40)[::-1]), replace(bare, y=None)])


@given(st.integers(1, 8), st.integers(0, 99))
def test_metrics_equal_plain_loops(classes, seed):
    (values,), y = noisy_scores(1, 30, classes, seed)
    values = values.round()
    metrics = Scores(values, y).metrics()
    ranked = np.argsort(-values, axis=1, kind="stable")
    assert metrics["accuracy"] == np.mean(ranked[:, 0] == y)
    assert metrics["top5"] == np.mean([y[i] in ranked[i, :5] for i in range(30)])
    for true, taken in itertools.product(range(classes), repeat=2):
        count = np.sum((y == true) & (ranked[:, 0] == taken))
        assert metrics["confusion"][true][taken] == count
        if true == taken:
            expected = count / np.sum(y == true) if true in y else None
            assert metrics["per_class"][str(true)] == expected


def test_each_tools_score_file(tmp_path):
    (scores,) = streams(1)
    rows, odds = list(scores.values), scores.softmax().values
    contents = {
        "stgcn": {f"{n}.skeleton": row for n, row in zip(NAMES, rows, strict=True)},
        "ctrgcn": {f"test_{i}": rows[i] for i in reversed(range(40))},
        "pyskl": list(odds),
        "mmaction2": [
            {"pred_score": torch.tensor(row), "gt_label": torch.tensor([y])}
            for row, y in zip(odds, scores.y, strict=True)
        ],
    }
    for tool, content in contents.items():
        (tmp_path / "scores.pkl").write_bytes(pickle.dumps(content))
        read = read_scores(tmp_path / "scores.pkl")
        is_logits = tool.endswith("gcn")
        assert read.kind == ("logits" if is_logits else "probabilities")
        assert np.array_equal(read.values, scores.values if is_logits else odds)
        assert read.names == (NAMES if tool == "stgcn" else None)
        assert (read.y is not None) == (tool == "mmaction2")


def test_each_kind_of_label_file(tmp_path):
    (scores,) = streams(1)
    y = scores.y.tolist()
    pairs = list(zip(NAMES, y, strict=True))
    replace(scores, y=None).save(tmp_path / "named.npz")
    np.save(tmp_path / "bare.npy", scores.values)
    np.save(tmp_path / "y.npy", y)
    np.savez(tmp_path / "y.npz", y_test=np.eye(5)[y])
    clips = [{"frame_dir": name, "label": label} for name, label in [("x", 0), *pairs]]
    annotations = {"split": {"train": ["x"], "val": NAMES}, "annotations": clips}
    (tmp_path / "y.pkl").write_bytes(pickle.dumps((NAMES, y)))
    (tmp_path / "y.pickle").write_bytes(pickle.dumps(annotations))
    texts = {
        "y.txt": "".join(f"{label:.18e}\n" for label in y),
        "y.list": "".join(f"{name} {label}\r\n" for name, label in pairs),
        "y.tsv": "".join(f"4\t{label}\n" for label in y),
        "y.csv": "\ufeffMy labels;;\n\nLabel;Name;Note\n"
        + "".join(f"{label},0;{name};a, b\n;;\n" for name, label in pairs),
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
    for source, labels in itertools.product(
        ["named.npz", "bare.npy"], tmp_path.glob("y.*")
    ):
        assert read_scores(tmp_path / source, labels).y.tolist() == y, labels

    (tmp_path / "z.txt").write_text("".join(f"{n},{k}\n" for n, k in pairs[::-1]))
    assert read_scores(tmp_path / "named.npz", tmp_path / "z.txt").y.tolist() == y
    for text, message in {
        "1\n2\n": "40 clips .* 2 labels",
        "5\n" * 40: "is 5, and the classes are 0 to 4",
        "1\nsit\n2\n": "line 2: 'sit'",
        "": "no column",
    }.items():
        (tmp_path / "z.txt").write_text(text)
        with pytest.raises(ReadError, match=rf"z\.txt.*{message}"):
            read_scores(tmp_path / "bare.npy", tmp_path / "z.txt")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


class TrapInTensor(Trap):
    def __reduce__(self):
        return torch.storage._load_from_bytes, (pickle.dumps(Trap(self.path)),)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize(
    "make", [Trap, TrapInTensor, lambda path: np.array([path], object)]
)
def test_a_pickle_runs_no_code(tmp_path, make):
    (tmp_path / "scores.pkl").write_bytes(pickle.dumps([make(str(tmp_path / "ran"))]))
    with pytest.raises(ReadError, match=r"scores\.pkl.*plain data"):
        read_scores(tmp_path / "scores.pkl")
    assert not (tmp_path / "ran").exists()


def test_real_score_files(real_data):
    folder = real_data("scores/tdgcn_dhg")
    files = [folder / f"{name}15.pkl" for name in ("joint", "bone", "motion")]
    fusion = fuse([read_scores(file, folder / "15.txt") for file in files])
    counts = [round(140 * share) for share in (*fusion.streams, fusion.equal)]
    assert counts == [136, 123, 127, 138]

    folder = real_data("scores/mmaction2")
    fusion = fuse([read_scores(folder / f"{name}.pkl") for name in ("joint", "bone")])
    assert [round(60 * share) for share in (*fusion.streams, fusion.equal)] == [
        55,
        56,
        56,
    ]
