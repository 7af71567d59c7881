"""Adaptive Moving Targets: fresh probes in every iteration, aimed at where the model goes wrong."""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint, ShapeConstraint
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.methods.common.estimator import Classifier, ConstrainedEstimator, Regressor, Report, Support
from mt_bench.methods.common.network_options import check_layers
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.methods.mt_adaptive.inputs import curved_encoder
from mt_bench.methods.mt_adaptive.learner import Recipe, WarmLearner
from mt_bench.models import dense
from mt_bench.models.base import Encoded
from mt_bench.models.kernels import networks as fused_prediction
from mt_bench.schema.encoder import Encoder

Member = tuple[dense.Activation, list[Array]]

_LARGE = 4000  # labelled rows from which an iteration sees only a part of them
_HUGE = 50_000  # and from which one network for each candidate is steady enough
_INNER_FOLDS = 5
_MAX_HELD = 5000  # held-out rows for each member; more would only cost time
_SETTLE_RATE, _ALPHA_DECAY = 0.1, 0.7
_CANDIDATES: dict[bool, tuple[tuple[dense.Activation, float], ...]] = {
    False: (("relu", 0.03), ("silu", 1.5)),
    True: (("silu", 0.2), ("silu", 0.8)),
}


@dataclasses.dataclass
class _Candidate:
    """A recipe's learners, one for each inner fold, and the iterate kept so far.

    That is the latest one that is not clearly worse than the best on the held-out rows. Later iterates have had a
    lower learning rate, and simply taking the lowest loss mostly picks noise.
    """

    learners: list[WarmLearner]
    iteration: int = 0
    members: list[Member] = dataclasses.field(default_factory=list)
    losses: Array = dataclasses.field(default_factory=lambda: np.zeros(0))
    lowest: Array | None = None

    def offer(self, iteration: int, members: list[Member], losses: Array) -> None:
        if self.lowest is None or losses.mean() < self.lowest.mean():
            self.lowest = losses
        if not _clearly_worse(losses, self.lowest):
            self.iteration, self.members, self.losses = iteration, members, losses


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class AdaptiveEstimator(ConstrainedEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {ShapeConstraint: "encouraged"}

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
        if self.n_anchors is not None:
            require_number("n_anchors", self.n_anchors, 2, 100_000, whole=True)
        if self.weight_decay is not None:
            require_number("weight_decay", self.weight_decay, 0)
            if self.weight_decay * self.learning_rate >= 1:
                raise InputError("weight_decay times learning_rate must be below 1. Lower one of them.")

    def _recipes(self, n_labelled: int) -> list[Recipe]:
        """The candidates. They depend on the number of rows and on nothing else about the data."""
        large = n_labelled >= _LARGE
        rows = max(6000, 3 * n_labelled // 10)
        pairs = [
            (self.activation or kind, decay if self.weight_decay is None else self.weight_decay)
            for kind, decay in _CANDIDATES[large]
        ]
        return [
            Recipe(
                tuple(self.hidden),
                activation,
                decay,
                self.learning_rate,
                batch_size=256 if n_labelled >= 1500 else 64,
                rows_per_iteration=rows,
                passes=1 if large else 6 if n_labelled < 500 else 4,
                n_anchors=self.n_anchors or (128 if large else 32),
                n_copies=self.n_copies,
            )
            for activation, decay in dict.fromkeys(pairs)
        ]

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        n_labelled = int(data.is_labelled.sum())
        large = n_labelled >= _LARGE
        folds = _inner_folds(data, self.n_members or (1 if n_labelled >= _HUGE else 3 if large else 5), rng)
        # On a small table, more inputs only help the networks to follow noise.
        self.encoder_ = curved_encoder(self.schema_, data.rows, self._shapes) if large else Encoder(self.schema_)
        inputs = self.encoder_(data.rows)
        parts = [(data.take(train), inputs[train]) for train, _ in folds]
        candidates = [
            _Candidate([WarmLearner(recipe, *part, self.encoder_, self._shapes, rng) for part in parts])
            for recipe in self._recipes(n_labelled)
        ]
        held = data.take(np.concatenate([rows for _, rows in folds]))
        self._search(candidates, held, [inputs[rows] for _, rows in folds], report)
        lowest = min((candidate.losses for candidate in candidates), key=np.mean)
        chosen = [candidate for candidate in candidates if not _clearly_worse(candidate.losses, lowest)]
        self.chosen_ = [
            {"activation": recipe.activation, "weight_decay": recipe.weight_decay, "iteration": candidate.iteration}
            for candidate in chosen
            for recipe in [candidate.learners[0].recipe]
        ]
        self._keep([member for candidate in chosen for member in candidate.members])
        if self._shapes:
            kept = zip((learner for c in chosen for learner in c.learners), self.members_, strict=True)
            self._settle([self._settling_learner(learner, weights, rng) for learner, (_, weights) in kept], report)
        self.n_iter_ = len(self.history_)

    def _search(
        self, candidates: list[_Candidate], held: TrainingData, held_inputs: list[Array], report: Report
    ) -> None:
        """Train all candidates side by side, each until `patience` iterates in a row have been passed over."""
        for iteration in range(self.n_iter):
            records = []
            for candidate in (c for c in candidates if iteration - c.iteration <= self.patience):
                record = _iterate(candidate.learners, self.alpha or 1.0, _cosine(iteration / self.n_iter))
                members = [(learner.recipe.activation, learner.weights) for learner in candidate.learners]
                scores = [learner.scores(x) for learner, x in zip(candidate.learners, held_inputs, strict=True)]
                candidate.offer(iteration, members, losses := held.row_losses(np.concatenate(scores)))
                records.append(({**record, "holdout_loss": float(losses.mean())}, members))
            if not records:
                return
            leader, members = min(records, key=lambda entry: entry[0]["holdout_loss"])
            self._keep(members)
            times = {name: sum(record[name] for record, _ in records) for name in ("master_seconds", "learner_seconds")}
            report({**leader, **times, "settling": 0.0})

    def _settling_learner(self, learner: WarmLearner, weights: list[Array], rng: np.random.Generator) -> WarmLearner:
        """A learner whose labels are the chosen iterate's own predictions, so that only the constraints move it."""
        train, recipe = learner.train, dataclasses.replace(learner.recipe, weight_decay=0.0, passes=1)
        own = dataclasses.replace(
            train, targets=train.outputs(fused_prediction.predict(weights, learner.inputs, recipe.activation))
        )
        recipe = dataclasses.replace(recipe, n_anchors=2 * recipe.n_anchors, rows_per_iteration=_LARGE // 2)
        return WarmLearner(recipe, own, learner.inputs, self.encoder_, self._shapes, rng, weights)

    def _settle(self, learners: list[WarmLearner], report: Report) -> None:
        """Lower α for as long as fresh probes find violations."""
        alpha, clean = self.alpha or 1.0, 0
        for iteration in range(self.n_settling):
            record = _iterate(learners, alpha, _SETTLE_RATE * _cosine(iteration / self.n_settling))
            self._keep([(learner.recipe.activation, learner.weights) for learner in learners])
            report({**record, "settling": 1.0})
            clean = 0 if record["corrected_probes"] else clean + 1
            if clean == 3:
                return
            if self.alpha is None and not clean:
                alpha *= _ALPHA_DECAY

    def _keep(self, members: Sequence[Member]) -> None:
        self.model_ = Encoded(self.encoder_, dense.Networks(tuple(members)))

    @property
    def members_(self) -> list[Member]:
        return list(self.model_.function.members)

    def _released_model(self, state: dict[str, Any]) -> Any:
        return Encoded(state["encoder_"], dense.Networks(tuple(state.pop("members_"))))


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _iterate(learners: list[WarmLearner], alpha: float, rate_factor: float) -> dict[str, float]:
    started = time.perf_counter()
    corrections = [learner.master_step() for learner in learners]
    mastered = time.perf_counter()
    for learner, found in zip(learners, corrections, strict=True):
        learner.learner_step(found, alpha, rate_factor)
    return {
        "alpha": alpha,
        "target_shift": float(np.mean([found.shift for found in corrections])),
        "corrected_probes": float(np.mean([len(found.inputs) for found in corrections])),
        "master_seconds": mastered - started,
        "learner_seconds": time.perf_counter() - mastered,
    }


def _inner_folds(data: TrainingData, count: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """(training rows, held-out rows) for each member. With very few labels, nothing is held out."""
    labelled, everything = data.shuffled_by_class(rng), np.arange(len(data))
    if len(labelled) < 2 * _INNER_FOLDS:
        return [(everything, labelled)] * count
    stride = max(_INNER_FOLDS if len(labelled) < _LARGE else 2 * _INNER_FOLDS, len(labelled) // _MAX_HELD)
    held = [labelled[member % stride :: stride] for member in range(count)]
    return [(np.setdiff1d(everything, rows), rows) for rows in held]


def _clearly_worse(losses: Array, others: Array) -> bool:
    """Whether the same rows' losses are higher by more than two standard errors."""
    gaps = losses - others
    return bool(gaps.mean() > 2 * gaps.std() / math.sqrt(len(gaps)))


class AdaptiveMovingTargetsRegressor(Regressor, AdaptiveEstimator):
    """Moving Targets whose cost follows the labelled rows, not their augmentation.

    Each iteration draws fresh probes, projects the network's outputs on them, and trains on, warm, with the
    labelled rows plus only the probes that moved. One network is trained for each of `n_members` inner folds and
    each of a few candidate activations and weight decays; their held-out rows choose the candidates and the
    iterate, and the chosen networks are averaged. Up to `n_settling` further iterations then lower α until fresh
    probes find no violation. Options left as None follow the number of rows.
    """


class AdaptiveMovingTargetsClassifier(Classifier, AdaptiveEstimator):
    """The classifier that matches `AdaptiveMovingTargetsRegressor`. It averages the log-odds."""
