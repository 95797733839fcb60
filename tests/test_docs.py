import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/layers.md", "docs/data.md"])
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall((ROOT / page).read_text("utf-8"))
    assert blocks
    exec(compile("\n".join(blocks), page, "exec"), {})


def test_compose_layers_example(generated, tmp_path, capsys):
    example = runpy.run_path(
        str(ROOT / "examples" / "compose_layers.py"), run_name="demo"
    )
    (tmp_path / "clips").symlink_to(generated)
    example["main"](tmp_path, epochs=12)
    accuracy = re.search(r"([\d.]+)% \(generated", capsys.readouterr().out)
    assert float(accuracy[1]) > 40  # Chance is 10.
