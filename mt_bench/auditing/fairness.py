"""How a model treats each protected group."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.bootstrap import Estimate, Resampled, estimate
from mt_bench.errors import InputError, require_number, unknown
from mt_bench.methods.common.beside import as_protected, checked_weights
from mt_bench.models.fitted import checked_exposure
from mt_bench.schema.columns import category_key
from mt_bench.tables.conforming import known_categories

MISSING, OTHERS = "(missing)", "(others)"
_MOST_GROUPS, _N_BANDS = 30, 5
_LEAST_REFERENCE = 30  # rows, under which a group's rate is too noisy to measure the others by
_Z = 1.96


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

    A classifier *selects* the rows for which it predicts the `favourable` class, by default the last. Of two classes,
    it predicts the second from a probability of `threshold`, by default above a half. `adverse_impact_ratio` is a
    group's `selection_rate` over the highest. The labels `y` add error rates and calibration. Each figure has its 95%
    interval in the columns that end in `_low` and `_high`, for which the rows of one of `groups` count as one case.

    >>> from mt_bench import ConstantClassifier
    >>> X, y = pd.DataFrame({"x": range(6)}), [1, 1, 1, 1, 0, 0]
    >>> table = fairness(ConstantClassifier().fit(X, y), X, y, protected={"sex": list("fffmmm")})
    >>> table[["group", "selection_rate", "actual_over_expected"]].round(6).to_numpy().tolist()
    [['f', 1.0, 1.5], ['m', 1.0, 0.5]]
    """
    classifies = hasattr(model, "predict_proba")
    if not classifies and (favourable, threshold) != (None, None):
        raise InputError("A favourable class and a threshold are for classifiers. Leave them out.")
    answers = np.asarray((model.predict_proba if classifies else getattr(model, "predict", model))(X), float)
    table, weights = as_protected(protected, ["protected"], len(answers)), checked_weights(sample_weight, len(answers))
    labels = pd.Series(np.nan if y is None else np.asarray(y, object), range(len(answers)))
    if exposure is not None:
        exposure = checked_exposure(exposure, not classifies, len(answers))
        labels, weights = labels / exposure, weights * exposure
    if classifies:
        measures = _of_classes(np.asarray(model.classes_).tolist(), answers, labels, favourable, threshold)
    else:
        measures = _of_numbers(answers if answers.ndim == 1 else answers[:, answers.shape[1] // 2], labels)
    resampled, cases = (
        Resampled.of(len(answers), groups),
        np.arange(len(answers)) if groups is None else np.asarray(groups),
    )
    found = [
        {"protected": name, **row}
        for name, members in _groupings(table.reset_index(drop=True))
        for row in _by_group(members, measures, weights, resampled, cases)
    ]
    return pd.DataFrame(found)


def favourable_position(classes: list[Any], favourable: Any, threshold: float | None) -> int:
    """It also checks the `threshold`."""
    if threshold is not None:
        require_number("The threshold", threshold, 0, 1, above=True)
        if len(classes) != 2:
            raise InputError("A threshold is for a target with two classes. Leave it out.")
    if favourable is None:
        return len(classes) - 1
    if not classes:
        raise InputError("A favourable class is for a target with classes. Leave it out.")
    if pd.isna(found := known_categories(pd.Series([category_key(favourable)]), classes)[0]):
        raise unknown("class", favourable, classes)
    return classes.index(found)


Measures = dict[str, tuple[Array, Array]]  # each is a ratio of two weighted sums, over a group's rows


def _of_classes(
    classes: list[Any], chances: Array, labels: pd.Series, favourable: Any, threshold: float | None
) -> Measures:
    wanted, known = favourable_position(classes, favourable, threshold), labels.notna().to_numpy()
    predicted = chances.argmax(axis=1) if threshold is None else chances[:, 1] >= threshold
    measures = {"selection_rate": (predicted == wanted, np.ones(len(chances)))}
    if known.any():
        positive = 1 if len(classes) == 2 else wanted
        is_positive, says_so = (labels == classes[positive]).to_numpy(), predicted == positive
        measures["false_positive_rate"] = (known & ~is_positive & says_so, known & ~is_positive)
        measures["false_negative_rate"] = (is_positive & ~says_so, is_positive)
        measures["actual_over_expected"] = (is_positive, known * chances[:, positive])
    return measures


def _of_numbers(predictions: Array, labels: pd.Series) -> Measures:
    measures, known = {"mean_prediction": (predictions, np.ones(len(predictions)))}, labels.notna().to_numpy()
    if known.any():
        actual = labels.astype(float).fillna(0).to_numpy()
        measures["mean_absolute_error"] = (known * np.abs(actual - predictions), known)
        if (predictions > 0).all():
            measures["actual_over_expected"] = (actual, known * predictions)
        else:
            measures["mean_error"] = (known * (actual - predictions), known)
    return measures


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


def _by_group(
    members: pd.Series, measures: Measures, weights: Array, resampled: Resampled, cases: Array
) -> list[dict[str, Any]]:
    codes, names = pd.factorize(members, sort=True)
    sizes, figures = np.bincount(codes), dict[str, list[Estimate]]()
    for number, (name, (above, below)) in enumerate(measures.items()):
        draws = resampled.ratios(above * weights, below * weights, codes)
        figures[name] = list(map(estimate, draws.T))
        if name.endswith("_rate"):
            masses = pd.Series(below * weights).groupby([codes, cases], dropna=False).sum()
            counts = masses.groupby(level=0).sum() ** 2 / (masses**2).groupby(level=0).sum()
            figures[name] = list(map(_wilson, draws[0], counts))
        if not number and np.nanmin(draws[0]) >= 0:
            is_eligible = (sizes >= min(_LEAST_REFERENCE, sizes.max())) & np.isfinite(draws[0])
            reference = np.where(is_eligible, draws[0], -1).argmax()
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = list(map(estimate, (draws / draws[:, [reference]]).T))
            if is_rate := name.endswith("_rate"):
                ratios = [
                    _widened(ratio, own, figures[name][reference])
                    for ratio, own in zip(ratios, figures[name], strict=True)
                ]
            ratios[reference] = Estimate(ratios[reference].value)
            figures["adverse_impact_ratio" if is_rate else "ratio_to_highest"] = ratios
    return [
        {"group": group, "rows": int(sizes[at])}
        | {
            name + ending: value
            for name, own in figures.items()
            for ending, value in zip(("", "_low", "_high"), vars(own[at]).values(), strict=True)
        }
        for at, group in enumerate(names)
    ]


def _wilson(rate: float, count: float) -> Estimate:
    """Unlike the bootstrap's, this interval has a width at a rate of 0 or 1. `count` is Kish's effective one."""
    if not np.isfinite(rate):
        return Estimate(np.nan)
    pull, rate = _Z**2 / count, min(rate, 1.0)
    centre, half = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return Estimate(float(rate), max(float((centre - half) / (1 + pull)), 0.0), float((centre + half) / (1 + pull)))


def _widened(ratio: Estimate, rate: Estimate, reference: Estimate) -> Estimate:
    """No resample moves a rate of 0 or 1, so there the ratio takes its interval from those of the two rates."""
    if not reference.value > 0 or 0 < rate.value < 1:
        return ratio
    return Estimate(ratio.value, rate.low / reference.high, rate.high / reference.low)
