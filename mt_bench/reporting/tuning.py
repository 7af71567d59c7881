"""The report of a tuning run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from mt_bench.bench.job import Result
from mt_bench.reporting import plots, tables
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.tables import number
from mt_bench.tuning.tuner import Tuned

READING_GUIDE = (
    "The loss is the cross-validated loss as a share of the constant model's, so 1 is no skill. The violation is the "
    "average violation around the validation rows in standard deviations of the labels, or the population measure. "
    "Both flatter the tuned setting, which was picked for them. The test columns come from one refit of each setting "
    "on all training rows, with the violation in the same unit. One refit has no error bar: a small gap is no win. "
    "Importances from a few dozen trials are rough."
)
_KINDS: dict[str, dict[str, Any]] = {
    "within budget": {"marker": "o", "color": "#1f77b4"},
    "over budget": {"marker": "o", "facecolors": "none", "edgecolors": "#d62728"},
    "nearly constant": {"marker": "s", "color": "#bcbd22"},
    "pruned": {"marker": "x", "color": "#909090"},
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


def _scatter(axes: Any, study: Tuned, across: str) -> None:
    trials = study.trials.dropna(subset="loss").reset_index()
    conditions = [trials["state"] != "complete", trials["nearly_constant"], trials["within_budget"]]
    kinds = np.select(conditions, ["pruned", "nearly constant", "within budget"], "over budget")
    for kind, style in _KINDS.items():
        if (kinds == kind).any():
            axes.scatter(trials[across][kinds == kind], trials["loss"][kinds == kind], s=24, label=kind, **style)
    for label, trial, marker in (("default", study.default, "D"), ("chosen", study.best, "o")):
        at = trials[trials["trial"] == trial]
        axes.scatter(at[across], at["loss"], s=120, marker=marker, facecolors="none", edgecolors="k", label=label)
    if trials["loss"].max() > 10 * trials["loss"].min() > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=across, ylabel="loss")


def study_figure(study: Tuned) -> Figure:
    """The optimisation history, the front and the importances."""
    has_front, has_importances = bool(study.goal.budgets), not study.importances.empty
    figure, all_axes = plots.panels(1 + has_front + has_importances, size=(4.0, 3.4))
    trials, history = study.trials, all_axes[0]
    _scatter(history, study, "trial")
    eligible = (trials["state"] == "complete") & trials["within_budget"] & ~trials["nearly_constant"]
    history.step(trials.index, trials["loss"].where(eligible).cummin().ffill(), where="post", label="best so far")
    history.xaxis.set_major_locator(MaxNLocator(integer=True))
    history.set_title("History")
    if has_front:
        axes, best, budget = all_axes[1], front(trials), next(iter(study.goal.budgets.values()))
        _scatter(axes, study, "violation")
        axes.step(best["violation"], best["loss"], where="post", color="#2ca02c", label="front")
        axes.axvline(budget, color="k", linestyle=":", label="budget")
        plots.violation_scale(axes, "x", [*trials["violation"].dropna(), budget])
        axes.set_title("Loss against violation")
    plots.shared_legend(figure)
    if has_importances:
        top = study.importances.loc[study.importances.max(axis=1).nlargest(10).index[::-1]]
        for at, (name, colour) in enumerate(zip(top, ("#555555", "#ff7f0e"), strict=False)):
            all_axes[-1].barh(np.arange(len(top)) + 0.2 - 0.4 * at, top[name], 0.4, color=colour, label=f"for {name}")
        all_axes[-1].set_yticks(range(len(top)), top.index)
        all_axes[-1].set(title="Importances", xlabel="share (fANOVA of first-fold ranks)")
        all_axes[-1].legend(loc="lower right")
    return figure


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
    budgets = " and ".join(f"{name} ≤ {limit:g}" for name, limit in study.goal.budgets.items()) or "none"
    return (
        f"{len(study.trials)} trials on {len(study.goal.constant)} fold(s): {states}"
        + f". Their finished folds took {study.trials['fit_cpu_seconds'].sum():.0f} CPU seconds to fit. "
        + f"Loss: {study.goal.metric}. Budget: {budgets}."
    )


def write_report(studies: Sequence[Tuned], refits: Mapping[str, Result], command: str, folder: Path) -> list[Path]:
    """Write trials.csv, the refits' results.csv, report.md with its pictures, and report.html. Return their paths."""
    paths, named = [folder / "trials.csv"], {study.name: study.trials for study in studies}
    trials = pd.concat(named, names=["study"]).reset_index().drop(columns=["folds", "default"])
    write_csv(trials.assign(parameters=trials["parameters"].map(json.dumps), format=1), paths[0])
    document = Document("mt-bench tuning")
    document.text(f"Made by: {command}")
    if refits:
        paths.append(folder / "results.csv")
        write_csv(tables.results_table(list(refits.values())), paths[-1])
        document.heading("Tuned against default")
        document.table(comparison_table([study for study in studies if study.best is not None], refits))
        document.text(READING_GUIDE)
    for line in [*warnings(studies), *tables.problems(list(refits.values()))]:
        document.text(line)
    with mpl.rc_context(plots.STYLE):
        for study in (study for study in studies if study.best is not None):
            document.heading(study.name)
            document.text(_summary(study))
            document.figure(study.name, f"The trials of {study.name}", study_figure(study))
            if study.importances.empty:
                document.text("There are too few trials for parameter importances.")
            if study.goal.budgets and len(best := front(study.trials)):
                points = (f"{at} ({number(t['loss'], 3)}, {number(t['violation'], 2)})" for at, t in best.iterrows())
                document.text(f"On the front, as trial (loss, violation): {', '.join(points)}.")
            document.table(_settings_table(study))
    return paths + document.write(folder)
