"""The report of a benchmark."""

from pathlib import Path

import matplotlib as mpl

from mt_bench.reporting import plots, tables
from mt_bench.reporting.document import Document, write_csv
from mt_bench.tracking.reading import Logged

READING_GUIDE = (
    "Cells are mean ± sd over folds. Violations are measured on fresh probes around the test rows: avg_violation is "
    "in label units, and pct_violation is a share from 0 to 1. A method is 'best' only if it beats each other one "
    "in a paired t-test over folds at the 5% level; 'tied' marks a leading group that the test cannot separate. "
    "The folds share one test set, so the test allows for the noise of training and not for that of the test set."
)


def write_report(logged: Logged, folder: Path) -> list[Path]:
    """Write results.csv, report.md with its pictures, and report.html. Return their paths."""
    write_csv(tables.results_table(logged.results), folder / "results.csv")
    document, tasks = Document("mt-bench results"), tables.by_task(logged.results)
    document.text(f"From MLflow run {', '.join(logged.run_ids)}. {READING_GUIDE}")
    for line in tables.problems(logged.results):
        document.text(line)
    colours = plots.palette(result.job.label for result in logged.results if result.status == "ok")
    with mpl.rc_context(plots.STYLE):
        if constrained := {task: found for task, found in tasks.items() if plots.violation_column(found[1])}:
            document.heading("Score against violation")
            document.text("Up and to the left is better.")
            document.figure(
                "score-against-violation",
                "Score against violation",
                plots.score_against_violation(constrained, colours),
            )
        if len(ranks := tables.mean_ranks(logged.results)):
            document.table(ranks)
        for task, (metric, rows) in tasks.items():
            document.heading(task)
            document.table(tables.task_table(rows, metric))
            details = {method: found for (name, method), found in logged.details.items() if name == task}
            if figure := plots.densities(details) or plots.task_details(
                details, metric, tables.measures(rows), colours
            ):
                document.figure(f"task-{task}", f"The first fold of {task}", figure)
    return [folder / "results.csv", *document.write(folder)]
