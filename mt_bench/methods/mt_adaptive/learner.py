"""One warm network of adaptive Moving Targets, with the master step that feeds it."""

import math
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.monotonic import Monotonic, Ordered
from mt_bench.methods.mt_adaptive.probing import Prober
from mt_bench.models.lookup import Entries
from mt_bench.objectives import Objective
from mt_bench.training.master.blocks import project_blocks
from mt_bench.training.numba.lookup_trainer import Batches, LookupTrainer

# A network follows its targets only part of the way, so small corrections are stretched. A large one is not: it would
# turn a deep dip into a steep rise, which no later probe objects to.
_STRETCH, _MOST_STRETCHED = 2.0, 0.05
# The worst probe of a block also gets a fixed push, or small violations would shrink for ever without vanishing.
# Second differences are small and slow to learn, so their push is larger.
_ORDER_PUSH, _CURVATURE_PUSH = 0.02, 0.4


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
    def __init__(
        self,
        trainer: LookupTrainer,
        labels: Labels,
        prober: Prober,
        batch_size: int,
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        """An iteration sees about as many labelled rows as fill `steps` batches."""
        self.trainer, self.labels, self.prober, self._rng, self._batch_size = trainer, labels, prober, rng, batch_size
        self._passes = math.ceil(steps * batch_size / len(labels.rows))
        self._rows = Batches(labels.rows, math.ceil(steps * batch_size / self._passes), rng)
        self._hot = prober.rows[:0]

    def master_step(self) -> Corrections:
        """Draw fresh probes, project the network's outputs on them, and keep the probes that moved."""
        objective, (anchors, stencils, entries) = self.labels.objective, self.prober.draw(self._hot, self._rng)
        if not stencils:
            return Corrections(entries, self.labels.targets[:0], 0.0)
        all_scores = self.trainer.network(averaged=False).scores(entries, np.arange(entries.n_rows), np.float32)
        parts = np.split(all_scores, np.cumsum([len(anchors) * stencil.n_slots for _, stencil in stencils])[:-1])
        worst, shifts, moved, targets = np.zeros(len(anchors)), [], [], []
        for (constraint, stencil), scores in zip(stencils, parts, strict=True):
            # An order is the same on every scale, and log-odds do not flatten out near 0 and 1.
            scale = getattr(constraint, "scale", "logit" if stencil.only_compares else "probability")
            on_probability = objective.classifies and scale == "probability"
            on_outputs = on_probability or (objective.has_log_link and not isinstance(constraint, Monotonic | Ordered))
            outputs = (objective.outputs(scores) if on_outputs else scores).reshape(len(anchors), -1)
            moves = project_blocks(stencil, outputs) - outputs
            largest = np.abs(moves).max(axis=1, keepdims=True)
            push = _ORDER_PUSH if stencil.terms.shape[1] <= 2 else _CURVATURE_PUSH
            push = push * (np.mean(outputs * (1 - outputs), axis=1, keepdims=True) if on_probability else 1)
            beyond = np.minimum(_STRETCH * largest, _MOST_STRETCHED) + push
            moved.append(np.abs(moves).ravel() > 1e-6)
            aims = (outputs + moves * (1 + beyond / np.maximum(largest, 1e-12))).reshape(-1, 1)[moved[-1]]
            aims = objective.feasible(aims) if on_outputs else objective.outputs(aims)
            targets.append(aims.clip(0, 1) if on_probability else aims)
            worst = np.maximum(worst, largest[:, 0])
            shifts.append(np.abs(moves[: len(anchors) - len(self._hot)]).mean())
        self._hot = anchors[np.argsort(-worst)[: min(np.count_nonzero(worst > 1e-6), self.prober.n_anchors // 2)]]
        picked = entries.take(np.flatnonzero(np.concatenate(moved)))
        return Corrections(picked, np.concatenate(targets), float(np.mean(shifts)))

    def learner_step(self, corrections: Corrections, alpha: float, rate_factor: float) -> None:
        """Train on from the current weights, on the next labelled rows and the corrected probes.

        The α step would give a labelled row the target p + α/(1 + α) · (y − p). Weighting its label by
        α/(1 + α) has the same gradient, and saves predicting p.
        """
        labels, (rows,) = self.labels, self._rows.take(1)
        probes = self._rng.permutation(len(corrections.targets))[: max(len(rows) // 2, 512)]
        weights = np.concatenate([labels.weights[rows] * alpha / (1 + alpha), np.full(len(probes), 0.5)])
        entries = labels.entries.take(rows).then(corrections.entries.take(probes))
        targets = np.concatenate([labels.targets[rows], corrections.targets[probes]])
        batches = Batches(np.arange(len(weights)), self._batch_size, self._rng)
        order = batches.take(math.ceil(self._passes * len(weights) / self._batch_size))
        self.trainer.step(entries, targets, weights * 2 * len(weights) / len(rows), order, rate_factor)
