import gzip
import os
import pickle
import shutil
import signal
import subprocess
import sys
import warnings
import zipfile
from collections import Counter

import pytest
from torch_geometric.loader import DataLoader

import pyg_skeleton.transforms as T
from pyg_skeleton.datasets import NTU, NWUCLA, generate_ntu
from pyg_skeleton.io import ReadError, read
from tests.helpers import ntu_text, walker

pytestmark = pytest.mark.filterwarnings("ignore:.*differs from the standard")
NAMES = ["S001C001P001R001A001", "S001C002P002R001A002", "S002C003P003R002A060"]
LIST = "NTU_RGBD_samples_with_missing_skeletons.txt"


def write_clip(folder, name, speed=0.05):
    text = ntu_text([[(1, pose)] for pose in walker(3, speed)])
    (folder / f"{name}.skeleton").write_text(text)


@pytest.fixture
def raw(tmp_path):
    folder = tmp_path / "raw"
    folder.mkdir()
    for name in NAMES:
        write_clip(folder, name)
    return folder


def stores(cache):
    return list(cache.glob("*/*/index.json"))


@pytest.mark.parametrize(
    ("protocol", "train", "test"),
    [
        ("xsub60", 40_091, 16_487),
        ("xview60", 37_646, 18_932),
        ("xsub120", 63_026, 50_919),
        ("xset120", 54_468, 59_477),
    ],
)
def test_official_split_sizes(real_data, protocol, train, test):
    packed = real_data("ntu_names/ntu120_valid_names.txt.gz").read_bytes()
    names = gzip.decompress(packed).decode().split()
    sizes = Counter(NTU.split_of(name, protocol) for name in names)
    assert (sizes["train"], sizes["test"]) == (train, test)


def test_the_official_lists_are_applied(real_data, raw):
    for name in "S001C002P005R002A008", "S018C001P008R001A061":
        write_clip(raw, name)
    for path in real_data("ntu_names").glob("*.txt"):
        shutil.copy(path, raw)
    assert NTU(raw).names == NAMES[:2]
    assert NTU(raw, "xsub120").names == [*NAMES[:2], "S018C001P008R001A061"]


def test_clips_equal_the_files(generated):
    train, test = NTU(generated, num_workers=2), NTU(generated, split="test")
    assert (len(train), len(test), train.num_classes) == (120, 60, 60)
    assert set(train.num_people.tolist()) == {1, 2}
    assert train.generated
    for clip in [*train[::7], test[-1]]:
        assert clip.dense().equal(read(generated / f"{clip.name}.skeleton").dense())
        assert clip.y.item() == int(clip.name[-3:]) - 1
    shuffled = train.shuffle()[:5]
    assert shuffled.names == [clip.name for clip in shuffled]
    assert shuffled.y.tolist() == [clip.y.item() for clip in shuffled]


def test_protocols(raw):
    write_clip(raw, "S018C001P045R001A061")
    assert NTU(raw, "xview60", "test").names == NAMES[:1]
    assert NTU(raw, "xsub60", "test").names == NAMES[2:]
    assert NTU(raw, "xset120").y.tolist() == [59, 60]
    with pytest.raises(ValueError, match="xsub60"):
        NTU(raw, "cs")


def test_zip_archives_and_stray_files(raw, tmp_path):
    for stray in "README.md", ".DS_Store", f"._{NAMES[0]}.skeleton":
        (raw / stray).write_bytes(b"\xff")
    (tmp_path / "zips").mkdir()
    archive = shutil.make_archive(
        tmp_path / "zips" / "skeletons", "zip", tmp_path, "raw"
    )
    for root in raw, archive, tmp_path / "zips", tmp_path:
        dataset = NTU(root)
        assert dataset.names == NAMES[:2]
        assert dataset[1].x.equal(read(raw / f"{NAMES[1]}.skeleton").x)


def test_damaged_archives(raw, tmp_path):
    path = tmp_path / "broken.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(raw / f"{NAMES[0]}.skeleton", f"{NAMES[0]}.skeleton")
    content = path.read_bytes()
    path.write_bytes(content.replace(b"100.5", b"100.6"))
    with pytest.raises(ReadError, match=rf"broken\.zip/{NAMES[0]}.*CRC"):
        NTU(path)
    path.write_bytes(content[:100])
    with pytest.raises(ReadError, match=r"broken\.zip"):
        NTU(path)


def test_two_versions_of_a_clip_are_refused(raw):
    (raw / "copy").mkdir()
    write_clip(raw / "copy", NAMES[0])
    assert len(NTU(raw)) == 2
    write_clip(raw / "copy", NAMES[0], speed=1)
    with pytest.raises(ReadError, match="two versions"):
        NTU(raw)


