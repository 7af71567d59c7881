"""Why a row gets its score: Shapley values against one typical row (Sundararajan and Najmi, 2020).

A row's cells take the place of the typical row's one by one, and each feature is credited with the change. So the
credits add up, and in a monotone model each has its feature's direction. Against a background of many rows, as SHAP
has it, the second fails; and SHAP's sampler draws anew for each row, so that equal applicants get unequal reasons.
"""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints.monotonic import merged_orders
from mt_bench.errors import InputError, require_number
from mt_bench.models.fitted import with_positive_last
from mt_bench.objectives import Ordinal, Quantiles
from mt_bench.objectives.decision import class_position
from mt_bench.schema.columns import Schema
from mt_bench.training.directions import column_directions

N_ORDERS = 24  # in which the cells are swapped. That is all of them for up to four features
_CELLS_AT_ONCE = 4_000_000
_ROUNDING = 1e-9  # of a row's largest contribution, under which another is none


def score_name(model: Any) -> str:
    """What the contributions add up to."""
    model = with_positive_last(model)
    objective, classes = model.objective_, _classes(model)
    if _is_scored_by_rank(model):
        return "expected class, counted from 0"
    if classes:
        scored = _scored_class(model)
        return "log-odds of the predicted class" if scored is None else f"log-odds of {classes[scored]!r}"
    if isinstance(objective, Quantiles):
        return f"{objective.levels[len(objective.levels) // 2]:g} quantile"
    return "logarithm of the predicted rate" if objective.has_log_link else "prediction"


