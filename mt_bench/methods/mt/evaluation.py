"""How well one iterate of Moving Targets fits the labels and keeps the constraints."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.rule import RULE_TOLERANCE
from mt_bench.methods.mt.master_setup import AugmentedData

_TOLERANCE = 1e-6  # in standardised labels or probabilities
_VIOLATION_WEIGHT = 10.0  # what keep="best" charges for a unit of average violation, against a unit of loss


class Rank(NamedTuple):
    """The best model has the lowest."""

    excess: float  # over the population bounds and the rules, summed
    cost: float  # the loss, and a charge for violating the shapes
    is_inside: bool  # those bounds, and well within the rules' tolerance


@dataclass(frozen=True)
class Evaluation:
    outputs: Array  # p: for each augmented row, its standardised prediction or its probabilities
    real_scores: Array
    loss: float
    mean_violation: float  # of the shapes' inequalities
    is_feasible: bool
    violating_rows: Array  # the positions of the rows in any violated inequality
    rank: Rank
    figures: dict[str, float]  # for the history


def evaluate(problem: AugmentedData, scores: Array, *, on_scores: bool) -> Evaluation:
    """`scores` are the learner's, for all augmented rows."""
    data = problem.data
    outputs = data.outputs(scores)
    real_scores = scores[: len(data)]
    figures = _population_figures(problem, outputs)

    inequalities = problem.augmented.inequalities
    constrained = scores if on_scores else outputs
    violations = np.maximum(inequalities @ constrained[:, 0] - problem.augmented.limits, 0)
    is_violated = violations > _TOLERANCE
    mean_violation = 0.0
    if len(violations):
        mean_violation = float(violations.mean())
        figures["avg_violation"] = mean_violation * data.objective.unit
        figures["pct_violation"] = is_violated.mean()

    rank = rank_of(problem, real_scores, mean_violation)
    return Evaluation(
        outputs=outputs,
        real_scores=real_scores,
        loss=data.loss(real_scores),
        mean_violation=mean_violation,
        is_feasible=rank.excess <= _TOLERANCE and not is_violated.any(),
        violating_rows=inequalities[is_violated].indices,
        rank=rank,
        figures={f"train_{name}": float(value) for name, value in figures.items()},
    )


def rank_of(problem: AugmentedData, real_scores: Array, mean_violation: float) -> Rank:
    data = problem.data
    outputs = data.outputs(real_scores)
    over_bounds = sum(excess for _, _, excess in problem.population_measures(outputs))
    over_rules = sum(miss.relative for miss in problem.rule_misses(outputs))
    return Rank(
        excess=over_bounds + over_rules,
        cost=data.loss(real_scores) + _VIOLATION_WEIGHT * mean_violation,
        is_inside=over_bounds <= _TOLERANCE and over_rules <= RULE_TOLERANCE / 2,
    )


def _population_figures(problem: AugmentedData, outputs: Array) -> dict[str, float]:
    """The worst value of each population measure, and each rule's violation."""
    figures: dict[str, float] = {}
    for name, value, _ in problem.population_measures(outputs):
        figures[name] = max(value, figures.get(name, 0.0))
    for compiled, miss in zip(problem.rules, problem.rule_misses(outputs), strict=True):
        figures[compiled.rule.measure_name] = miss.relative
        figures[f"max_violation_{compiled.rule.measure_name}"] = miss.largest
    return figures
