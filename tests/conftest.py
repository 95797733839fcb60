import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from pyg_skeleton import Layout
from pyg_skeleton.cli import main
from pyg_skeleton.datasets import Splits, generate_ntu
from pyg_skeleton.training import train
from tests import actors

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("PYG_SKELETON_CACHE", str(folder))
    return folder


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def ntu():
    return Layout.named("ntu25")


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    return generate_ntu(tmp_path_factory.mktemp("generated"), 6, frames=(16, 24))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run that has learned the four actions of ``actors``."""
    folder = tmp_path_factory.mktemp("trained")
    data = Splits.open(
        actors.folders(folder / "clips", 12),
        layout="coco17",
        cache_dir=folder / "cache",
    )
    run = train(data, folder / "run", actors.QUICK, log=False)
    assert run.metrics["accuracy"] == 1
    return run.path


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its exit status and output."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert exited.value.code == status, output
        return output.out + output.err

    return run


@pytest.fixture
def real_data():
    """Maps a name to that file in the folder of real data, or skips."""

    def find(name):
        path = Path(os.environ.get("PYG_SKELETON_DATA", ""), name)
        if "PYG_SKELETON_DATA" not in os.environ or not path.exists():
            pytest.skip(f"needs {name} in the folder that PYG_SKELETON_DATA names")
        return path

    return find
