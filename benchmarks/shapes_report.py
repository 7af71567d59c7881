"""The README of the shapes suite, from its scores alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.publishing import made_by
from benchmarks.twins import BASELINE, METHOD, Pairing, on_twin, side_of_one, with_twins_as_methods
from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed, number, percentage
from mt_bench.auditing.verdicts import verdict_of
from mt_bench.datasets.catalogue import SHAPES_CONFIRMATION, TWINS, find_task
from mt_bench.reporting import charts, tables
from mt_bench.reporting.benchmark import add_method, add_task
from mt_bench.reporting.charts import Axis, Chart, Look, Series
from mt_bench.reporting.comparison import Comparison, compare
from mt_bench.reporting.document import Document
from mt_bench.reporting.glossary import add_glossary
from mt_bench.tracking.logged import Logged

FALSE_SHAPE = "diamonds-shaped"  # it counts in no mean
COUNTED = [task for task in TWINS if task != FALSE_SHAPE]
DEVELOPMENT = [task for task in COUNTED if task not in SHAPES_CONFIRMATION]
_TWIN = on_twin(METHOD)


@dataclass(frozen=True)
class _Results:
    """The scores, with each twin's among those of its task."""

    scores: Logged
    comparisons: Mapping[str, Comparison]

    @property
    def rivals(self) -> list[str]:
        """Those that take shapes, and then those that ran on the twins."""
        labels = {job.label for job in self.scores.jobs} - {METHOD, _TWIN}
        return sorted(labels, key=lambda label: (label == on_twin(BASELINE), label))

    def against(self, other: str, tasks: Sequence[str]) -> Pairing:
        return Pairing.of(other, tasks, self.comparisons)

    def why_absent(self, method: str, task: str) -> str:
        """Why a method has no loss on a task, or "" if it has one."""
        if task in self.comparisons and method in self.comparisons[task].losses:
            return ""
        results = self.scores.results
        statuses = {result.status for result in results if (result.job.label, result.job.task) == (method, task)}
        if not statuses:
            return "not run"
        if "failed" in statuses:
            return "failed"
        return "skipped" if "skipped" in statuses else "unfinished"

    def why_unpaired(self, other: str, task: str) -> str:
        """Why `METHOD` has no ratio to the other on a task."""
        return self.why_absent(other, task) or f"{METHOD}: {self.why_absent(METHOD, task)}"


def write_report(scores: Logged, folder: Path) -> None:
    paired = with_twins_as_methods(scores)
    results = _Results(paired, compare(paired))
    document = Document("The shapes suite")
    _add_introduction(document, scores)
    document.charts("shapes", "What the shapes cost, and the loss against each rival", _charts(results))

    document.heading("The development tasks")
    _add_group(document, results, DEVELOPMENT)
    document.heading("A false shape")
    document.text(f"The prices of {FALSE_SHAPE} jump at round weights, so its shape is false. It counts in no mean.")
    _add_group(document, results, [FALSE_SHAPE])
    document.heading("The confirmation tasks")
    document.text("No default was chosen on these.")
    _add_group(document, results, SHAPES_CONFIRMATION)
    document.heading(f"All {len(COUNTED)} counted tasks")
    _add_mean_cost(document, results, COUNTED)
    _add_mean_ratios(document, results, COUNTED)

    add_method(document, scores)
    finished = tables.by_task(paired.results)
    for task in (task for task in TWINS if task in finished):
        stated = [constraint.stated() for constraint in find_task(task).constraints]
        add_task(document, task, *finished[task], results.comparisons.get(task), stated)
    add_glossary(document)
    document.write(folder, "README", html=False)


def _add_introduction(document: Document, scores: Logged) -> None:
    document.text(f"{made_by('shapes', scores)} docs/explanation/shapes-suite.md has the protocol.")
    document.text(
        "Each task has a twin, with the same folds and its directions alone. The cost of a task's shapes is the test "
        f"loss of {METHOD} on the task, over its loss on the twin. A method marked (directions) was fitted and audited "
        "on the twin. One that refuses a task is skipped, for the reason under 'What was run'."
    )
    document.text(
        f"Every ratio has {METHOD} with the shapes on top, so under 1 is in its favour. "
        "Brackets hold 95% intervals from resampling the test rows. A loss is called lower or higher only where the "
        "whole interval says so. That speaks of these tables; for others, see the interval from resampling the tasks."
    )


def _add_group(document: Document, results: _Results, tasks: Sequence[str]) -> None:
    has_means = len(tasks) > 1
    if has_means:
        _add_mean_cost(document, results, tasks)
    document.table(_costs(results, tasks))
    if has_means:
        _add_mean_ratios(document, results, tasks)
    if results.rivals:
        document.text(f"The loss of {METHOD} over each rival's:")
        document.table(_ratios_to_rivals(results, tasks))
    document.text("The verdict on each method's worst fold, with the share of the sampled checks that it fails:")
    document.table(_verdicts(results, tasks))


def _add_mean_cost(document: Document, results: _Results, tasks: Sequence[str]) -> None:
    pairing = results.against(_TWIN, tasks)
    costs = pairing.ratios
    if not costs:
        document.text(f"{METHOD} has finished none of these tasks together with its twin.")
        return
    worst = max(costs, key=lambda task: costs[task].value)
    lacking = [task for task in tasks if task not in costs]
    document.verdict(
        f"The shapes cost {pairing.mean.shown('.3f')} as a geometric mean over {len(costs)} of {len(tasks)} tasks, "
        f"and {costs[worst].value:.3f} at worst, on {worst}.",
        is_alarm=bool(lacking),
    )
    if lacking:
        document.text(f"{METHOD} has no cost on {listed(lacking)}, which this mean leaves out.")


