"""The report of a tuning run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.words import listed
from mt_bench.bench.job import Result
from mt_bench.reporting import tables
from mt_bench.reporting.charts import BLACK, BLUE, GREEN, GREY, ORANGE, VERMILION, Axis, Chart, Look, Series
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.tables import number
from mt_bench.tuning.goal import LEVEL, NEARLY_CONSTANT, OVER_BUDGET, WITHIN_BUDGET
from mt_bench.tuning.tuner import Tuned

READING_GUIDE = (
    "The loss is the cross-validated loss as a share of the constant model's, so 1 is no skill. The violation is the "
    "average violation around the validation rows in standard deviations of the labels, or the population measure. "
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
        job, measure = study.job, next(iter(study.goal.budgets), "")
        for setting, trial in (("default", study.default), ("tuned", study.best)):
            test = refits[study.refit(tuned=setting == "tuned").key].metrics
            row = {"task": job.task, "method": job.label, "setting": setting}
            if trial is not None:
                found = study.trials.loc[trial]
                row |= {"trial": str(trial), "loss": number(found["loss"], 3)}
                row |= {
                    "violation": number(found["violation"], 2),
                    "in budget": "yes" if found["within_budget"] else "no",
                }
            if test:
                unit = study.goal.spread if measure == "avg_violation" else 1.0
                row["test score"] = f"{job.metric} {number(test.get(f'test_{job.metric}', np.nan))}"
                row["test violation"] = number(test.get(measure, np.nan) / unit, 2)
                row["refit CPU seconds"] = number(test["fit_cpu_seconds"], 2)
            rows.append(row)
    return pd.DataFrame(rows).fillna("")


def warnings(studies: Sequence[Tuned]) -> list[str]:
    lines = [f"{study.name}: {study.warning}" for study in studies if study.warning]
    for study in studies:
        failed = study.trials.loc[study.trials["state"] == "failed", "reason"].value_counts()
        lines += [f"{study.name}: {count} trial(s) failed. {reason}" for reason, count in failed.items()]
        if slow := study.trials["reason"].str.contains("--max-seconds").sum():
            lines.append(
                f"{study.name}: {slow} trial(s) were pruned for their time. Raise --max-seconds to allow them."
            )
    return lines


def front(trials: pd.DataFrame) -> pd.DataFrame:
    """The complete trials that no other beats on both loss and violation, without the nearly constant ones."""
    ordered = trials[(trials["state"] == "complete") & ~trials["nearly_constant"]].sort_values(["violation", "loss"])
    return ordered[ordered["loss"] < ordered["loss"].cummin().shift(fill_value=np.inf)]


def _trials(study: Tuned, across: str) -> list[Series]:
    """The complete ones. A pruned trial's loss is of fewer folds, and has no place beside theirs."""
    trials = study.trials.reset_index()
    groups = [(name, look, trials[trials["standing"] == name]) for name, look in _LOOKS.items()]
    for name, trial, marker in (("default", study.default, "diamond"), ("chosen", study.best, "circle")):
        groups.append((name, Look(BLACK, marker, is_hollow=True, size=5), trials[trials["trial"] == trial]))
    return [
        Series(name, own[across], own["loss"], "points", look, notes=[f"trial {at}: {name}" for at in own["trial"]])
        for name, look, own in groups
        if len(own)
    ]


def study_charts(study: Tuned) -> list[Chart]:
    """The optimisation history, the front and the importances."""
    losses = study.trials["loss"]
    up = Axis("loss (lower is better)", "log" if losses.max() > 10 * losses.min() > 0 else "linear")
    drawn = [Chart("History", Axis("trial", "whole", list(study.trials.index)), up, _trials(study, "trial"))]
    if study.goal.budgets:
        best, budget = front(study.trials), next(iter(study.goal.budgets.values()))
        lines = [
            Series("front", best["violation"], best["loss"], "steps", Look(GREY)),
            Series("budget", [budget] * 2, [losses.min(), losses.max()], look=Look(BLACK, dash="dot")),
        ]
        across = Axis("violation (lower is better)", "violation")
        drawn.append(Chart("Loss against violation", across, up, lines + _trials(study, "violation")))
    if not study.importances.empty:
        top = study.importances.loc[study.importances.max(axis=1).nlargest(10).index]
        pairs = zip(top, (BLUE, ORANGE), strict=False)
        bars = [Series(f"for the {name}", top[name], top.index, "bars", Look(colour)) for name, colour in pairs]
        drawn.append(Chart("Importances", Axis("share (fANOVA of first-fold ranks)"), Axis("", "names"), bars, True))
    return drawn


def _outcome(study: Tuned) -> str:
    if study.best is None or study.warning:
        return study.warning + f" That is trial {study.best}." * (study.best is not None)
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
    states = ", ".join(f"{count} {state}" for state, count in study.trials["state"].value_counts().items())
    pruned = study.trials.index[study.trials["state"] == "pruned"]
    return (
        f"{len(study.trials)} trials on {len(study.goal.constant)} fold(s): {states}"
        + f". Their finished folds took {study.trials['fit_cpu_seconds'].sum():.0f} CPU seconds to fit. "
        + f"Loss: {study.goal.metric}. Budget: {study.goal.budget_in_words}."
        + f" Not drawn, because they ran fewer folds: trial(s) {listed(pruned, 30)}." * bool(len(pruned))
    )


def write_report(studies: Sequence[Tuned], refits: Mapping[str, Result], command: str, folder: Path) -> list[Path]:
    """Write trials.csv, the refits' results.csv, report.md with its pictures, and report.html. Return their paths."""
    paths, named = [folder / "trials.csv"], {study.name: study.trials for study in studies}
    trials = pd.concat(named, names=["study"]).reset_index().drop(columns="default")
    write_csv(trials.assign(parameters=trials["parameters"].map(json.dumps), format=1), paths[0])
    document = Document("mt-bench tuning")
    document.points((study.name, _outcome(study)) for study in studies)
    document.text(f"Made by: {command}")
    if refits:
        paths.append(folder / "results.csv")
        write_csv(tables.results_table(list(refits.values())), paths[-1])
        document.heading("Tuned against default")
        document.table(comparison_table([study for study in studies if study.best is not None], refits))
        document.text(READING_GUIDE)
    for line in [*warnings(studies), *tables.problems(list(refits.values()))]:
        document.text(line)
    for study in (study for study in studies if study.best is not None):
        document.heading(study.name)
        document.text(_summary(study))
        document.charts(study.name, f"The trials of {study.name}", study_charts(study))
        if study.importances.empty:
            document.text("There are too few trials for parameter importances.")
        if study.goal.budgets and len(best := front(study.trials)):
            points = (f"{at} ({number(t['loss'], 3)}, {number(t['violation'], 2)})" for at, t in best.iterrows())
            document.text(f"On the front, as trial (loss, violation): {', '.join(points)}.")
        document.table(_settings_table(study))
    return paths + document.write(folder)
