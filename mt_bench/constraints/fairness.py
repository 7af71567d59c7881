"""Limits on how differently a model treats people, by a protected column."""

import itertools
import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints.base import METHOD_PARAMETERS, PopulationConstraint
from mt_bench.constraints.totals import Totals
from mt_bench.errors import InputError, UnsupportedError, require_choice, require_number
from mt_bench.schema.columns import Feature, Schema

MAX_GROUPS = 1000
MAX_NUMBERS = 30  # distinct ones in a column, above which they are a quantity and no names of groups
MAX_PAIRED_GROUPS = 30  # where each pair of groups has a gap of its own
MAX_DEGREE = 5  # higher powers are so alike that their coefficients are noise
_ROUNDING = 1e-12

CountedScale = Literal["class", "probability"]


class FairnessConstraint(PopulationConstraint):
    """The base class of `DIDI`, `GeDI`, `EqualOpportunity` and `EqualizedOdds`.

    Each compares the mean outputs of groups, which follow the rows' weights, and each needs the rows' labels.

    Examples
    --------
    >>> from mt_bench.constraints import FairnessConstraint, GeDI
    >>> isinstance(GeDI("age"), FairnessConstraint)
    True
    """

    protected: Feature | tuple[Feature, ...]
    scale: CountedScale

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, ("class", "probability"))
        if isinstance(self.protected, list | tuple):
            names = tuple(dict.fromkeys(self.protected))
            if not names:
                raise InputError(f"{type(self).__name__} needs a protected column. Name one.")
            object.__setattr__(self, "protected", names if len(names) > 1 else names[0])

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.protected if isinstance(self.protected, tuple) else (self.protected,)

    def compile(self, rows: Array, schema: Schema, labels: Array) -> Totals:
        return self._compiled(rows, schema, labels, None)

    def compile_weighted(self, rows: Array, schema: Schema, labels: Array, weights: Array) -> Totals:
        if np.ptp(weights) == 0:
            return self.compile(rows, schema, labels)
        return self._compiled(rows, schema, labels, weights / weights.mean())

    @shares_parameters(METHOD_PARAMETERS)
    def remarks(self, rows: Array, schema: Schema, labels: Array) -> list[str]:
        """Say which rows the figure leaves out, beside those that have no label.

        Returns
        -------
        list of str
            A sentence for each reason.
        """
        return []

    @abstractmethod
    def _compiled(self, rows: Array, schema: Schema, labels: Array, weights: Array | None) -> Totals:
        """The `weights` average 1, or are None if they are equal."""

    def _groups(self, rows: Array, schema: Schema, most: int) -> Array:
        """A number for each combination of the protected columns' values. A gap is a value like any other."""
        groups = np.zeros(len(rows), np.int64)
        for feature in self.features:
            distinct, codes = np.unique(rows[:, schema.position(feature)], return_inverse=True, equal_nan=True)
            groups = _renumbered(groups * len(distinct) + codes)
        if groups.max() >= most:
            raise InputError(
                f"{self} sees {groups.max() + 1} groups, over the limit of {most}. "
                "Bin the column first or, for a number, use GeDI."
            )
        return groups


