"""The report of a factorial experiment."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mt_bench._utils.words import number
from mt_bench.bench.scores import direction
from mt_bench.reporting import pictures
from mt_bench.reporting.charts import Axis, Chart, Series, looks
from mt_bench.reporting.document import Document, write_csv
from mt_bench.tuning.studies import effects
from mt_bench.tuning.studies.experiments import Experiment
from mt_bench.tuning.studies.grid import GridResult


def _interval(effect: effects.Effect) -> str:
    if math.isnan(effect.size):
        return "not separable"
    size = round(effect.size, 4) + 0  # no negative zero
    noise = "?" if math.isinf(effect.noise) else f"{effect.noise:.4f}"
    return f"{size:+.4f} ± {noise}"


def verdict_table(experiment: Experiment, results: Sequence[GridResult]) -> pd.DataFrame:
    finished = [(result, effects.outcomes(result)) for result in results if len(result.curves)]
    rows = []
    for claim in experiment.claims:
        for result, runs in finished:
            if claim.factor not in runs:
                continue
            effect = effects.effect(runs, result.factors, claim.outcome, claim.factor, claim.these, claim.those)
            margin = effects.margin(claim.outcome, result.job.metric)
            those = ", ".join(claim.those) if len(claim.those) < 4 else "the others"
            rows.append(
                {
                    "the thesis's conclusion": claim.text,
                    "task": result.job.task,
                    "levels": f"{', '.join(claim.these)} against {those}",
                    "expected": f"{claim.outcome}: {claim.expected}",
                    "effect": _interval(effect),
                    "margin": number(margin, 2),
                    "verdict": effects.verdict(effect, claim.expected, margin),
                }
            )
    return pd.DataFrame(rows)


def effect_table(result: GridResult) -> pd.DataFrame:
    """Each level's means at the last iteration, and its effect against the factor's first level."""
    runs = effects.outcomes(result)
    last = result.curves[result.curves["iteration"] == result.curves["iteration"].max()]
    rows = []
    for factor in result.factors:
        reference = next(iter(factor.levels))
        for level in factor.levels:
            at_level = last[last[factor.name] == level]
            row = {"factor": factor.name, "level": level, "runs": len(at_level)}
            row[f"last {result.job.metric}"] = number(at_level["score"].mean())
            row[f"last {result.measure}"] = number(at_level["violation"].mean(), 2)
            for outcome in ("score", "violation"):
                effect = effects.effect(runs, result.factors, outcome, factor.name, [level], [reference])
                row[f"effect on {outcome}"] = "reference" if level == reference else _interval(effect)
            rows.append(row)
    return pd.DataFrame(rows)


def by_iteration(result: GridResult) -> list[Chart]:
    """The score by each factor, then the violation."""
    return [*_by_factor(result, "score", result.job.metric), *_by_factor(result, "violation", result.measure)]


def _by_factor(result: GridResult, column: str, name: str) -> list[Chart]:
    means = {factor.name: result.curves.groupby([factor.name, "iteration"])[column].mean() for factor in result.factors}
    y_axis = Axis(
        f"validation {name} ({direction(name)} is better)",
        "violation" if name == "avg_violation" else "linear",
        also=pd.concat(means.values()).tolist(),  # so that all factors have one scale
    )
    charts = []
    for factor in result.factors:
        by_level = means[factor.name]
        series = [
            Series(level, by_level[level].index, by_level[level], look=look)
            for level, look in looks(factor.levels).items()
            if level in by_level
        ]
        title = f"{column.capitalize()} by {factor.name}"
        charts.append(Chart(title, Axis("iteration", "whole"), y_axis, series, own_legend=True))
    return charts


def _size(result: GridResult) -> str:
    curves = result.curves
    n_run = len(curves.drop_duplicates([factor.name for factor in result.factors]))
    n_settings = math.prod(len(factor.levels) for factor in result.factors)
    return (
        f"{n_run} of the {n_settings} settings, {curves['fold'].nunique()} of the 5 folds, "
        f"{curves['iteration'].max()} iterations. Each line is the mean over the folds and the other factors."
    )


def write_report(experiment: Experiment, results: Sequence[GridResult], command: str, folder: Path) -> list[Path]:
    """Write curves.csv, report.md with its pictures, and report.html. Return their paths."""
    curves = [result.curves.assign(task=result.job.task) for result in results]
    write_csv(pd.concat(curves).assign(format=1), folder / "curves.csv")
    document = Document(f"Study: {experiment.name}")
    document.text(f"Section {experiment.section} of the thesis. {experiment.remark}")
    document.text(f"Made by: {command}")
    for result in results:
        for problem in result.problems:
            document.text(problem)
    _add_verdicts(document, experiment, results)
    for result in results:
        if len(result.curves):
            _add_task(document, result)
    document.heading("The rule")
    document.text(effects.RULE)
    return [folder / "curves.csv", *document.write(folder)]


def _add_verdicts(document: Document, experiment: Experiment, results: Sequence[GridResult]) -> None:
    verdicts = verdict_table(experiment, results)
    if verdicts.empty:
        return
    counts = verdicts["verdict"].value_counts()
    tally = ", ".join(
        f"{counts.get(verdict, 0)} {verdict}" for verdict in (effects.HELD, effects.FAILED, effects.UNTOLD)
    )
    document.heading("Did the conclusions hold?")
    document.text(f"Of {len(verdicts)} checks, {tally} at this size. The rule is at the end.")
    if all(result.curves["fold"].nunique() <= 1 for result in results):
        document.text("Only one fold was run, so the intervals and the verdicts speak of that fold alone.")
    document.table(verdicts if len(results) > 1 else verdicts.drop(columns="task"))


def _add_task(document: Document, result: GridResult) -> None:
    task = result.job.task
    charts = by_iteration(result)
    document.heading(task)
    document.text(_size(result))
    document.charts(task, f"Score and violation on {task}", charts, pictures.draw(charts, len(result.factors)))
    document.text("A positive effect is better than the reference: a better score, or less violation (log10).")
    document.table(effect_table(result))
