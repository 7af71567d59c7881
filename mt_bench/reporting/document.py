"""One document, written both as Markdown and as self-contained HTML. All text stays text in both."""

import base64
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from mt_bench.files import atomic_path, write_text

_PAGE = jinja2.Environment(autoescape=True, trim_blocks=True).from_string("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 1150px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #d5dae1 }
div { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; margin: 1em 0 }
th, td { padding: .25em .8em; text-align: left; white-space: nowrap }
th { border-bottom: 2px solid #d5dae1 }
tr:nth-child(even) { background: #f4f6f9 }
img { max-width: 100% }
</style></head><body><h1>{{ title }}</h1>
{% for kind, content in blocks %}
{% if kind == "heading" %}<h2>{{ content }}</h2>
{% elif kind == "text" %}<p>{{ content }}</p>
{% elif kind == "table" %}<div><table><tr>{% for name in content.columns %}<th>{{ name }}</th>{% endfor %}</tr>
{% for row in content.itertuples(index=False) %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>
{% else %}<img alt="{{ content[1] }}" src="data:image/png;base64,{{ encode(content[2]).decode() }}">
{% endif %}
{% endfor %}</body></html>
""")


def escape_markdown(text: object) -> str:
    flat = " ".join(str(text).split())
    return re.sub(r"([\\`*\[\]<>|&#$~!]|(?<!\w)_|_(?!\w))", r"\\\1", flat)


def markdown_table(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(escape_markdown, row)) + " |" for row in rows)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV in which no text can start a spreadsheet formula."""
    safe = table.map(lambda cell: f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell)
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def read_csv(path: Path) -> pd.DataFrame:
    """What `write_csv` wrote, with every cell as text."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False).fillna("")
    return table.replace(r"^'(?=[=+\-@\t\r])", "", regex=True)


@dataclass
class Document:
    title: str
    blocks: list[tuple[str, Any]] = field(default_factory=list)

    def heading(self, text: str) -> None:
        self.blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self.blocks.append(("text", text))

    def table(self, table: pd.DataFrame) -> None:
        self.blocks.append(("table", table))

    def figure(self, name: str, description: str, figure: Figure) -> None:
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=90)
        stem, taken = re.sub(r"[^A-Za-z0-9.-]+", "-", name).strip("-."), [c[0] for k, c in self.blocks if k == "figure"]
        file = f"{stem}.png" if f"{stem}.png" not in taken else f"{stem}-{len(taken)}.png"
        self.blocks.append(("figure", (file, description, picture.getvalue())))

    def write(self, folder: Path, stem: str = "report", *, html: bool = True) -> list[Path]:
        """Write `stem`.md with its pictures beside it, and `stem`.html. Return the paths."""
        parts, paths = [f"# {escape_markdown(self.title)}"], [folder / f"{stem}.md"]
        for kind, content in self.blocks:
            if kind == "figure":
                file, description, picture = content
                paths.append(folder / file)
                with atomic_path(paths[-1]) as temporary:
                    temporary.write_bytes(picture)
                parts.append(f"![{escape_markdown(description)}]({file})")
            else:
                parts.append(
                    markdown_table(content)
                    if kind == "table"
                    else "## " * (kind == "heading") + escape_markdown(content)
                )
        write_text(paths[0], "\n\n".join(parts) + "\n")
        if html:
            paths.append(folder / f"{stem}.html")
            write_text(paths[-1], _PAGE.render(title=self.title, blocks=self.blocks, encode=base64.b64encode))
        return paths
