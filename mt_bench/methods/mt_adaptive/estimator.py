"""Adaptive Moving Targets: fresh probes in every iteration, aimed at where the model goes wrong."""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Ordered, ShapeConstraint
from mt_bench.constraints.base import OneFeatureConstraint
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.dense import check_layers
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support
from mt_bench.estimators.table import Report
from mt_bench.methods.mt_adaptive.candidates import Candidate, inner_folds
from mt_bench.methods.mt_adaptive.learner import Labels, WarmLearner
from mt_bench.methods.mt_adaptive.probing import Prober
from mt_bench.models import dense
from mt_bench.models.base import Encoded
from mt_bench.models.lookup import Cells, LookupNetwork, LookupNetworks
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.schema.columns import Column
from mt_bench.training import lookup_sizes
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import native_encoder
from mt_bench.training.lookup_cells import cells_for
from mt_bench.training.mixing import mix_weights
from mt_bench.training.numba.curves import Shapes
from mt_bench.training.numba.lookup_trainer import Design, LookupTrainer
from mt_bench.training.numba.threads import one_blas_thread

Member = tuple[dense.Activation, list[Array]]

_STEPS_PER_ITERATION = 1 / 30  # of `lookup_sizes.most_steps`
_FIRST_DROP = 6  # the iteration from which a candidate that adds nothing is dropped
_SETTLE_RATE, _ALPHA_DECAY, _MOST_SETTLED = 0.1, 0.7, 20_000
_LEAST_SETTLE_STEPS = 64  # in an iteration; fewer cannot flatten a curve's wiggle, however small the table
_LARGE_SHIFT = 0.003  # at which settling takes twice its least rate


