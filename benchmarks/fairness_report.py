"""The README of the fairness suite, from its scores alone."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from benchmarks.fairness_curves import (
    METHOD,
    RIVAL,
    UNCONSTRAINED,
    Curve,
    Match,
    Point,
    curves_of,
    mean_ratio,
    mean_time_ratio,
    measure_of,
    typical_seconds,
)
from benchmarks.publishing import made_by
from benchmarks.twins import side_of_one
from mt_bench._utils.words import listed, number, percentage
from mt_bench.datasets.catalogue import find_task
from mt_bench.datasets.curves import CONFIRMATION_CURVES, CURVES
from mt_bench.estimators.registry import suite
from mt_bench.reporting import charts, tables
from mt_bench.reporting.charts import Axis, Chart, Look, Series
from mt_bench.reporting.document import Document
from mt_bench.reporting.glossary import add_glossary
from mt_bench.tracking.logged import Logged

DEVELOPMENT = [curve for curve in CURVES if curve not in CONFIRMATION_CURVES]
_NEEDS_THE_GROUP = "threshold-optimizer"
_CURVE_OF = {task: curve for curve, tasks in CURVES.items() for task in tasks}


@dataclass(frozen=True)
class _Results:
    scores: Logged
    curves: Mapping[str, Mapping[str, Curve]]  # by the curve's name, and then by the method's

    @property
    def methods(self) -> list[str]:
        """Those that ran. The two that the suite is about come first."""
        labels = {job.label for job in self.scores.jobs}
        return [method for method in _in_order(sorted(labels)) if method in labels]

    def matches(self, rival: str, names: Sequence[str]) -> dict[str, Match]:
        """`METHOD` against the rival, on those of these curves that both have."""
        matches = {}
        for name in names:
            curves = self.curves[name]
            if METHOD in curves and rival in curves:
                matches[name] = Match.of(curves[METHOD], curves[rival], curves.get(UNCONSTRAINED, ()))
        return matches

    def why_absent(self, method: str, name: str) -> str:
        """Why a method has no point on a curve, or "" if it has one."""
        if method in self.curves[name]:
            return ""
        results = self.scores.results
        statuses = {
            result.status for result in results if result.job.label == method and result.job.task in CURVES[name]
        }
        if not statuses:
            return "not run"
        return next((status for status in ("failed", "skipped") if status in statuses), "unfinished")

    def why_unmatched(self, rival: str, name: str) -> str:
        absent = rival if self.why_absent(rival, name) else METHOD
        return f"{absent}: {self.why_absent(absent, name)}"


def _in_order(further: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([METHOD, RIVAL, *suite("fairness"), *further]))


def _marked(method: str) -> str:
    return f"{method} †" if method == _NEEDS_THE_GROUP else method


def write_report(scores: Logged, folder: Path) -> None:
    results = _Results(scores, curves_of(scores))
    document = Document("The fairness suite")
    _add_introduction(document, scores)
    document.heading(f"{METHOD} against {RIVAL}")
    _add_answer(document, results, list(CURVES))
    for title, names in (("development", DEVELOPMENT), ("confirmation", CONFIRMATION_CURVES)):
        document.heading(f"The {title} curves")
        if names == CONFIRMATION_CURVES:
            document.text("No default was chosen on these.")
        _add_group(document, results, names, title)
    for name in CURVES:
        _add_curve(document, results, name)
    _add_what_was_run(document, scores)
    add_glossary(document)
    document.write(folder, "README", html=False)


def _add_introduction(document: Document, scores: Logged) -> None:
    document.text(f"{made_by('fairness', scores)} docs/explanation/fairness-suite.md has the protocol.")
    document.text(
        "Each constraint runs at three bounds, so a method is a curve of test loss against test disparity. The loss is "
        "the error rate, or for numbers the mean squared error. fairlearn's methods answer at random, so theirs are "
        f"expected values. They, {METHOD} and the unconstrained {UNCONSTRAINED} have the same learner. "
        "A method marked † needs the group when it predicts."
    )
    document.text(
        "To compare two methods at equal disparity, each one's points are joined by straight lines. The loss ratio is "
        "that of their mean heights, over the disparities that both reach. Where they share none, the fairer curve is "
        "extended towards the unconstrained model, and read at the other's fairest point."
    )
    document.text(
        f"Every ratio has {METHOD} on top, so under 1 is in its favour. Brackets hold 95% intervals from a paired "
        "bootstrap over the test rows, with the disparities held fixed. A loss is called lower or higher only where "
        "the whole interval says so. That speaks of these tables alone."
    )


def _add_answer(document: Document, results: _Results, names: Sequence[str]) -> None:
    """Whether `METHOD` is anywhere clearly worse than `RIVAL`, whether it is better on average, and how fast it is."""
    matches = results.matches(RIVAL, names)
    if not matches:
        document.text(f"{METHOD} and {RIVAL} have not both finished any of these curves.")
        return
    mean = mean_ratio(matches)
    document.verdict(
        f"At equal test disparity, the loss of {METHOD} is {mean.shown('.3f')} times that of {RIVAL}, as a geometric "
        f"mean over {len(matches)} of {len(names)} curves. A fit takes {mean_time_ratio(matches):.2f} times as long.",
        is_alarm=False,
    )
    sides = defaultdict(list)
    for name, match in matches.items():
        sides[side_of_one(match.ratio)].append(name)
    on_average = "the difference is unclear" if side_of_one(mean) == "unclear" else f"it is {side_of_one(mean)}"
    document.text(
        f"Its loss is clearly lower on {listed(sides['lower'], len(names)) or 'no curve'}, and clearly higher on "
        f"{listed(sides['higher'], len(names)) or 'no curve'}. On average {on_average}."
    )


def _add_group(document: Document, results: _Results, names: Sequence[str], title: str) -> None:
    drawn = [_chart(results, name) for name in names if results.curves[name]]
    document.charts(title, f"Test loss against test disparity, on the {title} curves", drawn)
    _add_answer(document, results, names)
    if results.matches(RIVAL, names):
        document.table(_against_the_rival(results, names))
    others = [method for method in results.methods if method not in (METHOD, RIVAL, UNCONSTRAINED)]
    others = [method for method in others if results.matches(method, names)]
    if others:
        document.text(f"The loss of {METHOD} over each other method's, at equal test disparity:")
        document.table(_against_others(results, others, names))
    if not drawn:
        return
    bounded = [method for method in results.methods if method != UNCONSTRAINED]
    document.text("The fits that meet their bound on the training rows:")
    document.table(_overview(results, bounded, names, _bounds_met))
    document.text("The calibration error on the test rows, as a mean over the bounds:")
    document.table(_overview(results, results.methods, names, _calibration))
    document.text("The CPU seconds of a fit:")
    document.table(_overview(results, results.methods, names, lambda curve: number(typical_seconds(curve), 2)))


def _against_the_rival(results: _Results, names: Sequence[str]) -> pd.DataFrame:
    matches = results.matches(RIVAL, names)
    lines = []
    for name in names:
        if name not in matches:
            lines.append({"curve": name, "compared at": results.why_unmatched(RIVAL, name)})
            continue
        match = matches[name]
        span = f"{match.low:.3f}, extended" if match.is_extended else f"{match.low:.3f} to {match.high:.3f}"
        line = {
            "curve": name,
            "compared at": f"{measure_of(name)} {span}",
            "loss ratio": match.ratio.shown(".3f"),
            "the loss is": side_of_one(match.ratio),
            "time to fit": f"{match.time_ratio:.2f}",
        }
        lines.append(line)
    return pd.DataFrame(lines).fillna("")


def _against_others(results: _Results, others: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    columns = {"curve": [*names, "geometric mean"]}
    for other in others:
        matches = results.matches(other, names)
        cells = [
            _ratio_cell(matches[name]) if name in matches else results.why_unmatched(other, name) for name in names
        ]
        columns[_marked(other)] = [*cells, mean_ratio(matches).shown(".3f")]
    return pd.DataFrame(columns)


def _ratio_cell(match: Match) -> str:
    shown = match.ratio.shown(".3f")
    return f"{shown}, extended" if match.is_extended else shown


def _overview(
    results: _Results, methods: Sequence[str], names: Sequence[str], cell: Callable[[Curve], str]
) -> pd.DataFrame:
    columns = {"curve": list(names)}
    for method in methods:
        columns[_marked(method)] = [
            results.why_absent(method, name) or cell(results.curves[name][method]) for name in names
        ]
    return pd.DataFrame(columns)


def _folds(curve: Curve, figure: str) -> pd.Series:
    """One figure of all the curve's jobs, which is NaN where a job lacks it."""
    return pd.concat([point.jobs for point in curve]).reindex(columns=[figure])[figure]


