"""The report of a benchmark."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mt_bench._utils.files import remove_own_file
from mt_bench._utils.words import listed
from mt_bench.reporting import charts, pictures, ranking_plots, ranking_tables, tables, task_charts
from mt_bench.reporting.charts import Look
from mt_bench.reporting.comparison import PUBLISHED_BLOCKS, Comparison, compare, outside_bounds
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.glossary import add_glossary
from mt_bench.reporting.latex import LATEX_FILE, Picture, Table, write_latex
from mt_bench.reporting.published import among_published, write_scores
from mt_bench.reporting.ranking import LEAST_TASKS_FOR_INTERVALS, Ranking, least_tasks_for_diagram, rank
from mt_bench.reporting.searches import add_searches
from mt_bench.tracking.logged import Logged

_MEAN_RANKS = "critical-difference"
_LOSS_AGAINST_TIME = "loss-against-time"
_MOST_CURVES = 60
_MOST_STATED = 60  # of a task's constraints


class Written(NamedTuple):
    """`answer` says who won, in a sentence or two."""

    paths: list[Path]
    ranking: Ranking | None
    answer: str


def write_report(logged: Logged, folder: Path, published: Logged | None = None) -> Written:
    """Write results.csv, scores.csv, report.md with its pictures, report.html and ranking.tex.

    The first two hold `logged` alone. The report ranks it among any `published` results.
    """
    write_csv(tables.results_table(logged.results), folder / "results.csv")
    paths = [folder / "results.csv", write_scores(logged, folder)]
    if published:
        logged = among_published(logged, published)
    tasks = tables.by_task(logged.results)
    comparisons = compare(logged)
    ranking = rank(comparisons.values())
    looks = charts.looks(result.job.label for result in logged.results if result.status == "ok")

    document = Document("mt-bench results")
    by_task = {task: tables.answer(rows, metric, comparisons.get(task)) for task, (metric, rows) in tasks.items()}
    if ranking:
        document.verdict(ranking.answer(), is_alarm=False)
    _add_answers(document, logged, by_task)
    if ranking:
        paths += add_ranking(document, ranking, looks, folder)
        _add_omissions(document, ranking, list(comparisons), list(looks))
    else:
        remove_own_file(folder / LATEX_FILE)
        _remove_pictures(folder)
    if len(comparisons) == 1:
        document.table(tables.standings_table(*comparisons.values()))
    add_scores(document, tasks)
    for task, (metric, rows) in tasks.items():
        details = {method: logged_tables for (name, method), logged_tables in logged.details.items() if name == task}
        add_task(document, task, metric, rows, comparisons.get(task), _stated_constraints(details))
        _add_task_charts(document, task, metric, rows, details, looks)
    add_method(document, logged)
    add_glossary(document)
    answer = ranking.answer() if ranking else " ".join(f"On {task}: {text}" for task, text in by_task.items())
    return Written([*paths, *document.write(folder)], ranking, answer)


def _add_answers(document: Document, logged: Logged, by_task: Mapping[str, str]) -> None:
    if by_task:
        document.heading("Which is best?")
        document.points(by_task.items())
    n_unfinished = sum(result.status == "failed" for result in logged.results) + len(logged.missing)
    if n_unfinished:
        document.verdict(f"{n_unfinished} job(s) failed or are missing. See 'What was run'.", is_alarm=True)


def _add_omissions(document: Document, ranking: Ranking, tasks: list[str], methods: list[str]) -> None:
    other_tasks = [task for task in tasks if task not in ranking.losses.index]
    if other_tasks:
        document.text(f"Not every method was run on {', '.join(other_tasks)}, which this leaves out.")
    other_methods = [method for method in methods if method not in ranking.losses]
    if other_methods:
        document.text(f"This leaves out {', '.join(other_methods)}, for want of results on these tasks.")


def _stated_constraints(details: task_charts.Details) -> list[str]:
    """Every method logs the same list."""
    for logged_tables in details.values():
        if "constraints" in logged_tables:
            return list(logged_tables["constraints"]["constraint"])
    return []


def _add_task_charts(
    document: Document,
    task: str,
    metric: str,
    rows: pd.DataFrame,
    details: task_charts.Details,
    looks: Mapping[str, Look],
) -> None:
    responses = task_charts.responses(details, looks)
    if len(responses) > _MOST_CURVES:
        document.text(f"The first {_MOST_CURVES} of its {len(responses):,} constrained features are drawn.")
    drawn = [
        *task_charts.progress(details, metric, tables.measures(rows), looks),
        *responses[:_MOST_CURVES],
        *task_charts.densities(details),
    ]
    if drawn:
        document.text("The charts show the first fold.")
        document.charts(f"task-{task}", f"The first fold of {task}", drawn)


def add_ranking(
    document: Document,
    ranking: Ranking,
    looks: Mapping[str, Look],
    folder: Path,
    further_tables: Sequence[Table] = (),
) -> list[Path]:
    """Add its tables and pictures, and write them to `folder` as LaTeX too, there with any `further_tables`."""
    document.table(ranking.table())
    document.text(ranking_tables.about_ranking(ranking))
    drawn = [*_add_mean_ranks(document, ranking, looks), *_add_loss_against_time(document, ranking, looks)]

    ratios = ranking_tables.ratios_table(ranking, intervals=False)
    if ratios.shape[1] > 1:
        document.text(f"Each method's loss as a ratio to that of {ranking.yardstick}. A star marks a clear difference.")
        document.table(ratios)
    document.text(ranking_tables.about_losses(ranking))
    document.table(ranking_tables.losses_table(ranking))

    paths = write_latex([*ranking_tables.paper_tables(ranking), *further_tables], drawn, folder)
    _remove_pictures(folder, but=[picture.name for picture in drawn])
    return paths


def _add_mean_ranks(document: Document, ranking: Ranking, looks: Mapping[str, Look]) -> list[Picture]:
    n_tasks, n_methods = ranking.losses.shape
    least_tasks = least_tasks_for_diagram(n_methods)
    if n_tasks < least_tasks:
        document.text(
            f"There is no critical-difference diagram, as {n_methods} methods need {least_tasks} tasks for one."
        )
        return []
    diagram = ranking_plots.critical_difference_diagram(ranking, looks)
    document.charts(_MEAN_RANKS, "Critical-difference diagram", [ranking_plots.mean_ranks(ranking)], diagram)
    caption = (
        f"Mean ranks over {n_tasks} tasks; lower is better. "
        "A bar joins methods that Nemenyi's test, at 5%, cannot tell apart."
    )
    return [Picture(_MEAN_RANKS, caption, diagram)]


def _add_loss_against_time(document: Document, ranking: Ranking, looks: Mapping[str, Look]) -> list[Picture]:
    if not math.isfinite(ranking.loss_ratio(ranking.yardstick).value):  # the charts would be empty
        return []
    costs = ranking_plots.loss_against_time(ranking, looks)
    document.charts(_LOSS_AGAINST_TIME, "Loss against time", costs)
    caption = f"Test loss as a ratio to that of {ranking.yardstick}, a geometric mean over tasks, against CPU time."
    if len(ranking.losses) >= LEAST_TASKS_FOR_INTERVALS:
        caption += " A line spans the 95% interval from resampling the tasks."
    return [Picture(_LOSS_AGAINST_TIME, caption, pictures.draw(costs, columns=1))]  # side by side, too small to print


def _remove_pictures(folder: Path, but: Sequence[str] = ()) -> None:
    """Those of an earlier ranking, which would pass for this one's."""
    for name in (_MEAN_RANKS, _LOSS_AGAINST_TIME):
        if name not in but:
            remove_own_file(folder / f"{name}.png")
            remove_own_file(folder / f"{name}.pdf")


