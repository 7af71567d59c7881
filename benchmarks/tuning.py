"""Tuned Moving Targets against tuned SBR on the thesis's six datasets, each tuned afresh in every fold."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.publishing import cpu_minutes, publish
from mt_bench._utils.words import listed, number, percentage
from mt_bench.bench.job import TUNED, Job
from mt_bench.datasets.catalogue import DEFAULT_TASKS, SUITES, find_task
from mt_bench.errors import InputError
from mt_bench.reporting import tables
from mt_bench.reporting.benchmark import add_method, add_task
from mt_bench.reporting.comparison import Comparison, compare
from mt_bench.reporting.document import Document
from mt_bench.reporting.glossary import add_glossary
from mt_bench.tracking.logged import Logged

METHODS = ("mt", "sbr")
OURS, RIVAL = (method + TUNED for method in METHODS)
BUDGET = "--folds 3 --tune 20 --inner-folds 3 --max-seconds 30"  # the same for both
# By default mt starts from the mean of several networks, which would give it more training in a trial than SBR gets.
_SETTINGS = {"mt": " --set mt.n_initial_fits=1", "sbr": ""}


def commands(methods: Sequence[str] | None = None, tasks: Sequence[str] | None = None) -> list[str]:
    """One for each method, so that it can run again alone."""
    if not set(methods or ()) <= set(METHODS):
        raise InputError(f"This report compares {listed(METHODS)}. Give --methods one of those.")
    slowest_first = tasks or reversed(DEFAULT_TASKS)  # so that no core waits at the end
    flags = f"--profile standard {BUDGET} --tasks {shlex.quote(','.join(slowest_first))}"
    return [f"{flags} --methods {method}{_SETTINGS[method]}" for method in methods or METHODS]


COMMANDS = commands()


def write(logged: Logged, folder: Path) -> None:
    """Put these scores in place of their published ones, and report from the scores alone."""
    scores = publish(_by_log_loss(logged), folder)
    comparisons = compare(scores)
    tasks = tables.by_task(scores.results)
    in_order = [task for task in dict.fromkeys([*SUITES["thesis"], *tasks]) if task in tasks]
    paired = {task: comparisons[task] for task in in_order if _has_both(comparisons.get(task))}

    document = Document("Tuned Moving Targets against tuned SBR")
    document.text(
        f"Made by the command: make tuning. It runs both methods with {BUDGET}. Its {len(scores.results)} jobs spent "
        f"{cpu_minutes(scores):.0f} CPU minutes on fitting, searches included. "
        "docs/explanation/tuning.md has the protocol."
    )
    unpaired = [task for task in DEFAULT_TASKS if task not in paired]
    if unpaired:
        document.text(f"These lack the results of one method or of both, and are not compared: {', '.join(unpaired)}.")
    if paired:
        _add_comparison(document, paired)
    add_method(document, scores)
    for task in in_order:
        stated = [constraint.stated() for constraint in find_task(task).constraints]
        add_task(document, task, *tasks[task], comparisons.get(task), stated)
    add_glossary(document)
    document.write(folder, html=False)


def _by_log_loss(logged: Logged) -> Logged:
    """With the log loss in the place of the AUC. The searches minimise it, and scores.csv can resample it."""

    def changed(job: Job) -> Job:
        return replace(job, metric="log_loss") if job.metric == "auc" else job

    results = [replace(result, job=changed(result.job)) for result in logged.results]
    return replace(logged, results=results, missing=[changed(job) for job in logged.missing])


def _has_both(comparison: Comparison | None) -> bool:
    return comparison is not None and OURS in comparison.losses and RIVAL in comparison.losses


def _add_comparison(document: Document, paired: Mapping[str, Comparison]) -> None:
    document.heading("Test loss")
    table = losses_table(paired)
    counts = table["mt is"].value_counts()
    document.text(
        f"Of {len(table)} tasks, tuned Moving Targets has the lower loss beyond the noise on {counts.get('ahead', 0)}, "
        f"and tuned SBR on {counts.get('behind', 0)}. The interval does not part them on {counts.get('unclear', 0)}."
    )
    unfair = [task for task, comparison in paired.items() if _winner_breaks_budget_more(comparison)]
    if unfair:
        document.text(
            f"On {listed(unfair)} that is no fair win: the method with the lower loss met the violation budget in "
            "fewer folds than the other."
        )
    unequal = [task for task, comparison in paired.items() if comparison.jobs["search_trials"].nunique() > 1]
    if unequal:
        warning = f"The numbers of trials differ on {listed(unequal)}. Run both methods there again."
        document.verdict(warning, is_alarm=True)
    document.table(table)
    document.text(
        "Brackets hold the 95% interval of a paired bootstrap over the test rows. The folds of a task train on "
        "different rows and share one test set, and a loss is their mean. So the interval allows for the luck of the "
        "test rows, but not for that of the training rows or the searches. The last column gives an idea of that."
    )
    document.heading("Violations and time")
    document.table(costs_table(paired))
    document.text(
        "The violations are probed around the test rows, and are means over the folds. The budget applies to a "
        "search's validation rows. SBR's time includes TensorFlow's tracing of each new network."
    )


def _winner_breaks_budget_more(comparison: Comparison) -> bool:
    n_within = comparison.jobs.groupby("method")["search_within_budget"].sum()
    return any(
        comparison.loss_verdict(method, other) == "ahead" and n_within[method] < n_within[other]
        for method, other in ((OURS, RIVAL), (RIVAL, OURS))
    )


def losses_table(paired: Mapping[str, Comparison]) -> pd.DataFrame:
    lines = []
    for task, comparison in paired.items():
        by_fold = comparison.jobs.pivot_table(index="fold", columns="method", values="loss")
        ratios = by_fold[OURS] / by_fold[RIVAL]
        line = {
            "task": task,
            "loss": comparison.loss_name,
            OURS: number(comparison.losses[OURS]),
            RIVAL: number(comparison.losses[RIVAL]),
            "mt over sbr": comparison.ratio(OURS, RIVAL).shown(".3f"),
            "mt is": comparison.loss_verdict(OURS, RIVAL),
            "in each fold": ", ".join(f"{ratio:.3f}" for ratio in ratios),
        }
        lines.append(line)
    return pd.DataFrame(lines)


def costs_table(paired: Mapping[str, Comparison]) -> pd.DataFrame:
    lines = []
    for task, comparison in paired.items():
        for method in (OURS, RIVAL):
            folds = comparison.jobs[comparison.jobs["method"] == method]
            line = {
                "task": task,
                "method": method,
                "avg_violation": number(folds["avg_violation"].mean(), 2),
                "pct_violation": percentage(folds["pct_violation"].mean()),
                "folds within budget": f"{folds['search_within_budget'].sum():.0f} of {len(folds)}",
                "CPU seconds to tune and fit": number(folds["fit_cpu_seconds"].mean(), 3),
            }
            lines.append(line)
    return pd.DataFrame(lines)
