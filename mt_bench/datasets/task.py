"""A task: a dataset with its split, its constraints and its protocol."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, RepeatedKFold, RepeatedStratifiedKFold, StratifiedKFold, train_test_split

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.datasets.roles import Roles
from mt_bench.objectives.choice import ObjectiveChoice
from mt_bench.tables.download import DataFile

__all__ = ["DataFile", "OuterFolds", "Roles", "Split", "Task"]

Problem = Literal["regression", "classification", "density"]
N_FOLDS = 5
N_OUTER_FOLDS = 3
MOST_TRAINING_ROWS = 20_000  # of an outer fold, so that the whole field can be run on two cores
_SMALL = 2500


@dataclass(frozen=True)
class Split:
    """The training and test rows. A missing training label marks an unlabelled row; densities have no labels."""

    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series

    @classmethod
    def of(cls, train: pd.DataFrame, test: pd.DataFrame, target: str | None) -> "Split":
        parts = []
        for table in (train.reset_index(drop=True), test.reset_index(drop=True)):
            labels = pd.Series(np.nan, index=table.index) if target is None else table[target]
            parts += [table if target is None else table.drop(columns=target), labels]
        return cls(*parts)

    @classmethod
    def at_random(
        cls, table: pd.DataFrame, target: str, *, stratify: bool | pd.Series, test_size: float = 0.2, seed: int = 0
    ) -> "Split":
        """Hold out a share of the labelled rows, stratified by the target or by other strata. The rest train."""
        known = table[target].notna()
        strata = stratify[known] if isinstance(stratify, pd.Series) else table.loc[known, target] if stratify else None
        train, test = train_test_split(table[known], test_size=test_size, random_state=seed, stratify=strata)
        return cls.of(train if known.all() else pd.concat([train, table[~known]]), test, target)

    def digest(self) -> str:
        """A fingerprint of all four parts, with their column names."""
        digest = hashlib.sha256(repr(list(self.X_train.columns)).encode())
        for part in (self.X_train, self.y_train, self.X_test, self.y_test):
            digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class OuterFolds(Split):
    """A table that is tested in several folds. As a `Split` it is the first of them, which is all that `tune` sees.

    `folds` has each fold's training and test rows, as positions in `X` and `y`.
    """

    X: pd.DataFrame
    y: pd.Series
    folds: tuple[tuple[Array, Array], ...]

    @classmethod
    def crossed(cls, table: pd.DataFrame, target: str, *, stratify: bool) -> "OuterFolds":
        """Three-fold cross-validation, repeated three times for a small table. No seed changes the folds."""
        kind = RepeatedStratifiedKFold if stratify else RepeatedKFold
        splitter = kind(n_splits=N_OUTER_FOLDS, n_repeats=_repeats(len(table)), random_state=0)
        return cls.over(table, target, splitter.split(table, table[target]))

    @classmethod
    def fixed(cls, train: pd.DataFrame, test: pd.DataFrame, target: str) -> "OuterFolds":
        """One given split, on which a small table is trained three times, with other seeds."""
        fold = np.arange(len(train)), len(train) + np.arange(len(test))
        return cls.over(pd.concat([train, test]), target, [fold] * _repeats(len(train) + len(test)))

    @classmethod
    def over(cls, table: pd.DataFrame, target: str, folds: Iterable[tuple[Array, Array]]) -> "OuterFolds":
        """These folds, each with a random `MOST_TRAINING_ROWS` of its training rows if it has more."""
        table, rng = table.reset_index(drop=True), np.random.default_rng(0)
        capped = tuple((np.sort(rng.permutation(train)[:MOST_TRAINING_ROWS]), test) for train, test in folds)
        first = Split.of(table.iloc[capped[0][0]], table.iloc[capped[0][1]], target)
        parts = (first.X_train, first.y_train, first.X_test, first.y_test)
        return cls(*parts, table.drop(columns=target), table[target], capped)

    def outer(self, number: int) -> Split:
        parts = [whole.iloc[at].reset_index(drop=True) for at in self.folds[number] for whole in (self.X, self.y)]
        return Split(*parts)

    def digest(self) -> str:
        positions = pd.Series(np.concatenate([at for fold in self.folds for at in (*fold, [-1])]))
        return Split(self.X, self.y, self.X.iloc[:0], positions).digest()


def _repeats(n_rows: int) -> int:
    return 3 if n_rows < _SMALL else 1


def count_folds(split: Split | None) -> int:
    """How many folds a benchmark can run."""
    return len(split.folds) if isinstance(split, OuterFolds) else N_FOLDS


@dataclass(frozen=True)
class Task:
    """`copies` and `random_rows` are the training augmentation, and `audit_copies` the audit's.

    `metric` ranks the methods (by default r2 or log_loss). `settings` maps a method to parameters that belong to
    this task's protocol. `curve_rows` are the rows that response curves pass through, in place of test rows,
    and `truth` is the noise-free function of a generated task. `suite` names the methods that run by default.
    `special` maps a column to its codes, as for an estimator's `fit`. `audit_rows` limits the rows that are probed
    around, and the training rows that are scored. `objective` and its two options are an estimator's, and `roles`
    names the columns that are no features. From a probability of `threshold`, the second of two classes is predicted.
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

    @property
    def objective_choice(self) -> ObjectiveChoice:
        return ObjectiveChoice.of(self)

    def check(self, estimator: Any, split: Split) -> None:
        """Raise what fitting the estimator to the training rows would raise about its input."""
        beside = self.roles.fit_options(split.X_train, getattr(estimator, "constraints", None) or ())
        estimator.check(self.roles.inputs(split.X_train), split.y_train, **self.fit_options, **beside)

    @property
    def fit_options(self) -> dict[str, Any]:
        """For an estimator's `fit` and `check`. A subclass that overrides those may not know of `special`."""
        return {"special": self.special} if self.special else {}

    @property
    def main_metric(self) -> str:
        usual = {"regression": "r2", "classification": "log_loss", "density": "log_likelihood"}[self.problem]
        return self.metric or self.objective_choice.loss_name or usual

    def fold(self, split: Split, number: int) -> tuple[Array, Array]:
        """The positions in the training set of one fold's training and validation parts. No seed changes them."""
        known = split.y_train.notna().to_numpy() | (self.problem == "density")
        labelled = np.flatnonzero(known)
        if (ties := self.roles.ties(split.X_train[known])) and ties.count > 1:
            train, validation = ties.folds(N_FOLDS, 0)[number]
        else:
            kind = StratifiedKFold if self.problem == "classification" else KFold
            folds = kind(N_FOLDS, shuffle=True, random_state=0).split(labelled, split.y_train[known].infer_objects())
            train, validation = list(folds)[number]
        return np.concatenate([labelled[train], np.flatnonzero(~known)]), labelled[validation]
