"""A ranking's tables and pictures, for a paper."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mt_bench._utils.files import atomic_path, write_text
from mt_bench.reporting.pictures import styled

# LaTeX's default font has other glyphs in these places.
_OTHER_SIGNS = str.maketrans({"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"})
_TABLE = """\\begin{{table}}
\\centering
\\resizebox{{\\linewidth}}{{!}}{{%
{tabular}}}
\\end{{table}}
"""
_FIGURE = """\\begin{{figure}}
\\centering
\\includegraphics[width=\\linewidth]{{{name}.pdf}}
\\end{{figure}}
"""


def _cell(escaped: str) -> str:
    """Finish what pandas escaped. In braces, a row that starts with [ or * is no option of the line break before it."""
    return "{" + re.sub("-(?=-)", "-{}", escaped.translate(_OTHER_SIGNS)) + "}"


def _one_line(cell: object) -> str:
    return " ".join(str(cell).split())


def _tabular(table: pd.DataFrame) -> str:
    flat = table.map(_one_line).rename(columns=_one_line)
    style = flat.style.format(_cell, escape="latex").format_index(_cell, escape="latex", axis=1).hide(axis="index")
    return str(style.to_latex(hrules=True, column_format="l" + "r" * (table.shape[1] - 1)))


def write_latex(tables: list[pd.DataFrame], figures: Mapping[str, Figure], folder: Path) -> list[Path]:
    """Write ranking.tex, with a PDF beside it for each figure. Return the paths."""
    parts = ["% Needs the packages booktabs and graphicx.\n", *(_TABLE.format(tabular=_tabular(t)) for t in tables)]
    for name, figure in figures.items():
        with atomic_path(folder / f"{name}.pdf") as temporary, styled():
            figure.savefig(temporary, format="pdf", metadata={"CreationDate": None, "Creator": None})
        parts.append(_FIGURE.format(name=name))
    write_text(folder / "ranking.tex", "\n".join(parts))
    return [folder / "ranking.tex", *(folder / f"{name}.pdf" for name in figures)]
