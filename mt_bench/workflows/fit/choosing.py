"""Which method fits a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mt_bench.bench.choices import Choice, choose
from mt_bench.bench.plan import chosen_parameters
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.settings import Settings
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.method import Parameters
from mt_bench.estimators.prefitted import TakesFittedModel
from mt_bench.estimators.registry import find_method, fit_defaults


@dataclass(frozen=True)
class MethodRequest:
    """The arguments of `fit` that decide the estimator. `settings` are the items of `--set`."""

    method: str | None
    profile: str
    seed: int
    settings: Sequence[Any]


@dataclass(frozen=True)
class ChosenMethod:
    """An estimator that has accepted the table. `note` explains a choice that is not the first default."""

    request: MethodRequest
    choice: Choice
    parameters: Parameters
    estimator: Any
    note: str = ""

    @property
    def takes_constraints(self) -> bool:
        """A baseline does not."""
        return find_method(self.choice.source).constrained

    def estimator_for(self, table: UserTable) -> Any:
        """An unfitted estimator of the same method and settings, for a table with other constraints."""
        request = replace(self.request, method=self.request.method or self.choice.label)
        return choose_method(table, request).estimator


def choose_method(table: UserTable, request: MethodRequest) -> ChosenMethod:
    """The requested method or, without one, the first default that can honour every constraint."""
    candidates = [request.method] if request.method else fit_defaults()
    settings = Settings.parse(request.settings, candidates)
    refusal = ""
    for candidate in candidates:
        (choice,) = choose(candidate)
        parameters = chosen_parameters(table.task, len(table.split.X_train), choice, request.profile, settings)
        try:
            estimator = _checked_estimator(table, choice, parameters, request.seed)
        except UnsupportedError as error:
            refusal = str(error)
            continue
        settings.require_used([(table.name, choice.name), (table.name, choice.label)], "--method")
        note = _fallback_note(table, candidates[0], choice.label, estimator) if refusal else ""
        return ChosenMethod(request, choice, parameters, estimator, note)
    if request.method:
        refusal += " Choose another --method; `mt-bench list` shows what each can honour."
    raise InputError(refusal)


def _checked_estimator(table: UserTable, choice: Choice, parameters: Parameters, seed: int) -> Any:
    estimator = build_estimator(table.task, choice.source, parameters, seed)
    if isinstance(estimator, TakesFittedModel):
        estimator.class_names = tuple(table.target.classes)
    table.task.check(estimator, table.split)
    return estimator


def _fallback_note(table: UserTable, first_default: str, label: str, estimator: Any) -> str:
    guarantees_all = all(estimator.support_of(constraint) == "guaranteed" for constraint in table.constraints)
    return (
        f"{first_default} cannot honour every constraint, so {label} is used. "
        f"It guarantees {'all' if guarantees_all else 'none'} of them."
    )
