"""The columns of a task's table that are no inputs: they weigh its rows, split them or name their groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import population_constraints
from mt_bench.schema.splitting import Ties


@dataclass(frozen=True)
class Roles:
    """Each field names columns of a split's X. No model is given those as features."""

    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    protected: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.weight, self.exposure, self.group, self.time, *self.protected))))

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.drop(columns=self.names) if self.names else table

    def ties(self, table: pd.DataFrame) -> Ties | None:
        return Ties.of(table[name], is_time=not self.group) if (name := self.group or self.time) else None

    def weighing(self, table: pd.DataFrame) -> dict[str, Any]:
        """For scores and audits."""
        named = {"sample_weight": self.weight, "exposure": self.exposure}
        return {option: table[name].to_numpy(float) for option, name in named.items() if name}

    def fit_options(self, table: pd.DataFrame, constraints: Iterable[Constraint]) -> dict[str, Any]:
        """For the `fit` or `check` of an estimator with these constraints."""
        named = {feature for constraint in population_constraints(constraints) for feature in constraint.features}
        options = self.weighing(table) | (ties.options if (ties := self.ties(table)) else {})
        protected = [name for name in self.protected if name in named]
        return options | ({"protected": table[protected]} if protected else {})
