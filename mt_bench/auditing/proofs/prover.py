"""Putting an audit's question to the provers, for our own models and for other libraries' trees."""

import dataclasses
import time
from collections.abc import Collection
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import in_words, listed
from mt_bench.auditing.importers.base import NoProofError
from mt_bench.auditing.importers.exported import NO_PROOF_OF_EXPORT, ExportedClassifier, ExportedModel
from mt_bench.auditing.probes.witness import Witness
from mt_bench.auditing.proofs.claim import NO_PROOF, OPAQUE, Claim, Outcome, all_of
from mt_bench.auditing.proofs.copies import CopiedTrees
from mt_bench.auditing.proofs.models import prove_bounds, prove_fitted
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import KINDS, Bounded, Constraint, Interactions, Ordered, ShapeConstraint
from mt_bench.constraints.base import EVERYWHERE
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.turning import Turning
from mt_bench.errors import InputError
from mt_bench.estimators.support import look_up
from mt_bench.models.fitted import FittedModel
from mt_bench.schema.columns import Schema, category_key
from mt_bench.schema.special import Special

_READS_OTHERWISE = Outcome(False, "the model does not read that column as the constraint does")


class Prover:
    """`witness` has the counter-example of the latest `decide`, if it found one."""

    def __init__(self, target: AuditTarget, time_limit: float) -> None:
        self.witness: Witness | None = None
        self._target = target
        self._time_limit = time_limit
        self._ours: FittedModel | None = target.predictor.provable
        self._prepared: dict[int, Any] = {}
        self._copies: dict[int, CopiedTrees | Outcome] = {}  # for each output, its copy or why there is none

    def decide(self, constraint: Constraint, output: str | None = None) -> Outcome:
        """Of a constraint that is resolved for the target, on the output of that name, or else on all outputs."""
        self.witness = None
        target = self._target
        if isinstance(target.predictor, ExportedModel | ExportedClassifier):
            return Outcome(False, f"there is no proof for {NO_PROOF_OF_EXPORT}")
        if self._ours is None and target.reader is None:
            return OPAQUE
        if look_up(dict.fromkeys(KINDS, "guaranteed"), type(constraint)) != "guaranteed":
            return NO_PROOF  # a subclass may ask for more
        if isinstance(constraint, Bounded):
            return prove_bounds(self._ours, constraint) if self._ours else NO_PROOF
        if isinstance(constraint, Turning):
            return (
                NO_PROOF if constraint.at is None else all_of(self.decide(side, output) for side in constraint.sides())
            )
        assert isinstance(constraint, ShapeConstraint)
        views = target.each_output() if output is None else [target.of_output(output)]
        if self._ours:
            outcome = self._decide_ours(self._ours, constraint, views)
        else:
            outcome = all_of(self._decide_copy(constraint, view) for view in views)
        return dataclasses.replace(outcome, leaves_out=self._left_out(constraint)) if outcome.is_proved else outcome

    def _decide_ours(self, fitted: FittedModel, constraint: ShapeConstraint, views: list[AuditTarget]) -> Outcome:
        first_row = self._target.table[:1]
        anchor = fitted.rows_of(first_row if fitted.by_name else first_row.to_numpy())[0]
        claim = self._claim(constraint, fitted.schema_, anchor, views)
        return _READS_OTHERWISE if claim is None else prove_fitted(fitted, claim)

    def _decide_copy(self, constraint: ShapeConstraint, view: AuditTarget) -> Outcome:
        if view.output not in self._copies:
            try:
                self._copies[view.output] = CopiedTrees(view)
            except NoProofError as reason:
                self._copies[view.output] = Outcome(False, f"there is no proof for {reason}")
        copied = self._copies[view.output]
        if isinstance(copied, Outcome):
            return copied
        claim = self._claim(constraint, copied.schema, copied.anchor, [view], copied.unread)
        return _READS_OTHERWISE if claim is None else copied.prove(claim)

    def _claim(
        self,
        constraint: ShapeConstraint,
        schema: Schema,
        anchor: Array,
        views: list[AuditTarget],
        unread: Collection[int] = (),
    ) -> Claim | None:
        """In the terms of the model's `schema`, which the target's need not be. None if the two do not match."""
        target = self._target
        names: list[Any] = self._names(schema)
        translated = self._translated(constraint, schema)
        if translated is None:
            return None
        domain = EVERYWHERE
        if isinstance(constraint, Monotonic):
            low, high = constraint.domain
            special = target.schema[constraint.feature].special or Special()
            domain = (max(low, special.low), min(high, special.high))

        def is_mark(position: int, values: Array) -> Array:
            if names[position] not in target.schema.names or schema.columns[position].categories:
                return np.asarray(np.isnan(values))
            return target.is_mark(target.schema.position(names[position]), values)

        def confirm(rows: Array) -> bool:
            self.witness = self._confirmed(schema, rows, views, unread)
            return self.witness is not None

        deadline = time.monotonic() + self._time_limit
        return Claim(translated, schema, anchor, confirm, deadline, is_mark, domain, prepared=self._prepared)

    def _names(self, schema: Schema) -> list[Any]:
        """The target's name for each of the model's columns."""
        return self._target.schema.names if self._ours and not self._ours.by_name else schema.names

    def _translated(self, constraint: ShapeConstraint, schema: Schema) -> Any:
        """The constraint under the model's names for its columns, or None if the model reads them otherwise."""
        names = self._names(schema)
        if isinstance(constraint, Interactions):
            own_name: dict[Any, Any] = dict(zip(names, schema.names, strict=True))
            groups = [[self._target.schema[feature].name for feature in group] for group in constraint.groups]
            is_known = all(name in own_name for group in groups for name in group)
            return Interactions([[own_name[name] for name in group] for group in groups]) if is_known else None
        feature_fields = [field.name for field in dataclasses.fields(constraint) if not field.kw_only]  # type: ignore[arg-type]
        renamed = {}
        for field_name, feature in zip(feature_fields, constraint.features, strict=False):
            seen = self._target.schema[feature]
            if seen.name not in names:
                return None
            column = schema.columns[names.index(seen.name)]
            if isinstance(constraint, Ordered):
                # An order names its categories loosely, so it cannot tell "a" from " a".
                is_distinct = len(set(map(category_key, column.categories))) == len(column.categories)
                is_alike = column.kind == "category" and is_distinct
            else:
                is_alike = column.categories == seen.categories
            if not is_alike:
                return None
            renamed[field_name] = column.name
        try:
            return dataclasses.replace(constraint, **renamed).resolve(schema)  # type: ignore[type-var]
        except InputError:
            return None

    def _confirmed(
        self, schema: Schema, rows: Array, views: list[AuditTarget], unread: Collection[int]
    ) -> Witness | None:
        """The two rows as a witness, if the model's own answer for the first is the higher beyond its rounding."""
        target = self._target
        table = target.table.iloc[[0, 0]].reset_index(drop=True)
        for position, (name, column) in enumerate(zip(self._names(schema), schema.columns, strict=True)):
            if name in table.columns and position not in unread:
                table[name] = target.as_column(name, column.to_values(rows[:, position]))
        for view in views:
            answers = view.predictions(table)
            fall = float(answers[0] - answers[1])
            if fall > 2 * view.rounding * np.abs(answers).max():
                return Witness(table, answers, fall)
        return None

    def _left_out(self, constraint: ShapeConstraint) -> str:
        """The values of the constrained columns that are no quantities, and so have no place in a shape."""
        phrases = []
        for feature in constraint.shaped_features:
            column = self._target.schema[feature]
            special = column.special or Special()
            if self._ours:
                position = self._names(self._ours.schema_).index(column.name)
                special |= self._ours.schema_.columns[position].special or Special()
            codes = dict.fromkeys([*special.codes, *self._target.gap_marks(feature)])
            if codes:
                spelled = (f"{code:.15g}" if isinstance(code, float) else in_words(code) for code in codes)
                phrases.append(f"{column.name} = {', '.join(spelled)}")
            if np.isfinite(special.low):
                phrases.append(f"{column.name} below {special.low:.15g}")
            if np.isfinite(special.high):
                phrases.append(f"{column.name} above {special.high:.15g}")
        return listed(phrases)
