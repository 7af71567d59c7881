"""A predictor and the rows that it is examined on."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.asking import Asker, dense_table
from mt_bench.auditing.importers.base import several_labels_error
from mt_bench.auditing.importers.opening import as_predictor, declared_by, reader_of
from mt_bench.constraints import Constraint, Ordered, PopulationConstraint
from mt_bench.constraints.checks import as_constraints, infer_schema
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.models.fitted import with_positive_last
from mt_bench.objectives import Ordinal, Quantiles
from mt_bench.schema.columns import Schema
from mt_bench.schema.special import Special, as_special
from mt_bench.tables.marks import marks_of

_ROUNDING = 1e-13  # of a float64 prediction, after a model's many operations
_LEAST_PROBABILITY = 1e-300


def output_names(model: Any) -> list[str]:
    """Of a model with several outputs that constraints bind, as far as it can tell without being asked about rows."""
    objective = getattr(model, "objective_", None)
    if isinstance(objective, Ordinal):
        return [f"probability of {label!r} or higher" for label in np.asarray(model.classes_).tolist()[1:]]
    if isinstance(objective, Quantiles):
        return [f"{level:g} quantile" for level in objective.levels]
    reader = None if hasattr(model, "predict_proba") else reader_of(model)
    return _numbered_outputs(reader.n_outputs) if reader else []


def _numbered_outputs(count: int) -> list[str]:
    return [f"output {number}" for number in range(count)] if count > 1 else []


class AuditTarget:
    """Ranges and categories come from `reference` if given, else from an mt-bench model's training rows, else X."""

    def __init__(self, model: Any, X: Any, constraints: Any = None, reference: Any = None, special: Any = None) -> None:
        self.model = model = with_positive_last(as_predictor(model))
        self.reader = reader_of(model)  # for another library's model that we can see into
        self.table = dense_table(X)
        self._ask = Asker(model, self.reader, X)
        self.is_sparse = self._ask.is_sparse
        if self.reader:
            self.reader.meet(self.table)
        self.declared = self._declared(constraints)
        special = [*getattr(model, "special_", {}).items(), *as_special(special).items()]
        origin = getattr(model, "origin_", None)
        self._marks = marks_of(tuple(origin.habits.missing) if origin else ())
        self._reference = None if reference is None else self._unmarked(dense_table(reference))
        self.schema = self._choose_schema(self.declared, as_special(special))
        # A population constraint may name a column that the model never sees, so it is resolved when it is measured.
        self.constraints = [c if isinstance(c, PopulationConstraint) else c.resolve(self.schema) for c in self.declared]
        self.rows_with_gaps = self.schema.to_rows(self._unmarked(self.table))
        # An anchor with a gap or a code in the probed feature is probed at real numbers only, the median among them.
        self.rows = self.schema.impute(self.rows_with_gaps)
        self.is_classifier = hasattr(model, "predict_proba")
        self.rounding = _ROUNDING  # relative; it grows if the model answers in a shorter float
        self._is_other_regressor = not self.is_classifier and not hasattr(model, "schema_")
        # Only its first answer shows how many outputs another library's regressor has.
        self._output_names = None if self._is_other_regressor else output_names(model)
        self._chosen_output: int | None = None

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

    def _declared(self, given: Any) -> list[Constraint]:
        if given is not None:
            return as_constraints(given)
        if hasattr(self.model, "constraints_"):
            return as_constraints(self.model.constraints_)
        remembered = declared_by(self.reader, self.table)
        if not remembered:
            raise InputError("This model does not carry its constraints. Pass the constraints to audit.")
        return remembered

    def gap_marks(self, name: Any) -> list[Any]:
        """The numbers or dates that the model reads as a gap in a column."""
        kind = self.schema[name].kind
        return list({"number": self._marks.numbers, "date": self._marks.moments}.get(kind, ()))

    def mixed(self, picks: Array) -> "AuditTarget":
        """With new rows, each of whose cells comes from the row that `picks` names for it."""
        view, places = copy.copy(self), {name: at for at, name in enumerate(self.schema.names)}
        view.table = pd.DataFrame(
            {name: cells.array.take(picks[:, places.get(name, 0)]) for name, cells in self.table.items()}
        )
        view.rows, view.rows_with_gaps = (
            np.take_along_axis(own, picks, axis=0) for own in (self.rows, self.rows_with_gaps)
        )
        return view

    def like(self, name: Any, values: Any) -> Any:
        return _like(values, self.table[name])

    def variants(self, anchors: Array, values: Mapping[int, Array]) -> pd.DataFrame:
        """The k variants of each anchor, as rows of the table: column position -> (n, k) values."""
        probes = self.table.iloc[np.repeat(anchors, next(iter(values.values())).shape[1])].reset_index(drop=True)
        for position, numbers in values.items():
            column = self.schema.columns[position]
            probes[column.name] = self.like(column.name, column.to_values(numbers.ravel()))
        return probes

    def of_output(self, name: str) -> "AuditTarget":
        position = self.output_names.index(name)
        view = copy.copy(self)
        view._chosen_output = position
        return view

    def each_output(self) -> list["AuditTarget"]:
        """A shape must hold for each quantile, and for the chance of reaching each ordered class."""
        return [self.of_output(name) for name in self.output_names] or [self]

    def _unmarked(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table` with a gap wherever the model reads one."""
        if not self._marks.words:
            return table
        return table.mask(np.column_stack([self._marks.in_typed(cells) for _, cells in table.items()]))

    def _choose_schema(self, declared: list[Constraint], special: dict[Any, Special]) -> Schema:
        own = getattr(self.model, "schema_", None)
        if self._reference is None and isinstance(own, Schema):
            if not self._ask.is_named and self.table.shape[1] == len(own.names):
                self.table = self.table.set_axis(own.names, axis=1)
            orders_fit = all(own[c.feature].kind == "category" for c in declared if isinstance(c, Ordered))
            if orders_fit and set(own.names) <= set(self.table.columns) and own.knows(special):
                return own
        table = self._unmarked(self.table) if self._reference is None else self._reference
        known = [pair for pair in own.special.items() if pair[0] in table] if isinstance(own, Schema) else []
        return infer_schema(table, declared, [*known, *special.items()])

    def seen(self, position: int) -> Array:
        """A column's numbers in X and in the reference, without gaps and codes."""
        values, column = self.rows_with_gaps[:, position], self.schema.columns[position]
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

    def require_one(self, outputs: Array) -> None:
        if outputs.shape[1] > 1 + self.is_classifier and not self.output_names:
            raise UnsupportedError("A shape constraint needs one output, but this model has more than two classes.")

    def bound(self, outputs: Array) -> Array:
        """The outputs, narrowed to the one quantile or to the two sides of the one class that is looked at."""
        if not self.output_names:
            return outputs
        if not self.is_classifier:
            return outputs[:, [self.output]]
        return np.column_stack([part.sum(axis=1) for part in np.hsplit(outputs, [self.output + 1])])

    def outputs(self, table: pd.DataFrame) -> Array:
        """One column of predictions, or a column of probabilities for each class."""
        answer = self._ask(table)
        if self.is_classifier and isinstance(answer, list) and np.ndim(answer[0]) == 2:
            raise several_labels_error()
        try:
            outputs = np.asarray(answer, dtype=float)
        except (TypeError, ValueError):
            raise InputError("The model answers with labels. An audit needs numbers or probabilities.") from None
        if outputs.size == 0 or (len(table) > 1 and outputs.shape[:1] != (len(table),)):
            raise InputError(f"The model answers {len(table)} rows with the shape {outputs.shape}, not one for each.")
        outputs = outputs.reshape(len(table), -1)
        if self._output_names is None:
            self._output_names = _numbered_outputs(outputs.shape[1])
        is_pair_of_chances = self.is_classifier and outputs.shape[1] == 2 and not self.reader
        if is_pair_of_chances and (np.abs(outputs.sum(axis=1) - 1) > 1e-3).any():
            raise several_labels_error()
        dtype = np.asarray(answer).dtype
        if dtype.kind == "f":
            self.rounding = max(self.rounding, float(np.finfo(dtype).eps))
        if not np.isfinite(outputs).all():
            raise InputError("The model predicted NaN or infinity, so it cannot be audited. Check it on these rows.")
        return outputs

    def responses(self, anchors: Array, values: Mapping[int, Array], *, logit: bool = False) -> Array:
        """The single output, (n, k), at k variants of each anchor: column position -> (n, k) values."""
        return self.responses_and_doubt(anchors, values, logit=logit)[0]

    def responses_and_doubt(
        self, anchors: Array, values: Mapping[int, Array], *, logit: bool = False
    ) -> tuple[Array, Array, Array]:
        """`responses`, and how far below and above each of them the model's unrounded output may lie."""
        shape, outputs = next(iter(values.values())).shape, self.outputs(self.variants(anchors, values))
        self.require_one(outputs)
        responses, outputs = self.single(outputs, logit=logit), self.bound(outputs)
        below = above = self.rounding * np.abs(responses)
        if logit and self.is_classifier:
            # A probability of 0 hides how far the log-odds go, and one found as 1 - p has lost its last digits.
            slack = self.rounding * outputs + _LEAST_PROBABILITY
            slack[outputs[:, 0] == 1 - outputs[:, 1], 0] = self.rounding
            with np.errstate(divide="ignore"):
                least, most = np.log(np.maximum(outputs - slack, 0)), np.log(outputs + slack)
            below = below + np.maximum(responses - (least[:, 1] - most[:, 0]), 0)
            above = above + np.maximum(most[:, 1] - least[:, 0] - responses, 0)
        return responses.reshape(shape), below.reshape(shape), above.reshape(shape)

    def single(self, outputs: Array, *, logit: bool) -> Array:
        """The one output that a shape constraint binds."""
        outputs = self.bound(outputs)
        if logit and self.is_classifier:
            return np.asarray(np.diff(np.log(np.maximum(outputs, _LEAST_PROBABILITY)), axis=1)[:, -1])
        return outputs[:, -1]


def _like(values: Any, original: pd.Series) -> Any:
    """Keep the column's dtype where that loses nothing, as a model with a strict signature expects."""
    if isinstance(values, pd.Categorical):
        if isinstance(original.dtype, pd.CategoricalDtype):
            return values.set_categories(original.cat.categories.union(values.categories, sort=False))
        return np.asarray(values)
    is_whole = original.dtype.kind in "ib" and values.dtype.kind == "f"
    if is_whole and isinstance(original.dtype, np.dtype) and np.array_equal(values, values.astype(original.dtype)):
        return values.astype(original.dtype)
    return values
