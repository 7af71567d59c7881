"""Adaptive Moving Targets: fresh probes in every iteration, aimed at where the model goes wrong."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Interactions, ShapeConstraint
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.dense import check_layers
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support
from mt_bench.estimators.table import Report
from mt_bench.methods.mt_adaptive.candidates import Candidate, inner_folds
from mt_bench.methods.mt_adaptive.learner import Labels, WarmLearner, iterate
from mt_bench.methods.mt_adaptive.probing import Prober, probed_spans
from mt_bench.models import dense
from mt_bench.models.base import Encoded
from mt_bench.models.grid import Grid
from mt_bench.models.lookup import Cells, LookupNetworks
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.training import lookup_sizes
from mt_bench.training.budget import ComputeBudget, check_threads
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import native_encoder, sloped_positions
from mt_bench.training.folds import Fold
from mt_bench.training.lookup_cells import cells_for
from mt_bench.training.lookup_folds import mean_of_stages
from mt_bench.training.mixing import mix_weights
from mt_bench.training.numba.curves import Shapes
from mt_bench.training.numba.lookup_trainer import Design, LookupTrainer
from mt_bench.training.numba.threads import one_blas_thread
from mt_bench.training.stopping import IS_KEPT

Member = tuple[dense.Activation, list[Array]]

_STEPS_PER_ITERATION = 1 / 30  # of `lookup_sizes.most_steps`
_FIRST_DROP = 6  # the iteration from which a candidate that adds nothing is dropped
_SETTLING_RATE = 0.1  # the least share of the learning rate that settling starts with
_LARGE_SHIFT = 0.003  # of the targets, at which settling takes twice that rate
_ALPHA_DECAY = 0.7
_CLEAN_ITERATIONS = 3  # in a row, which end settling


@estimator_dataclass
class AdaptiveEstimator(ConstrainedEstimator):
    """What `AdaptiveMovingTargetsRegressor` and `AdaptiveMovingTargetsClassifier` share.

    Parameters
    ----------
    alpha : float, optional
        Labels weigh α/(1 + α) against the corrected probes, so a lower α enforces the constraints harder. By default
        it is 1, and in settling it shrinks by 0.7 whenever fresh probes find a violation. A given α stays as it is.
    n_iter : int, default=40
        The most iterations before settling. The learning rate falls to 0 over them.
    patience : int, default=15
        The most iterations that a candidate trains on after the iterate that it has kept.
    n_settling : int, default=20
        The most further iterations, in which the model's own predictions stand in for the labels, so that only the
        constraints move it. Three in a row without a violation end them.
    n_members : int, optional
        The inner folds, each of which has a network of each candidate. The default falls from five to one as the rows
        grow.
    n_anchors : int, optional
        The rows around which an iteration draws probes, half of them real and half random. The last iteration's worst
        offenders join them. The default grows with the rows.
    n_copies : int, default=6
        The probes around each of those rows, for each constraint.
    hidden : list of int, default=(64, 64)
        The units of each hidden layer.
    activation : {"relu", "silu", "tanh"}, optional
        The activation of all candidates. By default one has ReLU, and two have SiLU.
    weight_decay : float, optional
        The decoupled decay of the weights, for all candidates. By default each has its own.
    learning_rate : float, default=0.01
        Adam's step size at the start.

    Attributes
    ----------
    chosen_ : list of dict
        For each candidate that got a "weight": that, its "activation" and "weight_decay", whether it learnt "curves"
        of the numbers, and the "iteration" that it kept.
    members_ : list of tuple
        Each network's activation and weights.
    encoder_ : NativeEncoder
        What turns rows into the networks' inputs.
    n_iter_ : int
        The iterations that were run, with those of settling.
    """

    objectives = LOG_LINK
    support: ClassVar[Mapping[type[Constraint], Support]] = {ShapeConstraint: "encouraged", Interactions: "unsupported"}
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
        require_number("n_iter", self.n_iter, 1, 100_000, whole=True)
        require_number("patience", self.patience, 1, 100_000, whole=True)
        require_number("n_settling", self.n_settling, 0, 100_000, whole=True)
        require_number("n_copies", self.n_copies, 1, 100_000, whole=True)
        if self.alpha is not None:
            require_number("alpha", self.alpha, 0, above=True)
        if self.n_members is not None:
            require_number("n_members", self.n_members, 1, 100, whole=True)
        check_threads(self.n_threads)
        if self.n_anchors is not None:
            require_number("n_anchors", self.n_anchors, 2, 100_000, whole=True)
        if self.weight_decay is not None:
            require_number("weight_decay", self.weight_decay, 0)
            if self.weight_decay * self.learning_rate >= 1:
                raise InputError("weight_decay times learning_rate must be below 1. Lower one of them.")

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        n_rows = int(data.is_labelled.sum())
        n_members = self.n_members or min(max(round(20 * n_rows**-0.2), 1), 5)
        folds = inner_folds(data, n_members, rng)
        held_out = data.take(np.concatenate([fold.held_out for fold in folds]))
        cells, candidates = self._new_candidates(data, folds, held_out, rng)

        with one_blas_thread():
            weights = self._search(cells, candidates, held_out, report)
            chosen = [candidate for candidate, weight in zip(candidates, weights, strict=True) if weight]
            weights = weights[weights > 0]
            self.chosen_ = [candidate.summary(weight) for candidate, weight in zip(chosen, weights, strict=True)]
            networks = mean_of_stages(cells, [candidate.kept for candidate in chosen], weights)
            self._keep(networks)
            if self._shapes:
                learners = [learner for candidate in chosen for learner in candidate.settling_learners(rng)]
                self._settle(learners, networks, report)
        self.n_iter_ = len(self.history_)

    def _new_candidates(
        self, data: TrainingData, folds: list[Fold], held_out: TrainingData, rng: np.random.Generator
    ) -> tuple[Cells, list[Candidate]]:
        """A candidate for each design, and the cells that all their networks share."""
        n_rows = int(data.is_labelled.sum())
        self.encoder_, signs = native_encoder(self.schema_, self.constraints_, data.unfilled)
        no_signs = np.zeros_like(signs)  # the probes enforce the constraints, so the weights are free
        inputs = self.encoder_(data.unfilled)
        cells, shapes = self._cells(inputs, n_rows, rng)
        entries = cells.locate(inputs)
        n_anchors = self.n_anchors or 2 * round(4 * n_rows**0.28)
        prober = Prober(data.unfilled, self._shapes, self.encoder_, cells, n_anchors, self.n_copies, data.units)
        n_steps = math.ceil(_STEPS_PER_ITERATION * lookup_sizes.most_steps(n_rows))

        def new_learner(design: Design, fold: Fold) -> WarmLearner:
            (fold_rng,) = rng.spawn(1)
            intercept = data.objective.intercept(data.targets[fold.train], data.weights[fold.train])
            trainer = LookupTrainer(design, shapes, no_signs, intercept, data.objective.kernel_loss, fold_rng)
            labels = Labels(entries, fold.train, data.targets, data.weights, data.objective)
            return WarmLearner(trainer, labels, prober, lookup_sizes.batch_size(n_rows), n_steps, fold_rng)

        candidates = []
        for design in self._designs(n_rows):
            learners = [new_learner(design, fold) for fold in folds]
            candidates.append(Candidate(learners, folds, held_out))
        return cells, candidates

    def _designs(self, n_rows: int) -> list[Design]:
        """A kinked and a smooth network of the plain values, and one that learns a curve of each."""
        hidden = tuple(self.hidden) or (1,)
        plain = Design(hidden, ramp_scale=0.0, weight_decay=0.03, rank_scale=0.0, gain=2.0)
        defaults = [
            replace(plain, activation="relu"),
            replace(plain, weight_decay=1.5 * (200 / n_rows) ** 0.3),
            Design(hidden, ramp_scale=0.25, weight_decay=0.05, gain=1.5),
        ]
        designs = []
        for default in defaults:
            design = replace(
                default,
                learning_rate=self.learning_rate,
                activation=self.activation or default.activation,
                weight_decay=default.weight_decay if self.weight_decay is None else self.weight_decay,
            )
            if design not in designs:  # the options can make two of them the same
                designs.append(design)
        return designs

    def _cells(self, inputs: Array, n_rows: int, rng: np.random.Generator) -> tuple[Cells, Shapes]:
        """Curves reach to the bounds that the user gave. Under a constraint on slopes, each knot would be a kink."""
        n_ramps = lookup_sizes.n_ramps(n_rows, inputs.shape[1])
        spans = probed_spans(self._shapes, self.schema_)
        straight = sloped_positions(self._shapes, self.schema_)
        return cells_for(inputs, self.encoder_.coded, n_ramps, rng, spans, straight)

    def _search(self, cells: Cells, candidates: list[Candidate], held_out: TrainingData, report: Report) -> Array:
        """Train all candidates side by side, each for as long as it gains. Return their weights.

        `train_together` ends one design before the next begins. Here they take turns, so that one which adds nothing
        to the others can be dropped early.
        """
        budget = ComputeBudget.of(self.n_threads)
        weights = np.ones(len(candidates))
        for iteration in range(self.n_iter):
            rate_factor = _half_cosine(iteration / self.n_iter)
            stages = []
            records = []
            for candidate, weight in zip(candidates, weights, strict=True):
                adds_nothing = iteration >= _FIRST_DROP and not weight
                if adds_nothing or candidate.is_stale(iteration, self.patience):
                    candidate.has_stopped = True
                if not candidate.has_stopped:
                    records.append(iterate(candidate.learners, self.alpha or 1.0, rate_factor, budget))
                    stages.append(candidate.judge(iteration))
            if not stages:
                break
            weights = mix_weights(held_out, [candidate.kept.scores for candidate in candidates])

            leader = int(np.argmin([stage.loss for stage in stages]))
            self._keep(mean_of_stages(cells, [stages[leader]], np.ones(1)))
            report(
                {
                    **records[leader],
                    "master_seconds": sum(record["master_seconds"] for record in records),
                    "learner_seconds": sum(record["learner_seconds"] for record in records),
                    "holdout_loss": stages[leader].loss,
                    "settling": 0.0,
                    IS_KEPT: candidates[weights.argmax()].kept.steps == iteration,
                }
            )
        return weights

    def _settle(self, learners: list[WarmLearner], networks: LookupNetworks, report: Report) -> None:
        """Lower α for as long as fresh probes find violations. There is a learner for each of the `networks`."""
        budget = ComputeBudget.of(self.n_threads)
        alpha = self.alpha or 1.0
        target_shift = 0.0
        n_clean = 0
        for iteration in range(self.n_settling):
            rate_factor = min(_SETTLING_RATE * (1 + target_shift / _LARGE_SHIFT), 1)
            rate_factor *= _half_cosine(iteration / self.n_settling)
            record = iterate(learners, alpha, rate_factor, budget)
            members = tuple(learner.trainer.network(averaged=False) for learner in learners)
            self._keep(replace(networks, members=members))
            report({**record, "settling": 1.0, IS_KEPT: True})

            target_shift = record["target_shift"]
            if record["corrected_probes"]:
                n_clean = 0
                if self.alpha is None:
                    alpha *= _ALPHA_DECAY
            else:
                n_clean += 1
            if n_clean == _CLEAN_ITERATIONS:
                return

    def _keep(self, networks: LookupNetworks) -> None:
        self.model_ = Encoded(self.encoder_, networks)

    @property
    def members_(self) -> list[Member]:
        """Each network's activation and weights."""
        encoded: Any = self.model_.model if isinstance(self.model_, Grid) else self.model_
        networks = encoded.function
        if isinstance(networks, LookupNetworks):
            return [(network.activation, network.weights) for network in networks.members]
        return list(networks.members)  # the dense networks of model format 1


