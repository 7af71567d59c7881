"""Refusing, before any training, the rules that the master step cannot meet."""

import math
from collections.abc import Sequence

import numpy as np

from mt_bench.constraints import Constraint, ShapeConstraint
from mt_bench.constraints.checks import rule_constraints, shape_constraints
from mt_bench.constraints.monotonic import Monotonic, Ordered
from mt_bench.errors import InfeasibleError, InputError, SolverError
from mt_bench.methods.mt.master_setup import AugmentedData
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.master.problem import HARD_LOSSES, Loss
from mt_bench.training.master.step import Master


def check_rules(
    constraints: Sequence[Constraint], schema: Schema, data: TrainingData, *, loss: Loss, solver: str, pairs: str
) -> None:
    """Require targets that meet all rules, beside the other constraints that bind the real rows."""
    rules = rule_constraints(constraints)
    if not rules:
        return
    if loss in HARD_LOSSES:
        raise InputError(
            f"{rules[0]} binds probabilities, but the master loss {loss} gives whole classes. "
            "Use mse, mae or one of the other two cross-entropies."
        )
    # A probe's target is free to follow its row's. So a shape can clash with a rule only where it links real rows.
    binding = [constraint for constraint in constraints if not isinstance(constraint, ShapeConstraint)]
    if pairs == "all":
        binding += [shape for shape in shape_constraints(constraints) if isinstance(shape, Monotonic | Ordered)]
    if _can_be_met(binding, schema, data, solver):
        return

    for rule in rules:
        if len(binding) == 1 or not _can_be_met([rule], schema, data, solver):
            raise InfeasibleError(
                f"{rule} cannot be met: no {_kind_of_outputs(data)} for the {len(data):,} training rows satisfy it. "
                "Loosen it, or check its units."
            )
    # Drop each constraint that the clash does not need, so that the message names only those that it does.
    for constraint in list(binding):
        others = [other for other in binding if other is not constraint]
        if not _can_be_met(others, schema, data, solver):
            binding = others
    raise InfeasibleError(
        f"{' and '.join(map(str, binding))} cannot be met together on the training rows. Loosen or remove one of them."
    )


def _kind_of_outputs(data: TrainingData) -> str:
    if data.objective.classifies:
        return "probabilities from 0 to 1"
    return "positive predictions" if data.objective.has_log_link else "predictions"


def _can_be_met(constraints: list[Constraint], schema: Schema, data: TrainingData, solver: str) -> bool:
    rng = np.random.default_rng(0)
    problem = AugmentedData.build(data, schema, constraints, rng, n_copies=0, n_random_rows=0, pairs="all")
    labels = problem.labels()
    weights = problem.prediction_weights(1.0, "pooled")
    master = Master(problem.feasible_set, labels, weights, solver=solver, time_limit=math.inf)
    try:
        master.alpha_step(labels.reference, alpha=1.0)
    except InfeasibleError:
        return False
    except SolverError as error:
        names = " and ".join(map(str, constraints))
        fix = "Use solver='auto'" if solver != "auto" else "Check that it can be met, or write it more simply"
        raise InputError(f"The solver {solver!r} can do nothing with {names}. {fix}.") from error
    return True
