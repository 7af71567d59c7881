"""The columns of a task's table that are no features: they weigh its rows, split them or name their groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from mt_bench.constraints import Constraint
from mt_bench.constraints.checks import population_constraints, rule_constraints
from mt_bench.schema.splitting import Ties


@dataclass(frozen=True)
class Roles:
    """The columns of a split's X that no model is given as features.

    Parameters
    ----------
    weight : str, optional
        The column that says how much each row counts.
    exposure : str, optional
        Under a log link, the column with the time or amount over which each label arose.
    group : str, optional
        The column that names rows which belong together. Every fold keeps a group whole.
    time : str, optional
        The column of times. Every fold then validates on rows that are later than its training rows.
    protected : tuple of str, default=()
        Columns that a fairness constraint may name, and by whose groups fairness is measured.
    offset : str, optional
        The column with a score, on the scale of the link, to which the model's own is added.
    incumbent : str, optional
        The column with today's score or premium, which the report of `fit` takes as a rival.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench.datasets.task import Roles
    >>> table = pd.DataFrame({"age": [30, 50], "years": [0.5, 1.0]})
    >>> roles = Roles(exposure="years")
    >>> list(roles.inputs(table))
    ['age']
    >>> roles.weighing(table)["exposure"].tolist()
    [0.5, 1.0]
    """

    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    protected: tuple[str, ...] = ()
    # A study is recognised by the text of the fields above.
    offset: str | None = field(default=None, repr=False)
    incumbent: str | None = field(default=None, repr=False)

    @property
    def names(self) -> list[str]:
        """All the columns that have a role, once each."""
        columns = (self.weight, self.exposure, self.group, self.time, *self.protected, self.offset, self.incumbent)
        return list(dict.fromkeys(column for column in columns if column))

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """Select what a model reads: the features, and any offset.

        Parameters
        ----------
        table : DataFrame
            Rows of a split's X.

        Returns
        -------
        DataFrame
            The table without the columns that have any other role.
        """
        hidden = [name for name in self.names if name != self.offset]
        return table.drop(columns=hidden) if hidden else table

    def features(self, table: pd.DataFrame) -> pd.DataFrame:
        """Select the features.

        Parameters
        ----------
        table : DataFrame
            Rows of a split's X.

        Returns
        -------
        DataFrame
            The table without the columns that have a role.
        """
        return table.drop(columns=self.names)

    def ties(self, table: pd.DataFrame) -> Ties | None:
        """Say which rows a fold must keep together.

        Parameters
        ----------
        table : DataFrame
            Rows of a split's X.

        Returns
        -------
        Ties or None
            Each row's group or time, or None if the rows are independent.
        """
        column = self.group or self.time
        return Ties.of(table[column], is_time=not self.group) if column else None

    def weighing(self, table: pd.DataFrame) -> dict[str, Any]:
        """Give the keyword arguments that weigh rows in a score or an audit.

        Parameters
        ----------
        table : DataFrame
            Rows of a split's X.

        Returns
        -------
        dict
            `sample_weight` and `exposure`, where there is such a column.
        """
        columns = {"sample_weight": self.weight, "exposure": self.exposure}
        return {keyword: table[column].to_numpy(float) for keyword, column in columns.items() if column}

    def fit_options(self, table: pd.DataFrame, constraints: Sequence[Constraint]) -> dict[str, Any]:
        """Give the keyword arguments that pass these columns to an estimator's `fit` or `check`.

        Parameters
        ----------
        table : DataFrame
            Rows of a split's X.
        constraints : sequence of Constraint
            The estimator's. It gets only the protected columns that they name, or all of them for a `Rule`.

        Returns
        -------
        dict
            Those of `sample_weight`, `exposure`, `offset`, `groups`, `times` and `protected` that apply.
        """
        options = self.weighing(table)
        if self.offset:
            options["offset"] = self.offset
        ties = self.ties(table)
        if ties:
            options |= ties.options
        constrained = {feature for constraint in population_constraints(constraints) for feature in constraint.features}
        protected = [column for column in self.protected if column in constrained or rule_constraints(constraints)]
        if protected:
            options["protected"] = table[protected]
        return options