@pytest.mark.parametrize("place", [".", ".."])
def test_missing_skeleton_list(raw, place):
    with pytest.warns(UserWarning, match="differs from the standard.*github.com"):
        assert len(NTU(raw)) == 2
    (raw / place / LIST).write_text(f"1 of the samples is incomplete.\n\n{NAMES[0]}\n")
    (raw / f"{NAMES[0]}.skeleton").write_text("broken")
    with warnings.catch_warnings(action="error"):
        assert NTU(raw).names == NAMES[1:2]
    with (
        pytest.warns(UserWarning, match="NTU_RGBD120"),
        pytest.warns(UserWarning, match="s018_to_s032"),
    ):
        NTU(raw, "xsub120")


@pytest.mark.parametrize(("cls", "source"), [(NTU, "rose1"), (NWUCLA, "CTR-GCN")])
def test_no_data(cls, source, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"absent.*{source}.*put"):
        cls(tmp_path / "absent")


def test_prepares_once_and_notices_changes(raw, cache):
    before = NTU(raw)[0].x
    (index,) = stores(cache)
    written = index.stat().st_mtime_ns
    NTU(raw, "xview60", "test")
    assert index.stat().st_mtime_ns == written

    path = raw / f"{NAMES[0]}.skeleton"
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    path.write_text(path.read_text().replace(" 2.9", " 1.9"), newline="\r\n")
    os.utime(path, ns=times)
    assert not NTU(raw)[0].x.equal(before)
    path.unlink()
    assert len(NTU(raw)) == 1
    assert len(stores(cache)) == 1


@pytest.mark.parametrize("name", ["clips.bin", "index.json"])
def test_a_truncated_store_is_prepared_again(raw, cache, name):
    expected = NTU(raw, split="test")[0].x
    os.truncate(next(cache.glob(f"*/*/{name}")), 20)
    assert NTU(raw, split="test")[0].x.equal(expected)


def test_all_bad_files_are_named_and_nothing_is_stored(raw, cache):
    for name in NAMES[1:]:
        (raw / f"{name}.skeleton").write_text("3\n1\n")
    with pytest.raises(
        ReadError, match=rf"(?s)2 of the 3.*{NAMES[1]}.*line 2.*{NAMES[2]}"
    ):
        NTU(raw)
    assert not list(cache.glob("*/*"))


def test_a_killed_preparation_leaves_nothing_complete(generated, cache):
    code = f"""
import itertools, os, signal
from pyg_skeleton.datasets import ntu
parse, calls = ntu.parse_ntu, itertools.count()
def parse_until_killed(content):
    if next(calls) == 100:
        os.kill(os.getpid(), signal.SIGKILL)
    return parse(content)
ntu.parse_ntu = parse_until_killed
ntu.NTU({str(generated)!r}, num_workers=0)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert list(cache.glob("*/*.partial/clips.bin"))
    assert not stores(cache)
    assert len(NTU(generated)) == 120
    assert not list(cache.glob("*/*.partial"))


def test_spawned_workers_get_a_small_pickle(generated, raw):
    small, large = (NTU(root, transform=T.Resample(4)) for root in (raw, generated))
    expected = large[0].x
    assert len(pickle.dumps(large)) <= len(pickle.dumps(small))
    loader = DataLoader(large, 120, num_workers=1, multiprocessing_context="spawn")
    assert next(iter(loader))[0].x.equal(expected)


def test_generation_is_seeded_and_spares_other_files(raw, tmp_path):
    first, again, other = (
        generate_ntu(tmp_path / name, 1, (4, 6), seed) / "S002C001P001R001A055.skeleton"
        for name, seed in [("a", 0), ("b", 0), ("c", 1)]
    )
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()
    with pytest.raises(FileExistsError):
        generate_ntu(raw)


def test_real_nw_ucla(real_data, tmp_path):
    archive = real_data("nw_ucla.zip")
    train, test = NWUCLA(archive), NWUCLA(archive, "test")
    assert train.y.bincount().tolist() == [102, 102, 96, 124, 101, 102, 99, 99, 98, 97]
    assert test.y.bincount().tolist() == [48, 50, 45, 49, 47, 47, 43, 43, 47, 45]
    assert max(clip.num_frames for clip in train) == 201
    seen = {clip.x.numpy().tobytes() for clip in train}
    assert sum(clip.x.numpy().tobytes() in seen for clip in test) == 95

    shutil.unpack_archive(archive, tmp_path)
    view = NWUCLA(tmp_path / "all_sqe", views=[1])
    assert len(view) == 516
    assert view[0].x.equal(train[0].x)


def test_generated_clips_never_mix_with_real_ones(raw):
    generate_ntu(raw / "demo", 1, (2, 3))
    with pytest.raises(ValueError, match="demo has generated clips"):
        NTU(raw)


def test_an_open_data_set_outlives_its_store(raw):
    expected, dataset = read(raw / f"{NAMES[0]}.skeleton").x, NTU(raw)
    write_clip(raw, NAMES[0], speed=1)
    NTU(raw)
    assert dataset[0].x.equal(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_script_needs_no_main_guard(generated, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from pyg_skeleton.datasets import NTU\n"
        f"print(len(NTU({str(generated)!r}, num_workers=2)))\n"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], capture_output=True, env=env)
    assert done.stdout.split() == [b"120"]
