"""A task: a dataset with its split, its constraints and its protocol."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.tables.download import DataFile

__all__ = ["DataFile", "Split", "Task"]

Problem = Literal["regression", "classification", "density"]
N_FOLDS = 5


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
        cls, table: pd.DataFrame, target: str, *, stratify: bool, test_size: float = 0.2, seed: int = 0
    ) -> "Split":
        """Hold out a share of the labelled rows. Unlabelled rows all go to training."""
        known = table[target].notna()
        strata = table.loc[known, target] if stratify else None
        train, test = train_test_split(table[known], test_size=test_size, random_state=seed, stratify=strata)
        return cls.of(train if known.all() else pd.concat([train, table[~known]]), test, target)

    def digest(self) -> str:
        """A fingerprint of all four parts, with their column names."""
        digest = hashlib.sha256(repr(list(self.X_train.columns)).encode())
        for part in (self.X_train, self.y_train, self.X_test, self.y_test):
            digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Task:
    """`copies` and `random_rows` are the training augmentation, and `audit_copies` the audit's.

    `metric` ranks the methods (by default r2 or log_loss). `settings` maps a method to parameters that belong to
    this task's protocol. `curve_rows` are the rows that response curves pass through, in place of test rows,
    and `truth` is the noise-free function of a generated task. `suite` names the methods that run by default.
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

    @property
    def main_metric(self) -> str:
        return (
            self.metric or {"regression": "r2", "classification": "log_loss", "density": "log_likelihood"}[self.problem]
        )

    def fold(self, split: Split, number: int) -> tuple[Array, Array]:
        """The positions in the training set of one fold's training and validation parts. No seed changes them."""
        known = split.y_train.notna().to_numpy() | (self.problem == "density")
        labelled = np.flatnonzero(known)
        folds = (StratifiedKFold if self.problem == "classification" else KFold)(N_FOLDS, shuffle=True, random_state=0)
        train, validation = list(folds.split(labelled, split.y_train[known].infer_objects()))[number]
        return np.concatenate([labelled[train], np.flatnonzero(~known)]), labelled[validation]
