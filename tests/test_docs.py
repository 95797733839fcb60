import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall(page.read_text("utf-8"))
    exec(compile("\n".join(blocks), page, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links_exist(cli, page):
    text = page.read_text("utf-8")
    for command, rest in re.findall(
        r"^ *pyg-skeleton (plot \w+|\w+)(.*)", text, re.MULTILINE
    ):
        usage = cli(*command.split(), "--help")
        assert all(option in usage for option in re.findall(r"--[\w-]+", rest))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [
                re.sub(r"[^\w -]", "", t).replace(" ", "-").lower() for t in titles
            ]
            assert anchor in slugs


def test_compose_layers_example(generated, tmp_path, capsys):
    example = runpy.run_path(
        str(ROOT / "examples" / "compose_layers.py"), run_name="demo"
    )
    (tmp_path / "clips").symlink_to(generated)
    example["main"](tmp_path, epochs=12)
    accuracy = re.search(r"([\d.]+)% \(generated", capsys.readouterr().out)
    assert float(accuracy[1]) > 40  # Chance is 10.


def test_own_network_example(tmp_path, capsys):
    onnx = pytest.importorskip("onnx")
    script = ROOT / "examples" / "own_network.py"
    assert len(script.read_text().splitlines()) < 80
    runpy.run_path(str(script), run_name="demo")["main"](tmp_path)
    accuracy = re.search(r"([\d.]+)% \(generated", capsys.readouterr().out)
    assert float(accuracy[1]) > 40  # Chance is 10.
    onnx.checker.check_model(tmp_path / "gated.onnx")