class _ShareOfLabels(FairnessConstraint):
    """An index of the outputs may be at most `ratio` times the same index of the labels."""

    ratio: float

    def __post_init__(self) -> None:
        require_number(f"The {type(self).__name__} ratio", self.ratio, 0)
        super().__post_init__()

    def stated(self) -> str:
        return f"{self} with ratio {self.ratio:g}"

    @property
    def budget(self) -> float:
        return round(self.ratio + 0.1, 9)  # the ratio binds the training rows, and not new ones

    def measure(self, totals: Totals, outputs: Array, labels: Array) -> tuple[str, float, float]:
        index = _index(totals, outputs)
        if totals.of_labels > 0:
            ratio = round(index / totals.of_labels, 12)
        elif index == 0:
            ratio = 0.0
        else:
            ratio = math.inf
        return self.measure_name, ratio, max(0.0, ratio - self.ratio)

    def _compiled(self, rows: Array, schema: Schema, labels: Array, weights: Array | None) -> Totals:
        values = self._protected_values(rows, schema)
        is_known = ~np.isnan(labels[:, 0])
        known_weights = None if weights is None else weights[is_known] / weights[is_known].mean()
        of_labels = _index(self._totals(values[is_known], known_weights), labels[is_known])
        return replace(self._totals(values, weights), bound=self.ratio * of_labels, of_labels=of_labels)

    def _totals(self, values: Array, weights: Array | None) -> Totals:
        """With a group for each distinct value, and no bound yet."""
        distinct, groups = np.unique(values, return_inverse=True, equal_nan=True)
        contrast = self._contrast(distinct, np.bincount(groups, weights))
        return Totals(str(self), groups, contrast, bound=0.0, summed=True, weights=weights)

    @abstractmethod
    def _protected_values(self, rows: Array, schema: Schema) -> Array:
        """One number for each row."""

    @abstractmethod
    def _contrast(self, distinct: Array, sizes: Array) -> Array:
        """The weights of the groups' means in each term of the index."""


@dataclass(frozen=True)
class DIDI(_ShareOfLabels):
    """The outputs' disparate impact index is at most `ratio` times the training labels'.

    DIDI stands for disparate impact discrimination index (Detassis, Lombardi and Milano, 2021).
    It is the sum of `abs(group mean - overall mean)` over the groups, and in classification over the classes
    too, of which there may be any number. The means follow the rows' weights. It binds the training rows, so `tune`
    allows validation rows a ratio that is 0.1 higher. An audit reports it as `didi_ratio`, against the labels of the
    audited rows. Quantiles and ordered classes do not take it.

    Parameters
    ----------
    protected : str, int or sequence of those
        The column whose values form the groups, of which there may be up to 1,000. Several columns stand for their
        intersection. The rows with a gap are a group of their own. It may be a column that the model never sees,
        given to `fit` as `protected=`. A column of over 30 distinct numbers needs `GeDI`.
    ratio : float, default=0.2
        The share of the labels' index that the outputs may keep. 0 asks for equal means.
    scale : {"class", "probability"}, default="class"
        Whether a classifier's index counts its predicted classes, at its own threshold, or its probabilities.

    Examples
    --------
    The labels of the two groups differ by 10, and the predictions by 5.

    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import DIDI
    >>> X = pd.DataFrame({"group": [0, 0, 1, 1]})
    >>> table = audit(lambda X: 5.0 * X["group"], X, [DIDI("group", ratio=0.2)], y=[9.5, 10.5, 19.5, 20.5])
    >>> table["value"].item()
    0.5
    """

    protected: Feature | tuple[Feature, ...]
    ratio: float = 0.2
    _: KW_ONLY
    scale: CountedScale = "class"

    measure_name = "didi_ratio"

    @shares_parameters(METHOD_PARAMETERS)
    def require_groups(self, rows: Array, schema: Schema) -> None:
        """Refuse a column of many distinct numbers, whose tiny groups would make the index mere noise."""
        for feature in self.features:
            column = schema[feature]
            values = rows[:, schema.position(feature)]
            n_numbers = len(np.unique(values[~column.is_off_scale(values)]))
            if column.kind in ("number", "date") and n_numbers > MAX_NUMBERS:
                raise InputError(
                    f"{self} would make a group of each of the {n_numbers:,} {column.kind}s in {column.name!r}. Use "
                    "GeDI (--gedi), which bounds the trend along a number. If they are codes, make the column "
                    "categorical (--categorical)."
                )

    def _protected_values(self, rows: Array, schema: Schema) -> Array:
        return self._groups(rows, schema, MAX_GROUPS)

    def _contrast(self, distinct: Array, sizes: Array) -> Array:
        return np.asarray(np.eye(len(sizes)) - sizes / sizes.sum())  # each mean less the overall mean


