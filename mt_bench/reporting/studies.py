"""The report of a factorial experiment."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mt_bench.bench.scores import direction
from mt_bench.reporting import pictures
from mt_bench.reporting.charts import Axis, Chart, Series, looks
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.tables import number
from mt_bench.tuning.studies import effects
from mt_bench.tuning.studies.experiments import Experiment
from mt_bench.tuning.studies.grid import GridResult


def _interval(found: effects.Effect) -> str:
    if math.isnan(found.size):
        return "not separable"
    return f"{round(found.size, 4) + 0:+.4f} ± {'?' if math.isinf(found.noise) else f'{found.noise:.4f}'}"


def verdict_table(experiment: Experiment, results: Sequence[GridResult]) -> pd.DataFrame:
    rows, finished = [], [(result, effects.outcomes(result)) for result in results if len(result.curves)]
    for claim in experiment.claims:
        for result, runs in finished:
            if claim.factor in runs:
                found = effects.effect(runs, result.factors, claim.outcome, claim.factor, claim.these, claim.those)
                margin = effects.margin(claim.outcome, result.job.metric)
                those = ", ".join(claim.those) if len(claim.those) < 4 else "the others"
                rows.append(
                    {
                        "the thesis's conclusion": claim.text,
                        "task": result.job.task,
                        "levels": f"{', '.join(claim.these)} against {those}",
                        "expected": f"{claim.outcome}: {claim.expected}",
                        "effect": _interval(found),
                        "margin": number(margin, 2),
                        "verdict": effects.verdict(found, claim.expected, margin),
                    }
                )
    return pd.DataFrame(rows)


def effect_table(result: GridResult) -> pd.DataFrame:
    """Each level's means at the last iteration, and its effect against the factor's first level."""
    runs, rows = effects.outcomes(result), []
    last = result.curves[result.curves["iteration"] == result.curves["iteration"].max()]
    for factor in result.factors:
        first = next(iter(factor.levels))
        for level in factor.levels:
            at = last[last[factor.name] == level]
            row = {"factor": factor.name, "level": level, "runs": len(at)}
            row[f"last {result.job.metric}"] = number(at["score"].mean())
            row[f"last {result.measure}"] = number(at["violation"].mean(), 2)
            for outcome in ("score", "violation"):
                found = effects.effect(runs, result.factors, outcome, factor.name, [level], [first])
                row[f"effect on {outcome}"] = "reference" if level == first else _interval(found)
            rows.append(row)
    return pd.DataFrame(rows)


def by_iteration(result: GridResult) -> list[Chart]:
    """The score by each factor, then the violation."""
    drawn = []
    for column, name in (("score", result.job.metric), ("violation", result.measure)):
        curves = {f.name: result.curves.groupby([f.name, "iteration"])[column].mean() for f in result.factors}
        shared = pd.concat(curves.values()).tolist()  # so that all factors have one scale
        up = Axis(
            f"validation {name} ({direction(name)} is better)",
            "violation" if name == "avg_violation" else "linear",
            shared,
        )
        for factor in result.factors:
            own = curves[factor.name]
            series = [
                Series(level, own[level].index, own[level], look=look)
                for level, look in looks(factor.levels).items()
                if level in own
            ]
            title = f"{column.capitalize()} by {factor.name}"
            drawn.append(Chart(title, Axis("iteration", "whole"), up, series, own_legend=True))
    return drawn


def _size(result: GridResult) -> str:
    names, curves = [factor.name for factor in result.factors], result.curves
    whole = math.prod(len(factor.levels) for factor in result.factors)
    return (
        f"{len(curves.drop_duplicates(names))} of the {whole} settings, {curves['fold'].nunique()} of the 5 folds, "
        f"{curves['iteration'].max()} iterations. Each line is the mean over the folds and the other factors."
    )


def write_report(experiment: Experiment, results: Sequence[GridResult], command: str, folder: Path) -> list[Path]:
    """Write curves.csv, report.md with its pictures, and report.html. Return their paths."""
    curves = [result.curves.assign(task=result.job.task) for result in results]
    write_csv(pd.concat(curves).assign(format=1), folder / "curves.csv")
    document = Document(f"Study: {experiment.name}")
    document.text(f"Section {experiment.section} of the thesis. {experiment.remark}")
    document.text(f"Made by: {command}")
    for problem in (problem for result in results for problem in result.problems):
        document.text(problem)
    if len(verdicts := verdict_table(experiment, results)):
        counts = verdicts["verdict"].value_counts()
        told = ", ".join(f"{counts.get(v, 0)} {v}" for v in (effects.HELD, effects.FAILED, effects.UNTOLD))
        document.heading("Did the conclusions hold?")
        document.text(f"Of {len(verdicts)} checks, {told} at this size. The rule is at the end.")
        if all(result.curves["fold"].nunique() <= 1 for result in results):
            document.text("Only one fold was run, so the intervals and the verdicts speak of that fold alone.")
        document.table(verdicts if len(results) > 1 else verdicts.drop(columns="task"))
    for result in (result for result in results if len(result.curves)):
        document.heading(task := result.job.task)
        document.text(_size(result))
        drawn = by_iteration(result)
        document.charts(task, f"Score and violation on {task}", drawn, pictures.draw(drawn, len(result.factors)))
        document.text("A positive effect is better than the reference: a better score, or less violation (log10).")
        document.table(effect_table(result))
    document.heading("The rule")
    document.text(effects.RULE)
    return [folder / "curves.csv", *document.write(folder)]
