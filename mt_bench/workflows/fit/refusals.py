"""Wording a method's refusal of a table. Every way out that it names has been tried on that table."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

from mt_bench._utils.words import listed
from mt_bench.constraints import Bounded, Constraint, Slope
from mt_bench.constraints.base import Scale
from mt_bench.constraints.scales import NEEDS_LINEARITY
from mt_bench.datasets.table_task import UserTable
from mt_bench.estimators.registry import fit_defaults
from mt_bench.workflows.fit.arguments import scale_of_table
from mt_bench.workflows.fit.shape_costs import is_direction

# Gives the estimator of a method that has accepted the table under these constraints, or None.
Attempt = Callable[[str, Sequence[Constraint]], Any]

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_NAMES_A_METHOD = re.compile(r"\b([Tt]he method|mt-adaptive|Moving Targets)\b")
_SCALE_IN_PYTHON = re.compile(r'scale="(\w+)"')
_MOST_NAMED = 6  # constraints in one list


def refusal(reason: str, method: str, table: UserTable, attempt: Attempt, *, has_task_file: bool) -> str:
    """The `reason` that `method` gave, then the constraints that it would take, then a method that takes them all."""
    cause, *advice = _SENTENCE_END.split(reason)
    # An estimator recommends another without having seen it take this table.
    sentences = [cause, *(sentence for sentence in advice if not _NAMES_A_METHOD.search(sentence))]
    sentences += _accepted_combination(method, table, attempt)
    sentences += _other_method(method, table, attempt)
    message = " ".join(sentences)
    return _SCALE_IN_PYTHON.sub(r"`scale: \1`", message) if has_task_file else message


def guaranteed_by(estimator: Any, constraints: Sequence[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if estimator.support_of(constraint) == "guaranteed"]


def what_is_guaranteed(estimator: Any, constraints: Sequence[Constraint]) -> str:
    """The object of "It guarantees"."""
    guaranteed = guaranteed_by(estimator, constraints)
    if len(guaranteed) == len(constraints):
        return "all of them"
    return f"only {listed(guaranteed, _MOST_NAMED)}" if guaranteed else "none of them"


def _accepted_combination(method: str, table: UserTable, attempt: Attempt) -> list[str]:
    """A sentence on the changes with which `method` takes the table, if any constraint is left after them."""
    scale = scale_of_table(table)
    directions = list(filter(is_direction, table.constraints))
    kept = directions if attempt(method, directions) is not None else []  # at once, as there may be hundreds
    rescaled = []
    left_out = []
    # Of two that clash, the later goes. A limit is the easier one to do without.
    for constraint in sorted(table.constraints, key=lambda constraint: isinstance(constraint, Slope | Bounded)):
        if constraint in kept:
            continue
        on_link = _on_scale(constraint, scale)
        if attempt(method, [*kept, constraint]) is not None:
            kept.append(constraint)
        elif on_link != constraint and attempt(method, [*kept, on_link]) is not None:
            kept.append(on_link)
            rescaled.append(constraint)
        else:
            left_out.append(constraint)
    if not kept or not (rescaled or left_out):
        return []

    changes = []
    if rescaled:
        changes.append(f'with scale="{scale}" for {listed(rescaled, _MOST_NAMED)}')
    if left_out:
        changes.append(f"without {listed(left_out)}")
    verb = "guarantees" if guaranteed_by(attempt(method, kept), kept) == kept else "takes"
    return [f"The method {method} {verb} {'the rest' if left_out else 'them all'} {', and '.join(changes)}."]


def _on_scale(constraint: Constraint, scale: Scale) -> Constraint:
    """A Slope stays as it is, since its limits would mean something else there."""
    if isinstance(constraint, NEEDS_LINEARITY):
        return dataclasses.replace(constraint, scale=scale)
    return constraint


def _other_method(refusing: str, table: UserTable, attempt: Attempt) -> list[str]:
    for method in fit_defaults():
        estimator = None if method == refusing else attempt(method, table.constraints)
        if estimator is None:
            continue
        if not table.constraints:
            return [f"--method {method} takes this table."]
        guaranteed = what_is_guaranteed(estimator, table.constraints)
        return [f"--method {method} takes the constraints as they are, and guarantees {guaranteed}."]
    return []
