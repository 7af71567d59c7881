"""Tables and pictures as LaTeX floats that fit the page, each with a caption and a label. All text stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mt_bench._utils.files import atomic_path, write_text
from mt_bench.reporting.pictures import styled

LATEX_FILE = "ranking.tex"
_MOST_ROWS = 40  # that fit on a page beside a caption
_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # LaTeX's default font has other glyphs in these places, or none.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\`{}",
        "µ": r"$\mu$",
        "±": r"$\pm$",
    }
)
# A starred float spans a page of two columns. The box shrinks a table only if it is too wide.
_TABLE = r"""\begin{table*}[tp]
\centering
\caption{%(caption)s}
\label{tab:%(name)s}
\smallskip
\footnotesize
\setlength{\tabcolsep}{4pt}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%(alignments)s}
\toprule
%(header)s
\midrule
%(body)s
\bottomrule
\end{tabular}}
\end{table*}
"""
_FIGURE = r"""\begin{figure*}[tp]
\centering
\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]{%(name)s.pdf}
\caption{%(caption)s}
\label{fig:%(name)s}
\end{figure*}
"""


@dataclass(frozen=True)
class Table:
    """Its label is tab:`name`. With more than `most_columns` beside the first, it goes on in further tables."""

    name: str
    caption: str
    cells: pd.DataFrame
    most_columns: int = 5


@dataclass(frozen=True)
class Picture:
    """Its label is fig:`name`, and its file `name`.pdf."""

    name: str
    caption: str
    figure: Figure


def write_latex(tables: Iterable[Table], pictures: Iterable[Picture], folder: Path) -> list[Path]:
    """Write ranking.tex, with a PDF beside it for each picture. Return the paths."""
    paths = [folder / LATEX_FILE]
    floats = [_table_float(part) for table in tables for part in _parts(table)]
    for picture in pictures:
        paths.append(folder / f"{picture.name}.pdf")
        with atomic_path(paths[-1]) as temporary, styled():
            picture.figure.savefig(temporary, format="pdf", metadata={"CreationDate": None, "Creator": None})
        floats.append(_FIGURE % {"name": picture.name, "caption": _escaped(picture.caption)})
    write_text(paths[0], "\n".join(["% Needs the packages booktabs and graphicx.\n", *floats]))
    return paths


def _parts(table: Table) -> list[Table]:
    """The table in pieces that each fit a page, and repeat its first column. An empty table has none."""
    n_rows, n_columns = table.cells.shape
    corners = list(product(range(0, n_rows, _MOST_ROWS), range(1, n_columns, table.most_columns)))
    parts = []
    for number, (top, left) in enumerate(corners, 1):
        columns = [0, *range(left, min(left + table.most_columns, n_columns))]
        cells = table.cells.iloc[top : top + _MOST_ROWS, columns]
        name = table.name if number == 1 else f"{table.name}-{number}"
        caption = table.caption
        if len(corners) > 1:
            first_sentence, *_ = caption.split(". ")
            caption = caption if number == 1 else f"{first_sentence.removesuffix('.')}."
            caption += f" Part {number} of {len(corners)}."
        parts.append(Table(name, caption, cells))
    return parts


def _table_float(table: Table) -> str:
    return _TABLE % {
        "name": table.name,
        "caption": _escaped(table.caption),
        "alignments": "l" * table.cells.shape[1],  # so that the figures line up, whether or not an interval follows
        "header": _row(table.cells.columns),
        "body": "\n".join(map(_row, table.cells.to_numpy())),
    }


def _row(cells: Iterable[object]) -> str:
    """In braces, a cell that starts with [ or * is no option of the line break before it. An empty one is a dash."""
    return " & ".join("{" + (_escaped(cell) or "--") + "}" for cell in cells) + r" \\"


def _escaped(text: object) -> str:
    one_line = " ".join(str(text).split())
    return re.sub("-(?=-)", "-{}", one_line.translate(_ESCAPES))
