"""How a model treats each protected group."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import Estimate, Resampled, estimate
from mt_bench.auditing.importers.asking import Asker, dense_table
from mt_bench.auditing.importers.opening import import_model
from mt_bench.auditing.thresholds import threshold_of
from mt_bench.errors import InputError
from mt_bench.estimators.fit_metadata import as_protected, checked_weights
from mt_bench.models.adapters import as_predictor
from mt_bench.models.fitted import checked_exposure
from mt_bench.models.predictor import Predictor
from mt_bench.objectives.decision import check_threshold, class_position, predicted_classes
from mt_bench.schema.columns import category_key
from mt_bench.schema.frames import as_table, has_column_names

MISSING = "(missing)"
OTHERS = "(others)"
_MOST_GROUPS = 30
_N_BANDS = 5  # of a column with more numbers than that
LEAST_REFERENCE = 30  # rows, under which a group's rate is too noisy to measure the others by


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
    """Measure how a model treats each protected group, with 95% intervals.

    Parameters
    ----------
    model : estimator, booster, ONNX model or callable
        Anything with `predict_proba` or `predict`, or a function from rows to numbers. Of several quantiles, the
        middle one is measured.
    X : table, array or sparse matrix
        The rows.
    y : array-like, optional
        Their labels, which add the error rates and the calibration.
    protected : table, mapping or column
        The columns whose values are the groups. The model need not see them. A column of over 30 numbers comes in
        five bands, and of over 30 categories the rarest are pooled.
    favourable : class label, optional
        The class that a person hopes for. A classifier needs it, from here or from the model. It is never guessed,
        as the wrong one would name the advantaged group as the harmed one.
    threshold : float, optional
        The probability from which the second of two classes is predicted. By default it is the model's own, or
        else the likelier class is predicted.
    sample_weight : array-like, optional
        How much each row counts.
    exposure : array-like, optional
        For a model of rates, the time or amount over which each label arose.
    groups : array-like, optional
        For the intervals, the rows that share a value here count as one case.

    Returns
    -------
    DataFrame
        A row for each group of each protected column, and of their intersection. `protected` names the column,
        `group` its value, and `rows` counts the group's rows. Each figure has its interval in two more columns that
        end in `_low` and `_high`, which are NaN where the cases allow none.

        The figures of a classifier are:

        - `selection_rate`: the share for which it predicts the favourable class.
        - `adverse_impact_ratio`: that rate over the highest of any group with 30 rows.
        - `false_positive_rate`, `false_negative_rate`: with `y`. They are for the positive class, or of more than
          two classes for the favourable one.
        - `actual_over_expected`: with `y`, the calibration, which is the sum of the labels over that of the
          predictions.

        Those of a regressor are:

        - `mean_prediction`.
        - `ratio_to_highest`: that mean over the highest of any group with 30 rows, unless some mean is negative.
        - `mean_absolute_error`: with `y`.
        - `actual_over_expected`: with `y`. Unless all predictions are above 0, `mean_error` takes its place.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import ConstantClassifier, fairness
    >>> X = pd.DataFrame({"x": range(6)})
    >>> y = [1, 1, 1, 1, 0, 0]
    >>> table = fairness(ConstantClassifier().fit(X, y), X, y, protected={"sex": list("fffmmm")}, favourable=1)
    >>> table[["group", "selection_rate", "actual_over_expected"]].round(6).to_numpy().tolist()
    [['f', 1.0, 1.5], ['m', 1.0, 0.5]]
    """
    predictor = import_model(model)
    if not predictor.classifies and (favourable, threshold) != (None, None):
        raise InputError("A favourable class and a threshold are for classifiers. Leave them out.")
    favourable = favourable_of(predictor, favourable)
    if predictor.classifies and favourable is None:
        raise InputError(f"{why_favourable_is_needed(predictor)} Name it with favourable=.")

    answers = _answers(predictor, X)
    n_rows = len(answers)
    table = as_protected(protected, ["protected"], n_rows)
    weights = checked_weights(sample_weight, n_rows)
    labels = _labels(y, n_rows)
    if exposure is not None:
        exposure = checked_exposure(exposure, not predictor.classifies, n_rows)
        labels = labels / exposure
        weights = weights * exposure
    one_event = None  # what one more event would add to a group's weighted sum of the labels
    if predictor.objective is not None and predictor.objective.name == "poisson":
        one_event = weights / (1 if exposure is None else exposure)
    resampled = Resampled.of(n_rows, None if groups is None else np.asarray(groups))

    tables = []
    for name, members in _groupings(table.reset_index(drop=True)):
        codes, group_names = pd.factorize(members, sort=True)
        grouping = _Grouping(codes, weights, resampled)
        if predictor.classifies:
            figures = _of_classes(grouping, predictor, answers, labels, favourable, threshold)
        else:
            figures = _of_numbers(grouping, answers, labels, one_event)
        columns = {"protected": name, "group": group_names, "rows": np.bincount(codes)}
        tables.append(pd.DataFrame(columns | _with_intervals(figures)))
    return pd.concat(tables, ignore_index=True)


def calibration_by_group(
    is_hit: Array, chances: Array, weights: Array, resampled: Resampled, protected: pd.DataFrame
) -> dict[str, Estimate]:
    """Actual over expected for one class, in each group of each `protected` column, under a name such as "sex = f"."""
    figures: dict[str, Estimate] = {}
    for column, cells in protected.items():
        codes, names = pd.factorize(_commonest(_named(cells)), sort=True)
        estimates = resampled.actual_over_expected_in_bins(is_hit, chances, weights, codes)
        figures |= {f"{column} = {name}": ratio for name, ratio in zip(names, estimates, strict=True)}
    return figures


def _with_intervals(figures: dict[str, list[Estimate]]) -> dict[str, Any]:
    columns = {}
    for name, estimates in figures.items():
        columns[name] = [of_group.value for of_group in estimates]
        columns[f"{name}_low"] = [of_group.low for of_group in estimates]
        columns[f"{name}_high"] = [of_group.high for of_group in estimates]
    return columns


def favourable_of(model: Any, given: Any = None) -> Any:
    """The class that is `given`, or else the one that the model carries, or else None."""
    return as_predictor(model).favourable if given is None else given


def why_favourable_is_needed(model: Any) -> str:
    classes = ", ".join(map(repr, as_predictor(model).classes.tolist()[:10]))
    return f"A fairness table needs to know which of the classes ({classes}) is the good outcome for a person."


def favourable_position(classes: list[Any], favourable: Any, threshold: float | None) -> int | None:
    """None if no class is favourable. It also checks the `threshold`."""
    check_threshold(threshold, len(classes))
    return None if favourable is None else class_position(classes, favourable, "favourable")


def _answers(predictor: Predictor, X: Any) -> Array:
    """Each row's probabilities, or its one number. Of several quantiles, that is the middle one."""
    ask = Asker(predictor, X)
    answers = np.asarray(ask(dense_table(X)), float)
    if predictor.classifies:
        return answers
    answers = answers.reshape(len(answers), -1)
    if answers.shape[1] > 1 and not predictor.quantile_levels:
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
        is_eligible = (sizes >= min(LEAST_REFERENCE, sizes.max())) & np.isfinite(draws[0])
        highest = int(np.where(is_eligible, draws[0], -1).argmax())
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = list(map(estimate, (draws / draws[:, [highest]]).T))
        widened = [
            _as_wide_as_its_terms(ratio, mean, means[highest]) for ratio, mean in zip(ratios, means, strict=True)
        ]
        widened[highest] = Estimate(ratios[highest].value)
        return widened


