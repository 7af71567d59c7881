"""A task: a dataset with its split, its constraints and its protocol."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, RepeatedKFold, RepeatedStratifiedKFold, StratifiedKFold, train_test_split

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints import Constraint
from mt_bench.datasets.roles import Roles
from mt_bench.objectives.choice import ObjectiveChoice
from mt_bench.tables.download import DataFile

__all__ = ["DataFile", "OuterFolds", "Roles", "Split", "Task"]

Problem = Literal["regression", "classification", "density"]
N_FOLDS = 5
N_OUTER_FOLDS = 3
MOST_TRAINING_ROWS = 20_000  # of an outer fold, so that the whole field can be run on two cores
_SMALL_TABLE_ROWS = 2500
_DEFAULT_METRICS = {"regression": "r2", "classification": "log_loss", "density": "log_likelihood"}


@dataclass(frozen=True)
class Split:
    """The training rows and the test rows of a task.

    Parameters
    ----------
    X_train : DataFrame
        The training rows, with the columns of the task's `roles`.
    y_train : Series
        Their labels. A missing one marks an unlabelled row. For a density, all are missing.
    X_test : DataFrame
        The test rows.
    y_test : Series
        Their labels.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench.datasets.task import Split
    >>> table = pd.DataFrame({"dose": range(10), "effect": range(0, 20, 2)})
    >>> split = Split.at_random(table, "effect", stratify=False)
    >>> split.X_train.shape, split.X_test.shape
    ((8, 1), (2, 1))
    """

    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    @classmethod
    def of(cls, train: pd.DataFrame, test: pd.DataFrame, target: str | None) -> "Split":
        """Make a split from two tables.

        Parameters
        ----------
        train : DataFrame
            The training rows, with their labels.
        test : DataFrame
            The test rows, with their labels.
        target : str or None
            The column of the labels, or None for a density.

        Returns
        -------
        Split
            The rows on each side are numbered from 0.
        """
        X_train, y_train = _separate_labels(train, target)
        X_test, y_test = _separate_labels(test, target)
        return cls(X_train, y_train, X_test, y_test)

    @classmethod
    def at_random(
        cls, table: pd.DataFrame, target: str, *, stratify: bool | pd.Series, test_size: float = 0.2, seed: int = 0
    ) -> "Split":
        """Hold out a random share of the labelled rows.

        Parameters
        ----------
        table : DataFrame
            All rows, with their labels.
        target : str
            The column of the labels.
        stratify : bool or Series
            Whether each class has the same share on both sides. A Series gives other strata than the classes.
        test_size : float, default=0.2
            The share of the labelled rows that is held out.
        seed : int, default=0
            Decides which rows those are.

        Returns
        -------
        Split
            The unlabelled rows are the last of its training rows.
        """
        if isinstance(stratify, pd.Series):
            strata = stratify
        elif stratify:
            strata = table[target]
        else:
            strata = None
        train, test = random_train_test(table, target, strata, test_size, seed)
        return cls.of(train, test, target)

    def digest(self) -> str:
        """Give a fingerprint of the rows, the labels and the column names.

        Returns
        -------
        str
            16 hexadecimal digits.
        """
        digest = hashlib.sha256(repr(list(self.X_train.columns)).encode())
        for values in (self.X_train, self.y_train, self.X_test, self.y_test):
            digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:16]


def _separate_labels(table: pd.DataFrame, target: str | None) -> tuple[pd.DataFrame, pd.Series]:
    table = table.reset_index(drop=True)
    if target is None:
        return table, pd.Series(np.nan, index=table.index)
    return table.drop(columns=target), table[target]


def random_train_test(
    table: pd.DataFrame, target: str, strata: pd.Series | None, test_size: float, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two sides of `Split.at_random`, with the index that their rows have in `table`."""
    is_labelled = table[target].notna()
    stratify = None if strata is None else strata[is_labelled]
    train, test = train_test_split(table[is_labelled], test_size=test_size, random_state=seed, stratify=stratify)
    if not is_labelled.all():
        train = pd.concat([train, table[~is_labelled]])
    return train, test


