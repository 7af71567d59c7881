"""Which inputs and basis functions one term of a model may read together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Interactions
from mt_bench.models.shaped import Shaping
from mt_bench.schema.native import NativeEncoder


@dataclass(frozen=True)
class Groups:
    """A term may read what lies in one group. The declared groups come first, and then one for each other column.

    Without an `Interactions` constraint, there is one group that holds everything.
    """

    inputs: Array  # (inputs, groups)
    functions: Array  # (linear basis functions, groups)
    n_declared: int

    @classmethod
    def of(cls, constraints: Sequence[Constraint], encoder: NativeEncoder, shaping: Shaping | None) -> "Groups":
        schema = encoder.schema
        all_columns = range(len(schema.columns))
        groups = [frozenset(all_columns)]
        for constraint in constraints:
            if isinstance(constraint, Interactions):
                groups = [frozenset(group) for group in constraint.group_positions(schema)]
        n_declared = len(groups)
        grouped = frozenset().union(*groups)
        groups += [frozenset({position}) for position in all_columns if position not in grouped]

        def membership(readers: Sequence[frozenset[int]]) -> Array:
            is_member = [[columns <= group for group in groups] for columns in readers]
            return np.array(is_member, bool).reshape(len(readers), len(groups))

        input_columns = [frozenset({position}) for position in encoder.sources.tolist()]
        function_columns = []
        if shaping:
            input_columns += [function.positions for function in shaping.derived.functions]
            function_columns = [function.positions for function in shaping.linear.functions]
        return cls(membership(input_columns), membership(function_columns), n_declared)

    @property
    def are_limiting(self) -> bool:
        return not self.inputs.all()

    def input_lists(self) -> list[list[int]]:
        """Each group's inputs, as boosters take them."""
        return [np.flatnonzero(is_member).tolist() for is_member in self.inputs.T]
