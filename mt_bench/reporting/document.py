"""One document, written both as Markdown and as self-contained HTML. All text stays text in both."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from mt_bench._utils.console import printable
from mt_bench._utils.files import atomic_path, write_text
from mt_bench._utils.words import escape_markdown, markdown_table
from mt_bench.reporting import page
from mt_bench.reporting.charts import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMULA_START = r"[\t\r]|\s*[=+\-@]"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV in which no text can start a spreadsheet formula."""
    safe = table.map(_without_formula).rename(columns=_without_formula)
    # The csv module quotes a cell only for the characters that end its lines, and a bare carriage return would
    # start a new row in a spreadsheet.
    has_return = any("\r" in cell for cell in (*safe.columns, *safe.to_numpy().ravel()) if isinstance(cell, str))
    write_text(path, safe.to_csv(index=False, lineterminator="\r\n" if has_return else "\n"))


def _without_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA_START, cell) else cell


def read_csv(path: Path) -> pd.DataFrame:
    """What `write_csv` wrote, with every cell as text."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False).fillna("")
    apostrophe = re.compile(f"^'(?={_FORMULA_START})")
    return table.replace(apostrophe, "", regex=True).rename(columns=lambda name: apostrophe.sub("", name))


@dataclass(frozen=True)
class _Charts:
    file: str
    description: str
    charts: Sequence[Chart]
    picture: "Figure | None"


@dataclass
class Document:
    title: str
    blocks: list[tuple[str, Any]] = field(default_factory=list)

    def heading(self, text: str) -> None:
        self.blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self.blocks.append(("text", text))

    def verdict(self, text: str, *, is_alarm: bool) -> None:
        self.blocks.append(("verdict", (text, is_alarm)))

    def points(self, points: Iterable[tuple[str, str]]) -> None:
        """A list, each item of which leads with a name."""
        self.blocks.append(("points", list(points)))

    def table(self, table: pd.DataFrame) -> None:
        self.blocks.append(("table", table))

    def charts(self, name: str, description: str, charts: Sequence[Chart], picture: "Figure | None" = None) -> None:
        """Markdown gets them as one picture: `picture`, or else the charts side by side."""
        if not charts:
            return
        stem = re.sub(r"[^A-Za-z0-9.-]+", "-", name).strip("-.")
        taken = [drawn.file for drawn in self._charts]
        file = f"{stem}.png" if f"{stem}.png" not in taken else f"{stem}-{len(taken)}.png"
        self.blocks.append(("charts", _Charts(file, description, charts, picture)))

    @property
    def _charts(self) -> list[_Charts]:
        return [content for kind, content in self.blocks if kind == "charts"]

    def words(self) -> Iterator[str]:
        """Each text, column name, cell and axis title so far."""
        for kind, content in self.blocks:
            if kind == "table":
                yield from map(str, (*content.columns, *content.to_numpy().ravel()))
            elif kind == "charts":
                yield from (axis.title for chart in content.charts for axis in (chart.x, chart.y))
            elif kind == "points":
                yield from (text for _, text in content)
            elif kind == "text":
                yield content

    def write(self, folder: Path, stem: str = "report", *, html: bool = True) -> list[Path]:
        """Write `stem`.md with its pictures beside it, and `stem`.html. Return the paths."""
        from mt_bench.reporting import pictures

        paths = [folder / f"{stem}.md"]
        for drawn in self._charts:
            paths.append(folder / drawn.file)
            picture = drawn.picture or pictures.draw(drawn.charts)
            with atomic_path(paths[-1]) as temporary, pictures.styled():
                picture.savefig(temporary, format="png", dpi=90)
        parts = [f"# {escape_markdown(self.title)}", *(_markdown(*block) for block in self.blocks)]
        write_text(paths[0], printable("\n\n".join(parts)) + "\n")
        if html:
            paths.append(folder / f"{stem}.html")
            self.write_page(paths[-1])
        return paths

    def write_page(self, path: Path) -> None:
        write_text(path, page.render(self.title, self.blocks))


def _markdown(kind: str, content: Any) -> str:
    match kind:
        case "table":
            return markdown_table(content)
        case "charts":
            return f"![{escape_markdown(content.description)}]({content.file})"
        case "points":
            return "\n".join(f"- **{escape_markdown(lead)}:** {escape_markdown(text)}" for lead, text in content)
        case "verdict":
            return f"**{escape_markdown(content[0])}**"
        case "heading":
            return f"## {escape_markdown(content)}"
    return escape_markdown(content)