def _bounds_met(curve: Curve) -> str:
    n_missed = _folds(curve, "train_bounds_missed")
    return f"{(n_missed == 0).sum()} of {len(n_missed)}"


def _calibration(curve: Curve) -> str:
    errors = _folds(curve, "test_calibration_error")
    return f"{errors.mean():.3f}" if errors.notna().any() else "no probabilities"


def _loss_name(name: str) -> str:
    return "mse" if find_task(CURVES[name][0]).problem == "regression" else "error rate"


def _add_curve(document: Document, results: _Results, name: str) -> None:
    curves = results.curves[name]
    if not curves:
        return
    document.heading(name)
    constraints = find_task(CURVES[name][0]).constraints
    document.text(f"Constraints: {'; '.join(map(str, constraints))}. Each figure is a mean over the folds.")
    lines = [_line(name, method, point) for method in results.methods for point in curves.get(method, ())]
    document.table(pd.DataFrame(lines).dropna(axis=1, how="all").fillna(""))


def _line(name: str, method: str, point: Point) -> dict[str, str | None]:
    measure = measure_of(name)
    is_bounded = method != UNCONSTRAINED

    def mean(figure: str, shown: Callable[[float], str] = "{:.3f}".format) -> str | None:
        values = _folds([point], figure)
        return shown(values.mean()) if values.notna().any() else None

    return {
        "method": _marked(method),
        "bound": f"{point.bound:g}" if is_bounded else "none",
        f"training {measure}": mean(f"train_{measure}"),
        "within it": _bounds_met([point]) if is_bounded else "",
        f"test {measure}": f"{point.disparity:.3f}",
        _loss_name(name): number(point.loss),
        "log_loss": mean("test_log_loss"),
        "calibration error": mean("test_calibration_error"),
        "pct_violation": mean("pct_violation", percentage),
        "CPU seconds": number(point.fit_seconds, 2),
    }


