"""Tables of results."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed, number, percentage
from mt_bench.auditing.verdicts import verdict_of
from mt_bench.bench.job import Result
from mt_bench.bench.scores import LOWER_IS_BETTER, SCORES, direction
from mt_bench.constraints import KINDS, Constraint, Rule
from mt_bench.estimators.method import Method
from mt_bench.estimators.registry import all_methods, suite
from mt_bench.reporting.comparison import MISSES_BOUND, Comparison, outside_bounds
from mt_bench.reporting.ranking import yardstick_among
from mt_bench.tracking.logged import Logged

RESULTS_FORMAT = 1
_ALWAYS = ["task", "method", "fold", "seed", "status", "reason", "run_id", "fit_seconds"]
VIOLATIONS = ["avg_violation", "pct_violation", "max_violation"]


def measures(rows: pd.DataFrame) -> list[str]:
    """The population constraints' figures. They alone are logged both under a plain name and for the training rows."""
    return [name for name in rows if f"train_{name}" in rows]


def results_table(results: Sequence[Result]) -> pd.DataFrame:
    """One row for each job, with the columns of results.csv."""
    table = pd.DataFrame([result.row() for result in results])
    known = [f"{part}_{name}" for part in ("train", "val", "test") for name in SCORES] + measures(table)
    columns = [*_ALWAYS, *VIOLATIONS, *(name for name in known if name in table)]
    if "share_proved" in table:
        table["verdict"] = [verdict_of(result.metrics) for result in results]
    others = [name for name in table if name not in columns]
    return table.reindex(columns=columns + others).assign(format=RESULTS_FORMAT)


def by_task(results: Sequence[Result]) -> dict[str, tuple[str, pd.DataFrame]]:
    """Each task's ranking metric and the rows of its finished jobs."""
    finished = [result for result in results if result.status == "ok"]
    metrics = {result.job.task: result.job.metric for result in finished}
    rows = {task: [result.row() for result in finished if result.job.task == task] for task in metrics}
    return {task: (metric, pd.DataFrame(rows[task])) for task, metric in metrics.items()}


def mean_sd(values: pd.Series, digits: int = 4) -> str:
    values = values.dropna()
    mean = number(values.mean(), digits)
    if len(values) > 1 and values.std():
        return f"{mean} ± {number(values.std(), 2)}"
    return mean


def best_first(rows: pd.DataFrame, metric: str) -> list[str]:
    """The methods of one task by their score, with those outside a population bound or a rule after the others."""
    means = rows.groupby("method", sort=False)[f"test_{metric}"].mean()
    by_score = means.sort_values(ascending=metric in LOWER_IS_BETTER, kind="stable").index
    outside = outside_bounds(rows)
    return sorted(by_score, key=lambda method: method in outside)


def violators(rows: pd.DataFrame) -> list[str]:
    """The methods that in some fold broke a shape near the test rows, or missed a bound on the training rows."""
    figures = rows.reindex(columns=["pct_violation", "share_refuted", "train_bounds_missed"])
    violates = figures.gt(0).any(axis=1) | (rows["reason"] != "")
    return list(rows["method"][violates].unique())


def answer(rows: pd.DataFrame, metric: str, comparison: Comparison | None) -> str:
    """Who is best on a task and who violates, in a few sentences."""
    verdicts = comparison.standings() if comparison else {}
    outside = outside_bounds(rows)
    compared = comparison.losses.index if comparison else ()
    order = sorted(dict.fromkeys([*compared, *best_first(rows, metric)]), key=lambda method: method in outside)
    scores = rows.groupby("method")[f"test_{metric}"].mean()

    def scored(method: str) -> str:
        return f"{method} ({metric} {number(scores[method], 3)})"

    tied = [method for method in order[1:] if verdicts.get(method) == "tied" and method not in outside]
    if len(order) == 1:
        said = f"Only {scored(order[0])} has a result."
    elif order[0] in outside:
        said = f"No method is shown to meet the bounds. Outside them, {scored(order[0])} comes first."
    elif tied:
        said = f"{scored(order[0])} comes first, within the noise of {listed(tied)}."
    elif verdicts.get(order[0]) == "best":
        said = f"{scored(order[0])} is best, beyond the noise."
    else:
        said = f"{scored(order[0])} comes first."
    missing = [method for method in order if outside.get(method) == MISSES_BOUND]
    if missing and order[0] not in outside:
        said += f" Ranked last for missing a bound: {listed(missing)}."
    if "pct_violation" not in rows and not measures(rows):
        return said
    breaking = violators(rows)
    if not breaking:
        return f"{said} No violation was found."
    said += f" Violations: {listed(method for method in order if method in breaking)}."
    clean = [method for method in order if method not in breaking and method not in suite("floor")]
    if clean and order[0] in breaking:
        said += f" The first with none is {scored(clean[0])}."
    return said


def standings_table(comparison: Comparison) -> pd.DataFrame:
    """The methods that finished a task, the best first."""
    methods = list(comparison.losses.index)
    verdicts = comparison.standings()
    table = pd.DataFrame({"method": methods, comparison.loss_name: [number(loss) for loss in comparison.losses]})
    if len(methods) > 1 and comparison.has_ratios:
        yardstick = yardstick_among(methods)
        ratios = [comparison.ratio(method, yardstick).shown(".3f") for method in methods]
        table[f"{comparison.loss_name} as a ratio to {yardstick}"] = ratios
    return table.assign(standing=[verdicts[method] for method in methods]) if verdicts else table


