import json
import pickle
import subprocess
import sys

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_skeleton import Layout
from pyg_skeleton.layout import num_partitions
from tests.helpers import AWKWARD, CHAIN, layouts

PARENTS = {
    "ntu25": "1 20 20 2 20 4 5 6 20 8 9 10 0 12 13 14 0 16 17 18 20 22 7 24 11",
    "ucla20": "1 2 2 2 2 4 5 6 2 8 9 10 0 12 13 14 0 16 17 18",
    "coco17": "0 0 0 1 2 0 0 5 6 7 8 5 6 11 12 13 14",
    "openpose18": "1 1 1 2 3 1 5 6 2 8 9 5 11 12 0 0 14 15",
    "shrec22": "0 0 1 2 3 4 1 6 7 8 1 10 11 12 1 14 15 16 1 18 19 20",
    "mediapipe33": "0 0 1 2 0 4 5 3 6 0 0 0 0 11 12 13 14 15 16 15 16 15 16 11 12 23 "
    "24 25 26 27 28 27 28",
}


def test_all_layouts_are_there():
    assert " ".join(Layout.names()) == (
        "body25 coco17 h36m17 halpe136 halpe26 hand21 mediapipe33 mediapipe75 ntu25 "
        "openpose18 shrec22 ucla20 wholebody133"
    )
    with pytest.raises(ValueError, match="ntu25"):
        Layout.named("ntu")


@pytest.mark.parametrize("name", Layout.names())
def test_built_in_layout(name):
    layout = Layout.named(name)
    assert name.endswith(str(layout.num_joints))
    assert nx.is_connected(layout.to_networkx())
    assert layout.mirror[layout.mirror].tolist() == list(range(layout.num_joints))
    body = layout.mirror.tolist()[:23] if layout.num_joints > 99 else layout.mirror
    for joint, other in enumerate(body):
        assert layout.degree[joint] == layout.degree[other]
    assert Layout.from_networkx(layout.to_networkx()).degree.equal(layout.degree)
    assert pickle.loads(pickle.dumps(layout)) == layout


@pytest.mark.parametrize(("name", "parents"), PARENTS.items())
def test_parents(name, parents):
    assert Layout.named(name).parents.tolist() == [int(p) for p in parents.split()]


def test_degree_and_centrality():
    assert CHAIN.degree.tolist() == [1, 2, 1]
    assert CHAIN.degree_centrality.tolist() == [0.5, 1, 0.5]


def test_spatial_partition_of_ntu_is_the_true_one(ntu):
    (source, target), edge_type, _ = ntu.partition("spatial")
    assert edge_type.bincount().tolist() == [25, 24, 24]
    assert ntu.parents[source[edge_type == 1]].equal(target[edge_type == 1])


def test_two_hop_partitions():
    def types(strategy):
        edge_index, edge_type, _ = CHAIN.partition(strategy, max_hop=2)
        return dict(
            zip(map(tuple, edge_index.t().tolist()), edge_type.tolist(), strict=True)
        )

    probes = [(1, 1), (1, 0), (0, 1), (2, 0), (0, 2)]
    assert [types("spatial")[edge] for edge in probes] == [0, 1, 2, 3, 4]
    assert [types("distance")[edge] for edge in probes] == [0, 1, 1, 2, 2]
    assert set(types("uniform").values()) == {0}


def test_cycles_components_and_a_joint_without_bones():
    assert AWKWARD.degree.tolist() == [2, 2, 3, 1, 1, 1, 0]
    assert AWKWARD.parents.tolist() == [0, 0, 0, 2, 4, 4, 6]
    # Both directions of the level bone (1, 2) count as inward.
    assert AWKWARD.partition()[1].bincount().tolist() == [7, 6, 4]


@given(
    layouts(), st.sampled_from(["uniform", "distance", "spatial"]), st.integers(1, 3)
)
def test_partition_is_a_mean_over_the_neighbourhood(layout, strategy, max_hop):
    edge_index, edge_type, edge_weight = layout.partition(strategy, max_hop)
    step = torch.eye(layout.num_joints)
    step[tuple(layout.edge_index)] = 1
    within = (torch.linalg.matrix_power(step, max_hop) > 0).float()
    matrix = torch.zeros_like(step).index_put(tuple(edge_index), edge_weight, True)
    torch.testing.assert_close(matrix, within / within.sum(0))
    assert edge_type.max() < num_partitions(strategy, max_hop)
    assert edge_index[:, : 2 * len(layout.bones)].equal(layout.edge_index)


@given(layout=layouts())
def test_json_round_trip(tmp_path_factory, layout):
    path = tmp_path_factory.mktemp("layout") / "layout.json"
    path.write_text(json.dumps(layout.to_dict()))
    assert Layout.from_json(path) == layout


def test_joints_by_name_from_a_file_and_a_graph(tmp_path):
    path = tmp_path / "chain.json"
    given = {
        "Joints": ["a", "b", "c"],
        "bones": [["a", "b"], [1.0, "2"]],
        "center": "a",
    }
    path.write_text(json.dumps(given), "utf-8-sig")
    assert Layout.from_json(path) == CHAIN
    assert Layout.from_networkx(nx.path_graph("abc"), name="chain") == CHAIN


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bones": [(0, 3)]}, r"bone \(0, 3\) refers to joint 3"),
        ({"bones": [(0, -1)]}, "joint -1"),
        ({"bones": [("a", "z")]}, "joint 'z'"),
        ({"bones": [(1, 1)]}, "joins 'b' to itself"),
        ({"bones": [(0, 1), (1, 0)]}, "'a' and 'b' is listed twice"),
        ({"bones": [(0, 1, 2)]}, "exactly two"),
        ({"joints": ["a", "b", "a"]}, "'a' is listed twice"),
        ({"joints": "abc"}, "must be a list"),
        ({"center": 7}, "'center' refers to joint 7"),
        ({"flip_pairs": [(0, 1), (1, 2)]}, "'b' is in more than one"),
        ({"spine": (0, 9)}, "'spine'"),
    ],
)
def test_invalid_layout(change, message):
    with pytest.raises(ValueError, match=message):
        Layout(**CHAIN.to_dict() | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"joints": ["a"], "edges": []}', "unknown keys.*edges"),
        ('{"joints": ["a"]}', "missing keys.*bones"),
        ('{"joints": ["a"],\n"bones": [', "line 2"),
        ("[" * 500_000, "nested too deeply"),
    ],
    ids=["unknown", "missing", "cut", "deep"],
)
def test_invalid_layout_file(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=rf"bad\.json.*{message}"):
        Layout.from_json(tmp_path / "bad.json")


def test_imports_stay_light():
    code = """
import sys, pyg_skeleton
assert "torch" not in sys.modules
import torch, torch_geometric, networkx
before = {name.partition(".")[0] for name in sys.modules}
import pyg_skeleton.nn
assert {name.partition(".")[0] for name in sys.modules} == before
import pyg_skeleton.prediction, pyg_skeleton.export
assert "accelerate" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
