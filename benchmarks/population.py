"""Fairness and class balance: the seven population tasks, and the two that add DIDI to monotonicity."""

from pathlib import Path

from mt_bench.reporting import tables
from mt_bench.reporting.document import Document
from mt_bench.tracking.logged import Logged

COMMANDS = [
    "--profile standard --folds 1 --tasks iris,redwine,whitewine,shuttle,dota2,adult,crime --methods linear,mt,mlp,sbr",
    "--profile standard --folds 1 --tasks law-fair,default-fair --methods mlp,sbr,mt",
]


def write(logged: Logged, folder: Path) -> None:
    document = Document("Fairness and balance")
    document.text(
        "Made by the command: make population. One fold of each task. On the first seven, mt teaches the linear "
        "learner, so compare mt with linear, and sbr with mlp. The DIDI bound is a ratio of 0.2 on the training rows; "
        "on test rows, small groups make the ratio noisy. Balanced predictions must cost accuracy where the true "
        "classes are unbalanced."
    )
    for line in tables.problems(logged.results):
        document.text(line)
    for task, (metric, rows) in tables.by_task(logged.results).items():
        document.heading(task)
        document.table(tables.task_table(rows, metric))
    document.write(folder, "README", html=False)
