"""The report of a benchmark."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mt_bench._utils.words import listed
from mt_bench.reporting import charts, pictures, ranking_plots, tables, task_charts
from mt_bench.reporting.charts import Look
from mt_bench.reporting.comparison import PUBLISHED_BLOCKS, Comparison, compare, outside_bounds
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.glossary import add_glossary
from mt_bench.reporting.latex import write_latex
from mt_bench.reporting.published import among_published, write_scores
from mt_bench.reporting.ranking import LEAST_TASKS_FOR_INTERVALS, Ranking, rank
from mt_bench.tracking.reading import Logged

_MOST_CURVES, _MOST_STATED = 60, 60


def write_report(logged: Logged, folder: Path, published: Logged | None = None) -> tuple[list[Path], Ranking | None]:
    """Write results.csv, scores.csv, report.md with its pictures, report.html and ranking.tex.

    The first two hold `logged` alone. The report ranks it among any `published` results.
    """
    write_csv(tables.results_table(logged.results), folder / "results.csv")
    paths = [folder / "results.csv", write_scores(logged, folder)]
    logged = among_published(logged, published) if published else logged
    document, tasks, comparisons = Document("mt-bench results"), tables.by_task(logged.results), compare(logged)
    looks = charts.looks(result.job.label for result in logged.results if result.status == "ok")
    if tasks:
        document.heading("Which is best?")
        document.points(
            (task, tables.answer(rows, metric, comparisons.get(task))) for task, (metric, rows) in tasks.items()
        )
    if unfinished := sum(result.status == "failed" for result in logged.results) + len(logged.missing):
        document.verdict(f"{unfinished} job(s) failed or are missing. See 'What was run'.", is_alarm=True)
    if ranking := rank(comparisons.values()):
        paths += add_ranking(document, ranking, looks, folder)
        if others := [task for task in comparisons if task not in ranking.losses.index]:
            document.text(f"Not every method was run on {', '.join(others)}, which this leaves out.")
        if others := [method for method in looks if method not in ranking.losses]:
            document.text(f"This leaves out {', '.join(others)}, for want of results on these tasks.")
    elif len(comparisons) == 1:
        document.table(tables.standings_table(*comparisons.values()))
    add_scores(document, tasks)
    for task, (metric, rows) in tasks.items():
        details = {method: found for (name, method), found in logged.details.items() if name == task}
        stated = next(
            (list(found["constraints"]["constraint"]) for found in details.values() if "constraints" in found), []
        )
        add_task(document, task, metric, rows, comparisons.get(task), stated)
        responses = task_charts.responses(details, looks)
        if len(responses) > _MOST_CURVES:
            document.text(f"The first {_MOST_CURVES} of its {len(responses):,} constrained features are drawn.")
        drawn = task_charts.progress(details, metric, tables.measures(rows), looks) + responses[:_MOST_CURVES]
        if drawn := drawn + task_charts.densities(details):
            document.text("The charts show the first fold.")
            document.charts(f"task-{task}", f"The first fold of {task}", drawn)
    add_method(document, logged)
    add_glossary(document)
    return [*paths, *document.write(folder)], ranking


def add_ranking(document: Document, ranking: Ranking, looks: Mapping[str, Look], folder: Path) -> list[Path]:
    """Add its tables and pictures, and write them to `folder` as LaTeX too."""
    enough = len(ranking.losses) >= LEAST_TASKS_FOR_INTERVALS
    document.table(overall := ranking.table())
    document.text(
        "The best mean rank comes first. The loss ratio is a geometric mean over tasks, and lower is better. It and "
        f"the wins are against {ranking.yardstick}; a win or a loss is clear when that task's own interval supports "
        "it. A method ranks last on a task that it did not finish, which its ratio and costs leave out. "
        + ("Brackets hold 95% intervals from resampling the tasks." if enough else "So few tasks allow no intervals.")
    )
    if any(comparison.outside for comparison in ranking.comparisons):
        document.text("On a task with a DIDI or balance bound, a method that misses it ranks after those that meet it.")
    figures = {(name := "critical-difference"): ranking_plots.critical_difference_diagram(ranking, looks)}
    document.charts(name, "Critical-difference diagram", [ranking_plots.mean_ranks(ranking)], figures[name])
    if math.isfinite(ranking.loss_ratio(ranking.yardstick).value):  # else the charts would be empty
        figures[name := "loss-against-time"] = pictures.draw(costs := ranking_plots.loss_against_time(ranking, looks))
        document.charts(name, "Loss against time", costs, figures[name])
    document.text(f"The loss of {ranking.yardstick}, and each other as a ratio to it. A star marks a clear difference.")
    document.table(by_task := ranking.losses_table())
    return write_latex([overall, by_task], figures, folder)


def add_scores(document: Document, tasks: Mapping[str, tuple[str, pd.DataFrame]]) -> None:
    """A chart for each task."""
    if not tasks:
        return
    measured = dict.fromkeys(name for _, rows in tasks.values() for name in tables.measures(rows))
    shares = ["the share of checks that it fails"] * any("pct_violation" in rows for _, rows in tasks.values())
    document.heading("Score against violation")
    if any(outside_bounds(rows) for _, rows in tasks.values()):
        document.text("Methods that miss a DIDI or balance bound come after those that meet it.")
    document.text(
        "The best score is at the top, and a line spans one standard deviation over the folds either way."
        + f" In brackets after a method: {listed([*shares, *(f'its {name}' for name in measured)])}."
        * bool(shares or measured)
    )
    drawn = [task_charts.score_and_violation(task, metric, rows) for task, (metric, rows) in tasks.items()]
    document.charts("score-against-violation", "Score against violation", drawn)


def add_method(document: Document, logged: Logged) -> None:
    """Say what was run, and what is missing."""
    document.heading("What was run")
    document.table(tables.origins_table(logged))
    if logged.run_ids:
        document.text(" ".join(f"Run {at} is {run_id} in MLflow." for at, run_id in enumerate(logged.run_ids, 1)))
    for line in [*tables.problems(logged.results), *tables.absences(logged)]:
        document.text(line)
    if any("block" in rows for rows in logged.losses.values()):
        document.text(f"Published scores hold their rows in {PUBLISHED_BLOCKS} random blocks, so those are resampled.")


def add_task(
    document: Document,
    task: str,
    metric: str,
    rows: pd.DataFrame,
    comparison: Comparison | None,
    constraints: Sequence[str] = (),
) -> None:
    document.heading(task)
    if constraints:
        document.text(
            f"Constraints: {'; '.join(constraints[:_MOST_STATED])}"
            + (f"; and {len(constraints) - _MOST_STATED:,} more." if len(constraints) > _MOST_STATED else ".")
        )
    document.table(tables.task_table(rows, metric, comparison))
    if comparison and len(comparison.folds) < rows["fold"].nunique():
        document.text(f"Ratios and standings use only the {len(comparison.folds)} fold(s) that all methods share.")
    if comparison and comparison.draws.shape[1] < len(comparison.losses):
        document.text("Some of these results were logged without each row's loss. Run them again to get standings.")
