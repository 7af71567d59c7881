"""A ranking's tables for each task, and all its tables with captions for a paper. No row mixes losses and ratios."""

import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed
from mt_bench.reporting.comparison import Comparison
from mt_bench.reporting.latex import Table
from mt_bench.reporting.ranking import LEAST_TASKS_FOR_INTERVALS, Ranking
from mt_bench.reporting.tables import mean_sd

_COLUMNS_WITH_INTERVALS = 3  # that fit across a page


def about_ranking(ranking: Ranking) -> str:
    """How to read the table of a ranking."""
    sentences = [
        "The best mean rank comes first.",
        "The loss ratio is a geometric mean over tasks, and lower is better.",
        f"It and the wins are against {ranking.yardstick}; a win or a loss is clear when that task's own interval "
        "supports it.",
        "A method ranks last on a task that it did not finish, which its ratio and costs leave out.",
    ]
    if len(ranking.losses) >= LEAST_TASKS_FOR_INTERVALS:
        sentences.append("Brackets hold 95% intervals from resampling the tasks.")
    else:
        sentences.append("So few tasks allow no intervals.")
    if ranking.unconstrained:
        sentences.append(f"Trained without the constraints, and ranked all the same: {listed(ranking.unconstrained)}.")
    if any(comparison.outside for comparison in ranking.comparisons):
        sentences.append("On a task with a population bound, a method that misses it ranks after those that meet it.")
    return " ".join(sentences)


def ratios_table(ranking: Ranking, *, intervals: bool) -> pd.DataFrame:
    """Losses over the yardstick's, with a column for each task that has ratios. A star marks a clear difference."""
    methods = ranking.losses.columns.drop(ranking.yardstick)
    columns = {
        comparison.task: [_ratio(comparison, method, ranking.yardstick, intervals=intervals) for method in methods]
        for comparison in ranking.comparisons
        if _has_ratios(comparison, ranking.yardstick)
    }
    return pd.DataFrame(columns, index=methods.rename("method")).reset_index(allow_duplicates=True)


def _has_ratios(comparison: Comparison, yardstick: str) -> bool:
    return comparison.has_ratios and yardstick in comparison.losses


def _ratio(comparison: Comparison, method: str, yardstick: str, *, intervals: bool) -> str:
    ratio = comparison.ratio(method, yardstick)
    shown = (ratio if intervals else Estimate(ratio.value)).shown(".3f")
    is_clear = comparison.loss_verdict(method, yardstick) != "unclear"
    return f"{shown}*" if is_clear else shown


def losses_table(ranking: Ranking) -> pd.DataFrame:
    """The yardstick's loss on each task, in that task's units. Where there are no ratios to it, every method's."""
    lines = []
    for comparison in ranking.comparisons:
        finished = [method for method in comparison.losses.index if method in ranking.losses]
        for method in [ranking.yardstick] if _has_ratios(comparison, ranking.yardstick) else finished:
            folds = comparison.jobs["loss"][comparison.jobs["method"] == method]
            lines.append([comparison.task, comparison.loss_name, method, mean_sd(folds)])
    return pd.DataFrame(lines, columns=["task", "loss", "method", "on the test rows"])


def about_losses(ranking: Ranking) -> str:
    caption = f"The test loss of {ranking.yardstick}, as the mean ± the standard deviation over the folds."
    if all(_has_ratios(comparison, ranking.yardstick) for comparison in ranking.comparisons):
        return caption
    return f"{caption} Where a task has no ratios to it, the loss of every method is given."


def paper_tables(ranking: Ranking) -> list[Table]:
    overall = ranking.table()
    n_tasks, n_methods = ranking.losses.shape
    ranks = Table(
        "ranking",
        f"{n_methods} methods over {n_tasks} tasks. {about_ranking(ranking)}",
        overall.loc[:, :"clear wins, losses"],
    )
    audits = Table(
        "violations-and-times",
        "Each method's violations and times. Of the tasks with shape constraints, it counts those on which the model "
        "of some fold broke one, and those on which the models of all folds were proved to obey them. The time of a "
        "fit is a geometric mean over the tasks, and that of a prediction a mean over all test rows.",
        overall[["method"]].join(overall.loc[:, "tasks done":]),
    )
    ratios = Table(
        "loss-ratios",
        f"Each method's test loss as a ratio to that of {ranking.yardstick}. Lower is better. Brackets hold the 95% "
        "interval of a paired bootstrap over the test rows, and a star marks one that leaves out 1. A dash means no "
        "result.",
        ratios_table(ranking, intervals=True),
        _COLUMNS_WITH_INTERVALS,
    )
    return [ranks, audits, ratios, Table("losses", about_losses(ranking), losses_table(ranking))]
