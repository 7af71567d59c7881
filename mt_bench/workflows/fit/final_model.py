"""The model that the user gets, which with `--refit` is trained again on all the rows."""

import copy
import dataclasses
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mt_bench.auditing.violations import audit
from mt_bench.bench.evaluation import FoldEvaluator, Part, train
from mt_bench.bench.monitoring import baseline_of, figures_of
from mt_bench.bench.recording import Unrecorded
from mt_bench.constraints.checks import probed_constraints
from mt_bench.datasets.table_task import UserTable
from mt_bench.workflows.fit.choosing import ChosenMethod
from mt_bench.workflows.fit.held_out import HELD_OUT

_PROOF_SECONDS = 20.0  # for each constraint


@dataclass(frozen=True)
class Models:
    """Both answer in the user's classes. `scored` has not seen the held-out rows, and without a refit it is `final`."""

    scored: Any
    final: Any

    @property
    def is_refit(self) -> bool:
        return self.final is not self.scored


def for_the_user(table: UserTable, estimator: Any) -> Any:
    model = copy.copy(estimator)  # scoring needs the estimator with its classes as in training
    table.relabel(model)
    return model


def refitted(table: UserTable, chosen: ChosenMethod) -> Any:
    """The same method with the same settings and seed, trained on the held-out rows too."""
    rows = all_rows(table)
    whole = dataclasses.replace(table, split=dataclasses.replace(table.split, X_train=rows.table, y_train=rows.y))
    estimator = chosen.estimator_for(whole)
    train(estimator, FoldEvaluator(whole.task, whole.split, None, blind=True), Unrecorded())
    return for_the_user(table, estimator)


def all_rows(table: UserTable) -> Part:
    split = table.split
    X = pd.concat([split.X_train, split.X_test], ignore_index=True)
    y = pd.concat([split.y_train, split.y_test], ignore_index=True)
    return Part(X, y, table.roles)


def add_baseline(table: UserTable, models: Models) -> None:
    """Give the final model what `monitor` needs. Only the scored model has honest figures, so those are its."""
    held_out = Part(table.split.X_test, table.in_users_classes(table.split.y_test), table.roles)
    models.final.baseline_ = baseline_of(models.final, all_rows(table), figures_of(models.scored, held_out))


def refit_audit(table: UserTable, model: Any) -> pd.DataFrame:
    """The verdicts on the final model's shapes, for which the scored model's do not speak."""
    shapes = probed_constraints(table.constraints)
    if not shapes:
        return pd.DataFrame()
    rows = all_rows(table)
    return audit(model, rows.sample(HELD_OUT.probed).X, shapes, reference=rows.X, time_limit=_PROOF_SECONDS)
