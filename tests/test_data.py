import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from pyg_skeleton import Layout, SkeletonData
from tests.helpers import CHAIN, random_clip


def test_batches_hold_only_present_people(ntu):
    padded = np.random.default_rng(0).normal(size=(2, 6, 25, 3))
    padded[1] = 0
    clips = [SkeletonData.from_dense(padded, ntu, y=3), random_clip(ntu, people=2, y=1)]
    batch = next(iter(DataLoader(clips, batch_size=2)))

    assert batch.dense().shape == (3, 6, 25, 3)
    assert batch.dense().data_ptr() == batch.x.data_ptr()
    assert batch.dense()[1:].equal(clips[1].dense())
    assert batch.person_batch().tolist() == [0, 1, 1]
    assert batch.y.tolist() == [3, 1]
    assert batch.layout == ntu
    assert batch[1].dense().equal(clips[1].dense())
    assert batch.to("meta").person_batch().is_meta


def test_nan_is_missing_and_a_joint_at_zero_is_not():
    array = np.ones((3, 3, 2))
    array[0, 0], array[1, 1, 0], array[2] = 0, np.nan, 0
    clip = SkeletonData.from_dense(array, CHAIN)
    assert clip.dense_confidence().tolist() == [[[1, 1, 1], [1, 0, 1], [0, 0, 0]]]
    assert clip.dense()[0, 1, 1].tolist() == [0, 0]


def test_given_confidence_decides_who_is_present():
    confidence = torch.tensor([[[0, 0, 0]], [[0.5, 0, 1]]])
    array = torch.ones(2, 1, 3, 2)
    clip = SkeletonData.from_dense(array, CHAIN, confidence=confidence)
    assert clip.confidence.tolist() == [0.5, 0, 1]
    assert clip.x[:, 0].tolist() == [1, 0, 1]
    assert array.all()


def test_wrong_shapes_are_refused(ntu):
    with pytest.raises(ValueError, match=r"17 joints.*25"):
        SkeletonData.from_dense(np.ones((4, 17, 3)), ntu)
    with pytest.raises(ValueError, match="at least one frame"):
        SkeletonData.from_dense(np.ones((25, 3)), ntu)
    with pytest.raises(ValueError, match="confidence"):
        SkeletonData.from_dense(np.ones((4, 25, 3)), ntu, confidence=np.ones(25))


def test_mixed_batches_have_no_dense_view(ntu):
    lengths = [random_clip(ntu, frames=4), random_clip(ntu, frames=8)]
    with pytest.raises(ValueError, match="4 to 8 frames"):
        Batch.from_data_list(lengths).dense()
    layouts = [random_clip(ntu), random_clip(Layout.named("body25"))]
    with pytest.raises(ValueError, match="'ntu25' and 'body25'"):
        Batch.from_data_list(layouts).dense()
