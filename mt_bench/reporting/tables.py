"""Tables of results."""

from collections.abc import Sequence

import pandas as pd
from scipy import stats

from mt_bench.bench.job import Result
from mt_bench.bench.scores import LOWER_IS_BETTER, SCORES
from mt_bench.constraints import KINDS
from mt_bench.methods.common.record import Method
from mt_bench.methods.common.registry import all_methods
from mt_bench.words import number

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
    return table.reindex(columns=columns + [name for name in table if name not in columns]).assign(
        format=RESULTS_FORMAT
    )


def by_task(results: Sequence[Result]) -> dict[str, tuple[str, pd.DataFrame]]:
    """Each task's ranking metric and the rows of its finished jobs."""
    finished = [result for result in results if result.status == "ok"]
    metrics = {result.job.task: result.job.metric for result in finished}
    rows = {task: [result.row() for result in finished if result.job.task == task] for task in metrics}
    return {task: (metric, pd.DataFrame(rows[task])) for task, metric in metrics.items()}


def mean_sd(values: pd.Series, digits: int = 4) -> str:
    values = values.dropna()
    return number(values.mean(), digits) + (f" ± {number(values.std(), 2)}" if len(values) > 1 and values.std() else "")


def standings(rows: pd.DataFrame, metric: str) -> dict[str, str]:
    """ "best" if a method beats every other beyond the noise, "tied" for those that the leader does not so beat.

    The noise is that of training: a paired t-test over folds at the 5% level. One fold allows no verdict.
    """
    sign = -1 if metric in LOWER_IS_BETTER else 1
    scores = sign * rows.pivot_table(index=["fold", "seed"], columns="method", values=f"test_{metric}", sort=False)
    if len(scores) < 2 or scores.shape[1] < 2:
        return {}
    leader, tied = scores.mean().idxmax(), []
    for method in scores.columns.drop(leader):
        gaps = (scores[leader] - scores[method]).dropna()
        if len(gaps) < 2 or gaps.mean() <= stats.t.ppf(0.975, len(gaps) - 1) * gaps.sem():
            tied.append(method)
    return dict.fromkeys([leader, *tied], "tied") if tied else {leader: "best"}


def task_table(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Mean ± sd over folds for each method of one task."""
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
    table = pd.DataFrame(cells).reset_index()
    if verdicts := standings(rows, metric):
        table.insert(2, "standing", table["method"].map(lambda method: verdicts.get(method, "")))
    return table


def closing_table(results: Sequence[Result]) -> pd.DataFrame:
    lines = []
    for task, (metric, rows) in by_task(results).items():
        for method, folds in rows.groupby("method", sort=False):
            line = {"task": task, "method": method, "test score": f"{metric} {mean_sd(folds[f'test_{metric}'])}"}
            lines.append(
                line
                | {
                    n: number(folds[n].mean(), 3)
                    for n in (*VIOLATIONS[:2], *measures(folds), "fit_seconds")
                    if n in folds
                }
            )
    return pd.DataFrame(lines).fillna("")


def mean_ranks(results: Sequence[Result]) -> pd.DataFrame:
    """Each method's mean rank by test and by validation score, over the tasks that all methods finished."""
    tasks, ranks = by_task(results), {}
    for part in ("test", "val"):
        means = {
            task: rows.groupby("method", sort=False)[f"{part}_{metric}"].mean()
            * (1 if metric in LOWER_IS_BETTER else -1)
            for task, (metric, rows) in tasks.items()
            if f"{part}_{metric}" in rows
        }
        shared = pd.DataFrame(means).dropna(axis=1)
        ranks[f"mean {part} rank"] = shared.rank().mean(axis=1)
    if shared.shape[1] < 2 or len(shared) < 2:
        return pd.DataFrame()
    table = pd.DataFrame(ranks).sort_values("mean test rank").map("{:.2f}".format)
    verdicts = [standings(tasks[task][1], tasks[task][0]) for task in shared]
    for verdict in ("best", "tied") if any(verdicts) else ():
        table[verdict] = [sum(found.get(method) == verdict for found in verdicts) for method in table.index]
    pooled = pd.concat(tasks[task][1] for task in shared).groupby(["method", "task"])
    if "max_violation" in pooled.obj:
        table["tasks with no violation"] = (pooled["max_violation"].max() == 0).groupby("method").sum()
    seconds = pooled["fit_cpu_seconds"].mean().groupby("method").sum()
    table["CPU seconds for one fold of each"] = seconds.map(lambda value: number(value, 3))
    return table.assign(tasks=shared.shape[1]).rename_axis("method").reset_index()


def problems(results: Sequence[Result]) -> list[str]:
    """A line for each reason that jobs were skipped or failed for, and for each job that ended outside a bound."""
    found: dict[tuple[str, str, str], dict[str, None]] = {}
    for result in results:
        if result.status != "ok":
            found.setdefault((result.status, result.job.task, result.reason), {})[result.job.label] = None
    lines = [
        f"{status.capitalize()}: {task} with {', '.join(who)}. {why}" for (status, task, why), who in found.items()
    ]
    return lines + [f"Outside its bound: {r.job.name}. {r.reason}" for r in results if r.status == "ok" and r.reason]


def support_table(further: Sequence[Method] = ()) -> pd.DataFrame:
    """Method against constraint, read from the estimators themselves: the built-in ones, and any `further` ones."""
    methods = [method for method in (*all_methods().values(), *further) if method.constrained]
    rows = [{"constraint": kind.__name__, **{m.name: m.support_for(kind) for m in methods}} for kind in KINDS]
    return pd.DataFrame(rows)
