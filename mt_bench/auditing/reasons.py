"""Why a row gets its score: Shapley values against one typical row (Sundararajan and Najmi, 2020).

A row's cells take the place of the typical row's one by one, and each feature is credited with the change. So the
credits add up, and in a monotone model each has its feature's direction. Against a background of many rows, as SHAP
has it, the second fails; and SHAP's sampler draws anew for each row, so that equal applicants get unequal reasons.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils import listener
from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.auditing.shapley.parts import by_parts, has_fast_parts
from mt_bench.auditing.shapley.sampling import by_sampling, fixed_orders, rows_at_once
from mt_bench.constraints.limits import output_range
from mt_bench.constraints.monotonic import merged_orders
from mt_bench.errors import InputError, require_number
from mt_bench.models.adapters import CustomEstimator, as_predictor
from mt_bench.models.fitted import FittedModel
from mt_bench.objectives import Ordinal
from mt_bench.objectives.decision import class_position
from mt_bench.schema.columns import Schema
from mt_bench.training.directions import column_directions

OurModel = FittedModel | CustomEstimator  # the predictors that take converted rows

N_ORDERS = 24  # in which the cells are swapped. That is all of them for up to four features
_MOST_AT_ONCE = 2000  # rows
_ROUNDING = 1e-9  # of a row's largest contribution, under which another is none


def contributions(model: Any, X: Any, *, n_orders: int = N_ORDERS) -> tuple[pd.DataFrame, Array]:
    """Split each row's score into a contribution of each feature.

    A contribution is a Shapley value against one *typical row*, which has each column's training median or its
    commonest category. Under `Increasing`, a value above the median never lowers the score of a model that keeps the
    constraint, and a value below it never raises the score.

    The *score* is the prediction, or under a log link the logarithm of the rate, or of several quantiles the middle
    one. For two classes it is the log-odds of the positive one, and for more it is those of the favourable class, or
    else of the predicted one. For ordered classes it is the expected class, counted from 0, unless a middle one is
    favourable.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier of mt-bench.
    X : table or array
        The rows.
    n_orders : int, default=24
        The number of fixed orders of the features to average over, from 2 to 10,000. The default is exact for up to
        four features. A row costs up to that many predictions for each feature. Symmetric trees need no orders, and
        are exact wherever the score is their plain sum. The networks in such a sum share the orders out.

    Returns
    -------
    contributions : DataFrame
        A row for each row of X, and a column for each feature.
    base_scores : ndarray of shape (n_rows,)
        The typical row's score. A row's contributions add to it to give that row's score.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import MovingTargetsRegressor, contributions
    >>> X = pd.DataFrame({"a": [0.0, 1.0, 2.0], "b": [2.0, 0.0, 1.0]})
    >>> model = MovingTargetsRegressor("linear").fit(X, 3 * X["a"] - X["b"])
    >>> table, base_scores = contributions(model, X)
    >>> table.iloc[0].round(2).to_dict(), float(base_scores[0].round(2))
    ({'a': -3.0, 'b': -1.0}, 2.0)
    """
    fitted = _our_model(model)
    require_number("n_orders", n_orders, 2, 10_000, whole=True)
    rows = fitted.rows_of(X)
    typical = _typical_row(fitted.schema)
    classes = _scored_classes(fitted, rows)
    typical_answers = np.repeat(fitted.predict_rows(typical[None]), len(rows), axis=0)
    base_scores = _scores(fitted, typical_answers, classes)

    orders = fixed_orders(len(typical), n_orders)
    unit = _unit_of_raw_score(fitted)

    def values_of(batch: slice) -> Array:
        if unit is not None:
            assert isinstance(fitted, FittedModel)
            return unit * by_parts(fitted.model_, rows[batch], typical, n_orders)

        def score(mixed: Array, numbers: Array) -> Array:
            return _scores(fitted, fitted.predict_rows(mixed), classes[batch][numbers])

        return by_sampling(score, rows[batch], typical, base_scores[batch], orders)

    values = np.zeros(rows.shape)
    batch_size = min(rows_at_once(orders), _MOST_AT_ONCE) if unit is None else _MOST_AT_ONCE
    for batch in _batches_with_progress(len(rows), batch_size):
        values[batch] = values_of(batch)
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(values, index, fitted.schema.names), base_scores


def _unit_of_raw_score(model: OurModel) -> float | None:
    """How far the score moves with the sum of the model's parts. None unless `by_parts` gives its Shapley values."""
    if not (isinstance(model, FittedModel) and model.provable and has_fast_parts(model.model_)):
        return None
    objective = model.objective
    is_clipped = np.isfinite(output_range(model.constraints)).any()
    if is_clipped or objective.n_outputs > 1 or isinstance(objective, Ordinal):
        return None
    at_0, at_1 = _scores(model, objective.predictions(np.array([[0.0], [1.0]])), classes=np.ones(2, int))
    return float(at_1 - at_0)