def _chart(results: _Results, name: str) -> Chart:
    looks = charts.looks(_in_order(results.methods))  # so that a method keeps its look as others are added
    looks[UNCONSTRAINED] = Look(charts.GREY, "x", size=1.3)
    series = []
    for method in results.methods:
        points = sorted(results.curves[name].get(method, ()), key=lambda point: point.disparity)
        if points:
            disparities = [point.disparity for point in points]
            losses = [point.loss for point in points]
            is_unconstrained = method == UNCONSTRAINED
            label = f"{method}, unconstrained" if is_unconstrained else _marked(method)
            series.append(Series(label, disparities, losses, "points" if is_unconstrained else "both", looks[method]))
    return Chart(name, Axis(f"test {measure_of(name)}", also=[0]), Axis(f"test {_loss_name(name)}"), series)


def _add_what_was_run(document: Document, scores: Logged) -> None:
    document.heading("What was run")
    document.table(tables.origins_table(scores))
    # A refusal is the same at every bound, so it is said once for the curve. The tables above count missed bounds.
    unfinished = [
        replace(result, job=replace(result.job, task=_CURVE_OF.get(result.job.task, result.job.task)))
        for result in scores.results
        if result.status != "ok"
    ]
    for line in [*tables.problems(unfinished), *tables.absences(scores)]:
        document.text(line)
