"""A predictor and the rows that it is examined on."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.adapters import predicts_through_log_link, reader_of
from mt_bench.auditing.importers.asking import Asker, dense_table
from mt_bench.auditing.importers.base import several_labels_error
from mt_bench.auditing.importers.opening import declared_by, import_model
from mt_bench.constraints import Constraint, Interactions, Ordered, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.checks import as_constraints, infer_schema
from mt_bench.constraints.turning import Turning
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.models.predictor import Predictor
from mt_bench.objectives import Ordinal
from mt_bench.schema.columns import Schema
from mt_bench.schema.special import Special, as_special
from mt_bench.tables.marks import marks_of

_ROUNDING = 1e-13  # of a float64 prediction, after a model's many operations
_LEAST_PROBABILITY = 1e-300


def _our_output_names(predictor: Predictor) -> list[str]:
    """Empty unless the model has ordered classes or quantiles."""
    if isinstance(predictor.objective, Ordinal):
        return [f"probability of {label!r} or higher" for label in predictor.classes.tolist()[1:]]
    return [f"{level:g} quantile" for level in predictor.quantile_levels]


def _numbered_outputs(count: int) -> list[str]:
    return [f"output {number}" for number in range(count)] if count > 1 else []


class AuditTarget:
    """A model, the rows that it is asked about, and the constraints that it should keep there.

    `table` has the rows of `X` in pandas. `rows_with_gaps` has them as the numbers that `schema` describes, and
    `rows` has those filled. Ranges and categories come from `reference` if it is given, else from the training rows
    of a model of ours, and else from X.
    """

    def __init__(self, model: Any, X: Any, constraints: Any = None, reference: Any = None, special: Any = None) -> None:
        self.predictor = import_model(model)
        self.is_classifier = self.predictor.classifies
        self.reader = reader_of(self.predictor)  # for another library's model that we can see into
        self.X = X
        self.table = dense_table(X)
        self._ask = Asker(self.predictor, X)
        self.is_sparse = self._ask.is_sparse
        if self.reader:
            self.reader.learn_categories(self.table)

        self.declared = self._declared(constraints)
        origin = self.predictor.origin
        self._marks = marks_of(tuple(origin.habits.missing) if origin else ())
        self._reference = None if reference is None else self._unmarked(dense_table(reference))
        self.schema = self._choose_schema(as_special(special))
        self.declared = list(map(self._with_own_turning_point, self.declared))
        self.constraints = list(map(self._resolved, self.declared))

        self.rows_with_gaps = self.schema.to_rows(self._unmarked(self.table))
        # An anchor with a gap or a code in the probed feature is probed at real numbers only, the median among them.
        self.rows = self.schema.impute(self.rows_with_gaps)

        self.rounding = _ROUNDING  # relative; it grows if the model answers in a shorter float
        self._is_other_regressor = not self.is_classifier and self.predictor.schema is None
        # Only its first answer shows how many outputs another library's regressor has.
        self._output_names = None if self._is_other_regressor else _our_output_names(self.predictor)
        self._chosen_output: int | None = None

    def _declared(self, given: Any) -> list[Constraint]:
        if given is not None:
            return as_constraints(given)
        if self.predictor.constraints is not None:
            return as_constraints(self.predictor.constraints)
        remembered = declared_by(self.reader, self.table)
        if not remembered:
            raise InputError("This model does not carry its constraints. Pass the constraints to audit.")
        return remembered

    def _with_own_turning_point(self, constraint: Constraint) -> Constraint:
        """A Peak or a Valley that leaves its turning point open takes that of the model, if it has one."""
        if not isinstance(constraint, Turning) or constraint.at is not None:
            return constraint
        trained = self.predictor.schema or self.schema
        column = self.schema[constraint.feature]
        for own in self.predictor.constraints or ():
            if isinstance(own, Turning) and own.sign == constraint.sign and trained[own.feature].name == column.name:
                return dataclasses.replace(constraint, at=own.at, category=own.category)
        return constraint

    def _resolved(self, constraint: Constraint) -> Constraint:
        # A population constraint may name a column that the model never sees, so it is resolved when it is measured.
        return constraint if isinstance(constraint, PopulationConstraint) else constraint.resolve(self.schema)

    def _unmarked(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table` with a gap wherever the model reads one."""
        if not self._marks.words:
            return table
        return table.mask(np.column_stack([self._marks.in_typed(cells) for _, cells in table.items()]))

    def _choose_schema(self, special: dict[Any, Special]) -> Schema:
        trained = self.predictor.schema
        if trained is not None and self._reference is None:
            if not self._ask.is_named and self.table.shape[1] == len(trained.names):
                self.table = self.table.set_axis(trained.names, axis=1)
            ordered = [constraint.feature for constraint in self.declared if isinstance(constraint, Ordered)]
            orders_fit = all(trained[feature].kind == "category" for feature in ordered)
            if orders_fit and set(trained.names) <= set(self.table.columns) and trained.knows(special):
                return trained
        table = self._unmarked(self.table) if self._reference is None else self._reference
        carried = list(self.predictor.special.items())
        if trained is not None:
            carried = [(name, codes) for name, codes in carried if name in table]
        return infer_schema(table, self.declared, [*carried, *special.items()])

    # The outputs. A *view* is a copy of the target that looks at one of them.

    @property
    def output_names(self) -> list[str]:
        """Empty for a model with one output."""
        if self._output_names is None:
            self.outputs(self.table)
        return self._output_names or []

    @property
    def has_separate_outputs(self) -> bool:
        """Whether each output gets a verdict of its own."""
        return self._is_other_regressor and bool(self.output_names)

    @property
    def output(self) -> int:
        """The one that `single` gives: the middle one, unless `of_output` chose another."""
        return len(self.output_names) // 2 if self._chosen_output is None else self._chosen_output

    def of_output(self, name: str) -> "AuditTarget":
        position = self.output_names.index(name)
        view = copy.copy(self)
        view._chosen_output = position
        return view

    def each_output(self) -> list["AuditTarget"]:
        """A shape must hold for each quantile, and for the chance of reaching each ordered class."""
        return [self.of_output(name) for name in self.output_names] or [self]

    # The rows, and variants of them. An *anchor* is the position of a row around which the model is probed.

    def mixed(self, picks: Array) -> "AuditTarget":
        """A target with new rows, each of whose cells comes from the row that `picks` names for it."""
        positions = {name: position for position, name in enumerate(self.schema.names)}
        columns = {name: cells.array.take(picks[:, positions.get(name, 0)]) for name, cells in self.table.items()}
        view = copy.copy(self)
        view.table = pd.DataFrame(columns)
        view.rows = np.take_along_axis(self.rows, picks, axis=0)
        view.rows_with_gaps = np.take_along_axis(self.rows_with_gaps, picks, axis=0)
        return view

    def as_column(self, name: Any, values: Any) -> Any:
        """`values` in the dtype of that column, where that loses nothing, as a strict signature expects."""
        original = self.table[name]
        if isinstance(values, pd.Categorical):
            if isinstance(original.dtype, pd.CategoricalDtype):
                return values.set_categories(original.cat.categories.union(values.categories, sort=False))
            return np.asarray(values)
        is_whole = original.dtype.kind in "ib" and values.dtype.kind == "f"
        is_whole = is_whole and not np.isnan(values).any()
        if is_whole and isinstance(original.dtype, np.dtype) and np.array_equal(values, values.astype(original.dtype)):
            return values.astype(original.dtype)
        return values

    def variants(self, anchors: Array, values: Mapping[int, Array]) -> pd.DataFrame:
        """The k variants of each anchor, as rows of the table. `values` maps a column's position to (n, k) numbers."""
        n_variants = next(iter(values.values())).shape[1]
        probes = self.table.iloc[np.repeat(anchors, n_variants)].reset_index(drop=True)
        for position, numbers in values.items():
            column = self.schema.columns[position]
            probes[column.name] = self.as_column(column.name, column.to_values(numbers.ravel()))
        return probes

    def gap_marks(self, name: Any) -> list[Any]:
        """The numbers or dates that the model reads as a gap in a column."""
        kind = self.schema[name].kind
        if kind == "number":
            return list(self._marks.numbers)
        return list(self._marks.moments) if kind == "date" else []

    def seen(self, position: int) -> Array:
        """A column's numbers in X and in the reference, without gaps and codes."""
        column = self.schema.columns[position]
        values = self.rows_with_gaps[:, position]
        if self._reference is not None:
            values = np.concatenate([values, Schema((column,)).to_rows(self._reference)[:, 0]])
        return np.asarray(values[~column.is_off_scale(values)])

    def is_mark(self, position: int, values: Array) -> Array:
        """Which of a column's `values` the model reads as a gap or a code, and not as a number."""
        column = self.schema.columns[position]
        if not self._marks.words or column.categories:
            return column.is_off_scale(values)
        is_word = self._marks.in_typed(pd.Series(column.to_values(values.ravel()))).reshape(values.shape)
        return np.asarray(is_word | column.is_off_scale(values))

    # Asking the model.

    def outputs(self, table: pd.DataFrame) -> Array:
        """A column of predictions for each output, or of probabilities for each class."""
        answer = self._ask(table)
        if self.is_classifier and isinstance(answer, list) and np.ndim(answer[0]) == 2:
            raise several_labels_error()
        outputs = _as_matrix(answer, len(table))
        if self._output_names is None:
            self._output_names = _numbered_outputs(outputs.shape[1])
        may_be_two_labels = self.is_classifier and outputs.shape[1] == 2 and not self.reader
        if may_be_two_labels and (np.abs(outputs.sum(axis=1) - 1) > 1e-3).any():
            raise several_labels_error()
        dtype = np.asarray(answer).dtype
        if dtype.kind == "f":
            self.rounding = max(self.rounding, float(np.finfo(dtype).eps))
        if not np.isfinite(outputs).all():
            raise InputError("The model predicted NaN or infinity, so it cannot be audited. Check it on these rows.")
        return outputs

    def require_one_output(self, outputs: Array) -> None:
        most_columns = 2 if self.is_classifier else 1
        if outputs.shape[1] > most_columns and not self.output_names:
            raise UnsupportedError("A shape constraint needs one output, but this model has more than two classes.")

    def narrowed(self, outputs: Array) -> Array:
        """The one quantile that is looked at, or the chances of ending below and of reaching the one ordered class."""
        if not self.output_names:
            return outputs
        if not self.is_classifier:
            return outputs[:, [self.output]]
        below, reached = np.hsplit(outputs, [self.output + 1])
        return np.column_stack([below.sum(axis=1), reached.sum(axis=1)])

    def link_of(self, constraint: ShapeConstraint | None) -> Literal["logit", "log"] | None:
        """What the model's output goes through before the constraint binds it."""
        if constraint is None:
            return None
        if self.is_classifier:
            if constraint.on_log:
                raise UnsupportedError(f'{constraint.stated()} is for a regression. For classes, use scale="logit".')
            return "logit" if constraint.on_logit else None
        follows_link = isinstance(constraint, Interactions) and predicts_through_log_link(self.predictor)
        return "log" if constraint.on_log or follows_link else None

    def single(self, outputs: Array, constraint: ShapeConstraint | None = None) -> Array:
        """The one output that a shape binds: as the model gives it, or on the scale of the `constraint`."""
        outputs = self.narrowed(outputs)
        link = self.link_of(constraint)
        if link == "log":
            if (outputs <= 0).any():
                raise InputError(
                    f"{constraint} binds the logarithm of the prediction, but the model predicts {outputs.min():g}. "
                    "Audit it on the prediction itself."
                )
            return np.asarray(np.log(outputs[:, -1]))
        if link == "logit":
            log_probabilities = np.log(np.maximum(outputs, _LEAST_PROBABILITY))
            return np.asarray(np.diff(log_probabilities, axis=1)[:, -1])
        return outputs[:, -1]

    def predictions(self, table: pd.DataFrame) -> Array:
        """The `single` output for these rows."""
        return self.single(self.outputs(table))

    def responses(self, anchors: Array, values: Mapping[int, Array]) -> Array:
        """The `single` output, (n, k), at the `variants` of each anchor."""
        return self.responses_and_rounding(anchors, values, None)[0]

    def responses_and_rounding(
        self, anchors: Array, values: Mapping[int, Array], constraint: ShapeConstraint | None
    ) -> tuple[Array, Array, Array]:
        """`responses`, and how far below and above each of them the model's unrounded output may lie."""
        outputs = self.outputs(self.variants(anchors, values))
        self.require_one_output(outputs)
        responses = self.single(outputs, constraint)
        below = above = self.rounding * np.abs(responses)
        link = self.link_of(constraint)
        if link == "log":  # a relative error becomes an absolute one
            below = above = below + self.rounding
        if link == "logit":
            lowest, highest = _log_odds_range(self.narrowed(outputs), self.rounding)
            below = below + np.maximum(responses - lowest, 0)
            above = above + np.maximum(highest - responses, 0)
        shape = next(iter(values.values())).shape
        return responses.reshape(shape), below.reshape(shape), above.reshape(shape)


def _as_matrix(answer: Any, n_rows: int) -> Array:
    try:
        outputs = np.asarray(answer, dtype=float)
    except (TypeError, ValueError):
        raise InputError("The model answers with labels. An audit needs numbers or probabilities.") from None
    if outputs.size == 0 or (n_rows > 1 and outputs.shape[:1] != (n_rows,)):
        raise InputError(f"The model answers {n_rows} rows with the shape {outputs.shape}, not one for each.")
    return outputs.reshape(n_rows, -1)


def _log_odds_range(probabilities: Array, rounding: float) -> tuple[Array, Array]:
    """The lowest and the highest log-odds that may have been rounded to these pairs of probabilities."""
    # A probability of 0 hides how far the log-odds go, and one that was computed as 1 - p has lost its last digits.
    slack = rounding * probabilities + _LEAST_PROBABILITY
    slack[probabilities[:, 0] == 1 - probabilities[:, 1], 0] = rounding
    with np.errstate(divide="ignore"):
        least = np.log(np.maximum(probabilities - slack, 0))
        most = np.log(probabilities + slack)
    return least[:, 1] - most[:, 0], most[:, 1] - least[:, 0]