def _half_cosine(progress: float) -> float:
    """It falls from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


@estimator_dataclass
class AdaptiveMovingTargetsRegressor(Regressor, AdaptiveEstimator):
    """Moving Targets whose cost follows the labelled rows, not their augmentation.

    Each iteration draws fresh probes, projects the network's outputs on them, and trains on from the current weights,
    with the labelled rows plus only the probes that moved. One network is trained for each of `n_members` inner folds
    and each of three candidate designs. Their held-out rows choose the iterate, and each candidate's weight in the
    mean. Up to `n_settling` further iterations then lower α until fresh probes find no violation.

    Examples
    --------
    The labels fall from 3 to 1 where the model must rise, so both get their mean.

    >>> import numpy as np
    >>> from mt_bench import AdaptiveMovingTargetsRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat([1.0, 3.0, 1.0, 4.0], 20)
    >>> model = AdaptiveMovingTargetsRegressor(n_members=1, constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [1.0], [2.0], [3.0]]).round().tolist()
    [1.0, 2.0, 2.0, 4.0]
    """


@estimator_dataclass
class AdaptiveMovingTargetsClassifier(Classifier, AdaptiveEstimator):
    """The classifier that matches `AdaptiveMovingTargetsRegressor`. It averages the networks' log-odds.

    Examples
    --------
    The chance of the second class is told to rise, so the dip in the labels is levelled out.

    >>> import numpy as np
    >>> from mt_bench import AdaptiveMovingTargetsClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat(["no", "yes", "yes", "yes"], 20)
    >>> y[40:45] = "no"
    >>> model = AdaptiveMovingTargetsClassifier(n_members=1, constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [3.0]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[1.0], [2.0]])[:, 1].round(1).tolist()
    [0.9, 0.9]
    """
