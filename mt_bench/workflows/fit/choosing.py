"""Which method fits a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mt_bench.bench.choices import Choice, choose
from mt_bench.bench.plan import chosen_parameters
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.settings import Settings
from mt_bench.datasets.table_task import UserTable
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.method import Parameters
from mt_bench.estimators.prefitted import TakesFittedModel
from mt_bench.estimators.registry import fit_defaults


@dataclass(frozen=True)
class Chosen:
    """An estimator that has accepted the table. `note` explains a choice that is not the first default."""

    choice: Choice
    parameters: Parameters
    estimator: Any
    note: str = ""


def choose_method(table: UserTable, method: str | None, profile: str, seed: int, given: Sequence[str]) -> Chosen:
    """`method` or, without one, the first default that can honour every constraint."""
    candidates, refusal = [method] if method else fit_defaults(), ""
    settings, split = Settings.parse(given, candidates), table.split
    for (choice,) in map(choose, candidates):
        parameters = chosen_parameters(table.task, len(split.X_train), choice, profile, settings)
        try:
            estimator = build_estimator(table.task, choice.source, parameters, seed)
            if isinstance(estimator, TakesFittedModel):
                estimator.class_names = tuple(table.target.classes)
            table.task.check(estimator, split)
        except UnsupportedError as error:
            refusal = str(error)
            continue
        settings.require_used([(table.name, choice.name), (table.name, choice.label)], "--method")
        kept = all(estimator.support_of(constraint) == "guaranteed" for constraint in table.constraints)
        note = f"{candidates[0]} cannot honour every constraint, so {choice.label} is used. "
        note += f"It guarantees {'all' if kept else 'none'} of them."
        return Chosen(choice, parameters, estimator, note if refusal else "")
    hint = " Choose another --method; `mt-bench list` shows what each can honour."
    raise InputError(refusal + hint * bool(method))
