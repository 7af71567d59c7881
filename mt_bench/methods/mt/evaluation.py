"""How well one iterate of Moving Targets fits the labels and keeps the constraints."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.mt.master_setup import AugmentedData

_TOLERANCE = 1e-6  # in standardised labels or probabilities
_VIOLATION_WEIGHT = 10.0  # what keep="best" charges for a unit of average violation, against a unit of loss


@dataclass(frozen=True)
class Evaluation:
    outputs: Array  # p: for each augmented row, its standardised prediction or its probabilities
    loss: float
    is_feasible: bool
    violating_rows: Array  # the positions of the rows in any violated inequality
    rank: tuple[float, float]  # the best iterate has the lowest
    figures: dict[str, float]  # for the history


def evaluate(problem: AugmentedData, scores: Array, *, on_scores: bool) -> Evaluation:
    """`scores` are the learner's, for all augmented rows."""
    data = problem.data
    outputs = data.outputs(scores)
    loss = data.loss(scores[: len(data)])
    excess, figures = _measure_populations(problem, outputs[: len(data)])
    for compiled, miss in zip(problem.rules, problem.rule_misses(outputs), strict=True):
        figures[compiled.rule.measure_name] = miss.relative
        figures[f"max_violation_{compiled.rule.measure_name}"] = miss.largest
        excess += miss.relative

    inequalities = problem.augmented.inequalities
    constrained = scores if on_scores else outputs
    violations = np.maximum(inequalities @ constrained[:, 0] - problem.augmented.limits, 0)
    is_violated = violations > _TOLERANCE
    mean_violation = 0.0
    if len(violations):
        mean_violation = float(violations.mean())
        figures["avg_violation"] = mean_violation * data.objective.unit
        figures["pct_violation"] = is_violated.mean()

    return Evaluation(
        outputs=outputs,
        loss=loss,
        is_feasible=excess <= _TOLERANCE and not is_violated.any(),
        violating_rows=inequalities[is_violated].indices,
        rank=(excess, loss + _VIOLATION_WEIGHT * mean_violation),
        figures={f"train_{name}": float(value) for name, value in figures.items()},
    )


def _measure_populations(problem: AugmentedData, outputs: Array) -> tuple[float, dict[str, float]]:
    """The population constraints' summed excess over their bounds, and the worst value of each measure."""
    total_excess = 0.0
    figures: dict[str, float] = {}
    for constraint, totals in problem.populations:
        name, value, excess = problem.data.measure(constraint, totals, outputs)
        figures[name] = max(value, figures.get(name, 0.0))
        total_excess += excess
    return total_excess, figures