def _batches_with_progress(n_rows: int, size: int) -> Iterator[slice]:
    """A command shows a bar if there are several."""
    batches = [slice(start, start + size) for start in range(0, n_rows, size)]
    watcher = listener.current(verbose=False) if len(batches) > 1 else listener.Silent()
    with watcher.progress("Reasons", len(batches)) as advance:
        for batch in batches:
            yield batch
            advance(f"{min(batch.stop, n_rows):,} rows")


@shares_parameters(contributions.__doc__)
def reasons(model: Any, X: Any, n: int = 3) -> pd.DataFrame:
    """Name the features that moved each row's score furthest from that of a typical row.

    They are the largest of the row's `contributions`, of either sign. If the model has a `favourable` class, they
    are only those that count against the row's getting it. A contribution against a feature's declared direction,
    which only a model with violations has, is never a reason.

    Parameters
    ----------
    n : int, default=3
        The most reasons for a row.

    Returns
    -------
    DataFrame
        A row for each row of X.

        - `score`: the row's score, as `contributions` defines it.
        - `base_score`: that of a typical row, which has each column's training median or commonest category.
        - `reason_1`, `reason_2`, ...: the names of the features, from the largest contribution. Where a row has
          fewer reasons, the rest are empty.
        - `contribution_1`, `contribution_2`, ...: what each of them added.
        - `other_contributions`: the rest, so that `base_score` and all contributions add up to `score`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import MovingTargetsRegressor, reasons
    >>> X = pd.DataFrame({"a": [0.0, 1.0, 2.0], "b": [2.0, 0.0, 1.0]})
    >>> model = MovingTargetsRegressor("linear").fit(X, 3 * X["a"] - X["b"])
    >>> reasons(model, X, 1).round(2).to_numpy()[0].tolist()
    [-2.0, 2.0, 'a', -3.0, -1.0]
    """
    require_number("The number of reasons", n, 1, whole=True)
    fitted = _our_model(model)
    table, base_scores = contributions(fitted, X)
    values = table.to_numpy()
    is_reportable = values * _allowed_signs(fitted, fitted.rows_of(X)) >= 0
    is_reportable &= values * _adverse_sign(fitted) >= 0
    sizes = np.abs(values) * is_reportable
    sizes[sizes <= _ROUNDING * np.abs(values).max(axis=1, keepdims=True)] = 0

    names = table.columns.astype(str).to_numpy(object)
    all_rows = np.arange(len(table))
    remainder = values.sum(axis=1)
    columns = {"score": base_scores + remainder, "base_score": base_scores}
    for number, features in enumerate(np.argsort(-sizes, axis=1, stable=True).T[:n], 1):
        is_reason = sizes[all_rows, features] > 0
        contribution = np.where(is_reason, values[all_rows, features], 0.0)
        columns[f"reason_{number}"] = np.where(is_reason, names[features], "")
        columns[f"contribution_{number}"] = contribution
        remainder = remainder - contribution
    columns["other_contributions"] = remainder.round(12) + 0.0  # adding 0 turns -0.0 into 0.0
    return pd.DataFrame(columns, table.index)


