import re
import runpy
import shlex
import sys
from importlib import import_module
from inspect import isclass, isroutine
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"^(?:<!-- ([^\n]*) -->\n)?```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE
)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDES = "tutorial", "evaluation", "events", "extending", "reproducing", "deployment"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_code_blocks_run(page, cli, tmp_path, monkeypatch):
    """A guide's commands run too, between its Python blocks, with one epoch."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    names = {}
    for note, language, code in BLOCK.findall(page.read_text("utf-8")):
        if note.startswith("saved as "):
            Path(note.split()[-1]).write_text(code)
        elif note != "not run" and language == "python":
            exec(compile(code, page, "exec"), names)
        elif note != "not run" and page.stem in GUIDES:
            for line in code.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "python":
                    exec(arguments[1], {})
                else:
                    cli(*arguments, *["--epochs", "1"] * (arguments[0] == "train"))


def test_the_reference_covers_each_public_package():
    pages = {page.stem for page in ROOT.glob("docs/reference/*.rst")}
    files = ROOT.glob("pyg_skeleton/[!_]*/__init__.py")
    for package in {file.parent.name for file in files} - {"cli"}:
        assert package in pages
        module = import_module(f"pyg_skeleton.{package}")
        public = (getattr(module, name) for name in getattr(module, "__all__", []))
        assert all(own.__doc__ for own in public if isroutine(own) or isclass(own))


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


@pytest.mark.slow
def test_own_network_example(tmp_path, capsys):
    onnx = pytest.importorskip("onnx")
    script = ROOT / "examples" / "own_network.py"
    assert len(script.read_text().splitlines()) < 80
    runpy.run_path(str(script), run_name="demo")["main"](tmp_path)
    accuracy = re.search(r"([\d.]+)% \(generated", capsys.readouterr().out)
    assert float(accuracy[1]) > 40  # Chance is 10.
    onnx.checker.check_model(tmp_path / "gated.onnx")
