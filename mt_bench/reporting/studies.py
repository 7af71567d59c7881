"""The report of a factorial experiment."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mt_bench.reporting import plots
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.tables import number
from mt_bench.studies import effects
from mt_bench.studies.experiments import Experiment
from mt_bench.studies.grid import GridResult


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


def by_iteration(result: GridResult) -> Figure:
    """A column for each factor: the score above, the violation below."""
    count = len(result.factors)
    figure, all_axes = plots.panels(2 * count, count, (4.6, 2.7) if count <= 2 else (2.5, 2.6))
    for row, (column, label) in enumerate((("score", result.job.metric), ("violation", result.measure))):
        panels, drawn = all_axes[row * count : (row + 1) * count], []
        for axes, factor in zip(panels, result.factors, strict=True):
            for at, level in enumerate(factor.levels):
                curve = result.curves[result.curves[factor.name] == level].groupby("iteration")[column].mean()
                # Levels often coincide, so they differ in dash as well as in colour.
                axes.plot(curve, label=level, color=f"C{at}", linestyle=("-", "--", "-.", ":")[at % 4])
                drawn += list(curve)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            if axes is not panels[0]:
                axes.sharey(panels[0])
                axes.tick_params(labelleft=False)
            axes.set(xlabel="iteration") if row else axes.set(title=factor.name)
            if not row:
                axes.legend(fontsize=8, **({"bbox_to_anchor": (1, 1)} if len(factor.levels) > 4 else {}))
        panels[0].set_ylabel(f"validation {label}")
        if label == "avg_violation":
            plots.violation_scale(panels[0], "y", drawn)
    return figure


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
    with mpl.rc_context(plots.STYLE):
        for result in (result for result in results if len(result.curves)):
            document.heading(result.job.task)
            document.text(_size(result))
            document.figure(result.job.task, f"Score and violation on {result.job.task}", by_iteration(result))
            document.text("A positive effect is better than the reference: a better score, or less violation (log10).")
            document.table(effect_table(result))
    document.heading("The rule")
    document.text(effects.RULE)
    return [folder / "curves.csv", *document.write(folder)]