def score_name(model: Any) -> str:
    """What the contributions add up to."""
    fitted = _our_model(model)
    if _is_scored_by_rank(fitted):
        return "expected class, counted from 0"
    if fitted.classifies:
        scored_class = _scored_class(fitted)
        if scored_class is None:
            return "log-odds of the predicted class"
        return f"log-odds of {fitted.classes.tolist()[scored_class]!r}"
    levels = fitted.quantile_levels
    if levels:
        return f"{levels[len(levels) // 2]:g} quantile"
    return "logarithm of the predicted rate" if fitted.has_log_link else "prediction"


def _our_model(model: Any) -> OurModel:
    predictor = as_predictor(model)
    if not isinstance(predictor, OurModel) or predictor.objective is None:
        raise InputError("Reasons need the columns and constraints that a model of mt-bench carries. Use one of those.")
    return predictor


def _favourable_position(model: OurModel) -> int | None:
    if model.favourable is None:
        return None
    return class_position(model.classes.tolist(), model.favourable, "favourable")


def _is_scored_by_rank(model: OurModel) -> bool:
    """Ordered classes are, unless a middle one is favourable: then a higher rank is neither better nor worse."""
    ends = (0, len(model.classes) - 1)
    return isinstance(model.objective, Ordinal) and _favourable_position(model) in (None, *ends)


def _scored_class(model: OurModel) -> int | None:
    """Of a classifier that is scored by log-odds, whose they are. None stands for each row's predicted class."""
    if len(model.classes) <= 2 or _is_scored_by_rank(model):
        return 1
    return _favourable_position(model)


def _scored_classes(model: OurModel, rows: Array) -> Array:
    scored_class = _scored_class(model)
    if scored_class is None:
        return np.asarray(model.predict_rows(rows).argmax(axis=1))
    return np.full(len(rows), scored_class)


def _adverse_sign(model: OurModel) -> int:
    """The sign of a contribution that counts against a row, or 0 if no class is known to be favourable."""
    favourable = _favourable_position(model)
    if favourable is None:
        return 0
    if _is_scored_by_rank(model) or len(model.classes) == 2:
        return 1 if favourable == 0 else -1
    return -1


def _typical_row(schema: Schema) -> Array:
    """The commonest category has the code 0, and the fill of any other column is its median."""
    cells = [0 if column.kind == "category" and column.categories else column.fill for column in schema.columns]
    return np.array(cells, float)


def _scores(model: OurModel, answers: Array, classes: Array) -> Array:
    """From the model's answers. `classes` has, for each row, the class whose log-odds count."""
    if _is_scored_by_rank(model):
        return np.asarray(answers @ np.arange(answers.shape[1]))
    if model.classifies:
        is_scored = np.arange(answers.shape[1]) == classes[:, None]
        scored = np.maximum((answers * is_scored).sum(axis=1), 1e-300)
        others = np.maximum((answers * ~is_scored).sum(axis=1), 1e-300)
        return np.asarray(np.log(scored) - np.log(others))
    middle = answers if answers.ndim == 1 else answers[:, answers.shape[1] // 2]
    return np.log(middle) if model.has_log_link else middle


def _allowed_signs(model: OurModel, rows: Array) -> Array:
    """1 where a cell may only raise the score, -1 where it may only lower it, and else 0."""
    schema = model.schema
    signs = np.zeros(rows.shape)
    if isinstance(model.objective, Ordinal) and not _is_scored_by_rank(model):
        return signs  # the chance of a middle class rises and then falls
    typical = _typical_row(schema)
    constraints = model.constraints or ()
    for position, direction in column_directions(schema, constraints).items():
        cells = rows[:, position]
        is_off_scale = schema.columns[position].is_off_scale(cells)
        signs[:, position] = np.where(is_off_scale, 0, direction * np.sign(cells - typical[position]))
    for position, order in merged_orders(constraints, schema).items():
        codes = order.codes(schema)
        is_below = order.closure()
        above_typical = (codes == typical[position]) @ (is_below.astype(int) - is_below.T)
        signs[:, position] = (rows[:, position, None] == codes) @ above_typical
    return signs
