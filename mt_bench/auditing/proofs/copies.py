"""A copy of another library's trees, checked against that library and laid out for a proof."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.base import NoProofError, as_numbers, first_line
from mt_bench.auditing.proofs.claim import NO_PROOF, Claim, Outcome
from mt_bench.auditing.proofs.forest import Forest
from mt_bench.auditing.proofs.trees import prove_forest
from mt_bench.auditing.target import AuditTarget
from mt_bench.models.sums import together
from mt_bench.schema.columns import NO_CATEGORY, Column, Schema

_COMPARED_ROWS = 500  # on which the copy must agree with the library


class CopiedTrees:
    """Of the output that `target` looks at. It raises NoProofError where no copy can be trusted.

    `schema` describes the copy's inputs, and `anchor` is the target's first row in those terms. No split reads the
    `unread` inputs, so a counter-example leaves them as they are.
    """

    def __init__(self, target: AuditTarget) -> None:
        reader = target.reader
        assert reader is not None
        if target.is_sparse and reader.reads_absent_as_gap:
            raise NoProofError("sparse rows, whose zeros are gaps to XGBoost")
        self._target = target
        self._reader = reader
        self._names = reader.columns(target.table)
        table = target.table[:_COMPARED_ROWS]
        try:
            self._copy = reader.copy(table[self._names], target.output)
        except (ValueError, LookupError, AttributeError) as error:
            raise NoProofError(f"a form of model that we have not met ({first_line(error)})") from error
        n_inputs = self._copy.trees.n_inputs
        self.unread = set(range(n_inputs)) - set(self._copy.trees.features.tolist()) - set(self._copy.categories)
        self.schema = Schema(tuple(map(self._column, range(n_inputs))))
        self._is_category = np.array([column.kind == "category" for column in self.schema.columns])
        inputs = self._inputs(table)
        self._require_agreement(inputs, table)
        self.anchor = np.where(self._is_category & np.isnan(inputs[0]), NO_CATEGORY, inputs[0])
        self._forest: Forest | None = None

    def _column(self, position: int) -> Column:
        name: Any = self._names[position] if position < len(self._names) else ("flag", position)
        seen = self._target.schema[name] if name in self._target.schema.names else None
        if position in self._copy.categories:
            categories = tuple(self._copy.categories[position])
            if seen and seen.kind == "ordinal" and seen.categories == categories:
                return seen
            return Column(name, "category", 0, 0, NO_CATEGORY, 0, 1, True, categories)
        if seen and not seen.categories:
            return dataclasses.replace(seen, special=None)  # to this model, a code is a number like any other
        return Column(name, "number", 0, 1, 0, 0, 1, True)

    def _inputs(self, table: pd.DataFrame) -> Array:
        categories = self._reader.categories(table[self._names])
        inputs = np.zeros((len(table), len(self._names)))
        for position, name in enumerate(self._names):
            if position in categories:
                inputs[:, position] = self._reader.codes(table[name], categories[position])
            elif position not in self.unread:
                inputs[:, position] = as_numbers(table[name])
        return inputs if self._copy.flags is None else np.column_stack([inputs, self._copy.flags])

    def _require_agreement(self, inputs: Array, table: pd.DataFrame) -> None:
        """The model's outputs must rise with the copy's. That guards against a form of model that we misread."""
        sums = self._copy.trees.predict(inputs)[:, 0]
        answers = self._target.predictions(table)
        least, most = pd.Series(answers).groupby(sums).agg(["min", "max"]).to_numpy().T
        slack = 1e-4 * (np.ptp(answers) + 1e-2 * np.abs(answers).max())
        if not (np.maximum.accumulate(most) - least <= slack).all():
            raise NoProofError("a model whose answers differ from those of its trees")

    def _encode(self, rows: Array) -> Array:
        return np.where(self._is_category & (rows < 0), np.nan, rows)

    def prove(self, claim: Claim) -> Outcome:
        if not claim.is_order:
            return NO_PROOF
        if claim.position in self._copy.hidden:
            return Outcome(False, "there is no proof for CatBoost's categories, or for a number combined with them")
        if self._forest is None:
            n_inputs = self._copy.trees.n_inputs
            trees = together([(1.0, self._copy.trees)], n_inputs)
            self._forest = Forest(trees, claim, np.arange(n_inputs), self._encode, (), has_gaps=self._copy.takes_gaps)
        return prove_forest(self._forest, claim)
