"""A weighted mean of fold learners, with the weights that do best out of fold."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

import numpy as np

from mt_bench._utils import listener
from mt_bench._utils.arrays import Array
from mt_bench.models.base import Encoded, Model, Weighted
from mt_bench.objectives import Quantiles
from mt_bench.training.folds import FoldLearner, FoldProblem, OnStep, OutOfFoldFit, ignore_steps
from mt_bench.training.mixing import mix_weights, mixed

# A held-out score is from one fold's model, and any partner would damp its noise. The mean over the folds does that
# anyway, so on new rows a member with a small weight gains nothing.
_LEAST_OF_EQUAL_SHARE = 0.5


@dataclass(frozen=True)
class MemberFit:
    name: str
    fit: OutOfFoldFit
    seconds: float
    was_cut_short: bool


@dataclass
class Blend:
    """The mean keeps any shape that all its `members` have.

    `member_fits` are those of the latest fit. `records` describe the members of every fit, such as each quantile's.
    """

    members: Sequence[tuple[str, FoldLearner]]
    verbose: bool = False
    member_fits: list[MemberFit] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        self.member_fits = []
        first_record = len(self.records)
        scores_so_far = None
        with listener.current(verbose=self.verbose).progress("Blending", len(self.members)) as advance:
            for number, (name, learner) in enumerate(self.members):
                if self.member_fits and problem.budget.is_spent():
                    advance(f"{name}: left out, as the time budget is spent")
                    continue
                n_left = len(self.members) - number
                own_problem = replace(problem.with_share_of_time(1 / n_left), partner_scores=scores_so_far)
                member = _fit_member(name, learner, own_problem)
                self.member_fits.append(member)
                advance(f"{name}: cut short by the time budget" if member.was_cut_short else name)

                fits = [member.fit for member in self.member_fits]
                least_weight = _LEAST_OF_EQUAL_SHARE / len(fits)
                weights = mix_weights(problem.validation, [fit.scores for fit in fits], least_weight)
                blended = _weighted_mean(problem, fits, weights)
                scores_so_far = blended.scores
                self.records[first_record:] = _records(problem, self.member_fits, weights)
                loss = problem.validation.loss
                on_step(blended, {"member_loss": loss(member.fit.scores), "held_out_loss": loss(blended.scores)})
        return blended


def _fit_member(name: str, learner: FoldLearner, problem: FoldProblem) -> MemberFit:
    budget = replace(problem.budget, ran_out=Event())  # to tell whether it ran out for this member
    started = time.monotonic()
    fit = learner.fit_folds(replace(problem, budget=budget), ignore_steps)
    was_cut_short = budget.is_spent() or budget.ran_out.is_set()
    return MemberFit(name, fit, time.monotonic() - started, was_cut_short)


def _weighted_mean(problem: FoldProblem, fits: list[OutOfFoldFit], weights: Array) -> OutOfFoldFit:
    of_rows: list[tuple[Model, float]] = []
    of_inputs: list[tuple[Model, float]] = []
    for fit, weight in zip(fits, weights, strict=True):
        if not weight:
            continue
        if isinstance(fit.model, Encoded) and fit.model.encoder is problem.encoder:
            of_inputs.append((fit.model.function, weight))
        else:
            of_rows.append((fit.model, weight))
    if of_inputs:  # they share the encoder, so that a row is encoded once
        of_rows.append((Encoded(problem.encoder, _weighted(of_inputs)), 1.0))
    scores = mixed([fit.scores for fit in fits], weights)
    return OutOfFoldFit(_weighted(of_rows), problem.data.objective, scores)


def _weighted(pairs: list[tuple[Model, float]]) -> Weighted:
    return Weighted(tuple(model for model, _ in pairs), np.array([weight for _, weight in pairs]))


def _records(problem: FoldProblem, members: list[MemberFit], weights: Array) -> list[dict[str, Any]]:
    objective = problem.data.objective
    level = f" at {objective.levels[0]:g}" if isinstance(objective, Quantiles) else ""
    return [
        {
            "member": member.name + level,
            "held_out_loss": objective.loss_unit * problem.validation.loss(member.fit.scores),
            "weight": float(weight),
            "seconds": member.seconds,
            "cut_short": member.was_cut_short,
        }
        for member, weight in zip(members, weights, strict=True)
    ]