@estimator_dataclass
class AdaptiveEstimator(ConstrainedEstimator):
    objectives = LOG_LINK
    support: ClassVar[Mapping[type[Constraint], Support]] = {ShapeConstraint: "encouraged"}
    learns_states = True

    constraints: Sequence[Constraint] | None = None
    alpha: float | None = None
    n_iter: int = 40
    patience: int = 15
    n_settling: int = 20
    n_members: int | None = None
    n_anchors: int | None = None
    n_copies: int = 6
    hidden: Sequence[int] = (64, 64)
    activation: dense.Activation | None = None
    weight_decay: float | None = None
    learning_rate: float = 1e-2
    objective: str | None = None
    tweedie_power: float | None = None
    n_threads: int | None = None
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        check_layers(self.hidden)
        require_choice("activation", self.activation, (None, *dense.ACTIVATIONS))
        require_number("learning_rate", self.learning_rate, 0, 1, above=True)
        for name, least in (("n_iter", 1), ("patience", 1), ("n_settling", 0), ("n_copies", 1)):
            require_number(name, getattr(self, name), least, 100_000, whole=True)
        if self.alpha is not None:
            require_number("alpha", self.alpha, 0, above=True)
        if self.n_members is not None:
            require_number("n_members", self.n_members, 1, 100, whole=True)
        if self.n_threads is not None:
            require_number("n_threads", self.n_threads, 1, 1024, whole=True)
        if self.n_anchors is not None:
            require_number("n_anchors", self.n_anchors, 2, 100_000, whole=True)
        if self.weight_decay is not None:
            require_number("weight_decay", self.weight_decay, 0)
            if self.weight_decay * self.learning_rate >= 1:
                raise InputError("weight_decay times learning_rate must be below 1. Lower one of them.")

    def _designs(self, n_rows: int) -> list[Design]:
        """A kinked and a smooth network of the plain values, and one that learns a curve of each."""
        hidden = tuple(self.hidden) or (1,)
        plain = Design(hidden, ramp_scale=0.0, weight_decay=0.03, rank_scale=0.0, gain=2.0)
        designs = [
            dataclasses.replace(plain, activation="relu"),
            dataclasses.replace(plain, weight_decay=1.5 * (200 / n_rows) ** 0.3),
            Design(hidden, ramp_scale=0.25, weight_decay=0.05, gain=1.5),
        ]
        given = {name: value for name in ("activation", "weight_decay") if (value := getattr(self, name)) is not None}
        return list(dict.fromkeys(dataclasses.replace(d, learning_rate=self.learning_rate, **given) for d in designs))

    def _cells(self, inputs: Array, n_rows: int, rng: np.random.Generator) -> tuple[Cells, Shapes]:
        """Curves reach to the bounds that the user gave. Under a constraint on slopes, each knot would be a kink."""
        spans, straight = dict[int, tuple[float, float]](), set[int]()
        for constraint in (c for c in self._shapes if not isinstance(c, Ordered)):
            for which, feature in enumerate(constraint.features):
                column, at = self.schema_[feature], self.schema_.position(feature)
                low, high = _probed_range(constraint, which, column)
                if isinstance(constraint, Monotonic):  # bounds that the data set may be an outlier's
                    low, high = low if low < column.low else math.inf, high if high > column.high else -math.inf
                else:
                    straight.add(at)
                before = spans.get(at, (low, high))
                spans[at] = min(before[0], low), max(before[1], high)
        return cells_for(
            inputs, self.encoder_.coded, lookup_sizes.n_ramps(n_rows, inputs.shape[1]), rng, spans, straight
        )

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        n_rows, objective = int(data.is_labelled.sum()), data.objective
        folds = inner_folds(data, self.n_members or min(max(round(20 * n_rows**-0.2), 1), 5), rng)
        self.encoder_, signs = native_encoder(self.schema_, self.constraints_, data.unfilled)
        cells, shapes = self._cells(inputs := self.encoder_(data.unfilled), n_rows, rng)
        n_anchors = self.n_anchors or 2 * round(4 * n_rows**0.28)
        prober = Prober(data.unfilled, self._shapes, self.encoder_, cells, n_anchors, self.n_copies, data.units)
        entries, steps = cells.locate(inputs), math.ceil(_STEPS_PER_ITERATION * lookup_sizes.most_steps(n_rows))

        def learner(design: Design, train: Array) -> WarmLearner:
            (own,), start = rng.spawn(1), objective.intercept(data.targets[train], data.weights[train])
            trainer = LookupTrainer(design, shapes, 0 * signs, start, objective.kernel_loss, own)
            labels = Labels(entries, train, data.targets, data.weights, objective)
            return WarmLearner(trainer, labels, prober, lookup_sizes.batch(n_rows), steps, own)

        candidates = [Candidate([learner(design, train) for train, _ in folds]) for design in self._designs(n_rows)]
        with one_blas_thread():
            weights = self._search(candidates, data, [held for _, held in folds], report)
            chosen = [(candidate, weight) for candidate, weight in zip(candidates, weights, strict=True) if weight]
            self.chosen_ = [candidate.summary | {"weight": float(weight)} for candidate, weight in chosen]
            shares = np.array([weight / len(folds) for _, weight in chosen for _ in folds])
            self._keep(cells, [trainer.network() for candidate, _ in chosen for trainer in candidate.kept], shares)
            if self._shapes:
                pairs = (
                    pair for candidate, _ in chosen for pair in zip(candidate.learners, candidate.kept, strict=True)
                )
                self._settle(
                    [_settling(*pair, lookup_sizes.batch(n_rows), steps, rng) for pair in pairs], shares, report
                )
        self.n_iter_ = len(self.history_)

    def _search(self, candidates: list[Candidate], data: TrainingData, held_rows: list[Array], report: Report) -> Array:
        """Train all candidates side by side, each for as long as it gains. Return their weights."""
        held, weights = data.take(np.concatenate(held_rows)), np.ones(len(candidates))
        for iteration in range(self.n_iter):
            records = []
            for candidate, weight in zip(candidates, weights, strict=True):
                if candidate.is_stale(iteration, self.patience) or (iteration >= _FIRST_DROP and not weight):
                    candidate.has_stopped = True
                if not candidate.has_stopped:
                    record = self._iterate(candidate.learners, self.alpha or 1.0, _cosine(iteration / self.n_iter))
                    networks, loss = candidate.offer(iteration, held, held_rows)
                    records.append(({**record, "holdout_loss": loss}, networks))
            if not records:
                break
            weights = mix_weights(held, [candidate.scores for candidate in candidates])
            leader, networks = min(records, key=lambda entry: entry[0]["holdout_loss"])
            self._keep(candidates[0].learners[0].prober.cells, networks, np.full(len(networks), 1 / len(networks)))
            times = {name: sum(record[name] for record, _ in records) for name in ("master_seconds", "learner_seconds")}
            report({**leader, **times, "settling": 0.0})
        return weights

    def _settle(self, learners: list[WarmLearner], shares: Array, report: Report) -> None:
        """Lower α for as long as fresh probes find violations."""
        alpha, clean, shift = self.alpha or 1.0, 0, 0.0
        for iteration in range(self.n_settling):
            rate = min(_SETTLE_RATE * (1 + shift / _LARGE_SHIFT), 1) * _cosine(iteration / self.n_settling)
            record = self._iterate(learners, alpha, rate)
            networks = [learner.trainer.network(averaged=False) for learner in learners]
            self._keep(learners[0].prober.cells, networks, shares)
            report({**record, "settling": 1.0})
            clean, shift = 0 if record["corrected_probes"] else clean + 1, record["target_shift"]
            if clean == 3:
                return
            if self.alpha is None and not clean:
                alpha *= _ALPHA_DECAY

    def _iterate(self, learners: list[WarmLearner], alpha: float, rate_factor: float) -> dict[str, float]:
        budget, started = ComputeBudget.of(self.n_threads), time.perf_counter()
        corrections = list(budget.map(WarmLearner.master_step, learners))
        mastered, pairs = time.perf_counter(), zip(learners, corrections, strict=True)
        list(budget.map(lambda pair: pair[0].learner_step(pair[1], alpha, rate_factor), pairs))
        return {
            "alpha": alpha,
            "target_shift": float(np.mean([found.shift for found in corrections])),
            "corrected_probes": float(np.mean([len(found.targets) for found in corrections])),
            "master_seconds": mastered - started,
            "learner_seconds": time.perf_counter() - mastered,
        }

    def _keep(self, cells: Cells, networks: Sequence[LookupNetwork], shares: Array) -> None:
        self.model_ = Encoded(self.encoder_, LookupNetworks(cells, tuple(networks), shares))

    @property
    def members_(self) -> list[Member]:
        """Each network's activation and weights."""
        members = getattr(self.model_, "model", self.model_).function.members
        return [(own.activation, own.weights) if isinstance(own, LookupNetwork) else own for own in members]


