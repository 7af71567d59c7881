"""A sum of tables as its readers know it: a scorecard in points, or a base rate with relativities."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints.limits import output_range
from mt_bench.errors import InputError, UnsupportedError, require_number
from mt_bench.models.additive import AdditiveTables, CellTotals, Table
from mt_bench.models.bins import bin_labels
from mt_bench.models.fitted import FittedModel
from mt_bench.objectives import Ordinal
from mt_bench.objectives.decision import class_position


@dataclass(frozen=True)
class PointScale:
    """A row has `base_score` points at odds of `base_odds` good to 1 bad. Each `points_to_double` more double them."""

    base_score: float = 600.0
    base_odds: float = 50.0
    points_to_double: float = 20.0

    def __post_init__(self) -> None:
        require_number("--base-score", self.base_score, -1e6, 1e6)
        require_number("--base-odds", self.base_odds, 0, 1e9, above=True)
        require_number("--points-to-double", self.points_to_double, 0, 1e6, above=True)

    @property
    def per_log_odds(self) -> float:
        return self.points_to_double / math.log(2)

    @property
    def at_even_odds(self) -> float:
        return self.base_score - self.per_log_odds * math.log(self.base_odds)


@dataclass(frozen=True)
class Card:
    """`base` and a row's entry in each table add up or, if the card `multiplies`, multiply.

    The `entries` have the shapes of the model's tables. Each table's heaviest cell has the neutral entry.
    """

    fitted: FittedModel
    model: AdditiveTables
    scale: PointScale | None  # of a classifier
    base: float
    entries: list[Array]

    @classmethod
    def of(cls, fitted: FittedModel, scale: PointScale | None = None) -> "Card":
        model = fitted.at_mean_offset().model_
        if type(model) is not AdditiveTables:
            raise UnsupportedError("Only a model of the method additive is a table. Fit one with --method additive.")
        if scale and not fitted.classifies:
            raise InputError("Points are for a classifier. Leave out --base-score, --base-odds and --points-to-double.")
        references = [float(table.scores.flat[_totals(table).weights.argmax()]) for table in model.tables]
        differences = [table.scores - reference for table, reference in zip(model.tables, references, strict=True)]
        base_score = model.baseline + sum(references)
        if fitted.offset:  # the card is for an offset of 0
            base_score -= fitted.offset.column.mean / fitted.offset.unit

        objective = fitted.objective
        if fitted.classifies:
            scale = scale or PointScale()
            slope, cut = (objective.slope, objective.cuts[0]) if isinstance(objective, Ordinal) else (1.0, 0.0)
            factor = scale.per_log_odds * (1 if _higher_is_good(fitted) else -1)
            base = scale.at_even_odds + factor * (slope * base_score - cut)
            return cls(fitted, model, scale, base, [factor * slope * scores + 0.0 for scores in differences])
        if fitted.has_log_link:
            return cls(fitted, model, None, objective.unit * math.exp(base_score), list(map(np.exp, differences)))
        base = objective.predictions(np.array([[base_score]])).item()
        return cls(fitted, model, None, base, [objective.unit * scores for scores in differences])

    @property
    def multiplies(self) -> bool:
        return self.fitted.has_log_link

    @property
    def entry_name(self) -> str:
        if self.scale:
            return "points"
        return "relativity" if self.multiplies else "effect"

    @property
    def base_name(self) -> str:
        if self.scale:
            return "base points"
        return "base rate" if self.multiplies else "base value"

    def lines(self) -> pd.DataFrame:
        """A line for each bin of each column, and for each cell of each pair."""
        weight_name = "exposure" if self.fitted.origin and self.fitted.origin.exposure else "weight"
        parts = [pd.DataFrame({"feature": [self.base_name], "bin": [""], self.entry_name: [self.base]})]
        for table, entries in zip(self.model.tables, self.entries, strict=True):
            totals = _totals(table)
            columns = [self.model.schema.columns[position] for position in table.positions]
            labels = itertools.product(*map(bin_labels, table.bins, columns))
            with np.errstate(divide="ignore", invalid="ignore"):
                figures = {
                    self.entry_name: entries,
                    "rows": totals.n_rows,
                    weight_name: totals.weights,
                    "actual": totals.actual / totals.weights,
                    "expected": totals.expected / totals.weights,
                    "actual over expected": totals.actual / totals.expected,
                }
            feature = " × ".join(str(column.name) for column in columns)
            part = {"feature": feature, "bin": [" × ".join(cell) for cell in labels]}
            parts.append(pd.DataFrame(part | {name: values.ravel() for name, values in figures.items()}))
        return self._without_needless_columns(pd.concat(parts, ignore_index=True))

    def _without_needless_columns(self, lines: pd.DataFrame) -> pd.DataFrame:
        needless = []
        if "weight" in lines and lines["weight"].equals(lines["rows"]):
            needless.append("weight")
        if "expected" in lines and (lines["expected"] <= 0).any():
            needless.append("actual over expected")
        return lines.drop(columns=needless)

    def explanation(self) -> list[str]:
        """How to use the card, in sentences."""
        sentences = self._about_points() if self.scale else self._about_numbers()
        if any(len(table.positions) > 1 for table in self.model.tables):
            sentences.append("A pair of features, joined by ×, counts beside each feature's own entry.")
        low, high = self._bounds
        if np.isfinite([low, high]).any():
            sentences.append(f"Last, the prediction is limited to the range from {low:g} to {high:g}.")
        return [*sentences, f"The rows are the training rows. Actual and expected are their {self._measured}."]

    @property
    def _bounds(self) -> tuple[float, float]:
        return output_range(self.fitted.constraints)

    @property
    def _measured(self) -> str:
        classes = self.fitted.classes.tolist()
        if isinstance(self.fitted.objective, Ordinal):
            return "mean class, counted from 0"
        if classes:
            return f"share of {classes[1]!r}"
        if self.fitted.quantile_levels:
            return "mean label and their mean predicted quantile, which need not agree"
        return "rate" if self.multiplies else "mean"

    def _about_points(self) -> list[str]:
        assert self.scale is not None
        scale = self.scale
        lowest, *higher = self.fitted.classes.tolist()
        others = repr(higher[0]) if len(higher) == 1 else "a higher class"
        good, bad = (others, repr(lowest)) if _higher_is_good(self.fitted) else (repr(lowest), others)
        sentences = [
            "A row's score is the base points plus its points for each feature.",
            f"At a score of {scale.base_score:g}, the odds of {good} against {bad} are {scale.base_odds:g} to 1. "
            f"Each {scale.points_to_double:g} points more double them.",
        ]
        sign = 1 if _higher_is_good(self.fitted) else -1
        if self.fitted.offset:
            name = self.fitted.offset.column.name
            sentences.append(f"To the score, add {sign * scale.per_log_odds:.10g} times the offset {name!r}.")
        objective = self.fitted.objective
        if isinstance(objective, Ordinal):
            for label, cut in zip(higher[1:], objective.cuts[1:], strict=True):
                points = -sign * scale.per_log_odds * (cut - objective.cuts[0])
                sentences.append(f"To part {label!r} and above from the classes below, first add {points:.10g} points.")
        return sentences

    def _about_numbers(self) -> list[str]:
        offset = repr(self.fitted.offset.column.name) if self.fitted.offset else ""
        if self.multiplies:
            times_offset = f", times e to the power of the offset {offset}" if offset else ""
            return [f"A row's rate is the base rate times its relativity for each feature{times_offset}."]
        plus_offset = f", plus the offset {offset}" if offset else ""
        return [f"A row's prediction is the base value plus its effect for each feature{plus_offset}."]

    def predict_rows(self, rows: Array) -> Array:
        """What a reader gets from the card alone: the number, or the chance of a class above the lowest."""
        tables = zip(self.model.tables, self.entries, strict=True)
        picked = np.array([entries.ravel()[table.cells(self.model.schema, rows)] for table, entries in tables])
        offsets = rows[:, -1] if self.fitted.offset else np.zeros(len(rows))
        if self.multiplies:
            return np.asarray((self.base * picked.prod(axis=0) * np.exp(offsets)).clip(*self._bounds))
        total = self.base + picked.sum(axis=0)
        if not self.scale:
            return np.asarray((total + offsets).clip(*self._bounds))
        good_log_odds = (total - self.scale.at_even_odds) / self.scale.per_log_odds
        log_odds = offsets + (good_log_odds if _higher_is_good(self.fitted) else -good_log_odds)
        return np.asarray((1 / (1 + np.exp(-log_odds))).clip(*self._bounds))


def _totals(table: Table) -> CellTotals:
    if table.totals is None:
        raise UnsupportedError("This model's fit was stopped before it had counted its rows. Fit it again.")
    return table.totals


def _higher_is_good(fitted: FittedModel) -> bool:
    """Points rise towards the favourable class. Without one, the positive class is the risk, as in credit scoring."""
    if fitted.favourable is None:
        return False
    return class_position(fitted.classes.tolist(), fitted.favourable, "favourable") > 0