def add_scores(document: Document, tasks: Mapping[str, tuple[str, pd.DataFrame]]) -> None:
    """A chart for each task."""
    if not tasks:
        return
    all_rows = [rows for _, rows in tasks.values()]
    document.heading("Score against violation")
    if any(map(outside_bounds, all_rows)):
        document.text("Methods that miss a population bound or a rule come after those that meet it.")

    in_brackets = []
    if any("pct_violation" in rows for rows in all_rows):
        in_brackets.append("the share of checks that it fails")
    in_brackets += dict.fromkeys(f"its {name}" for rows in all_rows for name in tables.measures(rows))
    explanation = "The best score is at the top, and a line spans one standard deviation over the folds either way."
    if in_brackets:
        explanation += f" In brackets after a method: {listed(in_brackets)}."
    document.text(explanation)
    drawn = [task_charts.score_and_violation(task, metric, rows) for task, (metric, rows) in tasks.items()]
    document.charts("score-against-violation", "Score against violation", drawn)


def add_method(document: Document, logged: Logged) -> None:
    """Say what was run, and what is missing."""
    document.heading("What was run")
    document.table(tables.origins_table(logged))
    if logged.run_ids:
        sentences = [f"Run {number} is {run_id} in MLflow." for number, run_id in enumerate(logged.run_ids, 1)]
        document.text(" ".join(sentences))
    for line in [*tables.problems(logged.results), *tables.absences(logged)]:
        document.text(line)
    add_searches(document, logged.results)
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
        stated = list(constraints[:_MOST_STATED])
        if len(constraints) > _MOST_STATED:
            stated.append(f"and {len(constraints) - _MOST_STATED:,} more")
        document.text(f"Constraints: {'; '.join(stated)}.")
    document.table(tables.task_table(rows, metric, comparison))
    if comparison and len(comparison.folds) < rows["fold"].nunique():
        document.text(f"Ratios and standings use only the {len(comparison.folds)} fold(s) that all methods share.")
    if comparison and comparison.draws.shape[1] < len(comparison.losses):
        document.text("Some of these results were logged without each row's loss. Run them again to get standings.")