@dataclass(frozen=True)
class GeDI(_ShareOfLabels):
    """The outputs' trend along a protected number is at most `ratio` times the training labels'.

    GeDI stands for generalised disparate impact (Giuliani, Misino and Lombardi, 2023). The number is scaled to run
    from 0 to 1 over the rows at hand, and a polynomial in it is fitted to the outputs by weighted least squares. The
    index is the sum of the sizes of the coefficients, without the constant. In classification it is summed over the
    classes too. It binds the training rows, so `tune` allows validation rows a ratio that is 0.1 higher. An audit
    reports it as `gedi_ratio`, against the labels of the audited rows. Quantiles and ordered classes do not take it.

    Parameters
    ----------
    protected : str or int
        A column of numbers, dates or ordered categories. Rows with a gap or a special code there are left out. It may
        be a column that the model never sees, given to `fit` as `protected=`.
    degree : int, default=1
        Of the polynomial, from 1 to 5. At 1 the index is the slope of a straight line. A column with few distinct
        values gets the highest degree that they determine.
    ratio : float, default=0.2
        The share of the labels' index that the outputs may keep. 0 asks for no trend.
    scale : {"class", "probability"}, default="class"
        Whether a classifier's index counts its predicted classes, at its own threshold, or its probabilities.

    Examples
    --------
    The labels rise by 2 with each year, and the predictions by 1.

    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import GeDI
    >>> X = pd.DataFrame({"age": [20, 30, 40, 50]})
    >>> table = audit(lambda X: 1.0 * X["age"], X, [GeDI("age", ratio=0.2)], y=[40.0, 60.0, 80.0, 100.0])
    >>> table["value"].item()
    0.5
    """

    protected: Feature
    degree: int = 1
    ratio: float = 0.2
    _: KW_ONLY
    scale: CountedScale = "class"

    measure_name = "gedi_ratio"

    def __post_init__(self) -> None:
        require_number("The GeDI degree", self.degree, 1, MAX_DEGREE, whole=True)
        super().__post_init__()
        if len(self.features) > 1:
            raise InputError(f"GeDI takes one column, not {len(self.features)}. Give each a GeDI of its own.")

    def __str__(self) -> str:
        return super().__str__() if self.degree == 1 else f"{super().__str__()} of degree {self.degree}"

    def resolve(self, schema: Schema) -> Self:
        column = schema[self.protected]
        if column.kind == "category":
            raise InputError(f"{self} needs a number, but {column.name!r} holds unordered categories. Use DIDI.")
        return self

    def remarks(self, rows: Array, schema: Schema, labels: Array) -> list[str]:
        n_gaps = int(np.isnan(self._protected_values(rows, schema)).sum())
        return [f"{self} leaves out {n_gaps:,} row(s) that have no number in that column."] if n_gaps else []

    def _protected_values(self, rows: Array, schema: Schema) -> Array:
        """Scaled to run from 0 to 1, and NaN for a gap or a code."""
        values = rows[:, schema.position(self.protected)]
        is_gap = schema[self.protected].is_off_scale(values)
        if is_gap.all():
            raise InputError(f"{self} finds no number in its column. Name another, or supply rows that have one.")
        numbers = values[~is_gap]
        return np.where(is_gap, np.nan, (values - numbers.min()) / (np.ptp(numbers) or 1.0))

    def _contrast(self, distinct: Array, sizes: Array) -> Array:
        """The map from the groups' means to the polynomial's coefficients."""
        is_number = ~np.isnan(distinct)
        degree = min(self.degree, int(is_number.sum()) - 1)
        if degree < 1:
            return np.zeros((1, len(distinct)))
        root_sizes = np.sqrt(sizes[is_number])
        powers = np.vander(distinct[is_number], degree + 1, increasing=True)
        to_coefficients = np.linalg.pinv(powers * root_sizes[:, None]) * root_sizes
        contrast = np.zeros((degree, len(distinct)))
        contrast[:, is_number] = to_coefficients[1:]  # without the constant
        return contrast