@shares_parameters(Split.__doc__)
@dataclass(frozen=True)
class OuterFolds(Split):
    """A table that is tested in several folds. As a `Split` it is the first of them, which is all that `tune` sees.

    Make one with `crossed`, `fixed` or `over`.

    Parameters
    ----------
    X : DataFrame
        All rows.
    y : Series
        Their labels.
    folds : tuple of (ndarray, ndarray)
        Each fold's training rows and test rows, as positions in `X`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench.datasets.task import OuterFolds
    >>> table = pd.DataFrame({"dose": range(30), "effect": range(0, 60, 2)})
    >>> crossed = OuterFolds.crossed(table, "effect", stratify=False)
    >>> len(crossed.folds), len(crossed.outer(4).X_test)
    (9, 10)
    """

    X: pd.DataFrame
    y: pd.Series
    folds: tuple[tuple[Array, Array], ...]

    @classmethod
    def crossed(cls, table: pd.DataFrame, target: str, *, stratify: bool) -> "OuterFolds":
        """Make three-fold cross-validation, which is repeated three times for a table of under 2,500 rows.

        Parameters
        ----------
        table : DataFrame
            All rows, with their labels.
        target : str
            The column of the labels.
        stratify : bool
            Whether each class has the same share in every fold.

        Returns
        -------
        OuterFolds
            No seed changes the folds.
        """
        splitter_class = RepeatedStratifiedKFold if stratify else RepeatedKFold
        splitter = splitter_class(n_splits=N_OUTER_FOLDS, n_repeats=_n_repeats(len(table)), random_state=0)
        return cls.over(table, target, splitter.split(table, table[target]))

    @classmethod
    def fixed(cls, train: pd.DataFrame, test: pd.DataFrame, target: str) -> "OuterFolds":
        """Use one given split. Under 2,500 rows it counts as three folds, which train with different seeds.

        Parameters
        ----------
        train : DataFrame
            The training rows, with their labels.
        test : DataFrame
            The test rows, with their labels.
        target : str
            The column of the labels.

        Returns
        -------
        OuterFolds
            Every fold tests the same rows.
        """
        table = pd.concat([train, test])
        fold = (np.arange(len(train)), np.arange(len(train), len(table)))
        return cls.over(table, target, [fold] * _n_repeats(len(table)))

    @classmethod
    def over(cls, table: pd.DataFrame, target: str, folds: Iterable[tuple[Array, Array]]) -> "OuterFolds":
        """Use the given folds.

        Parameters
        ----------
        table : DataFrame
            All rows, with their labels.
        target : str
            The column of the labels.
        folds : iterable of (ndarray, ndarray)
            Each fold's training rows and test rows, as positions in the table.

        Returns
        -------
        OuterFolds
            A fold with over 20,000 training rows keeps a random 20,000 of them.
        """
        rng = np.random.default_rng(0)
        capped = tuple((np.sort(rng.permutation(train)[:MOST_TRAINING_ROWS]), test) for train, test in folds)
        first_train, first_test = capped[0]
        first = Split.of(table.iloc[first_train], table.iloc[first_test], target)
        X, y = _separate_labels(table, target)
        return cls(first.X_train, first.y_train, first.X_test, first.y_test, X, y, capped)

    def outer(self, number: int) -> Split:
        """Give one fold.

        Parameters
        ----------
        number : int
            Its position in `folds`.

        Returns
        -------
        Split
            Its training rows and its test rows.
        """
        train, test = self.folds[number]
        return Split(
            X_train=self.X.iloc[train].reset_index(drop=True),
            y_train=self.y.iloc[train].reset_index(drop=True),
            X_test=self.X.iloc[test].reset_index(drop=True),
            y_test=self.y.iloc[test].reset_index(drop=True),
        )

    def digest(self) -> str:
        """Give a fingerprint of the whole table and of all its folds.

        Returns
        -------
        str
            16 hexadecimal digits.
        """
        positions: list[Any] = []
        for train, test in self.folds:
            positions += [train, test, [-1]]  # -1 ends a fold
        return Split(self.X, self.y, self.X.iloc[:0], pd.Series(np.concatenate(positions))).digest()


def _n_repeats(n_rows: int) -> int:
    return 3 if n_rows < _SMALL_TABLE_ROWS else 1


def count_folds(split: Split | None) -> int:
    """How many folds a benchmark can run."""
    return len(split.folds) if isinstance(split, OuterFolds) else N_FOLDS


