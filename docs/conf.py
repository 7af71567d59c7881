"""The Sphinx settings of `make docs`.

The site's source is the whole repository, so a relative link leads to the same place on the site as in the Markdown.
The README is the front page, and its table of pages is the navigation.
"""

import inspect
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

DOCS = Path(__file__).resolve().parent
sys.path[:0] = [str(DOCS), str(DOCS.parent)]

from public_api import PUBLIC_MODULES, exported_by, public_methods, rival_estimators  # noqa: E402

project = "mt-bench"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "docs/api/*.rst", "reports/**.md"]
exclude_patterns = [".*", "build", "mlartifacts", "mlruns", "results"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
smartquotes = False  # they would turn the two hyphens of a flag into a dash
default_role = "literal"
add_module_names = False
autodoc_typehints = "none"
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
python_maximum_signature_line_length = 100

html_theme = "furo"
html_title = project
html_show_copyright = False
html_copy_source = False
html_static_path = ["static"]
html_css_files = ["site.css"]


def toctree(entries: list[str], caption: str = "") -> str:
    options = [":hidden:", ":glob:"]
    if caption:
        options.append(f":caption: {caption}")
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def navigation(readme: str) -> str:
    """One group of pages for each row of the table under the README's heading "Manual"."""
    manual = readme.partition("\n## Manual\n")[2]
    groups = []
    for caption, links in re.findall(r"(?m)^\| \*\*(.+?)\*\*(.*)$", manual):
        pages = re.findall(r"\[([^\]]+)\]\(([^)]+)\.md\)", links)
        groups.append(toctree([f"{title} <{page}>" for title, page in pages], caption))
    return "".join(groups)


def api_groups() -> dict[str, dict[str, Any]]:
    groups = {title: exported_by(module) for module, title in PUBLIC_MODULES.items()}
    return groups | {"Rivals and baselines": rival_estimators()}


def heading(title: str) -> str:
    return f"{title}\n{'=' * len(title)}\n"


def object_page(full_name: str, value: Any) -> str:
    module, _, name = full_name.rpartition(".")
    lines = [heading(name), f".. currentmodule:: {module}\n", f"`from {module} import {name}`\n"]
    if inspect.isclass(value):
        lines.append(f".. autoclass:: {name}\n")
        lines.extend(f"   .. automethod:: {method}" for method in public_methods(value))
    else:
        lines.append(f".. autofunction:: {name}")
    return "\n".join(lines) + "\n"


def group_page(title: str, full_names: list[str]) -> str:
    summary = [".. autosummary::", "   :nosignatures:", "", *(f"   ~{name}" for name in full_names), ""]
    pages = [".. toctree::", "   :hidden:", "", *(f"   {name}" for name in full_names), ""]
    return "\n".join([heading(title), *summary, *pages])


def group_file(title: str) -> str:
    return title.lower().replace(" ", "-")


def write_api_pages(app: Sphinx) -> None:
    """Write a page for each public name, and one for each group of them, into docs/api, which git ignores."""
    folder = DOCS / "api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for title, objects in api_groups().items():
        (folder / f"{group_file(title)}.rst").write_text(group_page(title, list(objects)), encoding="utf-8")
        for full_name, value in objects.items():
            (folder / f"{full_name}.rst").write_text(object_page(full_name, value), encoding="utf-8")


def prepare_page(app: Sphinx, page: str, source: list[str]) -> None:
    """Add what only the site has, so that the Markdown files need no Sphinx directives."""
    # In the repository, `api.md#mt_bench.audit` leads to api.md. On the site it leads to the object's own page.
    source[0] = re.sub(r"\]\([\w./]*api\.md(#mt_bench[\w.]+)\)", r"](\1)", source[0])
    if page == root_doc:
        source[0] += navigation(source[0])
    elif page == "docs/reference/api":
        groups = [f"/docs/api/{group_file(title)}" for title in api_groups()]
        source[0] += "\n".join(["", "## All names", "", "```{toctree}", ":maxdepth: 2", "", *groups, "```", ""])
    elif page == "docs/reference/results":
        source[0] += toctree(["/reports/**"])


def write_index(app: Sphinx, error: Exception | None) -> None:
    """A web server looks for index.html."""
    if error is None and app.builder.name == "html":
        shutil.copy(Path(app.outdir) / f"{root_doc}.html", Path(app.outdir) / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_api_pages)
    app.connect("source-read", prepare_page)
    app.connect("build-finished", write_index)
