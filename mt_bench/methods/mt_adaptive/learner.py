"""One warm network of adaptive Moving Targets, with the master step that feeds it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench.arrays import Array
from mt_bench.constraints import Sampling, ShapeConstraint
from mt_bench.constraints.augmentation import random_rows
from mt_bench.engines.numba.trainer import DenseTrainer
from mt_bench.engines.starting import initial_weights
from mt_bench.master.blocks import project_blocks
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.models import dense
from mt_bench.models.kernels import networks as fused_prediction
from mt_bench.schema.encoder import Encoder

# A network follows its targets only part of the way, so corrections are stretched. The worst probe of a block
# also gets a fixed push, or small violations would shrink for ever without vanishing.
# Second differences are small and slow to learn, so their push is larger.
_STRETCH, _ORDER_PUSH, _CURVATURE_PUSH = 3.0, 0.02, 0.4


@dataclass(frozen=True)
class Recipe:
    """How one candidate is trained."""

    hidden: tuple[int, ...]
    activation: dense.Activation
    weight_decay: float
    learning_rate: float
    batch_size: int
    rows_per_iteration: int
    passes: int
    n_anchors: int
    n_copies: int


@dataclass(frozen=True)
class Corrections:
    """The probes that the master step moved, their new targets, and how far the network was from feasible."""

    inputs: Array
    targets: Array
    shift: float


class WarmLearner:
    def __init__(
        self,
        recipe: Recipe,
        train: TrainingData,
        inputs: Array,
        encoder: Encoder,
        constraints: Sequence[ShapeConstraint],
        rng: np.random.Generator,
        weights: list[Array] | None = None,
    ) -> None:
        """`inputs` are the encoded rows of `train`. Without `weights` the network starts from scratch."""
        self.recipe, self.train, self.inputs = recipe, train, inputs
        self._encoder, self._schema, self._constraints, self._rng = encoder, encoder.schema, constraints, rng
        self._labelled, self._waiting = np.flatnonzero(train.is_labelled), np.zeros(0, np.int64)
        self._hot = train.rows[:0]
        self.weights = weights or self._initial_weights()
        self._trainer = DenseTrainer(
            self.weights,
            recipe.activation,
            train.objective.kernel_loss,
            rng,
            batch_size=recipe.batch_size,
            rate=recipe.learning_rate,
            decays=[recipe.weight_decay, 0.0] * (len(self.weights) // 2),
        )

    def _initial_weights(self) -> list[Array]:
        sizes = [self.inputs.shape[1], *self.recipe.hidden, self.train.objective.n_outputs]
        weights = initial_weights(sizes, self._rng)
        if self.recipe.activation != "relu":
            # A smooth network that starts near zero is almost linear, and stalls on anything wavy.
            weights[0] *= 2
            weights[1] += self._rng.uniform(-0.5, 0.5, len(weights[1])).astype(np.float32)
        weights[-1] += self.train.objective.intercept(self.train.targets[self._labelled])
        return weights

    def scores(self, inputs: Array) -> Array:
        return fused_prediction.predict(self.weights, inputs, self.recipe.activation)

    def master_step(self) -> Corrections:
        """Draw fresh probes, project the network's outputs on them, and keep the probes that moved.

        The anchors are real rows, random rows from the whole range, and the last iteration's worst offenders.
        """
        rng, rows, half = self._rng, self.train.rows, self.recipe.n_anchors // 2
        fresh = [
            rows[rng.integers(len(rows), size=half)],
            random_rows(rows, self._schema, self._constraints, half, rng),
        ]
        anchors = np.concatenate([*fresh, self._hot])
        encoded = self._encoder(anchors)
        sampling = Sampling(self.recipe.n_copies, "neighbours", rng, stratified=True)
        inputs, targets = [self.inputs[:0]], [self.train.targets[:0]]
        worst, shifts = np.zeros(len(anchors)), []
        for constraint in self._constraints:
            for stencil in constraint.compile(anchors, self._schema, sampling):
                slots = self._encoder.variants(encoded, stencil.values)
                scores = self.scores(slots)
                # An order is the same on every scale, and log-odds do not flatten out near 0 and 1.
                on_probability = self.train.objective.classifies and getattr(constraint, "scale", None) == "probability"
                outputs = (self.train.outputs(scores) if on_probability else scores).reshape(len(anchors), -1)
                moves = project_blocks(stencil, outputs) - outputs
                largest = np.abs(moves).max(axis=1, keepdims=True)
                push = _ORDER_PUSH if stencil.terms.shape[1] == 2 else _CURVATURE_PUSH
                push = push * (np.mean(outputs * (1 - outputs), axis=1, keepdims=True) if on_probability else 1)
                aims = (outputs + moves * (_STRETCH + push / np.maximum(largest, 1e-12))).reshape(-1, 1)
                moved = np.abs(moves).ravel() > 1e-7
                inputs.append(slots[moved])
                targets.append(aims[moved].clip(0, 1) if on_probability else self.train.outputs(aims[moved]))
                worst = np.maximum(worst, largest[:, 0])
                shifts.append(np.abs(moves[: 2 * half]).mean())
        self._hot = anchors[np.argsort(-worst)[: min(np.count_nonzero(worst), half)]]
        return Corrections(np.concatenate(inputs), np.concatenate(targets), float(np.mean(shifts or [0.0])))

    def learner_step(self, corrections: Corrections, alpha: float, rate_factor: float) -> None:
        """Train on from the current weights, on the next labelled rows and the corrected probes.

        The α step would give a labelled row the target p + α/(1 + α) · (y − p). Weighting its label by
        α/(1 + α) has the same gradient, and saves predicting p.
        """
        count = min(self.recipe.rows_per_iteration, len(self._labelled))
        if len(self._waiting) < count:
            self._waiting = np.concatenate([self._waiting, self._rng.permutation(self._labelled)])
        rows, self._waiting = self._waiting[:count], self._waiting[count:]
        probes = self._rng.permutation(len(corrections.inputs))[: max(count // 2, 512)]
        weights = np.concatenate([self.train.weights[rows] * alpha / (1 + alpha), np.full(len(probes), 0.5)])
        inputs = np.concatenate([self.inputs[rows], corrections.inputs[probes]])
        targets = np.concatenate([self.train.targets[rows], corrections.targets[probes]])
        self._trainer.epoch(inputs, targets, weights * 2 * len(weights) / count, rate_factor, self.recipe.passes)
        self.weights = self._trainer.parameters
