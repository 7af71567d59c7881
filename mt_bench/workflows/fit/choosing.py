"""Which method fits a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mt_bench.bench.choices import Choice, choose
from mt_bench.bench.plan import chosen_parameters
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.settings import Settings
from mt_bench.constraints import Constraint
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.method import Parameters
from mt_bench.estimators.prefitted import TakesFittedModel
from mt_bench.estimators.registry import find_method, fit_defaults
from mt_bench.workflows.fit.refusals import guaranteed_by, refusal, what_is_guaranteed


@dataclass(frozen=True)
class MethodRequest:
    """The arguments of `fit` that decide the estimator. `settings` are the items of `--set`."""

    method: str | None
    profile: str
    seed: int
    settings: Sequence[Any]
    has_task_file: bool = False  # so that a refusal can speak its language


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
    """The requested method or, without one, the first default that takes every constraint and gives up no guarantee."""
    candidates = [request.method] if request.method else fit_defaults()
    settings = Settings.parse(request.settings, candidates)
    reasons: dict[str, str] = {}
    for candidate in candidates:
        try:
            chosen = _accepted(table, candidate, request, settings)
        except UnsupportedError as error:
            reasons[candidate] = str(error)
            continue
        if reasons:
            at_stake = _guaranteeable(table.constraints)
            if guaranteed_by(chosen.estimator, at_stake) != at_stake:
                continue
            chosen = replace(chosen, note=_fallback_note(table, candidates[0], chosen))
        settings.require_used([(table.name, chosen.choice.name), (table.name, chosen.choice.label)], "--method")
        return chosen

    def attempt(method: str, constraints: Sequence[Constraint]) -> Any:
        try:
            return _accepted(replace(table, constraints=tuple(constraints)), method, request, settings).estimator
        except InputError:
            return None

    refusing = request.method or _most_telling(list(reasons), table.constraints)
    raise InputError(refusal(reasons[refusing], refusing, table, attempt, has_task_file=request.has_task_file))


def _guaranteeable(constraints: Sequence[Constraint]) -> list[Constraint]:
    """Those of a kind that the first default guarantees."""
    default = find_method(fit_defaults()[0])
    return [constraint for constraint in constraints if default.support_for(type(constraint)) == "guaranteed"]


def _most_telling(refusing: list[str], constraints: Sequence[Constraint]) -> str:
    """The first default, if a guarantee is at stake. Otherwise one that knows every kind can best say what is wrong."""
    if not _guaranteeable(constraints):
        for method in refusing:
            if all(find_method(method).support_for(type(constraint)) != "unsupported" for constraint in constraints):
                return method
    return refusing[0]


def _accepted(table: UserTable, method: str, request: MethodRequest, settings: Settings) -> ChosenMethod:
    (choice,) = choose(method)
    parameters = chosen_parameters(table.task, len(table.split.X_train), choice, request.profile, settings)
    return ChosenMethod(request, choice, parameters, _checked_estimator(table, choice, parameters, request.seed))


def _checked_estimator(table: UserTable, choice: Choice, parameters: Parameters, seed: int) -> Any:
    estimator = build_estimator(table.task, choice.source, parameters, seed)
    if isinstance(estimator, TakesFittedModel):
        estimator.class_names = tuple(table.target.classes)
    table.task.check(estimator, table.split)
    return estimator


def _fallback_note(table: UserTable, first_default: str, chosen: ChosenMethod) -> str:
    return (
        f"{first_default} cannot honour every constraint, so {chosen.choice.label} is used. "
        f"It guarantees {what_is_guaranteed(chosen.estimator, table.constraints)}."
    )