def _probed_range(constraint: ShapeConstraint, which: int, column: Column) -> tuple[float, float]:
    """Of one of the constraint's features. A user's own constraint need not have bounds."""
    if isinstance(constraint, OneFeatureConstraint):
        return constraint.probed
    if isinstance(constraint, TwoFeatureConstraint):
        return constraint.range_of(which)
    return column.low, column.high


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _settling(
    learner: WarmLearner, kept: LookupTrainer, batch_size: int, steps: int, rng: np.random.Generator
) -> WarmLearner:
    """A learner whose labels are the kept iterate's own predictions, so that only the constraints move it."""
    labels, (own,) = learner.labels, rng.spawn(1)
    rows = own.permutation(labels.rows)[:_MOST_SETTLED]
    targets = labels.objective.outputs(kept.network().scores(labels.entries, rows, np.float32))
    labels = Labels(labels.entries.take(rows), np.arange(len(rows)), targets, labels.weights[rows], labels.objective)
    prober = dataclasses.replace(learner.prober, n_anchors=2 * learner.prober.n_anchors)
    # The push on slopes is far larger, and so many steps of it would bend the fit out of shape.
    least = _LEAST_SETTLE_STEPS if all(isinstance(c, Monotonic | Ordered) for c in prober.constraints) else 1
    return WarmLearner(kept.restarted(), labels, prober, batch_size, max(math.ceil(steps / 4), least), own)


@estimator_dataclass
class AdaptiveMovingTargetsRegressor(Regressor, AdaptiveEstimator):
    """Moving Targets whose cost follows the labelled rows, not their augmentation.

    Each iteration draws fresh probes, projects the network's outputs on them, and trains on, warm, with the
    labelled rows plus only the probes that moved. One network is trained for each of `n_members` inner folds and
    each of three candidate designs; their held-out rows choose the iterate and each candidate's weight in the mean.
    Up to `n_settling` further iterations then lower α until fresh probes find no violation. Options left as None
    follow the number of rows.
    """


@estimator_dataclass
class AdaptiveMovingTargetsClassifier(Classifier, AdaptiveEstimator):
    """The classifier that matches `AdaptiveMovingTargetsRegressor`. It averages the log-odds."""