def task_table(rows: pd.DataFrame, metric: str, comparison: Comparison | None = None) -> pd.DataFrame:
    """Mean ± sd over folds for each method of one task, the best first. An arrow shows which way is better."""
    others = [f"test_{name}" for name in SCORES if name != metric]
    wanted = [
        f"test_{metric}",
        f"val_{metric}",
        *others,
        *VIOLATIONS[:2],
        *measures(rows),
        *(f"train_{name}" for name in measures(rows)),
        "fit_cpu_seconds",
    ]
    groups = rows.groupby("method", sort=False)
    cells = {
        name: groups[name].agg(mean_sd, 4 if name.startswith(("test_", "val_")) else 2)
        for name in wanted
        if name in rows
    }
    if "pct_violation" in cells:
        cells["pct_violation"] = groups["pct_violation"].mean().map(percentage)
    arrows = {name: f"{name} {'↑' if direction(name) == 'higher' else '↓'}" for name in cells}
    table = pd.DataFrame(cells).rename(columns=arrows).loc[best_first(rows, metric)].reset_index()
    if "share_proved" in rows:  # a method's verdict is that of its worst fold
        worst = groups.agg({"share_proved": "min", "share_refuted": "max"}).apply(verdict_of, axis=1)
        table.insert(table.shape[1] - 1, "verdict", table["method"].map(worst))
    if groups.size().nunique() > 1:
        table.insert(2, "fits", table["method"].map(groups.size()))
    if comparison:
        standings = standings_table(comparison).set_index("method").drop(columns=comparison.loss_name)
        for position, (name, column) in enumerate(standings.items(), 2):
            table.insert(position, name, table["method"].map(column).fillna(""))
    return table


def closing_table(results: Sequence[Result]) -> pd.DataFrame:
    lines = []
    for task, (metric, rows) in by_task(results).items():
        for method, folds in rows.groupby("method", sort=False):
            line = {"task": task, "method": method, "test score": f"{metric} {mean_sd(folds[f'test_{metric}'])}"}
            for name in (*VIOLATIONS[:2], *measures(folds), "fit_seconds"):
                if name in folds:
                    line[name] = number(folds[name].mean(), 3)
            lines.append(line)
    return pd.DataFrame(lines).fillna("")


def origins_table(logged: Logged) -> pd.DataFrame:
    """A line for each set of methods that were run alike."""
    lines = []
    for job in logged.jobs:
        origin = logged.origins[job.place]
        settings = origin.settings_of(job) or "none"
        lines.append((origin.name, origin.profile, settings, job.seed, job.label, job.task))
    how = ["from", "profile", "--set", "seed"]
    jobs = pd.DataFrame(lines, columns=[*how, "method", "task"])
    n_folds = jobs.groupby([*how, "method", "task"], sort=False).size()
    by_method = n_folds.groupby([*how, "method"], sort=False)
    table = pd.DataFrame({"tasks": by_method.size(), "folds of each": by_method.agg(_span)}).reset_index()
    return table.groupby([*how, "tasks", "folds of each"], sort=False)["method"].agg(", ".join).reset_index()


def _span(counts: pd.Series) -> str:
    return str(counts.min()) if counts.min() == counts.max() else f"{counts.min()} to {counts.max()}"


def absences(logged: Logged) -> list[str]:
    """A line for each task with jobs that were planned and have no result."""
    missing_folds: dict[str, Counter[str]] = {}
    for job in logged.missing:
        missing_folds.setdefault(job.task, Counter())[job.label] += 1
    lines = []
    for task, by_method in missing_folds.items():
        lacking = ", ".join(f"{count} fold(s) of {label}" for label, count in by_method.items())
        lines.append(f"Missing: {task} lacks {lacking}. Finish the run with --resume.")
    return lines


def problems(results: Sequence[Result]) -> list[str]:
    """A line for each reason that jobs were skipped or failed for, and for each job that ended outside a bound."""
    methods_by_cause: dict[tuple[str, str, str], list[str]] = {}
    outside = []
    for result in results:
        if result.status != "ok":
            methods_by_cause.setdefault((result.status, result.job.task, result.reason), []).append(result.job.label)
        elif result.reason:
            outside.append(f"Outside its bound: {result.job.name}. {result.reason}")
    unfinished = [
        f"{status.capitalize()}: {task} with {', '.join(dict.fromkeys(methods))}. {reason}"
        for (status, task, reason), methods in methods_by_cause.items()
    ]
    return unfinished + outside


def support_table(further: Sequence[Method] = ()) -> pd.DataFrame:
    """Method against constraint, read from the estimators themselves: the built-in ones, and any `further` ones."""
    methods = [method for method in (*all_methods().values(), *further) if method.constrained]
    kinds: list[type[Constraint]] = [*KINDS, Rule]
    columns = {method.name: [method.support_for(kind) for kind in kinds] for method in methods}
    return pd.DataFrame({"constraint": [kind.__name__ for kind in kinds], **columns})


def shown_estimate(estimate: Estimate) -> str:
    size = abs(estimate.value)
    if size >= 1000:
        return estimate.shown(",.0f")
    return estimate.shown(".3f" if size >= 0.1 else ".3g")