@dataclass(frozen=True)
class _EqualRates(FairnessConstraint):
    """Among the rows of one true class, no two groups' shares of a predicted class differ by more than `gap`.

    The rows of one group and one true class are a *cell*.
    """

    protected: Feature | tuple[Feature, ...]
    gap: float = 0.02
    _: KW_ONLY
    scale: CountedScale = "class"
    min_rows: int = 30

    def __post_init__(self) -> None:
        require_number(f"The {type(self).__name__} gap", self.gap, 0, 1)
        require_number("min_rows", self.min_rows, 1, whole=True)
        super().__post_init__()

    def stated(self) -> str:
        return f"{self} with gap {self.gap:g}"

    @property
    def budget(self) -> float:
        return round(self.gap + 0.05, 9)  # the gap binds the training rows, and not new ones

    def measure(self, totals: Totals, outputs: Array, labels: Array) -> tuple[str, float, float]:
        gap = round(totals.value(outputs), 12)
        return self.measure_name, gap, max(0.0, gap - self.gap)

    def remarks(self, rows: Array, schema: Schema, labels: Array) -> list[str]:
        cells = self._cells(rows, schema, labels)
        is_left_out = labels[:, self._true_classes(labels)].sum(axis=1) > 0
        is_left_out &= cells < 0
        if (cells < 0).all():
            return [f"{self} compares nothing, as no two groups have rows of a class that it is about."]
        if not is_left_out.any():
            return []
        return [
            f"{self} leaves out {is_left_out.sum():,} row(s), whose group has under {self.min_rows} rows of their "
            "class or is alone in having any. A lower min_rows counts smaller groups."
        ]

    def _compiled(self, rows: Array, schema: Schema, labels: Array, weights: Array | None) -> Totals:
        cells = self._cells(rows, schema, labels)
        distinct, first_rows, groups = np.unique(cells, return_index=True, return_inverse=True)
        true_classes = labels[first_rows].argmax(axis=1)
        compared = np.flatnonzero(distinct >= 0)
        pairs = [(a, b) for a, b in itertools.permutations(compared, 2) if true_classes[a] == true_classes[b]]
        contrast = np.zeros((max(len(pairs), 1), len(distinct)))
        for line, (higher, lower) in enumerate(pairs):
            contrast[line, higher] = 1.0
            contrast[line, lower] = -1.0
        return Totals(str(self), groups, contrast, self.gap, summed=False, weights=weights)

    def _cells(self, rows: Array, schema: Schema, labels: Array) -> Array:
        """A number for each row's cell, or -1 if that is not compared with another."""
        true_classes = self._true_classes(labels)
        groups = self._groups(rows, schema, MAX_PAIRED_GROUPS)
        cells = np.full(len(rows), -1)
        for true_class in true_classes:
            is_of_class = labels[:, true_class] == 1
            counts = np.bincount(groups[is_of_class], minlength=groups.max() + 1)
            if np.count_nonzero(counts) < 2:
                continue
            second_largest = np.sort(counts)[-2]  # so that there is always something to compare
            is_compared = is_of_class & (counts[groups] >= min(self.min_rows, second_largest))
            cells[is_compared] = true_class * len(counts) + groups[is_compared]
        return cells

    def _true_classes(self, labels: Array) -> list[int]:
        """Those among whose rows the groups are compared."""
        if labels.shape[1] == 1:
            raise UnsupportedError(f"{self} needs classes, but the target is numeric. Use DIDI or GeDI.")
        return list(range(labels.shape[1]))


