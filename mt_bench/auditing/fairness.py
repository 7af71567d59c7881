"""How a model treats each protected group."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import Estimate, Resampled, estimate
from mt_bench.auditing.importers.asking import Asker, dense_table
from mt_bench.auditing.importers.opening import as_predictor, reader_of
from mt_bench.auditing.thresholds import threshold_of
from mt_bench.errors import InputError
from mt_bench.estimators.fit_metadata import as_protected, checked_weights
from mt_bench.models.fitted import checked_exposure, with_positive_last
from mt_bench.objectives import Quantiles
from mt_bench.objectives.decision import check_threshold, class_position, predicted_classes
from mt_bench.schema.columns import category_key
from mt_bench.schema.frames import as_table, has_column_names

MISSING, OTHERS = "(missing)", "(others)"
_MOST_GROUPS, _N_BANDS = 30, 5
_LEAST_REFERENCE = 30  # rows, under which a group's rate is too noisy to measure the others by


def fairness(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    protected: Any,
    favourable: Any = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    exposure: Any = None,
    groups: Any = None,
) -> pd.DataFrame:
    """A row for each group of each `protected` column, and of their intersection. The model need not see them.

    A classifier *selects* the rows for which it predicts the `favourable` class. That is never guessed: it comes from
    the argument or from the model. Of two classes, the second is predicted from a probability of `threshold`, which is
    by default the model's, or else above a half. `adverse_impact_ratio` is a group's `selection_rate` over the highest.
    The labels `y` add error rates and calibration. Each figure has its 95% interval in the columns that end in `_low`
    and `_high`, for which the rows of one of `groups` count as one case. They are NaN where the cases allow none.

    >>> from mt_bench import ConstantClassifier
    >>> X, y = pd.DataFrame({"x": range(6)}), [1, 1, 1, 1, 0, 0]
    >>> table = fairness(ConstantClassifier().fit(X, y), X, y, protected={"sex": list("fffmmm")}, favourable=1)
    >>> table[["group", "selection_rate", "actual_over_expected"]].round(6).to_numpy().tolist()
    [['f', 1.0, 1.5], ['m', 1.0, 0.5]]
    """
    model = with_positive_last(as_predictor(model))
    classifies = hasattr(model, "predict_proba")
    if not classifies and (favourable, threshold) != (None, None):
        raise InputError("A favourable class and a threshold are for classifiers. Leave them out.")
    favourable = favourable_of(model, favourable)
    if classifies and favourable is None:
        raise InputError(f"{why_favourable_is_needed(model)} Name it with favourable=.")
    answers = _answers(model, X)
    n_rows = len(answers)
    table = as_protected(protected, ["protected"], n_rows)
    weights = checked_weights(sample_weight, n_rows)
    labels = _labels(y, n_rows)
    if exposure is not None:
        exposure = checked_exposure(exposure, not classifies, n_rows)
        labels = labels / exposure
        weights = weights * exposure
    is_count = getattr(getattr(model, "objective_", None), "name", None) == "poisson"
    one_event = weights / (1 if exposure is None else exposure) if is_count else None
    resampled = Resampled.of(n_rows, None if groups is None else np.asarray(groups))

    found = []
    for name, members in _groupings(table.reset_index(drop=True)):
        codes, group_names = pd.factorize(members, sort=True)
        grouping = _Grouping(codes, weights, resampled)
        if classifies:
            figures = _of_classes(grouping, model, answers, labels, favourable, threshold)
        else:
            figures = _of_numbers(grouping, answers, labels, one_event)
        columns = {"protected": name, "group": group_names, "rows": np.bincount(codes)}
        for figure, estimates in figures.items():
            columns[figure] = [each.value for each in estimates]
            columns[f"{figure}_low"] = [each.low for each in estimates]
            columns[f"{figure}_high"] = [each.high for each in estimates]
        found.append(pd.DataFrame(columns))
    return pd.concat(found, ignore_index=True)


def favourable_of(model: Any, given: Any = None) -> Any:
    """The class that is `given`, or else the one that the model carries, or else None."""
    return getattr(model, "favourable", None) if given is None else given


def why_favourable_is_needed(model: Any) -> str:
    classes = ", ".join(map(repr, np.asarray(model.classes_).tolist()[:10]))
    return f"A fairness table needs to know which of the classes ({classes}) is the good outcome for a person."


def favourable_position(classes: list[Any], favourable: Any, threshold: float | None) -> int | None:
    """None if no class is favourable. It also checks the `threshold`."""
    check_threshold(threshold, len(classes))
    return None if favourable is None else class_position(classes, favourable, "favourable")


def _answers(model: Any, X: Any) -> Array:
    """Each row's probabilities, or its one number. Of several quantiles, that is the middle one."""
    ask = Asker(model, reader_of(model), X)
    answers = np.asarray(ask(dense_table(X)), float)
    if hasattr(model, "predict_proba"):
        return answers
    answers = answers.reshape(len(answers), -1)
    if answers.shape[1] > 1 and not isinstance(getattr(model, "objective_", None), Quantiles):
        raise InputError(
            f"A fairness table is about one prediction, but this model gives {answers.shape[1]} for each row. "
            "In Python, pass a function that returns one of them."
        )
    return answers[:, answers.shape[1] // 2]


def _labels(y: Any, n_rows: int) -> pd.Series:
    if y is None:
        return pd.Series(np.nan, range(n_rows))
    labels = np.asarray(as_table(y) if has_column_names(y) else y).astype(object).ravel()
    if len(labels) != n_rows:
        raise InputError(f"y has {len(labels)} labels, but there are {n_rows} rows. Give one for each.")
    return pd.Series(labels)


@dataclass(frozen=True)
class _Grouping:
    """The rows, as one protected column divides them. Each method gives an estimate for each group."""

    codes: Array
    weights: Array
    resampled: Resampled

    def share(self, is_hit: Array, among: Array | bool = True) -> list[Estimate]:
        return self.resampled.share_in_bins(is_hit, among * self.weights, self.codes)

    def ratio(self, above: Array, below: Array | float, one_event: Array | None = None) -> list[Estimate]:
        return self.resampled.ratio_in_bins(above * self.weights, below * self.weights, self.codes, one_event)

    def over_highest(self, values: Array, means: list[Estimate]) -> list[Estimate]:
        """The groups' `means` of `values`, each over the highest of any group that is large enough."""
        draws = self.resampled.ratios(values * self.weights, self.weights, self.codes)
        sizes = np.bincount(self.codes)
        is_eligible = (sizes >= min(_LEAST_REFERENCE, sizes.max())) & np.isfinite(draws[0])
        highest = int(np.where(is_eligible, draws[0], -1).argmax())
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = list(map(estimate, (draws / draws[:, [highest]]).T))
        found = [_as_wide_as_its_terms(ratio, mean, means[highest]) for ratio, mean in zip(ratios, means, strict=True)]
        found[highest] = Estimate(ratios[highest].value)
        return found


def _of_classes(
    grouping: _Grouping, model: Any, chances: Array, labels: pd.Series, favourable: Any, threshold: float | None
) -> dict[str, list[Estimate]]:
    classes = np.asarray(model.classes_).tolist()
    wanted = favourable_position(classes, favourable, threshold)
    assert wanted is not None
    predicted = predicted_classes(chances, threshold_of(model, threshold))
    rates = grouping.share(predicted == wanted)
    figures = {"selection_rate": rates, "adverse_impact_ratio": grouping.over_highest(predicted == wanted, rates)}
    is_known = labels.notna().to_numpy()
    if not is_known.any():
        return figures
    if not labels.isin(classes).any():
        raise InputError(f"No label is one of the model's classes, {classes}. Spell the labels as in training.")
    positive = 1 if len(classes) == 2 else wanted
    is_positive = (labels == classes[positive]).to_numpy()
    figures["false_positive_rate"] = grouping.share(predicted == positive, among=is_known & ~is_positive)
    figures["false_negative_rate"] = grouping.share(predicted != positive, among=is_positive)
    figures["actual_over_expected"] = grouping.resampled.actual_over_expected_in_bins(
        is_positive, chances[:, positive], is_known * grouping.weights, grouping.codes
    )
    return figures


def _of_numbers(
    grouping: _Grouping, predictions: Array, labels: pd.Series, one_event: Array | None
) -> dict[str, list[Estimate]]:
    means = grouping.ratio(predictions, 1.0)
    figures = {"mean_prediction": means}
    if not any(mean.value < 0 for mean in means):
        figures["ratio_to_highest"] = grouping.over_highest(predictions, means)
    is_known = labels.notna().to_numpy()
    if not is_known.any():
        return figures
    actual = labels.astype(float).fillna(0).to_numpy()
    figures["mean_absolute_error"] = grouping.ratio(is_known * np.abs(actual - predictions), is_known)
    if (predictions > 0).all():
        figures["actual_over_expected"] = grouping.ratio(actual, is_known * predictions, one_event)
    else:
        figures["mean_error"] = grouping.ratio(is_known * (actual - predictions), is_known)
    return figures


def _as_wide_as_its_terms(ratio: Estimate, above: Estimate, below: Estimate) -> Estimate:
    """No resample moves a rate of 0 or 1, or a group of one row, so a ratio also takes in its terms' own intervals.

    Their relative distances from the terms are added in squares (Zou and Donner, 2008).
    """
    if not (above.has_interval and below.has_interval and below.low > 0):
        return Estimate(ratio.value)
    if above.value == 0:
        return ratio.widened(above.low / below.low, above.high / below.low)
    high = ratio.value * np.exp(np.hypot(np.log(above.high / above.value), np.log(below.value / below.low)))
    if above.low <= 0:
        return ratio.widened(above.low / below.low, high)
    low = ratio.value / np.exp(np.hypot(np.log(above.value / above.low), np.log(below.high / below.value)))
    return ratio.widened(low, high)


def _groupings(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    named = {str(name): _named(cells) for name, cells in table.items()}
    yield from ((name, _commonest(own)) for name, own in named.items())
    if len(named) > 1:
        first, *others = named.values()
        yield " and ".join(named), _commonest(first.str.cat(others, sep=", "))


def _named(cells: pd.Series) -> pd.Series:
    """A column of many numbers, such as ages, comes in bands."""
    numbers = pd.to_numeric(cells.astype(object), errors="coerce")
    if numbers.count() == cells.count() and numbers.nunique() > _MOST_GROUPS:
        bands = numbers.groupby(pd.qcut(numbers, _N_BANDS, duplicates="drop"))
        cells = bands.transform("min").map("{:g} to ".format, "ignore") + bands.transform("max").map(
            "{:g}".format, "ignore"
        )
    return cells.astype(object).map(category_key, "ignore").fillna(MISSING).astype("str")


def _commonest(names: pd.Series) -> pd.Series:
    return names.where(names.isin(names.value_counts().index[:_MOST_GROUPS]), OTHERS)
