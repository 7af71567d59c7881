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
from mt_bench.bench.scores import predictions_of, rates_and_weights, score_predictions
from mt_bench.objectives import Ordinal, Quantiles
from mt_bench.objectives.decision import predicted_classes

_RANK_BINS = 200  # of the score, in which the resamples' Gini and KS are found
_KOLMOGOROV = 1.3581  # the 95% point of Kolmogorov's distribution


@dataclass(frozen=True)
class Judged:
    """A fitted estimator's predictions for some labelled rows, with their scores.

    `scores` and `losses` are those of `score_rows`. A label is a rate if there is an exposure.
    """

    model: Any
    predictions: Array
    labels: Array
    weights: Array
    scores: dict[str, float]
    losses: Array
    groups: Any
    one_event: Array | None = None  # for counts, what one more would add to each row's weighted label

    @classmethod
    def of(cls, model: Any, rows: Part, predictions: Array | None = None) -> "Judged":
        """Any `predictions` for the labelled rows take the place of the model's own."""
        if rows.y.isna().any():
            rows = rows.take(np.flatnonzero(rows.y.notna()))
        if predictions is None:
            predictions = predictions_of(model, rows.X)
        labels, weights = rates_and_weights(rows.y, **rows.weighing)
        scores, per_row = score_predictions(model, predictions, labels, weights)
        if weights is None:
            weights = np.ones(len(labels))
        groups = rows.table[rows.roles.group] if rows.roles.group else None
        one_event = weights / rows.weighing.get("exposure", 1) if model.objective_.name == "poisson" else None
        return cls(model, predictions, labels, weights, scores, per_row["loss"], groups, one_event)

    @cached_property
    def resampled(self) -> Resampled:
        return Resampled.of(len(self.labels), self.groups)

    @cached_property
    def expected_and_actual(self) -> tuple[Array, Array]:
        """Two numbers for each row that should agree on average.

        For two classes or ordered ones, they are the expected and the true position of the class. For several
        unordered ones, they are the probability of the likeliest class, and whether that is the right one.
        """
        if not self._n_classes:
            outputs = self.predictions.reshape(len(self.labels), -1)
            middle_quantile = outputs[:, outputs.shape[1] // 2]  # or the only output
            return middle_quantile, self.labels.astype(float)
        if self.has_unordered_classes:
            is_right = self.predictions.argmax(axis=1) == self._true_classes
            return self.predictions.max(axis=1), is_right.astype(float)
        return self.predictions @ np.arange(self._n_classes), self._true_classes.astype(float)

    @cached_property
    def predicted_and_true(self) -> tuple[Array, Array]:
        """A number for each row's prediction and one for its label. Unordered classes are given by their positions."""
        if not self.has_unordered_classes:
            return self.expected_and_actual
        return self.predictions.argmax(axis=1).astype(float), self._true_classes.astype(float)

    def estimates(self) -> dict[str, Estimate]:
        """The scores with their intervals, by the names and in the order of the report."""
        loss = {self.model.objective_.loss_name: self.resampled.ratio(self.losses, self.weights)}
        if self._n_classes:
            return self._class_estimates(loss)
        return loss | self._regression_estimates()

    def tenths(self) -> pd.DataFrame:
        """For each tenth of the weight, from the lowest predictions: its rows, and its expected and actual means."""
        bins = self._bins(10)
        expected, actual = self.expected_and_actual
        if self.has_unordered_classes or self._n_classes == 2:
            means = self.resampled.share_in_bins(actual, self.weights, bins)
        else:
            means = self.resampled.ratio_in_bins(actual * self.weights, self.weights, bins, self.one_event)
        table = pd.DataFrame(map(vars, means)).rename(columns={"value": "actual"})
        table["expected"] = self.resampled.ratios(expected * self.weights, self.weights, bins)[0]
        table["rows"] = np.bincount(bins)
        table["weight"] = np.bincount(bins, self.weights) / self.weights.sum()
        return table

    @property
    def _n_classes(self) -> int:
        return len(self.model.classes_) if self.model.objective_.classifies else 0

    @property
    def has_unordered_classes(self) -> bool:
        return self._n_classes > 2 and not isinstance(self.model.objective_, Ordinal)

    @property
    def _true_classes(self) -> Array:
        """Each label's position among the classes."""
        return np.asarray((self.labels[:, None] == self.model.classes_).argmax(axis=1))

    @property
    def _one_bin(self) -> Array:
        return np.zeros(len(self.labels), np.int64)

    def _mean(self, values: Array) -> Estimate:
        return self.resampled.ratio(values * self.weights, self.weights)

    def _share(self, is_hit: Array) -> Estimate:
        return self.resampled.share_in_bins(is_hit, self.weights, self._one_bin)[0]

    def _class_estimates(self, loss: dict[str, Estimate]) -> dict[str, Estimate]:
        expected, actual = self.expected_and_actual
        predicted = self.model.classes_[predicted_classes(self.predictions, self.model.threshold)]
        accuracy = {"accuracy": self._share(np.asarray(predicted == self.labels))}
        if self._n_classes == 2:
            (balance,) = self.resampled.actual_over_expected_in_bins(actual, expected, self.weights, self._one_bin)
            if "auc" in self.scores:  # both classes occur
                return self._gini_and_ks() | loss | {"actual over expected": balance}
            return loss | accuracy | {"actual over expected": balance}
        if self.has_unordered_classes:
            return loss | accuracy
        return loss | accuracy | {"mean error in classes": self._mean(np.abs(actual - expected))}

    def _regression_estimates(self) -> dict[str, Estimate]:
        objective = self.model.objective_
        expected, actual = self.expected_and_actual
        if not objective.name:  # squared error
            return {"r2": self._explained(), "mean absolute error": self._mean(np.abs(actual - expected))}
        if isinstance(objective, Quantiles):
            return {"d2": self._explained(), **self._coverage(objective.levels)}
        balance = self.resampled.ratio(actual * self.weights, expected * self.weights, self.one_event)
        return {"d2": self._explained(), "actual over expected": balance}

    def _explained(self) -> Estimate:
        """The share of the best constant's loss that the model removes. Labels that are all alike leave none."""
        objective = self.model.objective_
        _, actual = self.expected_and_actual
        if not np.ptp(actual):
            return Estimate(np.nan)
        intercept = objective.intercept(objective.targets(actual), self.weights)
        constant_predictions = objective.predictions(np.tile(intercept, (len(actual), 1)))
        constant_losses = objective.losses(constant_predictions, actual)
        remaining = self.resampled.ratio(self.losses, constant_losses * self.weights)
        return Estimate(1 - remaining.value, 1 - remaining.high, 1 - remaining.low)

    def _coverage(self, levels: tuple[float, ...]) -> dict[str, Estimate]:
        quantiles = self.predictions.reshape(len(self.labels), -1)
        labels = self.labels.astype(float)
        shares = {
            f"share up to the {level:g} quantile": self._share(labels <= quantile)
            for level, quantile in zip(levels, quantiles.T, strict=True)
        }
        if len(levels) > 1:
            is_inside = (labels >= quantiles[:, 0]) & (labels <= quantiles[:, -1])
            shares[f"coverage from {levels[0]:g} to {levels[-1]:g}"] = self._share(is_inside)
        return shares

    def _gini_and_ks(self) -> dict[str, Estimate]:
        """The figures are exact. How far a resample moves them is found in bins of the score."""
        probabilities, actual = self.expected_and_actual
        false_positive_rates, true_positive_rates, _ = roc_curve(actual, probabilities, sample_weight=self.weights)
        exact_ks = np.abs(true_positive_rates - false_positive_rates).max()
        bins = self._bins(_RANK_BINS)
        negatives = self._distributions(1 - actual, bins)
        positives = self._distributions(actual, bins)
        # The first resample is the sample itself.
        binned_ginis = 2 * (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1) - 1
        binned_ks = np.abs((negatives - positives).cumsum(axis=1)).max(axis=1)
        gini = estimate(np.clip(binned_ginis - binned_ginis[0] + 2 * self.scores["auc"] - 1, -1, 1))
        ks = estimate(np.clip(binned_ks - binned_ks[0] + exact_ks, 0, 1))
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

    def _distributions(self, is_class: Array, bins: Array) -> Array:
        """For each resample, the share of one class's weight that lies in each bin."""
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = self.resampled.sums(self.weights * is_class, bins)
            return np.asarray(sums / sums.sum(axis=1, keepdims=True))

    def _bins(self, n_bins: int) -> Array:
        """Each row's bin by its prediction, with about equal weight in each. Equal predictions share one."""
        expected, _ = self.expected_and_actual
        edges = np.quantile(expected, np.arange(1, n_bins) / n_bins, weights=self.weights, method="inverted_cdf")
        _, bins = np.unique(np.searchsorted(edges, expected), return_inverse=True)  # without the empty ones
        return np.asarray(bins)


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