def _of_classes(
    grouping: _Grouping,
    predictor: Predictor,
    probabilities: Array,
    labels: pd.Series,
    favourable: Any,
    threshold: float | None,
) -> dict[str, list[Estimate]]:
    classes = predictor.classes.tolist()
    wanted = favourable_position(classes, favourable, threshold)
    assert wanted is not None
    predicted = predicted_classes(probabilities, threshold_of(predictor, threshold))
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
        is_positive, probabilities[:, positive], is_known * grouping.weights, grouping.codes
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


def group_codes(cells: pd.Series) -> Array:
    """A number for each row's group, as the table has them."""
    return np.asarray(pd.factorize(_commonest(_named(cells.reset_index(drop=True))), sort=True)[0])


def _groupings(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """The name of each column and of their intersection, with each row's group under it."""
    named = {str(name): _named(cells) for name, cells in table.items()}
    for name, members in named.items():
        yield name, _commonest(members)
    if len(named) > 1:
        first, *others = named.values()
        yield " and ".join(named), _commonest(first.str.cat(others, sep=", "))


def _named(cells: pd.Series) -> pd.Series:
    """A column of many numbers, such as ages, comes in bands."""
    numbers = pd.to_numeric(cells.astype(object), errors="coerce")
    if numbers.count() == cells.count() and numbers.nunique() > _MOST_GROUPS:
        bands = numbers.groupby(pd.qcut(numbers, _N_BANDS, duplicates="drop"))
        lowest = bands.transform("min").map("{:g}".format, "ignore")
        highest = bands.transform("max").map("{:g}".format, "ignore")
        cells = lowest + " to " + highest
    return cells.astype(object).map(category_key, "ignore").fillna(MISSING).astype("str")


def _commonest(names: pd.Series) -> pd.Series:
    return names.where(names.isin(names.value_counts().index[:_MOST_GROUPS]), OTHERS)
