"""Tables 3.1 to 3.6 with the thesis's settings, ours beside the published figure."""

from pathlib import Path

import pandas as pd

from benchmarks import thesis
from mt_bench._utils.words import number
from mt_bench.reporting import tables
from mt_bench.reporting.document import Document
from mt_bench.tracking.logged import Logged

_ONE_ALPHA = "--methods mlp,sbr,lattice,mt-0.1 --folds 1"
COMMANDS = [
    f"--profile thesis {flags}"
    for flags in (
        "--tasks synthetic,restaurants",
        "--tasks cars-unaugmented --methods sbr,mt",
        f"--tasks law-partial,default-partial,law-full {_ONE_ALPHA}",
        "--tasks cars",
        "--tasks puzzles",
        f"--tasks default-full {_ONE_ALPHA}",
    )
]


def side_by_side(rows: pd.DataFrame, metric: str, published: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for method, folds in rows.groupby("method", sort=False):
        theirs = published.reindex([method]).iloc[0]
        line = {"method": method, "folds": len(folds)}
        for name, digits in ((f"test_{metric}", 4), (f"val_{metric}", 4), ("avg_violation", 2), ("pct_violation", 2)):
            ours = tables.mean_sd(folds[name]) if name.startswith("test_") else number(folds[name].mean(), digits)
            line[name] = f"{ours} ({number(theirs[name], digits) or 'none'})"
        line["seconds"] = (
            f"{folds['fit_cpu_seconds'].mean():.0f} ({number(round(theirs['fit_seconds'], 0), 5) or 'none'})"
        )
        lines.append(line)
    return pd.DataFrame(lines)


def write(logged: Logged, folder: Path) -> None:
    document = Document("The thesis's tables, reproduced")
    tasks = tables.by_task(logged.results)
    published = thesis.published()
    document.text(
        "Made by the command: make reproduction. Each cell is our figure, with the published one in brackets. "
        "The thesis's figures are five-fold means; the folds column says how many of those folds we ran. "
        "On law and default we ran one fold and α 0.1 only. "
        "Our seconds are CPU time on one core, and the thesis's are from a "
        "laptop. Its violations under 1e-5 are shown as 0. differences.md explains where the two disagree."
    )
    for task, table_number in thesis.TABLES.items():
        document.heading(f"Table {table_number}: {task}")
        if task in tasks:
            document.table(side_by_side(tasks[task][1], tasks[task][0], published.loc[task]))
        else:
            document.text("Not run.")
    document.write(folder, "README", html=False)
