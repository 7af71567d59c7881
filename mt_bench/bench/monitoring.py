"""Measuring a model on some rows, at the fit and later, and judging the change."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import norm

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import Estimate, Z
from mt_bench.auditing import drift
from mt_bench.auditing.fairness import fairness
from mt_bench.bench.evaluation import Part
from mt_bench.bench.judging import Judged
from mt_bench.models.adapters import as_predictor
from mt_bench.models.baseline import Baseline, Figure, Histogram
from mt_bench.models.predictor import Predictor
from mt_bench.objectives import Ordinal

SCORE = "(score)"
_MOST_SCORED = 100_000  # rows
_LEVEL = 0.05  # the chance that any column of an unchanged table seems to have moved, and the same for the figures

# How each figure can get worse, and by how much it must to matter.
_DISCRIMINATION = ("Gini", "KS", "accuracy", "r2", "d2")
_LARGE_FALL = 0.05  # of those, or else
_LARGE_SHARE = 0.2  # of their value
_BEST_VALUES = {
    "actual over expected": 1.0,
    "bias": 0.0,
    "adverse impact ratio": 1.0,
    "ratio to highest": 1.0,
    "false positive rate": 0.0,
    "false negative rate": 0.0,
}
_LARGE_STEP = 0.1  # away from the best value


def baseline_of(model: Any, all_rows: Part, held_out_figures: tuple[Figure, ...]) -> Baseline:
    predictor = as_predictor(model)
    assert predictor.schema is not None
    values = predictor.schema.to_rows(all_rows.X).T
    columns = tuple(map(drift.histogram, predictor.schema.columns, values))
    scores = _scores(predictor, all_rows)
    score = drift.histogram_of_numbers(SCORE, scores, are_classes=_has_unordered_classes(predictor))
    return Baseline(score, columns, all_rows.n_cases, held_out_figures)


def figures_of(model: Any, rows: Part) -> tuple[Figure, ...]:
    """Discrimination and calibration if some rows have a label, and fairness if they have protected columns."""
    rows = rows.sample(_MOST_SCORED)
    figures = []
    if rows.y.notna().any():
        judged = Judged.of(model, rows)
        estimates = judged.estimates()
        if "r2" in estimates:
            expected, actual = judged.expected_and_actual
            errors = (actual - expected) / model.objective_.unit
            estimates["bias"] = judged.resampled.ratio(errors * judged.weights, judged.weights)
        figures += [Figure(name, "", each.value, each.low, each.high) for name, each in estimates.items()]
    predictor = as_predictor(model)
    if rows.roles.protected and (predictor.favourable is not None or not predictor.classifies):
        groups = rows.table[rows.roles.group] if rows.roles.group else None
        table = fairness(model, rows.X, rows.y, protected=rows.protected, groups=groups, **rows.weighing)
        for line in table.to_dict("records"):
            group = f"{line['protected']} = {line['group']}"
            for name in (name for name in table if name.replace("_", " ") in _BEST_VALUES):
                figures.append(
                    Figure(name.replace("_", " "), group, line[name], line[f"{name}_low"], line[f"{name}_high"])
                )
    return tuple(figure for figure in figures if np.isfinite(figure.value))


@dataclass(frozen=True)
class Shift:
    """Of a column, or of the score. `counts` are the later rows' in the earlier bins."""

    earlier: Histogram
    counts: Array
    psi: float
    by_chance: float

    @property
    def name(self) -> str:
        return str(self.earlier.column.name)

    def exceeds(self, limit: float) -> bool:
        """Whether it is both large and beyond chance."""
        return self.psi > max(limit, self.by_chance)


def shifts_of(model: Any, baseline: Baseline, rows: Part) -> list[Shift]:
    """The score's, and then each column's."""
    predictor = as_predictor(model)
    assert predictor.schema is not None
    all_values = [_scores(predictor, rows), *predictor.schema.to_rows(rows.X).T]
    shifts = []
    for earlier, values in zip((baseline.score, *baseline.columns), all_values, strict=True):
        sizes = (min(baseline.n_cases, earlier.counts.sum()), min(rows.n_cases, len(values)))
        stability = drift.stability(earlier, values, sizes, _LEVEL / len(all_values))
        shifts.append(Shift(earlier, drift.later_counts(earlier, values), *stability))
    return shifts


@dataclass(frozen=True)
class Change:
    """Of one figure. The two tests are only of a change for the worse, and are None for a figure that is only shown."""

    name: str
    group: str
    earlier: Estimate
    later: Estimate
    is_large: bool | None
    is_beyond_chance: bool | None

    @property
    def is_alarm(self) -> bool:
        return bool(self.is_large and self.is_beyond_chance)


def changes_of(earlier: tuple[Figure, ...], later: tuple[Figure, ...]) -> list[Change]:
    """For each figure that both have."""
    later_by_key = {(figure.name, figure.group): figure for figure in later}
    pairs = [
        (figure, later_by_key[figure.name, figure.group])
        for figure in earlier
        if (figure.name, figure.group) in later_by_key
    ]
    n_judged = sum(_worsening(*pair) is not None for pair in pairs)
    least_errors = norm.isf(_LEVEL / 2 / max(n_judged, 1))
    changes = []
    for before, after in pairs:
        was, now = (Estimate(figure.value, figure.low, figure.high) for figure in (before, after))
        worsening = _worsening(before, after)
        is_large = is_beyond_chance = None
        if worsening is not None:
            is_large = worsening > 1
            distance = abs(after.value - before.value)
            is_beyond_chance = bool(worsening > 0 and distance > least_errors * _standard_error(was, now))
        changes.append(Change(before.name, before.group, was, now, is_large, is_beyond_chance))
    return changes


def _worsening(before: Figure, after: Figure) -> float | None:
    """In units of a large one. None for a figure, such as a loss, that moves with the labels even for a good model."""
    if before.name in _DISCRIMINATION:
        large = min(_LARGE_FALL, _LARGE_SHARE * before.value) if before.value > 0 else _LARGE_FALL
        return (before.value - after.value) / large
    best = _BEST_VALUES.get(before.name)
    if best is None:
        return None
    return (abs(after.value - best) - abs(before.value - best)) / _LARGE_STEP


def _standard_error(first: Estimate, second: Estimate) -> float:
    """Of their difference, from the sides of their intervals that face each other. Infinite if neither has one."""
    lower, higher = sorted((first, second), key=lambda estimate: estimate.value)
    sides = [side for side in (lower.high - lower.value, higher.value - higher.low) if side > 0]
    return math.hypot(*sides) / Z if sides else math.inf


def _has_unordered_classes(predictor: Predictor) -> bool:
    return len(predictor.classes) > 2 and not isinstance(predictor.objective, Ordinal)


def _scores(predictor: Predictor, rows: Part) -> Array:
    """One number for each row of a sample: the prediction, the expected class, or the likeliest of unordered ones."""
    X = rows.sample(_MOST_SCORED).X
    outputs = np.asarray(predictor.outputs(X), float).reshape(len(X), -1)
    if _has_unordered_classes(predictor):
        return outputs.argmax(axis=1).astype(float)
    if predictor.classifies:
        return np.asarray(outputs @ np.arange(outputs.shape[1]))
    return outputs[:, outputs.shape[1] // 2]
