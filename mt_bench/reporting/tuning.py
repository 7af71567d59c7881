"""The report of a tuning run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.words import listed, number
from mt_bench.bench.job import Result
from mt_bench.reporting import tables
from mt_bench.reporting.charts import BLACK, BLUE, GREEN, GREY, ORANGE, VERMILION, Axis, Chart, Look, Series
from mt_bench.reporting.document import Document, write_csv
from mt_bench.selection.goal import LEVEL, NEARLY_CONSTANT, OVER_BUDGET, WITHIN_BUDGET, in_budgets_unit
from mt_bench.tuning.tuner import Tuned

READING_GUIDE = (
    "The loss is the cross-validated loss as a share of the constant model's, so 1 is no skill. The violation is the "
    "average violation around the validation rows in standard deviations (SD) of the labels, or the population "
    "measure. A run's metric avg_violation is the same in the target's own units. "
    "Both flatter the tuned setting, which was picked for them. The test columns come from one refit of each setting "
    "on all training rows, with the violation in the same unit. One refit has no error bar: a small gap is no win. "
    "Importances from a few dozen trials are rough."
)
_LOOKS = {
    WITHIN_BUDGET: Look(BLUE),
    LEVEL: Look(GREEN, "triangle-up"),
    OVER_BUDGET: Look(VERMILION, "x"),
    NEARLY_CONSTANT: Look(ORANGE, "square"),
}


def comparison_table(studies: Sequence[Tuned], refits: Mapping[str, Result]) -> pd.DataFrame:
    """Tuned against default, for each task and method."""
    rows = []
    for study in studies:
        for setting, trial in (("default", study.default), ("tuned", study.best)):
            row = {"task": study.job.task, "method": study.job.label, "setting": setting}
            if trial is not None:
                row |= _validation_cells(study, trial)
            refit = refits[study.refit(tuned=setting == "tuned").key]
            if refit.metrics:
                row |= _test_cells(study, refit.metrics)
            rows.append(row)
    return pd.DataFrame(rows).fillna("")


def _validation_cells(study: Tuned, trial: int) -> dict[str, str]:
    figures = study.trials.loc[trial]
    return {
        "trial": str(trial),
        "loss": number(figures["loss"], 3),
        "violation": _violation(study, figures["violation"]),
        "in budget": "yes" if figures["within_budget"] else "no",
    }


def _violation_name(study: Tuned) -> str:
    measure = next(iter(study.goal.budgets), "violation")
    return "violation in SD" if measure == "avg_violation" else measure


def _violation(study: Tuned, value: float) -> str:
    """With its unit. The metric `avg_violation` of a run is in the target's own, and a budget is not."""
    measure = next(iter(study.goal.budgets), "")
    if not measure or np.isnan(value):
        return number(value, 2)
    return f"{number(value, 2)} SD" if measure == "avg_violation" else in_budgets_unit(measure, value)


def _test_cells(study: Tuned, metrics: Mapping[str, float]) -> dict[str, str]:
    metric = study.job.metric
    measure = next(iter(study.goal.budgets), "")
    unit = study.goal.spread if measure == "avg_violation" else 1.0
    return {
        "test score": f"{metric} {number(metrics.get(f'test_{metric}', np.nan))}",
        "test violation": _violation(study, metrics.get(measure, np.nan) / unit),
        "refit CPU seconds": number(metrics["fit_cpu_seconds"], 2),
    }


def warnings(studies: Sequence[Tuned]) -> list[str]:
    lines = [f"{study.name}: {study.warning}" for study in studies if study.warning]
    for study in studies:
        failed = study.trials.loc[study.trials["state"] == "failed", "reason"].value_counts()
        lines += [f"{study.name}: {count} trial(s) failed. {reason}" for reason, count in failed.items()]
        slow = study.trials["reason"].str.contains("--max-seconds").sum()
        if slow:
            lines.append(
                f"{study.name}: {slow} trial(s) were pruned for their time. Raise --max-seconds to allow them."
            )
    return lines


def front(trials: pd.DataFrame) -> pd.DataFrame:
    """The complete trials that no other beats on both loss and violation, without the nearly constant ones."""
    ordered = trials[(trials["state"] == "complete") & ~trials["nearly_constant"]].sort_values(["violation", "loss"])
    return ordered[ordered["loss"] < ordered["loss"].cummin().shift(fill_value=np.inf)]


def _trials(study: Tuned, x_column: str) -> list[Series]:
    """The complete ones. A pruned trial's loss is of fewer folds, and has no place beside theirs."""
    trials = study.trials.reset_index()
    groups = [(name, look, trials[trials["standing"] == name]) for name, look in _LOOKS.items()]
    for name, trial, marker in (("default", study.default, "diamond"), ("chosen", study.best, "circle")):
        groups.append((name, Look(BLACK, marker, is_hollow=True, size=5), trials[trials["trial"] == trial]))
    series = []
    for name, look, group in groups:
        if len(group):
            notes = [f"trial {trial}: {name}" for trial in group["trial"]]
            series.append(Series(name, group[x_column], group["loss"], "points", look, notes=notes))
    return series