@dataclass(frozen=True)
class EqualOpportunity(_EqualRates):
    """Of the rows whose label is the favourable class, each group gets that class at nearly the same rate.

    The figure is the highest of the groups' rates less the lowest (Hardt, Price and Srebro, 2016). The rates follow
    the rows' weights, and leave out rows with no label. It binds the training rows, so `tune` allows validation rows
    a gap that is 0.05 wider. An audit reports it as `opportunity_gap`. The target must have two classes.

    Parameters
    ----------
    protected : str, int or sequence of those
        The column whose values form the groups, of which there may be up to 30. Several columns stand for their
        intersection. The rows with a gap are a group of their own. It may be a column that the model never sees,
        given to `fit` as `protected=`.
    gap : float, default=0.02
        By how much two groups' rates may differ.
    scale : {"class", "probability"}, default="class"
        Whether a rate counts the predicted classes, at the model's own threshold, or averages the probabilities.
    min_rows : int, default=30
        A group with fewer favourable rows is left out, with a remark, as a handful of rows would dictate everyone's
        rate. The two groups that have the most are always compared.
    among : {"positive", "negative"}, optional
        Which of the two classes is the favourable one. By default it is the classifier's `favourable`, and without
        that its positive class.

    Examples
    --------
    Of those who repaid, the model accepts every man and half of the women.

    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import EqualOpportunity
    >>> X = pd.DataFrame({"income": [1, 1, 1, 3, 3, 3]})
    >>> repaid = [0, 0, 1, 1, 1, 1]
    >>> model = DecisionTreeClassifier().fit(X, repaid)
    >>> audit(model, X, [EqualOpportunity("sex")], y=repaid, protected={"sex": list("mfffmm")})["value"].item()
    0.5
    """

    _: KW_ONLY
    among: Literal["positive", "negative"] | None = None

    measure_name = "opportunity_gap"

    def __post_init__(self) -> None:
        if self.among is not None:
            require_choice("among", self.among, ("positive", "negative"))
        super().__post_init__()

    def stated(self) -> str:
        return f"{super().stated()} among the rows of the {self.among} class" if self.among else super().stated()

    def favouring(self, position: int | None) -> Self:
        if self.among is not None:
            return self
        return replace(self, among="negative" if position == 0 else "positive")

    def _true_classes(self, labels: Array) -> list[int]:
        n_classes = len(super()._true_classes(labels))
        if n_classes > 2:
            raise UnsupportedError(
                f"{self} needs two classes, but the target has {n_classes}. Merge them into two, or use EqualizedOdds."
            )
        return [0 if self.among == "negative" else 1]


@dataclass(frozen=True)
class EqualizedOdds(_EqualRates):
    """Of the rows with the same label, each group gets each class at nearly the same rate.

    For two classes, the figure is the widest gap between groups in the rate of true positives or of false positives
    (Hardt, Price and Srebro, 2016). The rates follow the rows' weights, and leave out rows with no label. It binds the
    training rows, so `tune` allows validation rows a gap that is 0.05 wider. An audit reports it as `odds_gap`.
    There may be any number of classes, but no order among them.

    Parameters
    ----------
    protected : str, int or sequence of those
        The column whose values form the groups, of which there may be up to 30. Several columns stand for their
        intersection. The rows with a gap are a group of their own. It may be a column that the model never sees,
        given to `fit` as `protected=`.
    gap : float, default=0.02
        By how much two groups' rates may differ.
    scale : {"class", "probability"}, default="class"
        Whether a rate counts the predicted classes, at the model's own threshold, or averages the probabilities.
    min_rows : int, default=30
        A group with fewer rows of a label is left out for that label, with a remark, as a handful of rows would
        dictate everyone's rate. The two groups that have the most are always compared.

    Examples
    --------
    The model accepts all who repaid. Of the others, it accepts no woman and half of the men.

    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import EqualizedOdds
    >>> X = pd.DataFrame({"income": [1, 1, 1, 3, 3, 3]})
    >>> repaid = [0, 0, 0, 0, 1, 1]
    >>> model = DecisionTreeClassifier().fit(X, repaid)
    >>> audit(model, X, [EqualizedOdds("sex")], y=repaid, protected={"sex": list("ffmmmf")})["value"].item()
    0.5
    """

    measure_name = "odds_gap"


def _index(totals: Totals, values: Array) -> float:
    """The sum of the gaps' sizes, or exactly 0 if it is a mere rounding error."""
    index = totals.value(values)
    noise = _ROUNDING * float((np.abs(totals.contrast) @ np.abs(totals.means(values))).sum())
    return 0.0 if index < noise else index


def _renumbered(groups: Array) -> Array:
    """The same groups, numbered from 0 with no number skipped."""
    return np.unique(groups, return_inverse=True)[1]