@dataclass(frozen=True)
class Task:
    """A dataset with its constraints, and the protocol under which methods are compared on it.

    Parameters
    ----------
    name : str
        Its name in `--tasks` and in results.
    problem : {"regression", "classification", "density"}
        What is predicted.
    description : str
        One line, for `mt-bench list`.
    load : callable
        Takes no argument, and returns the `Split`. It is called only when the rows are needed.
    constraints : tuple of Constraint, default=()
        What the methods are asked to honour, and what they are audited for.
    copies : int, default=5
        The probes for each row and constraint, for methods that train on probes.
    audit_copies : int, default=10
        The probes for each row and constraint in the audit.
    random_rows : int, default=0
        Unlabelled rows that those methods also draw from the constraints' bounds.
    metric : str, default=""
        The score that ranks the methods. The default is the objective's loss, or else r2 for numbers, log_loss for
        classes and log_likelihood for a density.
    files : tuple of DataFile, default=()
        The public files that `load` reads, which `mt-bench data` downloads.
    settings : dict, default={}
        Maps a method's name to parameters that belong to this task's protocol. `--set` overrides them.
    curve_rows : callable, optional
        Returns the rows that response curves pass through, in place of the training rows.
    truth : callable, optional
        The noise-free function of a generated task, which is drawn beside the response curves.
    suite : str, default="default"
        The name of the list of methods that run when none is chosen.
    special : dict, default={}
        Maps a column to its special codes, as for an estimator's `fit`.
    audit_rows : int, optional
        The most rows that the audit probes around. With it, the training rows are scored on a sample too.
    objective : {"squared_error", "poisson", "gamma", "tweedie", "quantile", "ordinal"}, optional
        The loss, as for an estimator. A method that does not take it is skipped.
    tweedie_power : float, optional
        The power of the objective "tweedie", between 1 and 2. The default is 1.5.
    quantiles : list of float, optional
        The levels of the objective "quantile". The default is 0.1, 0.5 and 0.9.
    roles : Roles, default=Roles()
        The columns that are no features, such as an exposure or a group.
    threshold : float, optional
        The probability from which the second of two classes is predicted.
    omitted_methods : tuple of str, default=()
        The methods on the list of its `suite` that do not run on this task unless they are chosen.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench.constraints import Increasing
    >>> from mt_bench.datasets.task import Split, Task
    >>> def load():
    ...     table = pd.DataFrame({"dose": range(50), "effect": range(0, 100, 2)})
    ...     return Split.at_random(table, "effect", stratify=False)
    >>> task = Task("doses", "regression", "Effect by dose", load, (Increasing("dose"),))
    >>> train, validation = task.fold(task.load(), 0)
    >>> task.main_metric, len(train), len(validation)
    ('r2', 32, 8)
    """

    name: str
    problem: Problem
    description: str
    load: Callable[[], Split]
    constraints: tuple[Constraint, ...] = ()
    copies: int = 5
    audit_copies: int = 10
    random_rows: int = 0
    metric: str = ""
    files: tuple[DataFile, ...] = ()
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    curve_rows: Callable[[], pd.DataFrame] | None = None
    truth: Callable[[pd.DataFrame], Any] | None = None
    suite: str = "default"
    special: Mapping[Any, Any] = field(default_factory=dict)
    audit_rows: int | None = None
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: Sequence[float] | None = None
    roles: Roles = field(default_factory=Roles)
    threshold: float | None = None
    omitted_methods: tuple[str, ...] = ()

    @property
    def objective_choice(self) -> ObjectiveChoice:
        """The objective with its options."""
        return ObjectiveChoice.of(self)

    @property
    def main_metric(self) -> str:
        """The score that ranks the methods: `metric`, or its default."""
        return self.metric or self.objective_choice.loss_name or _DEFAULT_METRICS[self.problem]

    @property
    def fit_options(self) -> dict[str, Any]:
        """The keyword arguments of an estimator's `fit` that do not depend on the rows."""
        # A subclass that overrides `fit` may not know of `special`, so it is passed only where there are codes.
        return {"special": self.special} if self.special else {}

    def fit_arguments(self, estimator: Any, table: pd.DataFrame) -> dict[str, Any]:
        """Give all the keyword arguments with which an estimator is fitted to some of this task's rows.

        Parameters
        ----------
        estimator : estimator
            One of ours.
        table : DataFrame
            Rows of the split's X.

        Returns
        -------
        dict
            The special codes, and the columns of `roles`.
        """
        constraints = getattr(estimator, "constraints", None) or ()  # a baseline has no such option
        return self.fit_options | self.roles.fit_options(table, constraints)

    def check(self, estimator: Any, split: Split) -> None:
        """Raise what fitting an estimator to the training rows would raise about its input.

        Parameters
        ----------
        estimator : ConstrainedEstimator
            It is not changed.
        split : Split
            What `load` returned.
        """
        features = self.roles.inputs(split.X_train)
        estimator.check(features, split.y_train, **self.fit_arguments(estimator, split.X_train))

    def fold(self, split: Split, number: int) -> tuple[Array, Array]:
        """Give one of the five validation folds of the training rows. No seed changes them.

        Parameters
        ----------
        split : Split
            What `load` returned.
        number : int
            From 0 to 4.

        Returns
        -------
        train : ndarray
            Positions in `split.X_train`. The unlabelled rows are among them.
        validation : ndarray
            The positions of the other rows.
        """
        is_labelled = split.y_train.notna().to_numpy() | (self.problem == "density")
        labelled = np.flatnonzero(is_labelled)
        unlabelled = np.flatnonzero(~is_labelled)
        ties = self.roles.ties(split.X_train[is_labelled])
        if ties and ties.count > 1:
            folds = ties.folds(N_FOLDS, 0)
        else:
            splitter_class = StratifiedKFold if self.problem == "classification" else KFold
            splitter = splitter_class(N_FOLDS, shuffle=True, random_state=0)
            folds = list(splitter.split(labelled, split.y_train[is_labelled].infer_objects()))
        train, validation = folds[number]
        return np.concatenate([labelled[train], unlabelled]), labelled[validation]