def study_charts(study: Tuned) -> list[Chart]:
    """The optimisation history, the front and the importances."""
    losses = study.trials["loss"]
    y_axis = Axis("loss (lower is better)", "log" if losses.max() > 10 * losses.min() > 0 else "linear")
    charts = [Chart("History", Axis("trial", "whole", list(study.trials.index)), y_axis, _trials(study, "trial"))]
    if study.goal.budgets:
        best = front(study.trials)
        budget = next(iter(study.goal.budgets.values()))
        lines = [
            Series("front", best["violation"], best["loss"], "steps", Look(GREY)),
            Series("budget", [budget] * 2, [losses.min(), losses.max()], look=Look(BLACK, dash="dot")),
        ]
        x_axis = Axis(f"{_violation_name(study)} (lower is better)", "violation")
        charts.append(Chart("Loss against violation", x_axis, y_axis, lines + _trials(study, "violation")))
    if not study.importances.empty:
        charts.append(_importance_chart(study.importances))
    return charts


def _importance_chart(importances: pd.DataFrame) -> Chart:
    top = importances.loc[importances.max(axis=1).nlargest(10).index]
    bars = [
        Series(f"for the {outcome}", top[outcome], top.index, "bars", Look(colour))
        for outcome, colour in zip(top, (BLUE, ORANGE), strict=False)
    ]
    return Chart("Importances", Axis("share (fANOVA of first-fold ranks)"), Axis("", "names"), bars, own_legend=True)


def _outcome(study: Tuned) -> str:
    if study.best is None:
        return study.warning
    if study.warning:
        return f"{study.warning} That is trial {study.best}."
    if study.best == study.default:
        return f"Chose trial {study.best}, the default: none within budget beat it beyond the validation noise."
    if study.default is None or study.trials["standing"][study.default] != WITHIN_BUDGET:
        return f"Chose trial {study.best}, which is within budget, as the default setting is not."
    return f"Chose trial {study.best}, which beat the default setting beyond the validation noise."


def _value(value: Any) -> str:
    if isinstance(value, list):
        return "x".join(map(str, value))
    return number(value, 3) if isinstance(value, float) else str(value)


def _settings_table(study: Tuned) -> pd.DataFrame:
    rows = [
        (name, searched, _value(study.space.default[name]), _value(study.parameters[name]))
        for name, searched in study.space.describe().items()
    ]
    return pd.DataFrame(rows, columns=["parameter", "searched", "default", "tuned"])


def _summary(study: Tuned) -> str:
    trials = study.trials
    states = ", ".join(f"{count} {state}" for state, count in trials["state"].value_counts().items())
    summary = (
        f"{len(trials)} trials on {len(study.goal.constant)} fold(s): {states}. "
        f"Their finished folds took {trials['fit_cpu_seconds'].sum():.0f} CPU seconds to fit. "
        f"Loss: {study.goal.metric}. Budget: {study.goal.budget_in_words}."
    )
    pruned = trials.index[trials["state"] == "pruned"]
    if len(pruned):
        summary += f" Not drawn, because they ran fewer folds: trial(s) {listed(pruned, 30)}."
    return summary


def write_report(studies: Sequence[Tuned], refits: Mapping[str, Result], command: str, folder: Path) -> list[Path]:
    """Write trials.csv, the refits' results.csv, report.md with its pictures, and report.html. Return their paths."""
    paths = [folder / "trials.csv"]
    trials = pd.concat({study.name: study.trials for study in studies}, names=["study"])
    trials = trials.reset_index().drop(columns="default")
    write_csv(trials.assign(parameters=trials["parameters"].map(json.dumps), format=1), paths[0])

    with_a_choice = [study for study in studies if study.best is not None]
    document = Document("mt-bench tuning")
    document.points((study.name, _outcome(study)) for study in studies)
    document.text(f"Made by: {command}")
    if refits:
        paths.append(folder / "results.csv")
        write_csv(tables.results_table(list(refits.values())), paths[-1])
        document.heading("Tuned against default")
        document.table(comparison_table(with_a_choice, refits))
        document.text(READING_GUIDE)
    for line in [*warnings(studies), *tables.problems(list(refits.values()))]:
        document.text(line)
    for study in with_a_choice:
        _add_study(document, study)
    return paths + document.write(folder)


def _add_study(document: Document, study: Tuned) -> None:
    document.heading(study.name)
    document.text(_summary(study))
    document.charts(study.name, f"The trials of {study.name}", study_charts(study))
    if study.importances.empty:
        document.text("There are too few trials for parameter importances.")
    if study.goal.budgets:
        points = [
            f"{trial} ({number(figures['loss'], 3)}, {number(figures['violation'], 2)})"
            for trial, figures in front(study.trials).iterrows()
        ]
        if points:
            document.text(f"On the front, as trial (loss, violation): {', '.join(points)}.")
    document.table(_settings_table(study))