def contributions(model: Any, X: Any, *, n_orders: int = N_ORDERS) -> tuple[pd.DataFrame, Array]:
    """Each feature's contribution to each row's score, and for each row the typical row's score, to which they add.

    The typical row has each column's training median, or its commonest category.
    """
    if not hasattr(model, "predict_rows"):
        raise InputError("Reasons need the columns and constraints that a model of mt-bench carries. Use one of those.")
    require_number("n_orders", n_orders, 2, 10_000, whole=True)
    model = with_positive_last(model)
    rows, typical = model.rows_of(X), _typical_row(model.schema_)
    orders, found = _orders(len(typical), n_orders), np.zeros(rows.shape)
    scored = _scored_class(model)
    classes = model.predict_rows(rows).argmax(axis=1) if scored is None else np.full(len(rows), scored)
    base = _scores(model, np.repeat(model.predict_rows(typical[None]), len(rows), axis=0), classes)
    swapped = _swapped_sets(orders)
    step = max(_CELLS_AT_ONCE // max(len(typical) ** 2, swapped.max() + 1), 1)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        known = np.full((len(rows[part]), swapped.max() + 1), np.nan)
        for order, sets in zip(orders, swapped, strict=True):
            # A swap that changes nothing needs no prediction, nor does one that another order has led to.
            which, swaps = np.nonzero((rows[part] != typical)[:, order])
            if (new := np.isnan(known[which, sets[swaps]])).any():
                mixed = np.where(np.argsort(order) <= swaps[new, None], rows[part][which[new]], typical)
                answers = model.predict_rows(mixed)
                known[which[new], sets[swaps[new]]] = _scores(model, answers, classes[part][which[new]])
            scores = known[which, sets[swaps]]
            before = np.where(np.diff(which, prepend=-1) > 0, base[part][which], np.roll(scores, 1))
            found[start + which, order[swaps]] += (scores - before) / len(orders)
    return pd.DataFrame(found, X.index if isinstance(X, pd.DataFrame) else None, model.schema_.names), base


def reasons(model: Any, X: Any, n: int = 3) -> pd.DataFrame:
    """Each row's `score`, and the `n` features that moved it furthest from the `base_score` of a typical row.

    `reason_1` names a feature, and `contribution_1` is what it added. With `other_contributions`, they add up. A
    contribution against a feature's declared direction, which only a model with violations has, is among the others.

    If the model has a `favourable` class, the reasons are only those that count against the row's getting it.

    >>> from mt_bench import MovingTargetsRegressor
    >>> X = pd.DataFrame({"a": [0.0, 1.0, 2.0], "b": [2.0, 0.0, 1.0]})
    >>> model = MovingTargetsRegressor("linear").fit(X, 3 * X["a"] - X["b"])
    >>> reasons(model, X, 1).round(6).iloc[0].tolist()
    [-2.0, 2.0, 'a', -3.0, -1.0]
    """
    require_number("The number of reasons", n, 1, whole=True)
    table, base = contributions(model, X)
    values, each = table.to_numpy(), np.arange(len(table))
    is_reportable = values * _allowed_signs(model, model.rows_of(X)) >= 0
    is_reportable &= values * _adverse_sign(with_positive_last(model)) >= 0
    sizes = np.abs(values) * is_reportable
    sizes[sizes <= _ROUNDING * np.abs(values).max(axis=1, keepdims=True)] = 0
    columns, others = {"score": base + values.sum(axis=1), "base_score": base}, values.sum(axis=1)
    for number, picked in enumerate(np.argsort(-sizes, axis=1, stable=True).T[:n], 1):
        is_reason = sizes[each, picked] > 0
        columns[f"reason_{number}"] = np.where(is_reason, table.columns.astype(str).to_numpy(object)[picked], "")
        columns[f"contribution_{number}"] = own = np.where(is_reason, values[each, picked], 0.0)
        others = others - own
    return pd.DataFrame({**columns, "other_contributions": others.round(12) + 0.0}, table.index)


def _classes(model: Any) -> list[Any]:
    return list(np.asarray(getattr(model, "classes_", ())).tolist())


def _favourable_position(model: Any) -> int | None:
    favourable = getattr(model, "favourable", None)
    return None if favourable is None else class_position(_classes(model), favourable, "favourable")


def _is_scored_by_rank(model: Any) -> bool:
    """Ordered classes are, unless a middle one is favourable: then a higher rank is neither better nor worse."""
    ends = (0, len(_classes(model)) - 1)
    return isinstance(model.objective_, Ordinal) and _favourable_position(model) in (None, *ends)


def _scored_class(model: Any) -> int | None:
    """Of a classifier that is scored by log-odds, whose they are. None stands for each row's predicted class."""
    if len(_classes(model)) <= 2 or _is_scored_by_rank(model):
        return 1
    return _favourable_position(model)


def _adverse_sign(model: Any) -> int:
    """The sign of a contribution that counts against a row, or 0 if no class is known to be favourable."""
    favourable = _favourable_position(model)
    if favourable is None:
        return 0
    if _is_scored_by_rank(model) or len(_classes(model)) == 2:
        return 1 if favourable == 0 else -1
    return -1


def _typical_row(schema: Schema) -> Array:
    return np.array(
        [0 if column.kind == "category" and column.categories else column.fill for column in schema.columns], float
    )


def _orders(n_features: int, count: int) -> Array:
    """An order and its reverse are together exact for all effects of two features."""
    if n_features < 8 and math.factorial(n_features) <= count:
        return np.array(list(itertools.permutations(range(n_features))))
    drawn = np.random.default_rng(0).permuted(np.tile(np.arange(n_features), (count // 2, 1)), axis=1)
    return np.concatenate([drawn, drawn[:, ::-1]])


def _swapped_sets(orders: Array) -> Array:
    """For each order and step, a number for the set of features that have been swapped by then."""
    bits = np.cumsum(2 ** orders.astype(object), axis=1)
    return np.unique(bits.ravel(), return_inverse=True)[1].reshape(orders.shape)


def _scores(model: Any, answers: Array, classes: Array) -> Array:
    if _is_scored_by_rank(model):
        return np.asarray(answers @ np.arange(answers.shape[1]))
    if model.objective_.classifies:
        is_own = np.arange(answers.shape[1]) == classes[:, None]
        own, rest = (np.log(np.maximum((answers * mask).sum(axis=1), 1e-300)) for mask in (is_own, ~is_own))
        return np.asarray(own - rest)
    middle = answers if answers.ndim == 1 else answers[:, answers.shape[1] // 2]
    return np.log(middle) if model.objective_.has_log_link else middle


def _allowed_signs(model: Any, rows: Array) -> Array:
    """1 where a cell may only raise the score, -1 where it may only lower it, and else 0."""
    schema, signs = model.schema_, np.zeros(rows.shape)
    if isinstance(model.objective_, Ordinal) and not _is_scored_by_rank(model):
        return signs  # the chance of a middle class rises and then falls
    typical = _typical_row(schema)
    for at, sign in column_directions(schema, model.constraints_).items():
        signs[:, at] = np.where(
            schema.columns[at].is_off_scale(rows[:, at]), 0, sign * np.sign(rows[:, at] - typical[at])
        )
    for at, order in merged_orders(model.constraints_, schema).items():
        codes, below = order.codes(schema), order.closure()
        above_typical = (codes == typical[at]) @ (below.astype(int) - below.T)
        signs[:, at] = (rows[:, at, None] == codes) @ above_typical
    return signs
