"""Every rival, our methods and two unconstrained models on the field's fourteen tables and four fixed splits."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.publishing import made_by, publish
from mt_bench.datasets.catalogue import CONFIRMATION, SUITES, find_task
from mt_bench.datasets.task import MOST_TRAINING_ROWS
from mt_bench.estimators.registry import find_method, suite
from mt_bench.reporting import charts, tables
from mt_bench.reporting.benchmark import add_method, add_ranking, add_task
from mt_bench.reporting.comparison import Comparison, compare
from mt_bench.reporting.constraint_cost import captioned_costs
from mt_bench.reporting.document import Document
from mt_bench.reporting.glossary import add_glossary
from mt_bench.reporting.ranking import Ranking, rank
from mt_bench.tracking.logged import Logged

# The score that the papers print for each fixed split, and the range of their figures.
_IN_PAPERS = {
    "auto-mpg-fixed": ("mse", "5.9 to 13.3"),
    "heart-fixed": ("accuracy", "0.75 to 0.94"),
    "compas-fixed": ("accuracy", "0.678 to 0.698"),
    "blog-fixed": ("rmse", "0.15 to 0.176"),
}
_BOOSTERS = ("lightgbm", "xgboost")
_RIVALS = (*_BOOSTERS, "lightgbm-tuned", "catboost", "ebm", "pygam", "lattice", "umnn", "trees", "sbr")
_SLOWEST_FIRST = ("blog", "blog-fixed", "ames", "field", "field-fixed")  # so that no core waits at the end


def commands(methods: Sequence[str] | None = None, tasks: Sequence[str] | None = None) -> list[str]:
    """One for each method, so that it can run again alone."""
    flags = f"--profile standard --tasks {shlex.quote(','.join(tasks or _SLOWEST_FIRST))}"
    return [f"{flags} --methods {shlex.quote(method)}" for method in methods or suite("field")]


COMMANDS = commands()


def write(logged: Logged, folder: Path) -> None:
    """Put these scores in place of their published ones, and report from the scores alone."""
    scores = publish(logged, folder)
    comparisons = compare(scores)
    document = Document("The field benchmark")
    document.text(
        f"{made_by('field', scores)} Every method trains on at most {MOST_TRAINING_ROWS:,} rows of an outer fold, "
        "and is tested on all of its test rows. docs/explanation/field.md has the protocol."
    )
    absent = [name for name in suite("field") if all(job.label != name for job in scores.jobs)]
    if absent:
        document.text(f"These have no published scores, and so are not ranked: {', '.join(absent)}.")
    ranking = rank(comparisons[task] for task in SUITES["field"] if task in comparisons)
    if ranking:
        document.heading("Which is best?")
        costs = captioned_costs(ranking)
        add_ranking(document, ranking, charts.looks(ranking.losses), folder, [costs])
        _add_best_rivals(document, ranking)
        _add_additive_models(document, ranking)
        if len(costs.cells):
            document.heading("What the constraints cost")
            document.table(costs.cells)
            document.text(costs.caption)
    confirming = rank(comparisons[task] for task in CONFIRMATION if task in comparisons)
    if confirming:
        document.heading("The confirmation tasks alone")
        document.text(f"No default was chosen on {', '.join(CONFIRMATION)}.")
        document.table(confirming.table().loc[:, :"with violations"])
    _add_fixed_splits(document, comparisons)
    add_method(document, scores)
    tasks = tables.by_task(scores.results)
    for task in (task for task in SUITES["field"] if task in tasks):
        stated = [constraint.stated() for constraint in find_task(task).constraints]
        add_task(document, task, *tasks[task], comparisons.get(task), stated)
    add_glossary(document)
    document.write(folder, "README", html=False)


def against_best_rivals(ranking: Ranking) -> pd.DataFrame:
    """Each other method against the rival that did best on each task. Unconstrained models are on neither side."""
    losses = ranking.losses.drop(columns=_unconstrained(), errors="ignore")
    lines = []
    boosters, rivals = ([name for name in names if name in losses] for names in (_BOOSTERS, _RIVALS))
    for method in losses.columns.drop(rivals) if boosters else ():
        behind = losses[method] / losses[boosters].min(axis=1)
        line = {
            "method": method,
            "to the better booster": ranking.loss_ratio(method, boosters).shown(".3f"),
            "on its worst task": f"{behind.max():.3f} ({behind.idxmax()})" if behind.count() else "",
            "to the best rival": ranking.loss_ratio(method, rivals).shown(".3f"),
        }
        lines.append(line)
    return pd.DataFrame(lines)


def _unconstrained() -> list[str]:
    return [name for name in suite("field") if not find_method(name).constrained]


def _add_best_rivals(document: Document, ranking: Ranking) -> None:
    table = against_best_rivals(ranking)
    if len(table):
        document.heading("Against each task's best rival")
        document.table(table)
        document.text(
            f"These are loss ratios. The boosters are {' and '.join(_BOOSTERS)}, and the rivals {', '.join(_RIVALS)}. "
            "The best is picked on each task's test rows, which favours the rivals. Unconstrained models are left out."
        )


def against_additive_models(ranking: Ranking) -> pd.DataFrame:
    """`additive` against the other models that are a sum of tables or curves."""
    lines = []
    for rival in ("ebm", "pygam"):
        both = {"additive", rival}
        if not both <= set(ranking.losses):
            continue
        shared = [each for each in ranking.comparisons if both <= set(each.losses.dropna().index)]
        verdicts = {each.task: each.verdict("additive", rival) for each in shared}
        line = {
            "rival": rival,
            "loss of additive over the rival's": ranking.loss_ratio("additive", [rival]).shown(".3f"),
            "tasks": len(shared),
            "clearly won": ", ".join(task for task, verdict in verdicts.items() if verdict == "ahead"),
            "clearly lost": ", ".join(task for task, verdict in verdicts.items() if verdict == "behind"),
        }
        lines.append(line)
    return pd.DataFrame(lines)


def _add_additive_models(document: Document, ranking: Ranking) -> None:
    table = against_additive_models(ranking)
    if len(table):
        document.heading("The additive models")
        document.table(table)
        document.text("The ratio's interval is from resampling the tasks. A win or a loss is by that task's own.")


def _add_fixed_splits(document: Document, comparisons: Mapping[str, Comparison]) -> None:
    columns = {}
    for task, (score, published) in _IN_PAPERS.items():
        found = comparisons.get(task)
        if found:
            jobs = found.jobs.assign(test_rmse=np.sqrt(found.jobs.get("test_mse", np.nan)))
            ours = jobs.groupby("method", sort=False)[f"test_{score}"].agg(tables.mean_sd, 3)
            name = f"{task.removesuffix('-fixed')}: {score} on {jobs['predicted_rows'].iloc[0]:,.0f} rows"
            columns[name] = pd.concat([pd.Series({"range in the papers": published}), ours])
    document.heading("The papers' fixed splits")
    document.table(pd.DataFrame(columns).fillna("").rename_axis("method").reset_index())
    document.text(
        "Do not read a ranking into this table. The published ranges are mostly taken from the tables of later "
        "papers, and the code of several leaders picks its epoch, threshold or settings on the test rows, which no "
        "method here does. The one figure that we know to be free of that is the mononet package's 9.52 ± 0.26 on "
        "auto-mpg, for a layer that was published at 8.37. The two small test sets are also far too noisy to part "
        "these methods; their ± is over three seeds, and leaves that noise out. On blog, the papers train on 47,302 "
        f"rows, and we on {MOST_TRAINING_ROWS:,}."
    )
