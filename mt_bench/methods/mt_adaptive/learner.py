"""One warm network of adaptive Moving Targets, with the master step that feeds it."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import ShapeConstraint, Stencil
from mt_bench.constraints.monotonic import Monotonic, Ordered
from mt_bench.constraints.turning import Turning
from mt_bench.methods.mt_adaptive.probing import Prober
from mt_bench.models.lookup import Entries
from mt_bench.objectives import Objective
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.master.blocks import project_blocks
from mt_bench.training.numba.lookup_trainer import Batches, LookupTrainer

# A network follows its targets only part of the way, so small corrections are stretched. A large one is not: it would
# turn a deep dip into a steep rise, which no later probe objects to.
_STRETCH = 2.0
_MOST_STRETCHED = 0.05
# The worst probe of a block also gets a fixed push, or small violations would shrink for ever without vanishing.
# Second differences are small and slow to learn, so their push is larger.
_ORDERS = (Monotonic, Turning, Ordered)  # the constraints that only put outputs in order
_ORDER_PUSH = 0.02
_CURVATURE_PUSH = 0.4
_LEAST_MOVE = 1e-6  # a probe that the projection moves less counts as feasible
_MOST_SETTLING_ROWS = 20_000
_LEAST_SETTLING_STEPS = 64  # in an iteration; fewer cannot flatten a curve's wiggle, however small the table


@dataclass(frozen=True)
class Labels:
    """The rows of `entries` that a learner trains on, with the targets and weights of all its rows."""

    entries: Entries
    rows: Array
    targets: Array
    weights: Array
    objective: Objective


@dataclass(frozen=True)
class Corrections:
    """The probes that the master step moved, their new targets, and how far the network was from feasible."""

    entries: Entries
    targets: Array
    shift: float


class WarmLearner:
    """A network that each iteration trains on from its current weights.

    An iteration sees about as many labelled rows as fill `n_steps` batches.
    """

    def __init__(
        self,
        trainer: LookupTrainer,
        labels: Labels,
        prober: Prober,
        batch_size: int,
        n_steps: int,
        rng: np.random.Generator,
    ) -> None:
        self.trainer = trainer
        self.labels = labels
        self._prober = prober
        self._batch_size = batch_size
        self._n_steps = n_steps
        self._rng = rng
        self._n_passes = math.ceil(n_steps * batch_size / len(labels.rows))
        self._labelled_rows = Batches(labels.rows, math.ceil(n_steps * batch_size / self._n_passes), rng)
        self._offenders = prober.rows[:0]

    def master_step(self) -> Corrections:
        """Draw fresh probes, project the network's outputs on them, and keep the probes that moved."""
        anchors, stencils, entries = self._prober.draw(self._offenders, self._rng)
        if not stencils:
            return Corrections(entries, self.labels.targets[:0], 0.0)
        network = self.trainer.network(averaged=False)
        all_scores = network.scores(entries, np.arange(entries.n_rows), np.float32)
        ends = np.cumsum([len(anchors) * stencil.n_slots for _, stencil in stencils])
        n_fresh = len(anchors) - len(self._offenders)

        worst_moves = np.zeros(len(anchors))
        has_moved = []
        targets = []
        shifts = []
        for (constraint, stencil), scores in zip(stencils, np.split(all_scores, ends[:-1]), strict=True):
            distances, moved_targets = _project(constraint, stencil, scores, self.labels.objective)
            has_moved.append(distances.ravel() > _LEAST_MOVE)
            targets.append(moved_targets)
            worst_moves = np.maximum(worst_moves, distances.max(axis=1))
            shifts.append(distances[:n_fresh].mean())

        n_offenders = min(np.count_nonzero(worst_moves > _LEAST_MOVE), self._prober.n_anchors // 2)
        self._offenders = anchors[np.argsort(-worst_moves)[:n_offenders]]
        moved_entries = entries.take(np.flatnonzero(np.concatenate(has_moved)))
        return Corrections(moved_entries, np.concatenate(targets), float(np.mean(shifts)))

    def learner_step(self, corrections: Corrections, alpha: float, rate_factor: float) -> None:
        """Train on from the current weights, on the next labelled rows and the corrected probes.

        The α step would give a labelled row the target p + α/(1 + α) · (y − p). Weighting its label by
        α/(1 + α) has the same gradient, and saves predicting p.
        """
        labels = self.labels
        (rows,) = self._labelled_rows.take(1)
        most_probes = max(len(rows) // 2, 512)
        probes = self._rng.permutation(len(corrections.targets))[:most_probes]
        entries = labels.entries.take(rows).then(corrections.entries.take(probes))
        targets = np.concatenate([labels.targets[rows], corrections.targets[probes]])
        weights = np.concatenate([labels.weights[rows] * alpha / (1 + alpha), np.full(len(probes), 0.5)])
        weights = weights * 2 * len(weights) / len(rows)  # so that the probes do not dilute the labels

        n_batches = math.ceil(self._n_passes * len(weights) / self._batch_size)
        batches = Batches(np.arange(len(weights)), self._batch_size, self._rng).take(n_batches)
        self.trainer.step(entries, targets, weights, batches, rate_factor)

    def for_settling(self, kept: LookupTrainer, rng: np.random.Generator) -> "WarmLearner":
        """A learner whose labels are the `kept` iterate's own predictions, so that only the constraints move it."""
        (settling_rng,) = rng.spawn(1)
        labels = self.labels
        rows = settling_rng.permutation(labels.rows)[:_MOST_SETTLING_ROWS]
        scores = kept.network().scores(labels.entries, rows, np.float32)
        predictions = Labels(
            entries=labels.entries.take(rows),
            rows=np.arange(len(rows)),
            targets=labels.objective.outputs(scores),
            weights=labels.weights[rows],
            objective=labels.objective,
        )
        prober = replace(self._prober, n_anchors=2 * self._prober.n_anchors)
        n_steps = math.ceil(self._n_steps / 4)
        # The push on slopes is far larger, and so many steps of it would bend the fit out of shape.
        if all(isinstance(constraint, _ORDERS) for constraint in prober.constraints):
            n_steps = max(n_steps, _LEAST_SETTLING_STEPS)
        return WarmLearner(kept.restarted(), predictions, prober, self._batch_size, n_steps, settling_rng)


def _project(constraint: ShapeConstraint, stencil: Stencil, scores: Array, objective: Objective) -> tuple[Array, Array]:
    """How far the projection moves each probe, as (anchors, slots), and the new targets of those that it moves."""
    # Only some constraints choose a scale. An order is the same on any, and log-odds do not flatten near 0 and 1.
    scale = getattr(constraint, "scale", "logit" if stencil.only_compares else "probability")
    on_probability = objective.classifies and scale == "probability"
    on_mean = objective.has_log_link and not (isinstance(constraint, _ORDERS) or constraint.on_log)
    on_outputs = on_probability or on_mean
    values = objective.outputs(scores) if on_outputs else scores
    values = values.reshape(-1, stencil.n_slots)
    moves = project_blocks(stencil, values) - values
    distances = np.abs(moves)

    largest = distances.max(axis=1, keepdims=True)
    push: Array | float = _ORDER_PUSH if stencil.terms.shape[1] <= 2 else _CURVATURE_PUSH
    if on_probability:
        push = push * np.mean(values * (1 - values), axis=1, keepdims=True)
    overshoot = np.minimum(_STRETCH * largest, _MOST_STRETCHED) + push
    stretched = values + moves * (1 + overshoot / np.maximum(largest, 1e-12))

    targets = stretched[distances > _LEAST_MOVE][:, None]
    targets = objective.feasible(targets) if on_outputs else objective.outputs(targets)
    if on_probability:
        targets = targets.clip(0, 1)
    return distances, targets


def iterate(learners: list[WarmLearner], alpha: float, rate_factor: float, budget: ComputeBudget) -> dict[str, float]:
    """Take a master step and then a learner step for each learner. Return the figures for the history."""
    started = time.perf_counter()
    all_corrections = list(budget.map(WarmLearner.master_step, learners))
    master_ended = time.perf_counter()

    def learner_step(number: int) -> None:
        learners[number].learner_step(all_corrections[number], alpha, rate_factor)

    list(budget.map(learner_step, range(len(learners))))
    return {
        "alpha": alpha,
        "target_shift": float(np.mean([corrections.shift for corrections in all_corrections])),
        "corrected_probes": float(np.mean([len(corrections.targets) for corrections in all_corrections])),
        "master_seconds": master_ended - started,
        "learner_seconds": time.perf_counter() - master_ended,
    }
