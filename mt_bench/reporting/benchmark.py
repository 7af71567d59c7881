"""The report of a benchmark."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd

from mt_bench.reporting import plots, ranking_plots, tables
from mt_bench.reporting.comparison import PUBLISHED_BLOCKS, Comparison, compare
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.latex import write_latex
from mt_bench.reporting.published import among_published, write_scores
from mt_bench.reporting.ranking import LEAST_TASKS_FOR_INTERVALS, Ranking, rank
from mt_bench.tracking.reading import Logged

READING_GUIDE = (
    "Scores are mean ± sd over folds. A loss ratio has its 95% interval from a paired bootstrap over the test rows. "
    "That allows for the luck of those rows, but not for that of another training set, nor for the number of "
    "comparisons. A method is 'best' if every other is clearly 'behind' it. 'tied' marks a leading group that the "
    "test cannot separate. A worse but noisier method is 'unclear', and the first then only 'leads'. Violations are "
    "measured on fresh probes around the test rows: avg_violation is in label units, and pct_violation is a share "
    "from 0 to 1."
)


def write_report(logged: Logged, folder: Path, published: Logged | None = None) -> tuple[list[Path], Ranking | None]:
    """Write results.csv, scores.csv, report.md with its pictures, report.html and ranking.tex.

    The first two hold `logged` alone. The report ranks it among any `published` results.
    """
    write_csv(tables.results_table(logged.results), folder / "results.csv")
    paths = [folder / "results.csv", write_scores(logged, folder)]
    logged = among_published(logged, published) if published else logged
    document, tasks, comparisons = Document("mt-bench results"), tables.by_task(logged.results), compare(logged)
    colours = plots.palette(result.job.label for result in logged.results if result.status == "ok")
    with mpl.rc_context(plots.STYLE):
        if ranking := rank(comparisons.values()):
            document.heading("Which is best?")
            paths += add_ranking(document, ranking, colours, folder)
            if others := [task for task in comparisons if task not in ranking.losses.index]:
                document.text(f"Not every method was run on {', '.join(others)}, which this leaves out.")
            if others := [method for method in colours if method not in ranking.losses]:
                document.text(f"This leaves out {', '.join(others)}, for want of results on these tasks.")
        elif len(comparisons) == 1:
            document.heading("Which is best?")
            document.table(tables.standings_table(*comparisons.values()))
        add_method(document, logged)
        if constrained := {task: found for task, found in tasks.items() if plots.violation_column(found[1])}:
            document.heading("Score against violation")
            document.text("Up and to the left is better.")
            figure = plots.score_against_violation(constrained, colours)
            document.figure("score-against-violation", "Score against violation", figure)
        for task, (metric, rows) in tasks.items():
            add_task(document, task, metric, rows, comparisons.get(task))
            details = {method: found for (name, method), found in logged.details.items() if name == task}
            if drawn := plots.densities(details) or plots.task_details(details, metric, tables.measures(rows), colours):
                document.figure(f"task-{task}", f"The first fold of {task}", drawn)
    return [*paths, *document.write(folder)], ranking


def add_ranking(document: Document, ranking: Ranking, colours: Mapping[str, Any], folder: Path) -> list[Path]:
    """Add its tables and pictures, and write them to `folder` as LaTeX too."""
    enough = len(ranking.losses) >= LEAST_TASKS_FOR_INTERVALS
    document.table(overall := ranking.table())
    document.text(
        f"The loss ratio is a geometric mean over tasks. It and the wins are against {ranking.yardstick}; a win or a "
        "loss is clear when that task's own interval supports it. A method ranks last on a task that it did not "
        "finish, which its ratio and costs leave out. "
        + ("Brackets hold 95% intervals from resampling the tasks." if enough else "So few tasks allow no intervals.")
    )
    figures = {"critical-difference": ranking_plots.critical_difference_diagram(ranking, colours)}
    document.figure("critical-difference", "Critical-difference diagram", figures["critical-difference"])
    if any(comparison.has_ratios for comparison in ranking.comparisons):
        figures["loss-against-time"] = ranking_plots.loss_against_time(ranking, colours)
        document.figure("loss-against-time", "Loss against time", figures["loss-against-time"])
    document.text(f"The loss of {ranking.yardstick}, and each other as a ratio to it. A star marks a clear difference.")
    document.table(by_task := ranking.losses_table())
    return write_latex([overall, by_task], figures, folder)


def add_method(document: Document, logged: Logged) -> None:
    """Say what was run, what is missing, and how to read the tables."""
    document.heading("What was run")
    document.table(tables.origins_table(logged))
    if logged.run_ids:
        document.text(" ".join(f"Run {at} is {run_id} in MLflow." for at, run_id in enumerate(logged.run_ids, 1)))
    for line in [*tables.problems(logged.results), *tables.absences(logged)]:
        document.text(line)
    in_blocks = any("block" in rows for rows in logged.losses.values())
    blocks = f" Published scores hold their rows in {PUBLISHED_BLOCKS} random blocks, so those are what is resampled."
    document.text(READING_GUIDE + blocks * in_blocks)


def add_task(document: Document, task: str, metric: str, rows: pd.DataFrame, comparison: Comparison | None) -> None:
    document.heading(task)
    document.table(tables.task_table(rows, metric, comparison))
    if comparison and len(comparison.folds) < rows["fold"].nunique():
        document.text(f"Ratios and standings use only the {len(comparison.folds)} fold(s) that all methods share.")
    if comparison and comparison.draws.shape[1] < len(comparison.losses):
        document.text("Some of these results were logged without each row's loss. Run them again to get standings.")
