"""One model on one set of labelled rows, in detail: scores with intervals, and calibration."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import FEW, Estimate, Resampled, Z, estimate
from mt_bench.bench.evaluation import Part
from mt_bench.bench.scores import answers_of, rates_and_weights, score_answers
from mt_bench.objectives import Ordinal, Quantiles
from mt_bench.objectives.decision import predicted_classes

_RANK_BINS = 200  # of the score, in which the resamples' Gini and KS are found
_KOLMOGOROV = 1.3581  # the 95% point of Kolmogorov's distribution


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
    one_event: Array | None = None  # for counts, what one more would add to each row's weighted label

    @classmethod
    def of(cls, model: Any, part: Part) -> "Judged":
        is_labelled = part.y.notna()
        if not is_labelled.all():
            part = Part(part.table[is_labelled], part.y[is_labelled], part.roles)
        answers = answers_of(model, part.X)
        labels, weights = rates_and_weights(part.y, **part.weighing)
        scores, rows = score_answers(model, answers, labels, weights)
        if weights is None:
            weights = np.ones(len(labels))
        groups = part.table[part.roles.group] if part.roles.group else None
        one_event = weights / part.weighing.get("exposure", 1) if model.objective_.name == "poisson" else None
        return cls(model, answers, labels, weights, scores, rows["loss"], groups, one_event)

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

    @cached_property
    def predicted_and_true(self) -> tuple[Array, Array]:
        """A number for each row's prediction and one for its label. Unordered classes are given by their positions."""
        if not self._has_unordered_classes:
            return self.expected_and_actual
        is_class = self.labels[:, None] == self.model.classes_
        return self.answers.argmax(axis=1).astype(float), is_class.argmax(axis=1).astype(float)

    @property
    def _has_unordered_classes(self) -> bool:
        return len(getattr(self.model, "classes_", ())) > 2 and not isinstance(self.model.objective_, Ordinal)

    @property
    def _one_bin(self) -> Array:
        return np.zeros(len(self.labels), np.int64)

    def mean(self, values: Array) -> Estimate:
        return self.resampled.ratio(values * self.weights, self.weights)

    def share(self, is_hit: Array) -> Estimate:
        return self.resampled.share_in_bins(is_hit, self.weights, self._one_bin)[0]

    def estimates(self) -> dict[str, Estimate]:
        objective = self.model.objective_
        loss = {objective.loss_name: self.resampled.ratio(self.losses, self.weights)}
        return self._of_classes(loss) if objective.classifies else loss | self._of_numbers()

    def _of_classes(self, loss: dict[str, Estimate]) -> dict[str, Estimate]:
        expected, actual = self.expected_and_actual
        accuracy = {"accuracy": self.share(_is_right(self.model, self.answers, self.labels))}
        if len(self.model.classes_) == 2:
            (balance,) = self.resampled.actual_over_expected_in_bins(actual, expected, self.weights, self._one_bin)
            leading = self._ranking() | loss if "auc" in self.scores else loss | accuracy
            return leading | {"actual over expected": balance}
        if self._has_unordered_classes:
            return loss | accuracy
        return loss | accuracy | {"mean error in classes": self.mean(np.abs(actual - expected))}

    def _of_numbers(self) -> dict[str, Estimate]:
        objective = self.model.objective_
        expected, actual = self.expected_and_actual
        found = {"d2" if objective.name else "r2": self._explained()}
        if isinstance(objective, Quantiles):
            return found | self._coverage(objective.levels)
        if not objective.name:
            return found | {"mean absolute error": self.mean(np.abs(actual - expected))}
        balance = self.resampled.ratio(actual * self.weights, expected * self.weights, self.one_event)
        return found | {"actual over expected": balance}

    def _explained(self) -> Estimate:
        """The share of the best constant's loss that the model removes. Labels that are all alike leave none."""
        objective, actual = self.model.objective_, self.expected_and_actual[1]
        if not np.ptp(actual):
            return Estimate(np.nan)
        constant = objective.intercept(objective.targets(actual), self.weights)
        constant_losses = objective.losses(objective.predictions(np.tile(constant, (len(actual), 1))), actual)
        left = self.resampled.ratio(self.losses, constant_losses * self.weights)
        return Estimate(1 - left.value, 1 - left.high, 1 - left.low)

    def _coverage(self, levels: tuple[float, ...]) -> dict[str, Estimate]:
        answers = self.answers.reshape(len(self.labels), -1)
        labels = self.labels.astype(float)
        found = {
            f"share up to the {level:g} quantile": self.share(labels <= quantiles)
            for level, quantiles in zip(levels, answers.T, strict=True)
        }
        if len(levels) > 1:
            is_inside = (labels >= answers[:, 0]) & (labels <= answers[:, -1])
            found[f"coverage from {levels[0]:g} to {levels[-1]:g}"] = self.share(is_inside)
        return found

    def _ranking(self) -> dict[str, Estimate]:
        """The figures are exact. How far a resample moves them is found in bins of the score."""
        chances, actual = self.expected_and_actual
        false_rates, true_rates, _ = roc_curve(actual, chances, sample_weight=self.weights)
        bins = self._bins(_RANK_BINS)
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = (self.resampled.sums(self.weights * is_class, bins) for is_class in (1 - actual, actual))
            negatives, positives = (masses / masses.sum(axis=1, keepdims=True) for masses in sums)
        ginis = 2 * (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1) - 1
        gaps = np.abs((negatives - positives).cumsum(axis=1)).max(axis=1)
        gini = estimate(np.clip(ginis - ginis[0] + 2 * self.scores["auc"] - 1, -1, 1))
        ks = estimate(np.clip(gaps - gaps[0] + np.abs(true_rates - false_rates).max(), 0, 1))
        if np.isnan(gini.value):  # one class has no weight
            return {"Gini": gini, "KS": ks}

        class_sizes = self.resampled.n_cases(self.weights, actual.astype(np.int64))
        # Where the classes hardly overlap, the few rows that are out of order are the events.
        n_out_of_order = class_sizes.sum() * (1 - abs(gini.value)) / 2
        is_scarce = min(*class_sizes, n_out_of_order) < FEW
        if is_scarce:
            low, high = _auc_interval(self.scores["auc"], class_sizes)
            gini = gini.widened(2 * low - 1, 2 * high - 1)
        # A widest gap is above 0 in every resample, even where chance alone made it.
        by_chance = _KOLMOGOROV * np.sqrt((1 / class_sizes).sum())
        if is_scarce or ks.value < by_chance:
            ks = ks.widened(max(ks.value - by_chance, 0), min(ks.value + by_chance, 1))
        return {"Gini": gini, "KS": ks}

    def _bins(self, count: int) -> Array:
        """By the prediction, with about equal weight in each. Equal predictions share one."""
        expected, shares = self.expected_and_actual[0], np.arange(1, count) / count
        edges = np.quantile(expected, shares, weights=self.weights, method="inverted_cdf")
        return np.asarray(np.unique(np.searchsorted(edges, expected), return_inverse=True)[1])

    def tenths(self) -> pd.DataFrame:
        """For each tenth of the weight, from the lowest predictions: its rows, and its expected and actual means."""
        bins = self._bins(10)
        expected, actual = self.expected_and_actual
        if self._has_unordered_classes or len(getattr(self.model, "classes_", ())) == 2:
            means = self.resampled.share_in_bins(actual, self.weights, bins)
        else:
            means = self.resampled.ratio_in_bins(actual * self.weights, self.weights, bins, self.one_event)
        table = pd.DataFrame(map(vars, means)).rename(columns={"value": "actual"})
        table["expected"] = self.resampled.ratios(expected * self.weights, self.weights, bins)[0]
        return table.assign(rows=np.bincount(bins), weight=np.bincount(bins, self.weights) / self.weights.sum())


def _is_right(model: Any, probabilities: Array, labels: Array) -> Array:
    predicted = predicted_classes(probabilities, getattr(model, "threshold", None))
    return np.asarray(model.classes_[predicted] == labels)


def _auc_interval(auc: float, class_sizes: Array) -> tuple[float, float]:
    """Newcombe's (2006) score interval: the true values within 1.96 of their own standard errors of `auc`."""

    def excess(true: float) -> float:
        pairing = (class_sizes.mean() - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        variance = true * (1 - true) * (1 + pairing) / class_sizes.prod()
        return float((auc - true) ** 2 - Z**2 * variance)

    inside = float(np.clip(auc, 1e-12, 1 - 1e-12))  # at 0 and 1 the variance is 0
    low = brentq(excess, 0, inside) if auc > 1e-12 else 0.0
    high = brentq(excess, inside, 1) if auc < 1 - 1e-12 else 1.0
    return low, high
