"""One model on one set of labelled rows, in detail: scores with intervals, and calibration."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from mt_bench.arrays import Array
from mt_bench.bench.evaluation import Part
from mt_bench.bench.scores import answers_of, rates_and_weights, score_answers
from mt_bench.bootstrap import Estimate, Resampled, estimate
from mt_bench.objectives import Ordinal, Quantiles

_RANK_BINS = 200  # of the score, in which the resamples' Gini and KS are found


@dataclass(frozen=True)
class Judged:
    """`scores` and `losses` are those of `score_rows`. A label is a rate if there is an exposure."""

    model: Any
    answers: Array
    labels: Array
    weights: Array
    scores: dict[str, float]
    losses: Array
    groups: Any

    @classmethod
    def of(cls, model: Any, part: Part) -> "Judged":
        part = Part(part.table[known], part.y[known], part.roles) if not (known := part.y.notna()).all() else part
        answers, (labels, weights) = answers_of(model, part.X), rates_and_weights(part.y, **part.weighing)
        scores, rows = score_answers(model, answers, labels, weights)
        groups = part.table[part.roles.group] if part.roles.group else None
        return cls(
            model, answers, labels, np.ones(len(labels)) if weights is None else weights, scores, rows["loss"], groups
        )

    @cached_property
    def resampled(self) -> Resampled:
        return Resampled.of(len(self.labels), self.groups)

    @cached_property
    def expected_and_actual(self) -> tuple[Array, Array]:
        """A number for each row that should agree on average.

        Of ordered classes it is the class's number, and of several others the chance that the likeliest is right.
        """
        if not hasattr(self.model, "classes_"):
            middle = self.answers if self.answers.ndim == 1 else self.answers[:, self.answers.shape[1] // 2]
            return middle, self.labels.astype(float)
        is_class = self.labels[:, None] == self.model.classes_
        if len(self.model.classes_) == 2 or isinstance(self.model.objective_, Ordinal):
            return self.answers @ np.arange(is_class.shape[1]), is_class.argmax(axis=1).astype(float)
        return self.answers.max(axis=1), (self.answers.argmax(axis=1) == is_class.argmax(axis=1)).astype(float)

    def mean(self, values: Array) -> Estimate:
        return self.resampled.ratio(values * self.weights, self.weights)

    def estimates(self) -> dict[str, Estimate]:
        objective, (expected, actual) = self.model.objective_, self.expected_and_actual
        found = {objective.loss_name: self.resampled.ratio(self.losses, self.weights)}
        balance = {"actual over expected": self.resampled.ratio(actual * self.weights, expected * self.weights)}
        if "auc" in self.scores:
            return self._ranking() | found | balance
        if objective.classifies:
            found["accuracy"] = self.mean(self.model.classes_[self.answers.argmax(axis=1)] == self.labels)
            return found | ({"mean error in classes": self.mean(np.abs(actual - expected))} if objective.name else {})
        constant = objective.intercept(objective.targets(actual), self.weights)
        floor = objective.losses(objective.predictions(np.tile(constant, (len(actual), 1))), actual)
        found["d2" if objective.name else "r2"] = estimate(1 - self.resampled.ratios(self.losses, floor * self.weights))
        if isinstance(objective, Quantiles):
            return found | self._coverage(objective.levels)
        return found | (balance if objective.name else {"mean absolute error": self.mean(np.abs(actual - expected))})

    def _coverage(self, levels: tuple[float, ...]) -> dict[str, Estimate]:
        answers, labels = self.answers.reshape(len(self.labels), -1), self.labels.astype(float)
        found = {
            f"share up to the {level:g} quantile": self.mean(labels <= own)
            for level, own in zip(levels, answers.T, strict=True)
        }
        if len(levels) > 1:
            is_inside = (labels >= answers[:, 0]) & (labels <= answers[:, -1])
            found[f"coverage from {levels[0]:g} to {levels[-1]:g}"] = self.mean(is_inside)
        return found

    def _ranking(self) -> dict[str, Estimate]:
        """The figures are exact. How far a resample moves them is found in bins of the score."""
        chances, actual = self.expected_and_actual
        false, true, _ = roc_curve(actual, chances, sample_weight=self.weights)
        bins = self._bins(_RANK_BINS)
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = (self.resampled.sums(self.weights * own, bins) for own in (1 - actual, actual))
            firsts, seconds = (own / own.sum(axis=1, keepdims=True) for own in sums)
        ginis = 2 * (seconds * (firsts.cumsum(axis=1) - firsts / 2)).sum(axis=1) - 1
        gaps = np.abs((firsts - seconds).cumsum(axis=1)).max(axis=1)
        return {
            "Gini": estimate(ginis - ginis[0] + 2 * self.scores["auc"] - 1),
            "KS": estimate(gaps - gaps[0] + np.abs(true - false).max()),
        }

    def _bins(self, count: int) -> Array:
        """By the prediction, with about equal weight in each. Equal predictions share one."""
        expected, shares = self.expected_and_actual[0], np.arange(1, count) / count
        edges = np.quantile(expected, shares, weights=self.weights, method="inverted_cdf")
        return np.asarray(np.unique(np.searchsorted(edges, expected), return_inverse=True)[1])

    def tenths(self) -> pd.DataFrame:
        """For each tenth of the weight, from the lowest predictions: its rows, and its expected and actual means."""
        bins, (expected, actual) = self._bins(10), self.expected_and_actual
        means = self.resampled.ratios(actual * self.weights, self.weights, bins)
        table = pd.DataFrame([vars(estimate(own)) for own in means.T]).rename(columns={"value": "actual"})
        table["expected"] = self.resampled.ratios(expected * self.weights, self.weights, bins)[0]
        return table.assign(rows=np.bincount(bins), weight=np.bincount(bins, self.weights) / self.weights.sum())