def _shapes_of(task: str) -> str:
    directions = find_task(TWINS[task]).constraints
    return "; ".join(shape.stated() for shape in find_task(task).constraints if shape not in directions)


def _costs(results: _Results, tasks: Sequence[str]) -> pd.DataFrame:
    pairing = results.against(_TWIN, tasks)
    costs = pairing.ratios
    lines = []
    for task in tasks:
        line = {"task": task, "shapes": _shapes_of(task)}
        for column, method in (("loss with them", METHOD), ("loss without", _TWIN)):
            line[column] = results.why_absent(method, task) or number(results.comparisons[task].losses[method])
        if task in costs:
            line["cost"] = costs[task].shown(".3f")
            line["the loss is"] = side_of_one(costs[task])
        lines.append(line)
    return pd.DataFrame(lines).fillna("")


def _add_mean_ratios(document: Document, results: _Results, tasks: Sequence[str]) -> None:
    pairings = [results.against(rival, tasks) for rival in results.rivals]
    lines = [_mean_ratios(pairing, len(tasks)) for pairing in pairings if pairing.comparisons]
    if lines:
        document.text(f"{METHOD} over each rival, as geometric means over the tasks that both finished:")
        document.table(pd.DataFrame(lines).fillna(""))


def _mean_ratios(pairing: Pairing, n_tasks: int) -> dict[str, str]:
    sides = [side_of_one(ratio) for ratio in pairing.ratios.values()]
    line = {
        "rival": pairing.other,
        "tasks": f"{len(sides)} of {n_tasks}",
        "loss ratio": pairing.mean.shown(".3f"),
        f"{METHOD}'s loss is": side_of_one(pairing.mean),
        "clear wins, losses": f"{sides.count('lower')}, {sides.count('higher')}",
    }
    over_tables = pairing.mean_over_tables
    if over_tables.has_interval:  # it needs enough tasks
        line["resampling the tasks"] = f"{over_tables.low:.3f} to {over_tables.high:.3f}"
    return line


def _ratios_to_rivals(results: _Results, tasks: Sequence[str]) -> pd.DataFrame:
    columns = {"task": list(tasks)}
    for rival in results.rivals:
        shown = {task: ratio.shown(".3f") for task, ratio in results.against(rival, tasks).ratios.items()}
        columns[rival] = [shown.get(task) or results.why_unpaired(rival, task) for task in tasks]
    return pd.DataFrame(columns)


def _verdicts(results: _Results, tasks: Sequence[str]) -> pd.DataFrame:
    """Of the methods that were given the shapes."""
    columns = {"task": list(tasks)}
    for method in (METHOD, *results.rivals):
        if method != on_twin(BASELINE):
            columns[method] = [
                results.why_absent(method, task) or _verdict(results.comparisons[task], method) for task in tasks
            ]
    return pd.DataFrame(columns)


def _verdict(comparison: Comparison, method: str) -> str:
    folds = comparison.jobs[comparison.jobs["method"] == method]
    verdict = verdict_of({"share_proved": folds["share_proved"].min(), "share_refuted": folds["share_refuted"].max()})
    share_failed = folds["pct_violation"].mean()
    return f"{verdict}, {percentage(share_failed)}" if share_failed else verdict


def _charts(results: _Results) -> list[Chart]:
    costs = {}
    for name, tasks, look in (
        ("development task", DEVELOPMENT, Look(charts.BLUE)),
        ("confirmation task", SHAPES_CONFIRMATION, Look(charts.VERMILION, "square")),
        ("false shape, in no mean", [FALSE_SHAPE], Look(charts.GREY, is_hollow=True)),
    ):
        costs[name, look] = results.against(_TWIN, tasks).ratios
    mean_look = Look(charts.BLACK, "diamond")
    counted = results.against(_TWIN, COUNTED)
    if not counted.comparisons:
        return []
    costs["geometric mean", mean_look] = {_with_count("mean", counted): counted.mean}
    drawn = [_ratio_chart(f"What the shapes cost {METHOD}", "test loss with the shapes, over that without", costs)]

    pairings = [results.against(rival, COUNTED) for rival in results.rivals]
    means = {_with_count(pairing.other, pairing): pairing.mean for pairing in pairings if pairing.comparisons}
    if means:
        axis_title = f"test loss of {METHOD}, over the rival's"
        drawn.append(_ratio_chart(f"{METHOD} against each rival", axis_title, {("geometric mean", mean_look): means}))
    return drawn


def _with_count(name: str, pairing: Pairing) -> str:
    return f"{name}, {len(pairing.comparisons)} tasks"


def _ratio_chart(title: str, axis_title: str, groups: Mapping[tuple[str, Look], Mapping[str, Estimate]]) -> Chart:
    """A row for each ratio, with its interval, beside a line at 1."""
    rows = [row for ratios in groups.values() for row in ratios]
    series = [Series("equal loss", [1.0] * len(rows), rows, look=Look(charts.GREY, dash="dot"), in_legend=False)]
    for (name, look), ratios in groups.items():
        if ratios:
            table = pd.DataFrame(map(vars, ratios.values()))
            ends = (table["low"], table["high"])
            series.append(Series(name, table["value"], list(ratios), "points", look, x_ends=ends))
    return Chart(title, Axis(axis_title, "log"), Axis("", "names"), series)
