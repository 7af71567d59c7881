"""What a benchmark's report says about the searches of its tuned methods. It needs only what scores.csv holds."""

from collections.abc import Sequence

import pandas as pd

from mt_bench._utils.words import number
from mt_bench.bench.job import Result
from mt_bench.reporting.document import Document


def searches_table(results: Sequence[Result]) -> pd.DataFrame:
    """A line for each tuned method on each task."""
    lines = []
    for (task, method), folds in _tuned_folds(results).items():
        search_seconds = folds["search_fit_cpu_seconds"].mean()
        line = {
            "task": task,
            "method": method,
            "trials in each fold": f"{folds['search_trials'].max():.0f}",
            "default kept": f"{folds['search_kept_default'].sum():.0f} of {len(folds)}",
            "within budget": f"{folds['search_within_budget'].sum():.0f} of {len(folds)}",
            "CPU seconds of a search": number(search_seconds, 3),
            "of a final fit": number(folds["fit_cpu_seconds"].mean() - search_seconds, 2),
        }
        lines.append(line)
    return pd.DataFrame(lines)


def warnings(results: Sequence[Result]) -> list[str]:
    """A line for each method and task with failed trials, or with a search that found nothing within the budget."""
    lines = []
    for (task, method), folds in _tuned_folds(results).items():
        n_over = (folds["search_within_budget"] == 0).sum()
        if n_over:
            lines.append(
                f"Over budget: in {n_over} of {len(folds)} fold(s) of {task}, the setting that was chosen for {method} "
                "is over the violation budget on its validation rows, for want of a useful one within it."
            )
        n_failed = folds["search_failed_trials"].sum()
        if n_failed:
            lines.append(f"Failed trials: {n_failed:.0f} of {method} on {task}. Each one's run in MLflow says why.")
    return lines


def add_searches(document: Document, results: Sequence[Result]) -> None:
    table = searches_table(results)
    if table.empty:
        return
    document.text(
        "These methods were tuned afresh in each fold, on its training rows alone. Their time to fit includes the fits "
        "of the search. The table counts the folds in which the search kept the default setting, and those in which "
        "the chosen setting met the violation budget on the search's validation rows."
    )
    document.table(table)
    for line in warnings(results):
        document.text(line)


def _tuned_folds(results: Sequence[Result]) -> dict[tuple[str, str], pd.DataFrame]:
    """The figures of each fold, by the task and the method."""
    figures: dict[tuple[str, str], list[dict[str, float]]] = {}
    for result in results:
        if result.status == "ok" and "search_trials" in result.metrics:
            figures.setdefault((result.job.task, result.job.label), []).append(dict(result.metrics))
    return {place: pd.DataFrame(folds) for place, folds in figures.items()}
