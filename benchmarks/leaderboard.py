"""Every method on the thesis's ten scenarios, under the standard profile."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from benchmarks import thesis
from benchmarks.publishing import made_by
from mt_bench._utils.words import number
from mt_bench.bench.scores import LOWER_IS_BETTER
from mt_bench.datasets.catalogue import find_task
from mt_bench.reporting import tables
from mt_bench.reporting.benchmark import add_method, add_scores, add_task
from mt_bench.reporting.comparison import Comparison, compare
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.glossary import add_glossary
from mt_bench.reporting.ranking import rank
from mt_bench.tracking.logged import Logged

_METHODS = "constant,linear,mlp,sbr,lattice,trees,umnn,mt,mt-adaptive,mt-guaranteed,mt-distilled,blend,lightgbm"
COMMANDS = [f"--profile standard --tasks {','.join(thesis.SCENARIOS)} --methods {_METHODS}"]

Tasks = dict[str, tuple[str, pd.DataFrame]]


def against_thesis(tasks: Tasks) -> pd.DataFrame:
    lines = []
    figures = thesis.published()
    for task, (metric, rows) in tasks.items():
        sign = -1 if metric in LOWER_IS_BETTER else 1
        theirs = figures.loc[task]
        ours = rows[rows["method"] == "mt-adaptive"]
        moving = theirs[theirs.index.str.startswith("mt-")]
        line = {"task": task, "score": metric, "mt-adaptive": tables.mean_sd(ours[f"test_{metric}"])}
        for name, columns in (("Moving Targets", moving), ("of all", theirs)):
            best = sign * (sign * columns[f"test_{metric}"]).max()
            is_better = sign * (ours[f"test_{metric}"].mean() - best) > 0
            line |= {f"best {name}": number(best), f"against {name}": "better" if is_better else "worse"}
        lowest = moving["avg_violation"].min()
        violation = ours["avg_violation"].mean()
        line |= {"avg_violation": number(violation, 2), "lowest Moving Targets": number(lowest, 2)}
        lines.append(line | {"violation": "lower" if violation < lowest else "higher"})
    return pd.DataFrame(lines)


def against_lattice(comparisons: Mapping[str, Comparison]) -> pd.DataFrame:
    pair = ("mt-guaranteed", "lattice")
    lines = [
        {"task": task, "loss": found.loss_name, **{name: number(found.losses[name]) for name in pair}}
        | {"ratio": found.ratio(*pair).shown(".3f"), "verdict": found.verdict(*pair)}
        for task, found in comparisons.items()
    ]
    return pd.DataFrame(lines)


def write(logged: Logged, folder: Path) -> None:
    document = Document("Leaderboard")
    tasks = tables.by_task(logged.results)
    comparisons = compare(logged)
    document.text(
        f"{made_by('leaderboard', logged)} These ten scenarios chose our methods' defaults, and so flatter them."
    )
    ranking = rank(comparisons.values())
    if ranking:
        document.table(ranking.table())
        document.text(
            f"The loss ratio is a geometric mean over tasks. It and the wins are against {ranking.yardstick}. "
            "Brackets hold 95% intervals from resampling the tasks."
        )
    add_scores(document, tasks)
    add_method(document, dataclasses.replace(logged, run_ids=[]))

    document.heading("mt-adaptive against the thesis")
    table = against_thesis(tasks)
    moving, overall = ((table[f"against {name}"] == "better").sum() for name in ("Moving Targets", "of all"))
    document.text(
        f"mt-adaptive has a better mean than the thesis's best Moving Targets column on {moving} of {len(table)}, "
        f"and than its best column of any method on {overall}. Its average violation is below the lowest Moving "
        f"Targets figure on {(table['violation'] == 'lower').sum()}, though our audit draws other probes. The thesis "
        "gives no losses for single rows, so none of these gaps can be tested against the noise."
    )
    document.table(table.rename(columns={"against Moving Targets": "ours", "against of all": "ours "}))
    document.heading("mt-guaranteed against the lattice")
    table = against_lattice(comparisons)
    lower = sum(found.losses["mt-guaranteed"] < found.losses["lattice"] for found in comparisons.values())
    ahead, behind = ((table["verdict"] == verdict).sum() for verdict in ("ahead", "behind"))
    document.text(
        f"mt-guaranteed has the lower loss on {lower} of {len(table)}. "
        f"Beyond the noise, it is ahead on {ahead} and behind on {behind}."
    )
    document.table(table)
    for task, (metric, rows) in tasks.items():
        stated = [constraint.stated() for constraint in find_task(task).constraints]
        add_task(document, task, metric, rows, comparisons.get(task), stated)
    add_glossary(document)
    document.write(folder, "README", html=False)
    results = tables.results_table(logged.results).drop(columns=["run_id", "reason"]).filter(regex="^(?!train_)")
    write_csv(
        results.map(lambda cell: float(f"{cell:.5g}") if isinstance(cell, float) else cell), folder / "results.csv"
    )
