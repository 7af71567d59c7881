"""Every method on the thesis's ten scenarios, under the standard profile."""

from pathlib import Path

import matplotlib as mpl
import pandas as pd
from scipy import stats

from benchmarks import thesis
from mt_bench.bench.scores import LOWER_IS_BETTER
from mt_bench.reporting import plots, tables
from mt_bench.reporting.benchmark import READING_GUIDE
from mt_bench.reporting.document import Document, write_csv
from mt_bench.tracking.reading import Logged

_METHODS = "constant,linear,mlp,sbr,lattice,trees,umnn,mt,mt-adaptive,mt-guaranteed"
COMMANDS = [f"--profile standard --tasks {','.join(thesis.SCENARIOS)} --methods {_METHODS}"]

Tasks = dict[str, tuple[str, pd.DataFrame]]


def verdict(gains: pd.Series) -> str:
    """Whether the folds' gains are above or below zero, and whether a t-test at 5% can tell."""
    clear = len(gains) > 1 and abs(gains.mean()) > stats.t.ppf(0.975, len(gains) - 1) * gains.sem()
    return ("ahead" if gains.mean() > 0 else "behind") + ("" if clear else ", within noise")


def _folds(rows: pd.DataFrame, method: str) -> pd.DataFrame:
    return rows[rows["method"] == method].set_index("fold")


def against_thesis(tasks: Tasks) -> pd.DataFrame:
    lines, figures = [], thesis.published()
    for task, (metric, rows) in tasks.items():
        sign, ours, theirs = -1 if metric in LOWER_IS_BETTER else 1, _folds(rows, "mt-adaptive"), figures.loc[task]
        moving = theirs[theirs.index.str.startswith("mt-")]
        line = {"task": task, "score": metric, "mt-adaptive": tables.mean_sd(ours[f"test_{metric}"])}
        for name, columns in (("Moving Targets", moving), ("of all", theirs)):
            best = sign * (sign * columns[f"test_{metric}"]).max()
            line |= {
                f"best {name}": tables.number(best),
                f"against {name}": verdict(sign * (ours[f"test_{metric}"] - best)),
            }
        lowest, violation = moving["avg_violation"].min(), ours["avg_violation"].mean()
        line |= {"avg_violation": tables.number(violation, 2), "lowest Moving Targets": tables.number(lowest, 2)}
        lines.append(line | {"violation": "ahead" if violation < lowest else "behind"})
    return pd.DataFrame(lines)


def against_lattice(tasks: Tasks) -> pd.DataFrame:
    lines = []
    for task, (metric, rows) in tasks.items():
        ours, theirs = (_folds(rows, method) for method in ("mt-guaranteed", "lattice"))
        sign = -1 if metric in LOWER_IS_BETTER else 1
        test, val = (verdict(sign * (ours[name] - theirs[name])) for name in (f"test_{metric}", f"val_{metric}"))
        scores = {
            "mt-guaranteed": tables.mean_sd(ours[f"test_{metric}"]),
            "lattice": tables.mean_sd(theirs[f"test_{metric}"]),
        }
        largest = tables.number(ours["max_violation"].max())
        verdicts = {"verdict": test, "on validation": val}
        lines.append({"task": task, "score": metric, **scores, **verdicts, "max_violation": largest})
    return pd.DataFrame(lines)


def _tally(verdicts: pd.Series) -> str:
    ahead, clear = verdicts.str.startswith("ahead").sum(), verdicts.value_counts()
    beyond_noise = f"ahead on {clear.get('ahead', 0)}, behind on {clear.get('behind', 0)}"
    return f"has the better mean on {ahead} of {len(verdicts)} (beyond the noise: {beyond_noise})"


def write(logged: Logged, minutes: float, folder: Path) -> None:
    document, tasks = Document("Leaderboard"), tables.by_task(logged.results)
    document.text(
        f"Made by the command: make leaderboard. Its {len(logged.results)} jobs took {minutes:.0f} minutes on 2 cores."
    )
    document.text(READING_GUIDE)
    for line in tables.problems(logged.results):
        document.text(line)
    colours = plots.palette(result.job.label for result in logged.results)
    with mpl.rc_context(plots.STYLE):
        document.figure(
            "leaderboard", "Test score against violation", plots.score_against_violation(tasks, colours, columns=5)
        )
    document.table(tables.mean_ranks(logged.results))

    document.heading("mt-adaptive against the thesis")
    table = against_thesis(tasks)
    document.text(
        f"Against the thesis's best Moving Targets column, mt-adaptive {_tally(table['against Moving Targets'])}. "
        f"Against its best column of any method, it {_tally(table['against of all'])}. "
        f"Its average violation is below the lowest Moving Targets figure on {(table['violation'] == 'ahead').sum()}. "
        "The thesis gives no spread, so the noise here is that of our five folds alone."
    )
    document.table(table.rename(columns={"against Moving Targets": "verdict", "against of all": "verdict "}))
    document.heading("mt-guaranteed against the lattice")
    table = against_lattice(tasks)
    document.text(
        f"On the test rows, mt-guaranteed {_tally(table['verdict'])}. On the validation folds, which chose the "
        f"defaults of both methods and so flatter them, it {_tally(table['on validation'])}."
    )
    document.table(table)
    for task, (metric, rows) in tasks.items():
        document.heading(task)
        document.table(tables.task_table(rows, metric))
    document.write(folder, "README", html=False)
    results = tables.results_table(logged.results).drop(columns=["run_id", "reason"]).filter(regex="^(?!train_)")
    write_csv(
        results.map(lambda cell: float(f"{cell:.5g}") if isinstance(cell, float) else cell), folder / "results.csv"
    )
