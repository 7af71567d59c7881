"""Putting an audit's question to the provers, for our own models and for other libraries' trees."""

import dataclasses
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.auditing.subject import Subject
from mt_bench.auditing.witness import Witness
from mt_bench.constraints import KINDS, Bounded, Constraint, Ordered, ShapeConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.errors import InputError
from mt_bench.foreign.base import Copy
from mt_bench.methods.common.estimator import ConstrainedEstimator
from mt_bench.methods.common.support import look_up
from mt_bench.models.fitted import FittedClassifier, FittedModel
from mt_bench.models.sums import together
from mt_bench.proving.claim import Claim, Outcome
from mt_bench.proving.forest import Forest
from mt_bench.proving.models import NO_PROOF, OPAQUE, prove_bounds, prove_fitted
from mt_bench.proving.trees import prove_forest
from mt_bench.schema.columns import Column, Schema

_COMPARED_ROWS = 500  # on which a copy of another library's trees must agree with that library


class Prover:
    """`witness` has the counter-example of the latest `decide`, if it found one."""

    def __init__(self, subject: Subject, time_limit: float) -> None:
        self._subject, self._time_limit, self._prepared = subject, time_limit, dict[int, Any]()
        self.witness: Witness | None = None
        model = subject.model
        self._ours = model if type(model) in (FittedModel, FittedClassifier) else None
        if isinstance(model, ConstrainedEstimator) and hasattr(model, "model_") and "predict" not in vars(model):
            self._ours = model.frozen()

    def decide(self, constraint: Constraint, output: str | None = None) -> Outcome:
        """Of a constraint that is resolved for the subject, on the output of that name, or else on all outputs."""
        self.witness = None
        self._views = self._subject.each_output() if output is None else [self._subject.of_output(output)]
        if self._ours is None and self._copy is None:
            return OPAQUE
        if look_up(dict.fromkeys(KINDS, "guaranteed"), type(constraint)) != "guaranteed":
            return NO_PROOF  # a subclass may ask for more
        if isinstance(constraint, Bounded):
            return prove_bounds(self._ours, constraint) if self._ours else NO_PROOF
        assert isinstance(constraint, ShapeConstraint)
        try:
            claim = self._claim(constraint)
        except InputError:
            return Outcome(False, "the model does not read that column as the constraint does")
        if self._ours:
            return prove_fitted(self._ours, claim)
        assert self._copy is not None
        return (
            prove_forest(self._forest(claim), claim)
            if claim.is_order and claim.position not in self._copy.hidden
            else NO_PROOF
        )

    def _claim(self, constraint: ShapeConstraint) -> Claim:
        """In the model's own terms, which the subject's need not be."""
        subject, schema = self._subject, self._ours.schema_ if self._ours else self._copied_schema
        renamed: dict[str, Any] = {
            key: subject.schema[value].name
            for key, value in vars(constraint).items()
            if key != "scale" and value in constraint.features
        }
        if self._ours and not self._ours.by_name:
            renamed = {key: subject.schema.position(name) for key, name in renamed.items()}
        own: Any = dataclasses.replace(constraint, **renamed).resolve(schema)  # type: ignore[type-var]
        if isinstance(own, Ordered) and schema[own.feature].kind != "category":
            raise InputError("Not categories")
        seen = subject.schema[constraint.features[0]]
        low, high = own.domain if isinstance(own, Monotonic) else (-np.inf, np.inf)
        if (special := seen.special) and not self._ours:  # to that model a code is a number, as are those around it
            low = max(low, special.low, seen.low if min(special.codes, default=np.inf) < seen.low else -np.inf)
            high = min(high, special.high, seen.high if max(special.codes, default=-np.inf) > seen.high else np.inf)

        def is_mark(position: int, values: Array) -> Array:
            name: Any = schema.columns[position].name
            return (
                subject.is_mark(subject.schema.position(name), values)
                if name in subject.schema.names
                else values != values
            )

        def confirm(rows: Array) -> bool:
            self.witness = self._confirmed(schema, rows)
            return self.witness is not None

        deadline = time.monotonic() + self._time_limit
        return Claim(
            own, schema, self._rows(schema, 1)[0], confirm, deadline, is_mark, (low, high), prepared=self._prepared
        )

    def _names(self, schema: Schema) -> list[Any]:
        """The subject's name for each of the model's columns."""
        return self._subject.schema.names if self._ours and not self._ours.by_name else schema.names

    def _rows(self, schema: Schema, count: int) -> Array:
        table = self._subject.table[:count]
        if self._ours:
            return self._ours.rows_of(table if self._ours.by_name else table.to_numpy())
        is_read = [name in table.columns and at not in self._unread for at, name in enumerate(schema.names)]
        rows = np.zeros((len(table), len(is_read)))
        rows[:, is_read] = Schema(
            tuple(own for own, read in zip(schema.columns, is_read, strict=True) if read)
        ).to_rows(table)
        return rows

    def _confirmed(self, schema: Schema, rows: Array) -> Witness | None:
        """The two rows as a witness, if the model's own answer for the first is the higher beyond its rounding."""
        subject, table = self._subject, self._subject.table.iloc[[0, 0]].reset_index(drop=True)
        for at, (name, column) in enumerate(zip(self._names(schema), schema.columns, strict=True)):
            if name in table.columns and at not in self._unread:
                table[name] = subject.like(name, column.to_values(rows[:, at]))
        for view in self._views:
            lower, higher = answers = view.single(view.outputs(table), logit=False)
            if lower - higher > 2 * view.rounding * np.abs(answers).max():
                return Witness(table, answers, float(lower - higher))
        return None

    @cached_property
    def _copy(self) -> Copy | None:
        if (reader := self._subject.reader) is None:
            return None
        with suppress(ValueError, KeyError):
            copy = reader.copy(self._subject.table[reader.columns(self._subject.table)])
            if copy and len(copy.trees.baseline) == 1 and not copy.trees.first_outputs.any():
                vars(self)["_copy"] = copy
                return copy if self._agrees(copy) else None
        return None

    @cached_property
    def _unread(self) -> set[int]:
        """The inputs that no copied split reads, and that may hold anything."""
        if self._ours or self._copy is None:
            return set()
        return (
            set(range(self._copy.trees.n_inputs)) - set(self._copy.trees.features.tolist()) - set(self._copy.categories)
        )

    @cached_property
    def _copied_schema(self) -> Schema:
        subject, copy, columns = self._subject, self._copy, []
        assert subject.reader is not None
        assert copy is not None
        names = subject.reader.columns(subject.table)
        for at in range(copy.trees.n_inputs):
            name: Any = names[at] if at < len(names) else ("flag", at)
            if at in copy.categories:
                columns.append(Column(name, "category", 0, 0, -1, 0, 1, True, tuple(copy.categories[at])))
            elif name in subject.schema.names and not subject.schema[name].categories:
                columns.append(dataclasses.replace(subject.schema[name], special=None))
            else:
                columns.append(Column(name, "number", 0, 1, 0, 0, 1, True))
        return Schema(tuple(columns))

    def _encode(self, rows: Array) -> Array:
        is_category = [column.kind == "category" for column in self._copied_schema.columns]
        return np.where(is_category & (rows < 0), np.nan, rows)

    def _agrees(self, copy: Copy) -> bool:
        """Whether the model's outputs rise with the copy's. That guards against a form of model that we misread."""
        if copy.trees.n_inputs > self._subject.reader.n_inputs:  # type: ignore[union-attr]
            return True  # its flags are not known for any row
        subject, sums = (
            self._subject,
            copy.trees.predict(self._encode(self._rows(self._copied_schema, _COMPARED_ROWS)))[:, 0],
        )
        answers = subject.single(subject.outputs(subject.table[:_COMPARED_ROWS]), logit=False)
        by_sum = pd.Series(answers).groupby(sums).agg(["min", "max"]).to_numpy()
        slack = 1e-4 * (np.ptp(answers) + 1e-2 * np.abs(answers).max())
        return bool((np.maximum.accumulate(by_sum[:, 1]) - by_sum[:, 0] <= slack).all())

    def _forest(self, claim: Claim) -> Forest:
        if 0 not in self._prepared:
            assert self._copy is not None
            size, has_gaps = self._copy.trees.n_inputs, self._copy.takes_gaps
            trees = together([(1.0, self._copy.trees)], size)
            self._prepared[0] = Forest(trees, claim, np.arange(size), self._encode, (), has_gaps=has_gaps)
        return self._prepared[0]
