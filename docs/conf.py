"""Sphinx's settings. The site's first page is the README."""

from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

from pyg_skeleton import __version__

project, release = "pyg_skeleton", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", project, False
html_math_renderer = "mathml"
myst_heading_anchors = 3

add_module_names = False
autodoc_default_options = {"members": True, "show-inheritance": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_custom_sections = ["Shapes"]
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

ROOT = Path(__file__).parents[1]
FROM_ROOT = {"index": "README.md", "changelog": "CHANGELOG.md"}
MOVED = {"](docs/": "](", "](examples/": "](../examples/", "](CHANGELOG": "](changelog"}


def add_root_page(app, name, source):
    if name in FROM_ROOT:
        text = (ROOT / FROM_ROOT[name]).read_text("utf-8")
        for old, new in MOVED.items():
            text = text.replace(old, new)
        source[0] = f"{text}\n{source[0]}"


def skip_helpers(app, owner, name, member, skip, options):
    """As in PyG's reference, a layer shows how it is called, and not how it works."""
    module = getattr(getattr(member, "fget", member), "__module__", "")
    is_layer = owner == "class" and str(module).startswith("pyg_skeleton.nn")
    return True if is_layer and name not in ("forward", "uses_dense") else None


def write_mathml(writer, node):
    """Browsers draw MathML themselves, where MathJax would come from the network."""
    writer.body.append(tex2mathml(node.astext(), isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app):
    app.connect("source-read", add_root_page)
    app.connect("autodoc-skip-member", skip_helpers)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
